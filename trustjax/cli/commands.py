"""The four commands."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from absl.flags import FlagValues

from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import assignments, check_outputs, read_data, read_options
from trustjax.cli.process import show
from trustjax.data import splits
from trustjax.data.dataset import Dataset
from trustjax.data.ids import as_ids, unescape_formulas
from trustjax.data.readers import ITEMS, USERS, load_test, read_ids, read_pairs
from trustjax.data.writers import write_table
from trustjax.errors import notice, require
from trustjax.evaluation.text_tables import as_text_table
from trustjax.models.config import Config
from trustjax.models.fitting import fit, usable_data
from trustjax.models.model import Model, load
from trustjax.models.registry import DEFAULT_MODEL, config_class


def train(flags: FlagValues) -> None:
    """Fits, summarises and saves a model."""
    writes = flags.process_id == 0
    check_outputs(flags, [flags.output] if writes else [])
    name, hparams = flags.model or DEFAULT_MODEL, assignments("hparams", flags.hparams)
    if flags.hparams_from:
        saved = load(flags.hparams_from)
        require(flags.model in (None, saved.name), f"{flags.hparams_from} holds {saved.name}, not {flags.model}")
        require("preset" not in hparams, "give a preset or --hparams_from, not both")
        name, hparams = saved.name, saved.hparams | hparams
        del saved
    config = config_class(name).create(**hparams)
    grid = {name: values.split("/") for name, values in assignments("search", flags.search).items()}
    data = _data_for(flags, [config])
    devices = choose_devices(flags.device, flags.devices, flags.coordinator, flags.processes, flags.process_id)
    options = {"seed": flags.seed, "progress": writes and not flags.quiet, "checkpoint_dir": flags.checkpoint_dir}
    model = fit(config, data, grid=grid, devices=devices, **options)
    if writes:
        if flags.output:
            model.save(flags.output)
        show(_summary(data, model))
        if grid:
            show(
                as_text_table(
                    pa.Table.from_pylist([trial.settings | {"validation_rmse": trial.rmse} for trial in model.trials])
                )
            )
        show(f"saved: {flags.output}" if flags.output else "not saved: give --output=FILE")


def _data_for(flags: FlagValues, configs: Sequence[Config]) -> Dataset:
    data = read_data(flags)
    for config in configs:
        usable_data(config, data)
        if data.trust is None and config.reads_trust:
            notice(f"No trust file: {config.name} learns from the ratings alone.")
    return data


def _summary(data: Dataset, model: Model) -> str:
    levels, counts = np.unique(data.rating, return_counts=True)
    spread = ", ".join(f"{level:g} ({count:,})" for level, count in zip(levels[:21], counts, strict=False))
    scores = ", ".join(f"{name} {value:.4f}" for name, value in model.validation.items())
    lines = [
        repr(data),
        *data.notes,
        f"scale: {data.scale[0]:g} to {data.scale[1]:g}",
        f"ratings at each level: {spread}" if len(levels) <= 21 else f"ratings: {len(levels):,} distinct levels",
        f"model: {model.name}{'' if model.data.trust is not None else ', without trust'}",
        f"hyperparameters: {','.join(f'{name}={value}' for name, value in model.hparams.items() if value is not None)}",
        f"validation: {scores or 'none, since every hyperparameter was given'}",
    ]
    return "\n".join(lines)


def _serving_model(flags: FlagValues) -> Model:
    require(flags.model_file, "--model_file is required")
    check_outputs(flags, [flags.output])
    model = load(flags.model_file)
    return (
        model.with_activity(flags.ratings, flags.trust, read_options(flags)) if flags.ratings or flags.trust else model
    )


def _write(table: pa.Table, flags: FlagValues) -> None:
    with contextlib.suppress(BrokenPipeError):
        write_table(table, flags.output, flags.format)
    if fallbacks := np.count_nonzero(table["fallback"]):
        notice(
            f"{fallbacks:,} of {len(table):,} rows are fallbacks: the model knows too little about the user or item."
        )


def predict(flags: FlagValues) -> None:
    """Writes a prediction for each pair."""
    require(flags.pairs, "--pairs is required")
    model = _serving_model(flags)
    _write(model.predict_table(*read_pairs(flags.pairs, read_options(flags), model.data.users)), flags)


def recommend(flags: FlagValues) -> None:
    """Writes each user's list."""
    require(not (flags.user and flags.users), "give --user or --users, not both")
    model, options = _serving_model(flags), read_options(flags)
    data, users, items, exclude = model.data, None, None, None
    if flags.user:
        users = [name if name in data.users else unescape_formulas(as_ids(name))[0].as_py() for name in flags.user]
    if flags.users:
        users = read_ids(flags.users, USERS, options, data.users)
    if flags.items:
        items = read_ids(flags.items, ITEMS, options, data.items)
        if unknown := np.count_nonzero(data.items.find(items) < 0):
            notice(f"{unknown:,} of the {len(items):,} candidate items are unknown to the model, and are left out.")
    if flags.exclude:
        exclude = dict(
            zip(("user", "item"), read_pairs(flags.exclude, options, data.users, allow_empty=True), strict=True)
        )
    _write(model.recommend(users, flags.top, items=items, exclude=exclude, explain=flags.explain), flags)


def evaluate(flags: FlagValues) -> None:
    """Scores models, and writes a table and, on request, a report."""
    from trustjax.evaluation import protocol, report

    configs, outside = (
        _configs(flags.models, assignments("hparams", flags.hparams)),
        assignments("outside", flags.outside or []),
    )
    require(flags.baseline in {"bias", *flags.models, *outside}, f"--baseline={flags.baseline} is not among the models")
    ways = [flags["folds"].present, flags.test, flags.split == "time"]
    require(sum(map(bool, ways)) <= 1, "give only one of --folds, --test and --split=time")
    if flags.report:
        report.prepare_report(flags.report)
    check_outputs(flags, [flags.output, *(Path(flags.report, name) for name in report.FILES if flags.report)])
    data = _data_for(flags, configs)
    folds = _splits(data, flags)
    options: dict[str, Any] = {name: flags[name].value for name in ("top", "list_users", "seed", "seeds")}
    options |= {"outside": outside, "progress": not flags.quiet, "devices": choose_devices(flags.device, flags.devices)}
    differences = None
    if flags.trust_check:
        from trustjax.evaluation.trust_check import trust_check

        result = trust_check(configs, folds, **options)
        (evaluation, differences), text = result, repr(result)
    else:
        evaluation = protocol.evaluate(configs, folds, **options)
        text = repr(evaluation)
        if flags["baseline"].present:
            text += f"\n\n{as_text_table(evaluation.compare(flags.baseline))}"
    if flags.output or flags.format:
        write_table(evaluation.table(), flags.output, flags.format)
        notice(text)
    else:
        show(text)
    if flags.report:
        notice(
            f"Report: {report.write_report(evaluation, flags.report, baseline=flags.baseline, trust_check=differences)}"
        )


def _configs(names: Sequence[str], hparams: dict[str, str]) -> list[Config]:
    """Gives `model.name` entries to that model, and plain entries to every model that has them."""
    classes = {name: config_class(name) for name in (*names, "bias")}
    chosen: dict[str, dict[str, str]] = {name: {} for name in classes}
    for key, value in sorted(hparams.items(), key=lambda entry: "." in entry[0]):
        model, _, name = key.rpartition(".")
        takers = [each for each in classes if each == model or (not model and name in classes[each].describe())]
        require(takers, f"--hparams has {key!r}, which fits none of --models")
        for each in takers:
            chosen[each][name] = value
    return [classes[name].create(**own) for name, own in chosen.items()]


def _splits(data: Dataset, flags: FlagValues) -> list[splits.Split]:
    notice("\n".join([repr(data), *data.notes]))
    if flags.test:
        split = splits.given_split(data, load_test(flags.test, read_options(flags)))
        notice("\n".join(split.test.notes))
        if len(split.train) < len(data):
            notice(f"left out {len(data) - len(split.train):,} training ratings whose pair is also in the test file")
        return [split]
    return [splits.time_split(data)] if flags.split == "time" else splits.k_folds(data, flags.folds, seed=flags.seed)
