"""An evaluation as one HTML page, with its tables, folds and predictions beside it."""

import base64
import importlib.resources
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.dataset import Dataset
from trustjax.data.writers import write_table
from trustjax.errors import import_extra
from trustjax.evaluation import metrics, plots, text_tables
from trustjax.evaluation.outcomes import Evaluation
from trustjax.files import PathLike, check_writable, write_text

FILES = ("report.html", "table.csv", "table.md", "table.tex", "differences.csv", "folds.csv", "predictions.csv")
_FEWEST_IN_BIN = 20  # emptier bins show only noise
_EDGES = (0, 1, 2, 5, 10, 20, 50, 100)


def prepare_report(folder: PathLike) -> None:
    """Makes the folder, and fails now if a report could not be written after a long evaluation."""
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")
    Path(folder).mkdir(parents=True, exist_ok=True)
    check_writable(Path(folder, FILES[0]))


def write_report(
    evaluation: Evaluation, folder: PathLike, *, baseline: str = "bias", trust_check: pa.Table | None = None
) -> Path:
    """Writes `FILES` into a folder and returns the page's path. The page holds no user's id; the CSV files do."""
    prepare_report(folder)
    page, csv, markdown, latex, differences_csv, folds, predictions = (Path(folder, name) for name in FILES)
    table, differences = evaluation.table(), evaluation.compare(baseline)
    write_table(table, csv)
    write_text(markdown, text_tables.as_markdown(table))
    write_text(latex, text_tables.as_latex(table))
    write_table(differences, differences_csv)
    write_table(_folds(evaluation), folds)
    write_table(_predictions(evaluation), predictions)

    tables = {
        "Scores": table,
        f"Each model less {baseline}": differences,
        "Each control less the real trust graph": trust_check,
    }
    template = importlib.resources.files("trustjax.evaluation").joinpath("report.html").read_text("utf-8")
    html = (
        import_extra("jinja2", "report")
        .Template(template, autoescape=True)
        .render(
            notes=evaluation.notes(),
            tables=[
                (title, text_tables.cells(each), text_tables.is_text(each)) for title, each in tables.items() if each
            ],
            figures=[
                (title, base64.b64encode(plots.png(figure)).decode())
                for title, figure in _figures(evaluation, differences)
            ],
            hparams={
                model: outcomes[0].hparams for model, outcomes in evaluation.outcomes.items() if outcomes[0].hparams
            },
        )
    )
    write_text(page, html)
    return page


def _pairs(data: Dataset, **more: Any) -> pa.Table:
    columns = {
        "user": data.users.names.take(data.user),
        "item": data.items.names.take(data.item),
        "rating": data.rating,
    }
    return pa.table(
        columns | {name: pa.repeat(value, len(data)) if np.isscalar(value) else value for name, value in more.items()}
    )


def _folds(evaluation: Evaluation) -> pa.Table:
    """Each rating with the fold in which it is tested, from 1. Fold 0 is for ratings that are only trained on."""
    untested = evaluation.folds[0].split.train
    for fold in evaluation.folds:
        untested = untested.without(fold.split.test)
    parts = [untested, *(fold.split.test for fold in evaluation.folds)]
    return pa.concat_tables(_pairs(part, fold=number) for number, part in enumerate(parts))


def _predictions(evaluation: Evaluation) -> pa.Table:
    return pa.concat_tables(
        _pairs(
            evaluation.folds[each.fold].split.test,
            prediction=each.prediction,
            covered=each.covered,
            model=model,
            fold=each.fold + 1,
            seed=each.seed,
        )
        for model, outcomes in evaluation.outcomes.items()
        for each in outcomes
    )


def _figures(evaluation: Evaluation, differences: pa.Table) -> Iterator[tuple[str, Any]]:
    for view in ("all", "cold users"):
        rows = [
            row
            for row in differences.to_pylist()
            if (row["score"], row["view"]) == ("rmse", view) and row.get("low") is not None
        ]
        if rows:
            intervals = {row["model"]: (row["difference"], row["low"], row["high"]) for row in rows}
            yield (
                f"RMSE against the baseline: {view}",
                plots.interval_plot(intervals, f"RMSE less that of {rows[0]['baseline']}"),
            )

    names = [str(low) if high == low + 1 else f"{low}–{high - 1}" for low, high in itertools.pairwise(_EDGES)] + [
        "100+"
    ]
    for field, label in (("user_counts", "the user's training ratings"), ("trustee_counts", "the user's trustees")):
        group = np.digitize(np.concatenate([getattr(fold, field) for fold in evaluation.runs()]), _EDGES) - 1
        used = np.unique(group)
        squares = {model: evaluation.errors(model) ** 2 for model in evaluation.outcomes}
        lines = {
            model: ([names[at] for at in used], [metrics.mean(each[group == at]) ** 0.5 for at in used])
            for model, each in squares.items()
        }
        yield f"Error by {label}", plots.line_plot(lines, label, "RMSE")

    first = {model: outcomes[0] for model, outcomes in evaluation.outcomes.items()}
    if curves := {
        model: (each.curve[:, 0], each.curve[:, 2]) for model, each in first.items() if each.curve is not None
    }:
        yield "Learning curves of the chosen settings, first fold", plots.line_plot(curves, "step", "validation RMSE")

    ratings, lines = evaluation.folds[0].split.test.rating, {}
    for model, each in first.items():
        tenths = np.array_split(np.argsort(each.prediction, kind="stable"), min(10, len(ratings)))
        lines[model] = ([each.prediction[part].mean() for part in tenths], [ratings[part].mean() for part in tenths])
        if each.distribution is not None:
            levels, probabilities = each.distribution
            nearest = metrics.nearest_level(levels, ratings)
            by_level = {}
            for at, level in enumerate(levels):
                stated, observed, counts = metrics.calibration(probabilities[:, at], nearest == at).T
                by_level[f"{level:.3g}"] = stated[counts >= _FEWEST_IN_BIN], observed[counts >= _FEWEST_IN_BIN]
            yield (
                f"Calibration of {model} by level, first fold",
                plots.line_plot(by_level, "stated probability", "observed share", diagonal=True),
            )
    yield "Calibration of the mean, first fold", plots.line_plot(lines, "mean prediction, by tenth", "mean rating")
