"""Raw ids, and the row numbers that stand for them inside the library."""

import bisect
import contextlib
import datetime
import decimal
import functools
import numbers
import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.errors import InputError, require
from trustjax.prepared import once

UNKNOWN = -1
TEXT = pa.large_string()  # a column of `pa.string()` holds 2 GiB at most
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_IDS_IN_A_SEARCH = 500  # Arrow hashes about this many in the time of one bisection
_FLOAT_FORM = r"^-?((0|[1-9]\d*)\.0+|\d(\.\d+)?e\+\d\d)$"  # a whole number as pandas, NumPy or R may write it

# As a spreadsheet saves an ISBN, or as any program writes a float above 2⁵³.
_ROUNDED = r"^-?(\d([.,]\d{1,5})?E\+1[1-4]|\d([.,]\d+)?(E\+15|[eE]\+(1[6-9]|[2-9]\d))|(9\.\d{7,}e\+15)|\d{17,}\.0)$"
_NO_BREAK = "[\u00a0\u202f]"
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_PLAIN_TYPES = {pa.string(): TEXT, pa.string_view(): TEXT, pa.null(): TEXT, pa.binary_view(): pa.large_binary()}
_PLAIN_TYPES[pa.float16()] = pa.float32()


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

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each id starts, their UTF-8 bytes, and `order`."""
        _, offsets, text = self.names.buffers()
        starts = np.frombuffer(offsets, np.int64)[self.names.offset :][: len(self) + 1]
        return starts - starts[0], np.frombuffer(text or b"", np.uint8)[starts[0] : starts[-1]], self.order

    @classmethod
    def from_arrays(cls, starts: np.ndarray, text: np.ndarray, order: np.ndarray) -> "Ids":
        """Undoes `to_arrays` without a copy. Raises ValueError unless the ids are sound and distinct."""
        names = pa.Array.from_buffers(TEXT, len(order), [None, pa.py_buffer(starts), pa.py_buffer(text)])
        names.validate(full=True)
        ranked = names.take(order)
        if pc.any(pc.greater_equal(ranked[:-1], ranked[1:])).as_py():
            raise ValueError("the ids repeat")
        ids = cls(names)
        vars(ids)["order"] = order
        return ids

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._search(name) != UNKNOWN

    @once
    def order(self) -> np.ndarray:
        """The rows, sorted by their ids."""
        return pc.sort_indices(self.names).to_numpy().astype(np.int32)

    def _search(self, name: str) -> int:
        """Bisection needs no table of its own in each process, as a dict would."""
        place = bisect.bisect_left(self.order, name, key=lambda row: self.names[row].as_py())
        return self.order[place] if place < len(self) and self.names[self.order[place]].as_py() == name else UNKNOWN

    @once
    def _whole(self) -> "Ids | None":
        """These ids without decimals, if any has them."""
        whole = _plainly_spelled(self.names)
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
            whole = _plainly_spelled(strangers)
            if self._whole is not None or whole is not strangers:
                rows[missed] = (self._whole or self)._find_as_written(whole)
        return rows

    def _find_as_written(self, names: pa.Array) -> np.ndarray:
        if len(names) < len(self) // _IDS_IN_A_SEARCH:
            return np.array([self._search(name or "") for name in names.to_pylist()], np.int32)
        return np.array(pc.index_in(names.cast(TEXT), self.names).fill_null(UNKNOWN))

    def extended(self, other: "Ids") -> "Ids":
        """These ids in their rows, followed by the new ones in `other`."""
        new = other.names[:0] if other is self else other.names.filter(self.find(other.names) == UNKNOWN)
        return Ids(pa.concat_arrays([self.names, new])) if len(new) else self

    def rows_in(self, other: "Ids") -> np.ndarray:
        """The row in `other` of each of these ids."""
        return np.arange(len(self), dtype=np.int32) if other is self else other.find(self.names)


def _plainly_spelled(names: pa.Array) -> pa.Array:
    """`1.0` and `1.000000e+00` as `1`, and no-break spaces as spaces. If there is no such id, the same array."""
    names = with_plain_spaces(names)
    if not (pc.any(pc.match_substring(names, ".")).as_py() or pc.any(pc.match_substring(names, "+")).as_py()):
        return names
    floats = pc.match_substring_regex(names, _FLOAT_FORM)
    if not pc.any(floats).as_py():
        return names
    marked = zip(names.to_pylist(), floats.to_pylist(), strict=True)
    return pa.array([value_text(decimal.Decimal(name)) if is_float else name for name, is_float in marked], TEXT)


def as_array(values: Any) -> pa.Array:
    """Any column as one Arrow array of a plain type. Python values of mixed types become text."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _from_python(values)
    if isinstance(values, pa.ChunkedArray):
        chunks = list(map(as_array, values.chunks or [pa.array([], TEXT)]))
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_array(values.dictionary).take(values.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return as_array(values.storage)
    return values.cast(_PLAIN_TYPES[kind]) if kind in _PLAIN_TYPES else values


def _from_python(values: Any) -> pa.Array | pa.ChunkedArray:
    dtype = getattr(values, "dtype", None)
    if getattr(values, "ndim", 1) == 2:  # a row for each cell
        rows = np.ascontiguousarray(values)
        return pa.FixedSizeListArray.from_arrays(as_array(rows.ravel()), rows.shape[1])
    if getattr(dtype, "kind", "O") in "biufM" or str(dtype) in ("str", "string"):
        return pa.array(values, from_pandas=True)
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(each, _LISTS) for each in types):
        return _from_lists(values)
    if types == {dict}:
        return pa.array([{}] * len(values))
    if types in ({str}, {int}, {float}, {int, float}, {datetime.datetime}):
        with contextlib.suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values, TEXT if types == {str} else None, from_pandas=True)
    if types == {bytes}:
        return pa.array(values, pa.binary(16) if {len(each) for each in values if each} == {16} else pa.large_binary())
    return pa.array(map(value_text, values), TEXT)


def _from_lists(cells: list[Any]) -> pa.Array:
    lists: list[Any] = [each if isinstance(each, _LISTS) else [each] if value_text(each) else [] for each in cells]
    lists = [each.ravel() if isinstance(each, np.ndarray) else each for each in lists]
    if all(isinstance(each, np.ndarray) and each.dtype.kind == "f" for each in lists if len(each)):  # vectors
        elements = as_array(np.concatenate([np.zeros(0, np.float32), *filter(len, lists)]))
    else:
        elements = as_array([element for each in lists for element in each])
    return pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, lists)]), elements)


def as_text(values: Any) -> pa.Array:
    """Values as trimmed text, so that 1, 1.0 and "1" are the same. A missing value becomes ""."""
    values = as_array(values)
    kind = values.type
    if kind == pa.binary(16) or pa.types.is_nested(kind) or pa.types.is_decimal(kind):
        values = pa.array(map(value_text, values.to_pylist()), TEXT)
    elif pa.types.is_floating(kind):  # Arrow would print a large whole number as 1e+15
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
        text = pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(TEXT), values.cast(TEXT))
        values = pc.if_else(pc.is_nan(values), None, text)
    elif kind != TEXT:
        try:
            values = values.cast(TEXT)
        except pa.ArrowException:
            raise InputError(f"a column of {kind} values is neither text, numbers nor times") from None
    return pc.utf8_trim_whitespace(values.fill_null("") if values.null_count else values)


def as_ids(values: Any) -> pa.Array:
    """One id or several, as text."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    values = as_array(values)
    names = as_text(values)
    is_exact = not pa.types.is_floating(values.type) or not is_rounded(values, names).any()
    require(is_exact, "an id was rounded, as a float too large to be exact; give ids as text or integers")
    require(pc.min(pc.binary_length(names)).as_py() != 0, "an id is blank")
    return names


def value_text(value: Any) -> str:
    """One value, as `as_text` writes it."""
    if type(value) in (str, int):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, decimal.Decimal):
        return str(int(value)) if value.is_finite() and value == int(value) else f"{value.normalize():f}"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value)
        if abs(number) >= 2**53:
            return np.format_float_scientific(number, trim="-")
        return "" if np.isnan(number) else str(int(number) if number.is_integer() else value)
    if not isinstance(value, bytes):
        return str(value)
    text = value.decode(errors="surrogateescape")
    return str(uuid.UUID(bytes=value)) if len(value) == 16 and not text.isprintable() else value.decode()


def as_categories(text: pa.Array) -> pa.Array:
    """The values of an attribute, given as text, in one spelling: `1.0` is `1`, and `True` is `true`."""
    encoded = text.dictionary_encode()
    names = _plainly_spelled(encoded.dictionary)
    truths = pc.is_in(names, pa.array(["True", "TRUE", "False", "FALSE"], TEXT))
    return pc.if_else(truths, pc.ascii_lower(names), names).take(encoded.indices)


def with_plain_spaces(names: pa.Array) -> pa.Array:
    """No-break spaces as ordinary ones. If there is none, the same array."""
    if pc.all(pc.string_is_ascii(names)).as_py() or not pc.any(pc.match_substring_regex(names, _NO_BREAK)).as_py():
        return names
    return pc.replace_substring_regex(names, _NO_BREAK, " ")


def is_rounded(values: pa.Array, text: pa.Array) -> np.ndarray:
    """Whether each id, given also as `text`, is a number too long for the float or the spreadsheet that held it."""
    if pa.types.is_floating(values.type):
        floats = np.asarray(values)
        return np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)
    return np.asarray(pc.match_substring_regex(text, _ROUNDED))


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
