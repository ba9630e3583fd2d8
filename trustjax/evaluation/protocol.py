"""Fitting models on splits and scoring them on what was held out."""

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trustjax.baselines.lists.content import has_tokens
from trustjax.data.arrays import take_known
from trustjax.data.dataset import Dataset, require_data
from trustjax.data.ids import UNKNOWN
from trustjax.data.readers import Source
from trustjax.data.splits import Split
from trustjax.errors import notice, require, require_count
from trustjax.evaluation import arguments, gate
from trustjax.evaluation import controls as control_fits
from trustjax.evaluation.arguments import Contender, Models, Splits, of_type
from trustjax.evaluation.folds import Fold, describe_fold
from trustjax.evaluation.outcomes import Evaluation, Outcome
from trustjax.evaluation.outside import like_run, outside_outcomes, read_beside
from trustjax.fitting import fit, usable_data
from trustjax.recipes.config import Config
from trustjax.registry import MODELS, as_config
from trustjax.serving.model import Model
from trustjax.serving.shelves import Conditions, parse
from trustjax.serving.variety import caps_of


def evaluate(
    models: Models,
    splits: Splits,
    *,
    task: str | None = None,
    top: int | Sequence[int] = 10,
    list_users: int | None = 10_000,
    repeats: bool = False,
    diversity: float | Sequence[float] = 0.0,
    at_most: Conditions | None = None,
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
    With a catalogue, lists scored by time, on new items or for new users add `content`.

    Args:
        models: Configs, names or fitted models, or a mapping from labels to them. Test pairs that a fitted model was
            trained on are left out for all models.
        splits: From a function such as `k_folds` or `time_split`. Data means five folds or, if every model is fitted
            already, the test data. Then nothing is added, and the baseline is by default the last model.
        task: What the models learn, for those that can. With "lists", no rating is scored.
        top: The length of the scored lists, or several lengths; 0 scores none.
        list_users: The most users of each fold whose lists are scored, or None for all that have a relevant item.
        repeats: Whether lists may hold a user's own items. Splits must have been made with it.
        diversity, at_most: As for `Model.recommend`. Of several values of `diversity`, the first gives the main scores.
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
    require_count("list_users", 1 if list_users is None else list_users, 1)
    require_count("seed", seed, 0)
    require_count("seeds", seeds, 1)
    arguments.check_options(options)
    require(isinstance(outside, Mapping | None), "outside must map labels to files or tables")
    require(isinstance(baseline, str | None), "baseline must be a model's label")
    contenders, length = arguments.labelled(models, task), max(arguments.lengths(top), default=0)
    lists_asked = {"top": length, "diversity": arguments.diversities(diversity), "at_most": at_most}

    # What is tested. All of this fails before any long fit.
    fitted = of_type(contenders, Model)
    repeats = repeats or any(model.fitted.data.repeats for model in fitted.values())
    only_test = isinstance(splits, Dataset) and len(fitted) == len(contenders) > 0
    if only_test:
        baseline = baseline or [*fitted][-1]
        splits = gate.split_for(fitted, baseline, splits, repeats)
    splits = arguments.as_splits(splits, seed, repeats)
    train, given = splits[0].train, {label: read_beside(source, splits) for label, source in (outside or {}).items()}
    for config in of_type(contenders, Config).values():
        usable_data(config, train)
    caps_of(train, parse("at_most", at_most))
    rates = any(_task(each, train) != "lists" for each in contenders.values())
    rates = rates or any(each.kind == "prediction" for each in given.values())
    rates = rates and task != "lists" and all(split.train.has_ratings for split in splits)
    folds = [
        describe_fold(split, list_users if length else 0, seed, ratings=rates, left_out=left_out)
        for split, left_out in (gate.untrained(each, fitted, stands_in=only_test) for each in splits)
    ]
    rates, lists = any(len(fold.rated) for fold in folds), any(len(fold.list_users) for fold in folds)
    cause = "no test pair is relevant" if length else "top is 0"
    require(rates or lists, f"there is nothing to score: no rating is predicted and tested, and {cause}")

    # Who takes part
    usual = {} if only_test else _usual_baselines(splits[0], rates, lists)
    added = [name for name in usual if name not in contenders]
    contenders |= {name: usual[name] for name in added}
    require(not given.keys() & contenders.keys(), "outside results need labels that no model has")
    fallback = next(iter(usual), baseline or "")
    baseline = baseline or fallback
    require(baseline in contenders | given, f"--baseline={baseline} is not among the models")
    others = {label: outside_outcomes(each, folds, length) for label, each in given.items()}
    validations = [_validation_for(split, validation) for split in splits]
    variants = control_fits.labels(of_type(contenders, Config), train) if controls else {}
    labels = [each for label in contenders for each in (label, *variants.get(label, {}).values())]
    require(len(set(labels)) == len(labels), "a model has the label of another's control")

    outcomes: dict[str, list[Outcome]] = {label: [] for label in labels}
    for number, fold in enumerate(folds):
        for label, shown, own in _fits(fold, contenders, variants, seed, options | lists_asked):
            keeps_times = label == "trending" and label in added
            own |= {"validation": validations[number], "ignore_time": ignore_time and not keeps_times}
            for each_seed in range(seed, seed + seeds):
                outcomes[shown].append(fit_and_score(contenders[label], fold, number, each_seed, **own))
                if options.get("progress") and label not in fitted:
                    notice(f"{shown}, fold {number + 1} of {len(folds)}: {outcomes[shown][-1].fit_seconds:.1f} s")
    for label, found in others.items():
        outcomes[label] = [like_run(found[each.fold], each) for each in outcomes[fallback]]
    remarks = _on_variety(arguments.diversities(diversity)[0], at_most) if lists else []
    ours = _ours(contenders, [label for label in (*contenders, *given) if label not in (baseline, *added)])
    raters = [label for label, each in contenders.items() if _task(each, train) == "ratings" and each.name != "popular"]
    return Evaluation(folds, outcomes, top, baseline, variants, remarks, added, ours, raters)


def _task(contender: Contender, train: Dataset) -> str:
    return contender.hparams["task"] if isinstance(contender, Model) else contender.task_for(train)


def _usual_baselines(split: Split, rates: bool, lists: bool) -> dict[str, Config]:
    """The first is the one that differences are taken from."""
    names = ["bias" if rates else "popular"]
    if lists and split.cut is not None:
        names.append("trending")
    if lists and (split.cut is not None or split.new) and has_tokens(split.train):
        names.append("content")
    return {name: as_config(name).replace(task="ratings" if name == "bias" else "lists") for name in names}


def _validation_for(split: Split, validation: Dataset | None) -> Dataset | None:
    if validation is None:
        return None
    require_data(validation, "validation")
    rest = (validation if split.cut is None else validation.before(split.cut)).without(split.test)
    require(
        len(rest), "every validation pair is also tested, or comes after the cut; a model must not be tuned on those"
    )
    return rest


def _fits(
    fold: Fold, labels: Mapping[str, Any], variants: dict[str, dict[str, str]], seed: int, options: dict[str, Any]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each fit on a fold: its model's label, its own label, and its options."""
    for label in labels:
        yield label, label, dict(options)
    for control, train in control_fits.graphs(fold.split.train, seed) if variants else ():
        own = options | {"train": train}
        if control == control_fits.NO_GRAPH:  # anchors could vouch for nobody, and most data would be set aside
            own.pop("anchors", None)
        yield from ((label, shown[control], dict(own)) for label, shown in variants.items())


def _on_variety(diversity: float, at_most: Conditions | None) -> list[str]:
    stages = [f"diversity {diversity:g}"] if diversity else []
    stages += [f"at most {cap.value} of one {cap.name}" for cap in parse("at_most", at_most)]
    return [f"The models' lists have {' and '.join(stages)}."] if stages else []


def _ours(contenders: dict[str, Contender], named: list[str]) -> list[str]:
    """The models that a paper would propose: those from outside the library, or else the first that was named."""
    return [label for label in named if label in contenders and contenders[label].name not in MODELS] or named[:1]


def fit_and_score(
    contender: Contender,
    fold: Fold,
    number: int,
    seed: int,
    *,
    top: int,
    diversity: Sequence[float] = (0.0,),
    at_most: Conditions | None = None,
    train: Dataset | None = None,
    **options: Any,
) -> Outcome:
    """One model on one fold. A config is first fitted on the fold's training side, or on `train` in its place."""
    seconds = np.nan
    if not isinstance(model := contender, Model):
        start = time.perf_counter()
        model = fit(model, fold.split.train if train is None else train, seed=seed, **options)
        seconds = time.perf_counter() - start
    outcome = score(model, fold, top=top, diversity=diversity, at_most=at_most)
    return dataclasses.replace(outcome, fold=number, seed=seed, fit_seconds=seconds)


def score(
    model: Model, fold: Fold, *, top: int, diversity: Sequence[float] = (0.0,), at_most: Conditions | None = None
) -> Outcome:
    """A fitted model's predictions on a fold, and its lists of at most `top` items at each value of `diversity`."""
    found = dict[str, Any](hparams=model.hparams, curve=model.curve, metric=model.metric, phases=model.seconds)
    if fold.split.recent is not None:
        model = _with_input(model, fold.split.recent)
        found["merged_input"] = model.recent is None
    if len(rated := fold.rated) and model.fitted.rater is not None:
        prediction, _ = model.rate(rated.users.names.take(rated.user), rated.items.names.take(rated.item))
        found |= zip(("prediction", "covered", "distribution"), prediction, strict=True)
    if top and len(fold.list_users):
        request = dict[str, Any](at_most=at_most)
        if fold.split.new == "items":
            request["items"] = fold.items.names.filter(fold.candidates)
        if (pairs := fold.left_out) is not None:
            request["exclude"] = {
                "user": pairs.users.names.take(pairs.user),
                "item": pairs.items.names.take(pairs.item),
            }
        rows = model.items.rows_in(fold.items)
        lists = [model.lists(fold.list_names, top, diversity=each, **request).items for each in diversity]
        found["by_diversity"] = {
            each: take_known(rows, own, UNKNOWN) for each, own in zip(diversity, lists, strict=True)
        }
        found["lists"] = found["by_diversity"][diversity[0]]
    return Outcome(**found)


def _with_input(model: Model, recent: Dataset) -> Model:
    """Events of known items, for their own users alone. A model that reads users from its data must merge them."""
    has_events = np.bincount(recent.events.user, minlength=len(recent.users)) > 0
    recent = recent.with_only(has_events, recent.items.rows_in(model.items) != UNKNOWN)
    model = model.beside(recent.without_times() if model.fitted.data.events.time is None else recent)
    return model.merged() if getattr(model.fitted.ranker, "needs_merging", False) else model
