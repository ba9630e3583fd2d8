"""What every format and every Python table becomes: columns of Arrow arrays, read in batches."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.ids import as_text
from trustjax.data.readers.dialects import Dialect
from trustjax.data.readers.names import Schema
from trustjax.data.readers.options import ReadOptions
from trustjax.data.readers.values import MISSING
from trustjax.errors import InputError, require

MAX_ROWS = 500_000_000
HEAD_ROWS = 300

type Source = Any  # a path, a DataFrame, an Arrow table, a mapping of columns, rows, or a SciPy matrix
type Batch = tuple[list[pa.Array], np.ndarray]  # some columns of some rows, and each row's line


@dataclasses.dataclass(eq=False)
class Reading:
    """One source being read: what it should hold, and an account of the lines that give no row.

    Attributes:
        label: Its name in messages.
        file: The argument or flag that gave it, such as "trust".
        schema: What it should hold.
        options: How to read it.
        known: Ids. A line that starts with one is data, whatever it looks like.
        events: The meanings that training settled for kinds of event, or None in training.
        unit: What messages call a place in it.
        skipped: How many lines are no rows, such as comments, by cause.
        left_out: How many rows do not count, by cause.
    """

    label: str
    file: str
    schema: Schema
    options: ReadOptions
    known: Container[str] = ()
    events: Mapping[str, str] | None = None
    unit: str = "row"
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    left_out: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @classmethod
    def of(cls, source: Source, file: str, schema: Schema, options: ReadOptions, **known: Any) -> "Reading":
        """The start of reading a source, with any `known` ids or `events`."""
        return cls(os.fspath(source) if is_path(source) else file, file, schema, options, **known)

    @property
    def flagged(self) -> list[str]:
        """The columns that the user named."""
        return self.options.columns(self.schema.flag)

    @property
    def lists_from(self) -> int | None:
        """The position from which each line's cells are one list, if the flag ends as in `1,2-`."""
        is_open = len(self.flagged) == 2 and re.fullmatch(r"[1-9]\d*-", self.flagged[1])
        return int(self.flagged[1][:-1]) - 1 if is_open else None

    @property
    def advice(self) -> str:
        """How to settle the columns."""
        return f"name the {', '.join(self.schema.roles)} columns, in that order, with {self.schema.flag}"

    def summary(self, read: str) -> str:
        """A note of what was read, and of the lines that were no rows."""
        skipped = ", ".join(f"{count:,} {what}" for what, count in self.skipped.items() if count)
        return f"{self.label}: read {read}; skipped {skipped}" if skipped else f"{self.label}: read {read}"

    def error(self, line: int, problem: str) -> InputError:
        """An error that names a place."""
        return InputError(f"{self.label}, {self.unit} {line}: {problem}")

    def reject(self, count: int, cause: str, line: int, problem: str) -> None:
        """Counts faulty rows if they may be skipped, and otherwise raises for the first."""
        if self.schema.is_lookup:  # no summary would tell of them
            raise self.error(line, problem)
        if not self.options.skip_bad_rows:
            raise self.error(line, f"{problem}; --skip_bad_rows leaves such rows out")
        self.left_out[cause] += count


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """A source's columns before they have roles. A column that nobody asks for is never touched.

    Attributes:
        names: Each column's name, or "" for each if there is no header.
        peek: A column's first cells.
        read: Some columns, batch by batch. It can be called once.
        dialect: How cells are quoted, if they come from text. They are then as written.
    """

    names: list[str]
    peek: Callable[[int], Any]
    read: Callable[[list[int]], Iterator[Batch]]
    dialect: Dialect | None = None
    _heads: dict[int, list[str]] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @property
    def has_header(self) -> bool:
        """Whether any column has a name."""
        return any(self.names)

    def title(self, at: int) -> str:
        """What messages call a column."""
        return repr(self.names[at]) if self.names[at] else f"column {at + 1}"

    def text(self, cells: Any) -> pa.Array:
        """Cells of this source as plain text."""
        return self.dialect.unquoted(as_text(cells)) if self.dialect else as_text(cells)

    def head(self, at: int) -> list[str]:
        """A column's first cells, from which to judge what it holds."""
        if at not in self._heads:
            cells = self.peek(at)[:HEAD_ROWS]
            try:
                self._heads[at] = self.text(cells).to_pylist()
            except (pa.ArrowException, UnicodeError, InputError):
                self._heads[at] = ["?"] * len(cells)  # such as images, which matter only if the column gets a role
        return self._heads[at]

    def sample(self, at: int) -> list[str]:
        """A column's first cells that are not missing."""
        return [cell for cell in self.head(at) if cell not in MISSING]


def is_path(source: Source) -> bool:
    """Whether a source names a file or folder."""
    return isinstance(source, str | os.PathLike)


def check_rows(label: str, rows: int) -> None:
    """Refuses a source that has too many rows."""
    require(rows <= MAX_ROWS, f"{label} is over the limit of {MAX_ROWS:,} rows")
