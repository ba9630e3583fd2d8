"""Scores trustblend's ratings on validation data with each of the rating model's parts taken away.

The ratings come from the training side of the first of five folds, so that choices made here never see its test side.
If they have times, the newest fifth is left alone instead, and the newest fifth of the rest is scored.
"""

import dataclasses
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
from trustjax.trustblend.rater.examples import Fitter
from trustjax.trustblend.rater.training import default_sweeps, learn_correction, probabilities

# Patterns of the names of each part's features.
_PARTS = {
    "nothing": (),
    "the network": ("*",),
    "habits": ("*_use_of_level_*",),
    "own items and raters": ("user_items_*", "user_rare_items_*", "item_raters_*"),
    "similar items and users": ("similar_*",),
    "linked users' residuals": ("trustees_*", "trusters_*", "nearby_*"),
    "recent ratings": ("*_recent_*", "*_latest_*"),
    "features of attributes": ("same_*", "wished_*", "unrated_bias"),
}


def define(values: flags.FlagValues) -> None:
    """The flags."""
    shared_flags.data(values)
    flags.DEFINE_integer("networks", 3, "How many networks each score is the mean of.", 1, flag_values=values)


def _rows(data: trustjax.Dataset, test: trustjax.Dataset, parts: dict, values: Any, **changes: int) -> list[dict]:
    """Fits the factors once, and then networks that lack each part's features."""
    config, cold = trustjax.TrustBlend(), take_known(data.rated.user_counts, test.rows_in(data)[0]) < COLD_BELOW
    options = {"rank": config.rank, "sweeps": default_sweeps(data), "folds": config.folds} | changes
    fitter = Fitter(data, Run(values.seed), **options)
    examples, tested, rows = fitter.examples(Run(values.seed)), fitter.examples_of(test), []
    for part, patterns in parts.items():
        dropped = {name for pattern in patterns for name in fnmatch.filter(examples.features, pattern)}
        if patterns and not dropped:
            continue
        kept = examples._replace(
            features={name: each for name, each in examples.features.items() if name not in dropped}
        )
        epochs = config.epochs if kept.features else 0
        runs = [Run(values.seed + number) for number in range(values.networks)]
        shares = np.array(
            [probabilities(learn_correction(kept, None, fitter, epochs, each)[0], tested) for each in runs]
        )
        squares = np.mean((shares @ fitter.levels.values - test.rating) ** 2, axis=0)
        scores = {"rmse": squares.mean() ** 0.5, "cold_rmse": squares[cold].mean() ** 0.5 if cold.any() else None}
        rows.append({"without": part, **scores, "log_loss": -(tested.targets.shares * np.log(shares)).sum(2).mean()})
    return rows


def act(values: flags.FlagValues) -> None:
    """Prints a row for each variant."""
    whole = read_data(values)
    if whole.timed:
        data, test, _ = trustjax.time_split(trustjax.time_split(whole).train)
    else:
        data, test, _ = trustjax.random_split(trustjax.k_folds(whole)[0].train, seed=values.seed)
    test = test.rated
    rows = _rows(data, test, _PARTS, values) + _rows(data, test, {"factors": ()}, values, rank=0)
    if data.links is not None:
        rows += _rows(data.with_trust(None), test, {"links": ()}, values)
    if data.timed:
        rows += _rows(data.without_times(), test, {"times": ()}, values)
    if data.item_attributes or data.user_attributes:
        plain = dataclasses.replace(data, item_attributes=None, user_attributes=None)
        rows += _rows(plain, test, {"attributes": ()}, values)
    print(as_text_table(pa.Table.from_pylist(rows)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
