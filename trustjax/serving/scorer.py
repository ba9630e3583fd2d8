"""What fitted models can do. Each ability is a small protocol, which any model may offer.

A scorer is a frozen dataclass that holds its data and NumPy arrays. It is asked about profiles and rows; raw ids stop
at `Model`.
"""

import dataclasses
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.serving.top import Lists, Shelf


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


class Prediction(NamedTuple):
    """Ratings within the scale, whether the model's own rule gave each, and any distribution behind them."""

    rating: np.ndarray
    covered: np.ndarray
    distribution: Distribution | None = None


class Ranks(Protocol):
    """Every scorer, or the `ranker` of `Both`.

    It may set `users_at_once`, the profiles in a request, and `scores_each`, the dense work for each that a device
    could take. One that reads users from its `data` alone sets `needs_merging`.
    """

    @property
    def data(self) -> Dataset: ...

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        """At most `count` of the shelf's items for each profile, less those in its row of `excluded`."""

    def updated(self, data: Dataset, changed: np.ndarray) -> Any:
        """The scorer for data with more users, items or rows, in which the `changed` users have new activity."""


@runtime_checkable
class Rates(Protocol):
    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The rating of each pair of a position in `profiles` and an item, which may be `UNKNOWN`."""

    def updated(self, data: Dataset, changed: np.ndarray) -> Any: ...


@runtime_checkable
class Explains(Protocol):
    def reasons(self, profiles: Profiles, shelf: Shelf, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For [profiles, count] items, the trustees and the own items that add most to each score, on a last axis."""


@runtime_checkable
class Compares(Protocol):
    def similar(self, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
        """At most `count` of the shelf's items that are most like each of `items`, itself left out."""

    def likeness(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The score that `similar` gives to each of a row of distinct `others`, for each of `items`."""


@runtime_checkable
class Embeds(Protocol):
    def user_vectors(self, profiles: Profiles) -> np.ndarray:
        """A vector for each profile."""

    def item_vectors(self) -> np.ndarray:
        """A vector for each item."""


@dataclasses.dataclass(frozen=True)
class Both:
    """Ratings from one scorer and lists from another."""

    rater: Rates
    ranker: Ranks

    def updated(self, data: Dataset, changed: np.ndarray) -> "Both":
        return Both(self.rater.updated(data, changed), self.ranker.updated(data, changed))


type Scorer = Ranks | Both


def ranker_of(scorer: Scorer) -> Ranks:
    """The part that makes lists."""
    return scorer.ranker if isinstance(scorer, Both) else scorer


def rater_of(scorer: Any) -> Rates | None:
    """The part that predicts ratings, if there is one."""
    if isinstance(scorer, Both):
        return scorer.rater
    return scorer if hasattr(scorer, "predict") else None


def within_scale(data: Dataset, ratings: np.ndarray) -> np.ndarray:
    """Ratings clipped to the data's scale."""
    return np.clip(np.asarray(ratings, np.float64), *data.scale)
