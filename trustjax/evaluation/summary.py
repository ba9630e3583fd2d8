"""An evaluation's tables for a terminal or a page, and its verdict."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.evaluation import metrics
from trustjax.evaluation.folds import ALL
from trustjax.evaluation.notes import cut_names
from trustjax.evaluation.text_tables import as_text_table

if TYPE_CHECKING:
    from trustjax.evaluation.outcomes import Evaluation

GROUP_NAMES = {"activity": "the user's training items", "links": "the user's trustees"}


def sections(evaluation: "Evaluation", table: pa.Table) -> dict[str, pa.Table]:
    """A table of scores in parts that fit a page: one for ratings, and one for each length of list."""
    wanted = {"Ratings": {name: name for name in ("ratings", *metrics.RATING_SCORES)}}
    for length in evaluation.lengths:
        short = {name: f"{name}@{length}" for name in ("ndcg", "recall", "precision")}
        short |= {"hit_rate": "hit_rate", "popularity_bias": "popularity"}
        wanted[f"Lists of {length}"] = {"lists": "lists"} | {
            evaluation.column(key, length): short[key] for key in short
        }
    return {
        title: _renamed(table.filter(table[count].is_valid()), {"view": "view", "model": "model", **names})
        for title, names in wanted.items()
        if (count := next(iter(names))) in table.column_names
    }


def variety(evaluation: "Evaluation") -> pa.Table:
    """For each model and value of `diversity`, over all users: accuracy, catalogue coverage and dissimilarity."""
    table, column = evaluation.diversity_table(), evaluation.column
    table = table.filter((pc.field("view") == ALL.name) & pc.field("model").isin(evaluation.models))
    table = table.filter(table["lists"].is_valid())
    table = table.take(np.argsort([evaluation.models.index(each) for each in table["model"].to_pylist()], stable=True))
    names = {"model": "model"} | ({"diversity": "diversity"} if any(table["diversity"].to_pylist()) else {})
    names |= {column("ndcg"): f"ndcg@{evaluation.lengths[0]}", column("catalogue_coverage"): "catalogue"}
    return _renamed(table, names | {column("dissimilarity"): "dissimilarity"})


def paper_scores(evaluation: "Evaluation") -> dict[str, str]:
    """The columns that a paper prints, with their headings."""
    names = {"rmse": "RMSE", "mae": "MAE"}
    for length in sorted(evaluation.lengths):
        names |= {evaluation.column(name.lower(), length): f"{name}@{length}" for name in ("Recall", "NDCG")}
    return names


def headline(evaluation: "Evaluation") -> pa.Table:
    """A row for each model, with `paper_scores` over all users."""
    table = evaluation.table().filter((pc.field("view") == ALL.name) & pc.field("model").isin(evaluation.models))
    return _renamed(table, {"model": "Model"} | paper_scores(evaluation))


def _renamed(table: pa.Table, names: dict[str, str]) -> pa.Table:
    shown = [name for name in names if name in table.column_names]
    return table.select(shown).rename_columns([names[name] for name in shown])


def tables(evaluation: "Evaluation", by: str | None) -> Iterator[str]:
    """The main scores as text."""
    shown = pc.field("model").isin(evaluation.models) | (pc.field("view") == ALL.name)  # of controls, only the total
    for title, table in sections(evaluation, evaluation.table(by).filter(shown)).items():
        yield f"{title}{f', by {GROUP_NAMES[by]}' if by else ''}\n{as_text_table(table)}"
    if any(len(fold.list_users) for fold in evaluation.folds):
        yield f"Variety of the lists of {evaluation.lengths[0]}\n{as_text_table(variety(evaluation))}"
    if evaluation.by_time and len(evaluation.folds) > 1:
        for name, table in over_time(evaluation).items():
            yield f"{name} after each cut\n{as_text_table(table)}"
    seconds = {label: np.mean([each.fit_seconds for each in evaluation.outcomes[label]]) for label in evaluation.models}
    if timed := [f"{label} {value:.1f}" for label, value in seconds.items() if np.isfinite(value)]:
        yield f"fit_seconds: {', '.join(timed)}"


def main_scores(evaluation: "Evaluation") -> dict[str, str]:
    """The columns that decide each task, with their names in a sentence."""
    listed = {evaluation.column("ndcg"): f"NDCG@{evaluation.lengths[0]}"} if evaluation.lengths else {}
    return {"rmse": "RMSE"} | listed


def scores_of(table: pa.Table, score: str, view: str = ALL.name) -> dict[str, float]:
    """One score of each model that has it, from a table of scores."""
    return {row["model"]: row[score] for row in table.to_pylist() if row["view"] == view and row.get(score) is not None}


def over_time(evaluation: "Evaluation") -> dict[str, pa.Table]:
    """For each main score, a row for each model and a column for each cut-off."""
    by_fold = [evaluation.of_fold(number).table() for number in range(len(evaluation.folds))]
    cuts, found = cut_names(evaluation), {}
    for score, name in main_scores(evaluation).items():
        scores = [scores_of(table, score) for table in by_fold]
        if labels := [label for label in evaluation.models if any(label in each for each in scores)]:
            columns = [pa.array([each.get(label) for label in labels], pa.float64()) for each in scores]
            found[name] = pa.table([labels, *columns], ["model", *cuts])
    return found


def best_first(score: str, scores: dict[str, float]) -> list[str]:
    """The labels of some models' scores, from the best down."""
    return sorted(scores, key=lambda label: -metrics.direction(score) * scores[label])


def winners(evaluation: "Evaluation") -> Iterator[str]:
    """A sentence on each task's winner."""
    table = evaluation.table()
    for score, name in main_scores(evaluation).items():
        if scores := {label: value for label, value in scores_of(table, score).items() if label in evaluation.models}:
            yield f"{metrics.kind_of(score).title()}: {_winner(evaluation, score, name, scores)}."


def _winner(evaluation: "Evaluation", score: str, name: str, scores: dict[str, float]) -> str:
    best, *others = best_first(score, scores)
    if not others:
        return f"{best} has {name} {scores[best]:.4f}, and is the only model scored"
    second, gap = others[0], evaluation.differences(score, ALL, best, others)[others[0]]
    figures = f"{name} {scores[best]:.4f} against {scores[second]:.4f} for {second}"
    if np.isnan(gap.low):
        return f"too few users to name a winner. {best} has {figures}"
    low, high = sorted(-metrics.direction(score) * end + 0.0 for end in (gap.low, gap.high))
    interval = f"95% interval of the lead: {low:.4f} to {high:.4f}"
    if gap.lead(score) >= 0:
        return f"no clear winner. {best} has {figures} ({interval})"
    margin = f" by {abs(scores[best] / scores[second] - 1):.1%}" if scores[second] else ""
    return f"{best} wins{margin}, with {figures} ({interval})"
