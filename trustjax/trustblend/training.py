"""Training a `Network`. It starts at zero, and learns only a correction to logits that are already sensible."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from trustjax.compiling import jit
from trustjax.training.descent import Descent, cycle, linear_decay
from trustjax.training.loop import train
from trustjax.training.run import Run
from trustjax.trustblend.network import Features, Layer, Network, forward

# `loss(logits, targets, constants) -> scalar`, for a minibatch. Equal functions share compiled code.
type Loss = Callable[[jax.Array, Any, Any], jax.Array]

_MEASURED_VALUES = 100_000  # of each feature; enough for its mean and spread to within 1%


class Examples(NamedTuple):
    """What to learn from. The first axis of every array runs over the examples.

    Attributes:
        features: Arrays that broadcast to the shape of `logits` less its last axis.
        logits: [examples, ..., outputs] first guesses, which the network corrects.
        targets: Any tree of arrays, for the loss.
    """

    features: Features
    logits: np.ndarray
    targets: Any

    def take(self, rows: np.ndarray | slice) -> "Examples":
        """Some of the examples."""
        return jax.tree.map(lambda array: array[rows], self)


def concatenate[T](parts: Sequence[T]) -> T:
    """The examples, or other trees of arrays, of all parts."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def learn_network(
    loss: Loss,
    examples: Examples,
    validation: Examples,
    run: Run,
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    weight_decay: float,
    hidden: tuple[int, ...] = (64, 32),
    constants: Any = None,
) -> Network:
    """Trains by AdamW on shuffled minibatches, and keeps the epoch with the least loss on `validation`.

    That may be the start, which corrects nothing. Features that never vary are not read.
    """
    count, outputs = len(examples.logits), examples.logits.shape[-1]
    if not (epochs and count and len(validation.logits)):
        return Network.zero(outputs)
    rng = np.random.default_rng(run.seed)
    order = rng.permutation(count)
    start = _untrained(examples.take(order[: _MEASURED_VALUES // examples.logits[0, ..., 0].size]), hidden, rng)

    def prepared(some: Examples) -> tuple[jax.Array, jax.Array, Any]:
        return jax.device_put((start.inputs(some.features), some.logits, some.targets))

    size = min(batch_size, count)
    minibatches = order[: count // size * size].reshape(-1, size)
    objective, checked = _objective(loss, weight_decay), prepared(validation)
    params = train(
        objective,
        [vars(layer) for layer in start.layers],
        prepared(examples.take(minibatches)),
        constants,
        steps=epochs * len(minibatches),
        learning_rate=learning_rate,
        validate=lambda params, constants: _error(objective.loss, params, checked, constants),
        check_every=len(minibatches),
        patience=epochs,
        run=dataclasses.replace(run, mesh=None),
    ).params
    return dataclasses.replace(start, layers=tuple(Layer(**layer) for layer in params))


@functools.partial(jit, static_argnums=0)
def _error(loss: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
    return loss(*arguments)


def _untrained(sample: Examples, hidden: tuple[int, ...], rng: np.random.Generator) -> Network:
    """Drawn in NumPy, since compiling Flax's initialisers would take longer than training on small data."""
    varying = {name: values for name, values in sample.features.items() if np.ptp(values) > 0}
    centre = np.array([values.mean() for values in varying.values()], np.float32)
    spread = np.array([values.std() + 1e-3 * abs(values).mean() for values in varying.values()], np.float32)
    shapes = list(itertools.pairwise((len(varying), *hidden, sample.logits.shape[-1])))
    # A small first layer leaves less of the random start in the result, and a zero last layer corrects nothing.
    gains = [0.3, *[1.0] * (len(hidden) - 1), 0.0]
    layers = (
        Layer(rng.normal(0, gain / max(shape[0], 1) ** 0.5, shape).astype(np.float32), np.zeros(shape[1], np.float32))
        for gain, shape in zip(gains, shapes, strict=True)
    )
    return Network(tuple(varying), centre, spread, tuple(layers))


@functools.cache
def _objective(loss: Loss, weight_decay: float) -> Descent:
    def of_params(params: Any, batch: Any, constants: Any) -> jax.Array:
        inputs, logits, targets = batch
        with jax.default_matmul_precision("highest"):
            return loss(logits + forward((Layer(**layer) for layer in params), inputs), targets, constants)

    adamw = optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(weight_decay))
    return Descent(of_params, adamw, linear_decay, cycle)
