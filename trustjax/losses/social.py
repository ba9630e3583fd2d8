"""The objectives that the two papers compare against. None has biases.

z is the rating mapped to [0, 1], g the logistic function, and a_uv = t_uv / Σ_w t_uw, held in `batch.influence`.
Each objective adds ½ λ ‖table‖² for every table, with λ the weight `penalty`; `trust_weight` is λ_t.
"""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid

from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.terms import Factors, link_distance, neighbourhood_distance, penalty, predict, squared_error
from trustjax.sparse import Array, SparseMatrix, matmul, pair_dots


def _flat_penalty(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    return penalty(params, batch, dict.fromkeys(params, weights["penalty"]))


def _logistic_error(targets: SparseMatrix, left: Array, right: Array) -> jax.Array:
    return squared_error(targets, sigmoid(pair_dots(targets, left, right)))


def plain_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """p_u · q_i."""
    return Factors(params["user"], params["item"])


def pmf_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ Σ (p_u·q_i - r)² (Salakhutdinov and Mnih, 2007)."""
    predicted = predict(plain_factors(params, batch, weights), batch.ratings)
    return squared_error(batch.ratings, predicted) + _flat_penalty(params, batch, weights)


def rste_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """(α p_u + (1 - α) Σ_v a_uv p_v) · q_i, with α the weight `alpha`."""
    alpha, own = weights["alpha"], params["user"]
    return Factors(alpha * own + (1 - alpha) * matmul(batch.influence, own), params["item"])


def rste_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ Σ (g(`rste_factors`) - z)² (Ma, King and Lyu, 2009)."""
    user, item, *_ = rste_factors(params, batch, weights)
    return _logistic_error(batch.ratings, user, item) + _flat_penalty(params, batch, weights)


def socialmf_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ Σ (g(p_u·q_i) - z)² + ½ λ_t Σ_u ‖p_u - Σ_v a_uv p_v‖² over users who trust (Jamali and Ester, 2010)."""
    return (
        _logistic_error(batch.ratings, params["user"], params["item"])
        + weights["trust_weight"] * neighbourhood_distance(batch.influence, params["user"])
        + _flat_penalty(params, batch, weights)
    )


def sorec_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ Σ (g(p_u·q_i) - z)² + ½ λ_t Σ (g(p_u·w_v) - t_uv √(|F_v| / (|T_u| + |F_v|)))² (Ma et al., 2008)."""
    trust = batch.trust
    given, received = batch.trustee_counts[trust.rows], batch.truster_counts[trust.columns]
    targets = trust.with_values(trust.values * jnp.sqrt(received / jnp.maximum(given + received, 1)))
    return (
        _logistic_error(batch.ratings, params["user"], params["item"])
        + weights["trust_weight"] * _logistic_error(targets, params["user"], params["trustee"])
        + _flat_penalty(params, batch, weights)
    )


def soreg_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """`pmf_loss` + ½ λ_t Σ s_uv ‖p_u - p_v‖², with the similarities s in `batch.trust` (Ma et al., 2011)."""
    return pmf_loss(params, batch, weights) + weights["trust_weight"] * link_distance(batch.trust, params["user"])


def gwnmf_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """`soreg_loss` on trust weights + ½ λ_i Σ s_ij ‖q_i - q_j‖² (Gu, Zhou and Ding, 2010).

    λ_i is the weight `item_weight`, and s is `batch.neighbours`. The tables must be kept non-negative.
    """
    return soreg_loss(params, batch, weights) + weights["item_weight"] * link_distance(batch.neighbours, params["item"])


def trustmf_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """The mean of the two models' user vectors times the mean of their item vectors."""
    return Factors((params["user"] + params["trustee_user"]) / 2, (params["item"] + params["trustee_item"]) / 2)


def trustmf_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """A truster model and a trustee model, side by side (Yang et al., 2013).

    Each fits g(B_u·W_v) to the links, with weight λ_t. The first, with the tables `user` (B), `trustee` (W) and
    `item` (V), fits g(B_u·V_i) to z. The second, with `truster` (B), `trustee_user` (W) and `trustee_item` (V), fits
    g(W_u·V_i). A row's penalty is λ times the number of ratings and links that it takes part in.
    """
    counts = {
        "user": batch.user_counts + batch.trustee_counts,
        "trustee": batch.truster_counts,
        "item": batch.item_counts,
        "truster": batch.trustee_counts,
        "trustee_user": batch.user_counts + batch.truster_counts,
        "trustee_item": batch.item_counts,
    }
    return (
        _logistic_error(batch.ratings, params["user"], params["item"])
        + _logistic_error(batch.ratings, params["trustee_user"], params["trustee_item"])
        + weights["trust_weight"] * _logistic_error(batch.trust, params["user"], params["trustee"])
        + weights["trust_weight"] * _logistic_error(batch.trust, params["truster"], params["trustee_user"])
        + weights["penalty"] * penalty(params, batch, counts)
    )
