"""What an evaluation found, and its tables."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.ids import Ids
from trustjax.errors import require_choice
from trustjax.evaluation import arguments, controls, gate, latex, metrics, notes, summary
from trustjax.evaluation.folds import ALL, COLD_USERS, GROUPS, NEW_ITEMS, NEW_USERS, UNPOPULAR_ITEMS, Fold, Tested, View
from trustjax.evaluation.significance import Difference, paired_differences
from trustjax.evaluation.text_tables import as_text_table
from trustjax.serving.scorer import Distribution

_HANDFUL = 20  # a group of fewer users is neither plotted nor given a winner in bold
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
        by_diversity: The lists at each value of `diversity`. The first are `lists`.
        merged_input: Whether the model could take the split's recent events only by merging them for everyone.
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
    by_diversity: dict[float, np.ndarray] = dataclasses.field(default_factory=dict)
    merged_input: bool = False


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each model's outcomes on the same folds and seeds. `print` shows the main tables and the verdict.

    Attributes:
        top: The length of the scored lists, or several.
        baseline: The model that `compare` and the report compare against.
        controls: For each model that was also fitted on changed data, the labels of those fits by the change's name.
        remarks: What the reader should know beyond `notes`.
        added: The baselines that the caller did not name.
        ours: The models whose gains `latex` shows.
        raters: The models whose lists are only a by-product of predicting ratings.
    """

    folds: Sequence[Fold]
    outcomes: dict[str, list[Outcome]]
    top: int | Sequence[int]
    baseline: str = "bias"
    controls: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    remarks: Sequence[str] = ()
    added: Sequence[str] = ()
    ours: Sequence[str] = ()
    raters: Sequence[str] = ()

    def __repr__(self) -> str:
        return self.text()

    def text(self, by: str | None = None, *, intervals: bool = False) -> str:
        """The notes, the main columns of `table(by)`, any `intervals` from `compare`, and the verdict."""
        parts = ["\n".join(self.notes()), *summary.tables(self, by)]
        if self.controls:
            differences = as_text_table(controls.differences(self).drop_columns("baseline"))
            parts.append(f"Each control less the real graph, with 95% intervals\n{differences}")
        if intervals:
            parts.append(as_text_table(self.compare(by=by)))
        return "\n\n".join([*parts, "\n".join(self.verdict())]).strip()

    def notes(self) -> list[str]:
        """What was tested."""
        return [*notes.on_the_test(self), *self.remarks]

    def verdict(self) -> list[str]:
        """Which model wins and by how much, and whether trust helps, where that was checked."""
        sentences = [*summary.winners(self), *(each for own in self.controls for each in controls.findings(self, own))]
        return [*sentences, *notes.on_uncut_links(self)] if self.controls else sentences

    def shortfalls(self) -> list[str]:
        """The gate: a sentence on each model that is clearly behind the baseline, by over 5% of NDCG or 1% of RMSE."""
        return list(gate.shortfalls(self))

    def latex(self, ours: str | Sequence[str] | None = None, view: str = ALL.name) -> str:
        """The table for a paper, with the gains of `ours` over the best of the other models."""
        ours = self.ours if ours is None else arguments.several(ours)
        for label in ours:
            require_choice("model", label, self.models)
        views = {each.name: each for each in self.views()}
        require_choice("view", view, views)
        return latex.for_a_paper(self, ours, views[view])

    @property
    def lengths(self) -> tuple[int, ...]:
        """The lengths of the scored lists."""
        return arguments.lengths(self.top)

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
        if by is not None:
            require_choice("grouping", by, GROUPS)
            return GROUPS[by]
        if self.by_time:
            return [ALL, COLD_USERS, NEW_USERS, UNPOPULAR_ITEMS, NEW_ITEMS]
        same_as_all = {"users": COLD_USERS, "items": UNPOPULAR_ITEMS}.get(self.folds[0].split.new or "")
        return [view for view in (ALL, COLD_USERS, UNPOPULAR_ITEMS) if view != same_as_all]

    def handfuls(self, by: str | None = None) -> set[tuple[str, str]]:
        """The views with too few users to show anything: the name of each, with `ratings` or `lists`."""
        return {
            (view.name, kind)
            for view in self.views(by)
            for kind, tested in self._tested.items()
            if len(np.unique(tested.user[view.mask(tested)])) < _HANDFUL
        }

    def of_fold(self, number: int) -> "Evaluation":
        """The evaluation of one fold alone, counted from 0."""
        require_choice("fold", number, range(len(self.folds)))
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

    def diversity_table(self, by: str | None = None) -> pa.Table:
        """`table(by)` at each value of `diversity`, which is its first column. Other programs' lists stand once."""
        values = {value: None for runs in self.outcomes.values() for each in runs for value in each.by_diversity}
        tables = [self.table(by)]
        for value in [*values][1:]:
            outcomes = {
                label: [dataclasses.replace(each, lists=each.by_diversity.get(value)) for each in runs]
                for label, runs in self.outcomes.items()
            }
            tables.append(dataclasses.replace(self, outcomes=outcomes).table(by))
        marked = zip(values or [0.0], tables, strict=True)
        tables = [table.add_column(0, "diversity", pa.repeat(value, len(table))) for value, table in marked]
        return pa.concat_tables(tables, promote_options="default")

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
        scores = {}
        for length in self.lengths:
            for name, values in fold.list_scores(outcome.lists, length, view).items():
                scores[self.column(name, length)] = metrics.mean(_finite(values[mask]))
            covered = metrics.catalogue_coverage(outcome.lists[mask, :length], fold.candidates)
            scores[self.column("catalogue_coverage", length)] = covered
        return scores

    # Differences

    def compare(
        self, baseline: str | None = None, models: Sequence[str] | None = None, *, by: str | None = None
    ) -> pa.Table:
        """Each model's scores less the baseline's, with 95% intervals: paired over users, Holm-corrected.

        A row names its score (RMSE, MAE, NDCG, recall, hit rate or popularity bias) and one of `views(by)`. Folds and
        seeds are pooled. A score that the baseline lacks has no rows.
        """
        baseline, models = baseline or self.baseline, arguments.several(models or list(self.outcomes))
        for label in (baseline, *models):
            require_choice("baseline" if label == baseline else "model", label, self.outcomes)
        listed = [self.column(score, length) for length in self.lengths for score in _PAIRED_LIST_SCORES]
        rows = [
            (score, view.name, label, baseline, *gap)
            for score in ("rmse", "mae", *listed)
            for view in self.views(by)
            for label, gap in self.differences(score, view, baseline, models).items()
        ]
        columns = [
            pa.array([row[at] for row in rows], each.type, from_pandas=True) for at, each in enumerate(_DIFFERENCES)
        ]
        return pa.table(columns, schema=_DIFFERENCES)

    def differences(self, score: str, view: View, baseline: str | None, models: Sequence[str]) -> dict[str, Difference]:
        """`compare` for one score and view. Without a baseline, the intervals are those of the scores themselves."""
        tested = self._tested[metrics.kind_of(score)]
        base = np.zeros(len(tested.user)) if baseline is None else self._pooled(baseline, score, view)
        values = {label: self._pooled(label, score, view) for label in models if label != baseline}
        values = {label: each for label, each in values.items() if len(each)}
        if not (values and len(base)):
            return {}
        table = np.array([*values.values(), base])
        if not (mask := view.mask(tested) & ~np.isnan(table).any(axis=0)).any():
            return {}
        gaps = paired_differences(tested.user[mask], table[:-1, mask], table[-1, mask], root=score == "rmse")
        return dict(zip(values, gaps, strict=True))

    def errors(self, model: str) -> np.ndarray:
        """Prediction less rating, for every scored rating of every outcome."""
        require_choice("model", model, self.outcomes)
        rated = [each for each in self.outcomes[model] if each.prediction is not None]
        return np.concatenate([[], *(each.prediction - self.folds[each.fold].rated.rating for each in rated)])

    def _pooled(self, label: str, score: str, view: View) -> np.ndarray:
        if metrics.kind_of(score) == "ratings":
            return np.abs(self.errors(label)) ** (2 if score == "rmse" else 1)
        name, _, length = score.partition("@")
        scores = [
            self.folds[each.fold].list_scores(each.lists, int(length or self.lengths[0]), view)[name]
            for each in self.outcomes[label]
            if each.lists is not None
        ]
        return np.concatenate([[], *scores])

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
    """Without the NaN that a list has for a score that it is too short for."""
    return np.asarray(values)[~np.isnan(values)]
