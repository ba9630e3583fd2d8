"""The command `evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import assignments, read_anchors, read_data_for, read_held_out
from trustjax.cli.outputs import check_outputs, write
from trustjax.cli.process import show
from trustjax.data import splits
from trustjax.data.dataset import Dataset
from trustjax.errors import notice, require
from trustjax.evaluation import protocol, report
from trustjax.evaluation.text_tables import as_text_table
from trustjax.evaluation.trust_check import TrustCheck, trust_check
from trustjax.recipes.config import Config
from trustjax.registry import config_class

_ADDED = ("bias", "popular", "trending")  # the baselines that the evaluation adds where they apply


def evaluate(flags: FlagValues) -> None:
    """Scores models, and writes a table and, on request, a report."""
    configs = _configs(flags.models, assignments("hparams", flags.hparams))
    outside = assignments("outside", flags.outside or [])
    labels = {None, *_ADDED, *flags.models, *outside}
    require(flags.baseline in labels, f"--baseline={flags.baseline} is not among the models")
    require(flags.top and all(map(str.isdecimal, flags.top)), "--top takes list lengths, such as 10 or 10,20")
    require(
        not flags.test or not (flags["folds"].present or flags.split == "time"),
        "give only one of --test and --folds or --split=time",
    )
    require(flags.folds > 1 or flags.split == "time", "--folds must be at least 2, unless --split=time")
    if flags.report:
        report.prepare_report(flags.report)
    check_outputs(flags, [flags.output, *(Path(flags.report, name) for name in report.FILES if flags.report)])
    data = read_data_for(flags, configs)
    folds, validation = _splits(data, flags), read_held_out(flags, "validation", data)

    names = "task", "ignore_time", "public_activity", "list_users", "baseline", "seed", "seeds"
    options: dict[str, Any] = {name: flags[name].value for name in names}
    result = (trust_check if flags.trust_check else protocol.evaluate)(
        configs,
        folds,
        top=tuple(map(int, flags.top)),
        validation=validation,
        anchors=read_anchors(flags, data),
        outside=outside,
        progress=not flags.quiet,
        devices=choose_devices(flags.device, flags.devices),
        **options,
    )
    evaluation = result.evaluation if isinstance(result, TrustCheck) else result
    *tables, verdict = result.text(flags.by).split("\n\n")
    if flags.baseline:
        tables.append(as_text_table(evaluation.compare(by=flags.by)))
    writes_table = flags.output or flags.format
    (notice if writes_table else show)("\n\n".join([*tables, verdict]))
    if writes_table:
        write(evaluation.table(flags.by), flags)
    if flags.report:
        notice(f"Report: {report.write_report(evaluation, flags.report)}")


def _configs(names: Sequence[str], hparams: dict[str, str]) -> list[Config]:
    """Gives `model.name` entries to that model, and plain entries to every model that has them."""
    # An added baseline is listed only if it has to carry hyperparameters.
    names = [*names, *(name for name in _ADDED if any(key.startswith(f"{name}.") for key in hparams))]
    if hparams.keys() & config_class("bias").describe().keys() - Config.describe().keys():
        names.append("bias")
    classes = {name: config_class(name) for name in names}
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
    if (test := read_held_out(flags, "test", data)) is not None:
        split = splits.given_split(data, test)
        notice("\n".join(test.notes))
        if left_out := len(data) - len(split.train):
            kind = "ratings" if data.has_ratings else "interactions"
            notice(f"left out {left_out:,} training {kind} whose pair is also in the test file")
        return [split]
    if flags.split == "time":
        return splits.time_splits(data, flags.folds if flags["folds"].present else 1)
    return splits.k_folds(data, flags.folds, seed=flags.seed)
