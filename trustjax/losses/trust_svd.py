"""Trust-SVD++: Eq. 4 and 6 of SoTPSVD.

Without the table `trustee` these are SVD++, and without `implicit` too they are biased matrix factorisation.
"""

import jax
import jax.numpy as jnp

from trustjax.losses.all_pairs import list_error
from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.parts import Parts
from trustjax.losses.terms import Factors, count_strengths, inverse_root, rating_error, squared_error
from trustjax.sparse import matmul, pair_dots


def trust_svd_factors(params: Params, batch: Batch, weights: Weights | None = None) -> Factors:
    """Eq. 4: r̂_uj = μ + b_u + b_j + q_j · (p_u + Σ_{i∈I_u} y_i / √|I_u| + Σ_{v∈T_u} w_v / √|T_u|).

    I_u holds all of the user's items, rated or not. A batch's graph `history`, if it has one, replaces the weights
    1 / √|I_u|. Without the tables of biases this is the score of a list.
    """
    user = params["user"]
    if "implicit" in params:
        taken = batch.interactions
        evenly = taken.with_values(inverse_root(batch.user_interactions)[taken.rows])
        user = user + matmul(batch.graphs.get("history", evenly), params["implicit"])
    if "trustee" in params:
        user = user + matmul(batch.influence, params["trustee"])
    if "user_bias" not in params:
        return Factors(user, params["item"])
    return Factors(user, params["item"], batch.mean + params["user_bias"], params["item_bias"])


def link_error(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """½ λ_t Σ (p_u · w_v - t_uv)², with λ_t the weight `trust_weight`. It is 0 without the table `trustee`."""
    if "trustee" not in params:
        return jnp.zeros((), params["user"].dtype)
    predicted = pair_dots(batch.trust, params["user"], params["trustee"])
    return weights["trust_weight"] * squared_error(batch.trust, predicted)


def printed_strengths(batch: Batch, weights: Weights) -> Params:
    """λ / √n for each parameter, with n its count, and λ_t / √|T_u| more on p_u. λ is the weight `penalty`."""
    per_user = weights["penalty"] * inverse_root(batch.user_counts)
    per_item = weights["penalty"] * inverse_root(batch.item_counts)
    return {
        "user": per_user + weights["trust_weight"] * inverse_root(batch.trustee_counts),
        "item": per_item,
        "implicit": weights["penalty"] * inverse_root(batch.item_interactions),
        "trustee": weights["penalty"] * inverse_root(batch.truster_counts),
        "user_bias": per_user,
        "item_bias": per_item,
    }


def trust_svd_strengths(batch: Batch, weights: Weights) -> Params:
    """`count_strengths`, and for y and w a strength that grows with the ratings that each takes part in.

    Further weights: `implicit_penalty` with y; `trustee_penalty` and `trust_weight` with w.
    """
    strengths = count_strengths(batch, weights)
    if "implicit_penalty" in weights:
        uses = jnp.sqrt(batch.item_interactions) * batch.rater_activity
        strengths["implicit"] = weights["implicit_penalty"] * (1 + uses)
    if "trustee_penalty" in weights:
        uses = jnp.sqrt(batch.truster_counts) * batch.truster_activity
        strengths["trustee"] = weights["trustee_penalty"] * (1 + uses)
        strengths["user"] += weights["trust_weight"] * jnp.sqrt(batch.trustee_counts)
    return strengths


def list_strengths(batch: Batch, weights: Weights) -> Params:
    """`base_penalty` for p and q, and for y and w a strength that grows with the root of their users."""
    return {
        "user": weights["base_penalty"],
        "item": weights["base_penalty"],
        "implicit": weights["implicit_penalty"] * jnp.sqrt(1 + batch.item_interactions),
        "trustee": weights["trustee_penalty"] * jnp.sqrt(1 + batch.truster_counts),
    }


# Eq. 6 as printed, which overfits: rare users and items are barely held back.
printed_trust_svd_loss = Parts(trust_svd_factors, rating_error, (link_error,), printed_strengths)
# Eq. 6 with a penalty that generalises.
trust_svd_loss = Parts(trust_svd_factors, rating_error, (link_error,), trust_svd_strengths)
# The same user vectors and trust term, for lists.
trust_svd_list_loss = Parts(trust_svd_factors, list_error, (link_error,), list_strengths)
