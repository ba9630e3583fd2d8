"""The next item: `trustblend` and our `sasrec` beside RecTools' SASRec, by the papers' protocol.

    python experiments/next_item.py FOLDER                        # our two models
    python experiments/next_item.py FOLDER sasrec:steps=5000 --part=valid
    python experiments/next_item.py FOLDER --rectools=PYTHON      # and RecTools' SASRec, until it stops gaining
    python experiments/next_item.py FOLDER --rectools=PYTHON --epoch   # an epoch of both, at equal sizes and loss

FOLDER holds train, valid and test as .csv.gz, where `test` is each user's last item and `valid` the one before. Models
learn from `train`. For the test, each user's `valid` item is input for that user alone. All items are ranked.

RecTools needs NumPy 1, so PYTHON is that of another environment, which has `rectools[torch]`.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import Stopwatch

import trustjax
from trustjax.data.ids import UNKNOWN, as_ids
from trustjax.data.loading import load_activity
from trustjax.data.readers import DEFAULT_OPTIONS
from trustjax.recipes.tasks import list_scores, validation_users
from trustjax.registry import config_class

TOP = 10
GIVEN: dict[str, dict[str, Any]] = {"sasrec": {"dropout": 0.6, "steps": 2000}}  # from trials on the `valid` parts
# Recall@10 and NDCG@10 of SASRec with a sampled softmax, by eSASRec's authors: reported, not checked.
REPORTED = {"beauty": (0.0921, 0.0531), "sports": (0.0569, 0.0314)}
_USERS_IN_A_BATCH = 128  # RecTools' default


def scores(model: trustjax.Model, folder: Path, part: str) -> tuple[float, float]:
    """Recall and NDCG over every user of `valid` or `test`."""
    data = model.fitted.data
    valid = trustjax.load_test(interactions=folder / "valid.csv.gz")
    if part == "test" and not valid.also_in(data).all():
        rows = pyarrow.csv.read_csv(folder / "valid.csv.gz")
        rows = rows.filter(pa.array(data.items.find(as_ids(rows["item"])) != UNKNOWN))
        model = model.beside(load_activity(data, None, DEFAULT_OPTIONS, interactions=rows))
    tested = trustjax.load_test(interactions=folder / f"{part}.csv.gz")
    rows, relevant, totals = validation_users(trustjax.Split(data, tested), len(tested.users))
    found = list_scores(model.lists(data.users.names.take(rows), TOP).items, relevant, totals, TOP)
    return found["recall"].mean(), found["ndcg"].mean()


def rectools(python: str, folder: Path, most_epochs: int) -> dict[str, Any]:
    """What rectools_sasrec.py found, at the sizes of our `sasrec`."""
    ours = trustjax.SASRec(**GIVEN["sasrec"]).at_start()
    sizes = {"n_factors": ours.rank, "n_blocks": ours.blocks, "n_heads": ours.heads, "session_max_len": ours.length}
    options = sizes | {"dropout_rate": ours.dropout, "batch_size": _USERS_IN_A_BATCH, "loss": "softmax"}
    command = [python, str(Path(__file__).with_name("rectools_sasrec.py")), str(folder), str(most_epochs)]
    output = subprocess.run([*command, json.dumps(options)], check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def our_epoch(train: trustjax.Dataset) -> float:
    """The seconds of an epoch under the full softmax, in as many steps as RecTools takes."""
    steps = -(-len(train.users) // _USERS_IN_A_BATCH)
    config = trustjax.SASRec(**GIVEN["sasrec"]).at_start()
    windows = -(-len(train.events.user) // (steps * config.length))
    config = config.replace(negatives=0, batch_size=windows * config.length)
    # The first fit compiles, and the other two differ by two epochs.
    seconds = [trustjax.fit(config.replace(steps=count * steps), train).seconds["training"] for count in (1, 1, 3)]
    return (seconds[2] - seconds[1]) / 2


def print_table(folder: Path, train: trustjax.Dataset, labels: list[str], part: str, python: str | None) -> None:
    """Prints a row of Markdown as soon as each model is done."""
    print(f"| model | recall@{TOP} | NDCG@{TOP} | fit, s |\n|---|---|---|---|")
    seconds = {}
    for label in labels:
        name, _, text = label.partition(":")
        hparams = GIVEN.get(name, {}) | dict(pair.split("=") for pair in text.split(",") if pair)
        with Stopwatch() as fit:
            model = trustjax.fit(config_class(name).create(task="lists", **hparams), train)
        (recall, ndcg), seconds[label] = scores(model, folder, part), fit.seconds
        print(f"| {label} | {recall:.4f} | {ndcg:.4f} | {fit.seconds:.1f} |", flush=True)
    if part == "test" and (reported := REPORTED.get(folder.resolve().name)):
        print(f"| SASRec, as reported | {reported[0]:.4f} | {reported[1]:.4f} | |")
    if python:
        peer = rectools(python, folder, 300)
        (recall, ndcg), theirs = peer[part], sum(peer["seconds"][: peer["best_epoch"]])
        print(
            f"| RecTools' SASRec, to its best epoch, {peer['best_epoch']} | {recall:.4f} | {ndcg:.4f} | {theirs:.1f} |"
        )
        print(*(f"\n{label} is {theirs / ours:.1f} times as fast" for label, ours in seconds.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=["trustblend", "sasrec"], help="each perhaps with :key=value,...")
    parser.add_argument("--part", choices=("test", "valid"), default="test", help="use valid to choose settings")
    parser.add_argument("--attributes", action="store_true", help="use the catalogue in FOLDER/items.csv.gz")
    parser.add_argument("--with_valid", action="store_true", help="train on `valid` too, as a product would")
    parser.add_argument("--rectools", metavar="PYTHON", help="the Python of an environment that has RecTools")
    parser.add_argument("--epoch", action="store_true", help="time an epoch of sasrec instead")
    flags = parser.parse_intermixed_args()
    parts = [pyarrow.csv.read_csv(flags.folder / f"{name}.csv.gz") for name in ("train", "valid")]
    catalogue = flags.folder / "items.csv.gz" if flags.attributes else None
    train = trustjax.load_data(interactions=pa.concat_tables(parts[: 1 + flags.with_valid]), item_attributes=catalogue)
    if not flags.epoch:
        print_table(flags.folder, train, flags.models, flags.part, flags.rectools)
        return
    print(f"an epoch of sasrec: {(ours := our_epoch(train)):.1f} s", flush=True)
    if flags.rectools:
        theirs = np.min(rectools(flags.rectools, flags.folder, 2)["seconds"])
        print(f"an epoch of RecTools' SASRec: {theirs:.1f} s ({theirs / ours:.1f}×)")


if __name__ == "__main__":
    main()
