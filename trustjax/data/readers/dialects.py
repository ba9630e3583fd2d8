"""How text is split into records and cells.

A quote counts only if it opens a cell and another closes that cell. Any other is plain text. CSV libraries let
`"Great buy` run on to the next quote in silence, and cannot say on which line a record stands.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT

DELIMITERS = ("\t", ";", ",", "|", "::", " ")  # among equally good ones, the first wins
MAX_COLUMNS = 100_000
HIDDEN_BREAK = "\0A"
_QUOTED = r'(?s)^"(?:[^"]|""|\\")*"$'


class Dialect:
    """A delimiter. " " stands for runs of spaces and tabs, and "\\n" for one cell a line.

    Inside quotes, line breaks and delimiters are hidden behind a NUL, which no text holds. Text can then be split
    with no regard to quotes, and only the cells that are used are ever unquoted.
    """

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        marks = dict.fromkeys("\n\r" + (" \t" if delimiter == " " else delimiter))
        self._hidden = {mark: "\0" + letter for mark, letter in zip(marks, "ABCD", strict=False)}
        breaks = re.escape("".join(marks))
        edge = r"(?:::|\r|\n)" if delimiter == "::" else f"[{breaks}]"
        padding = "" if delimiter == " " else " *+"
        closing = f'"(?={padding}{edge})'
        # A cell with nothing to hide is passed over. A quote inside one is doubled, or escaped as Spark does it.
        opening = f'({edge}{padding}")(?![^"{breaks}]*+{closing})'
        cell = rf'(?:[^"]++|"")*+(?={closing}END)|(?:[^"\\]++|\\.)*+(?={closing}END)'
        self._closed = re.compile(f'{opening}((?:{cell.replace("END", "")})")', re.DOTALL)
        self._maybe_open = re.compile(opening + "((?:" + cell.replace("END", r"|\Z") + ')"?)', re.DOTALL)

    def records(self, lines: str, *, more_follow: bool = False) -> tuple[pa.Array, str]:
        """The records in whole lines, and the start of one whose quote may close in the lines that follow."""
        if '"' in lines:
            lines = (self._maybe_open if more_follow else self._closed).sub(self._hide, "\n" + lines)[1:]
        if "\r" in lines:
            lines = lines.replace("\r\n", "\n").replace("\r", "\n")
        unfinished = lines[lines.rfind("\n") + 1 :]
        return pc.split_pattern(pa.array([lines], TEXT), "\n").values[:-1], self.revealed(unfinished)

    def split(self, records: pa.Array) -> pa.ListArray:
        """Each record's cells, as written."""
        if self.delimiter == " ":
            return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(records))
        return pc.split_pattern(records, self.delimiter)

    def cells(self, record: str) -> list[str]:
        """One record's cells, as written."""
        return re.findall(r"[^ \t]+", record) if self.delimiter == " " else record.split(self.delimiter)

    def rows(self, records: pa.Array) -> list[list[str]]:
        """Each record's cells, as plain text. Of more than `MAX_COLUMNS`, just one is kept."""
        cells = pc.list_slice(self.split(records), 0, MAX_COLUMNS + 1)
        return pa.ListArray.from_arrays(cells.offsets, self.unquoted(pc.utf8_trim_whitespace(cells.values))).to_pylist()

    def unquoted(self, cells: pa.Array) -> pa.Array:
        """What trimmed cells stand for."""
        if not pc.any(pc.starts_with(cells, '"')).as_py():
            return cells
        inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
        cells = pc.if_else(pc.match_substring_regex(cells, _QUOTED), inside, cells)
        for mark, hidden in self._hidden.items():
            cells = pc.replace_substring(cells, hidden, mark)
        return pc.utf8_trim_whitespace(cells)

    def revealed(self, record: str) -> str:
        """A record as the file has it."""
        for mark, hidden in self._hidden.items():
            record = record.replace(hidden, mark)
        return record

    def _hide(self, match: re.Match[str]) -> str:
        cell = match[2]
        for mark, hidden in self._hidden.items():
            cell = cell.replace(mark, hidden)
        return match[1] + cell
