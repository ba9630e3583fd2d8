"""The ranking objective under which the two papers' models learn lists."""

import jax
import jax.numpy as jnp

from trustjax.losses.batch import Batch, Weights
from trustjax.losses.ranking import all_pairs_loss
from trustjax.losses.terms import Factors


def list_error(factors: Factors, batch: Batch, weights: Weights) -> jax.Array:
    """½ Σ c_ui (1 - x_ui)² over the observed pairs, plus ½ Σ x_ui² / C over all others.

    x_ui is user_u · item_i, and c_ui the pair's value in `batch.interactions`. C is the weight `confidence`, or 1,
    over the cube root of the density. The best C followed that root from a density of 0.2 down to 0.0003.
    """
    pairs, (users, items) = batch.interactions, batch.shape
    confidence = weights.get("confidence", 1.0) / jnp.cbrt(jnp.sum(batch.user_interactions) / (float(users) * items))
    weighted = pairs.with_values(confidence * pairs.values)
    return all_pairs_loss(factors.user, factors.item, weighted, where=batch.owned > 0) / (2 * confidence)
