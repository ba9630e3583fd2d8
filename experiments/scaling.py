"""Times each job, through the command line and through Python, on synthetic data of several sizes.

Hyperparameters are given, so that every size does the same work: the values where tuning starts, and 40 steps. Each
job has a fresh process. `python` times the calls that read, fit, save, load and score in bulk, in seconds, and `serve`
the calls for one user or item, in milliseconds. A time is followed by its ratio to that of the shape before.
"""

import contextlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from absl import flags
from measuring import Stopwatch, caches_in, measure
from shapes import SHAPES, write_files

import trustjax
from trustjax.cli.main import run
from trustjax.errors import require_choice
from trustjax.files import make_folder
from trustjax.recipes.config import Config
from trustjax.registry import MODELS, config_class

_WITH_SAVED_MODEL = ("predict", "recommend", "similar", "follow", "embeddings", "update", "serve")
_JOBS = ("train", *_WITH_SAVED_MODEL, "evaluate", "python")
_CALLS = 50


def define(values: flags.FlagValues) -> None:
    """The flags."""
    own: dict[str, Any] = {"flag_values": values}
    flags.DEFINE_list("shapes", "filmtrust,epinions,epinions_x10", f"Any of {', '.join(SHAPES)}.", **own)
    flags.DEFINE_list("models", [name for name in MODELS if name != "content"], "The models.", **own)
    flags.DEFINE_list("jobs", list(_JOBS), "The commands to time, and python and serve.", **own)
    flags.DEFINE_enum("kind", "ratings", ["ratings", "interactions"], "What the data holds.", **own)
    flags.DEFINE_enum("task", None, ["ratings", "lists"], "What the models learn. By default, their own.", **own)
    flags.DEFINE_bool("times", False, "Whether the events have times.", **own)
    flags.DEFINE_bool("hub", False, "Add a user and an item that nearly everyone is linked to.", **own)
    flags.DEFINE_bool("cold", False, "Start each job with empty compilation caches.", **own)
    flags.DEFINE_string("keep", None, "A folder that keeps the data and the models for later runs.", **own)
    flags.DEFINE_string("model_file", None, "Only time the job serve, on this saved model.", **own)
    flags.DEFINE_integer("rank", 10, "The rank of the models trained by steps.", **own)
    flags.DEFINE_integer("list_users", None, "How many users and items get lists. By default, all.", **own)
    flags.DEFINE_float("tail", 1.3, "The generator's spread of degrees; higher makes larger hubs.", **own)
    flags.DEFINE_integer("communities", 30, "The generator's communities.", **own)
    flags.DEFINE_integer("seed", 7, "The generator's seed.", **own)
    flags.DEFINE_string("child", None, "Internal: what this process does, as JSON.", **own)


def _config(name: str, values: flags.FlagValues) -> Config | None:
    """The model with nothing left to tune, or None if it cannot learn the task."""
    model, task = config_class(name), values.task or ("lists" if values.kind == "interactions" else None)
    if task not in (None, *model.tasks):
        return None
    config = model(task=task).at_start()
    return config.replace(steps=40, rank=values.rank) if {"steps", "rank"} <= config.hparams.keys() else config


def _data_options(values: flags.FlagValues) -> dict[str, Any]:
    return {name: values[name].value for name in ("kind", "times", "hub", "list_users", "tail", "communities", "seed")}


def _seconds(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    with Stopwatch() as watch:
        result = call(*arguments)
    return watch.seconds, result


def _python(folder: Path, name: str, values: flags.FlagValues) -> str:
    times = {}

    def timed(job: str, call: Callable[..., Any], *arguments: Any) -> Any:
        times[job], result = _seconds(call, *arguments)
        return result

    files: dict[str, Any] = {values.kind: folder / "train.csv", "trust": folder / "trust.csv"}
    data = timed("read", lambda: trustjax.load_data(**files))
    model = timed("fit", trustjax.fit, _config(name, values), data)
    timed("save", model.save, folder / "python.trustjax")
    model = timed("load", trustjax.load, folder / "python.trustjax")
    test, users, items = (pyarrow.csv.read_csv(folder / f"{name}.csv") for name in ("test", "users", "items"))
    calls = {
        "predict": lambda: model.predict(test["user"], test["item"]),
        "recommend": lambda: model.recommend(users["user"]),
        "similar": lambda: model.similar(items["item"]),
        "follow": lambda: model.follow(users["user"]),
        "embeddings": model.embeddings,
        "with_activity": lambda: model.with_activity(**{values.kind: test}).data,
        "forget": lambda: model.forget(users["user"][:1]),
    }
    for job, call in calls.items():
        with contextlib.suppress(trustjax.InputError):  # the model lacks that ability
            timed(job, call)
    return ", ".join(f"{job} {seconds:.2f}" for job, seconds in times.items())


def _serve(path: Path) -> str:
    """For each call: the median and the slowest after the first, and the first."""
    model, rng = trustjax.load(path), np.random.default_rng(0)
    data = model.data
    users = data.users.names.take(rng.choice(np.flatnonzero(data.user_counts), _CALLS + 1)).to_pylist()
    items = data.items.names.take(rng.choice(data.item, _CALLS + 1)).to_pylist()

    def list_after_activity(user: str, item: str) -> pa.Table:
        if data.has_ratings:
            return model.with_activity([(user, item, data.scale[1])]).recommend(user)
        return model.with_activity(interactions=[(user, item)]).recommend(user)

    calls: dict[str, Callable[[str, str], pa.Table]] = {
        "one list": lambda user, item: model.recommend(user),
        "similar": lambda user, item: model.similar(item),
        "follow": lambda user, item: model.follow(user),
        "new activity and a list": list_after_activity,
    }
    lines = []
    for job, call in calls.items():
        try:
            first, *rest = (1000 * _seconds(call, *pair)[0] for pair in zip(users, items, strict=True))
            result = f"{np.median(rest):7.2f} ms, at most {max(rest):.1f}, first {first:.0f}"
        except trustjax.InputError as refusal:
            result = str(refusal)
        lines.append(f"\n    {job:<24}{result}")
    return "".join(lines)


def _rmse(folder: Path) -> str:
    predicted, test = (pyarrow.csv.read_csv(folder / name) for name in ("predicted.csv", "test.csv"))
    return f"rmse {np.sqrt(np.mean((predicted['prediction'].to_numpy() - test['rating'].to_numpy()) ** 2)):.4f}"


def _arguments(job: str, at: Path, config: Config, values: flags.FlagValues) -> list[str]:
    """What Python runs for a job."""
    if job in ("python", "serve"):
        return [*sys.argv, f"--child={json.dumps([job, str(at), config.name])}"]
    given = ",".join(f"{key}={value}" for key, value in config.hparams.items() if value is not None)
    data = [f"--{values.kind}={at}/train.csv", f"--trust={at}/trust.csv"]
    saved, lists = f"--model_file={_saved(at, config.name, values)}", f"--output={at}/lists.csv"
    commands = {
        "train": [*data, f"--model={config.name}", f"--hparams={given}", f"--output={_saved(at, config.name, values)}"],
        "predict": [saved, f"--pairs={at}/test.csv", f"--output={at}/predicted.csv"],
        "recommend": [saved, f"--users={at}/users.csv", lists],
        "similar": [saved, f"--items={at}/items.csv", lists],
        "follow": [saved, f"--users={at}/users.csv", lists],
        "embeddings": [saved, f"--output={at}/embeddings.parquet"],
        "update": [saved, f"--{values.kind}={at}/test.csv", f"--output={at}/updated.trustjax"],
        "evaluate": [
            *(*data, f"--test={at}/test.csv", f"--models={config.name}", f"--list_users={values.list_users or 10_000}"),
            f"--hparams={','.join(f'{config.name}.{entry}' for entry in given.split(','))}",
        ],
    }
    return ["-m", "trustjax", job, *commands[job]]


def _saved(folder: Path, name: str, values: flags.FlagValues) -> Path:
    return folder / f"{name}-{values.task}-{values.rank}.trustjax"


def _time_jobs(shape: str, at: Path, config: Config, values: flags.FlagValues, before: dict[Any, float]) -> None:
    needs_model = set(values.jobs) & set(_WITH_SAVED_MODEL) and not _saved(at, config.name, values).exists()
    for job in (job for job in _JOBS if job in values.jobs or (job == "train" and needs_model)):
        label = f"synthetic {shape:<13}{config.name:<11}{job:<10}"
        try:
            with tempfile.TemporaryDirectory() as caches:
                done = measure(_arguments(job, at, config, values), caches_in(caches) if values.cold else {})
        except ChildProcessError as error:
            if job not in _WITH_SAVED_MODEL or "Traceback" in str(error):
                raise
            refusal = str(error).rpartition("error: ")[2].strip()  # such as a list model's to predict
            print(label, refusal, flush=True)
            continue
        ratio = f"{done.seconds / before[config.name, job]:6.1f}x" if (config.name, job) in before else ""
        before[config.name, job] = done.seconds
        remark = _rmse(at) if job == "predict" else done.output.rstrip() if job in ("python", "serve") else ""
        print(f"{label}{done.seconds:8.1f} s{ratio:7}{done.peak_gib:6.2f} GiB  {remark}", flush=True)


def act(values: flags.FlagValues) -> None:
    """Prints a line for each shape, model and job."""
    if values.child:
        job, folder, name = json.loads(values.child)
        if job == "generate":
            write_files(Path(folder), name, **_data_options(values))
        else:
            print(
                _python(Path(folder), name, values) if job == "python" else _serve(_saved(Path(folder), name, values))
            )
        return
    if values.model_file:
        print(f"{values.model_file}{_serve(values.model_file)}")
        return
    for kind, names, choices in (("shape", values.shapes, SHAPES), ("job", values.jobs, _JOBS)):
        for name in names:
            require_choice(kind, name, choices)
    configs, before = [config for name in values.models if (config := _config(name, values))], dict[Any, float]()
    for shape in values.shapes:
        with contextlib.nullcontext(values.keep) if values.keep else tempfile.TemporaryDirectory() as folder:
            at = Path(folder, "-".join(map(str, (shape, *_data_options(values).values()))))
            if not (at / "users.csv").exists():  # the last file to be written
                make_folder(at)
                measure([*sys.argv, f"--child={json.dumps(['generate', str(at), shape])}"])
            for config in configs:
                _time_jobs(shape, at, config, values, before)


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
