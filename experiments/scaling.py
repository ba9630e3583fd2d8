"""Times each job, through the command line and through Python, on synthetic data of several sizes.

Hyperparameters are given, so that every size does the same work: the values where tuning starts, and 40 steps.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from absl import flags
from measuring import measure

import trustjax
from trustjax.cli.main import run
from trustjax.errors import require_choice
from trustjax.models.registry import MODELS, config_class

_EPINIONS = {"users": 49_289, "raters": 40_163, "items": 139_738, "ratings": 664_824, "links": 487_183}
SHAPES: dict[str, dict[str, Any]] = {
    "tiny": {},
    "filmtrust": {"users": 1642, "raters": 1508, "items": 2071, "ratings": 35_497, "links": 1853},
    "epinions": _EPINIONS,
    "epinions_x10": {name: 10 * size for name, size in _EPINIONS.items()},
    "nightly": {"users": 200_000, "items": 300_000, "ratings": 3_000_000, "links": 2_000_000},
    "flixster": {"users": 787_213, "raters": 147_612, "items": 48_794, "ratings": 8_200_000, "links": 11_800_000},
}
_JOBS = ("train", "predict", "recommend", "evaluate", "python")


def define(values: flags.FlagValues) -> None:
    """The flags."""
    flags.DEFINE_list("shapes", "filmtrust,epinions,epinions_x10", f"Any of {', '.join(SHAPES)}.", flag_values=values)
    flags.DEFINE_list("models", list(MODELS), "The models.", flag_values=values)
    flags.DEFINE_list(
        "jobs", list(_JOBS), "Commands to time; python times each call in one process.", flag_values=values
    )
    flags.DEFINE_integer("rank", 10, "The rank of the models trained by steps.", flag_values=values)
    flags.DEFINE_integer("list_users", None, "How many users get lists. By default, all.", flag_values=values)
    flags.DEFINE_float("tail", 1.3, "The generator's spread of degrees; higher makes larger hubs.", flag_values=values)
    flags.DEFINE_integer("communities", 30, "The generator's communities.", flag_values=values)
    flags.DEFINE_integer("seed", 7, "The generator's seed.", flag_values=values)
    flags.DEFINE_string("child", None, "Internal: what this process does, as JSON.", flag_values=values)


def _config(name: str, rank: int) -> Any:
    config = config_class(name)().at_start()
    return config.replace(steps=40, rank=rank) if "steps" in config.hparams else config


def _generate(folder: Path, shape: str, values: flags.FlagValues) -> None:
    """Writes all but 2% of the ratings for training."""
    data = trustjax.synthetic_data(**SHAPES[shape], tail=values.tail, communities=values.communities, seed=values.seed)
    names, links = data.users.names, data.graph.tocoo()
    split = trustjax.random_split(data, 0.02)
    for file, part in (("train", split.train), ("test", split.test)):
        columns = {"user": names.take(part.user), "item": data.items.names.take(part.item), "rating": part.rating}
        trustjax.write_table(pa.table(columns), folder / f"{file}.csv")
    trustjax.write_table(
        pa.table({"truster": names.take(links.row), "trustee": names.take(links.col)}), folder / "trust.csv"
    )
    chosen = np.random.default_rng(0).permutation(len(names))[: values.list_users]
    trustjax.write_table(pa.table({"user": names.take(chosen)}), folder / "users.csv")


def _python(folder: Path, name: str, values: flags.FlagValues) -> None:
    seconds = {}

    def timed(job: str, call: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = call()
        seconds[job] = round(time.perf_counter() - start, 3)
        return result

    data = timed("read", lambda: trustjax.load_data(folder / "train.csv", folder / "trust.csv"))
    model = timed("fit", lambda: trustjax.fit(_config(name, values.rank), data))
    timed("save", lambda: model.save(folder / "python.trustjax"))
    model, test = (
        timed("load", lambda: trustjax.load(folder / "python.trustjax")),
        trustjax.load_test(folder / "test.csv"),
    )
    timed("predict", lambda: model.predict(test.users.names.take(test.user), test.items.names.take(test.item)))
    users = (folder / "users.csv").read_text().split()[1:]
    timed("recommend", lambda: model.recommend(users))
    model.recommend(users[0])
    timed("20 single lists", lambda: [model.recommend(user) for user in users[:20]])
    print(json.dumps(seconds))


def _rmse(folder: Path) -> str:
    from pyarrow import csv

    errors = (
        csv.read_csv(folder / "predicted.csv")["prediction"].to_numpy()
        - csv.read_csv(folder / "test.csv")["rating"].to_numpy()
    )
    return f"rmse {np.sqrt(np.mean(errors**2)):.4f}"


def act(values: flags.FlagValues) -> None:
    """Prints a line for each shape, model and job."""
    if values.child:
        task, folder, name = json.loads(values.child)
        {"generate": _generate, "python": _python}[task](Path(folder), name, values)
        return
    for shape in values.shapes:
        require_choice("shape", shape, SHAPES)
        with tempfile.TemporaryDirectory() as at:
            measure([*sys.argv, f"--child={json.dumps(['generate', at, shape])}"])
            data, saved = [f"--ratings={at}/train.csv", f"--trust={at}/trust.csv"], f"--model_file={at}/model"
            for name in values.models:
                given = ",".join(f"{name}.{key}={value}" for key, value in _config(name, values.rank).hparams.items())
                commands = {
                    "train": [
                        *data,
                        f"--model={name}",
                        f"--hparams={given.replace(f'{name}.', '')}",
                        f"--output={at}/model",
                    ],
                    "predict": [saved, f"--pairs={at}/test.csv", f"--output={at}/predicted.csv"],
                    "recommend": [saved, f"--users={at}/users.csv", f"--output={at}/lists.csv"],
                    "evaluate": [
                        *data,
                        f"--test={at}/test.csv",
                        f"--models={name}",
                        f"--hparams={given}",
                        f"--list_users={values.list_users or 10_000}",
                    ],
                }
                for job in values.jobs:
                    require_choice("job", job, _JOBS)
                    in_python = [*sys.argv, f"--child={json.dumps(['python', at, name])}"]
                    done = measure(in_python if job == "python" else ["-m", "trustjax", job, *commands[job]])
                    remark = _rmse(Path(at)) if job == "predict" else done.output.strip() if job == "python" else ""
                    cost = f"{done.seconds:8.1f} s{done.peak_gib:6.2f} GiB"
                    print(f"synthetic {shape:<13}{name:<11}{job:<10}{cost}  {remark}", flush=True)


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
