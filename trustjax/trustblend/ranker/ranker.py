"""The ranker: its signals propose candidates and describe them, and its network corrects their first score."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import holds, pair_matrix
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.errors import InputError
from trustjax.graph.walk import distinct
from trustjax.serving.top import Lists, Shelf, best_first, first_unseen, side_by_side
from trustjax.trustblend.network import Features, Network
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.reasons import find_reasons
from trustjax.trustblend.ranker.signal import REACH

ABSENT = np.float32(-1e4)  # the logit of padding
FLOOR = 1e-9  # each round of candidates scores above this share of the last round's floor


@dataclasses.dataclass(frozen=True, eq=False)
class Ranker:
    """Signals, and a network that reads their features.

    Attributes:
        candidates: How many items the network orders at first, as a share of all that the signals may propose.
        rounds: A longer list goes on with further candidates, so many times as many. The general list follows.
    """

    index: Index
    signals: tuple[Any, ...]
    network: Network
    candidates: float = 0.8
    rounds: tuple[int, ...] = (1, 4)

    users_at_once = 128
    scores_each = 8192

    def __post_init__(self) -> None:
        if len(self.network.layers[-1].bias) != 1:
            raise ValueError("the ranker's network must have one output")

    @property
    def data(self) -> Dataset:
        return self.index.data

    @property
    def width(self) -> int:
        """The number of candidates in the first round."""
        return max(int(self.candidates * sum(signal.proposals for signal in self.signals)), 1)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        """Candidates depend on the user and the shelf alone, so pages follow on and a short list begins a long one."""
        query, lists = Query(self.index, profiles, shelf), Lists.empty(len(profiles.rows), 0)
        found = self.read(query)
        for number, multiple in enumerate(self.rounds):
            items = self.propose(query, found, multiple)
            scores = FLOOR**number * (FLOOR + softmax(self.logits(query, found, items)))
            wanted = items != UNKNOWN if excluded is query.barred else (items != UNKNOWN) & ~holds(excluded, items)
            lists = best_first(*side_by_side(lists, Lists(items, np.where(wanted, scores, -np.inf))), count)
            if (lists.items.shape[1] == count and (lists.items != UNKNOWN).all()) or items.shape[1] == shelf.count:
                return lists
            rows = np.arange(len(items)).repeat(items.shape[1])
            query.barred = query.barred + pair_matrix(rows, items.ravel(), excluded.shape)
        rest = first_unseen(self.index.general, shelf, count, query.barred + excluded)
        scores = np.where(rest == UNKNOWN, -np.inf, FLOOR ** len(self.rounds) * self.index.prior[rest].astype(float))
        return best_first(*side_by_side(lists, Lists(rest, scores)), count)

    def read(self, query: Query) -> list[Any]:
        """What each signal finds out about the users."""
        return [signal.read(query) for signal in self.signals]

    def propose(self, query: Query, found: list[Any], multiple: int = 1) -> np.ndarray:
        """[users, width] distinct candidates. The signals take turns, and the general list fills what is left."""
        width = min(multiple * self.width, query.shelf.count)
        is_narrow = 2 * query.shelf.count < query.shelf.size  # where some signals may find nothing
        proposed, turns = [], []
        for signal, own in zip(self.signals, found, strict=True):
            if signal.proposals and width < query.shelf.count:
                proposed.append(signal.propose(query, own, width if is_narrow else multiple * signal.proposals))
                turns.append(np.arange(proposed[-1].shape[1]) / signal.proposals)
        proposed.append(first_unseen(self.index.general, query.shelf, width, query.barred))
        order = np.concatenate([*turns, np.full(width, np.inf)]).argsort(kind="stable")
        choice = {"barred": query.barred, "allowed": query.shelf.mask}
        return distinct(np.hstack(proposed)[:, order], query.shelf.size, width, **choice)

    def describe(self, query: Query, found: list[Any], items: np.ndarray) -> tuple[Features, np.ndarray]:
        """The candidates' features, and the log of their first score."""
        features, reach = dict[str, Any](), np.zeros(items.shape, np.float32)
        for signal, own in zip(self.signals, found, strict=True):
            features |= signal.features(query, own, items)
            reach = reach + features.pop(REACH, 0)
        return features, np.where(items == UNKNOWN, ABSENT, np.log(self.index.first_score(items, reach)))

    def logits(self, query: Query, found: list[Any], items: np.ndarray) -> np.ndarray:
        """The log of each candidate's first score, as the network corrects it."""
        features, logits = self.describe(query, found, items)
        return logits + self.network(features)[..., 0]

    def reasons(self, profiles: Profiles, shelf: Shelf, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return find_reasons(self, profiles, shelf, items)

    def updated(self, data: Dataset, changed: np.ndarray) -> "Ranker":
        index = self.index.on(data)
        signals = tuple(signal.updated(index) if hasattr(signal, "updated") else signal for signal in self.signals)
        return dataclasses.replace(self, index=index, signals=signals)

    # Similar items and embeddings, which draw on the first signal that has vectors

    def _with_vectors(self) -> Any:
        return next((signal for signal in self.signals if hasattr(signal, "vectors")), None)

    def similar(self, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
        signal = self._with_vectors()
        return self.index.likeness.similar(items, shelf, count, signal and signal.vectors.agreement)

    def likeness(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        signal = self._with_vectors()
        return self.index.likeness.likeness(items, others, signal and signal.vectors.agreement)

    def user_vectors(self, profiles: Profiles) -> np.ndarray:
        signal = self._embedding()
        return signal.read(Query(self.index, profiles, Shelf(len(self.data.items)))) * np.sqrt(signal.vectors.gains)

    def item_vectors(self) -> np.ndarray:
        signal = self._embedding()
        return signal.item_vectors() * np.sqrt(signal.vectors.gains)

    def _embedding(self) -> Any:
        if (signal := self._with_vectors()) is None:
            raise InputError("this trustblend model has no embeddings; train it again for lists, on enough data")
        return signal


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over each row, in float64."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(axis=1, keepdims=True)
