"""RecTools' SASRec, for next_item.py, which runs this in an environment without trustjax.

Usage: rectools_sasrec.py FOLDER MOST_EPOCHS OPTIONS_AS_JSON. It trains until `valid` stops gaining, and prints as JSON
each epoch's seconds, the best epoch, and that epoch's recall and NDCG on `valid` and `test`. Scoring is not timed.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

_TOP, _PATIENCE = 10, 5


def _read(folder: str, part: str) -> Any:
    rows = pd.read_csv(f"{folder}/{part}.csv.gz").rename(columns={"user": "user_id", "item": "item_id"})
    return rows.assign(weight=1.0, datetime=pd.to_datetime(rows.pop("time"), unit="s"))


def _scores(model: Any, known: Any, tested: Any) -> list[float]:
    """Each tested user has one item."""
    lists = model.recommend(tested["user_id"].unique(), known, _TOP, filter_viewed=True)
    ranks = lists.merge(tested, on=["user_id", "item_id"])["rank"].to_numpy()
    return [len(ranks) / len(tested), float(np.sum(1 / np.log2(ranks + 1))) / len(tested)]


def main(folder: str, most_epochs: str, options: str) -> None:
    train, valid, test = (_read(folder, part) for part in ("train", "valid", "test"))
    trained, with_valid = Dataset.construct(train), Dataset.construct(pd.concat([train, valid]))
    torch.manual_seed(0)
    model, seconds = SASRecModel(**json.loads(options)), []
    best: dict[str, Any] = {"best_epoch": 0, "valid": [0.0, -1.0]}
    for epoch in range(1, int(most_epochs) + 1):
        start = time.perf_counter()
        model.fit_partial(trained, min_epochs=1, max_epochs=1)
        seconds.append(time.perf_counter() - start)
        found = _scores(model, trained, valid)
        print(f"epoch {epoch}: {seconds[-1]:.1f} s, NDCG on valid {found[1]:.4f}", file=sys.stderr, flush=True)
        if found[1] > best["valid"][1]:
            best = {"best_epoch": epoch, "valid": found, "test": _scores(model, with_valid, test)}
        if epoch - best["best_epoch"] >= _PATIENCE:
            break
    print(json.dumps(best | {"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
