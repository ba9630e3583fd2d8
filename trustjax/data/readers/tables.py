"""The columns that have a role, as ids, numbers and times. A row is kept, counted by its cause, or an error."""

import dataclasses
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, as_text, is_rounded, with_plain_spaces
from trustjax.data.readers import times, values
from trustjax.data.readers.cells import Cells, Reading
from trustjax.errors import InputError

MAX_ID_LENGTH = 1000
_PLACEHOLDER = r"(?i)^(null|na|n/a|<na>|none|nan|nil|undefined|\(not set\)|\(null\))$"
_MOST_PLACEHOLDERS = {"item": 9}  # a title may be `None`, while two rows of a user `None` may be two guests
# What text may hold in place of an id.
_NO_IDS = {
    r"^\\N$": "is null",
    r"^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!)$": "{} is a spreadsheet's error",
    r"^#UNCALCULATED!$": "is a formula without a value; open the workbook and save it",
    r'^"[^"]*$': "{} has a quote that is never closed",
}
_SUSPECT = "|".join(f"(?:{pattern})" for pattern in (_PLACEHOLDER, *_NO_IDS))


@dataclasses.dataclass(eq=False)
class Table:
    """The columns that have a role.

    Attributes:
        reading: The source, and the account of its lines.
        cells: Its header, and how its cells become text.
        roles: The position of each role's column.
        columns: Each role's column, in parts, as the source has it. Ids are one part, dictionary-encoded.
        lines: The line or row on which each entry stands.
        kept: Whether each entry still counts.
        listed: If cells list several ids, how many rows gave the entries.
    """

    reading: Reading
    cells: Cells
    roles: dict[str, int]
    columns: dict[str, list[pa.Array]]
    lines: np.ndarray
    kept: np.ndarray
    listed: int = 0

    def name(self, role: str) -> str:
        """A role's name in the header, or ""."""
        return self.cells.names[self.roles[role]]

    def cell(self, role: str, row: int) -> str:
        """One cell, as text."""
        for part in self.columns[role]:
            if row < len(part):
                break
            row -= len(part)
        return self.cells.text(part[row : row + 1])[0].as_py()

    def check(self, faulty: Any, role: str, problem: str, cause: str = "") -> None:
        """Raises for the first faulty row. `{}` stands for its cell. With a `cause`, such rows may be left out."""
        faulty = faulty & self.kept
        if not faulty.any():
            return
        row = int(faulty.argmax())
        problem = problem.replace("{}", repr(self.cell(role, row)[:40]))
        if not cause:
            raise self.reading.error(self.lines[row], problem)
        self.reading.reject(int(faulty.sum()), cause, self.lines[row], problem)
        self.kept &= ~faulty

    def leave_out(self, rows: np.ndarray, cause: str) -> None:
        """Counts rows that are no fault, and do not count."""
        self.reading.left_out[cause] += int((rows & self.kept).sum())
        self.kept &= ~rows

    def distinct(self, role: str) -> tuple[pa.Array, np.ndarray]:
        """A column's distinct cells as text, and each row's position among them."""
        written, codes = encoded(self.columns[role])
        return self.cells.text(written), codes

    def numbers(self, role: str, missing: Any = ()) -> np.ndarray:
        """A column of finite numbers, with NaN for blank cells and for `missing` ones."""
        parts, marks = self.columns[role], as_text(missing).to_pylist() if len(missing) else []
        if all(pa.types.is_integer(part.type) or part.type == pa.float64() for part in parts):
            numbers = np.concatenate([np.asarray(part) for part in parts], dtype=float)
        else:  # a float32 too, so that 4.1 stays 4.1
            cells, codes = self.distinct(role)
            cells = pc.if_else(pc.is_in(cells, pa.array(marks, TEXT)), "", cells)
            is_text = parts[0].type == TEXT or pa.types.is_string(parts[0].type)
            parsed = values.parse_numbers(cells, are_whole=role == "count" and is_text)
            if np.isinf(parsed).any():  # leaving these out would lose rows that are sound
                mixed = np.isinf(parsed) & np.asarray(pc.match_substring_regex(cells, r"^-?\d+,\d+$"))
                self.check(mixed[codes], role, f"{{}} has a comma where other {role}s have a decimal point")
            numbers = parsed[codes]
        for mark in filter(values.is_number, marks):
            numbers[numbers == values.number(mark)] = np.nan
        faulty = (numbers > values.LARGEST) | (numbers < -values.LARGEST)
        self.check(faulty, role, f"{{}} is no {role}: it is not a finite number", f"rows whose {role} is no number")
        return numbers

    def times(self) -> np.ndarray | None:
        """Seconds since 1970 or periods, with NaN for missing ones, if there is a time."""
        if "time" not in self.columns:
            return None
        try:
            time = times.parse_times(self.columns["time"], self.reading.options.time_format)
        except InputError as error:
            raise InputError(f"{self.reading.label}: {error.args[0]}") from None
        faulty = np.isinf(time)  # if most are, the form is at fault
        cause = "rows whose time is no time" if 2 * np.count_nonzero(faulty) < len(time) else ""
        self.check(faulty, "time", "{} is not a time; give its form with --time_format", cause)
        return time

    def ids(self, role: str, known: Container[str] = ()) -> pa.DictionaryArray:
        """A column of ids, checked, in which each distinct one is stored once. A `known` id is never at fault."""
        written, codes = encoded(self.columns[role])
        ids = self.cells.text(written)

        def rows(faulty: Any) -> np.ndarray:
            faulty = np.array(faulty)
            faulty[faulty] = [name not in known for name in ids.filter(faulty).to_pylist()]
            return faulty[codes] & self.kept

        lengths, cause = pc.utf8_length(ids).to_numpy(), f"rows with no {role}"
        if lengths.min() == 0 or lengths.max() > MAX_ID_LENGTH:
            self.check(rows(lengths == 0), role, f"the {role} is blank", cause)
            self.check(rows(lengths > MAX_ID_LENGTH), role, f"the {role} is over {MAX_ID_LENGTH} characters", cause)
        if self.cells.dialect and pc.any(pc.match_substring_regex(written := as_text(written), _SUSPECT)).as_py():
            for pattern, problem in _NO_IDS.items():
                self.check(rows(pc.match_substring_regex(written, pattern)), role, f"the {role} {problem}", cause)
            blank = rows(pc.match_substring_regex(written, _PLACEHOLDER))
            if not self.reading.schema.is_lookup and np.count_nonzero(blank) > _MOST_PLACEHOLDERS.get(role, 1):
                self.check(blank, role, f"the {role} {{}} stands for a blank; put it in quotes if it is an id", cause)
        if (rounded := is_rounded(written, ids)).any():
            self.check(rows(rounded), role, f"the {role} {{}} was rounded, as a long number; save the column as text")
        if (plain := with_plain_spaces(ids)) is not ids:  # as in text copied from a web page
            ids = plain if self.cells.dialect else pc.if_else(pc.is_in(plain, ids), plain, ids)
        if len(ids) > 1 and len((merged := ids.dictionary_encode()).dictionary) < len(ids):  # as ` ann` and `"ann"`
            ids, codes = merged.dictionary, merged.indices.to_numpy()[codes]
        return pa.DictionaryArray.from_arrays(codes, ids, safe=False)

    def summary(self) -> str:
        """How many rows were read, from which columns, and which lines were no rows."""
        rows = np.count_nonzero(self.kept)
        read = f"{rows:,} pairs from {self.listed:,} rows" if self.listed else f"{rows:,} rows"
        names = [f"{role} = {self.cells.title(at)}" for role, at in self.roles.items() if not role.startswith("remark")]
        return self.reading.summary(f"{read} ({', '.join(names)})")


def encoded(parts: list[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells of a column in parts, in the order in which they first come, and each row's position."""
    if not isinstance(parts[0], pa.DictionaryArray):
        parts = pa.chunked_array(parts).dictionary_encode("encode").chunks
    codes = [part.indices.to_numpy() for part in parts]
    return parts[-1].dictionary, codes[0] if len(codes) == 1 else np.concatenate(codes)


def is_list(kind: pa.DataType) -> bool:
    """Whether a column's cells are lists."""
    return hasattr(kind, "value_field")
