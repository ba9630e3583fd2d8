"""The training loop of every model that learns by gradient."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from trustjax import devices
from trustjax.errors import require
from trustjax.training import stopping
from trustjax.training.descent import Descent, advance
from trustjax.training.run import Run

_CHECKPOINT_EVERY = 5  # checks; an accelerator runs that far ahead of the host too
_LOWERINGS = (1, 5, 25, 125)  # the divisors of a learning rate at which no step helps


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
    for divisor in _LOWERINGS if lower_rate and steps else _LOWERINGS[:1]:
        results = _run(_Attempt(descent, params, settings, plan, run.mesh), batch, learning_rate / divisor, run)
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


class _Attempt:
    """One run from the start, for each of some settings."""

    def __init__(self, descent: Descent, params: Any, settings: Sequence[Any], plan: _Plan, mesh: Any) -> None:
        self.descent, self.settings, self.plan, self.mesh = descent, settings, plan, mesh
        self.weights = self._stack(settings)
        self.state = devices.replicate(self._stack([descent.first_state(params)] * len(settings)), mesh)
        stops = plan.validate is not None or plan.until_settled
        self.bests = [devices.replicate(stopping.before_any_check(params), mesh) for _ in settings if stops]
        self.curves = np.zeros((0, len(settings), 4))  # (step, loss, error, checks since a gain) for each setting

    @property
    def step(self) -> int:
        """How far the run is."""
        return int(self.curves[-1, 0, 0])

    @property
    def finished(self) -> bool:
        """Whether the steps are taken, or no setting gains any more."""
        return self.step >= self.plan.steps or bool((self.curves[-1, :, 3] >= self.plan.patience).all())

    def begin(self, saved: Sequence[np.ndarray] | None) -> None:
        """Checks the first values, or goes on from what `arrays` gave."""
        if saved is None:
            self._record([self._check(0, self._stack([np.float32(np.nan)] * len(self.settings)))])
        else:
            *on_device, self.curves = jax.tree.unflatten(jax.tree.structure((self.state, self.bests, 0)), saved)
            self.state, self.bests = devices.replicate(tuple(on_device), self.mesh)

    def arrays(self) -> list[Any]:
        """All that a checkpoint must hold."""
        return jax.tree.leaves((self.state, self.bests, self.curves))

    def go_on(self, batch: Any, rate: float, checks: int) -> None:
        """Queues the steps up to some further checks, and only then waits for the device."""
        plan, rows, firsts = self.plan, [], []
        for start in np.arange(self.step, plan.steps, plan.check_every, dtype=np.int32)[:checks]:
            stop = step = np.int32(min(start + plan.check_every, plan.steps))
            if self.bests and checks > 1:
                stop = stopping.unless_stopped([each.waited for each in self.bests], plan.patience, start, step)
            problem = self.descent, self.mesh, len(self.settings) > 1, self.state, batch, self.weights
            self.state, first, last = advance(*problem, rate, start, stop, plan.steps)
            rows.append(self._check(int(step), last))
            firsts.append(first)
        if not self.step:
            self.curves[0, :, 1] = firsts[0]
        self._record(rows)

    def results(self, rate: float) -> Iterator[Result]:
        """What each setting came to. One that stopped gaining before the others ends where it would have alone."""
        for at, curve in enumerate(self.curves.swapaxes(0, 1)):
            curve = curve[: 1 + np.count_nonzero(curve[:, 3] < self.plan.patience), :3]
            best = np.argmin(np.nan_to_num(curve[:, 2], nan=np.inf)) if self.bests else -1
            params = self.bests[at].params if self.bests else self._pick(self.state[0], at)
            yield Result(jax.tree.map(np.asarray, params), int(curve[best, 0]), rate, curve)

    def _check(self, step: int, losses: Any) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for at, setting in enumerate(self.settings):
            loss = self._pick(losses, at)
            if not self.bests:
                rows.append((step, loss, np.nan, 0))
                continue
            params = self._pick(self.state[0], at)
            error = self.plan.validate(params, setting) if self.plan.validate else loss
            self.bests[at] = stopping.after_check(self.bests[at], params, error, step, self.plan.patience)
            rows.append((step, loss, error, self.bests[at].waited))
        return rows

    def _record(self, rows: list[Any]) -> None:
        self.curves = np.concatenate([self.curves, np.array(jax.device_get(rows), float)])

    def _stack(self, trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees) if len(trees) > 1 else trees[0]

    def _pick(self, tree: Any, at: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[at], tree) if len(self.settings) > 1 else tree


def _run(attempt: _Attempt, batch: Any, rate: float, run: Run) -> list[Result]:
    ahead = 1 if devices.is_on_cpu(attempt.state) else _CHECKPOINT_EVERY
    slots = run.checkpoints.next_slot() if run.checkpoints else contextlib.nullcontext()
    with run.bar(attempt.plan.steps, "step") as bar, slots as slot:
        attempt.begin(slot.restore() if slot else None)
        while not attempt.finished:
            attempt.go_on(batch, rate, ahead)
            bar.update(attempt.step - bar.n)
            if slot and (attempt.finished or (len(attempt.curves) - 1) % _CHECKPOINT_EVERY == 0):
                slot.save(attempt.step, attempt.arrays())
    return list(attempt.results(rate))
