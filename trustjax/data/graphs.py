"""Links as matrices. A block holds both ways, so it also cuts the other person's link."""

import dataclasses
import weakref
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries, rows_or_empty, sorted_matrix
from trustjax.data.events import Links, take
from trustjax.prepared import once, stored


@dataclasses.dataclass(frozen=True, eq=False)
class Graphs:
    """The newest link of each pair, with its sign. A row is a user or a profile, and a column is a user."""

    given: Annotated[sp.csr_array, "users users"]
    received: Annotated[sp.csr_array, "users users"]

    @stored
    def has_blocks(self) -> bool:
        """Whether any link is negative."""
        return bool((self.given.data < 0).any() or (self.received.data < 0).any())

    @once
    def distrusted(self) -> sp.csr_array:
        """The sizes of the negative weights that each user gave."""
        return -only_entries(self.given, self.given.data < 0)

    @once
    def blocked(self) -> sp.csr_array:
        """True where either of two users has blocked the other."""
        return (self.distrusted + only_entries(self.received, self.received.data < 0).astype(bool)).astype(bool)

    @stored
    def trustees(self) -> Annotated[sp.csr_array, "users users"]:
        """The weights of those whom each user trusts."""
        return self.given - self.given * self.blocked if self.has_blocks else self.given

    @stored
    def trusters(self) -> Annotated[sp.csr_array, "users users"]:
        """The weights of those who trust each user."""
        return self.received - self.received * self.blocked if self.has_blocks else self.received

    @stored
    def ties(self) -> Annotated[sp.csr_array, "users users"]:
        """Trust in either direction."""
        return self.trustees.maximum(self.trusters)

    def of_users(self, rows: np.ndarray) -> "Graphs":
        """Some rows, which are empty for `UNKNOWN`."""
        return Graphs(rows_or_empty(self.given, rows), rows_or_empty(self.received, rows))


_built: weakref.WeakKeyDictionary[Links, Graphs] = weakref.WeakKeyDictionary()


def graphs_of(links: Links | None, users: int) -> Graphs:
    """The same object for as long as `links` lives. Each fold would otherwise hold matrices of its own."""
    links = links or Links.of([], [])
    if (graphs := _built.get(links)) is None or graphs.given.shape[0] != users:
        newest = links.merged()
        newest = take(newest, newest.weight != 0)
        counts = np.bincount(newest.truster, minlength=users)
        given = sorted_matrix(np.ascontiguousarray(newest.weight), counts, newest.trustee, users)
        graphs = _built[links] = Graphs(given, given.T.tocsr())
    return graphs
