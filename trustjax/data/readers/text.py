"""Delimited text as cells, block by block. Every line becomes a row, is counted by its cause, or is an error."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT
from trustjax.data.readers import headers, layouts
from trustjax.data.readers.cells import HEAD_ROWS, Batch, Cells, Reading, check_rows
from trustjax.data.readers.dialects import HIDDEN_BREAK, MAX_COLUMNS, Dialect
from trustjax.data.readers.names import named_columns
from trustjax.errors import require

BLOCK = 1 << 22  # characters
LONGEST_LINE = 1 << 25  # a quote that stays open for longer is plain text
_TOP_LINES = 1000
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n|$)")
_OPEN_QUOTE = "\0"  # stands for the first line of a record that had swallowed rows
_ODD = rf"{headers.DECORATION}|^[\s,;|]*[#%]|^\x00$"

type _Rows = tuple[pa.ListArray, np.ndarray]  # each row's cells, and its line


def text_cells(first: str, blocks: Iterator[str], reading: Reading, delimiter: str | None = None) -> Cells:
    """The cells of a text, given its first block of whole lines and the others."""
    _check_lines(first, reading)
    skipped = _lines_to_skip(first, reading, delimiter)
    ends = [line.end() for line in itertools.islice(_LINE.finditer(first), skipped) if line[0]]
    reading.skipped["lines by --skip_rows"] += len(ends)
    first = "\n" * len(ends) + first[max(ends, default=0) :]  # the other lines keep their numbers
    opening = headers.with_any_header(headers.find_opening(_top(first, skipped), reading, delimiter), reading)
    parser = _Parser(opening, reading, len(ends))
    problem = f"is over the limit of {MAX_COLUMNS:,} columns; a users × items grid needs one pair a row"
    require(parser.width <= MAX_COLUMNS or reading.lists_from, f"{reading.label} {problem}")
    batches = filter(lambda rows: len(rows[1]), parser.rows(itertools.chain([first], blocks)))
    top = list(itertools.islice(batches, 1))

    def column(rows: pa.ListArray, at: int) -> pa.Array:
        if at == reading.lists_from:
            return pc.list_slice(rows, at)
        return rows.values.take(rows.offsets.to_numpy()[:-1] + at)

    def read(places: list[int]) -> Iterator[Batch]:
        for rows, lines in itertools.chain(top, batches):
            yield [column(rows, at) for at in places], lines

    width = parser.width if reading.lists_from is None else reading.lists_from + 1
    names = list(opening.names) if opening.names and reading.lists_from is None else [""] * width
    return Cells(names, lambda at: column(top[0][0][:HEAD_ROWS], at) if top else [], read, opening.dialect)


def _check_lines(block: str, reading: Reading) -> None:
    is_cut = len(block) > LONGEST_LINE and not block.endswith(("\n", "\r"))
    require(not is_cut, f"{reading.label} has a line over the limit of {LONGEST_LINE:,} characters")


def _top(text: str, skipped: int = 0) -> str:
    return "".join(line[0] for line in itertools.islice(_LINE.finditer(text), skipped + _TOP_LINES)) + "\n"


def _lines_to_skip(first: str, reading: Reading, delimiter: str | None) -> int:
    """One `--skip_rows` for several files leaves alone those that have a known header, or that start with data."""
    given, is_meant = reading.options.for_file("skip_rows", reading.file)
    require(given.isdecimal() or not given, f"--skip_rows takes a number of lines, not {given!r}")
    if not given or is_meant:
        return int(given or 0)
    opening, lines = headers.find_opening(_top(first), reading, delimiter), int(given)
    body = opening.below(lines if len(opening.rows) > lines else 0)
    return 0 if opening.names or all(map(body.includes, opening.above(lines).values())) else lines


class _Parser:
    """Turns the records of one text into rows of one width."""

    def __init__(self, opening: headers.Opening, reading: Reading, skipped: int) -> None:
        self.opening, self.reading, self.dialect, self.skipped = opening, reading, opening.dialect, skipped
        self.body = opening.below(opening.start)
        self.width = len(opening.names) or self.body.width or 1
        self.header = ""  # as written, to know it again where files were joined

    def rows(self, blocks: Iterator[str]) -> Iterator[_Rows]:
        """Each block's rows."""
        line = 1
        for records in _records(blocks, self.dialect, self.reading):
            records, spans = self._without_open_quotes(records)
            lines = (line + np.cumsum(spans) - spans).astype(np.int32)
            start = self._count_top(records, spans) if line == 1 else 0
            line += int(spans.sum())
            check_rows(self.reading.label, line)
            self.reading.skipped["lines inside quoted cells"] += int(spans[start:].sum()) - len(spans[start:])
            yield self._sifted(records[start:], lines[start:])

    def _count_top(self, records: pa.Array, spans: np.ndarray) -> int:
        """Counts the lines above the data, and returns the position of its first record."""
        has_header, start = bool(self.opening.names), max(self.opening.start, self.skipped)
        self.header = records[start - 1].as_py() if has_header else ""
        self.reading.skipped["header"] += has_header
        self.reading.skipped["lines above the data"] += int(spans[self.skipped : start].sum()) - has_header
        return start

    def _without_open_quotes(self, records: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """The records, and how many lines each spans. One that has swallowed rows is put back into its lines."""
        if b"\0" not in records.buffers()[2].to_pybytes():  # nothing is hidden
            return records, np.ones(len(records), int)
        spans = pc.count_substring(records, HIDDEN_BREAK).to_numpy() + 1
        long = np.flatnonzero(spans > 1)
        open_ones = [
            at for at, record in zip(long, records.take(long).to_pylist(), strict=True) if self._has_rows(record)
        ]
        if not open_ones:
            return records, spans
        parts = [[record] for record in records.to_pylist()]
        for at in open_ones:
            lines = self.dialect.revealed(parts[at][0]).split("\n")[1:]
            parts[at] = [_OPEN_QUOTE, *(self.dialect.records(line + "\n")[0][0].as_py() for line in lines)]
        return self._without_open_quotes(pa.array(itertools.chain(*parts), TEXT))

    def _has_rows(self, record: str) -> bool:
        """Whether a record's first line, and half of its others, would each be a row if quotes meant nothing."""
        mark = self.dialect.delimiter
        cells = self.dialect.cells(record)
        at = next(at for at, cell in enumerate(cells) if HIDDEN_BREAK in cell)
        cells[at] = self.dialect.revealed(cells[at])
        first, *others = filter(str.strip, mark.join(cells).split("\n"))

        def is_row(line: str) -> bool:
            is_prose = mark == "," and ", " in line and ", " not in first
            row = [cell.strip() for cell in self.dialect.cells(line)]
            return not is_prose and self.body.fits(row, ignoring=at)

        if not is_row(first) or 2 * sum(map(is_row, others)) < len(others):
            return False
        return self.dialect.rows(pa.array([record], TEXT))[0][0] not in self.reading.known

    def _sifted(self, records: pa.Array, lines: np.ndarray) -> _Rows:
        """The records that are rows. Arrow picks out the odd ones, and only those are looked at one by one."""
        if (is_empty := np.asarray(pc.binary_length(records)) == 0).any():
            self.reading.skipped["blank lines"] += int(is_empty.sum())
            records, lines = records.filter(~is_empty), lines[~is_empty]
        rows, reading = self.dialect.split(records), self.reading
        widths = np.diff(rows.offsets.to_numpy())
        is_ragged = widths != self.width if reading.lists_from is None else widths < reading.lists_from
        is_odd = np.asarray(pc.match_substring_regex(records, _ODD))
        odd = np.flatnonzero(is_ragged | is_odd | np.asarray(pc.equal(records, self.header)))
        if not len(odd):
            return rows, lines
        kept, written = np.ones(len(records), bool), records.take(odd)
        for at, record, row in zip(odd, written.to_pylist(), self.dialect.rows(written), strict=True):
            if row[0] in reading.known and not is_ragged[at]:
                continue
            kept[at] = False
            if record == _OPEN_QUOTE:
                problem = "a quote opens here and takes in the rows below; close it, or double it"
                reading.reject(1, "rows with a quote left open", lines[at], problem)
            elif re.match(headers.DECORATION, record):
                reading.skipped["rules and footers" if any(row) else "blank lines"] += 1
            elif record == self.header:
                reading.skipped["repeated headers"] += 1
            elif self._is_comment(record, row):
                reading.skipped["comments"] += 1
            elif is_ragged[at]:
                problem = f"expected {self.width} columns, found {widths[at]}{self._hint(lines[at])}"
                reading.reject(1, "rows with too many or too few columns", lines[at], problem)
            else:
                kept[at] = True
        return rows.filter(kept), lines[kept]

    def _is_comment(self, record: str, row: list[str]) -> bool:
        if len(row) != self.width:
            return record.lstrip().startswith(("#", "%"))
        return headers.is_comment(row, self.body, self.dialect.delimiter)

    def _hint(self, line: int) -> str:
        rows = {at: row for at, row in self.opening.rows.items() if at >= self.opening.start}
        hint = layouts.lines_hint(self.opening.names, [row[0] for row in rows.values()], self.reading)
        data = next((at for at, row in rows.items() if self.body.includes(row)), 0)
        if line > max(data, 5) or named_columns(self.opening.names, self.reading.schema):
            return hint
        return f"; if it stands above the data, give --skip_rows={max(line, data)}{hint}"


def _records(blocks: Iterator[str], dialect: Dialect, reading: Reading) -> Iterator[pa.Array]:
    unfinished = ""
    for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
        _check_lines(text := unfinished + str(block), reading)
        if text and not text.endswith(("\n", "\r")):
            text += "\n"
        more_follow = following is not None and len(unfinished) < LONGEST_LINE
        records, unfinished = dialect.records(text, more_follow=more_follow)
        if len(records):
            yield records
