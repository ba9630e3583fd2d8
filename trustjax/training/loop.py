"""The training loop of every model that learns by gradient."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from trustjax.errors import require
from trustjax.training import devices, stopping
from trustjax.training.descent import Descent, advance
from trustjax.training.run import Run

_CHECKPOINT_EVERY = 5  # checks; an accelerator runs that far ahead of the host too
LOWERINGS = (1, 5, 25, 125)  # the divisors of a learning rate at which no step helps


class Result(NamedTuple):
    """The parameters at the best step, the rate that was used, and rows of (step, loss, error), one for each check."""

    params: Any
    steps: int
    learning_rate: float
    curve: np.ndarray

    @property
    def descended(self) -> bool:
        """Whether the training loss fell."""
        return bool(self.curve[-1, 1] < self.curve[0, 1])


def train(descent: Descent, params: Any, batch: Any, weights: Any, **options: Any) -> Result:
    """`train_together` for one set of weights."""
    return train_together(descent, params, batch, [weights], **options)[0]


def train_together(
    descent: Descent,
    params: Any,
    batch: Any,
    settings: Sequence[Any],
    *,
    steps: int,
    learning_rate: float,
    validate: Callable[[Any, Any], Any] | None = None,
    until_settled: bool = False,
    check_every: int = 5,
    patience: int = 3,
    lower_rate: bool = False,
    run: Run | None = None,
) -> list[Result]:
    """Minimises a loss from one start for each set of weights in `settings`; several run under `vmap`.

    Args:
        descent, params, settings: What to minimise, from where, and with which weights.
        batch: The data. On a mesh it must come from `devices.place`.
        steps: The most steps to take.
        learning_rate: The size of the first step.
        validate: `validate(params, weights)` gives an error on held-out data, and the best checked step is returned.
            If it returns a JAX scalar, the host does not wait for it.
        until_settled: Whether to stop, without `validate`, when the training loss no longer falls.
        check_every: Steps between checks.
        patience: Stops after this many checks without a real gain.
        lower_rate: Whether to start again at a lower rate if the training loss does not fall.
        run: Progress, devices and checkpoints.
    """
    run = run or Run()
    batch = jax.device_put(batch) if run.mesh is None else batch
    plan = _Plan(steps, check_every, patience, validate, until_settled)
    for divisor in LOWERINGS if lower_rate and steps else LOWERINGS[:1]:
        results = _attempt(descent, params, batch, settings, learning_rate / divisor, plan, run)
        if any(result.descended for result in results):
            break
    for result in results:
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result.params))
        first, last = result.curve[[0, -1], 1]
        blew_up = len(result.curve) > 1 and not last < 1e3 * (abs(first) + 1)
        require(finite and not blew_up, f"training diverged; lower learning_rate from {learning_rate:g}")
    return results


class _Plan(NamedTuple):
    steps: int
    check_every: int
    patience: int
    validate: Callable[[Any, Any], Any] | None
    until_settled: bool


def _attempt(
    descent: Descent, params: Any, batch: Any, settings: Sequence[Any], rate: float, plan: _Plan, run: Run
) -> list[Result]:
    together, watched = len(settings) > 1, plan.validate is not None or plan.until_settled

    def stack(trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees) if together else trees[0]

    def pick(tree: Any, at: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[at], tree) if together else tree

    weights, state = stack(settings), devices.replicate(stack([descent.first_state(params)] * len(settings)), run.mesh)
    watches = [devices.replicate(stopping.first_watch(params), run.mesh) for _ in settings if watched]
    # Rows of (step, loss, error, checks waited) for each setting: those on the host, and those not yet fetched.
    curves, queued = np.zeros((0, len(settings), 4)), list[Any]()

    def check(step: int, losses: Any) -> None:
        rows = []
        for at, setting in enumerate(settings):
            loss, error, waited = pick(losses, at) if step else np.nan, np.nan, 0
            if watched:
                current = pick(state[0], at)
                error = plan.validate(current, setting) if plan.validate else loss if step else np.float32(np.inf)
                watches[at] = stopping.watch(watches[at], current, error, step, plan.patience)
                waited = watches[at].waited
            rows.append((step, loss, error, waited))
        queued.append(rows)

    def fetched() -> np.ndarray:
        rows = np.array(jax.device_get(queued), float).reshape(-1, len(settings), 4)
        queued.clear()
        return np.concatenate([curves, rows])

    def finished() -> bool:
        return curves[-1, 0, 0] >= plan.steps or bool((curves[-1, :, 3] >= plan.patience).all())

    ahead = 1 if devices.is_on_cpu(state) else _CHECKPOINT_EVERY
    with contextlib.ExitStack() as resources:
        bar = resources.enter_context(run.bar(plan.steps, "step"))
        slot = resources.enter_context(run.checkpoints.next_slot()) if run.checkpoints else None
        if slot and (saved := slot.restore()):
            *on_device, curves = jax.tree.unflatten(jax.tree.structure((state, watches, 0)), saved)
            state, watches = devices.replicate(tuple(on_device), run.mesh)
        else:
            check(0, None)
            curves = fetched()
        while not finished():
            done, firsts = int(curves[-1, 0, 0]), []
            for start in range(done, plan.steps, plan.check_every)[:ahead]:
                step = min(start + plan.check_every, plan.steps)
                stop = np.int32(step)
                if watched and ahead > 1:
                    stop = stopping.unless_stopped(
                        [each.waited for each in watches], plan.patience, np.int32(start), stop
                    )
                state, first, last = advance(
                    descent, run.mesh, together, state, batch, weights, rate, np.int32(start), stop, plan.steps
                )
                check(step, last)
                firsts.append(first)
            curves = fetched()
            if not done:
                curves[0, :, 1] = firsts[0]
            bar.update(step - bar.n)
            if slot and (finished() or (len(curves) - 1) % _CHECKPOINT_EVERY == 0):
                slot.save(step, jax.tree.leaves((state, watches, curves)))

    results = []
    for at, curve in enumerate(curves.swapaxes(0, 1)):
        curve = curve[: 1 + np.count_nonzero(curve[:, 3] < plan.patience), :3]  # as far as it would have gone alone
        best = np.argmin(np.nan_to_num(curve[:, 2], nan=np.inf)) if watched else -1
        final = jax.tree.map(np.asarray, watches[at].best if watched else pick(state[0], at))
        results.append(Result(final, int(curve[best, 0]), rate, curve))
    return results
