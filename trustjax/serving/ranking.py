"""Top-N lists in blocks of users, so that nothing is ever users × items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_matrix, take_known, unit_rows
from trustjax.data.ids import UNKNOWN

_BLOCK_CELLS = 1 << 22
_WORTH_A_DEVICE = 1 << 29  # scores; with fewer, NumPy is done before JAX has started
_GROUP = 64
_HALF_TRUSTED = 5  # users at which an item's direction counts half, as many as make it no longer cold


class Lists(NamedTuple):
    """[users, count] items, best first, and their scores. A short list ends in `UNKNOWN` with score -inf."""

    items: np.ndarray
    scores: np.ndarray


def best_first(items: np.ndarray, scores: np.ndarray, count: int) -> Lists:
    """Sorts each row's candidates and keeps `count`. Among equal scores the lower row number wins."""
    order = np.argsort(-scores, axis=1)[:, : count + 1]
    best = np.take_along_axis(scores, order, axis=1)
    if len(tied := np.flatnonzero(((best[:, 1:] == best[:, :-1]) & (best[:, 1:] > -np.inf)).any(axis=1))):
        order[tied] = np.lexsort((items[tied], -scores[tied]))[:, : count + 1]  # which takes ten times as long
    order = order[:, :count]
    items, scores = np.take_along_axis(items, order, axis=1), np.take_along_axis(scores, order, axis=1)
    return Lists(np.where(scores > -np.inf, items, UNKNOWN).astype(np.int32), scores)


def join(parts: list[Lists]) -> Lists:
    """The lists of several blocks of users."""
    return Lists(*map(np.concatenate, zip(*parts, strict=True)))


def top_of_blocks(
    scores: Callable[[slice], np.ndarray], count: int, items: np.ndarray, excluded: sp.csr_array
) -> Lists:
    """The best of `items` for each row of `excluded`, where `scores(block)` gives a new [users, len(items)] array."""
    size = max(8, _BLOCK_CELLS // len(items))
    excluded, parts = _among(excluded, items), []
    for start in range(0, excluded.shape[0], size):
        table = scores(slice(start, start + size))
        starts = excluded.indptr[start : start + size + 1]
        table[np.repeat(np.arange(len(table)), np.diff(starts)), excluded.indices[starts[0] : starts[-1]]] = -np.inf
        columns = _contenders(table, count + 1)
        best = best_first(items[columns], np.take_along_axis(table, columns, axis=1), count + 1)
        if best.items.shape[1] > count:
            # A tie across the end of a list is settled among all who share it, or pages would overlap.
            last = best.scores[:, count]
            for row in np.flatnonzero((best.scores[:, count - 1] == last) & (last > -np.inf)):
                tied = best.scores[row] == last[row]
                best.items[row, tied] = items[np.flatnonzero(table[row] == last[row])[: tied.sum()]]
        parts.append(Lists(best.items[:, :count], best.scores[:, :count]))
    return join(parts)


def top_of_products(
    left: np.ndarray, right: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array
) -> Lists:
    """`top_of_blocks` for the scores `left @ right`. A large job runs on JAX's accelerators, if it has any."""
    if len(left) * len(items) >= _WORTH_A_DEVICE:
        from trustjax.serving import device_lists

        if devices := device_lists.accelerators():
            count = min(count, len(items))
            scores, columns = device_lists.best_columns(left, right, count, _among(excluded, items), devices)
            return best_first(items.take(columns, mode="clip"), scores, count)
    return top_of_blocks(lambda block: left[block] @ right, count, items, excluded)


def same_order_for_all(scores: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
    """Lists from one score for each item. None reaches further down than `count` plus its own exclusions."""
    barred = np.diff(excluded.indptr)
    reach, own = min(count + barred.max(), len(items)), scores[items]
    items = items[own >= np.partition(own, -reach)[-reach]]
    items = items[np.argsort(-scores[items], kind="stable")[:reach]]
    best = np.full((len(barred), count), UNKNOWN, np.int32)
    # Users are grouped by how far they may reach, or one with a huge history would slow all the others.
    depths = np.minimum(4 ** np.ceil(np.log2(count + barred + 1) / 2).astype(int), reach)
    for depth in np.unique(depths):
        rows, places = np.flatnonzero(depths == depth), -np.arange(depth, dtype=np.float32)  # places have no ties

        def table(block: slice, rows: np.ndarray = rows, places: np.ndarray = places) -> np.ndarray:
            return np.tile(places, (len(rows[block]), 1))

        found = top_of_blocks(table, count, items[:depth], excluded[rows]).items
        best[rows, : found.shape[1]] = found
    return Lists(best, take_known(scores, best, -np.inf))


def most_similar(vectors: np.ndarray, counts: np.ndarray) -> Callable[[np.ndarray, int], Lists]:
    """A function from items to those with the nearest vectors. A cosine counts less for an item with few users."""
    unit, everything = unit_rows(vectors), np.arange(len(vectors), dtype=np.int32)
    columns = np.ascontiguousarray(unit.T * np.float32(counts / (counts + _HALF_TRUSTED)))

    def similar(items: np.ndarray, count: int) -> Lists:
        itself = pair_matrix(np.arange(len(items)), items, (len(items), len(vectors)))
        found = top_of_products(unit[items], columns, count, everything, itself)
        return best_first(found.items, np.where(found.scores > 0, found.scores, -np.inf), count)

    return similar


def _among(excluded: sp.csr_array, items: np.ndarray) -> sp.csr_array:
    return excluded[:, items] if len(items) < excluded.shape[1] or (np.diff(items) < 0).any() else excluded


def _contenders(table: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` highest values, in any order.

    Columns are dealt into groups. The best values lie in the groups with the highest maxima, and taking maxima is
    many times faster than selecting.
    """
    rows, width = table.shape
    groups = width // _GROUP
    columns = np.broadcast_to(np.arange(width), table.shape)
    if groups > 2 * count:
        maxima = table[:, : groups * _GROUP].reshape(rows, _GROUP, groups).max(axis=1)
        chosen = np.argpartition(maxima, -count, axis=1)[:, -count:]
        members = (chosen[:, :, None] + groups * np.arange(_GROUP)).reshape(rows, -1)
        columns = np.concatenate([members, columns[:, groups * _GROUP :]], axis=1)
    if columns.shape[1] <= count:
        return columns
    best = np.argpartition(np.take_along_axis(table, columns, axis=1), -count, axis=1)[:, -count:]
    return np.take_along_axis(columns, best, axis=1)
