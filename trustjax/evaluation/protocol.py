"""Fitting models on splits and scoring them on what was held out."""

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.events import Links
from trustjax.data.readers import Source
from trustjax.data.splits import Split, k_folds
from trustjax.errors import notice, require, require_choice
from trustjax.evaluation.folds import Fold, describe_fold
from trustjax.evaluation.outcomes import Evaluation, Outcome, lengths
from trustjax.evaluation.outside import outside_outcomes, read_beside
from trustjax.evaluation.summary import NO_GRAPH, REWIRED
from trustjax.fitting import fit, usable_data
from trustjax.graph.rewiring import rewired_links
from trustjax.recipes.config import Config
from trustjax.registry import as_config
from trustjax.serving.model import Model

Models = Config | str | Sequence[Config | str] | Mapping[str, Config | str]
Splits = Dataset | Split | Sequence[Split]


def evaluate(
    models: Models,
    splits: Splits,
    *,
    task: str | None = None,
    top: int | Sequence[int] = 10,
    list_users: int | None = 10_000,
    validation: Dataset | None = None,
    ignore_time: bool = False,
    outside: Mapping[str, Source] | None = None,
    baseline: str | None = None,
    controls: bool = False,
    seed: int = 0,
    seeds: int = 1,
    **options: Any,
) -> Evaluation:
    """Fits each model on each split's training side, and scores every test rating and the test users' lists.

    `bias` is added where ratings are scored, and `popular` where only lists are. Lists scored by time add `trending`.

    Args:
        models: Configs or names, or a mapping from labels to them.
        splits: From `k_folds`, `random_split`, `time_split`, `time_splits` or `given_split`. Data means five folds.
        task: What the models learn, for those that can. With "lists", no rating is scored.
        top: The length of the scored lists, or several lengths; 0 scores none.
        list_users: The most users of each fold whose lists are scored, or None for all that have a relevant item.
        validation: Pairs to tune and stop on. Those that a fold tests, or that come after its cut, are left out.
        ignore_time: Whether the models learn as if nothing had a time. The added `trending` still sees the times.
        outside: Other programs' results by label: tables of user, item and prediction, or for lists of user, rank
            and item or of user, item and score. A missing rating gets the value of `bias` and counts against
            coverage, and a missing list scores 0. Lists for several folds need the column `fold`, from 1.
        baseline: The label that differences are taken from, in place of the added model's.
        controls: Whether models that read trust are also fitted on a rewired graph and on none. See `trust_check`.
        seed, seeds: Each fit is repeated with `seeds` seeds, from `seed` up.
        **options: For `fit`, such as `anchors` and `progress`.
    """
    require(np.size(top) and np.min(top) >= 0, "top must be at least 0")
    require((list_users is None or list_users >= 1) and seeds >= 1, "list_users and seeds must be at least 1")
    configs, splits, length = _for_task(labelled(models), task), as_splits(splits, seed), max(lengths(top), default=0)
    require(len(splits), "there is no split to evaluate on")
    given = {label: read_beside(source, splits) for label, source in (outside or {}).items()}
    for config in configs.values():
        for split in splits:
            usable_data(config, split.train)  # fails before any long fit

    rates = any(config.task_for(splits[0].train) != "lists" for config in configs.values())
    rates = rates or any(each.kind == "prediction" for each in given.values())
    rates = rates and task != "lists" and all(split.train.has_ratings for split in splits)
    folds = [describe_fold(split, list_users if length else 0, seed, ratings=rates) for split in splits]
    rates, lists = any(len(fold.rated) for fold in folds), any(len(fold.list_users) for fold in folds)
    require(rates or length, "there is nothing to score: no rating is predicted and tested, and top is 0")
    require(
        rates or lists, "there is nothing to score: no rating is predicted and tested, and no test pair is relevant"
    )

    added = ["bias" if rates else "popular", *(["trending"] if lists and splits[0].cut is not None else [])]
    timed = {"trending"} - configs.keys()
    for name in added:
        configs.setdefault(name, as_config(name).replace(task="ratings" if name == "bias" else "lists"))
    require(not given.keys() & configs.keys(), "outside results need labels that no model has")
    baseline = baseline or added[0]
    require(baseline in configs | given, f"--baseline={baseline} is not among the models")
    others = {label: outside_outcomes(each, folds, length) for label, each in given.items()}
    validations = [_validation_for(split, validation) for split in splits]
    variants = _controls(configs, splits[0].train) if controls else {}

    outcomes: dict[str, list[Outcome]] = {
        each: [] for label in configs for each in (label, *variants.get(label, {}).values())
    }
    require(len(outcomes) == len(configs) + 2 * len(variants), "a model has the label of another's control")
    for number, fold in enumerate(folds):
        for control, train in _graphs(fold.split.train, controls, seed):
            for label in variants if control else configs:
                shown = variants[label][control] if control else label
                own = {"validation": validations[number], "ignore_time": ignore_time and label not in timed, **options}
                if control == NO_GRAPH:  # anchors could vouch for nobody, and most of the data would be set aside
                    own.pop("anchors", None)
                for each_seed in range(seed, seed + seeds):
                    outcome = fit_and_score(configs[label], fold, number, each_seed, top=length, train=train, **own)
                    outcomes[shown].append(outcome)
                    if options.get("progress"):
                        notice(f"{shown}, fold {number + 1} of {len(folds)}: {outcome.fit_seconds:.1f} s")
    for label, found in others.items():
        outcomes[label] = [_like(found[each.fold], each) for each in outcomes[added[0]]]
    remarks = _remarks(configs, splits[0].train) if lists else []
    return Evaluation(folds, outcomes, top, baseline, variants, remarks)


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


def _for_task(configs: dict[str, Config], task: str | None) -> dict[str, Config]:
    """A model that cannot learn the task keeps its own, so that it can stand beside those that can."""
    if task is None:
        return configs
    require_choice("task", task, ("ratings", "lists", "both"))
    able = {label: config.replace(task=task) for label, config in configs.items() if task in config.tasks}
    require(able or not configs, f"none of the models learns {task}")
    return configs | able


def _validation_for(split: Split, validation: Dataset | None) -> Dataset | None:
    if validation is None:
        return None
    rest = (validation if split.cut is None else validation.before(split.cut)).without(split.test)
    require(
        len(rest), "every validation pair is also tested, or comes after the cut; a model must not be tuned on those"
    )
    return rest


def _controls(configs: dict[str, Config], train: Dataset) -> dict[str, dict[str, str]]:
    social = [label for label, config in configs.items() if config.needs_trust or config.reads_trust]
    require(train.trust is not None, "the trust check needs a trust file; give --trust")
    require(social, "the trust check needs a model that reads trust, such as trustblend")
    return {label: {control: f"{label} ({control})" for control in (REWIRED, NO_GRAPH)} for label in social}


def _graphs(train: Dataset, controls: bool, seed: int) -> Iterator[tuple[str | None, Dataset]]:
    """Only the training side's links are rewired, so none from after a cut can reach a control."""
    yield None, train
    if controls:
        yield REWIRED, dataclasses.replace(train, links=rewired_links(train, seed))
        yield NO_GRAPH, dataclasses.replace(train, links=Links.of([], []))


def _like(outside: Outcome, baseline: Outcome) -> Outcome:
    """An outside result as one of the baseline's runs, whose predictions fill its gaps."""
    if outside.prediction is not None and baseline.prediction is not None:
        filled = np.where(np.isnan(outside.prediction), baseline.prediction, outside.prediction)
        outside = dataclasses.replace(outside, prediction=filled)
    return dataclasses.replace(outside, fold=baseline.fold, seed=baseline.seed)


def _remarks(configs: dict[str, Config], train: Dataset) -> list[str]:
    raters = [
        label for label, config in configs.items() if config.task_for(train) == "ratings" and config.name != "popular"
    ]
    return [f"Tuned for ratings, and not for lists: {', '.join(raters)}."] if raters else []


def fit_and_score(
    config: Config, fold: Fold, number: int, seed: int, *, top: int, train: Dataset | None = None, **options: Any
) -> Outcome:
    """One model on one fold, or on `train` in place of the fold's training side."""
    start = time.perf_counter()
    model = fit(config, fold.split.train if train is None else train, seed=seed, **options)
    seconds = time.perf_counter() - start
    return dataclasses.replace(score(model, fold, top=top), fold=number, seed=seed, fit_seconds=seconds)


def score(model: Model, fold: Fold, *, top: int) -> Outcome:
    """A fitted model's predictions on a fold, and its lists of at most `top` items."""
    found = dict[str, Any]()
    if len(rated := fold.rated) and model.fitted.rater is not None:
        prediction, _ = model.rate(rated.users.names.take(rated.user), rated.items.names.take(rated.item))
        found = dict(zip(("prediction", "covered", "distribution"), prediction, strict=True))
    if top and len(fold.list_users):
        found["lists"] = model.lists(fold.split.test.users.names.take(fold.list_users), top).items
    return Outcome(**found, hparams=model.hparams, curve=model.curve, metric=model.metric, phases=model.seconds)
