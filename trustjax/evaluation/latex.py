"""Tables in LaTeX. They need no package."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from trustjax.evaluation import metrics, notes, summary, text_tables
from trustjax.evaluation.folds import ALL, View

if TYPE_CHECKING:
    from trustjax.evaluation.outcomes import Evaluation

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",  # at the start of a row, these two would be read as part of the line break before it
    "*": "{*}",
}
_MARKS = {1: r"\rlap{$^*$}", 0: "", -1: r"\rlap{$^\dagger$}"}  # by the lead over the best baseline
_ON_INTERVALS = r"$\pm$: 95\% interval over users. Bold: best."
_ON_GAINS = (
    r"Gain: lead as a share of the best baseline (underlined).",
    r"$^*$ better, $^\dagger$ worse: paired, $p \le 0.05$.",
)


def as_latex(table: pa.Table, handfuls: Container[tuple[str, str]] = ()) -> str:
    """Any table of scores, with the best in bold."""
    best, (header, *rows) = text_tables.best_cells(table, handfuls), text_tables.cells(table)
    body = [
        [_bold(_escaped(text), (row, column) in best) for column, text in enumerate(texts)]
        for row, texts in enumerate(rows)
    ]
    columns = "".join("l" if left else "r" for left in text_tables.is_text(table))
    return _tabular(columns, [[list(map(_escaped, header))], body])


def for_a_paper(evaluation: "Evaluation", ours: Sequence[str], view: View) -> str:
    """The baselines, then `ours`, and then their gains over the best baseline in each column."""
    table, baselines = evaluation.table(), [label for label in evaluation.models if label not in ours]
    cells, gains = {}, {}
    for score, name in summary.paper_scores(evaluation).items():
        scores = summary.scores_of(table, score, view.name)
        if scores := {label: scores[label] for label in evaluation.models if label in scores}:
            cells[name], gains[name] = _column(evaluation, score, view, scores, ours)

    def rows(labels: Iterable[str], columns: dict[str, dict[str, str]], heading: str = "{}") -> list[list[str]]:
        found = (
            [heading.format(_escaped(label)), *(each.get(label, "") for each in columns.values())] for label in labels
        )
        return [row for row in found if any(row[1:])]

    header = ["Model" if view == ALL else f"Model ({view.name})", *cells]
    gained = rows(ours, gains, "Gain" if len(ours) == 1 else "Gain of {}")
    legend = [_ON_INTERVALS, *(_ON_GAINS if gained else ())]
    parts = [[header], rows(baselines, cells), rows(ours, cells), gained]
    return f"% {notes.provenance(evaluation)}\n{_tabular('l' + 'r' * len(cells), parts, legend)}"


def _column(
    evaluation: "Evaluation", score: str, view: View, scores: dict[str, float], ours: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Each model's cell, and the gain of each of `ours` as a share of the baseline's score. More is better."""
    ranked = summary.best_first(score, scores)
    rival = next((label for label in ranked if label not in ours), None)
    gaps = evaluation.differences(score, view, rival, ours) if rival else {}
    printed = {label: f"{value:.4f}" for label, value in scores.items()}
    has_best = len(set(printed.values())) > 1 and (view.name, metrics.kind_of(score)) not in evaluation.handfuls()
    cells, gains = {}, {}
    for label, text in printed.items():
        own = evaluation.differences(score, view, None, [label])[label]
        text = _bold(text, has_best and text == printed[ranked[0]])
        text = rf"\underline{{{text}}}" if gaps and label == rival else text
        cells[label] = text + _margin(own.high - own.difference, "{:.4f}")
    for label, gap in gaps.items():
        cells[label] += _MARKS[gap.lead(score)]
        if base := scores[rival or ""]:
            gain, margin = metrics.direction(score) * (scores[label] / base - 1), (gap.high - gap.difference) / base
            gains[label] = rf"${100 * gain:+z.1f}\%$" + _margin(100 * margin, r"{:.1f}\%") + _MARKS[gap.lead(score)]
    return cells, gains


def _margin(value: float, form: str) -> str:
    return "" if np.isnan(value) else rf"\,{{\scriptsize$\pm${form.format(value)}}}"


def _bold(text: str, is_bold: bool) -> str:
    return rf"\textbf{{{text}}}" if is_bold else text


def _escaped(text: str) -> str:
    return re.sub(r"[\\~^<>|&%$#_{}\[*]", lambda mark: _ESCAPES.get(mark[0], "\\" + mark[0]), " ".join(text.split()))


def _tabular(columns: str, parts: list[list[list[str]]], legend: Sequence[str] = ()) -> str:
    """Rules set the parts apart."""
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    for rows in filter(None, parts):
        lines += [*(" & ".join(row) + r" \\" for row in rows), r"\hline"]
    lines += [rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {line}}} \\" for line in legend]
    return "\n".join([*lines, "\\end{tabular}\n"])
