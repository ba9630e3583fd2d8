"""Tables that are not one pair a row: several ids in a cell, a line for each user, and users × items grids."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import Ids, as_text, value_text
from trustjax.data.readers import values
from trustjax.data.readers.cells import MISSING, Cells
from trustjax.data.readers.headers import Expected
from trustjax.data.readers.names import (
    PAIRS,
    RATINGS,
    TRUST,
    USERS,
    is_known,
    is_other_id,
    is_plural,
    named_columns,
    plain,
)
from trustjax.errors import InputError, require

_MOST_LEVELS = 11  # of a scale from 0 to 10, or of half stars
_BRACKETED = r"(?s)^(\[.*\]|\{.*\}|set\(\))$"
_SURELY_A_LIST = re.compile(r"""[,'"]|^..$|^.[\d\s]+.$""")  # unlike `[deleted]` or `{3F2504E0-4F89}`
_ELEMENT = re.compile(r"""(?:np\.\w+\()?(?:("(?:[^"\\]|\\.)*")|'((?:[^'\\]|\\.)*)'|([-\d.]+)(?=\)))\)?""")
_GRID = "a users × items grid, with a column for each item; write one pair a row, as pandas' melt does"


def split_lists(cells: Cells, at: int, expected: Expected, owners: int | None) -> tuple[np.ndarray, pa.Array] | None:
    """If a column's cells are lists: the row of each element, and the elements. `owners` is the other column of ids."""
    column = cells.columns[at]
    if isinstance(column, pa.Array | pa.ChunkedArray) and hasattr(column.type, "value_field"):
        rows, elements = np.asarray(pc.list_parent_indices(column)), pc.list_flatten(column)
        require(not pa.types.is_nested(elements.type), f"{expected.source}: column {at + 1} holds lists of records")
        return rows, as_text(elements)
    if not isinstance(column, pa.Array | pa.ChunkedArray) and any(map(_is_list, column[:1000])):
        lists = [cell if _is_list(cell) else [cell] if value_text(cell) else [] for cell in column]
        is_flat = not any(_is_list(each) or isinstance(each, dict) for cell in lists for each in cell)
        require(is_flat, f"{expected.source}: column {at + 1} holds lists of records")
    elif owners is None or (lists := _lists_in_text(cells, at, expected, owners)) is None:  # type: ignore[assignment]
        return None
    return np.repeat(np.arange(len(lists)), list(map(len, lists))), as_text([each for cell in lists for each in cell])


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def _lists_in_text(cells: Cells, at: int, expected: Expected, owners: int) -> list[list[str]] | None:
    plural = bool(cells.names and is_plural(cells.names[at])) and expected.kind is not RATINGS
    sample = cells.sample(at)
    if not plural and not (sample and all(re.match(_BRACKETED, cell) for cell in sample)):
        return None
    column = ["" if cell in MISSING and cell != "NA" else cell for cell in cells.text(at).to_pylist()]
    bracketed = all(re.match(_BRACKETED, cell) or (plural and cell[0] + cell[-1] == "()") for cell in column if cell)
    if bracketed and (plural or any(map(_SURELY_A_LIST.search, column))):
        return [_elements("" if cell == "set()" else cell[1:-1]) for cell in column]
    if not plural:
        return None
    separator = next((mark for mark in "|;," if any(mark in cell for cell in column)), None)
    if separator is None:  # a space parts `12 34`, or users whom we know, but not `Ann Lee`
        users = set(cells.text(owners).to_pylist())
        words = [word for cell in column if " " in cell and cell not in users for word in cell.split()]
        if not words or not (users.intersection(words) or all(re.search(r"\d", word) for word in words)):
            return [[cell] if cell else [] for cell in column]
    return [[part for part in cell.split(separator) if part.strip()] for cell in column]


def _elements(inside: str) -> list[str]:
    """The ids in a list as JSON, Python, NumPy or PostgreSQL writes it."""
    separator = "," if "," in _ELEMENT.sub("", inside) else None
    elements, start = [], 0
    for match in re.finditer(rf"(?<![^\s,]){_ELEMENT.pattern}(?![^\s,])", inside):
        elements += inside[start : match.start()].split(separator)
        elements.append(_unquoted(match[1]) if match[1] else re.sub(r"\\(.)", r"\1", match[2] or match[3] or ""))
        start = match.end()
    return [element for element in elements + inside[start:].split(separator) if element.strip()]


def _unquoted(quoted: str) -> str:
    try:
        return json.loads(quoted, strict=False)
    except ValueError:
        return quoted[1:-1]


def refuse_other_layouts(cells: Cells, expected: Expected) -> None:
    """Names a layout whose first columns could pass for a user, an item and a rating. Naming columns overrules it."""
    if expected.flagged or expected.kind.is_lookup or len(cells.lines) < 2:
        return
    if cells.from_text and not cells.names and _starts_with_counts(cells):
        raise InputError(f"{expected.source}, line {cells.lines[0]} looks like a line of counts; remove it")
    if _numbers_its_items(cells.names or ()):
        raise InputError(f"{expected.source} has {line_for_each_user(expected)}")
    named = named_columns(cells.names or (), expected.kind).keys()
    if len(cells.columns) < 3 or named & set(list(expected.kind.roles)[1:]):
        return
    first, *others = (cells.head(at) for at in range(min(len(cells.columns), 50)))
    if _is_grid(cells.names, first, others, expected):
        raise InputError(f"{expected.source} looks like {_GRID}, or {expected.advice}")
    if not cells.names and _are_distinct(first) and _hold_the_same_ids(others[0], others[1]):
        raise InputError(f"{expected.source} looks like {line_for_each_user(expected)}, or {expected.advice}")


def hidden_list(first: pa.DictionaryArray, second: pa.DictionaryArray, *, are_users: bool) -> str | None:
    """A cell of `second` that seems to list several ids, though neither its header nor brackets say so."""
    owners, listed = Ids(first.dictionary), Ids(second.dictionary)
    one_line_each = len(owners) == len(first) > 1
    if not (one_line_each or are_users):
        return None
    cells = listed.names.filter(pc.match_substring_regex(listed.names, r"[,;|]|^\d+[ :]\d"))
    for cell in cells[:100].to_pylist():
        parts = [part.strip() for part in re.split("[,;|]", cell)]
        are_ids = len(parts) > 1 and all(part in listed or (are_users and part in owners) for part in parts)
        are_numbers = one_line_each and 2 * len(cells) >= len(listed) and re.fullmatch(r"[\d,;|: ]+", cell)
        if (are_ids or are_numbers) and cell not in owners:
            return cell
    return None


def hint(cells: Cells, expected: Expected) -> str:
    """The end of a message about columns that were not settled, if a layout may be the cause."""
    width, kind = len(cells.columns), expected.kind
    if not cells.from_text and not cells.names and width > len(cells.lines) + 1:
        return ". If each row holds a whole column, or a users × items grid, give one pair a row"
    if width > 2 and len(cells.lines) > 1 and _are_distinct(cells.head(0)):
        return f". If it is a users × items grid, or has {line_for_each_user(expected)}"
    if not cells.from_text and cells.names and (width < kind.required or not cells.names[0]):
        return ". If a DataFrame's index holds ids, give the index a name"
    return ""


def line_for_each_user(expected: Expected) -> str:
    """That layout, and what to do about it."""
    kind = expected.kind
    flag = "--interactions and --interactions_columns" if kind is RATINGS else kind.flag
    listed = "friends" if kind is TRUST else "items"
    return f"a line for each user with all their {listed}; write one pair a row, or read such lines with {flag}=1,2-"


def _numbers_its_items(names: Sequence[str]) -> bool:
    """Whether a header is like `user,item1,item2`."""
    numbered = re.fullmatch(r"([^\W\d]+) ?\d,\1 ?\d", ",".join(names[1:3]))
    return bool(numbered) and is_known(names[0], PAIRS)


def _are_distinct(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column)


def _is_grid(names: Sequence[str] | None, first: list[str], others: list[list[str]], expected: Expected) -> bool:
    top = [column[0] for column in others]
    if not names and _heads_users(first[0]) and values.are_numbers(top) and _are_distinct(top):
        names, first, others = [first[0], *top], first[1:], [column[1:] for column in others]  # numeric items head it
    levels = {cell for column in others for cell in column} - MISSING
    if not values.are_numbers(list(levels)):
        return False
    if not names:
        return _is_bare_grid([first, *others], expected)
    if expected.kind is TRUST:
        return _are_distinct(first) and not set(first).isdisjoint(names[1:])
    has_gaps = not MISSING.isdisjoint(others[0])
    return _are_distinct(first) and (has_gaps or (_are_levels(levels) and (_heads_users(names[0]) or len(others) > 2)))


def _is_bare_grid(columns: list[list[str]], expected: Expected) -> bool:
    """Whether every column is ratings with many gaps. Ids from 0 look so too, but they run without a break."""
    rows, ids = len(columns[0]), set(columns[0])
    if rows < 3 or not _are_levels({cell for column in columns for cell in column} - MISSING):
        return False
    has_gaps = all(4 * sum(cell in MISSING or cell == "0" for cell in column) >= rows for column in columns)
    is_square = expected.kind is TRUST and rows == len(columns) and all(columns[at][at] == "0" for at in range(rows))
    return has_gaps and (is_square or len(columns) > 4 or ids != set(map(str, range(len(ids)))))


def _heads_users(name: str) -> bool:
    return not name or plain(name) == "user" or (is_known(name, USERS) and is_other_id(name))


def _are_levels(cells: set[str]) -> bool:
    return len(cells) <= _MOST_LEVELS and all(
        values.is_number(cell) and abs(values.number(cell)) <= 10 for cell in cells
    )


def _hold_the_same_ids(second: list[str], third: list[str]) -> bool:
    """Whether two columns draw on one set of ids, and never name the same one in a row."""
    ids = set(second), set(third) - MISSING
    if not ids[1] or any(map(str.__eq__, second, third)):
        return False
    if not any(map(values.is_value, ids[1])):
        return not ids[0].isdisjoint(ids[1])
    if len(second) < 3 or ids[0].isdisjoint(ids[1]) or not all(cell.isdecimal() for cell in ids[0] | ids[1]):
        return False
    low, high = sorted(max(map(int, column)) for column in ids)
    return low > 10 and high <= 2 * low


def _starts_with_counts(cells: Cells) -> bool:
    """Whether the first row, as in `874 2071 35497`, is the number of rows below it and the sizes of their ids."""
    first, rows = [column[0].as_py() for column in cells.columns], len(cells.lines) - 1
    if rows < 3 or len(first) > 3 or str(rows) not in first or not all(cell.isdecimal() for cell in first):
        return False
    below = [set(column[1:].unique().to_pylist()) for column in cells.columns]
    largest = [max((int(cell) for cell in column if cell.isdecimal()), default=-1) for column in below]
    place = len(first) - 1 if first[-1] == str(rows) else first.index(str(rows))
    sizes = [int(cell) for at, cell in enumerate(first) if at != place]
    nodes, top = len(below[0] | below[1]), max(largest[:2])
    schemes = [[len(below[0]), len(below[1])], largest[:2], [most + 1 for most in largest[:2]]]
    schemes += [[size] * len(sizes) for size in (nodes, top, top + 1)]
    # Among many rows, a "rating" that equals their number is proof enough.
    return rows > largest[place] and (sizes in schemes or (place == 2 and rows > max(20, 2 * largest[place])))
