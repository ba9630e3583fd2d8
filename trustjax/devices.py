"""Sharing work among devices. For a loss, each holds one block of users and a copy of the parameters.

A solver has copies of all its inputs, and each device works on some rows or columns. Without a mesh, nothing is split.
"""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from trustjax.compiling import jit
from trustjax.errors import require
from trustjax.sparse import per_row

_AXIS = "blocks"
_SPLIT, _REPLICATED = PartitionSpec(_AXIS), PartitionSpec()


def make_mesh(devices: Sequence[Any]) -> Mesh:
    """A mesh with one axis, along which blocks of users are spread."""
    return Mesh(np.array(devices), (_AXIS,))


def require_agreement(mesh: Mesh, identity: str) -> None:
    """Fails unless every process runs the same fit. Gradients of different fits would add up to nonsense."""
    if mesh.is_multi_process:
        digests = multihost_utils.process_allgather(np.frombuffer(hashlib.sha256(identity.encode()).digest(), np.uint8))
        require((digests == digests[0]).all(), "the processes were given different data or settings")


def place(batch: Any, mesh: Mesh | None) -> Any:
    """Puts a batch on the default device or, on a mesh, one of `batch.blocks` on each device."""
    if mesh is None:
        return jax.device_put(batch)

    def spread(*pieces: Any) -> jax.Array:
        def piece(index: Any) -> np.ndarray:
            return np.asarray(pieces[index[0].start])[None]

        return jax.make_array_from_callback((mesh.size, *np.shape(pieces[0])), NamedSharding(mesh, _SPLIT), piece)

    return jax.tree.map(spread, *batch.blocks(mesh.size))


def replicate(tree: Any, mesh: Mesh | None) -> Any:
    """A copy of `tree` that every device holds whole."""
    if mesh is None:
        return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)), tree)
    sharding = NamedSharding(mesh, _REPLICATED)
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(sharding, np.array(leaf), np.shape(leaf)), tree
    )


def is_on_cpu(tree: Any) -> bool:
    """Whether placed arrays are on a CPU."""
    return all(device.platform == "cpu" for device in jax.tree.leaves(tree)[0].devices())


def on_blocks(function: Callable[..., Any], mesh: Mesh | None, merge: Callable[[Any], Any]) -> Callable[..., Any]:
    """Runs `function(params, batch, weights)` on each device's block, and merges each array of the results."""
    if mesh is None:
        return function

    def local(params: Any, blocks: Any, weights: Any) -> Any:
        return jax.tree.map(merge, function(params, jax.tree.map(lambda leaf: leaf[0], blocks), weights))

    specs = (_REPLICATED, _SPLIT, _REPLICATED)
    return jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=_REPLICATED, check_vma=False)


def add_up(array: Any) -> jax.Array:
    """Merges losses and gradients."""
    return jax.lax.psum(array, _AXIS)


def _owned_rows(table: Any) -> jax.Array:
    owned = jnp.arange(len(table)) % jax.lax.axis_size(_AXIS) == jax.lax.axis_index(_AXIS)
    return add_up(jnp.where(per_row(owned, table), table, 0))


@functools.partial(jit, static_argnums=(0, 1))
def compute_tables(function: Callable[..., Any], mesh: Mesh | None, params: Any, batch: Any, weights: Any) -> Any:
    """`function(params, batch, weights)` for a placed batch, with each row taken from the block that owns it."""
    return on_blocks(function, mesh, _owned_rows)(params, batch, weights)


def by_rows(tree: Any, mesh: Mesh | None) -> Any:
    """Under `jit`, has the work on these arrays split along their first axis. XLA adds the sums between devices."""
    return tree if mesh is None else jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, _SPLIT))


def gathered(tree: Any, mesh: Mesh | None) -> Any:
    """Under `jit`, gives every device the whole arrays, so that every process can read them."""
    return tree if mesh is None else jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, _REPLICATED))


def by_columns(function: Callable[[Any, Any], jax.Array], operands: Any, table: jax.Array, mesh: Mesh | None) -> Any:
    """`function(operands, table)`, which treats each column alone, with some of the columns on each device."""
    if mesh is None:
        return function(operands, table)
    width, columns = table.shape[1], PartitionSpec(None, _AXIS)
    shared = jax.shard_map(function, mesh=mesh, in_specs=(_REPLICATED, columns), out_specs=columns, check_vma=False)
    return shared(operands, jnp.pad(table, ((0, 0), (0, -width % mesh.size))))[:, :width]
