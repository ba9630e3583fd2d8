"""Numbers in text cells, and what else could stand in a column of values."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import NUMBER, TEXT
from trustjax.data.readers.cells import MISSING
from trustjax.errors import InputError

_MONTH = r"[^\W\d_]{3,9}\.?"
DATE = re.compile(
    rf"(?:{_MONTH},? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[-/ ]{_MONTH}[-/ ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?(\w\w)?(,? \d{{4}}| \d\d:\d\d))"
)
_NUMBER = re.compile(NUMBER, re.ASCII)
_TRUTHS = {"true": "1", "false": "0"}
_LARGEST = 1e30  # squares and sums must stay finite
_MISSING = pa.array(sorted(MISSING), TEXT)

Fail = Callable[[int, str], InputError]  # makes the error for a row and a cause


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number, with a decimal point or comma."""
    return _NUMBER.match(cell.replace(",", ".")) is not None


def number(cell: str) -> float:
    """The value of a cell that `is_number`."""
    return float(cell.replace(",", "."))


def are_numbers(cells: Sequence[str]) -> bool:
    """Whether there are cells, and all are numbers."""
    return bool(cells) and all(map(is_number, cells))


def is_value(cell: str) -> bool:
    """Whether a cell could stand in a column of numbers or times, even as a faulty value."""
    is_word = cell.lower().lstrip("+-") in ("nan", "inf", "infinity", *_TRUTHS)
    return is_number(cell) or cell in MISSING or is_word or bool(DATE.match(cell))


def parse_numbers(column: pa.Array, role: str, fail: Fail) -> np.ndarray:
    """Finite numbers, with NaN for missing cells. Each distinct cell is parsed once."""
    encoded = column.dictionary_encode()
    written, codes = encoded.dictionary, encoded.indices.to_numpy()

    def check(faulty: np.ndarray, problem: str) -> None:
        for code in np.flatnonzero(faulty)[:1]:
            raise fail(int(np.argmax(codes == code)), f"{written[code].as_py()[:40]!r} {problem}")

    missing = np.asarray(pc.is_in(written, _MISSING))
    cells = pc.if_else(missing, "0", written)
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        cells = _without_thousands(cells, role)
        commas, cells = np.asarray(pc.match_substring(cells, ",")), pc.replace_substring(cells, "−", "-")
        has_points = pc.any(pc.match_substring(cells, ".")).as_py()
        cells = pc.ascii_lower(pc.replace_substring(cells, ",", "."))
        for word, digit in _TRUTHS.items():
            cells = pc.if_else(pc.equal(cells, word), digit, cells)
        check(~np.asarray(pc.match_substring_regex(cells, NUMBER)), f"is no {role}: it is not a finite number")
        check(commas & has_points, f"has a comma where other {role}s have a decimal point")
    numbers = np.asarray(cells.cast(pa.float64()))
    check(np.abs(numbers) > _LARGEST, f"is no {role}: it is not a finite number")
    return np.where(missing, np.nan, numbers)[codes]


def _without_thousands(cells: pa.Array, role: str) -> pa.Array:
    """`1,234` is a thousand and more among whole numbers that are counts, or that run into the hundreds."""
    grouped = pc.match_substring_regex(cells, r"^[1-9]\d{0,2}([,.'’ \x{a0}\x{202f}]\d{3})+$")
    if not pc.any(grouped).as_py():
        return cells
    others = cells.filter(pc.invert(grouped)).to_pylist()
    if all(re.fullmatch(r"\d{1,3}", cell) for cell in others) and any(role == "count" or len(c) == 3 for c in others):
        return pc.replace_substring_regex(cells, r"\D", "")
    return cells
