"""Naming the layouts that are not one pair a row: a line for each user, a users × items grid, a line of counts."""

import re
from collections.abc import Sequence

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
    named_columns,
    plain,
)
from trustjax.errors import InputError

_MOST_LEVELS = 11  # of a scale from 0 to 10, or of half stars
_GRID = "a users × items grid, with a column for each item; write one pair a row, as pandas' melt does"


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
