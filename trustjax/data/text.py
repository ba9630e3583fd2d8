"""Delimited text as columns of strings. No type is guessed, and every row keeps its line number."""

import collections
import csv
import itertools
import re
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trustjax.data import columns, values
from trustjax.data.ids import as_text
from trustjax.errors import InputError

_DELIMITERS = ("\t", ";", ",", "|", "::", " ")  # among equally good ones, the first wins
_UNIT_SEPARATOR = "\x1f"
_SAMPLE_LINES = 200
_MOST_TITLE_ROWS = 10
_FOOTER = re.compile(r"\(\d+ rows?( affected)?\)")
_RULE = re.compile(r"[-+=|\s]*---[-+=|\s]*|```\w*")  # under psql's header, or around pasted text


class Cells(NamedTuple):
    """A table's header (if any), its text columns, and the line or row on which each entry stands."""

    names: list[str] | None
    columns: list[pa.Array]
    lines: np.ndarray


def parse(text: str, kind: columns.Kind, flagged: Sequence[str], known: Container[str], source: str) -> Cells:
    """Splits text into cells. A line that starts with one of the `known` ids is never a comment."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    lines = itertools.islice(enumerate(re.finditer(r"(.*)\n?", text)), 100 * _SAMPLE_LINES)
    sample = dict(itertools.islice(((at, line[1]) for at, line in lines if line[1].strip()), _SAMPLE_LINES))
    if not sample:
        return Cells(None, [], np.zeros(0, int))
    delimiter = _pick_delimiter(list(sample.values()), max(2, kind.required))
    if kind.required == 1 and not any(_is_wide_header(_split(line, delimiter), kind) for line in sample.values()):
        delimiter = _UNIT_SEPARATOR  # one id a line, whatever it holds
    rows = {at: cells for at, line in sample.items() if any(cells := _split(line, delimiter))}
    names, start = _find_header(rows, kind, flagged, known)
    widths = [len(cells) for at, cells in rows.items() if at >= start and not _is_remark(sample[at])]
    width = len(names) if names else max(widths, key=widths.count, default=kind.required)
    if names and widths and set(widths) == {width + 1} and all(not rows[at][-1] for at in rows if at >= start):
        names, width = [*names, ""], width + 1  # every row but the header ends with a delimiter

    table = _read_rows(
        text.split("\n", start)[-1] if text.count("\n") >= start else "", delimiter, width, start, source
    )
    return _drop_remarks(table._replace(names=names), kind, known)


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.strip().replace("\t", " ")
    elif delimiter == "::":
        line, delimiter = line.replace("::", _UNIT_SEPARATOR), _UNIT_SEPARATOR
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))]


def _is_wide_header(cells: list[str], kind: columns.Kind) -> bool:
    return len(cells) > 1 and columns.names_columns(cells, kind, ())


def _is_remark(line: str) -> bool:
    line = line.strip()
    return not line or line.startswith("#") or bool(_FOOTER.fullmatch(line) or _RULE.fullmatch(line))


def _pick_delimiter(lines: list[str], least_width: int) -> str:
    lines = [line for line in lines if not _is_remark(line)] or lines

    def agreement(delimiter: str) -> float:
        widths = collections.Counter(len(_split(line, delimiter)) for line in lines)
        count = max((count for width, count in widths.items() if width >= least_width), default=0)
        return count / 2 if delimiter == " " else count  # spaces also occur inside ids and titles

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else max(_DELIMITERS, key=lines[0].count)


def _find_header(
    rows: dict[int, list[str]], kind: columns.Kind, flagged: Sequence[str], known: Container[str]
) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the number of lines above the data."""
    comments = [at for at, cells in rows.items() if cells[0].startswith("#")]
    last_possible = list(rows)[: len(comments) + _MOST_TITLE_ROWS][-1] if rows else 0
    width = max(map(len, list(rows.values())[-3:]), default=0)
    for at, cells in rows.items():
        if at > last_possible or cells[0] in known or any(map(values.is_number, cells[2:])):
            if at not in comments:
                break
            continue
        names = _split(" ".join(cells[1:]), " ") if cells[0] == "#" and len(cells) > width else cells
        if columns.names_columns(names, kind, flagged) and (at not in comments or len(names) == width):
            return [names[0].lstrip("# "), *names[1:]], at + 1

    # No names that we know. A title is text in the first cell alone.
    def is_title(cells: list[str]) -> bool:
        return kind.required > 1 and not any(cells[1:]) and not values.is_number(cells[0]) and cells[0] not in known

    body = [at for at, cells in rows.items() if at not in comments and not is_title(cells)]
    if not body:
        return None, 0
    tagged = [at for at in comments if at < body[0] and any(map(values.is_number, rows[at][2:]))]
    if kind.number and not tagged and len(body) > 1 and _heads_values(rows[body[0]], rows[body[1]], flagged):
        return rows[body[0]], body[0] + 1
    return None, min(body[:1] + comments)


def _heads_values(first: list[str], second: list[str], flagged: Sequence[str]) -> bool:
    """Whether `first` has words in every place where `second` has a rating, weight or time."""
    places = [int(name) - 1 for name in flagged[2:3] if name.isdigit()] or range(2, len(first))
    above = [
        first[at]
        for at in places
        if 0 <= at < min(len(first), len(second)) and values.is_value(second[at]) and first[at] + second[at]
    ]
    return bool(above) and not any(map(values.is_value, above))


def _read_rows(body: str, delimiter: str, width: int, start: int, source: str) -> Cells:
    body, delimiter = _with_simple_delimiter(body, delimiter)
    irregular: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        irregular.append(row)
        return "skip" if _is_remark(row.text.replace(delimiter, " ")) else "error"

    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader((body if body.endswith("\n") else body + "\n").encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),  # threads lose numbers
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not irregular or _is_remark(irregular[-1].text.replace(delimiter, " ")):
            raise InputError(f"{source}: a row is too long, or a quote is never closed") from error
        row = irregular[-1]
        line = start + body.count("\n", 0, ("\n" + body + "\n").find(f"\n{row.text}\n")) + 1
        raise InputError(f"{source}, line {line}: expected {width} columns, found {row.actual_columns}") from None

    lines = np.delete(np.arange(len(table) + len(irregular)), [row.number - 1 for row in irregular]) + start + 1
    cells = table.columns
    if '"' in body:  # a quoted cell may span lines, or hold `::`
        breaks = np.sum([pc.count_substring(column, "\n").to_numpy() for column in cells], axis=0)
        lines += np.cumsum(breaks) - breaks
        if delimiter == _UNIT_SEPARATOR:
            cells = [pc.replace_substring(column, delimiter, "::") for column in cells]
    return Cells(None, [as_text(column) for column in cells], lines)


def _with_simple_delimiter(body: str, delimiter: str) -> tuple[str, str]:
    """Rewrites what Arrow cannot split: `::`, runs of spaces, and spaces before a quote."""
    if delimiter == "::":
        body, delimiter = body.replace("::", _UNIT_SEPARATOR), _UNIT_SEPARATOR
    if delimiter != " ":
        # Each match takes a whole quoted cell, so that its inside stays as it is.
        padded_cell = rf'(?m)(^|{re.escape(delimiter)}) *((?:"[^"]*"?)+)'
        return (re.sub(padded_cell, r"\1\2", body) if ' "' in body else body), delimiter
    if "  " in body or "\t" in body:
        body = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", body)
    return body.strip(" ").replace("\n ", "\n").replace(" \n", "\n"), delimiter


def _drop_remarks(cells: Cells, kind: columns.Kind, known: Container[str]) -> Cells:
    """Drops blank rows, repeated headers, footers, and comments that happen to have a row's width."""
    first, names = cells.columns[0], cells.names
    suspect = pc.or_(
        pc.is_in(pc.utf8_slice_codeunits(first, 0, 1), pa.array(["", "#", "(", "`"])), pc.starts_with(first, "---")
    )
    if names:
        suspect = pc.or_(suspect, pc.equal(first, names[0]))
    at = np.flatnonzero(suspect)
    keep = np.ones(len(first), bool)
    for position, *row in zip(at, *(column.take(at).to_pylist() for column in cells.columns), strict=True):
        if row[0].startswith("#"):
            has_value = any(cell and values.is_value(cell) for cell in row[2:])
            is_tag = (kind is not columns.RATINGS or "" in row[2:]) and not re.match(r"#+(\s|$)", row[0])
            keep[position] = row[0] in known or has_value or (is_tag and all(row[:2]))
        else:
            keep[position] = row[0] in known or not (row == names or _is_remark(" ".join(row)))
    # A delimiter at the end of each row makes a column that holds nothing.
    filled = [pc.any(pc.not_equal(column, "")).as_py() for column in cells.columns]
    width = len(filled)
    while width > kind.required and not filled[width - 1] and not (names and names[width - 1]):
        width -= 1
    return Cells(names and names[:width], [column.filter(keep) for column in cells.columns[:width]], cells.lines[keep])
