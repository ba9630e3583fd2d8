"""Alternating least squares on all pairs of a sparse matrix."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.compiling import jit
from trustjax.sparse import HIGHEST, Array, SparseMatrix, matmul, pair_dots
from trustjax.training.alternating_rows import alternate_by_rows

_STEPS = 3  # enough for a solve that starts from the last sweep's (Takács, Pilászy and Tikk, 2011)


def alternate(
    pairs: sp.csr_array, item: np.ndarray, penalty: float, sweeps: int, *, room: int = 0, mesh: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The user and item tables that minimise `losses.all_pairs_loss` + penalty · (‖P‖² + ‖Q‖²), from a first Q."""
    if mesh is None and devices.is_on_cpu(jax.device_put(0)):
        return alternate_by_rows(pairs, item, penalty, sweeps, _STEPS)
    return jax.device_get(_sweeps(SparseMatrix.from_scipy(pairs, room=room), item, penalty, sweeps, mesh))


@functools.partial(jit, static_argnums=4)
def _sweeps(pairs: SparseMatrix, item: Array, penalty: float, sweeps: int, mesh: Any) -> tuple[jax.Array, jax.Array]:
    def sweep(_: int, tables: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        user = _solve(pairs, *tables, penalty, mesh)
        return user, _solve(pairs.T, tables[1], user, penalty, mesh)

    first = jnp.zeros((pairs.shape[0], item.shape[1]), item.dtype), item
    return devices.gathered(jax.lax.fori_loop(0, sweeps, sweep, first), mesh)


def _solve(pairs: SparseMatrix, start: Array, fixed: Array, penalty: float, mesh: Any) -> jax.Array:
    """Conjugate gradients on every row's normal equations at once. JAX's `cg` would share one step size among them."""
    shared = jnp.matmul(fixed.T, fixed, precision=HIGHEST) + penalty * jnp.eye(fixed.shape[1], dtype=fixed.dtype)
    listed = devices.by_rows(pairs, mesh)

    def apply(table: jax.Array, minus: Array = 0) -> jax.Array:
        observed = pair_dots(listed, table, fixed)
        own = devices.by_columns(matmul, pairs.with_values((pairs.values - 1) * observed - minus), fixed, mesh)
        return jnp.matmul(devices.by_rows(table, mesh), shared, precision=HIGHEST) + devices.by_rows(own, mesh)

    def dots(left: jax.Array, right: jax.Array) -> jax.Array:
        return jnp.sum(left * right, axis=1, keepdims=True)

    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        table, residual, direction, square = state
        image = apply(direction)
        size = square / jnp.maximum(dots(direction, image), 1e-30)
        table, residual = table + size * direction, residual - size * image
        new = dots(residual, residual)
        return table, residual, residual + new / jnp.maximum(square, 1e-30) * direction, new

    residual = -apply(start, minus=pairs.values)
    return jax.lax.fori_loop(0, _STEPS, step, (start, residual, residual, dots(residual, residual)))[0]
