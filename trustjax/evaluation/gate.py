"""Scoring models that were fitted earlier, and deciding whether one is clearly worse than the baseline."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.events import GOAL, RATING, meanings_of
from trustjax.data.splits import Split, is_target, read_like, values_for
from trustjax.errors import require
from trustjax.evaluation import summary
from trustjax.evaluation.folds import ALL
from trustjax.serving.model import Model

if TYPE_CHECKING:
    from trustjax.evaluation.outcomes import Evaluation

# The share of the baseline's score that a model may lose. Two fits on the same data differ by less.
TOLERANCE = {"rmse": 0.01, "ndcg": 0.05}


def split_for(models: Mapping[str, Model], baseline: str, test: Any, repeats: bool) -> Split:
    """A test without training data. The baseline's stands in, to say what is liked and who is cold."""
    require(baseline in models, f"--baseline={baseline} is not among the fitted models")
    train = models[baseline].data
    train = train if train.repeats == repeats else dataclasses.replace(train, repeats=repeats)
    return Split(train, read_like(train, test))


def untrained(split: Split, models: Mapping[str, Model], *, stands_in: bool) -> tuple[Split, Dataset | None]:
    """The split less the test pairs that any of the models was trained on, and those pairs, if there are any.

    A model may know as much of a pair as the split's training side does, unless that only `stands_in`.
    """
    if not models:
        return split, None
    test = split.test
    allowed = 0 if stands_in else sum(_evidence(test, side)[0] for side in (split.train, split.recent) if side)
    trained = np.any([_trained_on(split, model.data, allowed) for model in models.values()], axis=0)
    trained &= is_target(test)
    if not trained.any():
        return split, None
    require(
        (is_target(test) & ~trained).any(),
        f"no test pair is left, since {' or '.join(models)} was trained on each; hold the test data back from training",
    )
    return split._replace(test=test.select(~trained)), test.select(trained)


def _trained_on(split: Split, data: Dataset, allowed: Any) -> np.ndarray:
    """A mere interest, such as a view, is no training on the goal. A repeat is new if it follows the model's own."""
    test = split.test
    amount, _, last = _evidence(test, data)
    if split.train.repeats and last is not None and (first := _evidence(test, test)[1]) is not None:
        return np.where(np.isnan(test.rating), last >= first, amount > allowed)
    return amount > allowed


def _evidence(test: Dataset, data: Dataset) -> tuple[np.ndarray, Any, Any]:
    """For each test pair: how many goals `data` has, counting a rating as one, and their first and last time."""
    own = dataclasses.replace(data.of_users(test.users.rows_in(data.users)), users=test.users)
    own = own.with_events(np.isin(meanings_of(own.kinds)[own.events.kind], (RATING, GOAL)))
    amounts = values_for(test, own, own.count + ~np.isnan(own.rating), 0)
    if own.time is None:
        return amounts, None, None
    return amounts, values_for(test, own, own.first_time, np.inf), values_for(test, own, own.time, -np.inf)


def shortfalls(evaluation: "Evaluation") -> Iterator[str]:
    """A sentence for each model and main score that is behind the baseline beyond the interval and `TOLERANCE`.

    Two models that learned only ratings are judged by those, since a change of seed can halve their lists' score.
    """
    baseline, table = evaluation.baseline, evaluation.table()
    judged = [label for label in evaluation.models if label not in (baseline, *evaluation.added)]
    raters = summary.scores_of(table, "rmse").keys() & evaluation.raters
    for score, name in summary.main_scores(evaluation).items():
        scores = summary.scores_of(table, score)
        for label, gap in evaluation.differences(score, ALL, baseline, judged).items():
            if gap.lead(score) >= 0 or (score != "rmse" and {label, baseline} <= raters):
                continue
            if (share := abs(gap.difference) / max(scores[baseline], 1e-12)) > TOLERANCE[score.partition("@")[0]]:
                yield (
                    f"{label} is {share:.1%} behind {baseline}, with {name} {scores[label]:.4f} against "
                    f"{scores[baseline]:.4f} (95% interval of the difference: {gap.low:+.4f} to {gap.high:+.4f})."
                )
