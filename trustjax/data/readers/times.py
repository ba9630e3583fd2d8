"""Times, as seconds since 1970. Numbers that are no calendar time, such as periods, stay as they are."""

import contextlib
import datetime
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, as_text
from trustjax.data.readers import values
from trustjax.errors import InputError, require

_YEAR_1990, _YEAR_2060 = 631_152_000, 2_840_140_800  # the span in which a number's size tells its unit
_SPREADSHEET_1970, _DAY = 25_569, 86_400
SMALLEST_EPOCH, _LARGEST_SECONDS = 1e7, 1e10  # in 1970 and 2286
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NO_TIME = values.MISSING | {"NaT", "nan", "NaN"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?")
_AROUND_CLOCK = (
    r"(?s)^(?P<before>[^:]*[ T])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"(?:[ \x{202f}]?(?P<half>[AaPp])[Mm])?(?P<after>(?:[^\d:,].*)?)$"
)
_SHORT_DATE = re.compile(r"(?<![\d:.])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)")
_ZONE_BEFORE_OFFSET = re.compile(r"(?<=:\d\d)\s*[A-Z]{3,5} ?(?=[-+]\d)")
_NAME_AFTER_OFFSET = re.compile(r" \([^()]*\)$|(?<=[-+]\d{4}) [A-Z]{3,5}$")  # as JavaScript and Go add it
# Hours ahead of UTC. CST, IST and BST each name several zones.
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "HST": -10}
_ZONES |= {"SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ORDERS = {"%d/%m/%Y": (2, 1, 0), "%m/%d/%Y": (2, 0, 1), "%Y/%m/%d": (0, 1, 2)}  # the places of year, month and day


def are_dates(cells: Sequence[str]) -> bool:
    """Whether there are cells, and all start with a date."""
    cells = [cell for cell in cells if cell not in _NO_TIME]
    return bool(cells) and all(map(values.DATE.match, cells))


def are_clocks(cells: Sequence[str]) -> bool:
    """Whether there are cells, and all start with a time of day."""
    return bool(cells) and all(re.match(r"\d\d?:\d\d", cell) for cell in cells)


def are_times(cells: Sequence[str], *, expected: bool) -> bool:
    """Whether cells are dates, or recent times in some unit. Less will do where a time is `expected`."""
    numbers = np.array([values.number(cell) for cell in cells if values.is_number(cell)])
    dates = [cell for cell in cells if not values.is_number(cell) and cell not in _NO_TIME]
    if not len(numbers) or (dates and not are_dates(dates)):
        return are_dates(dates)
    if numbers.max() < _SPREADSHEET_1970:  # such as ratings and counts
        return False
    is_large = np.median(numbers) >= SMALLEST_EPOCH
    is_recent = _is_recent(np.median(_from_numbers(numbers)))
    return bool(is_large or is_recent if expected else is_large and is_recent)


def is_calendar(time: np.ndarray) -> bool:
    """Whether parsed times are seconds since 1970, and not periods."""
    return bool(max(np.nanmax(time, initial=0), -np.nanmin(time, initial=0)) >= SMALLEST_EPOCH)


def check_same_clock(*columns: np.ndarray | None) -> None:
    """Refuses dates in one source beside period numbers in another, since no moment could cut both."""
    require(
        len({is_calendar(time) for time in columns if time is not None and not np.isnan(time).all()}) <= 1,
        "some times are dates and others are period numbers; write them alike, or name a file's columns without "
        "its time, as in --trust_columns=1,2",
    )


def typed(cells: pa.Array, time_format: str | None) -> pa.Array:
    """Text as numbers or timestamps if it is plainly so, which is quick and takes less room. Else the text."""
    if time_format and not re.search(r"[-/.: ]|%s", time_format):  # such as %d%m%Y, whose dates look like numbers
        return cells
    known = pc.if_else(pc.is_in(cells, pa.array(_NO_TIME, TEXT)), None, cells)
    for kind in (pa.float64(), *([] if time_format else [pa.timestamp("us"), pa.timestamp("us", "UTC")])):
        with contextlib.suppress(pa.ArrowInvalid):
            known[:100].cast(kind)  # a cast that fails is slow
            return known.cast(kind)
    return cells


def parse_times(parts: Sequence[pa.Array], time_format: str | None) -> np.ndarray:
    """The `typed` parts of a column as seconds or periods, with NaN for a missing cell and infinity for a faulty one.

    A time without a zone is in UTC. The unit of numbers, and the order of day and month, hold for the whole column.
    """
    if all(pa.types.is_integer(part.type) or pa.types.is_floating(part.type) for part in parts):
        return _from_numbers(np.concatenate([np.asarray(part) for part in parts], dtype=float))
    if all(pa.types.is_date(part.type) or pa.types.is_timestamp(part.type) for part in parts):
        return np.concatenate(list(map(_from_timestamps, parts)))
    clocks, days = zip(*(_split_clocks(as_text(part), time_format) for part in parts), strict=True)
    day, time = pa.concat_arrays(days), np.concatenate(clocks)
    time += _from_text(day.dictionary.to_pylist(), time_format)[day.indices.to_numpy()]
    return time


def _from_timestamps(part: pa.Array) -> np.ndarray:
    unit = getattr(part.type, "unit", "s")
    return np.asarray(part.cast(pa.timestamp(unit)).cast(pa.int64())) / _TICKS[unit]


def _is_recent(seconds: Any, unit: float = 1, zero: float = 0) -> Any:
    return (seconds >= _YEAR_1990 * unit + zero) & (seconds <= _YEAR_2060 * unit + zero)


def _from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Spreadsheet days, dates such as 20240131, and milli-, micro- or nanoseconds as seconds, in place."""
    known = np.count_nonzero(~np.isnan(numbers))
    most = max(0.9 * known, 1)  # a few strays must not decide
    if np.count_nonzero(_is_recent(numbers, 1 / _DAY, _SPREADSHEET_1970)) >= most:
        return np.round((numbers - _SPREADSHEET_1970) * _DAY, 3)
    for scale in (1, 1e6):  # without and with a time of day
        are_digits = (numbers >= 1900_00_00 * scale) & (numbers < 2100_00_00 * scale)
        if np.count_nonzero(are_digits) >= most:
            with contextlib.suppress(ValueError):
                numbers[are_digits] = _from_digits(numbers[are_digits], scale)
                return numbers
    if np.nanmax(numbers, initial=0) < _LARGEST_SECONDS:
        return numbers
    # Exports that were joined may differ in unit. Outside recent years size does not tell, so one unit holds for all.
    recent = {unit: _is_recent(numbers, unit) for unit in _TICKS.values()}
    usual = next((unit for unit in recent if np.count_nonzero(numbers < _LARGEST_SECONDS * unit) >= known / 2), 1e9)
    units = np.full(len(numbers), usual, np.float32)
    if sum(map(np.count_nonzero, recent.values())) >= most:
        for unit, rows in recent.items():
            units[rows] = unit
    return np.divide(numbers, units, out=numbers)


def _from_digits(numbers: np.ndarray, scale: float) -> np.ndarray:
    days, clock = np.divmod(numbers, scale)
    if (clock % 1).any():
        raise ValueError("no date")
    days, codes = np.unique(days, return_inverse=True)
    starts = np.array([_seconds(datetime.datetime.fromisoformat(f"{day:.0f}")) for day in days])
    return starts[codes] + clock // 1e4 * 3600 + clock // 100 % 100 * 60 + clock % 100


def _split_clocks(cells: pa.Array, time_format: str | None) -> tuple[np.ndarray, pa.Array]:
    """The seconds since midnight, and the cells as at midnight. Few of those differ, and each is parsed once."""
    if time_format:
        return np.zeros(len(cells)), cells.dictionary_encode()
    found = pc.extract_regex(cells, _AROUND_CLOCK)
    before, *clock, half, after = found.flatten()
    hour, minute, second = (np.asarray(pc.utf8_lpad(each.fill_null(""), 1, "0").cast(pa.float64())) for each in clock)
    is_am, is_pm = (np.asarray(pc.starts_with(half.fill_null(""), letter, ignore_case=True)) for letter in "ap")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    midnight = pc.binary_join_element_wise(before, after, pa.scalar("00:00", TEXT))
    return 3600 * hour + 60 * minute + second, pc.coalesce(midnight, cells).dictionary_encode()


def _from_text(cells: list[str], time_format: str | None) -> np.ndarray:
    order = None if time_format else _date_order(cells)
    seconds, is_number = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    for at, cell in enumerate(cells):
        try:
            if cell not in _NO_TIME:
                seconds[at] = _seconds(_formatted(cell, time_format) if time_format else _moment(cell, order))
        except LookupError as zone:
            raise InputError(f"a time has the unclear zone {zone}; write an offset such as +0200") from None
        except (ValueError, ArithmeticError, re.error):
            is_number[at] = values.is_number(cell)
            seconds[at] = values.number(cell) if is_number[at] else np.inf
    has_dates = np.isfinite(seconds[~is_number]).any()
    seconds[is_number] = _from_numbers(seconds[is_number])
    if has_dates:  # epoch numbers may stand among dates, but periods may not
        seconds[is_number & (seconds != 0) & (np.abs(seconds) < SMALLEST_EPOCH)] = np.inf
    return seconds


def _seconds(moment: datetime.datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def _formatted(cell: str, time_format: str) -> datetime.datetime:
    written, hours = cell, None
    if "%Z" in time_format and (zone := re.search(r"(?<![A-Za-z])[A-Z]{3,5}(?![A-Za-z])(?!.*[A-Z]{3})", cell)):
        # Python knows only UTC and the machine's own zone by name, and then ignores it.
        cell, hours = f"{cell[: zone.start()]}UTC{cell[zone.end() :]}", None if "%z" in time_format else _ZONES[zone[0]]
    try:
        moment = datetime.datetime.strptime(cell, time_format)
    except ValueError:
        if _ISO.fullmatch(written):  # another file than the one that needed the format
            return datetime.datetime.fromisoformat(written)
        raise
    return moment - datetime.timedelta(hours=hours or 0)


def _moment(cell: str, order: str | None) -> datetime.datetime:
    if values.is_number(cell):
        raise ValueError("no date")
    if order and not _ISO.fullmatch(cell) and (date := _SHORT_DATE.search(cell)):
        cell = f"{cell[: date.start()]}{_date(date, order)}{cell[date.end() :]}"
    if _ISO.fullmatch(cell):
        return datetime.datetime.fromisoformat(cell)
    # dateutil reads GMT+0200 as POSIX does, with the sign reversed.
    cell = _ZONE_BEFORE_OFFSET.sub(" ", _NAME_AFTER_OFFSET.sub("", cell))
    moment = _parser()(cell, default=datetime.datetime(4, 1, 1), tzinfos=_zone)
    if moment.year == 4:
        raise ValueError("no year")
    return moment


@functools.cache
def _parser() -> Callable[..., datetime.datetime]:
    import dateutil.parser

    class Calendar(dateutil.parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:  # dateutil's goes by today's date
            return year if century_specified else _full_year(year)

    return dateutil.parser.parser(Calendar()).parse


def _full_year(year: int) -> int:
    return year if year >= 100 else year + (1900 if year >= 69 else 2000)  # as `strptime` has it


def _zone(name: str | None, offset: int | None) -> int:
    return offset if offset is not None else 3600 * _ZONES[name or "UTC"]


def _date(match: re.Match[str], order: str) -> datetime.date:
    year, month, day = ((match[1], match[3], match[4])[at] for at in _ORDERS[order])
    if len(year) == 1 or len(day) > 2:
        raise ValueError("no year")
    return datetime.date(_full_year(int(year)), int(month), int(day))


def _date_order(cells: list[str]) -> str | None:
    """Settles 01/02/2024 and 24/01/31 from the column's other dates, or refuses."""
    dates = [match for cell in cells if not _ISO.fullmatch(cell) and (match := _SHORT_DATE.search(cell))]
    if not dates:
        return None
    readings = {}
    for order in _ORDERS:
        with contextlib.suppress(ValueError):
            readings[order] = tuple(_date(date, order) for date in dates)
    if dates[0][2] == "." and "%d/%m/%Y" in readings:  # only those who put the month second write dots
        readings.pop("%m/%d/%Y", None)
    # 28 different years are the days of a month.
    readings = {order: read for order, read in readings.items() if len({day.year for day in read}) < 28} or readings
    if len(set(readings.values())) == 1:
        return next(iter(readings))
    year, mark = "%Y" if len(dates[0][4]) == 4 else "%y", dates[0][2]
    forms = " or ".join(order.replace("%Y", year).replace("/", mark) for order in readings or list(_ORDERS)[:2])
    problem = "could be read in several ways" if readings else "and the other dates fit no one order"
    raise InputError(f"{dates[0][0]!r} {problem}; give its form with --time_format, such as {forms}")
