"""Trust-SVD++: Eq. 4 and 6 of SoTPSVD.

Without the table `trustee` these are SVD++, and without `implicit` too they are biased matrix factorisation.
"""

import jax
import jax.numpy as jnp

from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.terms import Factors, count_strengths, inverse_root, penalty, predict, squared_error
from trustjax.sparse import matmul, pair_dots


def trust_svd_factors(params: Params, batch: Batch, weights: Weights | None = None) -> Factors:
    """Eq. 4: r̂_uj = μ + b_u + b_j + q_j · (p_u + Σ_{i∈I_u} y_i / √|I_u| + Σ_{v∈T_u} w_v / √|T_u|)."""
    user = params["user"]
    if "implicit" in params:
        rated = batch.ratings.with_values(inverse_root(batch.user_counts)[batch.ratings.rows])
        user = user + matmul(rated, params["implicit"])
    if "trustee" in params:
        user = user + matmul(batch.influence, params["trustee"])
    return Factors(user, params["item"], batch.mean + params["user_bias"], params["item_bias"])


def _errors(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ Σ (r̂ - r)² + ½ λ_t Σ (p_u · w_v - t_uv)²."""
    loss = squared_error(batch.ratings, predict(trust_svd_factors(params, batch), batch.ratings))
    if "trustee" in params:
        loss += weights["trust_weight"] * squared_error(
            batch.trust, pair_dots(batch.trust, params["user"], params["trustee"])
        )
    return loss


def printed_strengths(batch: Batch, weights: Weights) -> Params:
    """λ / √n for each parameter, with n its count, and λ_t / √|T_u| more on p_u."""
    per_user = weights["penalty"] * inverse_root(batch.user_counts)
    per_item = weights["penalty"] * inverse_root(batch.item_counts)
    return {
        "user": per_user + weights["trust_weight"] * inverse_root(batch.trustee_counts),
        "item": per_item,
        "implicit": per_item,
        "trustee": weights["penalty"] * inverse_root(batch.truster_counts),
        "user_bias": per_user,
        "item_bias": per_item,
    }


def printed_trust_svd_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """Eq. 6 as printed. It overfits: rare users and items are barely held back.

    Weights: `penalty` (λ), `trust_weight` (λ_t).
    """
    return _errors(params, batch, weights) + penalty(params, batch, printed_strengths(batch, weights))


def trust_svd_strengths(batch: Batch, weights: Weights) -> Params:
    """`count_strengths`, and for y and w a strength that grows with the ratings that each takes part in."""
    strengths = count_strengths(batch, weights)
    if "implicit_penalty" in weights:
        strengths["implicit"] = weights["implicit_penalty"] * (1 + jnp.sqrt(batch.item_counts) * batch.rater_activity)
    if "trustee_penalty" in weights:
        strengths["trustee"] = weights["trustee_penalty"] * (
            1 + jnp.sqrt(batch.truster_counts) * batch.truster_activity
        )
        strengths["user"] += weights["trust_weight"] * jnp.sqrt(batch.trustee_counts)
    return strengths


def trust_svd_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """Eq. 6 with a penalty that generalises, `trust_svd_strengths`.

    Weights: `base_penalty`, `penalty`, `user_bias_penalty` and `item_bias_penalty`; `implicit_penalty` with y;
    `trustee_penalty` and `trust_weight` (λ_t) with w.
    """
    return _errors(params, batch, weights) + penalty(params, batch, trust_svd_strengths(batch, weights))
