"""The training loop of every model that learns by gradient."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trustjax.errors import require
from trustjax.sparse import per_row
from trustjax.training import devices
from trustjax.training.run import Run

# Short memories suit full-batch gradients, which have no noise to average out.
FULL_BATCH_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9)
_HALVED_AFTER = 15  # steps; at a constant rate Adam keeps circling the minimum
_CHECKPOINT_EVERY = 5  # checks


class Objective(NamedTuple):
    """What to minimise, and how. Equal objectives share compiled code, so build one from lasting functions.

    Attributes:
        loss: `loss(params, batch, weights) -> scalar`.
        direction: Turns gradients into the direction of a step; the loop applies the learning rate.
        step_sizes: `step_sizes(params, batch, weights)` gives some tables a factor on the step, for each row.
        project: Maps parameters back into their allowed set after each step.
        minibatches: Whether the batch's arrays have a leading axis of minibatches, which the steps cycle through.
            The learning rate then falls to zero over the run, to average out their noise.
    """

    loss: Callable[..., Any]
    direction: optax.GradientTransformation = FULL_BATCH_ADAM
    step_sizes: Callable[..., Any] | None = None
    project: Callable[[Any], Any] | None = None
    minibatches: bool = False


class Result(NamedTuple):
    """The parameters at the best step, and a curve with a row of (step, loss, validation error) for each check."""

    params: Any
    steps: int
    curve: np.ndarray


def train(objective: Objective, params: Any, batch: Any, weights: Any, **options: Any) -> Result:
    """`train_together` for one set of weights."""
    return train_together(objective, params, batch, [weights], **options)[0]


def train_together(
    objective: Objective,
    params: Any,
    batch: Any,
    settings: Sequence[Any],
    *,
    steps: int,
    learning_rate: float,
    validate: Callable[[Any, Any], float] | None = None,
    check_every: int = 5,
    patience: int = 3,
    run: Run | None = None,
) -> list[Result]:
    """Minimises an objective from one start for each set of weights in `settings`; several run under `vmap`.

    Args:
        objective, params, settings: What to minimise, from where, and with which weights.
        batch: The data. On a mesh it must come from `devices.place`.
        steps: The most steps to take.
        learning_rate: The size of the first step. Step t is 1 + t / 15 times smaller.
        validate: `validate(params, weights)` gives an error on held-out data. The best checked step is returned.
        check_every: Steps between checks.
        patience: Stops after this many checks without a real gain.
        run: Progress, devices and checkpoints.
    """
    run = run or Run()
    together = len(settings) > 1

    def stack(trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees) if together else trees[0]

    def pick(tree: Any, at: int) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[at], tree) if together else tree

    batch, weights = jax.device_put(batch) if run.mesh is None else batch, stack(settings)
    state = devices.replicate(stack([(params, _initial_moments(objective, params))] * len(settings)), run.mesh)
    best = [params] * len(settings)
    curves = np.zeros((0, len(settings), 3))

    def check(step: int, losses: Any) -> np.ndarray:
        errors = np.full(len(settings), np.nan)
        for at, setting in enumerate(settings if validate else ()):
            current = pick(state[0], at)
            errors[at] = validate(current, setting) if validate else np.nan
            if errors[at] < np.nanmin(curves[:, at, 2], initial=np.inf) and not _stalled(curves[:, at], patience):
                best[at] = jax.tree.map(np.array, current)
        return np.concatenate([curves, np.stack(np.broadcast_arrays(step, losses, errors), axis=-1)[None]])

    with contextlib.ExitStack() as resources:
        bar = resources.enter_context(run.bar(steps, "step"))
        slot = resources.enter_context(run.checkpoints.next_slot()) if run.checkpoints else None
        if slot and (saved := slot.restore()):
            state, kept, curves = jax.tree.unflatten(jax.tree.structure((state, best if validate else [], 0)), saved)
            state, best = devices.replicate(state, run.mesh), kept or best
        else:
            curves = check(0, np.nan)

        def finished() -> bool:
            stalled = validate is not None and all(_stalled(curve, patience) for curve in curves.swapaxes(0, 1))
            return stalled or curves[-1, 0, 0] >= steps

        while not finished():
            done = int(curves[-1, 0, 0])
            stop = min(done + check_every, steps)
            state, first, last = advance(
                objective, run.mesh, together, state, batch, weights, learning_rate, done, stop, steps
            )
            if not done:
                curves[0, :, 1] = first
            curves = check(stop, np.asarray(last))
            bar.update(stop - bar.n)
            if slot and (finished() or len(curves) % _CHECKPOINT_EVERY == 0):
                slot.save(stop, jax.tree.leaves((state, best if validate else [], curves)))

    results = []
    for at, curve in enumerate(curves.swapaxes(0, 1)):
        # A setting that stalled before the others ends where it would have ended alone.
        curve = curve[: next((end for end in range(len(curve)) if validate and _stalled(curve[:end], patience)), None)]
        final = best[at] if validate else jax.tree.map(np.asarray, pick(state[0], at))
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(final))
        blew_up = len(curve) > 1 and not curve[-1, 1] < 1e3 * (abs(curve[0, 1]) + 1)
        require(finite and not blew_up, f"training diverged; lower learning_rate from {learning_rate:g}")
        row = curve[np.nanargmin(curve[:, 2]) if validate else -1]
        results.append(Result(final, int(row[0]), curve))
    return results


def _initial_moments(objective: Objective, params: Any) -> Any:
    """The optimiser's state as NumPy arrays. Adam's is all zeros, which saves compiling an op for each table."""
    if objective.direction is not FULL_BATCH_ADAM:
        return jax.jit(objective.direction.init)(params)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(objective.direction.init, params))


def _stalled(curve: np.ndarray, patience: int) -> bool:
    """Whether the last checks gained under 0.01%. The start is left out, since first steps often lose ground."""
    errors = curve[1:, 2]
    return len(errors) > patience and not errors[-patience:].min() < errors[:-patience].min() * (1 - 1e-4)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=3)
def advance(
    objective: Objective,
    mesh: Any,
    together: bool,
    state: Any,
    batch: Any,
    weights: Any,
    learning_rate: float,
    start: int,
    stop: int,
    total: int,
) -> tuple[Any, jax.Array, jax.Array]:
    """Takes the steps from `start` to `stop`, of `total`. Returns the state and the first and last losses."""
    value_and_grad = devices.on_blocks(jax.value_and_grad(objective.loss), mesh, devices.add_up)

    def run_one(state: Any, weights: Any) -> tuple[Any, jax.Array, jax.Array]:
        sizes = objective.step_sizes and devices.on_blocks(objective.step_sizes, mesh, lambda same: same)
        factors = sizes(state[0], batch, weights) if sizes else {}

        def step(number: jax.Array, carry: Any) -> Any:
            (params, moments), first, _ = carry
            part, rate = batch, learning_rate / (1 + number / _HALVED_AFTER)
            if objective.minibatches:
                part, rate = (
                    jax.tree.map(lambda leaf: leaf[number % len(leaf)], batch),
                    learning_rate * (1 - number / total),
                )
            loss, grads = value_and_grad(params, part, weights)
            direction, moments = objective.direction.update(grads, moments, params)
            if factors:
                direction = {name: per_row(factors.get(name, 1), table) * table for name, table in direction.items()}
            params = optax.apply_updates(params, jax.tree.map(lambda table: -rate * table, direction))
            params = objective.project(params) if objective.project else params
            loss = loss.astype(first.dtype)
            return (params, moments), jnp.where(number == start, loss, first), loss

        return jax.lax.fori_loop(start, stop, step, (state, jnp.zeros(()), jnp.zeros(())))

    return (jax.vmap(run_one) if together else run_one)(state, weights)
