"""The objectives that the two papers compare against. None has biases.

z is the rating mapped to [0, 1], g the logistic function, and a_uv = t_uv / Σ_w t_uw, held in `batch.influence`.
λ is the weight `penalty`, and λ_t `trust_weight`.
"""

import jax
import jax.numpy as jnp

from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.parts import Parts
from trustjax.losses.terms import (
    Factors,
    link_distance,
    logistic_rating_error,
    neighbourhood_distance,
    penalty,
    plain_factors,
    rating_error,
    squared_error,
)
from trustjax.sparse import Array, SparseMatrix, matmul, pair_dots


def flat_penalty(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ λ ‖table‖² for every table."""
    return penalty(params, batch, dict.fromkeys(params, weights["penalty"]))


def rste_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """(α p_u + (1 - α) Σ_v a_uv p_v) · q_i, with α the weight `alpha`."""
    alpha, own = weights["alpha"], params["user"]
    return Factors(alpha * own + (1 - alpha) * matmul(batch.influence, own), params["item"])


def bounded_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """softmax(p_u) · g(q_i + c), a weighted mean of values in [0, 1].

    The constants c spread evenly within 2 of the mean target's logit, so that p_u can also set a user's level.
    """
    rank = params["item"].shape[1]
    levels = jax.scipy.special.logit(jnp.clip(batch.mean, 0.02, 0.98)) + (4 * jnp.arange(rank) + 2) / rank - 2
    return Factors(jax.nn.softmax(params["user"]), jax.nn.sigmoid(params["item"] + levels))


def trustee_distance(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ λ_t Σ_u ‖p_u - Σ_v a_uv p_v‖² over users who trust."""
    return weights["trust_weight"] * neighbourhood_distance(batch.influence, params["user"])


def sorec_link_error(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ λ_t Σ (g(p_u·w_v) - t_uv √(|F_v| / (|T_u| + |F_v|)))²."""
    trust = batch.trust
    given, received = batch.trustee_counts[trust.rows], batch.truster_counts[trust.columns]
    targets = trust.with_values(trust.values * jnp.sqrt(received / jnp.maximum(given + received, 1)))
    return weights["trust_weight"] * _logistic_error(targets, params["user"], params["trustee"])


def user_smoothness(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ λ_t Σ s_uv ‖p_u - p_v‖², with s in `batch.trust`."""
    return weights["trust_weight"] * link_distance(batch.trust, params["user"])


def item_smoothness(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ λ_i Σ s_ij ‖q_i - q_j‖², with λ_i the weight `item_weight` and s in `batch.neighbours`."""
    return weights["item_weight"] * link_distance(batch.neighbours, params["item"])


pmf_loss = Parts(plain_factors, rating_error, (flat_penalty,))  # Salakhutdinov and Mnih, 2007
bounded_mf_loss = Parts(bounded_factors, rating_error, (flat_penalty,))
rste_loss = Parts(rste_factors, logistic_rating_error, (flat_penalty,))  # Ma, King and Lyu, 2009
socialmf_loss = Parts(plain_factors, logistic_rating_error, (trustee_distance, flat_penalty))  # Jamali and Ester, 2010
sorec_loss = Parts(plain_factors, logistic_rating_error, (sorec_link_error, flat_penalty))  # Ma et al., 2008
soreg_loss = Parts(plain_factors, rating_error, (user_smoothness, flat_penalty))  # Ma et al., 2011
# Gu, Zhou and Ding, 2010. The tables must be kept non-negative.
gwnmf_loss = Parts(plain_factors, rating_error, (user_smoothness, item_smoothness, flat_penalty))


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
        logistic_rating_error(Factors(params["user"], params["item"]), batch, weights)
        + logistic_rating_error(Factors(params["trustee_user"], params["trustee_item"]), batch, weights)
        + weights["trust_weight"] * _logistic_error(batch.trust, params["user"], params["trustee"])
        + weights["trust_weight"] * _logistic_error(batch.trust, params["truster"], params["trustee_user"])
        + weights["penalty"] * penalty(params, batch, counts)
    )


def _logistic_error(targets: SparseMatrix, left: Array, right: Array) -> jax.Array:
    return squared_error(targets, jax.nn.sigmoid(pair_dots(targets, left, right)))
