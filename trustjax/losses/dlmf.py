"""The trust ensemble and its objective: Eq. 11, 12, 14 and 15 of DLMF.

`batch.influence` holds the degrees T of Eq. 10, and `batch.neighbours` the coefficients of Eq. 14.
"""

import jax

from trustjax.losses.all_pairs import list_error
from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.parts import Parts
from trustjax.losses.terms import Factors, count_strengths, neighbourhood_distance, rating_error
from trustjax.sparse import matmul, row_sums


def dlmf_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """Eq. 12: r̂_ui = avg + b_u + b_i + P_u·Q_i + α Σ_v T_uv (P_v - P_u)·Q_i + δ Σ_v T_uv Δ_uv.

    Weights: `alpha` (α) and `delta` (δ), both 1 as printed. Δ_uv is u's mean rating less v's, or 0 if either has
    no rating. Without the tables of biases this is Eq. 11, which scores lists.
    """
    degrees, own = batch.influence, params["user"]
    user = own + weights["alpha"] * (matmul(degrees, own) - row_sums(degrees)[:, None] * own)
    if "user_bias" not in params:
        return Factors(user, params["item"])
    both_rated = (batch.user_counts[degrees.rows] > 0) & (batch.user_counts[degrees.columns] > 0)
    gaps = both_rated * (batch.user_means[degrees.rows] - batch.user_means[degrees.columns])
    shift = weights["delta"] * row_sums(degrees.with_values(degrees.values * gaps))
    return Factors(user, params["item"], batch.mean + params["user_bias"] + shift, params["item_bias"])


def community_distance(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """Eq. 14: ½ μ Σ_u ‖P_u - Σ_{v∈N(u)} c_uv P_v‖², with μ the weight `mu`."""
    return weights["mu"] * neighbourhood_distance(batch.neighbours, params["user"])


def printed_dlmf_strengths(batch: Batch, weights: Weights) -> Params:
    """One λ (`penalty`) for all of P and Q. The paper gives the biases no penalty, so they keep their own."""
    biases = {name: weights[f"{name}_penalty"] for name in ("user_bias", "item_bias")}
    return {"user": weights["penalty"], "item": weights["penalty"], **biases}


def list_strengths(batch: Batch, weights: Weights) -> Params:
    """One λ₀ (`base_penalty`) for all of P and Q."""
    return dict.fromkeys(("user", "item"), weights["base_penalty"])


# Eq. 15 as printed, and with the penalty λ₀ + λ √n.
printed_dlmf_loss = Parts(dlmf_factors, rating_error, (community_distance,), printed_dlmf_strengths)
dlmf_loss = Parts(dlmf_factors, rating_error, (community_distance,), count_strengths)
# The same ensemble and community term, for lists.
dlmf_list_loss = Parts(dlmf_factors, list_error, (community_distance,), list_strengths)
