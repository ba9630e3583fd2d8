"""Gradient steps, many to a call, on one device or several."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trustjax import devices
from trustjax.compiling import jit
from trustjax.sparse import Array, per_row

# Short memories suit full-batch gradients, which have no noise to average out.
FULL_BATCH_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9)
ADAM = optax.scale_by_adam()

type Schedule = Callable[[Array, Array], Array]


@dataclasses.dataclass(frozen=True)
class InverseDecay:
    """1 / (1 + step / `halved_at`). It ignores the total, so a final fit retraces the run that validation stopped."""

    halved_at: int

    def __call__(self, step: Array, total: Array) -> Array:
        return 1 / (1 + step / self.halved_at)


slow_decay = InverseDecay(15)  # at a constant rate, full-batch Adam keeps circling the minimum


def linear_decay(step: Array, total: Array) -> Array:
    """Falls to zero over the run, which averages out the noise of minibatches."""
    return optax.linear_schedule(1.0, 0.0, 1)(step / total)


def no_decay(step: Array, total: Array) -> Array:
    """Keeps the rate."""
    return 1.0


def cycle(minibatches: Any, step: Array) -> Any:
    """Takes each minibatch in turn, from arrays whose first axis counts them."""
    return jax.tree.map(lambda leaf: leaf[step % len(leaf)], minibatches)


class StepSize(NamedTuple):
    """A factor on one array's step, as one number or one for each row, and any weight decay, as in AdamW."""

    factor: Array
    decay: Array | None = None

    def applied(self, direction: Array, value: Array) -> Array:
        """The step of an array, before the learning rate."""
        if self.decay is not None:
            direction = direction + self.decay * value
        return direction * (per_row(self.factor, direction) if jnp.ndim(self.factor) else self.factor)


class Descent(NamedTuple):
    """What to minimise, and how. Equal descents share compiled code, so build one from lasting functions.

    Attributes:
        loss: `loss(params, batch, weights) -> scalar`.
        direction: Turns gradients into the direction of a step; the loop applies the learning rate.
        schedule: `schedule(step, total)` is the factor on the learning rate.
        draw: `draw(batch, step)` is what the loss sees at a step. By default, the whole batch.
        step_sizes: `step_sizes(params, batch, weights)` gives a `StepSize` in place of each array of `params`.
        project: Maps parameters back into their allowed set after each step.
    """

    loss: Callable[..., Any]
    direction: optax.GradientTransformation = FULL_BATCH_ADAM
    schedule: Schedule = slow_decay
    draw: Callable[[Any, Array], Any] | None = None
    step_sizes: Callable[..., Any] | None = None
    project: Callable[[Any], Any] | None = None

    def first_state(self, params: Any) -> Any:
        """The parameters and the optimiser's state. Adam's is all zeros, which saves compiling an op for each table."""
        if self.direction not in (FULL_BATCH_ADAM, ADAM):
            return params, jit(self.direction.init)(params)
        shapes = jax.eval_shape(self.direction.init, params)
        return params, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


@functools.partial(jit, static_argnums=(0, 1, 2), donate_argnums=3)
def advance(
    descent: Descent,
    mesh: Any,
    together: bool,
    state: Any,
    batch: Any,
    weights: Any,
    learning_rate: float,
    start: Array,
    stop: Array,
    total: Array,
) -> tuple[Any, jax.Array, jax.Array]:
    """Takes the steps from `start` to `stop`, of `total`. Returns the state and the first and last losses.

    If `together`, the state and the weights have a first axis of settings.
    """

    def value_and_grad(params: Any, block: Any, arguments: tuple[Any, Array]) -> Any:
        weights, step = arguments
        return jax.value_and_grad(descent.loss)(params, descent.draw(block, step) if descent.draw else block, weights)

    def run_one(state: Any, weights: Any) -> tuple[Any, jax.Array, jax.Array]:
        sizes = None
        if descent.step_sizes:
            sizes = devices.on_blocks(descent.step_sizes, mesh, lambda same: same)(state[0], batch, weights)

        def step(number: jax.Array, carry: Any) -> Any:
            (params, moments), first, _ = carry
            loss, grads = devices.on_blocks(value_and_grad, mesh, devices.add_up)(params, batch, (weights, number))
            direction, moments = descent.direction.update(grads, moments, params)
            if sizes is not None:
                direction = jax.tree.map(lambda own, value, size: size.applied(own, value), direction, params, sizes)
            rate = learning_rate * descent.schedule(number, total)
            params = optax.apply_updates(params, jax.tree.map(lambda table: -rate * table, direction))
            params = descent.project(params) if descent.project else params
            loss = loss.astype(first.dtype)
            return (params, moments), jnp.where(number == start, loss, first), loss

        return jax.lax.fori_loop(start, stop, step, (state, jnp.zeros(()), jnp.zeros(())))

    return (jax.vmap(run_one) if together else run_one)(state, weights)
