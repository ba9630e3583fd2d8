"""The scorer of list models that reduce to a vector for each user and item."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, take_known
from trustjax.data.dataset import Dataset, Profiles
from trustjax.serving.fold_in import VectorSolver
from trustjax.serving.ranking import Lists, most_similar, same_order_for_all, top_of_products
from trustjax.serving.scorer import derived

_AS_IF_AT_ZERO = 5  # users; so that a new item with few of them does not outrank known ones


@dataclasses.dataclass(frozen=True)
class Vectors:
    """score = user · item. A user who is unknown, or whose vector is zero, gets the most popular items."""

    user: Annotated[np.ndarray, "users rank"]
    item: Annotated[np.ndarray, "items rank"]

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        left = take_known(self.user, users)
        right = (self.item if len(items) == len(self.item) else self.item[items]).T
        lists, own = Lists(*(np.empty((len(users), count), kind) for kind in (np.int32, np.float32))), left.any(axis=1)
        if own.any():
            lists.items[own], lists.scores[own] = top_of_products(left[own], right, count, items, excluded[own])
        if not own.all():
            popularity = data.item_counts / len(data.users)
            lists.items[~own], lists.scores[~own] = same_order_for_all(popularity, count, items, excluded[~own])
        return lists

    def similar(self, data: Dataset, items: np.ndarray, count: int) -> Lists:
        return derived(self, data, "similar", lambda: most_similar(self.item, data.item_counts))(items, count)

    def embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        return self.user, self.item

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "Vectors":
        solver = derived(self, data, "solver", lambda: VectorSolver(self.user, self.item, data))
        return Vectors(solver(profiles), self.item)

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Vectors":
        user = grown(self.user, len(data.users))
        user[changed] = self.for_profiles(trained, data.profiles(changed).within(trained)).user
        return Vectors(user, with_new_items(self.item, data))


def with_new_items(item: np.ndarray, data: Dataset) -> np.ndarray:
    """The item table with a row for each further item of `data`, placed among the items that its users have."""
    new, item = np.arange(len(item), len(data.items)), grown(item, len(data.items))
    if len(new):
        pairs = data.matrix()
        theirs = pairs.T.tocsr()[new] @ (pairs @ item / np.maximum(data.user_counts, 1)[:, None])
        item[new] = theirs / (data.item_counts[new, None] + _AS_IF_AT_ZERO)
    return item
