"""Sampling from a sparse matrix with a key, and propagating tables over it."""

import jax
import jax.numpy as jnp

from trustjax.sparse import Array, SparseMatrix, matmul, take


def sample_pairs(key: Array, pairs: SparseMatrix, count: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The rows, columns and values of `count` entries, each of which is equally likely.

    One is drawn from each of `count` equal runs of entries. That varies less than independent draws, and reads
    the users' table in order.
    """
    entries = jnp.maximum(jnp.sum(pairs.mask), 1)
    draws = _below(key, jnp.full(count + 1, entries))
    spread = (jnp.arange(count) * (entries / count) + draws[1:] / count).astype(jnp.int32)
    chosen = (spread + draws[0]) % entries
    return take(pairs.rows, chosen), take(pairs.columns, chosen), take(pairs.values, chosen)


def sample_negatives(key: Array, pairs: SparseMatrix, users: Array) -> tuple[jax.Array, jax.Array]:
    """For each of `users`, of any shape, a column drawn uniformly from those that their row lacks.

    Also returns a mask, which is false where the row lacks none. The entries must be sorted by row and then by
    column, as those of `Dataset.matrix` are.
    """
    height, width = pairs.shape
    counts = jax.ops.segment_sum(jnp.asarray(pairs.mask, jnp.int32), pairs.rows, height)
    stop = take(jnp.cumsum(counts), users)
    start = stop - take(counts, users)
    lacking = width - (stop - start)
    nth = _below(key, jnp.maximum(lacking, 1))

    # The nth missing column is n plus the number of entries before it, which bisection finds.
    def halve(_: int, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        before = (middle < high) & (take(pairs.columns, middle) - (middle - start) <= nth)
        return jnp.where(before, middle + 1, low), jnp.where(before, high, middle)

    found, _ = jax.lax.fori_loop(0, 32 - jax.lax.clz(counts.max()), halve, (start, stop))
    return jnp.minimum(nth + found - start, width - 1), lacking > 0


def drop_edges(key: Array, graph: SparseMatrix, rate: Array) -> SparseMatrix:
    """Sets a share `rate` of the values to zero, and scales the rest so that products keep their mean."""
    kept = jax.random.uniform(key, graph.values.shape) >= rate
    return graph.with_values(jnp.where(kept, graph.values / jnp.maximum(1 - rate, 1e-6), 0))


def propagate(graph: SparseMatrix, user: Array, item: Array, layers: int) -> tuple[jax.Array, jax.Array]:
    """The mean of layers 0 to `layers`, where a layer takes (user, item) to (graph · item, graphᵀ · user).

    With the degree-normalised interactions as `graph`, this is LightGCN (He et al., 2020, equations 3 and 4).
    """
    users, items = user, item
    for _ in range(layers):  # Horner's rule, which keeps no layer
        users, items = user + matmul(graph, items), item + matmul(graph.T, users)
    return users / (layers + 1), items / (layers + 1)


def _below(key: Array, limits: jax.Array) -> jax.Array:
    """A whole number below each limit. `randint` takes three times as long to compile."""
    return (jax.random.bits(key, limits.shape, jnp.uint32) % limits.astype(jnp.uint32)).astype(jnp.int32)
