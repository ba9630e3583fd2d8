"""Sums over a row's entries that count each by its similarity to the asked user or item."""

import functools
from typing import Any

import numpy as np

from trustjax.data.arrays import Rows
from trustjax.graph.rows import indices, kernel, subroutine


def similarity_sums(
    matrix: Rows, embedding: np.ndarray, rows: np.ndarray, asked: np.ndarray, longest_scan: int
) -> np.ndarray:
    """[2, pairs]: Σ_c w_c and Σ_c w_c matrix[row, c] over a row's entries, with w_c = max(0, asked·embedding[c])².

    `asked` holds a vector for each pair. A row of `longest_scan` entries or more is sampled evenly.
    """
    sums = np.zeros((2, len(rows)), np.float32)
    _add_up(matrix, np.require(embedding, np.float32, ["C", "W"]), indices(rows), asked, longest_scan, sums)
    return sums


@kernel
def _add_up(
    matrix: Rows, embedding: np.ndarray, rows: np.ndarray, asked: np.ndarray, longest_scan: int, sums: np.ndarray
) -> None:
    for pair in range(len(rows)):
        first, last = matrix.starts[rows[pair]], matrix.starts[rows[pair] + 1]
        stride, weights, total = 1 + (last - first) // longest_scan, 0.0, 0.0
        for entry in range(first, last, stride):
            cosine = max(_dot(asked, pair, embedding, matrix.columns[entry]), 0)
            weights += cosine * cosine
            total += cosine * cosine * matrix.values[entry]
        sums[0, pair], sums[1, pair] = stride * weights, stride * total


@functools.partial(subroutine, fastmath={"reassoc", "contract"})  # a sum in any order can use vector instructions
def _dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> Any:
    total = np.float32(0)
    for axis in range(left.shape[1]):
        total += left[left_row, axis] * right[right_row, axis]
    return total
