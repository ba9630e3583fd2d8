"""A source's columns before they have roles."""

import dataclasses
import os
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.ids import as_text

MISSING = frozenset(("", "\\N", "NULL", "null", "NA", "N/A", "n/a", "None"))
_SAMPLE_ROWS = 300

Source = Any  # a path, a DataFrame, an Arrow table, a mapping of columns, rows, or a SciPy matrix


@dataclasses.dataclass(frozen=True)
class Cells:
    """A header, if there is one, and columns. A column becomes text only when it is needed.

    Attributes:
        names: The header.
        columns: Arrow arrays, or sequences of Python values.
        lines: The line or row on which each entry stands, from 1.
        from_text: Whether the columns are already trimmed text, which a person may have typed.
        skipped: How many lines of a preamble stand above the header or data.
    """

    names: list[str] | None
    columns: list[Any]
    lines: np.ndarray
    from_text: bool = False
    skipped: int = 0
    _heads: dict[int, list[str]] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def name(self, at: int) -> str:
        """A column's name, or "" if there is no header."""
        return self.names[at] if self.names else ""

    def text(self, at: int) -> pa.Array:
        """A whole column."""
        return self.columns[at] if self.from_text else as_text(self.columns[at])

    def head(self, at: int) -> list[str]:
        """A column's first cells, from which to judge what it holds."""
        if at not in self._heads:
            try:
                self._heads[at] = as_text(self.columns[at][:_SAMPLE_ROWS]).to_pylist()
            except (pa.ArrowException, UnicodeError):  # such as images, which matter only if the column gets a role
                self._heads[at] = ["?"] * min(len(self.lines), _SAMPLE_ROWS)
        return self._heads[at]

    def sample(self, at: int) -> list[str]:
        """A column's first cells that are not missing."""
        return [cell for cell in self.head(at) if cell not in MISSING]


def is_path(source: Source) -> bool:
    """Whether a source names a file or folder."""
    return isinstance(source, str | os.PathLike)
