"""Tables for people to read: aligned text and Markdown, and which cells deserve bold."""

import re
from collections.abc import Container
from typing import Any

import pyarrow as pa

from trustjax.evaluation.metrics import direction, kind_of


def cells(table: pa.Table) -> list[list[str]]:
    """The header and the rows as text."""

    def cell(name: str, value: Any) -> str:
        if isinstance(value, float):
            return format(value, "g" if name == "diversity" else ".1f" if name.endswith("seconds") else "z.4f")
        return "" if value is None else " ".join(str(value).split())

    return [table.column_names, *([cell(*entry) for entry in row.items()] for row in table.to_pylist())]


def is_text(table: pa.Table) -> list[bool]:
    """Which columns hold text, and so align left."""
    return [column.type in (pa.string(), pa.large_string()) for column in table.columns]


def best_cells(table: pa.Table, handfuls: Container[tuple[str, str]] = ()) -> set[tuple[int, int]]:
    """The row and column of the best value of each score, as printed, in each view that has worse ones too.

    The views among `Evaluation.handfuls` have none.
    """
    views = table["view"].to_pylist() if "view" in table.column_names else ["all"] * len(table)
    rows, best = cells(table)[1:], set[tuple[int, int]]()
    for column, name in enumerate(table.column_names):
        for view in set(views) if (sign := direction(name.lower())) else ():
            merits = {at: sign * float(row[column]) for at, row in enumerate(rows) if views[at] == view and row[column]}
            if len(set(merits.values())) > 1 and (view, kind_of(name.lower())) not in handfuls:
                best |= {(at, column) for at, merit in merits.items() if merit == max(merits.values())}
    return best


def as_text_table(table: pa.Table) -> str:
    """Aligned columns."""
    rows = cells(table)
    forms = [
        f"{'<' if left else '>'}{max(map(len, column))}"
        for left, column in zip(is_text(table), zip(*rows, strict=True), strict=True)
    ]
    return "\n".join("  ".join(map(format, row, forms)).rstrip() for row in rows)


def as_markdown(table: pa.Table) -> str:
    """A pipe table in which markup stays text."""
    header, *rows = ([re.sub(r"[\\|<>*`\[\]&]|\b_|_\b", r"\\\g<0>", cell) for cell in row] for row in cells(table))
    rule = ["---" if left else "---:" for left in is_text(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
