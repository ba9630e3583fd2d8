"""The values of one attribute: what kind a column is, and its cells as that kind."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, as_array, as_categories, as_text
from trustjax.data.readers import lists, times, values
from trustjax.data.readers.names import is_plural, plain
from trustjax.data.readers.tables import is_list
from trustjax.errors import require

_MOST = 0.9  # of a column's values decide whether it holds numbers, dates or links
_RECURRING = 0.1
_ZERO_PADDED = 0.02  # so many numbers with a leading 0 make them codes
_SHORT = 50  # characters, on average
_SAMPLE = 2000
_CODE_NAME = re.compile(r"(?<!pa)id$|code$|zip$|isbn\d*$")
_TRUTH_NAME = re.compile(r"(^|\.)(is|has)([_ ]|[A-Z])")
_TEXT_NAME = re.compile(r"(description|desc|review|text|summary|abstract|blurb|overview|synopsis|comment|note|bio)s?$")
_LINK = r"(?i)^(\w+://|www\.|data:|/\S+$)|^\S+\.(jpe?g|png|gif|webp|svg|html?|pdf)$"
_SEVERAL_WORDS = r"\s|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"  # these have no spaces
_VECTOR = r"^[\[{(][-+\deE.,\s]*(\.\d|\de-)[-+\deE.,\s]*[\]})]$"
_GROUPED = {mark: rf"^-?[1-9]\d{{0,2}}({mark}\d{{3}})+([.,]\d+)?$" for mark in " \xa0\u202f',"}
_YEAR = r"^([12]\d{3})(\.0)?$"


class FilledCells(NamedTuple):
    """A column's values that are not blank, the row of each, and the rows whose value does not fit the kind."""

    rows: np.ndarray
    values: pa.Array
    misfits: np.ndarray = np.zeros(0, int)


def parse_date(text: str) -> float:
    """Seconds since 1970, for a date as a column of attributes may write it. A year alone is its first moment."""
    (seconds,) = _dates(as_text([text]), None)
    require(np.isfinite(seconds), f"{text!r} is not a date; write it as 2024-01-31")
    return float(seconds)


def distinct_pairs(owners: np.ndarray, cells: pa.Array) -> tuple[np.ndarray, pa.DictionaryArray]:
    """The distinct pairs of an id's number and a value, sorted. So is the values' dictionary."""
    encoded = cells.dictionary_encode()
    order = np.asarray(pc.sort_indices(encoded.dictionary))
    keys = np.sort(owners.astype(np.int64) << 32 | np.argsort(order)[encoded.indices.to_numpy()])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> 32, pa.DictionaryArray.from_arrays(keys.astype(np.int32), encoded.dictionary.take(order))


def guess_kind(name: str, cells: pa.Array, owners: np.ndarray, role: str) -> str:
    """The kind of a column, from its name, its `cells` that are not blank, and a number for the id of each."""
    if is_list(cells.type):
        return "vector" if _are_vectors(cells) else "set"
    if not len(cells):
        return "label"
    # Each id counts once for a value, and the sample is the same in any order of the rows.
    owners, pairs = distinct_pairs(owners, cells)
    codes, distinct = np.sort(pairs.indices), pairs.dictionary
    sample, counts = as_text(distinct.take(codes[:: 1 + len(codes) // _SAMPLE])), np.bincount(codes)
    is_title = role == "item" and plain(name).endswith("title")
    is_prose = bool(_TEXT_NAME.search(plain(name)))
    if _share(sample, _LINK) >= _MOST:
        return "label"
    if _share(sample, _VECTOR) >= _MOST:
        return "vector"
    if cells.type == TEXT and not (is_title or is_prose) and _holds_sets(name, distinct, sample):
        return "set"
    if len(as_categories(as_text(distinct[:3])).unique()) == 1:
        return "label"
    if kind := _kind_of_values(name, sample):
        return kind
    has_several = (np.diff(owners) == 0).any()
    recurs = counts[counts > 1].sum() >= _RECURRING * len(codes) or has_several
    has_words = _share(sample, _SEVERAL_WORDS) >= 0.3
    if is_title or (has_words and (is_prose or not recurs or not _are_short(sample))):
        return "text"
    if has_several:
        return "set"
    return "category" if recurs else "label"


def as_kind(kind: str, cells: pa.Array, *, has_commas: bool, time_format: str | None) -> FilledCells:
    """Cells that are not blank as values of a kind. `has_commas` says whether commas may part a set's values."""
    every = np.arange(len(cells))
    if kind == "vector":
        return _vectors(cells)
    if is_list(cells.type) or kind == "set":
        listed = cells if is_list(cells.type) else _split(as_text(cells), has_commas)
        rows, words = np.asarray(pc.list_parent_indices(listed)), as_text(as_array(listed.flatten()))
        if kind not in ("set", "text"):
            return FilledCells(every[:0], pa.array([], pa.float64() if kind in ("number", "date") else TEXT), every)
        filled = np.asarray(pc.not_equal(words, ""))
        return FilledCells(rows[filled], as_categories(words.filter(filled)) if kind == "set" else words.filter(filled))
    if kind == "text":
        return FilledCells(every, as_text(cells))
    if kind in ("category", "label"):
        return FilledCells(every, as_categories(as_text(cells)))
    numbers = _numbers(cells) if kind == "number" else _dates(cells, time_format)
    fits = np.abs(numbers) <= values.LARGEST
    return FilledCells(every[fits], pa.array(numbers[fits]), every[~fits & ~np.isnan(numbers)])


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern)).as_py()


def _are_short(cells: pa.Array) -> bool:
    return (pc.mean(pc.utf8_length(cells)).as_py() or 0) <= _SHORT


def _kind_of_values(name: str, sample: pa.Array) -> str:
    """The kind of a column of truths, codes, dates or numbers, and "" for any other."""
    truths = r"(?i)^(true|false|[01](\.0)?)$" if _TRUTH_NAME.search(name) else r"(?i)^(true|false)$"
    is_code = _CODE_NAME.search(plain(name)) and _share(sample, r"^-?\d+(\.0)?$") >= _MOST
    if _share(sample, truths) == 1 or is_code or _share(sample, r"^0\d+$") >= _ZERO_PADDED:
        return "category"
    dates = np.mean([len(cell) < _SHORT and bool(values.DATE.match(cell)) for cell in sample.to_pylist()])
    if dates and dates + _share(sample, _YEAR + r"|^\d{4}-\d\d$") >= _MOST:
        return "date"
    return "number" if np.isfinite(_numbers(sample)).mean() >= _MOST else ""


def _holds_sets(name: str, distinct: pa.Array, sample: pa.Array) -> bool:
    """Titles hold pipes and prose holds commas, so the parts must be short, and recur unless the name is plural."""
    if _share(sample, ",") and np.isfinite(_numbers(sample)).all() and not plain(name).endswith("ids"):
        return False
    if lists.bracketed(sample) is not None:
        return True
    if not pc.any(pc.match_substring_regex(distinct, r"[|,;]" if is_plural(name) else r"\|")).as_py():
        return False
    parts = as_text(_split(sample, is_plural(name)).flatten())
    counts = np.asarray(pc.value_counts(parts).field("counts"))
    recur = counts[counts > 1].sum() >= 0.7 * len(parts) or (is_plural(name) and _share(parts, r"[.!?]$") < 0.3)
    return _are_short(parts) and (recur or not _share(parts, r"\s"))


def _split(cells: pa.Array, has_commas: bool) -> pa.Array:
    if (listed := lists.bracketed(cells)) is not None:
        return listed
    marks = "|;," if has_commas else "|"
    used = {mark: pc.sum(pc.match_substring(cells, mark)).as_py() or 0 for mark in marks}
    return pc.split_pattern(cells, "|" if used["|"] else max(marks, key=used.__getitem__))


def _numbers(cells: pa.Array) -> np.ndarray:
    if pa.types.is_integer(cells.type) or cells.type == pa.float64():
        return np.asarray(cells.cast(pa.float64(), safe=False))
    encoded = as_text(cells).dictionary_encode()  # a float32 too, so that 4.1 stays 4.1
    text = pc.utf8_trim(encoded.dictionary, "$€£¥₹% \xa0")
    for mark, grouped in _GROUPED.items():  # a mark parts thousands if it does so wherever it stands in a number
        marked = text.filter(pc.match_substring(text, mark))
        if len(marked) and _share(marked, grouped) >= _MOST:
            text = pc.replace_substring(text, mark, "")
    if pc.any(pc.match_substring_regex(text, r"^-?\d{1,3}(\.\d{3})+,\d+$")).as_py():  # as in 1.299,00
        text = pc.replace_substring(text, ".", "")
    text = pc.if_else(pc.equal(pc.ascii_lower(text), "nan"), "", text)
    return values.parse_numbers(text)[encoded.indices.to_numpy()]


def _dates(cells: pa.Array, time_format: str | None) -> np.ndarray:
    if not pa.types.is_temporal(cells.type):
        cells = times.typed(pc.replace_substring_regex(as_text(cells), _YEAR, r"\1-01-01"), time_format)
    seconds = times.parse_times([cells], time_format)
    if pa.types.is_floating(cells.type):  # a period is no date
        seconds[np.abs(seconds) < times.SMALLEST_EPOCH] = np.inf
    return seconds


def _are_vectors(cells: pa.Array) -> bool:
    numbers = cells.flatten()
    if numbers.type != TEXT:
        return pa.types.is_floating(numbers.type) and pc.count_distinct(pc.list_value_length(cells)).as_py() <= 2
    sample = as_text(numbers[:_SAMPLE]).to_pylist()  # JSON's lists of mixed types come as text
    return values.are_numbers(sample) and "." in "".join(sample)


def _vectors(cells: pa.Array) -> FilledCells:
    """Those of the usual length, whose numbers are all finite."""
    parts = [_vector_numbers(cells[at : at + _SAMPLE]) for at in range(0, len(cells), _SAMPLE)]
    lengths, numbers = (np.concatenate(each) for each in zip(*parts, strict=True))
    size = int(np.bincount(lengths, lengths > 0).argmax()) or 1
    matrix = (numbers if (lengths == size).all() else numbers[np.repeat(lengths == size, lengths)]).reshape(-1, size)
    rows, fits = np.flatnonzero(lengths == size), np.isfinite(matrix).all(axis=1)
    misfits = np.union1d(np.flatnonzero((lengths != size) & (lengths > 0)), rows[~fits & ~np.isnan(matrix).all(axis=1)])
    matrix = matrix if fits.all() else matrix[fits]
    return FilledCells(rows[fits], pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), size), misfits)


def _vector_numbers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    if not is_list(cells.type):
        text = pc.utf8_trim(pc.replace_substring(as_text(cells), ",", " "), "[]{}() \t\r\n")
        cells = pc.if_else(pc.equal(text, ""), None, pc.ascii_split_whitespace(text))
    try:
        numbers = np.asarray(cells.flatten().cast(pa.float32(), safe=False))
    except pa.ArrowException:
        numbers = values.parse_numbers(as_text(cells.flatten())).astype(np.float32)
    return np.asarray(pc.list_value_length(cells).fill_null(0)), numbers
