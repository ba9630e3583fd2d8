"""Pearson similarity between the rows of a rating matrix."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, row_numbers, rows_of, with_values
from trustjax.graph.rows import build_rows, indices, keep_best, kernel, overlaps, strongest

_HUB = 2048  # no user or item of FilmTrust, Ciao or Epinions has more ratings
_OFFERED = 300  # the most neighbours that tuning tries
_STEPS_IN_A_SEARCH = 16  # roughly what a search in one row costs, against a step of a scan


def centred(ratings: sp.csr_array) -> sp.csr_array:
    """Each rating less its row's mean."""
    counts = np.diff(ratings.indptr)
    return with_values(ratings, ratings.data - np.repeat(ratings.sum(axis=1) / np.maximum(counts, 1), counts))


def pearson(ratings: sp.csr_array, pairs: sp.csr_array) -> sp.csr_array:
    """For each entry of `pairs`, the two rows' correlation over common columns, or 0 where it is undefined."""
    rows = rows_of(centred(ratings))
    _, _, product, left, right = overlaps(rows, rows, row_numbers(pairs), pairs.indices).T
    return with_values(pairs, np.clip(product / np.sqrt(np.maximum(left.astype(np.float64) * right, 1e-60)), -1, 1))


def nearest_rows(ratings: sp.csr_array, count: int, shrinkage: float, hub: int = _HUB) -> sp.csr_array:
    """Each row's `count` most similar rows. Pearson over n common columns is shrunk by (n - 1) / (n - 1 + shrinkage).

    Only positive similarities are kept, and each is exact. So that hubs do not make the work quadratic, a column with
    over `hub` entries offers as candidates only its longest rows. That can miss only pairs of rows that have
    two or more hubs in common and nothing else.
    """
    deviations, height = centred(ratings), ratings.shape[0]
    transposed = deviations.T.tocsr()
    hubs = indices(np.flatnonzero(np.diff(transposed.indptr) > hub))
    members = transposed[hubs]
    longest = strongest(with_values(members, np.diff(ratings.indptr)[members.indices]), width := min(hub, _OFFERED))
    offered = indices(longest.indices).reshape(-1, width)
    inputs = rows_of(deviations), rows_of(transposed), hub, hubs, offered, float(shrinkage)
    return build_rows(lambda *block: _nearest(*inputs, *block), (height, height), min(count, height))


@kernel
def _nearest(
    rows: Rows,
    columns: Rows,
    hub: int,
    hubs: np.ndarray,
    offered: np.ndarray,
    shrinkage: float,
    start: int,
    stop: int,
    nearest: np.ndarray,
    values: np.ndarray,
) -> None:
    height = len(rows.starts) - 1
    sums, met, scores = np.zeros((height, 4)), np.empty(height, np.int32), np.empty(height)

    # A row's sums are of 1, a·b, a² and b² over the common columns. The first gains another 1 when the row is met.
    def meet(other: int, count: int) -> int:
        if sums[other, 0]:
            return count
        sums[other, 0], met[count] = 1, other
        return count + 1

    def add(other: int, own: float, theirs: float) -> None:
        sums[other, 0] += 1
        sums[other, 1] += own * theirs
        sums[other, 2] += own * own
        sums[other, 3] += theirs * theirs

    for row in range(start, stop):
        count, own_hubs = 0, []
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            column, own = rows.columns[entry], rows.values[entry]
            first, end = columns.starts[column], columns.starts[column + 1]
            if end - first > hub:
                own_hubs.append((end - first, column, own))
                continue
            for step in range(first, end):
                other, theirs = columns.columns[step], columns.values[step]
                count = meet(other, count)
                add(other, own, theirs)
        largest = max(own_hubs)[1] if own_hubs else -1  # a neighbour shares two columns, so one hub need offer nobody
        for _, column, _ in own_hubs:
            if column != largest:
                for other in offered[np.searchsorted(hubs, column)]:
                    count = meet(other, count)
        for size, column, own in own_hubs:
            if size < _STEPS_IN_A_SEARCH * count:
                for step in range(columns.starts[column], columns.starts[column + 1]):
                    if sums[columns.columns[step], 0]:
                        add(columns.columns[step], own, columns.values[step])
            else:
                for other in met[:count]:
                    first, end = rows.starts[other], rows.starts[other + 1]
                    step = first + np.searchsorted(rows.columns[first:end], column)
                    if step < end and rows.columns[step] == column:
                        add(other, own, rows.values[step])
        similar = 0
        for other in met[:count]:
            common, product, left, right = sums[other, 0] - 1, sums[other, 1], sums[other, 2], sums[other, 3]
            sums[other, 0] = sums[other, 1] = sums[other, 2] = sums[other, 3] = 0
            if other != row and common > 1 and product > 0:
                scores[other] = product / np.sqrt(left * right) * (common - 1) / (common - 1 + shrinkage)
                met[similar] = other
                similar += 1
        for place in range(keep_best(scores, met, similar, nearest.shape[1])):
            nearest[row - start, place], values[row - start, place] = met[place], scores[met[place]]
