"""Tables for people to read: aligned text, Markdown and LaTeX."""

import re
from typing import Any

import pyarrow as pa

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}


def cells(table: pa.Table) -> list[list[str]]:
    """The header and the rows as text."""

    def cell(name: str, value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.1f}" if name.endswith("seconds") else f"{value:.4f}"
        return "" if value is None else " ".join(str(value).split())

    return [table.column_names, *([cell(*entry) for entry in row.items()] for row in table.to_pylist())]


def is_text(table: pa.Table) -> list[bool]:
    """Which columns hold text, and so align left."""
    return [pa.types.is_string(column.type) for column in table.columns]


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


def as_latex(table: pa.Table) -> str:
    """A `tabular` that needs no package."""
    header, *rows = (
        " & ".join(re.sub(r"[\\~^<>|&%$#_{}]", lambda mark: _LATEX.get(mark[0], "\\" + mark[0]), cell) for cell in row)
        + r" \\"
        for row in cells(table)
    )
    columns = "".join("l" if left else "r" for left in is_text(table))
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", "\\end{tabular}\n"]
    )
