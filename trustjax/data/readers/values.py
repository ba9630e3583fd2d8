"""Numbers in columns, and what else could stand in a column of values."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import NUMBER, TEXT

MISSING = frozenset(("", "\\N", "NULL", "null", "NA", "N/A", "n/a", "None"))
LARGEST = 1e30  # squares and sums must stay finite
_MONTH = r"[^\W\d_]{3,9}\.?"
DATE = re.compile(
    rf"(?:{_MONTH},? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[-/ ]{_MONTH}[-/ ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?(\w\w)?(,? \d{{4}}| \d\d:\d\d))"
)
_NUMBER = re.compile(NUMBER, re.ASCII)
_TRUTHS = {"true": "1", "false": "0"}
_MISSING = pa.array(sorted(MISSING), TEXT)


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


def is_missing(cells: pa.Array) -> np.ndarray:
    """Whether each cell of text is blank, or a database's word for that."""
    return np.asarray(pc.is_in(cells, _MISSING))


def parse_numbers(cells: pa.Array, *, are_whole: bool = False) -> np.ndarray:
    """Text as numbers, with NaN for a missing cell and infinity for one that is no number.

    `1,234` is a thousand and more if the numbers `are_whole` or the others run into the hundreds, and else a decimal.
    """
    missing = is_missing(cells)
    cells = pc.if_else(missing, "0", cells)
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        cells = pc.ascii_lower(pc.replace_substring(_without_thousands(cells, are_whole), "−", "-"))
        if not pc.any(pc.match_substring(cells, ".")).as_py():  # a column has decimal points or decimal commas
            cells = pc.replace_substring(cells, ",", ".")
        for word, digit in _TRUTHS.items():
            cells = pc.if_else(pc.equal(cells, word), digit, cells)
        cells = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, "inf")
    return np.where(missing, np.nan, cells.cast(pa.float64()))


def _without_thousands(cells: pa.Array, are_whole: bool) -> pa.Array:
    grouped = pc.match_substring_regex(cells, r"^[1-9]\d{0,2}([,.'’ \x{a0}\x{202f}]\d{3})+$")
    if not pc.any(grouped).as_py():
        return cells
    others = cells.filter(pc.invert(grouped)).to_pylist()
    if all(re.fullmatch(r"-?\d{1,3}", cell) for cell in others) and any(are_whole or len(c) == 3 for c in others):
        return pc.replace_substring_regex(cells, r"[^-\d]", "")
    return cells
