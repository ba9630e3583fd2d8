"""Pearson similarity between the rows of a rating matrix."""

import numpy as np
import scipy.sparse as sp

from trustjax.graph.rows import Rows, build_rows, keep_best, kernel, overlaps, row_numbers, rows_of, with_values


def centred(ratings: sp.csr_array) -> sp.csr_array:
    """Each rating less its row's mean."""
    counts = np.diff(ratings.indptr)
    return with_values(ratings, ratings.data - np.repeat(ratings.sum(axis=1) / np.maximum(counts, 1), counts))


def pearson(ratings: sp.csr_array, pairs: sp.csr_array) -> sp.csr_array:
    """For each entry of `pairs`, the two rows' correlation over common columns, or 0 where it is undefined."""
    rows = rows_of(centred(ratings))
    _, _, product, left, right = overlaps(rows, rows, row_numbers(pairs), pairs.indices).T
    return with_values(pairs, np.clip(product / np.sqrt(np.maximum(left.astype(np.float64) * right, 1e-60)), -1, 1))


def nearest_rows(ratings: sp.csr_array, count: int, shrinkage: float) -> sp.csr_array:
    """Each row's `count` most similar rows. Pearson over n common columns is shrunk by (n - 1) / (n - 1 + shrinkage).

    Only positive similarities are kept.
    """
    deviations = centred(ratings)
    rows, columns, height = rows_of(deviations), rows_of(deviations.T), ratings.shape[0]
    return build_rows(
        lambda *block: _nearest(rows, columns, float(shrinkage), *block), (height, height), min(count, height)
    )


@kernel
def _nearest(
    rows: Rows, columns: Rows, shrinkage: float, start: int, stop: int, nearest: np.ndarray, values: np.ndarray
) -> None:
    height = len(rows.starts) - 1
    sums, scores, met = np.zeros((height, 4)), np.zeros(height), np.empty(height, np.int32)
    for row in range(start, stop):
        count = 0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            own = rows.values[entry]
            for step in range(columns.starts[rows.columns[entry]], columns.starts[rows.columns[entry] + 1]):
                other, theirs = columns.columns[step], columns.values[step]
                if not sums[other, 0]:
                    met[count] = other
                    count += 1
                sums[other, 0] += 1
                sums[other, 1] += own * theirs
                sums[other, 2] += own * own
                sums[other, 3] += theirs * theirs
        similar = 0
        for other in met[:count]:
            common, product, left, right = sums[other, 0], sums[other, 1], sums[other, 2], sums[other, 3]
            sums[other, 0] = sums[other, 1] = sums[other, 2] = sums[other, 3] = 0
            if other != row and common > 1 and product > 0:
                scores[other] = product / np.sqrt(left * right) * (common - 1) / (common - 1 + shrinkage)
                met[similar] = other
                similar += 1
        for place in range(keep_best(scores, met, similar, nearest.shape[1])):
            nearest[row - start, place], values[row - start, place] = met[place], scores[met[place]]
