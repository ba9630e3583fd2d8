"""The scorer of every factor model of ratings: two tables and biases."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import floats, grown, row_dots, rows_or_empty, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.prepared import once
from trustjax.serving.biases import Biases
from trustjax.serving.fold_in import RatingRule, RatingSolver, rating_from
from trustjax.serving.nearest import Directions
from trustjax.serving.scorer import Prediction, within_scale
from trustjax.serving.top import ByLength, Lists, Shelf, best_first, best_products


class _Users(NamedTuple):
    """Some profiles' vectors and biases, whether the model's own rule covers them, and the items that it covers."""

    vectors: np.ndarray
    biases: np.ndarray
    covered: np.ndarray
    items: np.ndarray


@dataclasses.dataclass(frozen=True)
class Tables:
    """Fitted factors.

    With `adds_biases`, r̂ = biases + spread × user·item. Otherwise r̂ = offset + spread × user·item, through the
    logistic function if `logistic`, and the biases stand in unless both the user and the item have been rated.
    """

    user: Annotated[np.ndarray, "users rank"]
    item: Annotated[np.ndarray, "items rank", "dense"]
    biases: Biases
    adds_biases: bool
    logistic: bool
    offset: float
    spread: float
    rated_users: Annotated[np.ndarray, "users"]
    rated_items: Annotated[np.ndarray, "items"]

    @property
    def data(self) -> Dataset:
        return self.biases.data

    @property
    def scores_each(self) -> int:
        return len(self.item)

    @once
    def _solver(self) -> RatingSolver:
        biases, item = self.biases, np.asarray(self.item)
        if self.adds_biases:
            rule = RatingRule(self.user, item, biases.user, biases.mean + biases.item, self.spread)
        else:
            rule = RatingRule(self.user, item, None, np.full(len(item), self.offset), self.spread, self.logistic)
        return RatingSolver(rule, self.data)

    @once
    def _shared_items(self) -> np.ndarray:
        return self.rated_items & self.data.connects

    @once
    def _columns(self) -> tuple[np.ndarray, ByLength]:
        """One product ranks the items: a last column adds the item's bias, if it counts."""
        bias = floats(self.adds_biases * self.biases.item / self.spread)
        columns = self.item.__array_namespace__().column_stack([self.item, bias])
        return columns, ByLength.of(np.asarray(columns))

    @once
    def _directions(self) -> Directions:
        return Directions(self.item, self.data.rated.item_counts, self.data)

    def _users(self, profiles: Profiles) -> _Users:
        """With new activity, items that connect nobody have no vectors, which would give their users away."""
        if profiles.fresh:
            (vectors, bias), rated = self._solver(profiles), profiles.own.rated.user_counts > 0
            bias = bias if self.adds_biases else self.biases.of_users(profiles)
            return _Users(vectors, bias, rated | self.adds_biases, self._shared_items)
        vectors, rated = take_known(self.user, profiles.rows), take_known(self.rated_users, profiles.rows, False)
        return _Users(vectors, self.biases.of_users(profiles), rated | self.adds_biases, self.rated_items)

    def _unclipped(self, own: _Users, users: np.ndarray, items: np.ndarray) -> Prediction:
        dots = row_dots(own.vectors, np.asarray(self.item), users, items).astype(np.float64)
        baseline = self.biases.mean + own.biases[users] + take_known(self.biases.item, items)
        covered = own.covered[users] & take_known(own.items, items, False)
        rating = rating_from(dots, baseline if self.adds_biases else self.offset, self.spread, self.logistic)
        return Prediction(np.where(covered, rating, baseline), covered | self.adds_biases)

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        found = self._unclipped(self._users(profiles), users, items)
        return found._replace(rating=within_scale(self.data, found.rating))

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        """The best of the items that the model's own rule covers, and of the others, are merged by their ratings."""
        own = self._users(profiles)
        covered, others = shelf.kept(own.items, lambda: (shelf.within(own.items), shelf.within(~own.items)))
        by_rule = self.biases.best_items(covered, count, excluded)
        if len(rows := np.flatnonzero(own.covered)):
            left = np.column_stack([own.vectors[rows], np.ones(len(rows))]).astype(np.float32)
            by_rule.put(rows, best_products(left, *self._columns, covered, count, rows_or_empty(excluded, rows)))
        chosen = np.hstack([by_rule.items, self.biases.best_items(others, count, excluded).items])
        users = np.arange(len(chosen)).repeat(chosen.shape[1])
        ratings = self._unclipped(own, users, chosen.ravel()).rating.reshape(chosen.shape)
        lists = best_first(chosen, np.where(chosen == UNKNOWN, -np.inf, ratings), count)
        return lists._replace(scores=within_scale(self.data, lists.scores))

    def similar(self, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
        return self._directions.similar(items, shelf, count)

    def likeness(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._directions.likeness(items, others)

    # The dot product of these two is the rating before clipping, or its logit on [0, 1] if `logistic`.

    def user_vectors(self, profiles: Profiles) -> np.ndarray:
        own, ones = self._users(profiles), np.ones(len(profiles.rows))
        if self.logistic:
            return own.vectors
        rest = [self.biases.mean + own.biases, ones] if self.adds_biases else [self.offset * ones]
        return np.column_stack([self.spread * own.vectors, *rest])

    def item_vectors(self) -> np.ndarray:
        if self.logistic:
            return self.item
        return np.column_stack([self.item, np.ones(len(self.item)), *([self.biases.item] if self.adds_biases else [])])

    def updated(self, data: Dataset, changed: np.ndarray) -> "Tables":
        """New items get a bias, and no vector until the next training."""
        own, (users, items) = self._users(data.profiles(changed).within(self.data)), data.shape
        biases, user = self.biases.updated(data, changed), grown(self.user, users)
        user[changed], biases.user[changed] = own.vectors, own.biases
        return dataclasses.replace(
            self,
            user=user,
            item=grown(self.item, items),
            biases=biases,
            rated_users=data.rated.user_counts > 0,
            rated_items=grown(self.rated_items, items),
        )
