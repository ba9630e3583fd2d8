"""The studies by name, and the files that each writes."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from trustjax.data.dataset import Dataset
from trustjax.data.writers import write_table
from trustjax.errors import import_extra, require_choice
from trustjax.evaluation import plots
from trustjax.files import PathLike, replacing, write_text
from trustjax.studies import papers
from trustjax.studies.cells import versions
from trustjax.studies.lab import Lab, Plan, Row
from trustjax.studies.spam import spam

# Each study, and what its plots have on the x axis.
STUDIES: dict[str, tuple[Callable[[Lab], list[Row]], str]] = {
    study.__name__: (study, axis)
    for study, axis in (
        (papers.statistics, ""),
        (papers.dlmf_mu, "μ"),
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
        (spam, "fake accounts"),
    )
}


def run_study(name: str, data: Dataset, output: PathLike, plan: Plan | None = None) -> pa.Table:
    """Runs a study and returns its table.

    `output/name/` gets `results.csv`, plots, and `run.json` with the settings, seed and versions. `output/cells/`
    keeps each finished fit, for this and other studies to reuse.
    """
    require_choice("study", name, STUDIES)
    import_extra("matplotlib", "report")
    (study, axis), plan, folder = STUDIES[name], plan or Plan(), Path(output, name)
    folder.mkdir(parents=True, exist_ok=True)
    rows = study(Lab(data, plan, Path(output, "cells")))

    hparams = {
        row.get("model") or f"{row['series']} {row['x']}": row.pop("hparams") for row in rows if "hparams" in row
    }
    facts = {"study": name, "data": repr(data), "fingerprint": data.fingerprint, "plan": dataclasses.asdict(plan)}
    write_text(folder / "run.json", json.dumps(facts | {"versions": versions(), "hparams": hparams}, indent=1))
    table = pa.Table.from_pylist(rows)
    table = table.select([column for column in table.column_names if table[column].null_count < len(table)])
    write_table(table, folder / "results.csv")
    for title, figure in _figures(rows, axis).items():
        figure.suptitle(f"{name}: {title}", fontsize=10)
        with replacing(folder / f"{title.replace(' ', '_')}.png") as file:
            file.write(plots.png(figure))
    return table


def _figures(rows: list[Row], axis: str) -> dict[str, Any]:
    figures = {}
    for score, view in (("rmse", "all"), ("rmse", "cold users"), ("mae", "all"), ("shift", None)):
        shown = [row for row in rows if score in row and row.get("view") == view]
        title = f"{score} {view or ''}".strip()
        if len({row["x"] for row in shown}) > 1 or (shown and score == "shift"):
            lines: dict[str, tuple[list[Any], list[float]]] = {row["series"]: ([], []) for row in shown}
            for row in sorted(shown, key=lambda row: row["x"]):
                lines[row["series"]][0].append(row["x"])
                lines[row["series"]][1].append(row[score])
            figures[title] = plots.line_plot(lines, axis, score.upper() if view else "rise in prediction")
        elif score == "rmse" and (
            gaps := {
                row["model"]: (row["difference"], row["low"], row["high"]) for row in shown if row["low"] is not None
            }
        ):
            figures[title] = plots.interval_plot(gaps, f"RMSE less that of {shown[0]['baseline']}, with 95% intervals")
    return figures
