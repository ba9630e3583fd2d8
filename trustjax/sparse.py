"""The two sparse kernels behind every loss. Each is the other's gradient.

Scatters and [entries, rank] temporaries are what make sparse work slow on a CPU. So there a product uses JAX's CSR
kernel, and dot products go in blocks that stay in cache. Accelerators gather and scatter all entries at once.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import lax
from jax.experimental.sparse import BCSR, bcsr_dot_general

from trustjax.data.arrays import row_numbers
from trustjax.errors import require_matrices

HIGHEST = lax.Precision.HIGHEST  # GPUs and TPUs would otherwise multiply float32 with fewer digits
_BLOCK = 4096
_PRODUCT = ((1,), (0,)), ((), ())  # the dimension numbers of `@`
_LANES = 8  # the CSR kernel is up to three times as fast if the width is a multiple of this

type Array = Any  # a JAX or NumPy array, or a tracer


class Compressed(NamedTuple):
    """A pattern in CSR form. `entries` gives the positions of its values, or is None if they are in that order."""

    starts: Array
    columns: Array
    entries: Array | None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """A padded list of entries. Padding has value 0 and a false mask; a real entry may have value 0 too."""

    rows: Array
    columns: Array
    values: Array
    mask: Array
    by_row: Compressed
    by_column: Compressed
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})

    @classmethod
    def from_scipy(cls, matrix: Any, *, room: int = 0, dtype: Any = np.float32) -> "SparseMatrix":
        """Converts a SciPy matrix. Those with one shape, and `room` for as many entries, share compiled code."""
        require_matrices(matrix=matrix)
        matrix = sp.csr_array(matrix)
        size, (height, width) = _padded_size(matrix, room), matrix.shape
        columns = _pad_indices(matrix.indices, size, width)
        numbered = sp.csr_array((np.arange(matrix.nnz, dtype=np.int32), matrix.indices, matrix.indptr), matrix.shape)
        transposed = numbered.T.tocsr()
        by_column = _pad_indices(transposed.indices, size, height), _pad_indices(transposed.data, size, size)
        return cls(
            _pad_indices(row_numbers(matrix), size, height),
            columns,
            np.pad(matrix.data.astype(dtype), (0, size - matrix.nnz)),
            np.arange(size) < matrix.nnz,
            Compressed(matrix.indptr.astype(np.int32), columns, None),
            Compressed(transposed.indptr.astype(np.int32), *by_column),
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
        room = max(piece.nnz for piece in pieces)
        return [SparseMatrix.from_scipy(piece, room=room, dtype=values.dtype) for piece in pieces]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FixedMatrix:
    """A matrix that a solver only multiplies by. It has no gradient, and needs far less memory than a `SparseMatrix`.

    `by_row` and `by_column` are the padded (values, columns, starts) of the matrix and of its transpose.
    """

    by_row: tuple[Array, Array, Array]
    by_column: tuple[Array, Array, Array]
    on_cpu: bool = dataclasses.field(metadata={"static": True})

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array, *, room: int = 0, symmetric: bool = False) -> "FixedMatrix":
        """As `SparseMatrix.from_scipy`, but on the default device. A `symmetric` matrix is stored once."""

        def padded(matrix: sp.csr_array) -> tuple[Array, Array, Array]:
            size = _padded_size(matrix, room)
            values = jax.device_put(np.pad(matrix.data.astype(np.float32, copy=False), (0, size - matrix.nnz)))
            columns = jax.device_put(_pad_indices(matrix.indices, size, matrix.shape[1]))
            return values, columns, jax.device_put(matrix.indptr.astype(np.int32))

        by_row = padded(matrix)
        return cls(by_row, by_row if symmetric else padded(matrix.T.tocsr()), by_row[0].device.platform == "cpu")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.by_row[2]) - 1, len(self.by_column[2]) - 1

    @property
    def T(self) -> "FixedMatrix":
        """The transpose, at no cost."""
        return FixedMatrix(self.by_column, self.by_row, self.on_cpu)

    @property
    def row_counts(self) -> jax.Array:
        """How many entries each row has."""
        return jnp.diff(self.by_row[2])

    def map(self, function: Callable[[Array], Array]) -> "FixedMatrix":
        """The same pattern with a function of each value."""
        by_row, by_column = ((function(values), *pattern) for values, *pattern in (self.by_row, self.by_column))
        return FixedMatrix(by_row, by_column, self.on_cpu)

    def matmat(self, table: Array) -> jax.Array:
        """`matrix @ table`."""
        if self.on_cpu:
            return _compressed(self.by_row, self.shape, table)
        values, columns, starts = self.by_row
        rows = jnp.zeros_like(columns).at[starts[1:]].add(1).cumsum()  # padding falls past the last row
        return _scattered(rows, columns, values, self.shape, table)

    def rmatmat(self, table: Array) -> jax.Array:
        """`matrix.T @ table`."""
        return self.T.matmat(table)


def _padded_size(matrix: sp.csr_array, room: int) -> int:
    room = max(room, matrix.nnz)  # and one entry at least is padding
    return (room // _BLOCK + 1) * _BLOCK if room >= _BLOCK else 1 << max(room, 15).bit_length()


def _pad_indices(indices: np.ndarray, size: int, limit: int) -> np.ndarray:
    """Padding is spread over the rows, because repeated indices slow a GPU's scatter."""
    return np.concatenate([indices, np.arange(len(indices), size) % limit], dtype=np.int32)


def take(table: Array, rows: Array) -> jax.Array:
    """`table[rows]` without bounds checks, for indices that came from a `SparseMatrix`."""
    return jnp.asarray(table).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def key_of(seed: Array) -> jax.Array:
    """The PRNG key of two uint32s. It names its generator, so that no setting of JAX changes a fit."""
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def per_row(numbers: Array, table: Array) -> jax.Array:
    """One number, or one for each row, shaped to multiply `table`."""
    return jnp.reshape(numbers, (-1,) + (1,) * (table.ndim - 1))


def row_sums(matrix: SparseMatrix) -> jax.Array:
    """The sum of each row's values."""
    return jax.ops.segment_sum(matrix.values, matrix.rows, matrix.shape[0])


def _compressed(arrays: tuple[Array, Array, Array], shape: tuple[int, int], table: Array) -> jax.Array:
    """The operator `@` and `jnp.pad` would take several times as long to trace."""
    rank = table.shape[1]
    table = lax.pad(table, np.zeros((), table.dtype), [(0, 0, 0), (0, -rank % _LANES, 0)])
    return lax.slice_in_dim(
        bcsr_dot_general(BCSR(arrays, shape=shape), table, dimension_numbers=_PRODUCT), 0, rank, axis=1
    )


def _scattered(rows: Array, columns: Array, values: Array, shape: tuple[int, int], table: Array) -> jax.Array:
    return jax.ops.segment_sum(values[:, None] * take(table, columns), rows, shape[0])


def _matmul(matrix: SparseMatrix, table: Array) -> jax.Array:
    """`matrix @ table`: [rows, columns] times [columns, rank] gives [rows, rank]."""
    dtype, (starts, columns, entries) = jnp.result_type(matrix.values, table), matrix.by_row
    values, table = jnp.asarray(matrix.values, dtype), jnp.asarray(table, dtype)

    def compressed() -> jax.Array:
        return _compressed((values if entries is None else take(values, entries), columns, starts), matrix.shape, table)

    scattered = functools.partial(_scattered, matrix.rows, matrix.columns, values, matrix.shape, table)
    return lax.platform_dependent(cpu=compressed, default=scattered)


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
