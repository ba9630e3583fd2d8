"""What an evaluation found, and its tables."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.ids import Ids
from trustjax.errors import require_choice
from trustjax.evaluation import metrics, summary
from trustjax.evaluation.folds import ALL, COLD_USERS, GROUPS, NEW_USERS, UNPOPULAR_ITEMS, Fold, Tested, View
from trustjax.evaluation.significance import Difference, paired_differences
from trustjax.recipes.tasks import list_scores
from trustjax.serving.scorer import Distribution

_PAIRED_LIST_SCORES = ("ndcg", "recall", "hit_rate", "popularity_bias")
_DIFFERENCES = pa.schema(
    dict.fromkeys(("score", "view", "model", "baseline"), pa.string()) | dict.fromkeys(Difference._fields, pa.float64())
)


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """One fit of one model on one fold. What the model does not give, or the fold does not score, is None.

    Attributes:
        prediction, covered, distribution: For each of the fold's scored ratings.
        lists: [the fold's list users, the longest length] item rows, best first, padded with `UNKNOWN`.
        curve, metric: Rows of (step, loss, validation score), and the name of that score.
        phases: The seconds that each phase of the fit took.
    """

    prediction: np.ndarray | None = None
    covered: np.ndarray | None = None
    distribution: Distribution | None = None
    lists: np.ndarray | None = None
    fold: int = 0
    seed: int = 0
    fit_seconds: float = np.nan
    hparams: dict[str, Any] = dataclasses.field(default_factory=dict)
    curve: np.ndarray | None = None
    metric: str = "rmse"
    phases: dict[str, float] = dataclasses.field(default_factory=dict)


def lengths(top: int | Sequence[int]) -> tuple[int, ...]:
    """The distinct list lengths that one number or several name. 0 names none."""
    return tuple(int(each) for each in dict.fromkeys(np.ravel(top)) if each)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each model's outcomes on the same folds and seeds. `print` shows the main tables and the verdict.

    Attributes:
        top: The length of the scored lists, or several.
        baseline: The model that `compare` and the report compare against.
        controls: For each model that was also fitted on changed data, the labels of those fits by the change's name.
        remarks: What the reader should know beyond `notes`.
    """

    folds: Sequence[Fold]
    outcomes: dict[str, list[Outcome]]
    top: int | Sequence[int]
    baseline: str = "bias"
    controls: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    remarks: Sequence[str] = ()

    def __repr__(self) -> str:
        return self.text()

    def text(self, by: str | None = None) -> str:
        """The notes, the main columns of `table(by)` and the verdict, for a terminal."""
        return "\n\n".join(["\n".join(self.notes()), *summary.tables(self, by), "\n".join(self.verdict())]).strip()

    def notes(self) -> list[str]:
        """What was tested."""
        return [*summary.notes(self), *self.remarks]

    def verdict(self) -> list[str]:
        """Which model wins and by how much, and whether trust helps, where that was checked."""
        return summary.verdict(self)

    @property
    def lengths(self) -> tuple[int, ...]:
        """The lengths of the scored lists."""
        return lengths(self.top)

    @property
    def models(self) -> list[str]:
        """The labels, less those of controls."""
        controls = {label for labels in self.controls.values() for label in labels.values()}
        return [label for label in self.outcomes if label not in controls]

    @property
    def by_time(self) -> bool:
        """Whether every fold tests on what came after its training data."""
        return all(fold.split.cut is not None for fold in self.folds)

    def column(self, score: str, length: int | None = None) -> str:
        """A list score's name in tables, by default at the first length: `ndcg`, or `ndcg@10` if there are several."""
        return f"{score}@{length or self.lengths[0]}" if len(self.lengths) > 1 else score

    def views(self, by: str | None = None) -> list[View]:
        """The usual views, or users grouped by their `activity` or number of `links`."""
        if by is None:
            return [ALL, COLD_USERS, *([NEW_USERS] if self.by_time else []), UNPOPULAR_ITEMS]
        require_choice("grouping", by, GROUPS)
        return GROUPS[by]

    def of_fold(self, number: int) -> "Evaluation":
        """The evaluation of one fold alone, counted from 0."""
        outcomes = {
            label: [dataclasses.replace(each, fold=0) for each in outcomes if each.fold == number]
            for label, outcomes in self.outcomes.items()
        }
        return dataclasses.replace(self, folds=[self.folds[number]], outcomes=outcomes)

    # Scores

    def table(self, by: str | None = None) -> pa.Table:
        """A row for each of `views(by)` and each model: means over the folds and seeds that have something to score."""
        listed = [self.column(score, length) for length in self.lengths for score in metrics.LIST_SCORES]
        names = ["ratings", *metrics.RATING_SCORES, "lists", *listed, *metrics.DISTRIBUTION_SCORES, "fit_seconds"]
        rows = [
            {"view": view.name, "model": label, **scores}
            for view in self.views(by)
            for label in self.outcomes
            if (scores := self._mean_scores(label, view))
        ]
        columns = {name: [row.get(name) for row in rows] for name in ("view", "model", *names)}
        table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
        return table.select([name for name in columns if table[name].null_count < len(table)])

    def _mean_scores(self, label: str, view: View) -> dict[str, float]:
        outcomes, means = self.outcomes[label], dict[str, float]()
        rated = [scores for each in outcomes if (scores := self._rating_scores(each, view))]
        listed = [scores for each in outcomes if (scores := self._list_scores(each, view))]
        for kind, found in (("ratings", rated), ("lists", listed)):
            if found:
                means[kind] = sum(int(view.mask(getattr(fold, kind)).sum()) for fold in self.folds)
                means |= {name: metrics.mean(_finite([each[name] for each in found])) for name in found[0]}
        if len(rated) > 1:
            means["rmse_sd"] = float(np.std([each["rmse"] for each in rated], ddof=1))
        return means and means | {"fit_seconds": float(np.mean([each.fit_seconds for each in outcomes]))}

    def _rating_scores(self, outcome: Outcome, view: View) -> dict[str, float]:
        fold = self.folds[outcome.fold]
        mask, ratings = view.mask(fold.ratings), fold.rated.rating
        if outcome.prediction is None or outcome.covered is None or not mask.any():
            return {}
        width = float(np.ptp(fold.split.train.scale)) or 1.0
        scores = metrics.rating_scores((outcome.prediction - ratings)[mask], outcome.covered[mask], width)
        if outcome.distribution is not None:
            levels, probabilities = outcome.distribution
            scores["median_mae"] = metrics.mean(np.abs(outcome.distribution.quantile(0.5) - ratings)[mask])
            scores |= metrics.distribution_scores(levels, probabilities[mask], ratings[mask])
        return scores

    def _list_scores(self, outcome: Outcome, view: View) -> dict[str, float]:
        fold = self.folds[outcome.fold]
        mask = view.mask(fold.lists)
        if outcome.lists is None or not mask.any():
            return {}
        scores = {name: metrics.mean(_finite(values[mask])) for name, values in self._of_each_list[outcome].items()}
        for length in self.lengths:
            covered = metrics.catalogue_coverage(outcome.lists[mask, :length], fold.catalogue.item_counts)
            scores[self.column("catalogue_coverage", length)] = covered
        return scores

    @functools.cached_property
    def _of_each_list(self) -> dict[Outcome, dict[str, np.ndarray]]:
        def scores(lists: np.ndarray, fold: Fold) -> Iterator[tuple[str, np.ndarray]]:
            for length in self.lengths:
                found = list_scores(lists[:, :length], fold.relevant, fold.totals, length)
                found["popularity_bias"] = metrics.popularity_bias(lists[:, :length], fold.catalogue.item_counts)
                yield from ((self.column(name, length), values) for name, values in found.items())

        outcomes = [each for outcomes in self.outcomes.values() for each in outcomes]
        return {each: dict(scores(each.lists, self.folds[each.fold])) for each in outcomes if each.lists is not None}

    # Differences

    def compare(
        self, baseline: str | None = None, models: Sequence[str] | None = None, *, by: str | None = None
    ) -> pa.Table:
        """Each model's scores less the baseline's, with 95% intervals: paired over users, Holm-corrected.

        A row names its score (RMSE, NDCG, recall, hit rate or popularity bias) and one of `views(by)`. Folds and
        seeds are pooled. A score that the baseline lacks has no rows.
        """
        baseline = baseline or self.baseline
        for label in (baseline, *(models or ())):
            require_choice("baseline" if label == baseline else "model", label, self.outcomes)
        labels = [*(label for label in models or self.outcomes if label != baseline), baseline]
        listed = [self.column(score, length) for length in self.lengths for score in _PAIRED_LIST_SCORES]
        rows = []
        for score in ("rmse", *listed):
            values = {label: found for label in labels if len(found := self._pooled(label, score))}
            if baseline not in values or len(values) < 2:
                continue
            tested, table = self._tested["ratings" if score == "rmse" else "lists"], np.array(list(values.values()))
            for view in self.views(by):
                if (mask := view.mask(tested) & ~np.isnan(table).any(axis=0)).any():
                    gaps = paired_differences(
                        tested.user[mask], table[:-1, mask], table[-1, mask], root=score == "rmse"
                    )
                    rows += [
                        (score, view.name, label, baseline, *gap) for label, gap in zip(values, gaps, strict=False)
                    ]
        columns = [
            pa.array([row[at] for row in rows], each.type, from_pandas=True) for at, each in enumerate(_DIFFERENCES)
        ]
        return pa.table(columns, schema=_DIFFERENCES)

    def errors(self, model: str) -> np.ndarray:
        """Prediction less rating, for every scored rating of every outcome."""
        rated = [each for each in self.outcomes[model] if each.prediction is not None]
        return np.concatenate([[], *(each.prediction - self.folds[each.fold].rated.rating for each in rated)])

    def _pooled(self, label: str, score: str) -> np.ndarray:
        if score == "rmse":
            return self.errors(label) ** 2
        listed = [each for each in self.outcomes[label] if each.lists is not None]
        return np.concatenate([[], *(self._of_each_list[each][score] for each in listed)])

    @functools.cached_property
    def _tested(self) -> dict[str, Tested]:
        """The ratings and the lists in the order of `_pooled`. A user has one number in all folds."""
        everyone = Ids.collect(*(fold.split.test.users.names for fold in self.folds))
        numbers = [everyone.find(fold.split.test.users.names) for fold in self.folds]

        def pooled(kind: str) -> Tested:
            parts = [getattr(fold, kind) for fold in self.folds]
            parts = [part._replace(user=own[part.user]) for part, own in zip(parts, numbers, strict=True)]
            runs = [parts[each.fold] for each in next(iter(self.outcomes.values()))]
            return Tested(*map(np.concatenate, zip(*runs, strict=True)))

        return {kind: pooled(kind) for kind in ("ratings", "lists")}


def _finite(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Without the NaN that an empty list has for its popularity."""
    return np.asarray(values)[~np.isnan(values)]
