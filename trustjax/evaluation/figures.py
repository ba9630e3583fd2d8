"""The report's figures. Each function yields titles with figures, and nothing where there is nothing to show."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.evaluation import metrics, plots, summary
from trustjax.evaluation.folds import ALL, COLD_USERS, NEW_USERS
from trustjax.evaluation.outcomes import Evaluation

Figures = Iterator[tuple[str, Any]]

_FEWEST_IN_BIN = 20  # emptier bins show only noise


def of_ratings(evaluation: Evaluation, differences: pa.Table, groups: Mapping[str, pa.Table]) -> Figures:
    """RMSE against the baseline, by group and over time, and calibration."""
    yield from _of_score(evaluation, differences, groups, "rmse")
    ratings, means = evaluation.folds[0].rated.rating, {}
    for model in evaluation.models:
        first = evaluation.outcomes[model][0]
        if (predicted := first.prediction) is None or not len(ratings):
            continue
        tenths = np.array_split(np.argsort(predicted, kind="stable"), min(10, len(ratings)))
        means[model] = [predicted[part].mean() for part in tenths], [ratings[part].mean() for part in tenths]
        if first.distribution is not None:
            levels, probabilities = first.distribution
            nearest, lines = metrics.nearest_level(levels, ratings), {}
            for at, level in enumerate(levels):
                stated, observed, counts = metrics.calibration(probabilities[:, at], nearest == at).T
                lines[f"{level:.3g}"] = stated[counts >= _FEWEST_IN_BIN], observed[counts >= _FEWEST_IN_BIN]
            figure = plots.line_plot(lines, "stated probability", "observed share", diagonal=True)
            yield f"Calibration of {model} by level, first fold", figure
    if means:
        figure = plots.line_plot(means, "mean prediction, by tenth", "mean rating", labels=evaluation.models)
        yield "Calibration of the mean, first fold", figure


def of_lists(evaluation: Evaluation, table: pa.Table, differences: pa.Table, groups: Mapping[str, pa.Table]) -> Figures:
    """NDCG against the baseline, by group and over time; recall and hit rate by length; and what lists are made of."""
    models, length = evaluation.models, evaluation.lengths[0]
    yield from _of_score(evaluation, differences, groups, evaluation.column("ndcg"))

    def scores(name: str, length: int | None = None) -> dict[str, float]:
        found = summary.scores_of(table, evaluation.column(name, length))
        return {model: found[model] for model in models if model in found}

    for name, words in (("recall", "Recall"), ("hit_rate", "Hit rate")):
        if len(lengths := sorted(evaluation.lengths)) > 1:
            by_length = [scores(name, each) for each in lengths]
            lines = {model: (list(map(str, lengths)), [each[model] for each in by_length]) for model in by_length[0]}
            yield f"{words} by the list's length", plots.line_plot(lines, "length", words.lower(), labels=models)
        else:
            yield from _intervals(differences, name, f"{words}@{length}", ALL.name, evaluation.baseline)
    ndcg = scores("ndcg")
    for name, title, axis in (
        ("catalogue_coverage", "Catalogue coverage", "the share of items in any list"),
        ("popularity_bias", "Popularity bias", "popularity of listed items (1 is that of items taken up)"),
    ):
        points = {model: (value, ndcg[model]) for model, value in scores(name).items()}
        yield f"{title} and accuracy", plots.scatter_plot(points, axis, f"NDCG@{length}", models)


def of_controls(evaluation: Evaluation, differences: pa.Table) -> Figures:
    """Each control against the real graph."""
    for score, name in summary.main_scores(evaluation).items():
        for view in (ALL, COLD_USERS):
            yield from _intervals(differences, score, name, view.name, "the real graph")


def of_training(evaluation: Evaluation) -> Figures:
    """The learning curves of the chosen settings in the first fold."""
    first = {model: evaluation.outcomes[model][0] for model in evaluation.models}
    curves = {model: (each.metric, each.curve) for model, each in first.items() if each.curve is not None}
    for metric in dict.fromkeys(metric for metric, _ in curves.values()):
        lines = {model: (curve[:, 0], curve[:, 2]) for model, (own, curve) in curves.items() if own == metric}
        name = f"validation {metric.upper()}"
        yield f"Learning curves: {name}", plots.line_plot(lines, "step", name, labels=evaluation.models)


def _of_score(evaluation: Evaluation, differences: pa.Table, groups: Mapping[str, pa.Table], score: str) -> Figures:
    name, models = summary.main_scores(evaluation)[score], evaluation.models
    counted = "ratings" if score == "rmse" else "lists"
    for view in (ALL, COLD_USERS, NEW_USERS):
        yield from _intervals(differences, score, name, view.name, evaluation.baseline)
    for by, table in groups.items():
        sizes = {row["view"]: size for row in table.to_pylist() if (size := row.get(counted))}
        if len(sizes) > 1:
            ticks = [f"{view.replace(' to ', '–')}\n({size:,})" for view, size in sizes.items()]
            found = [summary.scores_of(table, score, view) for view in sizes]
            lines = {model: (ticks, [each[model] for each in found]) for model in models if model in found[0]}
            words = summary.GROUP_NAMES[by]
            yield (
                f"{name} by {words}",
                plots.line_plot(lines, f"{words} (and the {counted} scored)", name, labels=models),
            )
    if evaluation.by_time and len(evaluation.folds) > 1:
        table = summary.over_time(evaluation)[name]
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        lines = {model: (table.column_names[1:], list(np.array(row, float))) for model, *row in rows}
        yield f"{name} over time", plots.line_plot(lines, "trained on all before", name, labels=models)


def _intervals(differences: pa.Table, score: str, name: str, view: str, against: str) -> Figures:
    rows = [row for row in differences.to_pylist() if (row["score"], row["view"]) == (score, view)]
    if intervals := {
        row["model"]: (row["difference"], row["low"], row["high"]) for row in rows if row["low"] is not None
    }:
        better = "higher" if metrics.direction(score) > 0 else "lower"
        axis = f"{name} less that of {against} ({better} is better)"
        yield f"{name} against {against}: {view}", plots.interval_plot(intervals, axis)
