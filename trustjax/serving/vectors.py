"""The scorer of list models that reduce to a vector for each user and item."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, rows_or_empty, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.prepared import once
from trustjax.serving.fold_in import VectorSolver
from trustjax.serving.nearest import Directions
from trustjax.serving.top import (
    ByLength,
    Lists,
    Shelf,
    best_first,
    best_products,
    descending,
    same_for_all,
    side_by_side,
)

_AS_IF_AT_ZERO = 5  # users; so that a new item with few of them does not outrank known ones


@dataclasses.dataclass(frozen=True)
class Vectors:
    """score = user · item. A user who is unknown, or whose vector is zero, gets the most popular items."""

    data: Dataset
    user: Annotated[np.ndarray, "users rank"]
    item: Annotated[np.ndarray, "items rank", "dense"]

    @property
    def scores_each(self) -> int:
        return len(self.item)

    @once
    def _by_length(self) -> ByLength:
        return ByLength.of(np.asarray(self.item))

    @once
    def _popularity(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data.item_counts / len(self.data.users), descending(self.data.item_counts)

    @once
    def _solver(self) -> VectorSolver:
        return VectorSolver(self.user, np.asarray(self.item), self.data)

    @once
    def _directions(self) -> Directions:
        return Directions(self.item, self.data.item_counts, self.data)

    def user_vectors(self, profiles: Profiles) -> np.ndarray:
        return self._solver(profiles) if profiles.fresh else take_known(self.user, profiles.rows)

    def item_vectors(self) -> np.ndarray:
        return self.item

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        users, lists = self.user_vectors(profiles), Lists.empty(len(profiles.rows), count)
        own, general = np.flatnonzero(users.any(axis=1)), np.flatnonzero(~users.any(axis=1))
        if len(own):
            best = self._for_newcomers if profiles.fresh else self._best
            lists.put(own, best(users[own], shelf, count, rows_or_empty(excluded, own)))
        if len(general):
            lists.put(general, same_for_all(*self._popularity, shelf, count, rows_or_empty(excluded, general)))
        return lists

    def _best(self, users: np.ndarray, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        return best_products(users, self.item, self._by_length, shelf, count, excluded)

    def _for_newcomers(self, users: np.ndarray, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        """An item that connects nobody scores about 0, by popularity, or following its user would bring it up."""
        connects = self.data.connects
        shared, rare = shelf.kept(connects, lambda: (shelf.within(connects), shelf.within(~connects)))
        rest = same_for_all(*self._popularity, rare, count, excluded)
        found = side_by_side(self._best(users, shared, count, excluded), rest._replace(scores=1e-9 * rest.scores))
        return best_first(*found, count)

    def similar(self, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
        return self._directions.similar(items, shelf, count)

    def likeness(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._directions.likeness(items, others)

    def updated(self, data: Dataset, changed: np.ndarray) -> "Vectors":
        """An item that comes to connect people, and had no users in training, goes among its users' other items."""
        user, item = grown(self.user, len(data.users)), grown(self.item, len(data.items))
        user[changed] = self._solver(data.profiles(changed).within(self.data))
        is_new = ~item.any(axis=1) | (grown(self.data.item_counts, len(item)) == 0)
        item[is_new & (data.item_counts > 0)] = 0
        if len(new := np.flatnonzero(is_new & data.connects)):
            pairs = data.matrix(data.connects[data.item].astype(np.float32))
            means = pairs @ item / np.maximum(pairs.sum(axis=1), 1)[:, None]
            item[new] = pairs.T.tocsr()[new] @ means / (data.item_counts[new, None] + _AS_IF_AT_ZERO)
        return Vectors(data, user, item)
