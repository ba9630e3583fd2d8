"""The two scorers without factors: biases and popularity."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import take_known
from trustjax.data.dataset import Dataset
from trustjax.models.ranking import Lists, top_of_blocks
from trustjax.models.scorer import Prediction, Scorer, within_scale


@dataclasses.dataclass(frozen=True)
class Biases(Scorer):
    """r̂_ui = mean + user_u + item_i. An unknown user or item has no bias."""

    mean: float
    user: np.ndarray
    item: np.ndarray

    def unclipped(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """r̂, which may lie outside the scale."""
        return self.mean + take_known(self.user, users) + take_known(self.item, items)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        return Prediction(within_scale(data, self.unclipped(users, items)), np.ones(len(users), bool))

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        lists = _same_order_for_all(self.item, count, items, excluded)
        ratings = within_scale(data, self.mean + take_known(self.user, users)[:, None] + lists.scores)
        return lists._replace(scores=ratings)


@dataclasses.dataclass(frozen=True)
class Popularity(Biases):
    """Predicts as `Biases` does, and lists items by their number of ratings."""

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        return _same_order_for_all(data.item_counts.astype(np.float64), count, items, excluded)


def _same_order_for_all(scores: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
    """No list reaches further down the common order than `count` plus the user's exclusions."""
    reach, own = min(count + np.diff(excluded.indptr).max(), len(items)), scores[items]
    items = items[own >= np.partition(own, -reach)[-reach]]
    items = items[np.argsort(-scores[items], kind="stable")[:reach]]
    rows = np.arange(excluded.shape[0])
    places = -np.arange(len(items), dtype=np.float32)  # places have no ties
    best = top_of_blocks(lambda block: np.tile(places, (len(rows[block]), 1)), count, items, excluded).items
    return Lists(best, take_known(scores, best, -np.inf))


def solve_biases(data: Dataset, user_penalty: float, item_penalty: float) -> Biases:
    """Minimises Σ (r - r̂)² + user_penalty Σ b_u² + item_penalty Σ b_i² by alternating exact solves."""
    mean = float(data.rating.mean())
    centred = data.matrix(data.rating - mean)
    rated = data.matrix(np.ones(len(data)))
    user_sums, item_sums = centred.sum(axis=1), centred.sum(axis=0)
    user = np.zeros(len(data.users))
    for _ in range(100):
        item = (item_sums - rated.T @ user) / np.maximum(data.item_counts + item_penalty, 1)
        previous, user = user, (user_sums - rated @ item) / np.maximum(data.user_counts + user_penalty, 1)
        if np.abs(user - previous).max() <= 1e-4 * np.ptp(data.scale):
            break
    return Biases(mean, user, item)
