"""Finished studies as the Markdown tables of a page of verdicts."""

import collections
import csv
import os
from pathlib import Path

import pyarrow as pa

from trustjax.errors import require
from trustjax.evaluation.text_tables import as_markdown
from trustjax.files import PathLike

_BEATS = {"holds": "better", "fails": "worse", "not shown": "no clear difference"}
_SCORES = {"rmse": ("Ratings: RMSE", "bias"), "ndcg": ("Lists: NDCG@20", "popular")}


def verdict_tables(results: PathLike) -> str:
    """The tables of all verdict and preset studies under `results`, with a column for each folder directly in it."""
    require(isinstance(results, str | os.PathLike), "results must be the path of a folder")
    found = [
        (path.relative_to(results).parts[0], row)
        for pattern in ("*verdicts", "presets")
        for path in sorted(Path(results).glob(f"**/{pattern}/results.csv"))
        for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    ]
    require(found, f"{results} holds no results of the verdict or preset studies")
    sections = []
    for score, (title, baseline) in _SCORES.items():
        if rows := [(data, row) for data, row in found if row.get("score") == score]:
            real = [(data, row) for data, row in rows if "plant" not in row]
            sections += [f"### {title}, less the closest rival's\n", _by_claim(rows, ""), _counts(rows)]
            sections += [f"### {title}, less that of `{baseline}`\n", _by_claim(real, "baseline_")] if real else []
    if presets := [(data, row) for data, row in found if "training_rmse" in row]:
        names = ("training_rmse", "bias_training_rmse", "test_rmse", "bias_test_rmse")
        table = [
            {"data": data, "model": row["model"], **{name.replace("_", " "): float(row[name]) for name in names}}
            for data, row in presets
        ]
        sections += ["### Presets\n", as_markdown(pa.Table.from_pylist(table))]
    return "\n".join(sections)


def _by_claim(rows: list[tuple[str, dict[str, str]]], prefix: str) -> str:
    lines: dict[int, dict[str, str]] = {}
    for data, row in rows:
        verdict, difference, margin = (row.get(prefix + name) for name in ("verdict", "difference", "margin"))
        text = _BEATS.get(verdict or "", verdict) if prefix else verdict
        if difference and margin:
            rival = "" if prefix or row["rival"].startswith(row["model"].split(",")[0]) else f" ({row['rival']})"
            text = f"{text}: {float(difference):+z.4f} ± {float(margin):.4f}{rival}".replace("-0.", "−0.")
        lines.setdefault(int(row["number"]), {"claim": f"{row['number']}. {row['claim']}"})[data] = text or ""
    columns = ("claim", *dict.fromkeys(data for data, _ in rows))
    return as_markdown(pa.table({name: [lines[number].get(name, "") for number in sorted(lines)] for name in columns}))


def _counts(rows: list[tuple[str, dict[str, str]]]) -> str:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for data, verdict, _ in {(data, row["verdict"], row["number"]): None for data, row in rows}:
        counts[data][verdict] += 1
    return "".join(
        f"- {data}, of {count.total()} claims: {', '.join(f'{name} {n}' for name, n in count.most_common())}.\n"
        for data, count in counts.items()
    )
