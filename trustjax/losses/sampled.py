"""BPR on a sampled batch, as an objective and a penalty that go with any embedding."""

import jax
import jax.numpy as jnp

from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.graphs import sample_negatives, sample_pairs
from trustjax.losses.ranking import bpr_loss
from trustjax.losses.terms import Factors
from trustjax.sparse import take


def sample_triples(batch: Batch) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """Users, an item that each took up, one that they did not, and weights, all [batch.sample_size].

    A weighted sum over the sample estimates the block's share of the sum over all interactions. A batch without a
    `sample_size` draws about as many triples as it has interactions.
    """
    pairs, (for_pairs, for_negatives) = batch.interactions, jax.random.split(batch.key)
    # Blocks that draw a sample each hold all of the pairs, and other blocks hold their own.
    size, share = (batch.sample_size, batch.share) if batch.sample_size else (pairs.values.size, 1)
    users, positives, values = sample_pairs(for_pairs, pairs, size)
    negatives, found = sample_negatives(for_negatives, pairs, users)
    return users, positives, negatives, values * found * (share * jnp.sum(pairs.mask) / size)


def sampled_bpr(factors: Factors, batch: Batch, weights: Weights) -> jax.Array:
    """An estimate of -Σ log σ(x_ui - x_uj) over the interactions (u, i), with j an item that u did not take up."""
    users, positives, negatives, worth = sample_triples(batch)
    # Only the difference matters, and one product takes half the time of two.
    products = take(factors.user, users) * (take(factors.item, positives) - take(factors.item, negatives))
    margins = jnp.matmul(products, jnp.ones_like(products[0]), precision="highest")
    if factors.item_bias is not None:
        margins += take(factors.item_bias, positives) - take(factors.item_bias, negatives)
    return bpr_loss(jnp.stack([margins, jnp.zeros_like(margins)], axis=1), jnp.array([1, 0]), weights=worth[:, None])


def triple_strengths(batch: Batch, weights: Weights) -> Params:
    """`penalty` for each time that a row is expected in a triple: L2 on the sampled rows, without the noise."""
    as_negative = jnp.mean(batch.item_interactions)
    return {
        "user": weights["penalty"] * batch.user_interactions,
        "item": weights["penalty"] * (batch.item_interactions + as_negative),
    }
