"""The best items by dot product, on accelerators. Blocks of users take turns on the devices."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, row_numbers
from trustjax.sparse import HIGHEST, Array

_BLOCK_CELLS = 1 << 28  # 1 GiB of scores
_GROUP = 128


def accelerators() -> list[Any]:
    """The device that `jax.default_device` names, or else all of this process's, unless they are CPUs."""
    chosen = jax.config.values["jax_default_device"]
    found = [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)
    return [device for device in found if device.platform != "cpu"]


def best_columns(
    left: np.ndarray, right: np.ndarray, count: int, excluded: sp.csr_array, devices: Sequence[Any]
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` highest of each row of `left @ right`, first among equals first, and their columns.

    Entries that `excluded` holds score -inf.
    """
    size = min(max(_BLOCK_CELLS // right.shape[1], 1), -(-len(left) // len(devices)))
    starts, parts = range(0, len(left), size), []
    barred = [excluded[start : start + size] for start in starts]
    room = 1 << max(size, *(each.nnz for each in barred)).bit_length()  # so that blocks and calls share compiled code
    for start, own, table in zip(starts, barred, itertools.cycle(jax.device_put(right, each) for each in devices)):
        pairs = np.pad([row_numbers(own), own.indices], ((0, 0), (0, room - own.nnz)), constant_values=size)
        parts.append(_best(count, grown(left[start : start + size], size), table, pairs))
    scores, columns = (np.concatenate(each)[: len(left)] for each in zip(*parts, strict=True))
    return scores, columns


@functools.partial(jax.jit, static_argnums=0)
def _best(count: int, left: Array, right: Array, excluded: Array) -> tuple[jax.Array, jax.Array]:
    """The best scores lie in the groups of columns with the highest maxima, so only those groups are sorted."""
    scores = jnp.matmul(left, right, precision=HIGHEST).at[*excluded].set(-jnp.inf, mode="drop")
    scores = jnp.pad(scores, ((0, 0), (0, -scores.shape[1] % _GROUP)), constant_values=-jnp.inf)
    groups = scores.reshape(len(left), -1, _GROUP)
    chosen = jnp.sort(jax.lax.top_k(groups.max(axis=2), min(count, groups.shape[1]))[1], axis=1)
    best, places = jax.lax.top_k(jnp.take_along_axis(groups, chosen[..., None], axis=1).reshape(len(left), -1), count)
    return best, jnp.take_along_axis(chosen, places // _GROUP, axis=1) * _GROUP + places % _GROUP
