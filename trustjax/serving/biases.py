"""The scorer of user and item biases, and their exact solution."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.prepared import once
from trustjax.serving.fold_in import RatingRule, RatingSolver
from trustjax.serving.scorer import Prediction, within_scale
from trustjax.serving.top import Lists, Shelf, descending, same_for_all

_NEW_ITEM_PENALTY = 3.0  # average ratings


@dataclasses.dataclass(frozen=True)
class Biases:
    """r̂_ui = mean + user_u + item_i. An unknown user or item has no bias."""

    data: Dataset
    mean: float
    user: Annotated[np.ndarray, "users"]
    item: Annotated[np.ndarray, "items"]

    @once
    def _order(self) -> np.ndarray:
        return descending(self.item)

    @once
    def _solver(self) -> RatingSolver:
        no_factors = np.zeros((len(self.user), 0), np.float32), np.zeros((len(self.item), 0), np.float32)
        return RatingSolver(RatingRule(*no_factors, self.user, self.mean + self.item, 1.0), self.data)

    def of_users(self, profiles: Profiles) -> np.ndarray:
        """Each profile's bias."""
        return self._solver(profiles)[1] if profiles.fresh else take_known(self.user, profiles.rows)

    def unclipped(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """r̂ for rows of the data, which may lie outside the scale."""
        return self.mean + take_known(self.user, users) + take_known(self.item, items)

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        ratings = self.mean + self.of_users(profiles)[users] + take_known(self.item, items)
        return Prediction(within_scale(self.data, ratings), np.ones(len(users), bool))

    def best_items(self, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        """The items with the highest biases."""
        return same_for_all(self.item, self._order, shelf, count, excluded)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        items, biases = self.best_items(shelf, count, excluded)
        return Lists(items, within_scale(self.data, self.mean + self.of_users(profiles)[:, None] + biases))

    def updated(self, data: Dataset, changed: np.ndarray) -> "Biases":
        user, item = grown(self.user, len(data.users)), grown(self.item, len(data.items))
        user[changed] = self._solver(data.profiles(changed).within(self.data))[1]
        rated, new = data.rated, grown(self.data.rated.item_counts, len(data.items)) == 0
        residuals = np.bincount(rated.item, rated.rating - self.mean - user[rated.user], len(item))
        item[new] = (residuals / (rated.item_counts + _NEW_ITEM_PENALTY))[new]
        return Biases(data, self.mean, user, item)


def solve_biases(data: Dataset, user_penalty: float, item_penalty: float, weights: np.ndarray | None = None) -> Biases:
    """Minimises Σ weight (r - r̂)² + user_penalty Σ b_u² + item_penalty Σ b_i² by alternating exact solves."""
    ratings = data.rated
    weights = np.ones(len(ratings)) if weights is None else weights
    mean = float(np.average(ratings.rating, weights=weights))
    centred, rated = ratings.matrix(weights * (ratings.rating - mean)), ratings.matrix(weights)
    user_sums, item_sums = centred.sum(axis=1), centred.sum(axis=0)
    user_totals = np.maximum(rated.sum(axis=1) + user_penalty, 1e-9)
    item_totals = np.maximum(rated.sum(axis=0) + item_penalty, 1e-9)
    user = np.zeros(len(data.users))
    for _ in range(100):
        item = (item_sums - rated.T @ user) / item_totals
        previous, user = user, (user_sums - rated @ item) / user_totals
        if np.abs(user - previous).max() <= 1e-4 * np.ptp(data.scale):
            break
    return Biases(data, mean, user, item)
