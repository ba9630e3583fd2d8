"""Ratings and trust links over shared ids."""

import dataclasses
import functools
import hashlib

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_keys, pair_matrix
from trustjax.data.ids import UNKNOWN, Ids

COLD_BELOW = 5  # a user or item with fewer training ratings is cold or unpopular


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Who rated what, and who trusts whom.

    Attributes:
        users, items: The ids. Every other field refers to them by row.
        user, item, rating: One entry for each rated pair, sorted by user and then item.
        time: When each rating was given (NaN if unknown), or None.
        trust: [users, users] link weights in (0, 1], from truster to trustee, or None.
        unrated: [n, 2] pairs that a user met without rating. They are never fitted and never recommended.
        declared_scale: The lowest and highest possible rating, if the user stated them.
        full_trust: The weight, as the user wrote it, that counts as 1.
        name: Where the data came from.
        notes: What the reader found and left out.
    """

    users: Ids
    items: Ids
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    time: np.ndarray | None = None
    trust: sp.csr_array | None = None
    unrated: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 2), np.int32))
    declared_scale: tuple[float, float] | None = None
    full_trust: float = 1.0
    name: str = ""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rating)

    def __repr__(self) -> str:
        users, items = self.shape
        return f"{self.name}: {len(self):,} ratings, {users:,} users, {items:,} items, {self.links.nnz:,} links"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)

    @functools.cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating: as declared, or else as seen."""
        return self.declared_scale or (float(self.rating.min()), float(self.rating.max()))

    @property
    def liked_from(self) -> float:
        """The lowest rating that counts as liking: 70% of the way up the scale, so 4 of 1 to 5."""
        low, high = self.scale
        return low + (0.7 - 1e-9) * (high - low)

    @functools.cached_property
    def spread(self) -> float:
        """The ratings' standard deviation, or 1 if they are all equal."""
        return float(self.rating.std()) or 1.0

    @functools.cached_property
    def links(self) -> sp.csr_array:
        """`trust`, or a graph without links if there is none."""
        return sp.csr_array((len(self.users), len(self.users)), dtype=np.float32) if self.trust is None else self.trust

    @functools.cached_property
    def user_counts(self) -> np.ndarray:
        """How many ratings each user gave."""
        return np.bincount(self.user, minlength=len(self.users))

    @functools.cached_property
    def item_counts(self) -> np.ndarray:
        """How many ratings each item received."""
        return np.bincount(self.item, minlength=len(self.items))

    @functools.cached_property
    def active_users(self) -> np.ndarray:
        """Whether each user has a rating or is at either end of a link."""
        linked = np.diff(self.links.indptr) + np.bincount(self.links.indices, minlength=len(self.users))
        return self.user_counts + linked > 0

    @functools.cached_property
    def user_means(self) -> np.ndarray:
        """Each user's mean rating, or the global mean for a user without ratings."""
        totals = np.bincount(self.user, self.rating, len(self.users))
        return np.where(self.user_counts > 0, totals / np.maximum(self.user_counts, 1), self.rating.mean())

    @functools.cached_property
    def seen(self) -> sp.csr_array:
        """[users, items], true where the user rated or met the item."""
        return self.matrix().astype(bool) + pair_matrix(self.unrated[:, 0], self.unrated[:, 1], self.shape)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest that changes with any id, rating, time or link."""
        digest = hashlib.sha256(repr((self.users.names.to_pylist(), self.items.names.to_pylist(), self.scale)).encode())
        links = self.links
        for array in (
            self.user,
            self.item,
            self.rating,
            self.time,
            self.unrated,
            links.indptr,
            links.indices,
            links.data,
        ):
            digest.update(np.ascontiguousarray(() if array is None else array, np.float64).data)
        return digest.hexdigest()

    def matrix(self, values: np.ndarray | None = None) -> sp.csr_array:
        """[users, items], holding one of `values` (by default 1) for each rating. Zeros stay stored."""
        values = np.ones(len(self), np.float32) if values is None else values
        starts = np.concatenate([[0], np.cumsum(self.user_counts)]).astype(np.int32)
        return sp.csr_array((values, self.item, starts), shape=self.shape)

    def select(self, keep: np.ndarray) -> "Dataset":
        """The ratings where the mask `keep` is true, with all ids and links."""
        time = None if self.time is None else self.time[keep]
        return dataclasses.replace(
            self, user=self.user[keep], item=self.item[keep], rating=self.rating[keep], time=time
        )

    def with_trust(self, trust: sp.csr_array | None) -> "Dataset":
        """The same ratings with another graph, or with none."""
        return dataclasses.replace(self, trust=trust)

    def rows_in(self, other: "Dataset") -> tuple[np.ndarray, np.ndarray]:
        """Each rating's user and item as rows of `other`, or `UNKNOWN`."""
        users = self.user if self.users is other.users else other.users.find(self.users.names)[self.user]
        items = self.item if self.items is other.items else other.items.find(self.items.names)[self.item]
        return users, items

    def without(self, other: "Dataset") -> "Dataset":
        """The ratings whose pair is not rated in `other`."""
        users, items = other.rows_in(self)
        known = (users != UNKNOWN) & (items != UNKNOWN)
        return self.select(~np.isin(pair_keys(self.user, self.item), pair_keys(users[known], items[known])))
