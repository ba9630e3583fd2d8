"""Scores trustblend's ratings on validation data with each of the rating model's parts taken away.

The ratings come from the training side of the first of five folds, so that choices made here never see its test side.
If they have times, the newest fifth is left alone instead, and the newest fifth of the rest is scored.
"""

import fnmatch
import sys
from typing import Any

import numpy as np
import pyarrow as pa
from absl import flags

import trustjax
from trustjax.cli import flags as shared_flags
from trustjax.cli.inputs import read_data
from trustjax.cli.main import run
from trustjax.data.arrays import take_known
from trustjax.data.dataset import COLD_BELOW
from trustjax.evaluation.text_tables import as_text_table
from trustjax.training.run import Run
from trustjax.trustblend.network import Network
from trustjax.trustblend.rater.examples import Fitter
from trustjax.trustblend.rater.scorer import Rater
from trustjax.trustblend.rater.training import default_sweeps, learn_correction, learn_rater

# Patterns of the names of each part's features.
_PARTS = {
    "summaries of users and items": ("user_*", "item_*"),
    "linked users' residuals": ("trustees_*", "trusters_*", "distrusted_*"),
    "similarity": ("similar*", "nearby_*"),
    "features of time": ("*_age", "*_idle", "*_recent_*", "*_later_*", "*_latest_*"),
}


def act(values: flags.FlagValues) -> None:
    """Prints a row for each variant."""
    whole, config, run = read_data(values), trustjax.TrustBlend(), Run(values.seed)
    if whole.timed:
        data, test, _ = trustjax.time_split(trustjax.time_split(whole).train)
    else:
        data, test, _ = trustjax.random_split(trustjax.k_folds(whole)[0].train, seed=values.seed)
    test = test.rated
    users, items = test.rows_in(data)
    cold = take_known(data.rated.user_counts, users) < COLD_BELOW
    options: dict[str, Any] = {"rank": config.rank, "sweeps": default_sweeps(data), "folds": config.folds}

    def scored(without: str, rater: Rater, data: trustjax.Dataset = data) -> dict[str, Any]:
        squares = (rater.predict(data.profiles(np.r_[: len(data.users), -1]), users, items).rating - test.rating) ** 2
        cold_rmse = squares[cold].mean() ** 0.5 if cold.any() else None
        return {"without": without, "rmse": squares.mean() ** 0.5, "cold_rmse": cold_rmse}

    def refitted(without: str, data: trustjax.Dataset, **changes: Any) -> dict[str, Any]:
        return scored(without, learn_rater(data, run, **options | changes, epochs=config.epochs)[0], data)

    fitter = Fitter(data, run, **options)
    examples = fitter.examples(run)
    rows = [scored("the network", Rater(data, fitter.describer, Network.zero(len(fitter.levels.values))))]
    for part, patterns in {"nothing": (), **_PARTS}.items():
        dropped = {name for pattern in patterns for name in fnmatch.filter(examples.features, pattern)}
        if dropped or not patterns:
            kept = {name: column for name, column in examples.features.items() if name not in dropped}
            network, _ = learn_correction(examples._replace(features=kept), None, fitter, config.epochs, run)
            rows.append(scored(part, Rater(data, fitter.describer, network)))
    rows += [refitted("factors", data, rank=0), refitted("trust", data.with_trust(None))]
    if data.timed:
        rows.append(refitted("times", data.without_times()))
    print(as_text_table(pa.Table.from_pylist(sorted(rows, key=lambda row: row["without"] != "nothing"))))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, shared_flags.data, act, sys.argv[1:])
