"""Small operations on tables, sparse matrices and their rows. A row that is asked for may be `UNKNOWN`."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.ids import UNKNOWN

_PAIRS_AT_ONCE = 1 << 14
_FEW_ROWS = 128
_blank = functools.lru_cache(256)(sp.csr_array)  # by shape


class Rows(NamedTuple):
    """A CSR matrix as compiled loops take it. `values` has a number, or a row of any width, for each entry."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def rows_of(matrix: sp.sparray, values: np.ndarray | None = None) -> Rows:
    """The rows of a matrix, with sorted columns and its own values, or else with `values` for its entries."""
    if values is None:
        matrix = matrix.tocsr()
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        values = matrix.data
    # Numba compiles again for each type, and a read-only array is a type of its own.
    arrays = [matrix.indptr, matrix.indices, values]
    for at, dtype in enumerate((np.int32, np.int32, np.float32)):
        arrays[at] = np.array(arrays[at], dtype, order="C", copy=None if arrays[at].flags.writeable else True)
    return Rows(*arrays)


def floats(values: Any) -> np.ndarray:
    """An array in float32, which is what tables and kernels hold."""
    return np.asarray(values, np.float32)


def pair_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One integer for each pair, which sorts by row and then column."""
    return rows.astype(np.int64) << 32 | columns


def compressed(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> sp.csr_array:
    """A matrix from its three arrays. SciPy's checks of small ones would take a tenth of the time of a request."""
    columns, starts = np.asarray(columns, np.int32), np.asarray(starts, np.int32)  # or kernels would copy them
    if len(starts) > _FEW_ROWS:
        return sp.csr_array((values, columns, starts), shape=(len(starts) - 1, width))
    matrix = copy.copy(_blank((len(starts) - 1, width)))
    matrix.data, matrix.indices, matrix.indptr = values, columns, starts
    return matrix


def sorted_matrix(values: np.ndarray, row_counts: np.ndarray, columns: np.ndarray, width: int) -> sp.csr_array:
    """A matrix from entries that are sorted by row and column. Zeros stay stored."""
    starts = np.zeros(len(row_counts) + 1, np.int32)
    row_counts.cumsum(out=starts[1:])
    return compressed(values, columns, starts, width)


def pair_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """A boolean matrix that is true at the given pairs, less those with an `UNKNOWN` side."""
    known = (rows != UNKNOWN) & (columns != UNKNOWN)
    return sp.csr_array((np.ones(known.sum(), bool), (rows[known], columns[known])), shape=shape)


def only_entries(matrix: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
    """The matrix with those of its entries where a mask is true."""
    starts = np.zeros(len(kept) + 1, np.int32)
    kept.cumsum(out=starts[1:])
    return compressed(matrix.data[kept], matrix.indices[kept], starts[matrix.indptr], matrix.shape[1])


def with_values(matrix: sp.csr_array, values: np.ndarray | float) -> sp.csr_array:
    """The same pattern with other values."""
    return compressed(np.full(matrix.nnz, values, np.float32), matrix.indices, matrix.indptr, matrix.shape[1])


def row_numbers(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0], dtype=np.int32).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def holds(matrix: sp.csr_array, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Whether `matrix` is non-zero at each column and row. By default, `columns` has a row for each of its rows."""
    keys = np.concatenate([pair_keys(row_numbers(matrix), matrix.indices)[matrix.data != 0], [2**63 - 1]])
    keys.sort()
    asked = pair_keys(np.arange(len(columns))[:, None] if rows is None else rows, columns)
    return keys[keys.searchsorted(asked)] == asked


def scale_rows(matrix: sp.csr_array, divisors: np.ndarray) -> sp.csr_array:
    """Each row divided by its divisor. A divisor of 0 leaves the row as it is."""
    return with_values(matrix, matrix.data / np.repeat(np.where(divisors == 0, 1, divisors), np.diff(matrix.indptr)))


def normalise_rows(matrix: sp.csr_array) -> sp.csr_array:
    """Each row divided by its sum, so that a product takes means."""
    return scale_rows(matrix, matrix.sum(axis=1))


def unit_sparse_rows(matrix: sp.csr_array) -> sp.csr_array:
    """Each row scaled to length 1, so that a product gives cosines."""
    return scale_rows(matrix, np.sqrt(np.bincount(row_numbers(matrix), matrix.data**2, matrix.shape[0])))


def resized(matrix: sp.csr_array, height: int, width: int) -> sp.csr_array:
    """The matrix with empty rows added up to `height`. Entries beyond `width` go to the last column."""
    starts = matrix.indptr.take(np.arange(height + 1), mode="clip")
    columns = matrix.indices if matrix.shape[1] <= width else np.minimum(matrix.indices, width - 1)
    return compressed(matrix.data.astype(np.float32, copy=False), columns, starts, width)


def take_known(table: np.ndarray, rows: np.ndarray, default: float = 0) -> np.ndarray:
    """`table[rows]`, with `default` for `UNKNOWN`, which plain indexing would wrap to the last row."""
    taken = table[rows] if len(table) else np.empty(rows.shape + table.shape[1:], table.dtype)
    taken[rows == UNKNOWN] = default
    return taken


def grown(table: np.ndarray, rows: int) -> np.ndarray:
    """A copy with zeros added to make `rows` rows."""
    return np.pad(table, [(0, rows - len(table))] + [(0, 0)] * (table.ndim - 1))


def entries_of_rows(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of some rows' entries, given where every row starts, and how many each has."""
    ends = starts[rows + 1]
    counts = (ends - starts[rows]) * (rows != UNKNOWN)
    offsets = (ends - counts.cumsum()).repeat(counts)
    return offsets + np.arange(len(offsets)), counts


def rows_or_empty(matrix: sp.csr_array, rows: np.ndarray) -> sp.csr_array:
    """`matrix[rows]`, with an empty row for `UNKNOWN`."""
    entries, counts = entries_of_rows(matrix.indptr, rows)
    return sorted_matrix(matrix.data[entries], counts, matrix.indices[entries], matrix.shape[1])


def row_dots(left: np.ndarray, right: np.ndarray, left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    """`left[l] · right[r]` for each pair of rows, and 0 where either is `UNKNOWN`."""
    dots = np.zeros(len(left_rows), np.float32)
    for start in range(0, len(dots), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        dots[part] = np.einsum("nk,nk->n", left.take(left_rows[part], axis=0), right.take(right_rows[part], axis=0))
    return np.where((left_rows == UNKNOWN) | (right_rows == UNKNOWN), 0, dots)


def unit_rows(table: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A zero row stays zero."""
    return (table / (np.linalg.norm(table, axis=1, keepdims=True) + 1e-12)).astype(np.float32)


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """A hash of whole numbers, to break ties in an order that looks random and never changes."""
    return numbers * np.int64(2654435761) % 2**32
