"""Times, as seconds since 1970. Numbers that are no calendar time, such as periods, stay as they are."""

import contextlib
import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from trustjax.data.readers import values
from trustjax.data.readers.cells import MISSING
from trustjax.data.readers.values import Fail
from trustjax.errors import require

_YEAR_1990, _YEAR_2060 = 631_152_000, 2_840_140_800  # the span in which a number's size tells its unit
_SPREADSHEET_1970, _DAY = 25_569, 86_400
_SMALLEST_EPOCH = 1e7
_NO_TIME = MISSING | {"NaT", "nan", "NaN"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")
_SHORT_DATE = re.compile(r"(?<![\d:.])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)")
_ZONE_BEFORE_OFFSET = re.compile(rf"({_CLOCK.pattern}\s*)[A-Z]{{3,5}} ?(?=[-+]\d)")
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
    return bool(cells) and all(map(_CLOCK.match, cells))


def are_calendar_numbers(cells: Sequence[str], *, expected: bool) -> bool:
    """Whether numbers are recent times in some unit. Less will do where a time is `expected`."""
    numbers = np.array([values.number(cell) for cell in cells])
    if numbers.max() < _SPREADSHEET_1970:  # such as ratings and counts
        return False
    is_large = np.median(numbers) >= _SMALLEST_EPOCH
    is_recent = _is_recent(np.median(_as_seconds(numbers)))
    return bool(is_large or is_recent if expected else is_large and is_recent)


def is_calendar(time: np.ndarray) -> bool:
    """Whether parsed times are seconds since 1970, and not periods."""
    return bool(np.nanmax(np.abs(time), initial=0) >= _SMALLEST_EPOCH)


def check_same_clock(*columns: np.ndarray | None) -> None:
    """Refuses dates in one source beside period numbers in another, since no moment could cut both."""
    require(
        len({is_calendar(time) for time in columns if time is not None and not np.isnan(time).all()}) <= 1,
        "some times are dates and others are period numbers; write them alike, or name a file's columns without "
        "its time, as in --trust_columns=1,2",
    )


def parse_times(column: pa.Array, time_format: str | None, fail: Fail) -> np.ndarray:
    """Seconds or periods, with NaN for missing cells. A time without a zone is in UTC."""
    encoded = column.dictionary_encode()
    are_numbers = values.are_numbers([cell for cell in encoded.dictionary[:100].to_pylist() if cell not in MISSING])
    # One format serves every file, and some of them may hold epoch numbers.
    if are_numbers and (time_format is None or re.search(r"[-/.: ]|%s", time_format)):
        return _as_seconds(values.parse_numbers(column, "time", fail))
    cells, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def fail_at(cell: str, problem: str) -> Exception:
        return fail(int(np.argmax(codes == cells.index(cell))), f"{cell[:40]!r} {problem}")

    order = None if time_format else _date_order(cells, fail_at)
    seconds = np.full(len(cells), np.nan)
    for code, cell in enumerate(cells):
        try:
            if cell not in _NO_TIME:
                seconds[code] = _seconds(_formatted(cell, time_format) if time_format else _moment(cell, order))
        except LookupError as zone:
            raise fail_at(cell, f"has the unclear zone {zone}; write an offset such as +0200") from None
        except (ValueError, ArithmeticError, re.error):
            raise fail_at(cell, "is not a time; give its form with --time_format") from None
    return seconds[codes]


def _is_recent(seconds: np.ndarray) -> np.ndarray:
    return (seconds >= _YEAR_1990) & (seconds <= _YEAR_2060)


def _as_seconds(numbers: np.ndarray) -> np.ndarray:
    """Spreadsheet days, dates such as 20240131, and milli-, micro- or nanoseconds, so that all files agree."""
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return numbers
    if _is_recent((known - _SPREADSHEET_1970) * _DAY).all():
        return np.round((numbers - _SPREADSHEET_1970) * _DAY, 3)
    for scale in (1, 1e6):  # without and with a time of day
        if known.min() >= 1900_00_00 * scale and known.max() < 2100_00_00 * scale and not (known % 1).any():
            with contextlib.suppress(ValueError):
                return _from_digits(numbers, scale)
    unit = 1000 ** np.ceil(np.log10(np.fmax(np.abs(numbers) / 1e10, 1)) / 3)  # 1e10 seconds would be the year 2286
    usual = np.quantile(unit[~np.isnan(numbers)], 0.5, method="lower")
    # Exports that were joined may differ in unit. Outside recent years size does not tell, so one unit holds for all.
    recent = _is_recent(numbers / unit)
    return numbers / np.where(recent & (recent.sum() >= 0.9 * len(known)), unit, usual)


def _from_digits(numbers: np.ndarray, scale: float) -> np.ndarray:
    days, codes = np.unique(numbers // scale, return_inverse=True)
    starts = [day if np.isnan(day) else _seconds(datetime.datetime.fromisoformat(f"{day:.0f}")) for day in days]
    clock = numbers % scale
    return np.array(starts)[codes] + clock // 1e4 * 3600 + clock // 100 % 100 * 60 + clock % 100


def _seconds(moment: datetime.datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def _formatted(cell: str, time_format: str) -> datetime.datetime:
    try:
        return datetime.datetime.strptime(cell, time_format)
    except ValueError:
        if _ISO.fullmatch(cell):  # another file than the one that needed the format
            return datetime.datetime.fromisoformat(cell)
        raise


def _moment(cell: str, order: str | None) -> datetime.datetime:
    if _ISO.fullmatch(cell):
        return datetime.datetime.fromisoformat(cell)
    if order and (date := _SHORT_DATE.search(cell)):
        cell = f"{cell[: date.start()]}{_date(date, order)}{cell[date.end() :]}"
    if _ISO.fullmatch(compact := cell.removesuffix(" UTC").replace(" +", "+").replace(" -", "-")):
        return datetime.datetime.fromisoformat(compact)  # far faster than dateutil
    import dateutil.parser

    # dateutil reads GMT+0200 as POSIX does, with the sign reversed.
    cell = _ZONE_BEFORE_OFFSET.sub(r"\1", _NAME_AFTER_OFFSET.sub("", cell))
    moment = dateutil.parser.parse(cell, default=datetime.datetime(4, 1, 1), tzinfos=_zone)
    if moment.year == 4 or values.is_number(cell):
        raise ValueError("no year")
    return moment


def _zone(name: str | None, offset: int | None) -> int:
    return offset if offset is not None else 3600 * _ZONES[name or "UTC"]


def _date(match: re.Match[str], order: str) -> datetime.date:
    year, month, day = ((match[1], match[3], match[4])[at] for at in _ORDERS[order])
    if len(year) == 1 or len(day) > 2:
        raise ValueError("no year")
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000  # as `strptime` has it
    return datetime.date(century + int(year), int(month), int(day))


def _date_order(cells: list[str], fail_at: Callable[[str, str], Exception]) -> str | None:
    """Settles 01/02/2024 and 24/01/31 from the column's other dates, or refuses."""
    found = (_SHORT_DATE.search(cell) for cell in cells if not _ISO.fullmatch(cell))
    dates = list({match[0]: match for match in found if match}.values())
    if not dates:
        return None
    readings = {}
    for order in _ORDERS:
        try:
            readings[order] = tuple(_date(date, order) for date in dates)
        except ValueError:
            continue
    next_year = datetime.date.today() + datetime.timedelta(366)
    doubts: list[Callable[[str], bool]] = [
        lambda order: order == "%m/%d/%Y" and dates[0][2] == ".",  # only those who put the month second write dots
        lambda order: max(readings[order]) > next_year,
        lambda order: len({date.year for date in readings[order]}) >= 28,  # those are the days of a month
    ]
    for is_unlikely in doubts:
        readings = {order: read for order, read in readings.items() if not is_unlikely(order)} or readings
    if len(set(readings.values())) == 1:
        return next(iter(readings))
    year, mark = "%Y" if len(dates[0][4]) == 4 else "%y", dates[0][2]
    forms = " or ".join(order.replace("%Y", year).replace("/", mark) for order in readings or list(_ORDERS)[:2])
    problem = "could be read in several ways" if readings else "and the other dates fit no one order"
    raise fail_at(dates[0].string, f"{problem}; give its form with --time_format, such as {forms}")
