"""What fitted models can do. Each ability is a small protocol, which any model may offer.

A scorer is a frozen dataclass of NumPy arrays. Its methods take the training data, and rows that may be `UNKNOWN`;
raw ids stop at `Model`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset, Profiles
from trustjax.serving.ranking import Lists

T = TypeVar("T")


class Prediction(NamedTuple):
    """Ratings within the scale, and whether the model's own rule gave each or it fell back on biases."""

    rating: np.ndarray
    covered: np.ndarray


class Distribution(NamedTuple):
    """Rating levels in rising order, and [pairs, levels] probabilities."""

    levels: np.ndarray
    probabilities: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """The expected rating of each pair."""
        return np.clip((self.probabilities * self.levels).sum(axis=1), self.levels[0], self.levels[-1])

    def quantile(self, share: float) -> np.ndarray:
        """The lowest level at or below which lies at least `share` of each pair's probability."""
        return self.levels[(np.cumsum(self.probabilities[:, :-1], axis=1) < share).sum(axis=1)]


@runtime_checkable
class Ranks(Protocol):
    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        """The best `count` of the sorted `items` for each user, less those in that user's row of `excluded`."""


@runtime_checkable
class Rates(Protocol):
    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The rating of each pair."""


@runtime_checkable
class Distributes(Protocol):
    def distribution(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Distribution:
        """The probability of each rating level for each pair."""


@runtime_checkable
class Explains(Protocol):
    def reasons(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the trustees and the own items that add most to its list score, padded with `UNKNOWN`."""


@runtime_checkable
class Compares(Protocol):
    def similar(self, data: Dataset, items: np.ndarray, count: int) -> Lists:
        """The `count` items most like each of `items`, itself left out."""


@runtime_checkable
class Embeds(Protocol):
    def embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """A vector for each user and for each item."""


@runtime_checkable
class Extends(Protocol):
    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> Any:
        """The scorer for `data`, which adds rows, and activity of the `changed` users, to `trained`."""


@runtime_checkable
class Adapts(Protocol):
    def for_profiles(self, data: Dataset, profiles: Profiles) -> Any:
        """A scorer whose users are positions in `profiles`. Making it takes no time that grows with `data`."""


@dataclasses.dataclass(frozen=True)
class Both:
    """Ratings from one scorer and lists from another."""

    rater: Rates
    ranker: Ranks


Scorer = Ranks | Both


def ranker_of(scorer: Scorer) -> Ranks:
    """The part that makes lists."""
    return scorer.ranker if isinstance(scorer, Both) else scorer


def rater_of(scorer: Scorer) -> Rates | None:
    """The part that predicts ratings, if there is one."""
    return scorer.rater if isinstance(scorer, Both) else scorer if isinstance(scorer, Rates) else None


def derived(owner: object, source: object, name: str, build: Callable[[], T]) -> T:
    """Something built on first use, such as an index. `owner` keeps it in memory while `source` is the same."""
    kept = vars(owner).get(key := f"_derived {name}")
    if kept is None or kept[0] is not source:
        kept = vars(owner)[key] = source, build()
    return kept[1]


def within_scale(data: Dataset, ratings: np.ndarray) -> np.ndarray:
    """Ratings clipped to the data's scale."""
    return np.clip(np.asarray(ratings, np.float64), *data.scale)
