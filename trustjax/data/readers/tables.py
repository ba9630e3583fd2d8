"""Any supported source, as text columns with known roles."""

import dataclasses
import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.readers import columns, layouts, lists, values
from trustjax.data.readers.cells import Source, is_path
from trustjax.data.readers.formats import file_cells
from trustjax.data.readers.headers import Expected
from trustjax.data.readers.names import Kind
from trustjax.data.readers.objects import object_cells
from trustjax.data.readers.options import ReadOptions
from trustjax.errors import EmptyError, InputError

MAX_ID_LENGTH = 1000
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)
_ROUNDED = r"^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$"  # as a spreadsheet saves an ISBN


@dataclasses.dataclass(frozen=True)
class Table:
    """The columns that have a role, and what it takes to point at a row.

    Attributes:
        source: The name in messages.
        kind: What the table holds.
        cells: Each role's column, as text.
        names: Each role's name in the header, if there is one.
        lines: The line or row of each entry.
        from_text: Whether a person may have typed it.
        notes: Which columns were read, and what was skipped.
    """

    source: str
    kind: Kind
    cells: dict[str, pa.Array]
    names: dict[str, str]
    lines: np.ndarray
    from_text: bool
    notes: tuple[str, ...]

    def error(self, row: int, cause: str) -> InputError:
        """An error that names the row's place."""
        return InputError(f"{self.source}, {'line' if self.from_text else 'row'} {self.lines[row]}: {cause}")

    def check(self, faulty: Any, role: str, cause: str) -> None:
        """Raises for the first row where `faulty` is true. `{}` in `cause` stands for the cell."""
        for row in np.flatnonzero(faulty)[:1]:
            raise self.error(row, cause.format(repr(self.cells[role][row].as_py()[:40])))

    def numbers(self, role: str) -> np.ndarray:
        """A column of finite numbers, with NaN for missing cells."""
        return values.parse_numbers(self.cells[role], role, self.error)

    def ids(self, role: str, known: Container[str] = ()) -> pa.DictionaryArray:
        """A column of ids, checked, in which each distinct one is stored once. A `known` id is never at fault."""
        encoded = self.cells[role].dictionary_encode()
        ids, codes = encoded.dictionary, encoded.indices.to_numpy()
        lengths = pc.utf8_length(ids).to_numpy()
        faults = {"is blank": lengths == 0, f"is over {MAX_ID_LENGTH} characters": lengths > MAX_ID_LENGTH}
        if self.from_text:
            faults["is null"] = pc.equal(ids, "\\N")
            faults["runs past the line; is a quote left open?"] = pc.match_substring(ids, "\n")
            if not self.kind.is_lookup and pc.any(pc.match_substring(ids, "E+")).as_py():
                faults["{} was rounded by a spreadsheet; save the column as text"] = pc.match_substring_regex(
                    ids, _ROUNDED
                )
        for cause, faulty in faults.items():
            if wrong := [code for code in np.flatnonzero(faulty) if ids[code].as_py() not in known]:
                self.check(codes == wrong[0], role, f"the {role} {cause}")
        return encoded


def read_table(source: Source, kind: Kind, label: str, options: ReadOptions, known: Container[str] = ()) -> Table:
    """Reads a source and settles its columns. `label` names it in messages if it is no file."""
    expected = Expected(os.fspath(source) if is_path(source) else label, kind, options.columns(kind.flag), known)
    label = expected.source
    try:
        cells = (
            file_cells(Path(source), expected, options.encoding) if is_path(source) else object_cells(source, expected)
        )
        if not len(cells.lines):
            raise EmptyError(f"{label} is empty: it has no rows of data")
        if len(expected.flagged) == 2 and expected.flagged[1] == f"{len(cells.columns)}-":
            expected = dataclasses.replace(expected, flagged=[expected.flagged[0], str(len(cells.columns))])
        layouts.refuse_other_layouts(cells, expected)
        cells = columns.with_whole_times(cells, expected)
        roles = columns.assign_roles(cells, expected)
        chosen, lines = lists.one_id_a_cell(cells, roles, expected)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{label}: a column is neither text, numbers nor times") from error

    names = {role: cells.names[at] for role, at in roles.items()} if cells.names else {}
    found = (f"{role} = {repr(names[role]) if names else f'column {at + 1}'}" for role, at in roles.items())
    skipped = f"; skipped {cells.skipped} line(s) above the data" if cells.skipped else ""
    table = Table(label, kind, chosen, names, lines, cells.from_text, (f"{label}: {', '.join(found)}{skipped}",))
    if table.from_text and not kind.is_lookup:
        _refuse_total_row(table)
    return table


def _refuse_total_row(table: Table) -> None:
    users = table.cells[table.kind.id_roles[0]]
    if _TOTAL.fullmatch(last := users[-1].as_py()) and pc.sum(pc.equal(users, last)).as_py() == 1:
        raise table.error(-1, f"{last!r} looks like a total row; remove it")
