"""Tables for people to read: aligned text, Markdown and LaTeX."""

import re
from typing import Any

import pyarrow as pa

from trustjax.evaluation.metrics import direction

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",  # at the start of a row, these two would be read as part of the line break before it
    "*": "{*}",
}


def cells(table: pa.Table) -> list[list[str]]:
    """The header and the rows as text."""

    def cell(name: str, value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.1f}" if name.endswith("seconds") else f"{value:z.4f}"
        return "" if value is None else " ".join(str(value).split())

    return [table.column_names, *([cell(*entry) for entry in row.items()] for row in table.to_pylist())]


def is_text(table: pa.Table) -> list[bool]:
    """Which columns hold text, and so align left."""
    return [column.type in (pa.string(), pa.large_string()) for column in table.columns]


def best_cells(table: pa.Table) -> set[tuple[int, int]]:
    """The row and column of the best value of each score, as printed, in each view that has worse ones too."""
    views = table["view"].to_pylist() if "view" in table.column_names else [None] * len(table)
    rows, best = cells(table)[1:], set[tuple[int, int]]()
    for column, name in enumerate(table.column_names):
        for view in set(views) if (sign := direction(name.lower())) else ():
            merits = {at: sign * float(row[column]) for at, row in enumerate(rows) if views[at] == view and row[column]}
            if len(set(merits.values())) > 1:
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


def as_latex(table: pa.Table) -> str:
    """A `tabular` that needs no package, with the best scores in bold."""
    best = best_cells(table)

    def cell(text: str, row: int, column: int) -> str:
        text = re.sub(r"[\\~^<>|&%$#_{}\[*]", lambda mark: _LATEX.get(mark[0], "\\" + mark[0]), text)
        return rf"\textbf{{{text}}}" if (row, column) in best else text

    header, *rows = (
        " & ".join(cell(text, row, column) for column, text in enumerate(texts)) + r" \\"
        for row, texts in enumerate(cells(table), start=-1)
    )
    columns = "".join("l" if left else "r" for left in is_text(table))
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", "\\end{tabular}\n"]
    )
