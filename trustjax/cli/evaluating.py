"""The command `evaluate`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import assignments, data_files, read_anchors, read_data_for, read_held_out
from trustjax.cli.outputs import check_outputs, write
from trustjax.cli.process import show
from trustjax.data import splits
from trustjax.data.dataset import Dataset
from trustjax.errors import notice, require
from trustjax.evaluation import protocol, report
from trustjax.recipes.config import Config
from trustjax.registry import MODELS, config_class
from trustjax.serving.model import load

WORSE = 3  # the exit status of --fail_if_worse; 1 is a mistake, and shells use 2
_ADDED = ("bias", "popular", "trending", "content")  # the baselines that the evaluation adds where they apply
_PASSED_ON = "task ignore_time public_activity repeats at_most list_users seed seeds".split()


def evaluate(flags: FlagValues) -> None:
    """Scores models, and writes a table and, on request, a report."""
    files, outside = (assignments(name, flags[name].value or []) for name in ("model_files", "outside"))
    names = flags.models if flags["models"].present or not files else []
    configs = _configs(names, assignments("hparams", flags.hparams))
    baseline = _label(flags.baseline) if flags.baseline in names else flags.baseline
    require(baseline in {None, *_ADDED, *configs, *files, *outside}, f"--baseline={baseline} is not among the models")
    require(not configs.keys() & files.keys(), "--model_files needs labels that none of --models has")
    _check(flags)
    if flags.report:
        report.prepare_report(flags.report)
    check_outputs(flags, [flags.output, *(Path(flags.report, name) for name in report.FILES if flags.report)])

    saved = {label: load(path) for label, path in files.items()}
    options: dict[str, Any] = {name: flags[name].value for name in _PASSED_ON}
    tested: Any
    if saved and not (data_files(flags) or flags.dataset):
        require(not configs, "--models and --hparams need data to train on, such as --ratings or --interactions")
        tested = read_held_out(flags, "test", saved.get(baseline, [*saved.values()][-1]).data)
    else:
        data = read_data_for(flags, list(configs.values()))
        tested = _splits(data, flags)
        options |= {"validation": read_held_out(flags, "validation", data), "anchors": read_anchors(flags, data)}
        options |= {"devices": choose_devices(flags.device, flags.devices)}
    evaluation = protocol.evaluate(
        saved | configs,
        tested,
        top=tuple(map(int, flags.top)),
        diversity=tuple(map(float, flags.diversity)),
        outside=outside,
        baseline=baseline,
        controls=flags.trust_check,
        progress=not flags.quiet,
        **options,
    )

    writes_table = flags.output or flags.format
    say = notice if writes_table else show
    say(evaluation.text(flags.by, intervals=bool(baseline)))
    if writes_table:
        write(evaluation.diversity_table(flags.by) if len(flags.diversity) > 1 else evaluation.table(flags.by), flags)
    if flags.report:
        notice(f"Report: {report.write_report(evaluation, flags.report)}")
    if flags.fail_if_worse:
        if shortfalls := evaluation.shortfalls():
            notice("\n".join(f"Failed: {sentence}" for sentence in shortfalls))
            sys.exit(WORSE)
        say(f"Passed: no model is clearly behind {baseline}.")


def _check(flags: FlagValues) -> None:
    require(flags.top and all(map(str.isdecimal, flags.top)), "--top takes list lengths, such as 10 or 10,20")
    fits = flags.diversity and all(each.replace(".", "", 1).isdecimal() for each in flags.diversity)
    require(fits, "--diversity takes values from 0 to 1, such as 0.3 or 0,0.3,0.6")
    has_folds = flags["folds"].present
    require(
        not (flags.test and (has_folds or flags.split != "folds")), "give only one of --test and --folds or --split"
    )
    require(flags.folds > 1 or flags.split != "folds", "--folds must be at least 2, unless there is another --split")
    require(not has_folds or flags.folds == 1 or flags.split != "last", "--split=last has one fold")
    labels = [entry.partition("=")[0].strip() for entry in flags.model_files or ()]
    require(len(set(labels)) == len(labels), "--model_files has a label twice")
    require(flags.test or not flags.model_files, "--model_files needs --test, a file that they were not trained on")
    require(flags.baseline or not flags.fail_if_worse, "--fail_if_worse needs --baseline")


def _label(name: str) -> str:
    """A model's own name. A class of the user's that kept the name of ours stands as it was written."""
    own = getattr(config_class(name), "name", name)
    return name if own in MODELS else own


def _configs(names: Sequence[str], hparams: dict[str, str]) -> dict[str, Config]:
    """Gives `model.name` entries to that model, and plain entries to every model that has them."""
    # An added baseline is listed only if it has to carry hyperparameters.
    names = [*names, *(name for name in _ADDED if any(key.startswith(f"{name}.") for key in hparams))]
    if hparams.keys() & config_class("bias").describe().keys() - Config.describe().keys():
        names.append("bias")
    classes = {name: config_class(name) for name in names}
    require(len(set(map(_label, classes))) == len(classes), "two of --models have the same name")
    chosen: dict[str, dict[str, str]] = {name: {} for name in classes}
    for key, value in sorted(hparams.items(), key=lambda entry: "." in entry[0]):
        model, _, name = key.rpartition(".")
        takers = [
            each
            for each in classes
            if model in (each, _label(each)) or (not model and name in classes[each].describe())
        ]
        require(takers, f"--hparams has {key!r}, which fits none of --models")
        for each in takers:
            chosen[each][name] = value
    return {_label(name): classes[name].create(**own) for name, own in chosen.items()}


def _splits(data: Dataset, flags: FlagValues) -> splits.Split | list[splits.Split]:
    notice("\n".join([repr(data), *data.notes]))
    if (test := read_held_out(flags, "test", data)) is not None:
        split = splits.given_split(data, test, repeats=flags.repeats)
        notice("\n".join(test.notes))
        if left_out := splits.is_target(data).sum() - splits.is_target(split.train).sum():
            kind = "ratings" if data.has_ratings else "interactions"
            notice(f"left out {left_out:,} training {kind} whose pair is also in the test file")
        return split
    if flags.split == "folds":
        return splits.k_folds(data, flags.folds, seed=flags.seed, repeats=flags.repeats)
    if flags.split == "last":
        return splits.last_split(data, repeats=flags.repeats)
    folds = flags.folds if flags["folds"].present else 1
    if flags.split == "time":
        return splits.time_splits(data, folds, repeats=flags.repeats)
    if folds == 1:
        one = splits.item_split if flags.split == "items" else splits.user_split
        return one(data, seed=flags.seed, repeats=flags.repeats)
    several = splits.item_splits if flags.split == "items" else splits.user_splits
    return several(data, folds, seed=flags.seed, repeats=flags.repeats)
