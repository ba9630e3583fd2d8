"""The rating levels of the predictive distribution, and a first guess at it."""

import dataclasses

import numpy as np
import scipy.special

_MOST_LEVELS = 21


@dataclasses.dataclass(frozen=True)
class Levels:
    """The distinct ratings or, on a finer scale, 21 quantiles; and the share of all ratings at each."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, ratings: np.ndarray) -> "Levels":
        """The levels of some training ratings."""
        values = np.unique(ratings)
        if len(values) > _MOST_LEVELS:
            values = np.unique(np.quantile(ratings, np.linspace(0, 1, _MOST_LEVELS), method="nearest"))
        counts = cls(values, values).totals(ratings, np.zeros(len(ratings), int), 1)[0] + 1
        return cls(values, counts / counts.sum())

    def positions(self, ratings: np.ndarray) -> np.ndarray:
        """Level numbers. A rating between two levels counts partly for each, which keeps the mean exact."""
        return np.interp(ratings, self.values, np.arange(len(self.values)))

    def totals(self, ratings: np.ndarray, rows: np.ndarray, height: int) -> np.ndarray:
        """[height, levels]: how many of each row's ratings lie at each level."""
        above, lower = np.modf(self.positions(ratings))
        width = len(self.values) + 1
        cells = rows.astype(np.int64) * width + lower.astype(np.int64)
        counts = np.bincount(cells, 1 - above, height * width) + np.bincount(cells + 1, above, height * width)
        return counts.reshape(height, width)[:, :-1]

    def logits(self, standard: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The overall shares, narrowed to about `variance` and tilted to have `mean`; `standard` are the levels."""
        margin = 0.01 * (standard[-1] - standard[0])
        mean = np.clip(mean, standard[0] + margin, standard[-1] - margin)
        gaps = (standard[:, None] - mean).astype(np.float32)  # levels first, since sums over them are then fast
        logits = (
            np.log(self.shares).astype(np.float32)[:, None]
            - (np.maximum(1 / variance - 1, 0) / 2).astype(np.float32) * gaps**2
        )
        reach = 2 / max(np.diff(standard).min(initial=np.inf), 1)
        for _ in range(6):  # Newton's method on the tilt
            shares = scipy.special.softmax(logits, axis=0)
            miss = (shares * gaps).sum(axis=0)
            logits -= np.clip(miss / ((shares * gaps**2).sum(axis=0) + 1e-9), -reach, reach) * gaps
        return logits.T
