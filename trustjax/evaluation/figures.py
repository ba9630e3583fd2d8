"""The report's figures. Each function yields titles with figures, and nothing where there is nothing to show."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.evaluation import metrics, plots, summary
from trustjax.evaluation.folds import ALL, COLD_USERS, GROUPS, NEW_ITEMS, NEW_USERS, View
from trustjax.evaluation.outcomes import Evaluation

type Figures = Iterator[tuple[str, Any]]
type Scores = Mapping[str | None, pa.Table]  # `Evaluation.table(by)` for each grouping, and for None

_FEWEST_IN_BIN = 20  # emptier bins show only noise


def of_ratings(evaluation: Evaluation, tables: Scores, differences: pa.Table) -> Figures:
    """RMSE against the baseline, by group and over time, and calibration."""
    yield from _of_score(evaluation, tables, differences, "rmse")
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


def of_lists(evaluation: Evaluation, tables: Scores, differences: pa.Table) -> Figures:
    """NDCG against the baseline, by group and over time; and recall and hit rate by length."""
    models, lengths = evaluation.models, sorted(evaluation.lengths)
    yield from _of_score(evaluation, tables, differences, evaluation.column("ndcg"))
    for name, words in (("recall", "Recall"), ("hit_rate", "Hit rate")):
        if len(lengths) > 1:
            found = [summary.scores_of(tables[None], evaluation.column(name, each)) for each in lengths]
            lines = _lines(models, list(map(str, lengths)), found)
            yield f"{words} by the list's length", plots.line_plot(lines, "length", words.lower(), labels=models)
        else:
            yield from _intervals(evaluation, differences, name, f"{words}@{lengths[0]}", ALL, evaluation.baseline)


def of_variety(evaluation: Evaluation, table: pa.Table, variety: pa.Table) -> Figures:
    """NDCG against what lists are made of. Several values of `diversity` make a curve for each model."""
    length, models = evaluation.lengths[0], evaluation.models
    for name, title, axis in (
        ("dissimilarity", "Dissimilarity", "mean dissimilarity within a list"),
        ("catalogue", "Catalogue coverage", "the share of items in any list"),
    ):
        paths = dict[str, list[tuple[float, float, str]]]()
        for row in sorted(variety.to_pylist(), key=lambda row: row.get("diversity", 0)):
            if row.get(name) is not None:
                mark = f"{row['diversity']:g}" if "diversity" in row else ""
                paths.setdefault(row["model"], []).append((row[name], row[f"ndcg@{length}"], mark))
        if paths:
            axis += ", marked with the diversity" if "diversity" in variety.column_names else ""
            yield f"{title} and accuracy", plots.scatter_plot(paths, axis, f"NDCG@{length}", models)
    ndcg, biases = (summary.scores_of(table, evaluation.column(name)) for name in ("ndcg", "popularity_bias"))
    if any(biases.values()):
        paths = {model: [(biases[model], ndcg[model], "")] for model in models if model in biases}
        axis = "popularity of listed items (1 is that of items taken up)"
        yield "Popularity bias and accuracy", plots.scatter_plot(paths, axis, f"NDCG@{length}", models)


def of_controls(evaluation: Evaluation, differences: pa.Table) -> Figures:
    """Each control against the real graph."""
    for score, name in summary.main_scores(evaluation).items():
        for view in (ALL, COLD_USERS):
            yield from _intervals(evaluation, differences, score, name, view, "the real graph")


def of_training(evaluation: Evaluation) -> Figures:
    """The learning curves of the chosen settings in the first fold."""
    first = {model: evaluation.outcomes[model][0] for model in evaluation.models}
    curves = {model: (each.metric, each.curve) for model, each in first.items() if each.curve is not None}
    for metric in dict.fromkeys(metric for metric, _ in curves.values()):
        lines = {model: (curve[:, 0], curve[:, 2]) for model, (own, curve) in curves.items() if own == metric}
        name = f"validation {metric.upper()}"
        yield f"Learning curves: {name}", plots.line_plot(lines, "step", name, labels=evaluation.models)


def _of_score(evaluation: Evaluation, tables: Scores, differences: pa.Table, score: str) -> Figures:
    name, models, kind = summary.main_scores(evaluation)[score], evaluation.models, metrics.kind_of(score)
    for view in (ALL, COLD_USERS, NEW_USERS, NEW_ITEMS):
        yield from _intervals(evaluation, differences, score, name, view, evaluation.baseline)
    for by in GROUPS:
        handfuls = evaluation.handfuls(by)
        rows = [row for row in tables[by].to_pylist() if row.get(kind) and (row["view"], kind) not in handfuls]
        if len(sizes := {row["view"]: row[kind] for row in rows}) > 1:
            ticks = [f"{view.replace(' to ', '–')}\n({size:,})" for view, size in sizes.items()]
            lines = _lines(models, ticks, [summary.scores_of(tables[by], score, view) for view in sizes])
            words = summary.GROUP_NAMES[by]
            yield f"{name} by {words}", plots.line_plot(lines, f"{words} (and the {kind} scored)", name, labels=models)
    if evaluation.by_time and len(evaluation.folds) > 1:
        table = summary.over_time(evaluation)[name]
        cells = zip(*(column.to_pylist() for column in table.columns), strict=True)
        lines = {model: (table.column_names[1:], list(np.array(row, float))) for model, *row in cells}
        yield f"{name} over time", plots.line_plot(lines, "trained on all before", name, labels=models)


def _lines(models: list[str], ticks: list[str], scores: list[dict[str, float]]) -> dict[str, Any]:
    return {model: (ticks, [each[model] for each in scores]) for model in models if model in scores[0]}


def _intervals(
    evaluation: Evaluation, differences: pa.Table, score: str, name: str, view: View, against: str
) -> Figures:
    rows = [row for row in differences.to_pylist() if (row["score"], row["view"]) == (score, view.name)]
    if rows and (view.name, metrics.kind_of(score)) not in evaluation.handfuls():
        intervals = {row["model"]: (row["difference"], row["low"], row["high"]) for row in rows}
        better = "higher" if metrics.direction(score) > 0 else "lower"
        axis = f"{name} less that of {against} ({better} is better)"
        yield f"{name} against {against}: {view.name}", plots.interval_plot(intervals, axis)
