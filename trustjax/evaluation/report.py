"""An evaluation as one HTML page, with its tables, folds and predictions beside it."""

import base64
import dataclasses
import importlib.resources
import os
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.writers import write_table
from trustjax.errors import import_extra, require, require_choice
from trustjax.evaluation import controls, figures, latex, metrics, notes, plots, summary, text_tables
from trustjax.evaluation.folds import GROUPS
from trustjax.evaluation.outcomes import Evaluation
from trustjax.evaluation.outside import fold_table
from trustjax.files import PathLike, check_writable, make_folder, write_text

FILES = (
    *("report.html", "summary.tex", "table.csv", "table.md", "table.tex", "differences.csv"),
    *("groups.csv", "group_differences.csv", "diversity.csv", "folds.csv", "predictions.csv"),
)


class _PageTable(NamedTuple):
    """A table as text, its header first; which columns align left; and the row and column of each bold cell."""

    rows: list[list[str]]
    is_text: list[bool]
    bold: set[tuple[int, int]]

    @classmethod
    def of(cls, table: pa.Table, handfuls: Container[tuple[str, str]] = ()) -> "_PageTable":
        return cls(text_tables.cells(table), text_tables.is_text(table), text_tables.best_cells(table, handfuls))


class _Section(NamedTuple):
    title: str
    tables: dict[str, _PageTable]
    figures: list[tuple[str, Any]]
    details: dict[str, _PageTable]


def prepare_report(folder: PathLike) -> None:
    """Makes the folder, and fails now if a report could not be written after a long evaluation."""
    require(isinstance(folder, str | os.PathLike), "the report's folder must be a path")
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")
    make_folder(folder)
    check_writable(Path(folder, FILES[0]))


def write_report(
    evaluation: Evaluation,
    folder: PathLike,
    *,
    baseline: str | None = None,
    ours: str | Sequence[str] | None = None,
    trust_check: pa.Table | None = None,
) -> Path:
    """Writes `FILES` into a folder and returns the page's path.

    Only the folds and the predictions hold users' ids, and those files are private to their owner. `baseline`, the
    models that are `ours` in the LaTeX table, and the `trust_check` table are by default the evaluation's own.
    """
    require(
        isinstance(evaluation, Evaluation), "a report needs what trustjax.evaluate returns, or a check's evaluation"
    )
    require(isinstance(trust_check, pa.Table | None), "trust_check must be the differences of a trustjax.trust_check")
    require_choice("baseline", baseline or evaluation.baseline, evaluation.outcomes)
    paper = evaluation.latex(ours)
    prepare_report(folder)
    evaluation = dataclasses.replace(evaluation, baseline=baseline or evaluation.baseline)
    if trust_check is None and evaluation.controls:
        trust_check = controls.differences(evaluation)
    table = evaluation.table()
    write_table(table, Path(folder, "table.csv"))
    write_text(Path(folder, "table.md"), text_tables.as_markdown(table))
    write_text(Path(folder, "table.tex"), latex.as_latex(table, evaluation.handfuls()))
    write_text(Path(folder, "summary.tex"), paper)
    write_table(evaluation.compare(), Path(folder, "differences.csv"))
    write_table(_by_group(evaluation.table), Path(folder, "groups.csv"))
    write_table(_by_group(evaluation.compare), Path(folder, "group_differences.csv"))
    write_table(evaluation.diversity_table(), Path(folder, "diversity.csv"))
    write_table(fold_table([fold.split for fold in evaluation.folds]), Path(folder, "folds.csv"), private=True)
    write_table(_predictions(evaluation), Path(folder, "predictions.csv"), private=True)
    write_text(Path(folder, FILES[0]), _page(evaluation, trust_check))
    return Path(folder, FILES[0])


def _sections(evaluation: Evaluation, trust_check: pa.Table | None) -> Iterator[_Section]:
    """Controls stand only in the section on trust."""
    outcomes = {label: evaluation.outcomes[label] for label in (*evaluation.models, evaluation.baseline)}
    evaluation = dataclasses.replace(evaluation, outcomes=outcomes)
    tables, differences = (
        {by: make(by=by) for by in (None, *GROUPS)} for make in (evaluation.table, evaluation.compare)
    )

    def section(title: str, drawn: figures.Figures) -> _Section:
        def scores(by: str | None) -> dict[str, _PageTable]:
            parts, handfuls = summary.sections(evaluation, tables[by]).items(), evaluation.handfuls(by)
            return {name: _PageTable.of(part, handfuls) for name, part in parts if name.startswith(title)}

        is_own = pc.field("score").isin(metrics.RATING_SCORES) == (title == "Ratings")
        less = f"Each model less {evaluation.baseline}"
        details = {less: _PageTable.of(differences[None].filter(is_own))}
        for by, words in summary.GROUP_NAMES.items():
            details |= {f"{name}, by {words}": part for name, part in scores(by).items()}
            details[f"{less}, by {words}"] = _PageTable.of(differences[by].filter(is_own))
        return _Section(title, scores(None), list(drawn), details)

    table, handfuls = tables[None], evaluation.handfuls()
    if trust_check is not None:
        drawn = list(figures.of_controls(evaluation, trust_check))
        yield _Section("Does trust help?", {}, drawn, {"Each control less the real graph": _PageTable.of(trust_check)})
    if "ratings" in table.column_names:
        ratings = section("Ratings", figures.of_ratings(evaluation, tables, differences[None]))
        if "log_loss" in table.column_names:
            part = table.select(["view", "model", *metrics.DISTRIBUTION_SCORES]).drop_null()
            ratings.details["Predictive distributions"] = _PageTable.of(part, handfuls)
        yield ratings
    if "lists" in table.column_names:
        yield section("Lists", figures.of_lists(evaluation, tables, differences[None]))
        variety = summary.variety(evaluation)
        drawn = list(figures.of_variety(evaluation, table, variety))
        yield _Section("Variety", {"Variety": _PageTable.of(variety, handfuls)}, drawn, {})
    yield _Section("Training", {}, list(figures.of_training(evaluation)), {})


def _page(evaluation: Evaluation, trust_check: pa.Table | None) -> str:
    template = importlib.resources.files("trustjax.evaluation").joinpath("report.html").read_text("utf-8")
    return (
        import_extra("jinja2", "report")
        .Template(template, autoescape=True, trim_blocks=True)
        .render(
            evaluation=evaluation,
            provenance=notes.provenance(evaluation),
            headline=_PageTable.of(summary.headline(evaluation), evaluation.handfuls()),
            sections=_sections(evaluation, trust_check),
            image=lambda figure: base64.b64encode(plots.png(figure)).decode(),
        )
    )


def _by_group(make: Callable[..., pa.Table]) -> pa.Table:
    tables = {by: make(by=by) for by in GROUPS}
    parts = [table.add_column(0, "by", pa.repeat(by, len(table))) for by, table in tables.items()]
    return pa.concat_tables(parts, promote_options="default")


def _predictions(evaluation: Evaluation) -> pa.Table:
    names, parts = ("user", "item", "rating", "prediction", "covered", "model", "fold", "seed"), []
    for model, outcomes in evaluation.outcomes.items():
        for each in (each for each in outcomes if each.prediction is not None):
            rated = evaluation.folds[each.fold].rated
            pairs = rated.users.names.take(rated.user), rated.items.names.take(rated.item), rated.rating
            run = (pa.repeat(value, len(rated)) for value in (model, each.fold + 1, each.seed))
            parts.append(pa.table([*pairs, np.float64(each.prediction), each.covered, *run], names))
    return pa.concat_tables(parts) if parts else pa.table({name: [] for name in names})
