"""The tuner. It knows of a model only its open hyperparameters, and a function that scores settings."""

import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.errors import require
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import Hyperparameter
from trustjax.recipes.tasks import TASKS
from trustjax.training.run import Run
from trustjax.training.search import Trial, coordinate_search

type Grid = Mapping[str, Sequence[Any]]


def tune(config: Config, data: Dataset, grid: Grid, run: Run) -> tuple[Config, list[Trial]]:
    """The config with nothing left open, and the trials with the chosen one first. Scores and notes go to `run`."""
    points = _combinations(config, grid)
    if not (search_space(config) or points):
        return config, []
    task = TASKS[config.task_for(data)]
    split = task.hold_out(data, run.seed) if run.validation is None else Split(data, run.validation)
    beside = {}
    if (cheaper := config.tuned_first()) is not None:
        with run.phase(f"tuning {cheaper.name}"):
            best = _search(cheaper, split, run)[0]
        config, beside = config.replace(**best.settings), {f"{cheaper.name}_{task.metric}": best.scores[task.metric]}
    with run.phase("tuning"):
        if points:
            trials = sorted(config.validator(split, run)(points), key=lambda trial: trial.error)
        else:
            trials = _search(config, split, run)
    run.scores.update(trials[0].scores | beside)
    return config.replace(**trials[0].settings).at_start(), trials


def search_space(config: Config) -> dict[str, Hyperparameter]:
    """What is left to choose on validation data. One with an empty grid, such as `steps`, is found by each trial."""
    return {name: each for name, each in config.open_hyperparameters().items() if each.grid is not None}


def _search(config: Config, split: Split, run: Run) -> list[Trial]:
    space = {name: each for name, each in search_space(config).items() if each.default is not None}
    own = [name for name in _own_fields(config) if name in space]
    grids = {name: sorted({space[name].default, *(space[name].grid or ())}) for name in (*own, *space)}
    budget = config.trials or config.budget(split.train)
    trials = coordinate_search(
        config.validator(split, run),
        {name: space[name].default for name in grids},
        grids,
        budget,
        config.least_gain or TASKS[config.task_for(split.train)].noise(split),
        always=[name for name in grids if space[name].always],
        in_full=own,
    )
    tried = {name: {trial.settings[name] for trial in trials} for name in grids}
    if missed := [name for name, values in grids.items() if len(tried[name]) == 1 < len(values)]:
        run.notes.append(f"tuning never reached {', '.join(missed)}; to try other values, raise trials from {budget}")
    return trials


def _own_fields(config: Config) -> list[str]:
    """The fields of classes from outside this package. They are what their author wants to know about."""
    outside = [cls for cls in type(config).__mro__ if not cls.__module__.startswith("trustjax.")]
    return [name for cls in outside for name in inspect.get_annotations(cls)]


def _combinations(config: Config, grid: Grid) -> list[dict[str, Any]]:
    """Each point of a grid, with its values checked and in their types."""
    require(isinstance(grid, Mapping), "a grid maps hyperparameters to lists of values")
    for name, values in grid.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        require(is_list and len(values), f"{name} needs a list of values in the grid")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())] if grid else []
    return [{name: getattr(config.replace(**point), name) for name in point} for point in points]
