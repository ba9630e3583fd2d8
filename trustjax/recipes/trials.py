"""Trying a factor model's settings on validation data, with one batch and one compiled step for many of them."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from trustjax import devices
from trustjax.data.splits import Split
from trustjax.losses import Batch, Params, Weights
from trustjax.recipes import watching
from trustjax.training.loop import train_together
from trustjax.training.run import Run
from trustjax.training.search import Trial, Validator

if TYPE_CHECKING:
    from trustjax.recipes.factors import FactorModel

_SWEEP_BYTES = 1 << 30  # for the settings that train together
_SMALL_FOR_CPU = 2000  # entries; above this a CPU runs settings faster one by one


def factor_validator(model: "FactorModel", split: Split, run: Run) -> Validator:
    """Trains each of some settings until the validation score stops gaining, and reports the step to stop at."""
    task = model.aim
    list_check = functools.cache(lambda: watching.list_check(split, run.mesh))

    @functools.lru_cache(maxsize=1)
    def prepared(shared: "FactorModel") -> tuple[Params, Batch, Any]:
        params, batch = shared.start(split.train, run)
        if shared.task == "lists":
            return params, devices.place(batch, run.mesh), list_check()
        rule = shared.biases(split.train), shared.rating_map(split.train), shared.logistic
        return params, devices.place(batch, run.mesh), watching.rating_check(split, *rule, run.mesh)

    def try_together(shared: "FactorModel", group: Sequence[dict[str, Any]]) -> list[Trial]:
        params, batch, check = prepared(shared)
        stops_early = shared.stops_early

        def validate(params: Params, weights: Weights) -> jax.Array:
            return check(devices.compute_tables(shared.factors(), run.mesh, params, batch, weights))

        options: dict[str, Any] = shared.duration() | ({"validate": validate} if stops_early else {})
        weights = [model.replace(**settings).weights() for settings in group]
        results, trials = train_together(shared.descent(), params, batch, weights, run=run, **options), []
        for settings, own, result in zip(group, weights, results, strict=True):
            found, curve = {"learning_rate": result.learning_rate}, result.curve.copy()
            if stops_early:
                # The last step that is as good as the best, noise aside: the fit is then nearer to rest.
                lowest = np.nanmin(curve[:, 2])
                step, _, error = curve[curve[:, 2] <= lowest + task.noise(split) * abs(lowest)][-1]
                found["steps"] = int(step)
            else:
                curve[:, 2] = np.nan
                curve[-1, 2] = error = float(validate(result.params, own))
            found = {name: value for name, value in found.items() if value != getattr(shared, name)}
            trials.append(task.trial(settings | found, task.sign * error, curve * [1, 1, task.sign]))
        return trials

    def validator(settings: Sequence[dict[str, Any]]) -> list[Trial]:
        groups: dict[FactorModel, list[dict[str, Any]]] = {}
        for each in settings:
            structure = {name: value for name, value in each.items() if name not in model.weights()}
            groups.setdefault(model.replace(**structure).at_start(), []).append(each)
        trials = []
        for shared, group in groups.items():
            size = _how_many_together(*prepared(shared)[:2], len(group), run)
            for start in range(0, len(group), size):
                part = group[start : start + size]
                trials += try_together(shared, part + part[-1:] * (size - len(part)))[: len(part)]
        return trials

    return validator


def _how_many_together(params: Params, batch: Batch, settings: int, run: Run) -> int:
    entries = sum(graph.rows.size for name, graph in batch.graphs.items() if name != "influence")
    if run.mesh is not None or (devices.is_on_cpu(batch) and entries > _SMALL_FOR_CPU):
        return 1
    each = 6 * sum(table.nbytes for table in jax.tree.leaves(params)) + 4 * entries * (4 + params["user"].shape[1])
    return int(np.clip(_SWEEP_BYTES // each, 1, settings))
