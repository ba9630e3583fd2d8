"""The command `train`."""

import time

import numpy as np
import pyarrow as pa
from absl.flags import FlagValues

from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import assignments, read_anchors, read_data_for, read_held_out
from trustjax.cli.outputs import check_outputs, summariser
from trustjax.data.dataset import Dataset
from trustjax.errors import require
from trustjax.evaluation.text_tables import as_text_table
from trustjax.files import make_folder
from trustjax.fitting import fit
from trustjax.recipes.config import Config
from trustjax.registry import DEFAULT_MODEL, built_in_class, config_class
from trustjax.serving.model import Model, load
from trustjax.training.run import Run

_MOST_LEVELS = 21  # whole and half points from 0 to 10


def train(flags: FlagValues) -> None:
    """Fits, saves and summarises a model."""
    start, writes = time.perf_counter(), flags.process_id == 0
    output = flags.output if writes else None
    check_outputs(flags, [output])
    if flags.checkpoint_dir:
        make_folder(flags.checkpoint_dir, private=True)  # so that a wrong one fails before the data is read
    config = _config(flags)
    grid = {name: values.split("/") for name, values in assignments("search", flags.search).items()}
    shown = Run(progress=writes and not flags.quiet)
    with shown.phase("reading and starting JAX"):
        data = read_data_for(flags, [config])
        validation = read_held_out(flags, "validation", data)
        anchors = read_anchors(flags, data)
        devices = choose_devices(flags.device, flags.devices, flags.coordinator, flags.processes, flags.process_id)
    model = fit(
        config,
        data,
        validation=validation,
        ignore_time=flags.ignore_time,
        repeats=flags.repeats,
        public_activity=flags.public_activity,
        anchors=anchors,
        grid=grid,
        seed=flags.seed,
        progress=shown.progress,
        devices=devices,
        checkpoint_dir=flags.checkpoint_dir,
        output=output,
    )
    if writes:
        lines = [*_on_data(data), *_on_validation_file(data, validation), *_on_model(model)]
        if flags.ignore_time and data.timed:
            lines.append("times: ignored")
        if grid:
            lines.append(_trials(model))
        lines.append(_on_time(shown.seconds | model.seconds, time.perf_counter() - start))
        summariser(flags)("\n".join([*lines, f"saved: {output}" if output else "not saved: give --output=FILE"]))


def _config(flags: FlagValues) -> Config:
    model, hparams = config_class(flags.model or DEFAULT_MODEL), assignments("hparams", flags.hparams)
    if flags.task:
        require(hparams.setdefault("task", flags.task) == flags.task, "--task and --hparams name different tasks")
    if flags.hparams_from:
        saved = load(flags.hparams_from)
        model = model if flags.model else built_in_class(saved.name)
        require(model.name == saved.name, f"{flags.hparams_from} holds {saved.name}, not {flags.model}")
        require("preset" not in hparams, "give a preset or --hparams_from, not both")
        hparams = saved.hparams | hparams
    return model.create(**hparams)


def _on_data(data: Dataset) -> list[str]:
    lines = [repr(data), *data.notes]
    if data.has_ratings:
        levels, counts = np.unique(data.rated.rating, return_counts=True)
        lines.append(f"scale: {data.scale[0]:g} to {data.scale[1]:g}")
        if len(levels) <= _MOST_LEVELS:
            spread = ", ".join(f"{level:g} ({count:,})" for level, count in zip(levels, counts, strict=True))
            lines.append(f"ratings at each level: {spread}")
        else:
            lines.append(f"ratings: {len(levels):,} distinct levels")
    return lines


def _on_validation_file(data: Dataset, validation: Dataset | None) -> list[str]:
    if validation is None:
        return []
    shared = np.count_nonzero(data.also_in(validation))
    left_out = [f"left out {shared:,} training pairs that are also in the validation file"] if shared else []
    return [f"validation file: {len(validation):,} pairs, never trained on", *validation.notes, *left_out]


def _on_model(model: Model) -> list[str]:
    task = model.hparams["task"]
    scores = ", ".join(f"{name} {value:.4f}" for name, value in model.validation.items())
    return [
        f"model: {model.name}{'' if model.data.trust is not None else ', without trust'}",
        f"learned: {'ratings and lists' if task == 'both' else task}",
        f"hyperparameters: {','.join(f'{name}={value}' for name, value in model.hparams.items() if value is not None)}",
        f"validation: {scores or 'none, since every hyperparameter was given'}",
        *model.notes,
    ]


def _on_time(phases: dict[str, float], total: float) -> str:
    phases = phases | {"the rest": max(total - sum(phases.values()), 0)}
    return f"time: {total:.1f} s: {', '.join(f'{name} {seconds:.1f}' for name, seconds in phases.items())}"


def _trials(model: Model) -> str:
    names = dict.fromkeys(name for trial in model.trials for name in trial.settings)  # not every trial has each
    columns = {name: [trial.settings.get(name) for trial in model.trials] for name in names}
    scores = [trial.scores[model.metric] for trial in model.trials]
    return as_text_table(pa.table(columns | {f"validation_{model.metric}": scores}))
