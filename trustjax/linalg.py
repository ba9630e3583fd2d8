"""Linear algebra on the chosen device, and the scalings by degree that usually precede it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.compiling import jit
from trustjax.data.arrays import with_values
from trustjax.sparse import Array

_NOISE = 1e-5  # a Gram matrix with a unit diagonal has float32 rounding errors below this
_dot = functools.partial(jnp.matmul, precision="highest")


class Operator(Protocol):
    """A pytree that stands for a matrix A, such as a `FixedMatrix`. The names are SciPy's."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def matmat(self, table: Array) -> jax.Array:
        """A · table."""

    def rmatmat(self, table: Array) -> jax.Array:
        """Aᵀ · table."""


class SVD(NamedTuple):
    """A ≈ left · diag(values) · rightᵀ, largest value first. Columns beyond A's rank are zero in all three."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray


def degree_scales(matrix: sp.csr_array, damping: float, axis: int) -> np.ndarray:
    """1 / √(sum + damping) for each row (axis 1) or column (axis 0), and 0 where that would divide by zero."""
    sums = matrix.sum(axis=axis) + damping
    return np.where(sums > 0, sums, np.inf).astype(np.float32) ** -0.5


def normalised(matrix: sp.csr_array, damping: float = 0.0) -> sp.csr_array:
    """N(M): each entry divided by √(its row's sum + damping) √(its column's sum + damping)."""
    matrix = sp.csr_array(matrix, dtype=np.float32)
    by_row = np.repeat(degree_scales(matrix, damping, 1), np.diff(matrix.indptr))
    return with_values(matrix, matrix.data * by_row * degree_scales(matrix, damping, 0).take(matrix.indices))


def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a dense positive definite matrix."""
    with jax.default_matmul_precision("highest"):
        factor = jax.scipy.linalg.cho_factor(matrix)
        return np.asarray(jax.scipy.linalg.cho_solve(factor, np.eye(len(matrix), dtype=matrix.dtype)))


def truncated_svd(matrix: Operator, rank: int, *, rounds: int = 4, seed: int = 0, mesh: Any = None) -> SVD:
    """The leading singular vectors of A, by subspace iteration (Halko et al., 2011).

    However few the rounds, `right` is orthonormal and A · right = left · diag(values), so a new row of A can be
    projected exactly as the old ones were. The dense work is on A's rows, so a wide A is faster than its transpose.
    In float32, a value below a hundredth of the largest may come out as zero.

    Args:
        matrix: A. Operators whose arrays have the same shapes share compiled code.
        rank: How many vectors. There are fewer if A has fewer rows or columns.
        rounds: How often to multiply by A Aᵀ.
        seed: Seeds the start.
        mesh: Devices that share the work: sparse products by the table's columns, and dense ones by its rows.
    """
    start = np.random.default_rng(seed).random((matrix.shape[0], min(rank, *matrix.shape)), np.float32)
    start -= 0.5
    return SVD(*jax.device_get(_subspace_iteration(mesh, matrix, start, rounds)))


def _inverse_root(squares: jax.Array, floor: jax.Array | float = 0.0) -> jax.Array:
    return jnp.where(squares > floor, jax.lax.rsqrt(squares), 0)


def _orthogonalised(table: jax.Array) -> jax.Array:
    """Nearly orthonormal columns with the same span, by Cholesky QR. The shift lets columns be dependent."""
    gram = _dot(table.T, table)
    scales = _inverse_root(jnp.diag(gram))
    gram = scales[:, None] * gram * scales
    shift = _NOISE * jnp.maximum(jnp.abs(gram).sum(axis=0).max(), 1)
    lower = jnp.linalg.cholesky(gram + shift * jnp.eye(len(gram), dtype=gram.dtype))
    return _dot(table, jax.lax.linalg.triangular_solve(lower, jnp.diag(scales), left_side=True, lower=True).T)


@functools.partial(jit, static_argnums=0)
def _subspace_iteration(
    mesh: Any, matrix: Operator, start: jax.Array, rounds: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    def shared(product: Callable[[Operator, Array], Array], table: jax.Array) -> jax.Array:
        return devices.by_rows(devices.by_columns(product, matrix, table, mesh), mesh)

    def one_round(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        basis, image, squares, _vectors = state
        # Half the smallest Ritz value centres the unwanted spectrum on zero, which saves about a round in five.
        basis = _orthogonalised(image - squares[0] / 2 * basis)
        image = shared(lambda a, table: a.matmat(a.rmatmat(table)), basis)
        return basis, image, *jnp.linalg.eigh(_dot(basis.T, image))

    zeros = jnp.zeros((start.shape[1],) * 2, start.dtype)
    start = devices.by_rows(start, mesh)
    basis, image, squares, vectors = jax.lax.fori_loop(0, rounds, one_round, (start, start, zeros[0], zeros))
    # Rayleigh-Ritz in the span of Aᵀ basis, whose Gram matrix is basisᵀ image. `mix` first makes that orthonormal.
    mix = vectors * _inverse_root(squares, _NOISE * squares[-1])
    squares, vectors = jnp.linalg.eigh(_dot(mix.T, _dot(_dot(image.T, image), mix)))
    squares, vectors = squares[::-1], vectors[:, ::-1]
    inverse = _inverse_root(squares, _NOISE * squares[0])
    mix = _dot(mix, vectors) * (inverse > 0)
    right = shared(lambda a, table: a.rmatmat(table), _dot(basis, mix))
    return devices.gathered((_dot(image, mix * inverse), squares * inverse, right), mesh)
