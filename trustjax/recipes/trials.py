"""Trying a factor model's settings on validation data, with one batch and one compiled step for many of them."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from trustjax import devices
from trustjax.data.splits import Split
from trustjax.losses import Batch, Params, Weights
from trustjax.recipes.tasks import TASKS
from trustjax.training.run import Run
from trustjax.training.search import Trial, Validator

if TYPE_CHECKING:
    from trustjax.recipes.factors import FactorModel

_SWEEP_BYTES = 1 << 30  # for the settings that train together
_SMALL_FOR_CPU = 2000  # entries; above this a CPU runs settings faster one by one


def factor_validator(model: "FactorModel", split: Split, run: Run) -> Validator:
    """Trains each of some settings until the validation score stops gaining, and reports the step to stop at."""
    task = TASKS[model.task_for(split.train)]

    @functools.lru_cache(maxsize=1)
    def prepared(config: "FactorModel") -> tuple[Params, Batch, Callable[..., jax.Array]]:
        params, batch, _ = config._problem(split.train, run)
        return params, devices.place(batch, run.mesh), config.recipe().check(split, run.mesh)

    def try_together(shared: "FactorModel", group: Sequence[dict[str, Any]]) -> list[Trial]:
        recipe, (params, batch, check) = shared.recipe(), prepared(shared)

        def validate(params: Params, weights: Weights) -> jax.Array:
            return check(devices.compute_tables(recipe.embedding, run.mesh, params, batch, weights))

        weights, trials = [model.replace(**settings).weights() for settings in group], []
        for settings, own, result in zip(
            group, weights, recipe.train(params, batch, weights, run, validate), strict=True
        ):
            found, curve = {"learning_rate": result.learning_rate}, result.curve.copy()
            if recipe.stops_early:
                step, _, error = recipe.chosen(curve, task.noise(split))
                found["steps"] = int(step)
            else:
                curve[:, 2] = np.nan
                curve[-1, 2] = error = float(validate(result.params, own))
            found = {name: value for name, value in found.items() if value != getattr(model, name)}
            trials.append(task.trial(settings | found, task.sign * error, curve * [1, 1, task.sign]))
        return trials

    def try_all(settings: Sequence[dict[str, Any]]) -> list[Trial]:
        # Settings that differ only in the loss's floats share a batch and compiled code.
        floats = {name for name, value in model.weights().items() if isinstance(value, float)}
        groups: dict[FactorModel, list[dict[str, Any]]] = {}
        for each in settings:
            structure = {name: value for name, value in each.items() if name not in floats}
            groups.setdefault(model.replace(**structure).at_start(), []).append(each)
        trials = []
        for shared, group in groups.items():
            size = _how_many_together(*prepared(shared)[:2], shared.rank, len(group), run)
            for start in range(0, len(group), size):
                part = group[start : start + size]
                trials += try_together(shared, part + part[-1:] * (size - len(part)))[: len(part)]
        return trials

    def with_smaller_steps(trial: Trial) -> Trial:
        """Settings that did best before their first step get two more tries, each at a fifth of the rate."""
        for _ in range(2):
            if trial.settings.get("steps") == 0:
                slower = model.replace(**trial.settings).at_start().learning_rate / 5
                (trial,) = try_all([trial.settings | {"steps": None, "learning_rate": slower}])
        return trial

    return lambda settings: [with_smaller_steps(trial) for trial in try_all(settings)]


def _how_many_together(params: Params, batch: Batch, rank: int, settings: int, run: Run) -> int:
    entries = sum(graph.rows.size for name, graph in batch.graphs.items() if name != "influence")
    if run.mesh is not None or (devices.is_on_cpu(batch) and entries > _SMALL_FOR_CPU):
        return 1
    each = 6 * sum(np.size(leaf) * 4 for leaf in jax.tree.leaves(params)) + 4 * entries * (4 + rank)
    return int(np.clip(_SWEEP_BYTES // each, 1, settings))
