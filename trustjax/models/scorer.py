"""What a fitted model must do. Scorers work on rows, in NumPy; raw ids stop at `Model`."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.models.ranking import Lists

T = TypeVar("T")


class Prediction(NamedTuple):
    """Ratings within the scale, and whether the model's own rule gave each or it fell back on biases."""

    rating: np.ndarray
    covered: np.ndarray


class Scorer:
    """The learned state of a model: a dataclass of arrays, numbers, sparse matrices and other such dataclasses.

    Methods take the training data, and rows that may be `UNKNOWN`.
    """

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The rating of each pair."""
        raise NotImplementedError

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        """The best `count` of the sorted `items` for each user, less those in that user's row of `excluded`."""
        raise NotImplementedError

    def scores(self) -> dict[str, float]:
        """Validation scores that learning itself produced."""
        return {}

    def derived(self, data: Dataset, name: str, build: Callable[[], T]) -> T:
        """Something built from the training data on first use. It is kept in memory and never saved."""
        kept = vars(self).get(name)
        if kept is None or kept[0] is not data:
            kept = vars(self)[name] = data, build()
        return kept[1]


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


class FullScorer(Scorer):
    """A scorer that also gives distributions and reasons, and takes in new activity."""

    def distribution(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Distribution:
        """The probability of each rating level for each pair."""
        raise NotImplementedError

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        return Prediction(self.distribution(data, users, items).mean, np.ones(len(users), bool))

    def reasons(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the trustees and the own items that add most to its list score, padded with `UNKNOWN`."""
        raise NotImplementedError

    def fold_in(self, data: Dataset, changed: np.ndarray) -> "FullScorer":
        """The scorer for `data`, which extends the training data with activity of the `changed` users."""
        raise NotImplementedError


def within_scale(data: Dataset, ratings: np.ndarray) -> np.ndarray:
    """Ratings clipped to the data's scale."""
    return np.clip(np.asarray(ratings, np.float64), *data.scale)


def validation_rmse(scorer: Scorer, split: Split) -> float:
    """The error on a split whose two sides share their ids."""
    predicted = scorer.predict(split.train, split.test.user, split.test.item).rating
    return float(np.sqrt(np.mean((predicted - split.test.rating) ** 2)))
