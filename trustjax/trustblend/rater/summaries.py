"""Features of one user or one item: what the factors miss, such as a habit of giving only fives."""

import dataclasses

import numpy as np

from trustjax.data.arrays import floats
from trustjax.data.clock import Clock
from trustjax.data.ids import UNKNOWN
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.gaussians import Array
from trustjax.trustblend.rater.levels import Levels

type Columns = dict[str, np.ndarray]

_TRAITS = ("bias", "mean", "log_count")  # what is averaged over a user's items, and over an item's raters


@dataclasses.dataclass(frozen=True)
class Summariser:
    """Turns each user's or item's ratings into named columns. A residual is a rating less what the factors expect.

    Attributes:
        levels: The rating scale.
        timed: Whether there are features of time. A rating's age is the share of all ratings that are newer.
        shrinkage: A mean starts as if from this many average ratings.
        weighted_shrinkage: Likewise for a mean whose ratings have weights of at most 1.
        recent: The age at which a rating counts half.
        latest: The same, when ages are counted back from the user's or item's own newest rating.
    """

    levels: Levels
    timed: bool
    shrinkage: float = 3.0
    weighted_shrinkage: float = 2.0
    recent: float = 0.2
    latest: float = 0.01

    def of_ratings(self, activity: Activity, rows: Array, residuals: Array, biases: Array, clock: Clock) -> Columns:
        """Of users or of items: `rows` says whose each rating is, and `biases` has one entry for each of them."""
        height, rows, rated = len(biases), rows.astype(np.intp), activity.profiles.own.rated
        counts = np.bincount(rows, minlength=height)
        shrunk = counts + self.shrinkage
        columns = {
            "bias": biases,
            "mean": np.bincount(rows, activity.ratings.data, height) / shrunk,
            "log_count": np.log1p(counts),
            "residual": np.bincount(rows, residuals, height) / shrunk,
        }
        usage = self.levels.totals(rated.rating, rows, height) / self.levels.shares + self.shrinkage
        columns |= {f"use_of_level_{level}": np.log(column / shrunk) for level, column in enumerate(usage.T)}
        if self.timed:
            ages = np.zeros(len(rows), np.float32) if rated.time is None else clock.age(rated.time)
            newest = np.ones(height, np.float32)
            np.minimum.at(newest, rows, ages)
            recent, latest = np.exp2(-ages / self.recent), np.exp2((newest[rows] - ages) / self.latest)
            columns["recent_log_count"] = np.log1p(np.bincount(rows, recent, height))
            columns["recent_residual"] = self._weighted_means(rows, recent, residuals, height)
            columns["latest_residual"] = self._weighted_means(rows, latest, residuals, height)
        return {name: floats(column) for name, column in columns.items()}

    def of_own_items(self, activity: Activity, items: Columns) -> Columns:
        """What each user's items are like. One that connects nobody counts as unknown."""
        height, known = activity.ratings.shape[0], np.where(activity.rare, UNKNOWN, activity.item)
        columns = {f"items_{name}": _means(activity.row, items[name][known], height) for name in _TRAITS}
        weights = np.exp(-items["log_count"][known])  # a new item will be like those that have few ratings
        return columns | {"rare_items_mean": self._weighted_means(activity.row, weights, activity.ratings.data, height)}

    def of_raters(self, everyone: Activity, users: Columns) -> Columns:
        """What each item's raters are like."""
        height = everyone.ratings.shape[1]
        return {f"raters_{name}": _means(everyone.item, users[name][everyone.row], height) for name in _TRAITS}

    def _weighted_means(self, rows: np.ndarray, weights: np.ndarray, values: np.ndarray, height: int) -> np.ndarray:
        totals = np.bincount(rows, weights * values, height)
        return floats(totals / (np.bincount(rows, weights, height) + self.weighted_shrinkage))


def _means(rows: np.ndarray, values: np.ndarray, height: int) -> np.ndarray:
    return floats(np.bincount(rows, values, height) / np.maximum(np.bincount(rows, minlength=height), 1))
