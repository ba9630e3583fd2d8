"""Scores trustblend on validation ratings with each of its parts taken away.

The ratings come from the training side of the first of five folds, so that choices made here never see its test side.
"""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from absl import flags

import trustjax
from trustjax.cli import flags as shared_flags
from trustjax.cli.inputs import read_data
from trustjax.cli.main import run
from trustjax.evaluation import protocol
from trustjax.evaluation.text_tables import as_text_table
from trustjax.models.blend import walks
from trustjax.models.blend.learning import Examples, learn_network, take_up_loss
from trustjax.models.blend.levels import Levels
from trustjax.models.blend.network import Network
from trustjax.models.blend.posterior import find_circles
from trustjax.models.model import Model
from trustjax.training.run import Run

# Columns of `Evidence.describe` and of `Walker.describe`.
_RATING_PARTS = {
    "opinions weighted by likeness": range(3, 10),
    "trustees' and trusters' opinions": range(10, 14),
    "summaries": range(14, 1000),
}
_LIST_PARTS = {
    "co-rater crowds": (walks.ALIKE, walks.CLOSEST, walks.RARE, walks.AGREEING, walks.ALIKE_NEARBY),
    "trust crowds": (walks.TRUSTEES, walks.TRUSTERS, walks.NEARBY, walks.AGREEING, walks.ALIKE_NEARBY),
    "derived crowds": (walks.CLOSEST, walks.RARE, walks.AGREEING, walks.ALIKE_NEARBY),
}


def _blind(learn: Callable[[Examples], Network], examples: Examples, columns: Sequence[int]) -> Network:
    """A network that never sees some columns."""
    hidden = np.isin(np.arange(examples.features.shape[1]), columns)
    network = learn(examples._replace(features=examples.features * ~hidden))
    return dataclasses.replace(network, spread=np.where(hidden, np.inf, network.spread))


def act(values: flags.FlagValues) -> None:
    """Prints a row for each variant."""
    split = trustjax.random_split(trustjax.k_folds(read_data(values))[0].train, seed=values.seed)
    data, config, fold = split.train, trustjax.TrustBlend(), protocol.describe_fold(split, 10_000, 0)
    whole = trustjax.fit(config, data)
    scorer: Any = whole.scorer
    variants = {
        "whole": whole,
        "no factors": trustjax.fit(config.replace(rank=0), data),
        "no trust": trustjax.fit(config, data.with_trust(None)),
    }

    def changed(**networks: Any) -> Model:
        return dataclasses.replace(whole, scorer=dataclasses.replace(scorer, **networks))

    levels = Levels.of(data.rating)
    rated, listed = (
        config.rating_examples(data, find_circles(data, 0), levels, Run()),
        config.list_examples(data, Run()),
    )

    def rater(examples: Examples, epochs: int = config.epochs) -> Network:
        return config.replace(epochs=epochs).learn_rater(examples, scorer.posterior.standardise(levels.values), Run())[
            0
        ]

    def ranker(examples: Examples, epochs: int = config.epochs) -> Network:
        return learn_network(take_up_loss, examples, {}, epochs, Run())[0]

    variants["no networks"] = changed(rater=rater(rated, 0), ranker=ranker(listed, 0))
    variants |= {f"no {name}": changed(rater=_blind(rater, rated, part)) for name, part in _RATING_PARTS.items()}
    variants |= {f"no {name}": changed(ranker=_blind(ranker, listed, part)) for name, part in _LIST_PARTS.items()}

    outcomes = {name: [protocol.score(model, fold, top=10)] for name, model in variants.items()}
    rows = trustjax.Evaluation([fold], outcomes, 10).table().to_pylist()
    cold = {row["model"]: row for row in rows if row["view"] == "cold users"}
    table = [
        {"variant": row["model"], **{key: row[key] for key in ("rmse", "log_loss", "ndcg")}}
        | {f"cold_{key}": cold.get(row["model"], {}).get(key) for key in ("rmse", "ndcg")}
        for row in rows
        if row["view"] == "all"
    ]
    print(as_text_table(pa.Table.from_pylist(table)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, shared_flags.data, act, sys.argv[1:])
