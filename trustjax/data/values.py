"""Numbers and times in text cells."""

import datetime
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import NUMBER
from trustjax.errors import InputError

MISSING = ("", "\\N", "NULL", "null", "NA", "N/A", "n/a", "None")
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\pL{3,9} \d\d?, \d{4})"
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.]\d{2,4}")
_SMALLEST_EPOCH = 1e7  # also admits dates written as 20240131
_SAMPLE = 1000

Fail = Callable[[int, str], InputError]  # makes the error for a row and a cause


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number, with a decimal point or comma."""
    return re.match(NUMBER, cell.replace(",", "."), re.ASCII) is not None


def is_value(cell: str) -> bool:
    """Whether a cell could stand in a column of numbers or times, even as a faulty value."""
    faulty = cell.lower().lstrip("+-") in ("nan", "inf", "infinity")
    return is_number(cell) or cell in MISSING or faulty or pc.match_substring_regex(cell, _DATE).as_py()


def _sample(column: pa.Array) -> list[str]:
    return [cell for cell in column[:_SAMPLE].to_pylist() if cell not in MISSING]


def holds_numbers(column: pa.Array) -> bool:
    """Whether a column starts with numbers."""
    cells = _sample(column)
    return bool(cells) and all(map(is_number, cells))


def holds_times(column: pa.Array, *, epochs: bool) -> bool:
    """Whether a column starts with dates or, if `epochs`, with numbers as large as epoch times."""
    cells = _sample(column)
    if holds_numbers(column):
        return epochs and np.median([float(cell.replace(",", ".")) for cell in cells]) >= _SMALLEST_EPOCH
    return bool(cells) and pc.all(pc.match_substring_regex(pa.array(cells), _DATE)).as_py()


def _parse_each(column: pa.Array, parse: Callable[[str], float], fail: Fail, problem: str) -> np.ndarray:
    """Parses each distinct cell once. Missing cells become NaN."""
    encoded = column.dictionary_encode()
    parsed = np.full(len(encoded.dictionary), np.nan)
    for code, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            if cell not in MISSING:
                parsed[code] = parse(cell)
        except (ValueError, OverflowError):
            raise fail(pc.index(column, cell).as_py(), f"{cell[:40]!r} {problem}") from None
    return parsed[encoded.indices.to_numpy()]


def parse_numbers(column: pa.Array, role: str, fail: Fail) -> np.ndarray:
    """Finite numbers, with NaN for missing cells."""
    comma = pc.index(pc.match_substring(column, ","), True).as_py()
    if comma >= 0 and pc.any(pc.match_substring(column, ".")).as_py() and is_number(column[comma].as_py()):
        raise fail(comma, f"{column[comma].as_py()!r} has a comma where other {role}s have a decimal point")

    def parse(cell: str) -> float:
        if not is_number(cell) or abs(number := float(cell.replace(",", "."))) > 1e30:
            raise ValueError
        return number

    return _parse_each(column, parse, fail, f"is no {role}: it is not a finite number")


def parse_times(column: pa.Array, time_format: str | None, fail: Fail) -> np.ndarray:
    """Numbers that sort as the times do, with NaN for missing cells. A time without a zone is in UTC."""
    if time_format is None and holds_numbers(column):
        return parse_numbers(column, "time", fail)
    import dateutil.parser

    day_first = time_format is None and _day_comes_first(column, fail)

    def parse(cell: str) -> float:
        if time_format:
            moment = datetime.datetime.strptime(cell, time_format)
        elif re.match(r"\d{4}-\d\d-\d\d", cell) and not cell.endswith(("M", "UTC")):
            moment = datetime.datetime.fromisoformat(cell)
        else:
            moment = dateutil.parser.parse(cell, default=datetime.datetime(1970, 1, 1), dayfirst=day_first)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()

    return _parse_each(column, parse, fail, "is not a time; give its form with --time_format")


def _day_comes_first(column: pa.Array, fail: Fail) -> bool:
    """Settles 01/02/2024 from the column's other dates."""
    dates = [match for cell in pc.unique(column).to_pylist() if (match := _DAY_AND_MONTH.match(cell))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    if dates and day_first == month_first:
        cell = dates[0].string
        raise fail(pc.index(column, cell).as_py(), f"{cell!r} could be day or month first; give --time_format=%d/%m/%Y")
    return day_first
