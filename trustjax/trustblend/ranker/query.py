"""A request, as the signals see it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries, pair_keys, scrambled, sorted_matrix
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.prepared import once
from trustjax.serving.top import Shelf
from trustjax.trustblend.ranker.index import Index


class History(NamedTuple):
    """[users, width] own items, newest first and padded with `UNKNOWN`, and what each counts for.

    Attributes:
        interest, dislike, preference: As in `Index.weights`.
        place: How many distinct times lie after its own in the history. Without times it is 0.
    """

    items: np.ndarray
    interest: np.ndarray
    dislike: np.ndarray
    preference: np.ndarray
    place: np.ndarray


class Query:
    """Some users, a row each. It depends on nothing of theirs but their profiles, so new activity needs no new index.

    Attributes:
        own, links: Their events and attributes, and their links.
        shelf, barred: The items that are allowed, and those that each user is not to be offered.
        weights, connects: For each of their pairs, what it counts for and whether its item connects people.
    """

    def __init__(self, index: Index, profiles: Profiles, shelf: Shelf, barred: sp.csr_array | None = None) -> None:
        self.index, self.profiles, self.shelf = index, profiles, shelf
        self.rows, self.own, self.links, _ = profiles
        self.barred = self.own.seen if barred is None else barred
        self.connects = index.data.connects[self.own.pairs.item]
        self.weights = index.weights(self.own, self.connects)
        self._histories: dict[tuple[int, bool], History] = {}

    @once
    def shared(self) -> sp.csr_array:
        """[users, items] their interest in the items that connect people."""
        return only_entries(self.own.matrix(self.weights.interest), self.connects)

    @once
    def strangers(self) -> sp.csr_array:
        """[users, users] those who are never a neighbour: the user, and anyone with whom there is a block."""
        known = self.rows != UNKNOWN
        itself = sorted_matrix(known[known], known, self.rows[known], len(self.index.data.users))
        return itself + self.links.blocked if self.links.has_blocks else itself

    def history(self, most: int, *, rare: bool = False) -> History:
        """Each user's newest items that connect people or, with `rare`, their newest of all."""
        if (most, rare) not in self._histories:
            self._histories[most, rare] = self._history(most, np.flatnonzero(self.connects | rare))
        return self._histories[most, rare]

    def _history(self, most: int, chosen: np.ndarray) -> History:
        pairs = self.own.pairs
        # Ties are broken by a hash, so that one more item changes a long history by only one.
        chosen = chosen[pair_keys(pairs.user[chosen], scrambled(pairs.item[chosen])).argsort()]
        time = self.own.time if self.index.timed else None
        if time is not None:
            chosen = chosen[np.lexsort((-time[chosen], pairs.user[chosen]))]
        users = pairs.user[chosen]
        firsts = users.searchsorted(users)
        columns = np.arange(len(users)) - firsts
        moments = np.zeros(len(users)) if time is None else (np.diff(time[chosen], prepend=0) != 0).cumsum()
        values = np.array([*(each[chosen] for each in self.weights), moments - moments[firsts]], np.float32)
        kept, width = columns < most, min(columns.max(initial=0) + 1, most)
        items = np.full((len(self.rows), width), UNKNOWN, np.int32)
        table = np.zeros((len(values), *items.shape), np.float32)
        items[users[kept], columns[kept]] = pairs.item[chosen[kept]]
        table[:, users[kept], columns[kept]] = values[:, kept]
        return History(items, *table)
