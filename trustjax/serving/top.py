"""Top-N lists from a shelf of allowed items, without ever holding users × items."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_keys, row_numbers, rows_or_empty, take_known
from trustjax.data.ids import UNKNOWN
from trustjax.serving.placement import Array, product

_CELLS = 1 << 19  # scores at once, which stay in a CPU's cache
_GROUP = 32


class Lists(NamedTuple):
    """[users, count] items, best first, and their scores. A short list ends in `UNKNOWN` with score -inf."""

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, users: int, count: int) -> "Lists":
        """Lists that are all padding."""
        return cls(np.full((users, count), UNKNOWN, np.int32), np.full((users, count), -np.inf))

    def put(self, rows: np.ndarray | slice, other: "Lists") -> None:
        """Writes other lists, which may be shorter, into some rows."""
        self.items[rows, : other.items.shape[1]], self.scores[rows, : other.items.shape[1]] = other


class Shelf:
    """The items that a request allows: those where `mask` is true or, without one, all `size` of them."""

    def __init__(self, size: int, mask: np.ndarray | None = None) -> None:
        self.size, self.count = size, size if mask is None else int(np.count_nonzero(mask))
        self.is_whole = self.count == size
        self.mask = np.zeros(0, bool) if mask is None or self.is_whole else mask
        self._kept: dict[int, tuple[object, Any]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self.size, None if self.is_whole else self.mask)

    @property
    def items(self) -> np.ndarray:
        """Their rows, in order."""
        return (np.arange(self.size) if self.is_whole else np.flatnonzero(self.mask)).astype(np.int32)

    def within(self, mask: np.ndarray) -> "Shelf":
        """Those of these items where another mask is true."""
        return Shelf(self.size, mask if self.is_whole else mask & self.mask)

    def only(self, items: np.ndarray) -> "Shelf":
        """Those of these items that are among some rows."""
        mask = np.zeros(self.size, bool)
        mask[items[items != UNKNOWN]] = True
        return self.within(mask)

    def leading(self, order: np.ndarray, count: int) -> np.ndarray:
        """The first `count` of these items in an order of the items."""
        if self.is_whole:
            return order[:count]
        head = order[: 2 * count * self.size // max(self.count, 1)]
        if len(head) < len(order) and len(found := head[self.mask.take(head)]) >= count:
            return found[:count]
        return self.kept(order, lambda: order[self.mask.take(order)])[:count]

    def kept[T](self, source: object, build: Callable[[], T]) -> T:
        """This shelf's part of some table, which is built once, since a shelf is often asked for again."""
        with self._lock:
            if id(source) not in self._kept:
                self._kept[id(source)] = source, build()
            return self._kept[id(source)][1]


def best_first(items: np.ndarray, scores: np.ndarray, count: int) -> Lists:
    """Sorts each row's candidates and keeps `count`. Among equal scores the lower row number wins."""
    rows, order = np.arange(len(items))[:, None], (-scores).argsort(axis=1)[:, : count + 1]
    best = scores[rows, order]
    if len(tied := np.flatnonzero(((best[:, 1:] == best[:, :-1]) & (best[:, 1:] > -np.inf)).any(axis=1))):
        order[tied] = np.lexsort((items[tied], -scores[tied]))[:, : count + 1]  # which takes ten times as long
    best = best[:, :count]
    return Lists(np.where(best > -np.inf, items[rows, order[:, :count]], UNKNOWN).astype(np.int32), best)


def side_by_side(*lists: Lists) -> Lists:
    """Each user's entries of several lists."""
    return Lists(*(np.hstack(arrays) for arrays in zip(*lists, strict=True)))


def places_in(items: np.ndarray, excluded: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The row of each entry of `excluded` that is among the sorted `items`, and its place there."""
    places = items.searchsorted(excluded.indices)
    found = items.take(places, mode="clip") == excluded.indices if len(items) else places < 0
    return row_numbers(excluded)[found], places[found]


def best_of(table: Array, items: np.ndarray, count: int, excluded: sp.csr_array) -> Lists:
    """The best of the sorted `items` for each row of a table of their scores, which is overwritten if it is NumPy's."""
    if isinstance(table, np.ndarray):
        table[places_in(items, excluded)] = -np.inf
    else:
        table = table.at[places_in(items, excluded)].set(-np.inf)
    columns, scores = map(np.asarray, _contenders(table, count + 1))
    best = best_first(items[columns], scores, count + 1)
    if best.items.shape[1] > count:
        # A tie across the end of a list is settled among all who share it, or pages would overlap.
        last = best.scores[:, count]
        for row in np.flatnonzero((best.scores[:, count - 1] == last) & (last > -np.inf)):
            tied = best.scores[row] == last[row]
            best.items[row, tied] = items[np.flatnonzero(table[row] == last[row])[: tied.sum()]]
    return Lists(best.items[:, :count], best.scores[:, :count])


def _contenders(table: Array, count: int) -> tuple[Array, Array]:
    """The columns of each row's `count` highest values, in any order, and those values.

    Columns are dealt into groups. The best values lie in the groups with the highest maxima, and taking maxima is
    many times faster than selecting.
    """
    xp, (height, width) = table.__array_namespace__(), table.shape
    rows, groups, columns = xp.arange(height)[:, None], width // _GROUP, xp.broadcast_to(xp.arange(width), table.shape)
    if groups > 2 * count:
        maxima = table[:, : groups * _GROUP].reshape(height, _GROUP, groups).max(axis=1)
        chosen = xp.argpartition(-maxima, count - 1, axis=1)[:, :count]
        members = (chosen[:, :, None] + groups * xp.arange(_GROUP)).reshape(height, -1)
        columns = xp.concatenate([members, columns[:, groups * _GROUP :]], axis=1)
        table = table[rows, columns]
    if table.shape[1] <= count:
        return columns, table
    best = xp.argpartition(-table, count - 1, axis=1)[:, :count]
    return columns[rows, best], table[rows, best]


def best_of_blocks(
    scores: Callable[[slice], np.ndarray], items: np.ndarray, count: int, excluded: sp.csr_array
) -> Lists:
    """`best_of` for a few users at a time, where `scores(some)` gives their table."""
    lists, size = Lists.empty(excluded.shape[0], count), max(8, 8 * _CELLS // len(items))
    for start in range(0, excluded.shape[0], size):
        some = slice(start, start + size)
        lists.put(some, best_of(scores(some), items, count, excluded[some]))
    return lists


class ByLength(NamedTuple):
    """Items from the longest vector to the shortest, and each item's length."""

    order: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, vectors: Array) -> "ByLength":
        """For [items, rank] vectors."""
        lengths = np.sqrt(np.einsum("nk,nk->n", vectors, vectors))
        return cls(np.argsort(-lengths, kind="stable").astype(np.int32), lengths)


def best_products(
    left: np.ndarray, right: Array, by_length: ByLength, shelf: Shelf, count: int, excluded: Any
) -> Lists:
    """The items with the highest `left @ right.T`, exactly.

    Most items have short vectors. So they are taken from the longest down, and a user drops out when the lengths show
    that no further item can enter their list. An accelerator takes all items at once.
    """
    order, lengths = shelf.leading(by_length.order, shelf.count), 1.0001 * np.linalg.norm(left, axis=1)
    size = max(min(_CELLS // len(left), 4096), 4 * count) if isinstance(right, np.ndarray) else shelf.size
    lists = Lists.empty(len(left), count)
    for start in range(0, len(order), size):
        bound, least = lengths * by_length.lengths[order[start]], lists.scores[:, -1]
        if not len(users := np.flatnonzero(bound >= least)):
            break
        items = np.sort(order[start : start + size])
        table = product(left[users], right[items].T)
        if start:
            gaining = table.max(axis=1) >= least[users]
            table, users = table[gaining], users[gaining]
        if len(users):
            found = best_of(table, items, count, rows_or_empty(excluded, users))
            lists.put(users, best_first(*side_by_side(Lists(lists.items[users], lists.scores[users]), found), count))
    return lists


def first_unseen(order: np.ndarray, shelf: Shelf, count: int, excluded: sp.csr_array) -> np.ndarray:
    """[users, count]: the shelf's first items in an order that is the same for everyone, less each user's excluded."""
    leading = shelf.leading(order, count + int(np.diff(excluded.indptr).max(initial=0)))
    sorter = leading.argsort()
    rows, places = places_in(leading[sorter], excluded)
    skipped = np.sort(pair_keys(rows, sorter[places]))
    firsts = rows.searchsorted(np.arange(excluded.shape[0]))
    skipped -= np.arange(len(rows)) - firsts[rows]  # each now holds the number of free places before it
    wanted = np.arange(count)
    passed = skipped.searchsorted(pair_keys(np.arange(len(firsts))[:, None], wanted), side="right") - firsts[:, None]
    return np.append(leading, np.int32(UNKNOWN)).take(wanted + passed, mode="clip")


def same_for_all(scores: np.ndarray, order: np.ndarray, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
    """Lists from one score for each item, and the items in that order."""
    items = first_unseen(order, shelf, count, excluded)
    return Lists(items, take_known(scores, items, -np.inf))


def descending(scores: np.ndarray) -> np.ndarray:
    """The rows from the highest score down."""
    return np.argsort(-scores, kind="stable").astype(np.int32)
