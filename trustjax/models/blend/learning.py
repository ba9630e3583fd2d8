"""Training the two networks. Each starts at zero and learns only a correction to logits that are already sensible."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special

from trustjax.models.blend.network import Network
from trustjax.sparse import HIGHEST, Array
from trustjax.training.descent import Descent, cycle, linear_decay
from trustjax.training.loop import train
from trustjax.training.run import Run

_MINIBATCH = 512
_FEWEST_ROWS = 500  # with fewer, validation could not tell a gain from luck


class Examples(NamedTuple):
    """Rows to learn from: features, the logits to correct, a target and a weight."""

    features: Array
    logits: Array
    target: Array
    weight: Array


class Corrector(nn.Module):
    """The network whose weights `Network` applies."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, values: Array) -> jax.Array:
        for number, width in enumerate(self.widths):
            values = nn.Dense(width, precision=HIGHEST)(nn.relu(values) if number else values)
        return values


def _corrected(params: Any, examples: Examples) -> jax.Array:
    widths = tuple(layer["bias"].size for layer in params.values())
    return examples.logits + Corrector(widths).apply({"params": params}, examples.features)


def _shares(examples: Examples) -> Array:
    """[rows, levels]: a target between two levels counts partly for each."""
    return (1 - abs(examples.target[:, None] - np.arange(examples.logits.shape[1]))).clip(min=0)


def level_loss(params: Any, examples: Examples, weights: Any) -> jax.Array:
    """Cross-entropy with the target level, plus the squared error of the mean; `weights["levels"]` are standardised."""
    logs = jax.nn.log_softmax(_corrected(params, examples))
    target = _shares(examples)
    miss = jnp.sum((jnp.exp(logs) - target) * weights["levels"], axis=1)
    return jnp.mean(miss**2 - jnp.sum(target * logs, axis=1))


def take_up_loss(params: Any, examples: Examples, weights: Any) -> jax.Array:
    """Weighted cross-entropy with whether the user took up and liked the item."""
    return jnp.mean(
        examples.weight * optax.sigmoid_binary_cross_entropy(_corrected(params, examples)[:, 0], examples.target)
    )


@functools.cache
def _adamw(decay: float) -> optax.GradientTransformation:
    return optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(decay))


def learn_network(
    loss: Callable[..., jax.Array], examples: Examples, weights: Any, epochs: int, run: Run
) -> tuple[Network, Examples]:
    """Trains on nine tenths of the examples, and keeps the step that does best on the rest, which it returns."""
    rng = np.random.default_rng(run.seed)
    order = rng.permutation(len(examples.target))
    held_out, rest = np.split(order, [-(-len(order) // 10)])
    validation = Examples(*(array[held_out] for array in examples))
    sample = examples.features[order[:100_000]] if len(order) else np.zeros((1, examples.features.shape[1]), np.float32)
    network = Network(sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-3 * np.abs(sample).mean(axis=0) + 1e-12))
    widths = (examples.features.shape[1], 64, 32, examples.logits.shape[1])
    params = {
        f"Dense_{number}": {
            "kernel": rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5),
            "bias": np.zeros(shape[1], np.float32),
        }
        for number, shape in enumerate(itertools.pairwise(widths))
    }
    params["Dense_0"]["kernel"] *= 0.3  # less of the random start is then left in the result
    params["Dense_2"]["kernel"] *= 0
    if len(order) >= _FEWEST_ROWS:
        size = min(_MINIBATCH, len(rest) // 8)
        rows = rest[: len(rest) // size * size].reshape(-1, size)
        batch = Examples(network.standardise(examples.features[rows]), *(array[rows] for array in examples[1:]))
        checked = jax.device_put(validation._replace(features=network.standardise(validation.features)))
        error = jax.jit(loss)
        decay = round(float(np.clip(0.3 * (500_000 / len(order)) ** 0.75, 0.3, 5)), 1)  # few examples need more
        params = train(
            Descent(loss, _adamw(decay), linear_decay, cycle),
            params,
            batch,
            weights,
            steps=epochs * len(rows),
            learning_rate=0.003,
            validate=lambda params, weights: float(error(params, checked, weights)),
            check_every=len(rows),
            patience=epochs,
            run=dataclasses.replace(run, mesh=None),
        ).params
    return dataclasses.replace(
        network, layers=tuple((layer["kernel"], layer["bias"]) for layer in params.values())
    ), validation


def match_level_shares(rater: Network, examples: Examples) -> Network:
    """Moves the last biases until each level is predicted as often as it occurs. Minibatches leave them noisy."""
    if len(examples.target) < _FEWEST_ROWS:
        return rater
    some = Examples(*(array[:: 1 + len(array) // 200_000] for array in examples))
    logits, wanted = some.logits + rater(some.features), _shares(some).sum(axis=0) + 1
    shift = np.zeros(len(wanted), np.float32)
    for _ in range(10):
        shift += np.log(wanted / (scipy.special.softmax(logits + shift, axis=1).sum(axis=0) + 1))
    *hidden, (kernel, bias) = rater.layers
    return dataclasses.replace(rater, layers=(*hidden, (kernel, bias + shift)))
