"""Raw ids, and the row numbers that stand for them inside the library."""

import decimal
import functools
import numbers
import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.errors import require

UNKNOWN = -1
TEXT = pa.large_string()  # a column of `pa.string()` holds 2 GiB at most
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_FLOAT_FORM = r"^-?((0|[1-9]\d*)\.0+|\d(\.\d+)?e\+\d\d)$"  # a whole number as pandas, NumPy or R may write it


class Ids:
    """Distinct ids as text. An id's position is its row in every table.

    An id that is absent as written is also sought as a whole number, so `1.0` in one file finds `1` in another.
    """

    def __init__(self, names: pa.Array) -> None:
        self.names = names.cast(TEXT)

    @classmethod
    def collect(cls, *columns: pa.Array) -> "Ids":
        """The distinct ids of text columns, sorted so that the order of the input's rows never matters."""
        # A reader's dictionary holds just the ids that it uses.
        distinct = (each.dictionary if isinstance(each, pa.DictionaryArray) else each.unique() for each in columns)
        return cls(functools.reduce(cls.extended, map(cls, distinct)).names.sort())

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names.to_pylist())}

    @functools.cached_property
    def _whole(self) -> "Ids | None":
        """These ids without decimals, if any has them."""
        whole = _without_decimals(self.names)
        return None if whole is self.names else Ids(whole)

    @property
    def twins(self) -> list[str]:
        """The ids such as `1.0` that stand beside a `1`."""
        if self._whole is None:
            return []
        whole = self._whole.names
        return self.names.filter(pc.and_(pc.not_equal(whole, self.names), pc.is_in(whole, self.names))).to_pylist()

    def find(self, names: pa.Array) -> np.ndarray:
        """The row of each id, or `UNKNOWN`."""
        if isinstance(names, pa.DictionaryArray):
            return self.find(names.dictionary)[names.indices.to_numpy()]
        rows = self._find_as_written(names)
        if len(missed := np.flatnonzero(rows == UNKNOWN)):
            strangers = names.take(missed)
            whole = _without_decimals(strangers)
            if self._whole is not None or whole is not strangers:
                rows[missed] = (self._whole or self)._find_as_written(whole)
        return rows

    def _find_as_written(self, names: pa.Array) -> np.ndarray:
        # Arrow would hash every id again on each call.
        if len(names) < 100 or ("_rows" in vars(self) and len(names) < len(self) // 10):
            return np.array([self._rows.get(name, UNKNOWN) for name in names.to_pylist()], np.int32)
        return np.array(pc.index_in(names.cast(TEXT), self.names).fill_null(UNKNOWN))

    def extended(self, other: "Ids") -> "Ids":
        """These ids in their rows, followed by the new ones in `other`."""
        return Ids(pa.concat_arrays([self.names, other.names.filter(self.find(other.names) == UNKNOWN)]))


def _without_decimals(names: pa.Array) -> pa.Array:
    """`1.0` and `1.000000e+00` as `1`. If there is no such id, the same array."""
    if not (pc.any(pc.match_substring(names, ".")).as_py() or pc.any(pc.match_substring(names, "+")).as_py()):
        return names
    floats = pc.match_substring_regex(names, _FLOAT_FORM)
    if not pc.any(floats).as_py():
        return names
    marked = zip(names.to_pylist(), floats.to_pylist(), strict=True)
    return pa.array([value_text(decimal.Decimal(name)) if is_float else name for name, is_float in marked], TEXT)


def as_text(values: Any) -> pa.Array:
    """Values as trimmed text, so that 1, 1.0 and "1" are the same. A missing value becomes ""."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        dtype = getattr(values, "dtype", None)
        if getattr(dtype, "kind", "O") in "iufM" or str(dtype) in ("str", "string"):
            values = pa.array(values, from_pandas=True)
        else:
            values = pa.array(map(value_text, values), TEXT)
    if isinstance(values, pa.ChunkedArray) and pa.types.is_dictionary(values.type):
        values = pa.chunked_array(map(as_text, values.chunks), TEXT)
    if pa.types.is_dictionary(values.type):
        return as_text(values.dictionary).take(values.indices).fill_null("")
    is_uuid = values.type == pa.binary(16) or isinstance(values.type, pa.BaseExtensionType)
    if is_uuid or pa.types.is_nested(values.type) or pa.types.is_decimal(values.type):
        return as_text(values.to_pylist())
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    text = values.cast(TEXT)
    if pa.types.is_floating(values.type):  # Arrow would print a large whole number as 1e+15
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        text = pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(TEXT), text)
    text = pc.utf8_trim_whitespace(text.fill_null("") if text.null_count else text)
    if isinstance(text, pa.ChunkedArray):
        return text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    return text


def as_ids(values: Any) -> pa.Array:
    """One id or several, as text."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    names = as_text(values)
    require(pc.min(pc.binary_length(names)).as_py() != 0, "an id is blank")
    return names


def value_text(value: Any) -> str:
    """One value, as `as_text` writes it."""
    if type(value) in (str, int):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, decimal.Decimal):
        return str(int(value)) if value.is_finite() and value == int(value) else f"{value.normalize():f}"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value)
        return "" if np.isnan(number) else str(int(number) if number.is_integer() else value)
    if not isinstance(value, bytes):
        return str(value)
    text = value.decode(errors="surrogateescape")
    return str(uuid.UUID(bytes=value)) if len(value) == 16 and not text.isprintable() else value.decode()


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
