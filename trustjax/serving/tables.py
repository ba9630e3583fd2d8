"""The scorer of every factor model of ratings: two tables and biases."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import grown, row_dots, take_known
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.serving.biases import Biases
from trustjax.serving.fold_in import RatingRule, RatingSolver
from trustjax.serving.ranking import Lists, best_first, most_similar, top_of_products
from trustjax.serving.scorer import Prediction, derived, within_scale


@dataclasses.dataclass(frozen=True)
class Tables:
    """Fitted factors.

    With `adds_biases`, r̂ = biases + spread × user·item. Otherwise r̂ = offset + spread × user·item, through the
    logistic function if `logistic`, and the biases stand in unless both the user and the item have been rated.
    """

    user: Annotated[np.ndarray, "users rank"]
    item: Annotated[np.ndarray, "items rank"]
    biases: Biases
    adds_biases: bool
    logistic: bool
    offset: float
    spread: float
    rated_users: Annotated[np.ndarray, "users"]
    rated_items: Annotated[np.ndarray, "items"]

    def _unclipped(self, users: np.ndarray, items: np.ndarray) -> Prediction:
        dots = row_dots(self.user, self.item, users, items).astype(np.float64)
        baseline = self.biases.unclipped(users, items)
        if self.adds_biases:
            return Prediction(baseline + self.spread * dots, np.ones(len(users), bool))
        covered = take_known(self.rated_users, users, False) & take_known(self.rated_items, items, False)
        own = self.offset + self.spread * (scipy.special.expit(dots) if self.logistic else dots)
        return Prediction(np.where(covered, own, baseline), covered)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        rating, covered = self._unclipped(users, items)
        return Prediction(within_scale(data, rating), covered)

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        # One product ranks the items: a last column adds the item's bias wherever it counts.
        own_rule = self.adds_biases | take_known(self.rated_users, users, False)
        left = np.column_stack([take_known(self.user, users) * own_rule[:, None], self.adds_biases | ~own_rule])
        right = derived(
            data,
            self.item,
            "columns",
            lambda: np.vstack([self.item.T, self.biases.item / self.spread], dtype=np.float32).copy("C"),
        )
        left, with_factors, shortlists = left.astype(np.float32), items, []
        if not self.adds_biases:
            with_factors, without = items[self.rated_items[items]], items[~self.rated_items[items]]
            if len(without):
                shortlists.append(self.biases.top(data, users, count, without, excluded))
        if len(with_factors):
            right = right if len(with_factors) == right.shape[1] else right.take(with_factors, axis=1)
            shortlists.append(top_of_products(left, right, count, with_factors, excluded))
        chosen = np.concatenate([shortlist.items for shortlist in shortlists], axis=1)
        ratings = self._unclipped(np.repeat(users, chosen.shape[1]), chosen.ravel()).rating.reshape(chosen.shape)
        lists = best_first(chosen, np.where(chosen == UNKNOWN, -np.inf, ratings), count)
        return lists._replace(scores=within_scale(data, lists.scores))

    def similar(self, data: Dataset, items: np.ndarray, count: int) -> Lists:
        return derived(self, data, "similar", lambda: most_similar(self.item, data.rated.item_counts))(items, count)

    def embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Vectors whose dot product is the rating before clipping, or its logit on [0, 1] if `logistic`."""
        if self.logistic:
            return self.user, self.item
        users, items = np.ones(len(self.user)), np.ones(len(self.item))
        if not self.adds_biases:
            return np.column_stack([self.spread * self.user, self.offset * users]), np.column_stack([self.item, items])
        user = np.column_stack([self.spread * self.user, self.biases.mean + self.biases.user, users])
        return user, np.column_stack([self.item, items, self.biases.item])

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "Tables":
        biases = self.biases.for_profiles(data, profiles)
        user, bias = derived(self, data, "solver", lambda: RatingSolver(self._rule(), data))(profiles)
        biases = dataclasses.replace(biases, user=bias) if self.adds_biases else biases
        return dataclasses.replace(self, user=user, biases=biases, rated_users=profiles.pairs.rated.user_counts > 0)

    def _rule(self) -> RatingRule:
        if self.adds_biases:
            return RatingRule(self.user, self.item, self.biases.user, self.biases.mean + self.biases.item, self.spread)
        return RatingRule(self.user, self.item, None, np.full(len(self.item), self.offset), self.spread, self.logistic)

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Tables":
        """New items get a bias, and no vector until the next training."""
        own, (users, items) = self.for_profiles(trained, data.profiles(changed).within(trained)), data.shape
        biases = self.biases.extended(trained, data, changed)
        biases.user[changed] = own.biases.user
        user, item = grown(self.user, users), grown(self.item, items)
        user[changed] = own.user
        rated = {"rated_users": data.rated.user_counts > 0, "rated_items": grown(self.rated_items, items)}
        return dataclasses.replace(self, user=user, item=item, biases=biases, **rated)  # type: ignore[arg-type]
