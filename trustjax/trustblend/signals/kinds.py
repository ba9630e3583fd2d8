"""What each kind of event says: what the user did with the item, and how often that leads to a goal."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from trustjax.data.arrays import floats
from trustjax.data.dataset import Dataset
from trustjax.data.events import GOAL, INTEREST, meanings_of
from trustjax.graph import walk
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query

_MOST_KINDS = 6


@dataclasses.dataclass(frozen=True, eq=False)
class Kinds:
    """Dislikes are not read here, so that they can never raise an item.

    Attributes:
        kinds: The codes of the commonest goals and interests.
        items: The items' features, by name.
        shrinkage: A rate of going on to a goal starts as if from this many average pairs.
        rates: Those average rates, for each kind.
    """

    kinds: tuple[int, ...]
    items: dict[str, Annotated[np.ndarray, "items"]]
    rates: tuple[float, ...] = ()
    proposals: int = 0
    shrinkage: float = 5.0

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Kinds | None":
        meanings = meanings_of(index.whole.kinds)
        counts = np.bincount(index.whole.events.kind, minlength=len(meanings)) * np.isin(meanings, (GOAL, INTEREST))
        kinds = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_KINDS)])
        return cls(tuple(kinds.tolist()), {}).updated(index) if len(kinds) > 1 else None

    def updated(self, index: Index) -> "Kinds":
        data, counts = index.data, self._counts(index.data)
        rates = tuple(float(np.mean(data.liked[each > 0])) if each.any() else 0.0 for each in counts)
        new = dataclasses.replace(self, rates=rates)
        return dataclasses.replace(new, items=new._summaries("item", data, data.item, len(data.items), counts))

    def read(self, query: Query) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
        own, counts = query.own, self._counts(query.own)
        return counts, self._summaries("user", own, own.user, len(query.rows), counts)

    def features(self, query: Query, found: Any, items: np.ndarray) -> dict[str, Array]:
        counts, of_users = found
        _, *own = walk.values_at(query.own.matrix(), np.log1p(np.column_stack(counts)), items)
        features = {f"kind_{kind}_own": each for kind, each in zip(self.kinds, own, strict=True)}
        features |= {name: values[:, None] for name, values in of_users.items()}
        return features | {name: values.take(items) for name, values in self.items.items()}

    def _counts(self, data: Dataset) -> list[np.ndarray]:
        """For each kind, its count in each pair."""
        pair, events = data.per_event(np.arange(len(data), dtype=np.int32), len(data)), data.events
        return [
            floats(np.bincount(pair, events.count * (events.kind == kind), len(data) + 1)[:-1]) for kind in self.kinds
        ]

    def _summaries(
        self, name: str, data: Dataset, rows: np.ndarray, size: int, counts: list[np.ndarray]
    ) -> dict[str, np.ndarray]:
        """For users or items: their pairs of each kind, and the share of those that reached a goal."""
        features = {}
        for kind, count, rate in zip(self.kinds, counts, self.rates, strict=True):
            pairs, goals = (np.bincount(rows[mask], minlength=size) for mask in (count > 0, (count > 0) & data.liked))
            features[f"kind_{kind}_{name}"] = floats(np.log1p(pairs))
            features[f"kind_{kind}_{name}_rate"] = floats(
                np.log((goals + self.shrinkage * rate + 1e-3) / (pairs + self.shrinkage))
            )
        return features
