"""Features of one user or one item: what the factors miss, such as a habit of giving only fives."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.trustblend.rater.activity import Activity, entry_counts
from trustjax.trustblend.rater.factors import Items, Users
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.recency import Clock

Columns = dict[str, np.ndarray]

# What is averaged over a user's items or linked users, and over an item's raters.
TRAITS = ("bias", "mean", "log_count")
RATER_TRAITS = (*TRAITS, "log_trustees", "log_trusters")


@dataclasses.dataclass(frozen=True)
class Summaries:
    """The features of every user and item, by name."""

    users: dict[str, Annotated[np.ndarray, "users+1"]]
    items: dict[str, Annotated[np.ndarray, "items+1"]]


@dataclasses.dataclass(frozen=True)
class Summariser:
    """The constants that shape the summaries.

    Attributes:
        levels: The rating scale.
        clock: What turns times into ages, or None if the model ignores times.
        shrinkage: A mean starts as if from this many average ratings.
        residual_variance: The squared residual of such an average rating.
    """

    levels: Levels
    clock: Clock | None = None
    shrinkage: float = 3.0
    residual_variance: float = 0.6

    def summarise(self, everyone: Activity, residuals: np.ndarray, users: Users, items: Items) -> Summaries:
        """All users and items. `residuals` are how far each rating lies above what the factors expect."""
        of_users = self._of_own_activity(everyone, residuals, users)
        of_items = self._of_ratings(everyone, everyone.ratings.indices, residuals, items)
        for name in RATER_TRAITS:
            of_items[f"raters_{name}"] = _means(everyone.ratings.indices, of_users[name][everyone.row], len(items.mean))
        of_raters = of_users["log_count"][everyone.row]
        of_items["rare_raters_mean"] = _rare_means(everyone, everyone.ratings.indices, of_raters, len(items.mean))
        return Summaries(of_users | self._of_neighbours(everyone, Summaries(of_users, of_items)), of_items)

    def summarise_users(self, activity: Activity, residuals: np.ndarray, users: Users, others: Summaries) -> Columns:
        """The users of `activity`, given the summaries of their items and linked users."""
        return self._of_own_activity(activity, residuals, users) | self._of_neighbours(activity, others)

    def _of_own_activity(self, activity: Activity, residuals: np.ndarray, users: Users) -> Columns:
        columns = self._of_ratings(activity, activity.row, residuals, users)
        columns["log_trustees"] = np.log1p(entry_counts(activity.trustees))
        columns["log_trusters"] = np.log1p(entry_counts(activity.trusters))
        return columns

    def _of_neighbours(self, activity: Activity, others: Summaries) -> Columns:
        height, items = activity.ratings.shape[0], activity.ratings.indices
        columns = {"rare_items_mean": _rare_means(activity, activity.row, others.items["log_count"][items], height)}
        for name in TRAITS:
            columns[f"items_{name}"] = _means(activity.row, others.items[name][items], height)
            for who, links in (("trustees", activity.trustees), ("trusters", activity.trusters)):
                columns[f"{who}_{name}"] = links @ others.users[name] / (entry_counts(links) + self.shrinkage)
        return columns

    def _of_ratings(self, activity: Activity, rows: np.ndarray, residuals: np.ndarray, side: Users | Items) -> Columns:
        """Of users or of items: `rows` says whose each rating is."""
        height, rows = len(side.mean), rows.astype(np.intp)
        counts = np.bincount(rows, minlength=height)
        shrunk = counts + self.shrinkage
        prior_squares = self.shrinkage * self.residual_variance
        columns = {
            "bias": side.mean[:, -1],
            "mean": np.bincount(rows, activity.ratings.data, height) / shrunk,
            "log_count": np.log1p(counts),
            "residual": np.bincount(rows, residuals, height) / shrunk,
            "squared_residual": (np.bincount(rows, residuals**2, height) + prior_squares) / shrunk,
        }
        usage = self.levels.totals(activity.rating, rows, height) / self.levels.shares + self.shrinkage
        columns |= {f"use_of_level_{level}": np.log(column / shrunk) for level, column in enumerate(usage.T)}
        if self.clock:
            columns |= self.clock.summarise(activity, rows, residuals, height)
        return {name: column.astype(np.float32) for name, column in columns.items()}


def _means(rows: np.ndarray, values: np.ndarray, height: int) -> np.ndarray:
    return (np.bincount(rows, values, height) / np.maximum(np.bincount(rows, minlength=height), 1)).astype(np.float32)


def _rare_means(activity: Activity, rows: np.ndarray, log_counts: np.ndarray, height: int) -> np.ndarray:
    """Mean ratings in which an item or rater with few ratings counts most, since a new one will be like those."""
    weights = np.exp(-log_counts)
    totals = np.bincount(rows, weights * activity.ratings.data, height)
    return (totals / (np.bincount(rows, weights, height) + 1)).astype(np.float32)
