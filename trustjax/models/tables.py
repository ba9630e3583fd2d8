"""The scorer of every factor model: two tables and biases."""

import dataclasses

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import row_dots, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.models.biases import Biases
from trustjax.models.ranking import Lists, best_first, top_of_blocks
from trustjax.models.scorer import Prediction, Scorer, within_scale


@dataclasses.dataclass(frozen=True)
class Tables(Scorer):
    """Fitted factors.

    With `adds_biases`, r̂ = biases + stretch × user·item. Otherwise r̂ = offset + stretch × user·item, through the
    logistic function if `logistic`, and the biases stand in for users and items without ratings.
    """

    user: np.ndarray
    item: np.ndarray
    biases: Biases
    adds_biases: bool
    logistic: bool
    offset: float
    stretch: float

    def _unclipped(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        dots = row_dots(self.user, self.item, users, items).astype(np.float64)
        baseline = self.biases.unclipped(users, items)
        if self.adds_biases:
            return Prediction(baseline + self.stretch * dots, np.ones(len(users), bool))
        covered = (take_known(data.user_counts, users) > 0) & (take_known(data.item_counts, items) > 0)
        own = self.offset + self.stretch * (scipy.special.expit(dots) if self.logistic else dots)
        return Prediction(np.where(covered, own, baseline), covered)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        rating, covered = self._unclipped(data, users, items)
        return Prediction(within_scale(data, rating), covered)

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        # One product ranks the items: a last column adds the item's bias wherever it counts.
        own_rule = np.ones(len(users), bool) if self.adds_biases else take_known(data.user_counts, users) > 0
        left = np.column_stack([take_known(self.user, users) * own_rule[:, None], self.adds_biases | ~own_rule])
        right = self.derived(
            data,
            "columns",
            lambda: np.vstack([self.item.T, self.biases.item / self.stretch], dtype=np.float32).copy("C"),
        )
        left, has_factors = left.astype(np.float32), self.adds_biases | (data.item_counts[items] > 0)
        shortlists = []
        if has_factors.any():
            if has_factors.sum() < right.shape[1]:
                right = right.take(items[has_factors], axis=1)
            shortlists.append(top_of_blocks(lambda block: left[block] @ right, count, items[has_factors], excluded))
        if not has_factors.all():
            shortlists.append(self.biases.top(data, users, count, items[~has_factors], excluded))
        chosen = np.concatenate([shortlist.items for shortlist in shortlists], axis=1)
        ratings = self._unclipped(data, np.repeat(users, chosen.shape[1]), chosen.ravel()).rating.reshape(chosen.shape)
        lists = best_first(chosen, np.where(chosen == UNKNOWN, -np.inf, ratings), count)
        return lists._replace(scores=within_scale(data, lists.scores))
