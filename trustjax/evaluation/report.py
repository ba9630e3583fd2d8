"""An evaluation as one HTML page, with its tables, folds and predictions beside it."""

import base64
import dataclasses
import importlib.resources
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.dataset import Dataset
from trustjax.data.writers import write_table
from trustjax.errors import import_extra
from trustjax.evaluation import figures, metrics, plots, summary, text_tables
from trustjax.evaluation.folds import ALL, GROUPS
from trustjax.evaluation.outcomes import Evaluation
from trustjax.evaluation.trust_check import control_differences
from trustjax.files import PathLike, check_writable, make_folder, write_text

FILES = (
    *("report.html", "summary.tex", "table.csv", "table.md", "table.tex", "differences.csv"),
    *("groups.csv", "group_differences.csv", "folds.csv", "predictions.csv"),
)


class _Section(NamedTuple):
    title: str
    tables: dict[str, pa.Table]
    figures: list[tuple[str, Any]]
    details: dict[str, pa.Table]


def prepare_report(folder: PathLike) -> None:
    """Makes the folder, and fails now if a report could not be written after a long evaluation."""
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")
    make_folder(folder)
    check_writable(Path(folder, FILES[0]))


def write_report(
    evaluation: Evaluation, folder: PathLike, *, baseline: str | None = None, trust_check: pa.Table | None = None
) -> Path:
    """Writes `FILES` into a folder and returns the page's path.

    Only the folds and the predictions hold users' ids, and those files are private to their owner. `baseline` and
    the `trust_check` table are by default the evaluation's own.
    """
    prepare_report(folder)
    evaluation = dataclasses.replace(evaluation, baseline=baseline or evaluation.baseline)
    if trust_check is None and evaluation.controls:
        trust_check = control_differences(evaluation)
    table = evaluation.table()
    write_table(table, Path(folder, "table.csv"))
    write_text(Path(folder, "table.md"), text_tables.as_markdown(table))
    write_text(Path(folder, "table.tex"), text_tables.as_latex(table))
    write_text(Path(folder, "summary.tex"), text_tables.as_latex(_headline(evaluation, table)))
    write_table(evaluation.compare(), Path(folder, "differences.csv"))
    write_table(_by_group(evaluation.table), Path(folder, "groups.csv"))
    write_table(_by_group(evaluation.compare), Path(folder, "group_differences.csv"))
    write_table(_folds(evaluation), Path(folder, "folds.csv"), private=True)
    write_table(_predictions(evaluation), Path(folder, "predictions.csv"), private=True)
    write_text(Path(folder, FILES[0]), _page(evaluation, _headline(evaluation, table), trust_check))
    return Path(folder, FILES[0])


def _sections(evaluation: Evaluation, trust_check: pa.Table | None) -> Iterator[_Section]:
    """Controls stand only in the section on trust."""
    outcomes = {label: evaluation.outcomes[label] for label in (*evaluation.models, evaluation.baseline)}
    evaluation = dataclasses.replace(evaluation, outcomes=outcomes)
    table, differences = evaluation.table(), evaluation.compare()
    groups, group_differences = ({by: make(by=by) for by in GROUPS} for make in (evaluation.table, evaluation.compare))

    def section(title: str, drawn: figures.Figures) -> _Section:
        def own(scores: pa.Table) -> dict[str, pa.Table]:
            return {name: part for name, part in summary.sections(evaluation, scores).items() if name.startswith(title)}

        is_own = (pc.field("score") == "rmse") == (title == "Ratings")
        details = {f"Each model less {evaluation.baseline}": differences.filter(is_own)}
        for by, words in summary.GROUP_NAMES.items():
            details |= {f"{name}, by {words}": part for name, part in own(groups[by]).items()}
            details[f"Each model less {evaluation.baseline}, by {words}"] = group_differences[by].filter(is_own)
        if title == "Ratings" and "log_loss" in table.column_names:
            scores = table.select(["view", "model", *metrics.DISTRIBUTION_SCORES])
            details["Predictive distributions"] = scores.drop_null()
        return _Section(title, own(table), list(drawn), details)

    if trust_check is not None:
        drawn = list(figures.of_controls(evaluation, trust_check))
        yield _Section("Does trust help?", {}, drawn, {"Each control less the real graph": trust_check})
    if "ratings" in table.column_names:
        yield section("Ratings", figures.of_ratings(evaluation, differences, groups))
    if "lists" in table.column_names:
        yield section("Lists", figures.of_lists(evaluation, table, differences, groups))
    yield _Section("Training", {}, list(figures.of_training(evaluation)), {})


def _page(evaluation: Evaluation, headline: pa.Table, trust_check: pa.Table | None) -> str:
    template = importlib.resources.files("trustjax.evaluation").joinpath("report.html").read_text("utf-8")
    return (
        import_extra("jinja2", "report")
        .Template(template, autoescape=True, trim_blocks=True)
        .render(
            evaluation=evaluation,
            headline=headline,
            sections=_sections(evaluation, trust_check),
            text_tables=text_tables,
            image=lambda figure: base64.b64encode(plots.png(figure)).decode(),
        )
    )


def _headline(evaluation: Evaluation, table: pa.Table) -> pa.Table:
    """The table that a paper prints: a row for each model, and the usual scores over all users."""
    names = {"model": "Model", "rmse": "RMSE", "mae": "MAE"}
    for length in sorted(evaluation.lengths):
        for score, name in (("recall", "Recall"), ("ndcg", "NDCG")):
            names[evaluation.column(score, length)] = f"{name}@{length}"
    shown = [name for name in names if name in table.column_names]
    return table.filter(pc.field("view") == ALL.name).select(shown).rename_columns([names[name] for name in shown])


def _by_group(make: Callable[..., pa.Table]) -> pa.Table:
    tables = {by: make(by=by) for by in GROUPS}
    parts = [table.add_column(0, "by", pa.repeat(by, len(table))) for by, table in tables.items()]
    return pa.concat_tables(parts, promote_options="default")


def _pairs(data: Dataset, **more: Any) -> pa.Table:
    columns = {"user": data.users.names.take(data.user), "item": data.items.names.take(data.item)}
    columns |= {"rating": pa.array(data.rating, from_pandas=True)}
    return pa.table(
        columns | {name: pa.repeat(value, len(data)) if np.isscalar(value) else value for name, value in more.items()}
    )


def _folds(evaluation: Evaluation) -> pa.Table:
    """Each pair with the fold in which it is tested, from 1. Fold 0 is for pairs that are only trained on."""
    untested = evaluation.folds[0].split.train
    if not evaluation.by_time:
        for fold in evaluation.folds:
            untested = untested.without(fold.split.test)
    parts = []
    for number, part in enumerate([untested, *(fold.split.test for fold in evaluation.folds)]):
        times = {"time": part.time} if evaluation.by_time else {}
        parts.append(_pairs(part, fold=number, count=pa.array(part.count, mask=part.count == 0), **times))
    table = pa.concat_tables(parts)
    return table.select([name for name in table.column_names if table[name].null_count < len(table)])


def _predictions(evaluation: Evaluation) -> pa.Table:
    parts = [
        _pairs(
            evaluation.folds[each.fold].rated,
            prediction=np.float64(each.prediction),
            covered=each.covered,
            model=model,
            fold=each.fold + 1,
            seed=each.seed,
        )
        for model, outcomes in evaluation.outcomes.items()
        for each in outcomes
        if each.prediction is not None
    ]
    columns = ("user", "item", "rating", "prediction", "covered", "model", "fold", "seed")
    return pa.concat_tables(parts) if parts else pa.table({name: [] for name in columns})
