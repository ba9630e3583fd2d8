"""Raw ids, and the row numbers that stand for them inside the library."""

import functools
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.errors import require

UNKNOWN = -1
TEXT = pa.large_string()  # a column of `pa.string()` holds 2 GiB at most
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class Ids:
    """Distinct ids as text. An id's position is its row in every table."""

    def __init__(self, names: pa.Array) -> None:
        self.names = names.cast(TEXT)

    @classmethod
    def collect(cls, *columns: pa.Array) -> "Ids":
        """The distinct ids of text columns, sorted so that the order of the input's rows never matters."""
        return cls(pc.unique(pa.chunked_array([column.cast(TEXT) for column in columns], TEXT)).sort())

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names.to_pylist())}

    def find(self, names: pa.Array) -> np.ndarray:
        """The row of each id, or `UNKNOWN`."""
        if len(names) < 100:  # Arrow would hash every id again on each call
            return np.array([self._rows.get(name, UNKNOWN) for name in names.to_pylist()], np.int32)
        return pc.index_in(names, self.names).fill_null(UNKNOWN).to_numpy()

    def extended(self, other: "Ids") -> "Ids":
        """These ids in their rows, followed by the new ones in `other`."""
        return Ids(pa.concat_arrays([self.names, other.names.filter(self.find(other.names) == UNKNOWN)]))


def as_text(values: Any) -> pa.Array:
    """Values as trimmed text, so that 1, 1.0 and "1" are the same. A missing value becomes ""."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if getattr(getattr(values, "dtype", None), "kind", "O") in "iufM":
            values = pa.array(values, from_pandas=True)
        else:
            values = pa.array(map(_value_text, values), TEXT)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
        return as_text(values.to_pylist())
    text = values.cast(TEXT)
    if pa.types.is_floating(values.type):  # Arrow would print a large whole number as 1e+15
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        text = pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(TEXT), text)
    text = pc.utf8_trim_whitespace(text.fill_null(""))
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def as_ids(values: Any) -> pa.Array:
    """One id or several, as text."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    names = as_text(values)
    require(not pc.any(pc.equal(names, "")).as_py(), "an id is blank")
    return names


def _value_text(value: Any) -> str:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value)
        return "" if np.isnan(number) else str(int(number) if number.is_integer() else value)
    return value.decode() if isinstance(value, bytes) else str(value)


def _runs_as_formula(text: pa.Array) -> pa.Array:
    # Leading apostrophes count too, so that escaping can always be undone.
    risky = pc.match_substring_regex(text, r"^'*[=+\-@\t\r]")
    return pc.and_not(risky, pc.match_substring_regex(text, NUMBER))


def escape_formulas(text: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run. Plain numbers stay as they are."""
    return pc.if_else(_runs_as_formula(text), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Undoes `escape_formulas`."""
    marked = pc.starts_with(text, "'")
    if not pc.any(marked).as_py():
        return text
    rest = pc.utf8_slice_codeunits(text, 1)
    return pc.if_else(pc.and_(marked, _runs_as_formula(rest)), rest, text)
