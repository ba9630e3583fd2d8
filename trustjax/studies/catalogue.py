"""The studies by name, and the files that each writes."""

import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from trustjax.data.dataset import Dataset, require_data
from trustjax.data.writers import write_table
from trustjax.errors import import_extra, require, require_choice
from trustjax.evaluation import notes, plots
from trustjax.files import PathLike, make_folder, replacing, write_text
from trustjax.studies import papers, spam, verdicts
from trustjax.studies.cells import versions
from trustjax.studies.lab import Lab, Plan, Row

# Each study, and what its plots have on the x axis.
STUDIES: dict[str, tuple[Callable[[Lab], list[Row]], str]] = {
    study.__name__: (study, axis)
    for study, axis in (
        (papers.statistics, ""),
        (papers.dlmf_mu, "μ"),
        (papers.dlmf_pretraining, "update"),
        (papers.dlmf_initialisers, ""),
        (papers.dlmf_rank, "rank"),
        (papers.dlmf_extractors, "rank"),
        (papers.dlmf_community, ""),
        (papers.dlmf_clique_size, "clique size n"),
        (papers.dlmf_ablation, ""),
        (papers.dlmf_comparison, "share of the training ratings"),
        (papers.sotpsvd_attenuation, "attenuation p"),
        (papers.sotpsvd_hops, "hops"),
        (papers.sotpsvd_comparison, "rank"),
        (papers.all_models, ""),
        (papers.presets, ""),
        (verdicts.verdicts, ""),
        (verdicts.list_verdicts, ""),
        (verdicts.planted_verdicts, ""),
        (verdicts.planted_list_verdicts, ""),
        (spam.spam, "fake accounts"),
        (spam.spam_rare, "fake accounts"),
        (spam.spam_links, "real users tricked"),
        (spam.spam_ring, "fake accounts"),
    )
}
# Scores that are plotted by view, and other columns with the labels of their y axes.
_SCORES = (("rmse", "all"), ("rmse", "cold users"), ("mae", "all"), ("ndcg", "all"), ("ndcg", "cold users"))
_COLUMNS = {
    "shift": "change in prediction",
    "listed": "change in the share of lists with a target",
    "error": "held-out reconstruction error",
}


def run_study(name: str, data: Dataset, output: PathLike, plan: Plan | None = None) -> pa.Table:
    """Runs a study and returns its table.

    `output/name/` gets `results.csv`, plots, the LaTeX tables of any comparison in `summary.tex`, and `run.json` with
    the settings, seed and versions. `output/cells/` keeps each finished fit, for this and other studies to reuse.
    """
    require_choice("study", name, STUDIES)
    require_data(data)
    require(isinstance(output, str | os.PathLike), "output must be the path of a folder")
    require(isinstance(plan, Plan | None), "plan must be a trustjax.studies.Plan")
    import_extra("matplotlib", "report")
    (study, axis), plan, folder = STUDIES[name], plan or Plan(), Path(output, name)
    make_folder(output)
    make_folder(folder)
    lab = Lab(data, plan, Path(output, "cells"), "ratings" if data.has_ratings else "lists")
    rows = study(lab)
    if lab.latex:
        write_text(folder / "summary.tex", "\n\\bigskip\n\n".join(lab.latex))

    hparams = {
        row.get("claim") or row.get("model") or f"{row['series']} {row['x']}": row.pop("hparams")
        for row in rows
        if "hparams" in row
    }
    described = repr(data).replace(data.name, notes.short_name(data), 1)
    facts = {"study": name, "data": described, "fingerprint": data.fingerprint, "plan": dataclasses.asdict(plan)}
    write_text(folder / "run.json", json.dumps(facts | {"versions": versions(), "hparams": hparams}, indent=1))
    columns = dict.fromkeys(column for row in rows for column in row)
    table = pa.table({column: [row.get(column) for row in rows] for column in columns})
    table = table.select([column for column in table.column_names if table[column].null_count < len(table)])
    write_table(table, folder / "results.csv")
    for title, figure in _figures(rows, axis).items():
        figure.suptitle(f"{name}: {title}", fontsize=10)
        with replacing(folder / f"{title.replace(' ', '_')}.png") as file:
            file.write(plots.png(figure))
    return table


def _figures(rows: list[Row], axis: str) -> dict[str, Any]:
    figures = {}
    for score, view in (*_SCORES, *((column, None) for column in _COLUMNS)):
        shown = [row for row in rows if row.get(score) is not None and row.get("view") == view]
        shown = [row for row in shown if not row.get("handful")]
        title = f"{score} {view or ''}".strip()
        if len({row["x"] for row in shown}) > 1 or (shown and score in _COLUMNS):
            lines: dict[str, tuple[list[Any], list[float]]] = {row["series"]: ([], []) for row in shown}
            for row in sorted(shown, key=lambda row: row["x"]):
                lines[row["series"]][0].append(row["x"])
                lines[row["series"]][1].append(row[score])
            figures[title] = plots.line_plot(lines, axis, _COLUMNS.get(score, score.upper()))
        elif score != "mae" and (
            gaps := {
                row["model"]: (row["difference"], row["low"], row["high"]) for row in shown if row["low"] is not None
            }
        ):
            figures[title] = plots.interval_plot(gaps, f"{score.upper()} less that of {shown[0]['baseline']}, ± 95%")
    return figures
