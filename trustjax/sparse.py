"""The two sparse kernels behind every loss. Each is the other's gradient.

Scatters and [entries, rank] temporaries are what make sparse work slow. So a product first sums each row in chunks
of four entries and scatters only those sums, and on a CPU dot products go in blocks that stay in cache.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import lax

HIGHEST = lax.Precision.HIGHEST  # GPUs and TPUs would otherwise multiply float32 with fewer digits
_BLOCK = 4096
_CHUNK = 4
_TILE = 1 << 15

Array = Any  # a JAX or NumPy array, or a tracer


class Chunks(NamedTuple):
    """Each row's entries in groups: the row of each group, and [groups, 4] columns and positions among the entries."""

    rows: Array
    columns: Array
    entries: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """A padded list of entries. Padding has value 0 and a false mask; a real entry may have value 0 too."""

    rows: Array
    columns: Array
    values: Array
    mask: Array
    by_row: Chunks
    by_column: Chunks
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})

    @classmethod
    def from_scipy(cls, matrix: Any, *, room: sp.csr_array | None = None, dtype: Any = np.float32) -> "SparseMatrix":
        """Converts a SciPy matrix.

        `room` is a matrix of the same shape that holds at least these entries. Matrices that are padded to one
        `room` share compiled code.
        """
        matrix = sp.csr_array(matrix)
        return cls._padded(matrix, _sizes(matrix if room is None else room), dtype)

    @classmethod
    def _padded(cls, matrix: sp.csr_array, sizes: np.ndarray, dtype: Any) -> "SparseMatrix":
        size, row_chunks, column_chunks = sizes
        (height, width), entries = matrix.shape, matrix.tocoo()
        numbered = sp.csr_array((np.arange(matrix.nnz, dtype=np.int32), matrix.indices, matrix.indptr), matrix.shape)
        return cls(
            _pad_indices(entries.row, size, height),
            _pad_indices(entries.col, size, width),
            np.pad(entries.data.astype(dtype), (0, size - matrix.nnz)),
            np.arange(size) < matrix.nnz,
            _chunks(numbered, row_chunks),
            _chunks(numbered.T.tocsr(), column_chunks),
            (int(height), int(width)),
        )

    @property
    def T(self) -> "SparseMatrix":
        """The transpose, at no cost."""
        return SparseMatrix(
            self.columns, self.rows, self.values, self.mask, self.by_column, self.by_row, self.shape[::-1]
        )

    def with_values(self, values: Array) -> "SparseMatrix":
        """The same pattern with other values."""
        return dataclasses.replace(self, values=jnp.where(self.mask, values, 0))

    def blocks(self, parts: int) -> list["SparseMatrix"]:
        """Matrices with equal padding that sum to this one. Part p holds the rows r with r % parts == p."""
        rows, columns, values, mask = map(np.asarray, (self.rows, self.columns, self.values, self.mask))
        owned = (mask & (rows % parts == part) for part in range(parts))
        pieces = [sp.csr_array((values[own], (rows[own], columns[own])), shape=self.shape) for own in owned]
        sizes = np.max([_sizes(piece) for piece in pieces], axis=0)
        return [SparseMatrix._padded(piece, sizes, values.dtype) for piece in pieces]


def _sizes(matrix: sp.csr_array) -> np.ndarray:
    """The padded numbers of entries, row chunks and column chunks. One entry at least is padding."""
    counts = np.diff(matrix.indptr), np.bincount(matrix.indices)
    needed = [matrix.nnz + 1, *(int(np.sum(-(-count // _CHUNK))) for count in counts)]
    return np.array(
        [-(-size // _BLOCK) * _BLOCK if size > _BLOCK else 1 << max(size - 1, 15).bit_length() for size in needed]
    )


def _pad_indices(indices: np.ndarray, size: int, limit: int) -> np.ndarray:
    """Padding is spread over the rows, because repeated indices slow a GPU's scatter."""
    return np.concatenate([indices, np.arange(size - len(indices)) % limit], dtype=np.int32)


def _chunks(numbered: sp.csr_array, size: int) -> Chunks:
    counts = np.diff(numbered.indptr)
    per_row = -(-counts // _CHUNK)
    slots = np.arange(numbered.nnz) + np.repeat(_CHUNK * (np.cumsum(per_row) - per_row) - numbered.indptr[:-1], counts)
    columns, entries = np.zeros(size * _CHUNK, np.int32), np.full(size * _CHUNK, numbered.nnz, np.int32)
    columns[slots], entries[slots] = numbered.indices, numbered.data
    rows = _pad_indices(np.repeat(np.arange(len(counts)), per_row), size, len(counts))
    # Chunks that start in one tile of columns go together, so that on large tables their gathers stay in cache.
    order = np.argsort((columns[::_CHUNK] // _TILE).astype(np.uint16), kind="stable")
    return Chunks(rows[order], *(array.reshape(-1, _CHUNK).take(order, axis=0) for array in (columns, entries)))


def take(table: Array, rows: Array) -> jax.Array:
    """`table[rows]` without bounds checks, for indices that came from a `SparseMatrix`."""
    return jnp.asarray(table).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def per_row(numbers: Array, table: Array) -> jax.Array:
    """One number, or one for each row, shaped to multiply `table`."""
    return jnp.reshape(numbers, (-1,) + (1,) * (table.ndim - 1))


def row_sums(matrix: SparseMatrix) -> jax.Array:
    """The sum of each row's values."""
    return jax.ops.segment_sum(matrix.values, matrix.rows, matrix.shape[0])


def _matmul(matrix: SparseMatrix, table: Array) -> jax.Array:
    """`matrix @ table`: [rows, columns] times [columns, rank] gives [rows, rank]."""
    rows, columns, entries = map(jnp.asarray, matrix.by_row)
    values = take(matrix.values, entries)
    sums = sum(values[:, at, None] * take(table, columns[:, at]) for at in range(_CHUNK))
    zeros = jnp.zeros((matrix.shape[0], table.shape[1]), jnp.result_type(values, table))
    return zeros.at[rows].add(sums, mode="promise_in_bounds", wrap_negative_indices=False)


def _pair_dots(pairs: SparseMatrix, left: Array, right: Array) -> jax.Array:
    """`left[row] · right[column]` for each entry of `pairs`, and 0 for padding."""

    def products(rows: Array, columns: Array) -> jax.Array:
        return take(left, rows) * take(right, columns)

    # On a CPU, multiplying by ones is about twice as fast as summing.
    ones = jnp.ones(left.shape[1], jnp.result_type(left, right))
    blocks = [jnp.reshape(indices, (-1, min(_BLOCK, indices.size))) for indices in (pairs.rows, pairs.columns)]
    dots = lax.platform_dependent(
        cpu=lambda: lax.map(lambda block: products(*block) @ ones, blocks).reshape(-1),
        default=lambda: products(pairs.rows, pairs.columns).sum(axis=1),
    )
    return jnp.where(pairs.mask, dots, 0)


def _matmul_backward(operands: tuple[SparseMatrix, Array], cotangent: Array) -> tuple[Any, Array]:
    matrix, table = operands
    for_values = _pair_dots(matrix, cotangent, table).astype(matrix.values.dtype)
    for_matrix = dataclasses.replace(jax.tree.map(lambda _: None, matrix), values=for_values)
    return for_matrix, _matmul(matrix.T, cotangent).astype(table.dtype)


def _pair_dots_backward(operands: tuple[SparseMatrix, Array, Array], cotangent: Array) -> tuple[None, Array, Array]:
    pairs, left, right = operands
    weighted = pairs.with_values(cotangent)
    return None, _matmul(weighted, right).astype(left.dtype), _matmul(weighted.T, left).astype(right.dtype)


# The rules call the undecorated kernels, so that gradients can be differentiated again.
matmul = jax.custom_vjp(_matmul)
matmul.defvjp(lambda *operands: (_matmul(*operands), operands), _matmul_backward)
pair_dots = jax.custom_vjp(_pair_dots)
pair_dots.defvjp(lambda *operands: (_pair_dots(*operands), operands), _pair_dots_backward)
