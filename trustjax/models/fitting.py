"""From a config and data to a fitted model: validate, choose, then learn from everything."""

import contextlib
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, random_split
from trustjax.errors import require
from trustjax.files import PathLike
from trustjax.models.config import Bias, Config
from trustjax.models.model import Model
from trustjax.models.registry import as_config
from trustjax.models.storage import VERSION
from trustjax.training.checkpoints import Checkpoints
from trustjax.training.run import Run
from trustjax.training.search import Trial, coordinate_search


def fit(
    config: Config | str,
    data: Dataset,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    progress: bool = False,
    devices: Sequence[Any] | None = None,
    checkpoint_dir: PathLike | None = None,
) -> Model:
    """Fits a model. Open hyperparameters are chosen on a validation part of `data`; the model then learns from all.

    Args:
        config: A config such as `SoTPSVD(rank=10)`, or a model's name.
        data: The ratings and links.
        grid: Values to try for some hyperparameters, in every combination, in place of the built-in search.
            `Model.trials` holds the results.
        seed: On a CPU, the same seed gives the same model.
        progress: Whether to show phases and progress bars on standard error.
        devices: JAX devices that share the ratings and links, such as `jax.devices()`.
        checkpoint_dir: A folder from which the same call goes on after a kill. Success empties it.
    """
    config = as_config(config)
    data = usable_data(config, data)
    require(seed >= 0, "the seed must not be negative")
    run = Run(seed, progress)

    def identity() -> str:
        return f"trustjax {VERSION}\n{config}\ngrid {grid or {}}\nseed {seed}\ndata {data.fingerprint}\n"

    if devices is not None and len(devices) > 1:
        from trustjax.training.devices import make_mesh, require_agreement

        run = dataclasses.replace(run, mesh=make_mesh(devices))
        require_agreement(run.mesh, identity())
    if checkpoint_dir is not None:
        run = dataclasses.replace(run, checkpoints=Checkpoints(checkpoint_dir, identity()))

    with _on_device(devices):
        config, trials, validation = _choose(config, data, grid or {}, run)
        scorer = config.learn(data, run)
    if run.checkpoints:
        run.checkpoints.clear()
    curve = trials[0].curve if trials else None
    return Model(config.name, config.hparams, data, scorer, validation | scorer.scores(), curve, trials, run.seconds)


def _on_device(devices: Sequence[Any] | None) -> contextlib.AbstractContextManager[Any]:
    """Work that is not shared runs on this process's first device."""
    if not devices:
        return contextlib.nullcontext()
    import jax

    return jax.default_device(next(device for device in devices if device.process_index == jax.process_index()))


def usable_data(config: Config, data: Dataset) -> Dataset:
    """The data that a model may see. One that ignores trust keeps no links in its file."""
    require(isinstance(data, Dataset), "data must come from trustjax.load_data or trustjax.load_dataset")
    require(len(data), "there are no ratings to learn from")
    require(
        data.trust is not None or not config.needs_trust,
        f"{config.name} needs a trust file; give --trust, or choose a model such as trustblend or svdpp",
    )
    return data if config.needs_trust or config.reads_trust else data.with_trust(None)


def _choose(
    config: Config, data: Dataset, grid: Mapping[str, Sequence[Any]], run: Run
) -> tuple[Config, list[Trial], dict[str, float]]:
    """The config with nothing left open, the trials with the chosen one first, and the validation scores."""
    if not (config.needs_validation or grid):
        return config, [], {}
    require(len(data) > 1, "tuning needs at least two ratings")
    require(all(len(values) for values in grid.values()), "every hyperparameter in a grid needs a value")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())] if grid else []
    points = [{name: getattr(config.replace(**point), name) for name in point} for point in points]
    split = random_split(data, float(np.clip(10_000 / len(data), 0.1, 0.2)), seed=run.seed)
    split = split._replace(train=dataclasses.replace(split.train, whole=data))
    trials: list[Trial] = []
    validation = {}
    if isinstance(config, Bias):  # the biases are cheap to tune, so they go first and alone
        bias = Bias(user_bias_penalty=config.user_bias_penalty, item_bias_penalty=config.item_bias_penalty)
        with run.phase("tuning biases"):
            trials = _search(bias, split, run)
        config, validation = config.replace(**trials[0].settings), {"bias_rmse": trials[0].rmse}
    if points or config.needs_validation:
        with run.phase("tuning"):
            if points:
                trials = sorted(config.validator(split, run)(points), key=lambda trial: trial.rmse)
            else:
                trials = _search(config, split, run)
    return config.replace(**trials[0].settings).at_start(), trials, {"rmse": float(trials[0].rmse), **validation}


def _search(config: Config, split: Split, run: Run) -> list[Trial]:
    fields = config.open_fields()
    start, grids = ({field.name: field.metadata[key] for field in fields} for key in ("start", "grid"))
    return coordinate_search(
        config.validator(split, run), start, grids, config.budget(split.train), config.tolerance(split)
    )
