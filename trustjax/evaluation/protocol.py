"""Fitting models on splits and scoring them on what was held out."""

import dataclasses
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trustjax.data.arrays import pair_keys, pair_matrix, rows_or_empty, take_known
from trustjax.data.dataset import COLD_BELOW, Dataset
from trustjax.data.readers import read_predictions
from trustjax.data.splits import Split, k_folds
from trustjax.data.tables import Source
from trustjax.errors import require
from trustjax.evaluation import metrics
from trustjax.evaluation.outcomes import Evaluation, Fold, Outcome
from trustjax.models.config import Config
from trustjax.models.fitting import fit, usable_data
from trustjax.models.model import Model
from trustjax.models.registry import as_config
from trustjax.models.scorer import Distributes

Models = Config | str | Sequence[Config | str] | Mapping[str, Config | str]
Splits = Dataset | Split | Sequence[Split]


def evaluate(
    models: Models,
    splits: Splits,
    *,
    top: int = 10,
    list_users: int = 10_000,
    outside: Mapping[str, Source] | None = None,
    seed: int = 0,
    seeds: int = 1,
    **options: Any,
) -> Evaluation:
    """Fits each model, and `bias`, on each split's training side and scores every test rating.

    Args:
        models: Configs or names, or a mapping from labels to them.
        splits: Splits from `k_folds`, `random_split`, `time_split` or `given_split`. A data set means five folds.
        top: The length of the scored lists; 0 scores none.
        list_users: The most users of each fold whose lists are scored, drawn from those with a relevant item.
        outside: Tables of user, item and prediction from other programs, by label. Each pair must have been
            predicted without its fold. A missing pair gets the value of `bias` and counts against coverage.
        seed, seeds: Each fit is repeated with `seeds` seeds, from `seed` up.
        **options: For `fit`, such as `progress`.
    """
    require(top >= 0 and list_users >= 1 and seeds >= 1, "top must be at least 0, and list_users and seeds at least 1")
    configs = labelled(models)
    configs.setdefault("bias", as_config("bias"))
    folds = [describe_fold(split, list_users if top else 0, seed) for split in as_splits(splits, seed)]
    for config in configs.values():
        usable_data(config, folds[0].split.train)  # fails before any long fit
    given = {label: read_predictions(source) for label, source in (outside or {}).items()}
    require(not given.keys() & configs.keys(), "outside predictions need labels that no model has")

    outcomes: dict[str, list[Outcome]] = {label: [] for label in configs}
    for label, config in configs.items():
        for each_seed in range(seed, seed + seeds):
            for number, fold in enumerate(folds):
                outcomes[label].append(outcome := fit_and_score(config, fold, number, each_seed, top=top, **options))
                if options.get("progress"):
                    print(f"{label}, fold {number + 1} of {len(folds)}: {outcome.fit_seconds:.1f} s", file=sys.stderr)
    for label, predictions in given.items():
        outcomes[label] = [_match(predictions, folds[each.fold], each) for each in outcomes["bias"]]
        require(any(each.covered.any() for each in outcomes[label]), f"the predictions of {label} match no test pair")
    return Evaluation(folds, outcomes, top)


def labelled(models: Models) -> dict[str, Config]:
    """Configs by label, which is the model's name unless given."""
    if isinstance(models, Mapping):
        return {label: as_config(model) for label, model in models.items()}
    configs = [as_config(model) for model in ([models] if isinstance(models, str | Config) else models)]
    require(len({config.name for config in configs}) == len(configs), "a model is named twice; label each in a dict")
    return {config.name: config for config in configs}


def as_splits(splits: Splits, seed: int) -> Sequence[Split]:
    """A list of splits."""
    if isinstance(splits, Dataset):
        return k_folds(splits, seed=seed)
    return [splits] if isinstance(splits, Split) else splits


def describe_fold(split: Split, most_lists: int, seed: int) -> Fold:
    """Counts what training knows about each test rating, and draws the users whose lists are scored."""
    train, test = split.train, split.test
    users, items = test.rows_in(train)
    with_relevant = np.unique(test.user[test.rating >= train.liked_from])
    listed = np.sort(np.random.default_rng(seed).permutation(with_relevant)[:most_lists])
    cold = take_known(train.user_counts, train.users.find(test.users.names)[listed]) < COLD_BELOW
    counts = take_known(train.user_counts, users), take_known(train.item_counts, items)
    return Fold(split, *counts, take_known(np.diff(train.graph.indptr), users), listed, cold)


def fit_and_score(config: Config, fold: Fold, number: int, seed: int, *, top: int, **options: Any) -> Outcome:
    """One model on one fold."""
    start = time.perf_counter()
    model = fit(config, fold.split.train, seed=seed, **options)
    seconds = time.perf_counter() - start
    return dataclasses.replace(score(model, fold, top=top), fold=number, seed=seed, fit_seconds=seconds)


def score(model: Model, fold: Fold, *, top: int) -> Outcome:
    """A fitted model's predictions and list scores on a fold."""
    data, test, scorer = model.data, fold.split.test, model.rater
    users, items = test.rows_in(data)
    if isinstance(scorer, Distributes):
        distribution = scorer.distribution(data, users, items)
        outcome = Outcome(distribution.mean, np.ones(len(test), bool), distribution)
    else:
        outcome = Outcome(*scorer.predict(data, users, items))
    lists = {}
    if len(fold.list_users):
        rows, everything = data.users.find(test.users.names)[fold.list_users], np.arange(len(data.items))
        best = model.ranker.top(data, rows, min(top, len(everything)), everything, rows_or_empty(data.seen, rows))
        lists = score_lists(best.items, fold, top)
    return dataclasses.replace(outcome, lists=lists, hparams=model.hparams, curve=model.curve, phases=model.seconds)


def score_lists(lists: np.ndarray, fold: Fold, top: int) -> dict[str, np.ndarray]:
    """The scores of lists of training rows, one for each of the fold's `list_users`."""
    train, test = fold.split.train, fold.split.test
    liked = test.rating >= train.liked_from
    relevant = pair_matrix(test.user[liked], test.rows_in(train)[1][liked], (len(test.users), len(train.items)))
    return metrics.list_scores(lists, relevant[fold.list_users], np.bincount(test.user[liked])[fold.list_users], top)


def _match(predictions: Dataset, fold: Fold, bias: Outcome) -> Outcome:
    keys, wanted = pair_keys(predictions.user, predictions.item), pair_keys(*fold.split.test.rows_in(predictions))
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    covered = keys[at] == wanted
    return Outcome(np.where(covered, predictions.rating[at], bias.prediction), covered, fold=bias.fold, seed=bias.seed)
