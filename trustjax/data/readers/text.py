"""Delimited text as columns of strings. No type is guessed, and every row keeps its line number."""

import collections
import csv
import dataclasses
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trustjax.data.ids import TEXT, as_text
from trustjax.data.readers import layouts
from trustjax.data.readers.cells import Cells
from trustjax.data.readers.headers import Expected, Opening, find_header, is_comment
from trustjax.data.readers.names import Kind, names_columns
from trustjax.errors import InputError

_DELIMITERS = ("\t", ";", ",", "|", "::", " ")  # among equally good ones, the first wins
_UNIT_SEPARATOR = "\x1f"
_SAMPLE_LINES = 200
_NO_LETTERS = re.compile(r"[\W\d]+")
_FOOTER = re.compile(r"\(\d+ rows?( affected)?\)|\d+ rows? (in set|selected)\b.*")
_RULE = re.compile(r"[-+=:|,;\s]*---[-+=:|,;\s]*|```\w*")  # under a database's header, or around pasted text


def parse(text: str, expected: Expected, delimiter: str | None = None) -> Cells:
    """Splits text into cells."""
    if "\r" in text and "\r" in (text := text.replace("\r\n", "\n")):  # an old Mac's line end, unless it is quoted
        text = (
            re.sub(r'("[^"\n]*")|\r', lambda match: match[1] or "\n", text)
            if "\n" in text
            else text.replace("\r", "\n")
        )
    opening = _opening(text, expected, delimiter)
    if not opening.rows:
        return Cells(None, [], np.zeros(0, int))
    if len(expected.flagged) == 2 and re.fullmatch(r"[1-9]\d*-", expected.flagged[1]):
        return _read_lists(text, opening, expected)
    names, start = find_header(opening, expected)
    rows = [row for at, row in opening.rows.items() if at >= start and not _is_remark(opening.lines[at])]
    if names and rows:
        names = _fitted(names, rows, is_quoted=opening.lines[start - 1].startswith('"'))
    width = len(names) if names else opening.width
    body = text.split("\n", start)[-1] if opening.length > start else ""
    columns, lines = _read_rows(body, opening, width, start, expected)
    skipped = sum(at < start - bool(names) and not _is_remark(line) for at, line in opening.lines.items())
    return _without_remarks(Cells(names, columns, lines, True, skipped), opening.delimiter, expected)


def _opening(text: str, expected: Expected, delimiter: str | None) -> Opening:
    kind = expected.kind
    numbered = itertools.islice(enumerate(re.finditer(r"(.*)\n?", text)), 100 * _SAMPLE_LINES)
    lines = dict(itertools.islice(((at, line[1]) for at, line in numbered if line[1].strip()), _SAMPLE_LINES))
    typical = [line for line in lines.values() if not _is_remark(line)] or list(lines.values()) or [""]
    numeric = len(list(itertools.takewhile(_NO_LETTERS.fullmatch, reversed(typical))))
    if numeric > 1 and len(typical) - numeric < 10:  # a few rows of numbers outweigh the prose above them
        typical = typical[-numeric - 1 :]
    if delimiter is None:
        delimiter = _pick_delimiter(typical, kind)
        headers = (_split(line, delimiter) for line in lines.values())
        if kind.required == 1 and not any(len(row) > 1 and names_columns(row, kind, ()) for row in headers):
            delimiter = _UNIT_SEPARATOR  # one id a line, whatever it holds
    rows = {
        at: row
        for at, line in lines.items()
        if any(row := _split(line, delimiter)) and (row[0] in expected.known or not _is_decoration(line))
    }
    widths = [len(_split(line, delimiter)) for line in reversed(typical)]
    width = max(widths, key=collections.Counter(widths).__getitem__)
    end = len(text.rstrip()) if text.endswith(("\n\n", " ")) else len(text) - text.endswith("\n")
    return Opening({at: lines[at] for at in rows}, rows, delimiter, width, text.count("\n", 0, end) + 1)


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.strip().replace("\t", " ")
    elif delimiter == "::":
        line, delimiter = line.replace("::", _UNIT_SEPARATOR), _UNIT_SEPARATOR
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter) if cell or delimiter != " "] or [""]
    line = line[:100_000].replace("\r", " ")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _is_decoration(line: str) -> bool:
    return bool(_FOOTER.fullmatch(line.strip()) or _RULE.fullmatch(line.strip()))


def _is_remark(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith(("#", "% ", "%%")) or _is_decoration(line)


def _pick_delimiter(lines: list[str], kind: Kind) -> str:
    def agreement(delimiter: str) -> float:
        widths = collections.Counter(len(_split(line, delimiter)) for line in unquoted)
        count = max((count for width, count in widths.items() if width >= max(2, kind.required)), default=0)
        if delimiter != " ":
            return count
        # Spaces also occur inside ids and titles, so they count in full only under their own header.
        return (
            count
            if names_columns(_split(lines[0], " "), kind, ()) and not re.search("[\t;,|]", lines[0])
            else count / 2
        )

    if all(re.fullmatch(r" *\d+ +\d+([ \t]+[-+.\de]+)*\s*", line) for line in lines[len(lines) // 2 :]):
        return " "  # whatever the prose above has, and though KONECT puts tabs between later columns
    unquoted = [re.sub(r'(?<!\S)"[^"]*"(?!\S)', "_", line) if '"' in line else line for line in lines]
    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else max(_DELIMITERS, key=lines[0].count)


def _fitted(names: list[str], rows: list[list[str]], *, is_quoted: bool) -> list[str]:
    """A header with as many names as the rows have cells, where a program leaves one out or adds a blank one."""
    widths = set(map(len, rows))
    if widths == {len(names) + 1} and not any(row[-1] for row in rows):
        return [*names, ""]
    if widths == {len(names) + 1} and is_quoted and len({row[0] for row in rows}) == len(rows):
        return ["", *names]  # R's write.table has no name for its row names
    return names[:-1] if widths == {len(names) - 1} and not names[-1] else names


def _read_lists(text: str, opening: Opening, expected: Expected) -> Cells:
    """Lines of any length, whose last cells become one list."""
    first = int(expected.flagged[1][:-1]) - 1
    numbered = enumerate(text.split("\n"), 1)
    rows = {at: row for at, line in numbered if not _is_remark(line) and any(row := _split(line, opening.delimiter))}
    if rows and names_columns(rows[min(rows)], expected.kind, ()):
        del rows[min(rows)]
    columns = [[row[at] if at < len(row) else "" for row in rows.values()] for at in range(first)]
    return Cells(None, [*columns, [list(filter(None, row[first:])) for row in rows.values()]], np.array(list(rows)))


def _read_rows(
    body: str, opening: Opening, width: int, start: int, expected: Expected
) -> tuple[list[pa.Array], np.ndarray]:
    body, delimiter = _with_simple_delimiter(body, opening.delimiter)
    irregular: list[pyarrow.csv.InvalidRow] = []

    def is_skipped(row: pyarrow.csv.InvalidRow) -> bool:
        return _is_remark(row.text.replace(delimiter, " "))

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        irregular.append(row)
        return "skip" if is_skipped(row) else "error"

    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader((body if body.endswith("\n") else body + "\n").encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),  # threads lose numbers
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not irregular or is_skipped(irregular[-1]):
            raise InputError(f"{expected.source}: a row is too long, or a quote is never closed") from error
        row = irregular[-1]
        line = start + body.count("\n", 0, ("\n" + body + "\n").find(f"\n{row.text}\n")) + 1
        problem = f"expected {width} columns, found {row.actual_columns}{_ragged_hint(opening, line, start, expected)}"
        raise InputError(f"{expected.source}, line {line}: {problem}") from None

    lines = np.delete(np.arange(len(table) + len(irregular)), [row.number - 1 for row in irregular]) + start + 1
    cells = table.columns
    if '"' in body:  # a quoted cell may span lines, or hold `::`
        breaks = np.sum([pc.count_substring(column, "\n").to_numpy() for column in cells], axis=0)
        lines += np.cumsum(breaks) - breaks
        if delimiter == _UNIT_SEPARATOR:
            cells = [pc.replace_substring(column, delimiter, "::") for column in cells]
    is_trim = body.isascii() and not any(mark in body for mark in set('" \t\v\f\x1c\x1d\x1e\x1f') - {delimiter})
    return [column.combine_chunks() if is_trim else as_text(column) for column in cells], lines


def _ragged_hint(opening: Opening, line: int, start: int, expected: Expected) -> str:
    rows = [row for at, row in opening.rows.items() if at >= start]
    hint = (
        "; if it is a title or a line of counts, remove it"
        if line == start + 1 and len(rows[0]) != opening.width
        else ""
    )
    if len({row[0] for row in rows}) == len(rows) > 1 and expected.kind.required > 1:
        hint += f". If the file has {layouts.line_for_each_user(expected)}"
    return hint


def _with_simple_delimiter(body: str, delimiter: str) -> tuple[str, str]:
    """Rewrites what Arrow cannot split: `::`, runs of spaces, and spaces before a quote."""
    if delimiter == "::":
        body, delimiter = body.replace("::", _UNIT_SEPARATOR), _UNIT_SEPARATOR
    if delimiter != " ":
        # Each match takes a whole quoted cell, so that its inside stays as it is.
        padded_cell = rf'(?m)(^|{re.escape(delimiter)}) *((?:"[^"]*"?)+)'
        return (re.sub(padded_cell, r"\1\2", body) if '"' in body and ' "' in body else body), delimiter
    # NumPy finds a pair of bytes several times faster than `in` does, where both are common.
    codes = np.frombuffer(body.encode(), np.uint8)
    space, newline = codes == ord(" "), codes == ord("\n")
    if "\t" in body or (space[:-1] & space[1:]).any():
        body = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", body)
        return body.strip(" ").replace("\n ", "\n").replace(" \n", "\n"), delimiter
    body = body.replace("\n ", "\n") if (newline[:-1] & space[1:]).any() else body
    body = body.replace(" \n", "\n") if (space[:-1] & newline[1:]).any() else body
    return body.strip(" "), delimiter


def _without_remarks(cells: Cells, delimiter: str, expected: Expected) -> Cells:
    """Drops blank rows, repeated headers, footers, and comments that happen to have a row's width."""
    columns, lines, names = cells.columns, cells.lines, cells.names
    first = next((column for column in columns if pc.max(pc.binary_length(column)).as_py()), columns[0])
    suspect = pc.is_in(pc.utf8_slice_codeunits(first, 0, 1), pa.array(["", *"#%(`-:"], TEXT))
    if names:
        suspect = pc.or_(suspect, pc.is_in(first, pa.array(names, TEXT)))
    at = np.flatnonzero(suspect)
    keep = np.ones(len(first), bool)
    for position, *row in zip(at, *(column.take(at).to_pylist() for column in columns), strict=True):
        is_header = names and [row[0].lstrip("#% "), *row[1:]] == names
        is_remark = not any(row) or _is_decoration(" ".join(row)) or is_comment(row, expected.kind, delimiter)
        keep[position] = row[0] in expected.known or not (is_header or is_remark)
    if not keep.all():
        columns, lines = [column.filter(keep) for column in columns], lines[keep]
    # A delimiter at the end of each row makes a column that holds nothing.
    width = len(columns)
    while width > expected.kind.required and not (names and names[width - 1]):
        if pc.max(pc.binary_length(columns[width - 1])).as_py():
            break
        width -= 1
    return dataclasses.replace(cells, names=names and names[:width], columns=columns[:width], lines=lines)
