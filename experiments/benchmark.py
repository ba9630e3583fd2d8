"""Fits trustjax's models beside other libraries on one split, and prints accuracy, time, peak memory and ratios.

A contender is a peer, or a model with any of :ratings or :lists (its task) and :given (its hyperparameters are tuned
first, in a process that is not timed). Each fit has a fresh process, and reading the data is not timed. A cold fit
starts with empty compilation caches, and a warm one with those that the cold fit left.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from absl import flags
from measuring import caches_in, measure
from peers import LIST_PEERS, PEERS

import trustjax
from trustjax.cli import flags as shared_flags
from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import assignments, read_data, read_held_out
from trustjax.cli.main import run
from trustjax.errors import notice, require_choice
from trustjax.evaluation import protocol
from trustjax.evaluation.folds import describe_fold
from trustjax.evaluation.text_tables import as_text_table
from trustjax.files import write_text
from trustjax.recipes.config import Config
from trustjax.registry import MODELS, config_class

_CONTENDERS = "trustblend:ratings,myfm,trustsvd:given,cmfrec,trustblend:lists,spectral:given,implicit_als"

type Row = dict[str, Any]


def define(values: flags.FlagValues) -> None:
    """The flags."""
    own: dict[str, Any] = {"flag_values": values}
    shared_flags.data(values)
    flags.DEFINE_string("test", None, "A test file, of the same kind as the data.", **own)
    flags.DEFINE_enum("split", "folds", ["folds", "time"], "Without --test: a random fifth, or the newest.", **own)
    flags.DEFINE_string("validation", None, "A file to tune on, in place of a drawn hold-out.", **own)
    flags.DEFINE_enum(
        "held_out", None, ["ratings", "interactions"], "What those files hold, if the data has both.", **own
    )
    flags.DEFINE_list("contenders", _CONTENDERS, f"Models, and any of {', '.join(PEERS)}.", **own)
    flags.DEFINE_multi_string("hparams", [], "Such as spectral.rank=128 or implicit_als.alpha=80.", **own)
    flags.DEFINE_string("tuned", None, "A JSON file that keeps the choices of :given for later runs.", **own)
    flags.DEFINE_enum(
        "caches", "both", ["both", "cold", "yours"], "Fit cold and warm, only cold, or once with your caches.", **own
    )
    flags.DEFINE_integer("top", 10, "The length of the scored lists; 0 scores none.", lower_bound=0, **own)
    flags.DEFINE_integer("list_users", None, "The most lists to score. By default, all.", lower_bound=1, **own)
    flags.DEFINE_list("ranks", [], "Ranks at which to time a step beside plain JAX, such as 10,80.", **own)
    flags.DEFINE_bool("search", False, "Also time a 16-point search beside separate fits.", **own)
    flags.DEFINE_string("child", None, "Internal: what this process does, as JSON.", **own)


def _split(values: flags.FlagValues) -> trustjax.Split:
    data = read_data(values)
    if (test := read_held_out(values, "test", data)) is not None:
        return trustjax.given_split(data, test)
    return trustjax.time_split(data) if values.split == "time" else trustjax.k_folds(data, seed=values.seed)[0]


def _task(contender: str) -> str | None:
    name, *marks = contender.split(":")
    if name in PEERS:
        return "lists" if name in LIST_PEERS else "ratings"
    return next((mark for mark in marks if mark != "given"), None)


def _contend(values: flags.FlagValues, contender: str, hparams: dict[str, Any], scored: bool) -> Row:
    """One timed fit, in this process."""
    name, task, split = contender.partition(":")[0], _task(contender), _split(values)
    top = values.top if scored and task != "ratings" else 0
    fold = describe_fold(split, values.list_users if top else 0, values.seed, ratings=scored or name in PEERS)
    if name in PEERS:
        outcome = PEERS[name](fold, top, **{key: float(value) for key, value in hparams.items()})
    else:
        config: Config = config_class(name).create(**hparams | ({"task": task} if task else {}))
        choose_devices(values.device)
        validation = read_held_out(values, "validation", split.train)
        outcome = protocol.fit_and_score(config, fold, 0, values.seed, top=top, validation=validation)
        task = config.task_for(split.train)
    row = {"task": task, "seconds": outcome.fit_seconds, "hparams": outcome.hparams, "phases": outcome.phases}
    for scores in trustjax.Evaluation([fold], {name: [outcome]}, top).table().to_pylist():
        if scores["view"] == "all":
            row |= {
                "rmse": scores.get("rmse"),
                f"recall@{top}": scores.get("recall"),
                f"ndcg@{top}": scores.get("ndcg"),
            }
        elif scores["view"] == "cold users":
            row |= {"cold_rmse": scores.get("rmse"), "cold_ndcg": scores.get("ndcg")}
    return row


def _in_child(contender: str, hparams: dict[str, Any], scored: bool, environment: dict[str, str]) -> Row:
    process = measure([*sys.argv, f"--child={json.dumps([contender, hparams, scored])}"], environment)
    row = json.loads(process.output.splitlines()[-1]) | {"peak_gib": process.peak_gib}
    phases = row["phases"] | {"fit": row["seconds"]}
    notice(f"{contender}: {', '.join(f'{phase} {seconds:.2f} s' for phase, seconds in phases.items())}")
    return row


def _hparams(contender: str, values: flags.FlagValues) -> dict[str, Any]:
    name, *marks = contender.split(":")
    entries = [(*key.partition(".")[::2], value) for key, value in assignments("hparams", values.hparams).items()]
    hparams = {key: value for owner, key, value in entries if owner == name}
    if "given" not in marks:
        return hparams
    kept = json.loads(Path(values.tuned).read_text()) if values.tuned and Path(values.tuned).exists() else {}
    if contender not in kept:
        notice(f"Tuning {contender}.")
        kept[contender] = _in_child(contender, hparams, False, {})["hparams"]
        if values.tuned:
            write_text(values.tuned, json.dumps(kept, indent=1))
    return kept[contender] | hparams


def _race(contender: str, values: flags.FlagValues) -> Row:
    """A contender's scores and times. A peer compiles nothing, so it runs once."""
    hparams = _hparams(contender, values)
    if contender in PEERS or values.caches == "yours":
        row = _in_child(contender, hparams, True, {})
        return row | {"warm_seconds": row["seconds"]}
    with tempfile.TemporaryDirectory() as folder:
        cold = _in_child(contender, hparams, values.caches == "cold", caches_in(folder))
        if values.caches == "cold":
            return cold | {"cold_seconds": cold["seconds"]}
        warm = _in_child(contender, hparams, True, caches_in(folder))
    return warm | {"cold_seconds": cold["seconds"], "warm_seconds": warm["seconds"]}


def _print_race(rows: dict[str, Row], top: int) -> None:
    names = (
        "rmse",
        "cold_rmse",
        f"recall@{top}",
        f"ndcg@{top}",
        "cold_ndcg",
        "cold_seconds",
        "warm_seconds",
        "peak_gib",
    )
    columns = {name: [row.get(name) for row in rows.values()] for name in names}
    print(
        as_text_table(pa.table({"contender": list(rows)} | {name: each for name, each in columns.items() if any(each)}))
    )
    for contender, row in rows.items():
        for peer in rows.keys() & PEERS if contender not in PEERS else ():
            if row["task"] in (rows[peer]["task"], "both"):
                times = {cache: row[key] for cache in ("cold", "warm") if (key := f"{cache}_seconds") in row}
                ratios = (f"{rows[peer]['seconds'] / each:.2f} {cache} ({each:.2f} s)" for cache, each in times.items())
                print(f"{contender}, times as fast as {peer} ({rows[peer]['seconds']:.2f} s): {', '.join(ratios)}")


def act(values: flags.FlagValues) -> None:
    """Runs every contender, or in a child process, one."""
    if values.child:
        print(json.dumps(_contend(values, *json.loads(values.child))))
        return
    for name, *marks in (contender.split(":") for contender in values.contenders if contender not in PEERS):
        require_choice("contender", name, [*MODELS, *PEERS])
        for mark in marks:
            require_choice("mark", mark, ("given", *config_class(name).tasks))
    for key in assignments("hparams", values.hparams):
        require_choice("owner in --hparams", key.partition(".")[0], [*MODELS, *PEERS])
    rows = {}
    for contender in values.contenders:
        try:
            rows[contender] = _race(contender, values)
        except ChildProcessError as error:
            if contender not in PEERS:
                raise
            notice(f"skipped {contender}: {str(error).splitlines()[-1]}")
    _print_race(rows, values.top)

    if values.ranks or values.search:
        import jax
        import steps

        jax.config.update("jax_enable_compilation_cache", False)
        choose_devices(values.device)
        train = _split(values).train
        timings = [steps.step_times(train, int(rank)) for rank in values.ranks]
        timings += [steps.search_times(train)] if values.search else []
        print(as_text_table(pa.Table.from_pylist(timings)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
