"""Ranking losses on plain arrays. Each is a sum, so the losses of parts of the data add up.

As in Rax, `scores` and `labels` are [..., list]: the last axis holds one user's candidates. `where` is false for
padding, which may hold anything, and `weights` weighs each relevant item. Both broadcast to `scores`.
"""

import jax
import jax.numpy as jnp

from trustjax.sparse import HIGHEST, Array, SparseMatrix, pair_dots


def bpr_loss(scores: Array, labels: Array, *, where: Array = True, weights: Array = 1.0) -> jax.Array:
    """-Σ weights_i log σ(scores_i - scores_j) over pairs with labels_i > labels_j (Rendle et al., 2009)."""
    scores, labels, where, weights = jnp.broadcast_arrays(scores, labels, where, weights)
    scores = jnp.where(where, scores, 0)
    ordered = (labels[..., :, None] > labels[..., None, :]) & where[..., :, None] & where[..., None, :]
    losses = jax.nn.softplus(scores[..., None, :] - scores[..., :, None])
    return jnp.sum(jnp.where(ordered, weights[..., :, None], 0) * losses)


def sampled_softmax_loss(
    scores: Array, labels: Array, *, where: Array = True, weights: Array = 1.0, log_q: Array = 0.0
) -> jax.Array:
    """-Σ weights_i labels_i log softmax(scores - log_q)_i (Bengio and Senécal, 2008).

    `log_q` is the log of the chance with which each candidate was drawn. Uniform draws need none.
    """
    logits = jnp.where(where, scores - log_q, jnp.finfo(jnp.result_type(scores, float)).min / 2)
    return -jnp.sum(jnp.where(where, weights * labels, 0) * jax.nn.log_softmax(logits))


def all_pairs_loss(user: Array, item: Array, pairs: SparseMatrix, *, where: Array = True) -> jax.Array:
    """Σ c_ui (1 - x_ui)² over the observed pairs plus Σ x_ui² over all others, with x_ui = user_u · item_i.

    It needs no sampling, since the sum of x² over every pair is that of (PᵀP) ∘ (QᵀQ) (Hu, Koren and Volinsky, 2008).

    Args:
        user, item: [users, rank] and [items, rank].
        pairs: The observed pairs, holding their confidences c.
        where: [users] the users to sum over, if `pairs` holds only their rows.
    """
    observed = pair_dots(pairs, user, item)
    own = jnp.where(jnp.reshape(where, (-1, 1)), user, 0)
    everywhere = jnp.vdot(*(jnp.matmul(table.T, table, precision=HIGHEST) for table in (own, item)), precision=HIGHEST)
    return jnp.sum(pairs.values * (1 - observed) ** 2 - observed**2) + everywhere


def info_nce_loss(first: Array, second: Array, *, temperature: Array = 0.2, where: Array = True) -> jax.Array:
    """-Σ_u log softmax_v(cos(first_u, second_v) / temperature)_u, for two [rows, rank] views (Oord et al., 2018).

    The other rows are each row's negatives, so memory grows as rows². `where` is [rows].
    """
    where = jnp.broadcast_to(where, len(first))
    first, second = (unit_length(jnp.where(where[:, None], view, 0)) for view in (first, second))
    cosines = jnp.matmul(first, second.T, precision=HIGHEST)
    return sampled_softmax_loss(cosines / temperature, jnp.eye(len(first)), where=where[:, None] & where)


def unit_length(table: Array) -> jax.Array:
    """Each row scaled to length 1. A zero row stays zero, with a zero gradient."""
    squares = jnp.sum(table**2, axis=-1, keepdims=True)
    return table * jnp.where(squares > 0, jax.lax.rsqrt(jnp.maximum(squares, 1e-20)), 0)
