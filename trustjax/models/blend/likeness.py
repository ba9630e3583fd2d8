"""Means over a row's entries that count each by how like the asked user or item it is."""

import numpy as np

from trustjax.graph.rows import Rows, in_chunks, indices, kernel

_LONGEST_SCAN = 256  # longer rows are sampled evenly


def alike_sums(matrix: Rows, places: np.ndarray, rows: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """[2, pairs]: Σ_c w_c and Σ_c w_c matrix[row, c] over a row's entries, with w_c = max(0, cos(asked, c))².

    `places` holds a unit vector for each column. A negative row or column stands for an unknown one.
    """
    sums, rows, asked = np.zeros((len(rows), 2), np.float32), indices(rows), indices(asked)
    in_chunks(
        lambda start, stop: _add_up(matrix, places, rows[start:stop], asked[start:stop], sums[start:stop]),
        len(rows),
        1 << 14,
    )
    return sums.T


@kernel
def _add_up(matrix: Rows, places: np.ndarray, rows: np.ndarray, asked: np.ndarray, sums: np.ndarray) -> None:
    for pair in range(len(rows)):
        if rows[pair] < 0 or asked[pair] < 0:
            continue
        first, last = matrix.starts[rows[pair]], matrix.starts[rows[pair] + 1]
        stride = 1 + (last - first) // _LONGEST_SCAN
        for entry in range(first, last, stride):
            cosine = np.float32(0)
            for axis in range(places.shape[1]):
                cosine += places[asked[pair], axis] * places[matrix.columns[entry], axis]
            weight = stride * max(float(cosine), 0.0) ** 2
            sums[pair, 0] += weight
            sums[pair, 1] += weight * matrix.values[entry]
