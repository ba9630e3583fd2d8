"""Speed inside one process: an optimiser step beside plain JAX, and a search beside separate fits."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from measuring import Stopwatch

import trustjax
from trustjax.losses import Batch, Params, Weights, l2, trust_svd
from trustjax.training.descent import advance


def plain_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """`trust_svd_loss` as it is usually written: gathers, `segment_sum` and automatic differentiation."""
    ratings, trust, users = batch.ratings, batch.trust, batch.ratings.shape[0]
    rated = jax.ops.segment_sum(ratings.mask[:, None] * params["implicit"][ratings.columns], ratings.rows, users)
    trusted = jax.ops.segment_sum(batch.influence.values[:, None] * params["trustee"][trust.columns], trust.rows, users)
    user = params["user"] + rated / jnp.sqrt(jnp.maximum(batch.user_counts, 1))[:, None] + trusted
    biases = batch.mean + params["user_bias"][ratings.rows] + params["item_bias"][ratings.columns]
    errors = biases + (user[ratings.rows] * params["item"][ratings.columns]).sum(-1) - ratings.values
    misses = (params["user"][trust.rows] * params["trustee"][trust.columns]).sum(-1) - trust.values
    penalty = sum(l2(params[name], held) for name, held in trust_svd.trust_svd_strengths(batch, weights).items())
    return (jnp.sum(ratings.mask * errors**2) + weights["trust_weight"] * jnp.sum(trust.mask * misses**2)) / 2 + penalty


def _seconds(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    with Stopwatch() as watch:
        result = jax.block_until_ready(work(*arguments, **options))
    return watch.seconds, result


def step_times(data: trustjax.Dataset, rank: int) -> dict[str, Any]:
    """The median time of a whole Adam step. The two versions take turns, so that noise hits both."""
    config = trustjax.TrustSVD(rank=rank)
    params, batch, weights = config.problem(data)
    descent = config.at_start().recipe().descent
    batch, descents = jax.device_put(batch), [descent, descent._replace(loss=plain_loss)]
    states = [jax.tree.map(jnp.array, each.first_state(params)) for each in descents]
    times, losses = np.zeros((6, 2)), [0.0, 0.0]
    for turn, at in np.ndindex(times.shape):
        times[turn, at], (states[at], _, losses[at]) = _seconds(
            advance, descents[at], None, False, states[at], batch, weights, 0.1, 0, 5, 5
        )
    np.testing.assert_allclose(losses[0], losses[1], rtol=1e-2)
    ours, plain = 200 * np.median(times[1:], axis=0)
    return {"job": f"one step at rank {rank}, ms", "ours": ours, "plain": plain, "ratio": plain / ours}


def search_times(data: trustjax.Dataset) -> dict[str, Any]:
    """A 16-point search beside 16 fits that each compile."""
    config = trustjax.TrustSVD(steps=50).at_start()
    grid = {"penalty": [0.3, 0.6, 1.2, 2.4], "base_penalty": [1.0, 3.0, 9.0, 27.0]}

    def from_cold(grid: dict[str, list[float]] | None, **hparams: float) -> float:
        jax.clear_caches()
        return _seconds(trustjax.fit, config.replace(**hparams), data, grid=grid)[0]

    plain = sum(
        from_cold(None, penalty=each, base_penalty=base) for each in grid["penalty"] for base in grid["base_penalty"]
    )
    ours = from_cold(grid)
    return {"job": "16-point search, s", "ours": ours, "plain": plain, "ratio": plain / ours}
