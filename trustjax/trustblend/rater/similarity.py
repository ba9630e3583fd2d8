"""Sums over a row's entries, in which each counts by its similarity to the user or item that is asked about.

A row of `longest_scan` entries or more is sampled evenly.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, rows_of
from trustjax.data.attributes import Attributes
from trustjax.graph.rows import indices, kernel, overlaps, subroutine
from trustjax.graph.walk import ANY, room


def sums_by_embedding(
    matrix: Rows,
    rows: np.ndarray,
    embedding: np.ndarray,
    asked: np.ndarray,
    longest_scan: int,
    allowed: np.ndarray = ANY,
) -> np.ndarray:
    """[2, pairs]: Σ_c w_c and Σ_c w_c matrix[row, c] over the `allowed` columns.

    The weight w_c is max(0, asked·embedding[c])², where `asked` holds a vector for each pair.
    """
    sums, embedding = np.zeros((2, len(rows)), np.float32), np.require(embedding, np.float32, ["C", "W"])
    _by_embedding(matrix, indices(rows), embedding, asked, longest_scan, allowed, sums)
    return sums


def sums_by_links(matrix: Rows, rows: np.ndarray, links: sp.csr_array, users: np.ndarray) -> np.ndarray:
    """[2, pairs]: the same sums over all entries, where w_c is the weight of the pair's user's link with user c."""
    return overlaps(rows_of(links, links.data), matrix, users, rows).T[1:3]


def sums_by_attributes(
    matrix: Rows, rows: np.ndarray, attributes: Attributes, items: np.ndarray, longest_scan: int
) -> np.ndarray:
    """[attributes, 2, pairs]: the same sums, where w_c is one attribute's cosine between item c and the pair's item."""
    sums, width = np.zeros((len(attributes.encoders), 2, len(rows)), np.float32), attributes.tokens.shape[1]
    tokens, scratch = rows_of(attributes.tokens, attributes.tokens.data), room(2 * width)[0][: 2 * width]
    pairs = indices(rows), indices(items), indices(rows.argsort())
    _by_attributes(matrix, *pairs, tokens, attributes.attribute_of, longest_scan, scratch.reshape(width, 2), sums)
    return sums


@kernel
def _by_embedding(
    matrix: Rows,
    rows: np.ndarray,
    embedding: np.ndarray,
    asked: np.ndarray,
    longest_scan: int,
    allowed: np.ndarray,
    sums: np.ndarray,
) -> None:
    for pair in range(len(rows)):
        first, last, stride = _sample(matrix, rows[pair], longest_scan)
        weights, total = 0.0, 0.0
        for entry in range(first, last, stride):
            column = matrix.columns[entry]
            if not len(allowed) or allowed[column]:
                cosine = max(_dot(asked, pair, embedding, column), 0)
                weights += cosine * cosine
                total += cosine * cosine * matrix.values[entry]
        sums[0, pair], sums[1, pair] = stride * weights, stride * total


@kernel
def _by_attributes(
    matrix: Rows,
    rows: np.ndarray,
    items: np.ndarray,
    order: np.ndarray,
    tokens: Rows,
    attribute_of: np.ndarray,
    longest_scan: int,
    of_token: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Pairs come in the `order` of their rows, so each row's entries are added up by token only once."""
    for at, pair in enumerate(order):
        first, last, stride = _sample(matrix, rows[pair], longest_scan)
        if at == 0 or rows[order[at - 1]] != rows[pair]:
            for entry in range(first, last, stride):
                for place in _entries(tokens, matrix.columns[entry]):
                    of_token[tokens.columns[place], 0] += stride * tokens.values[place]
                    of_token[tokens.columns[place], 1] += stride * tokens.values[place] * matrix.values[entry]
        for place in _entries(tokens, items[pair]):  # an unknown item has none
            token = tokens.columns[place]
            sums[attribute_of[token], 0, pair] += tokens.values[place] * of_token[token, 0]
            sums[attribute_of[token], 1, pair] += tokens.values[place] * of_token[token, 1]
        if at == len(order) - 1 or rows[order[at + 1]] != rows[pair]:
            for entry in range(first, last, stride):
                for place in _entries(tokens, matrix.columns[entry]):
                    of_token[tokens.columns[place], 0] = of_token[tokens.columns[place], 1] = 0


@subroutine
def _sample(matrix: Rows, row: int, longest_scan: int) -> tuple[int, int, int]:
    first, last = matrix.starts[row], matrix.starts[row + 1]
    return first, last, 1 + (last - first) // longest_scan


@subroutine
def _entries(matrix: Rows, row: int) -> range:
    return range(matrix.starts[row], matrix.starts[row + 1])


@functools.partial(subroutine, fastmath={"reassoc", "contract"})  # a sum in any order can use vector instructions
def _dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> Any:
    total = np.float32(0)
    for axis in range(left.shape[1]):
        total += left[left_row, axis] * right[right_row, axis]
    return total
