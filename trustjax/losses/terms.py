"""Terms that several objectives share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from trustjax.losses.batch import Batch, Params, Weights
from trustjax.sparse import HIGHEST, Array, SparseMatrix, matmul, pair_dots, row_sums, take


class Factors(NamedTuple):
    """What every factor model reduces to: r̂_ui = user_bias_u + item_bias_i + user_u · item_i."""

    user: Array
    item: Array
    user_bias: Array | None = None
    item_bias: Array | None = None


def plain_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """p_u · q_i."""
    return Factors(params["user"], params["item"])


def predict(factors: Factors, pairs: SparseMatrix) -> jax.Array:
    """r̂ for each entry of `pairs`."""
    dots = pair_dots(pairs, factors.user, factors.item)
    if factors.user_bias is None:
        return dots
    return dots + take(factors.user_bias, pairs.rows) + take(factors.item_bias, pairs.columns)


def squared_error(targets: SparseMatrix, predicted: Array, confidence: Array = 1) -> jax.Array:
    """½ Σ confidence (predicted - target)² over the real entries."""
    return 0.5 * jnp.sum(confidence * jnp.where(targets.mask, predicted - targets.values, 0) ** 2)


def rating_error(factors: Factors, batch: Batch, weights: Weights) -> jax.Array:
    """The objective ½ Σ (r̂ - r)², with each rating weighted by the batch's `confidence` if it has one."""
    return squared_error(batch.ratings, predict(factors, batch.ratings), _confidence(batch))


def logistic_rating_error(factors: Factors, batch: Batch, weights: Weights) -> jax.Array:
    """The objective ½ Σ (g(r̂) - z)², weighted likewise."""
    return squared_error(batch.ratings, jax.nn.sigmoid(predict(factors, batch.ratings)), _confidence(batch))


def _confidence(batch: Batch) -> Array:
    return batch.confidence.values if "confidence" in batch.graphs else 1


def l2(table: Array, weight: Array) -> jax.Array:
    """½ Σ_r weight_r ‖table_r‖², where `weight` is one number or one for each row."""
    weight = jnp.broadcast_to(jnp.asarray(weight, jnp.result_type(table)), len(table))
    return 0.5 * jnp.tensordot(weight, table**2, 1, precision=HIGHEST).sum()  # a CPU is slow to sum narrow rows


def penalty(params: Params, batch: Batch, strengths: Params) -> jax.Array:
    """The batch's share of the `l2` penalties of those tables, or trees, in `strengths` that `params` holds."""
    held = [(leaf, strengths[name]) for name in strengths if name in params for leaf in jax.tree.leaves(params[name])]
    return batch.share * sum(l2(jnp.atleast_1d(leaf), strength) for leaf, strength in held)


def count_strengths(batch: Batch, weights: Weights) -> Params:
    """λ₀ + λ √n for p and q, with n the row's ratings, and a constant for each kind of bias.

    Weights: `base_penalty` (λ₀), `penalty` (λ), `user_bias_penalty`, `item_bias_penalty`.
    """
    return {
        "user": weights["base_penalty"] + weights["penalty"] * jnp.sqrt(batch.user_counts),
        "item": weights["base_penalty"] + weights["penalty"] * jnp.sqrt(batch.item_counts),
        "user_bias": weights["user_bias_penalty"],
        "item_bias": weights["item_bias_penalty"],
    }


def neighbourhood_distance(graph: SparseMatrix, table: Array) -> jax.Array:
    """½ Σ_u ‖table_u - Σ_v graph_uv table_v‖² over the rows that have entries."""
    has_entries = row_sums(graph.with_values(jnp.ones_like(graph.values))) > 0
    return l2(table - matmul(graph, table), has_entries)


def link_distance(graph: SparseMatrix, table: Array) -> jax.Array:
    """½ Σ_uv graph_uv ‖table_u - table_v‖², a graph Laplacian penalty."""
    return l2(table, row_sums(graph) + row_sums(graph.T)) - jnp.sum(table * matmul(graph, table))


def inverse_root(counts: Array) -> jax.Array:
    """1 / √count, and 0 for an empty set."""
    return jnp.where(counts > 0, jax.lax.rsqrt(jnp.maximum(counts, 1)), 0)
