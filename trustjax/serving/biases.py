"""The scorer of user and item biases, and their exact solution."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, take_known
from trustjax.data.dataset import Dataset, Profiles
from trustjax.serving.fold_in import RatingRule, RatingSolver
from trustjax.serving.ranking import Lists, same_order_for_all
from trustjax.serving.scorer import Prediction, derived, within_scale

_NEW_ITEM_PENALTY = 3.0  # average ratings


@dataclasses.dataclass(frozen=True)
class Biases:
    """r̂_ui = mean + user_u + item_i. An unknown user or item has no bias."""

    mean: float
    user: Annotated[np.ndarray, "users"]
    item: Annotated[np.ndarray, "items"]

    def unclipped(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """r̂, which may lie outside the scale."""
        return self.mean + take_known(self.user, users) + take_known(self.item, items)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        return Prediction(within_scale(data, self.unclipped(users, items)), np.ones(len(users), bool))

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        lists = same_order_for_all(self.item, count, items, excluded)
        ratings = within_scale(data, self.mean + take_known(self.user, users)[:, None] + lists.scores)
        return lists._replace(scores=ratings)

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "Biases":
        def solver() -> RatingSolver:
            no_factors = np.zeros((len(self.user), 0), np.float32), np.zeros((len(self.item), 0), np.float32)
            return RatingSolver(RatingRule(*no_factors, self.user, self.mean + self.item, 1.0), data)

        return dataclasses.replace(self, user=derived(self, data, "solver", solver)(profiles)[1])

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Biases":
        user, item = grown(self.user, len(data.users)), grown(self.item, len(data.items))
        user[changed] = self.for_profiles(trained, data.profiles(changed).within(trained)).user
        rated, new = data.rated, grown(trained.rated.item_counts, len(data.items)) == 0
        residuals = np.bincount(rated.item, rated.rating - self.mean - user[rated.user], len(item))
        item[new] = (residuals / (rated.item_counts + _NEW_ITEM_PENALTY))[new]
        return Biases(self.mean, user, item)


def solve_biases(data: Dataset, user_penalty: float, item_penalty: float, weights: np.ndarray | None = None) -> Biases:
    """Minimises Σ weight (r - r̂)² + user_penalty Σ b_u² + item_penalty Σ b_i² by alternating exact solves."""
    data = data.rated
    weights = np.ones(len(data)) if weights is None else weights
    mean = float(np.average(data.rating, weights=weights))
    centred, rated = data.matrix(weights * (data.rating - mean)), data.matrix(weights)
    user_sums, item_sums = centred.sum(axis=1), centred.sum(axis=0)
    user_totals = np.maximum(rated.sum(axis=1) + user_penalty, 1e-9)
    item_totals = np.maximum(rated.sum(axis=0) + item_penalty, 1e-9)
    user = np.zeros(len(data.users))
    for _ in range(100):
        item = (item_sums - rated.T @ user) / item_totals
        previous, user = user, (user_sums - rated @ item) / user_totals
        if np.abs(user - previous).max() <= 1e-4 * np.ptp(data.scale):
            break
    return Biases(mean, user, item)
