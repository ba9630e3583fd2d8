"""The rating levels of the predictive distribution, and a first guess at it."""

import dataclasses
from typing import Annotated

import numpy as np

_MOST_LEVELS = 21  # enough for half points from 0 to 10


@dataclasses.dataclass(frozen=True)
class Levels:
    """The rating scale as training saw it.

    Attributes:
        values: The distinct ratings or, on a finer scale, 21 quantiles.
        shares: The share of all ratings at each.
        centre, spread: The ratings' mean and standard deviation. The factors and features use standardised ratings.
        margin: A mean stays this share of the scale away from its ends, which no finite tilt reaches.
        tilt_steps, longest_step: Newton's method finds the tilt in so many steps, each of at most this length.
    """

    values: Annotated[np.ndarray, "levels"]
    shares: Annotated[np.ndarray, "levels"]
    centre: float
    spread: float
    margin: float = 0.01
    tilt_steps: int = 6
    longest_step: float = 2.0

    def __post_init__(self) -> None:
        if not (len(self.values) and (np.diff(self.values) > 0).all() and (self.shares > 0).all() and self.spread > 0):
            raise ValueError("the rating levels must rise, and their shares and spread must be positive")

    @classmethod
    def of(cls, ratings: np.ndarray) -> "Levels":
        """The levels of some training ratings."""
        values = np.unique(ratings)
        if len(values) > _MOST_LEVELS:
            values = np.unique(np.quantile(ratings, np.linspace(0, 1, _MOST_LEVELS), method="nearest"))
        levels = cls(values, np.ones(len(values)), float(ratings.mean()), float(ratings.std()) or 1.0)
        counts = levels.totals(ratings, np.zeros(len(ratings), int), 1)[0] + 1
        return dataclasses.replace(levels, shares=counts / counts.sum())

    def standardise(self, ratings: np.ndarray) -> np.ndarray:
        """Ratings in the units of the factors."""
        return ((ratings - self.centre) / self.spread).astype(np.float32)

    def totals(self, ratings: np.ndarray, rows: np.ndarray, height: int) -> np.ndarray:
        """[height, levels]: how many of each row's ratings lie at each level.

        A rating between two levels counts partly for each, which keeps the mean exact.
        """
        above, lower = np.modf(np.interp(ratings, self.values, np.arange(len(self.values))))
        width = len(self.values) + 1
        cells = rows.astype(np.int64) * width + lower.astype(np.int64)
        counts = np.bincount(cells, 1 - above, height * width) + np.bincount(cells + 1, above, height * width)
        return counts.reshape(height, width)[:, :-1]

    def logits(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """[pairs, levels]: the overall shares, narrowed to about `variance` and tilted to the standardised `mean`."""
        standard = self.standardise(self.values)
        margin = self.margin * (standard[-1] - standard[0])
        mean = np.clip(mean, standard[0] + margin, standard[-1] - margin)
        gaps = (standard[:, None] - mean).astype(np.float32)  # levels first, since sums over them are then fast
        narrowing = (np.maximum(1 / variance - 1, 0) / 2).astype(np.float32)
        logits = np.log(self.shares).astype(np.float32)[:, None] - narrowing * gaps**2
        reach = self.longest_step / max(np.diff(standard).min(initial=np.inf), 1)
        for _ in range(self.tilt_steps):
            shares = np.exp(logits - logits.max(axis=0))
            shares /= shares.sum(axis=0)
            miss = (shares * gaps).sum(axis=0)
            logits -= np.clip(miss / ((shares * gaps**2).sum(axis=0) + 1e-9), -reach, reach) * gaps
        return logits.T
