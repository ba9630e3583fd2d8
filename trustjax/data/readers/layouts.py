"""Naming what could pass for rows of pairs: a grid, a line for each user, a line of counts, a total."""

import re
from collections.abc import Sequence

import numpy as np

from trustjax.data.readers import times, values
from trustjax.data.readers.cells import Cells, Reading
from trustjax.data.readers.names import PAIRS, RATINGS, TRUST, USERS, is_known, is_other_id, named_columns, plain
from trustjax.data.readers.tables import Table
from trustjax.data.readers.values import MISSING
from trustjax.errors import require

_MOST_LEVELS = 11  # of a scale from 0 to 10, or of half stars
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)
_GRID = "a users × items grid, with a column for each item; write one pair a row, as pandas' melt does"


def refuse_other_layouts(cells: Cells, reading: Reading) -> None:
    """Names a grid, or a line for each user. Naming the columns overrules it."""
    names, schema = cells.names, reading.schema
    if len(names) < 3 or reading.flagged or schema.is_lookup or len(cells.peek(0)) < 2:
        return
    lines = f"{reading.label} looks like {_line_for_each_user(reading)}, or {reading.advice}"
    require(not (is_known(names[0], PAIRS) and re.fullmatch(r"([^\W\d]+) ?\d,\1 ?\d", ",".join(names[1:3]))), lines)
    if named_columns(names, schema).keys() & set(list(schema.roles)[1:]):
        return
    columns = [cells.head(at) for at in range(min(len(names), 50))]
    require(not _is_grid(names, columns, schema is TRUST), f"{reading.label} looks like {_GRID}, or {reading.advice}")
    require(cells.has_header or not (_are_distinct(columns[0]) and _hold_the_same_ids(*columns[1:3])), lines)


def refuse_line_of_counts(table: Table) -> None:
    """Names a first line of counts that is as wide as the rows."""
    if table.cells.dialect and not table.cells.has_header and _starts_with_counts(table):
        reading, line, is_first = table.reading, table.lines[0], np.arange(len(table.lines)) == 0
        if int(reading.options.for_file("skip_rows", reading.file)[0] or 0) >= line:  # it had passed for a row
            table.leave_out(is_first, "line of counts")
        problem = f"this looks like a line of counts; skip it with --skip_rows={line}"
        table.check(is_first, reading.schema.id_roles[0], problem)


def refuse_total(table: Table) -> None:
    """Names a last line of totals."""
    role = table.reading.schema.id_roles[0]
    last = table.cell(role, len(table.lines) - 1) if table.cells.dialect else ""
    if _TOTAL.fullmatch(last) and last not in table.reading.known:
        _, codes = table.distinct(role)
        if np.count_nonzero(is_total := codes == codes[-1]) == 1:
            table.check(is_total, role, "{} looks like a total row", "total rows")


def hint(cells: Cells, reading: Reading) -> str:
    """The end of a message about columns that were not settled, if a layout may be the cause."""
    width, is_typed = len(cells.names), cells.dialect is None
    if is_typed and not cells.has_header and width > len(cells.peek(0)) + 1:
        return ". If each row holds a whole column, or a users × items grid, give one pair a row"
    may_be_lines = width > 2 and not any(times.are_times(cells.sample(at), expected=False) for at in range(width))
    if may_be_lines and (lines := lines_hint(cells.names, cells.head(0), reading)):
        return f"{lines}. A users × items grid needs one pair a row too"
    if is_typed and cells.has_header and (width < reading.schema.required or not cells.names[0]):
        return ". If a DataFrame's index holds ids, give the index a name"
    return ""


def lines_hint(names: Sequence[str], first: list[str], reading: Reading) -> str:
    """The end of a message about a file that may have a line for each user, given its header and first column."""
    names_more = len(names) > 2 and named_columns(names, reading.schema).keys() >= set(reading.schema.id_roles)
    if names_more or reading.schema.is_list or len(first) < 2 or not _are_distinct(first):
        return ""
    return f". If the file has {_line_for_each_user(reading)}"


def _line_for_each_user(reading: Reading) -> str:
    flag = "--interactions and --interactions_columns" if reading.schema is RATINGS else reading.schema.flag
    listed = reading.schema.plural
    return f"a line for each user with all their {listed}; write one pair a row, or read such lines with {flag}=1,2-"


def _are_distinct(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column)


def _is_grid(names: list[str], columns: list[list[str]], are_users: bool) -> bool:
    top = [column[0] for column in columns]
    if not any(names) and _heads_users(top[0]) and values.are_numbers(top[1:]) and _are_distinct(top):
        names, columns = top, [column[1:] for column in columns]  # numeric items head it
    first, *others = columns
    if not values.are_numbers([cell for column in others for cell in column if cell not in MISSING]):
        return False
    if not any(names):  # ratings with many gaps in every column. Ids from 0 look so too, but run without a break.
        has_gaps = all(4 * sum(cell in MISSING or cell == "0" for cell in each) >= len(first) for each in columns)
        is_square = are_users and len(first) == len(columns) and all(each[at] == "0" for at, each in enumerate(columns))
        are_ids = set(first) == set(map(str, range(len(set(first)))))
        return len(first) > 2 and _are_levels(columns) and has_gaps and (is_square or not are_ids)
    if are_users:
        return _are_distinct(first) and not set(first).isdisjoint(names[1:])
    is_headed_so = _heads_users(names[0]) or len(others) > 2
    return _are_distinct(first) and (not MISSING.isdisjoint(others[0]) or (is_headed_so and _are_levels(others)))


def _heads_users(name: str) -> bool:
    return not name or plain(name) == "user" or (is_known(name, USERS) and is_other_id(name))


def _are_levels(columns: list[list[str]]) -> bool:
    levels = set().union(*columns) - MISSING
    return len(levels) <= _MOST_LEVELS and all(values.is_number(n) and abs(values.number(n)) <= 10 for n in levels)


def _hold_the_same_ids(second: list[str], third: list[str]) -> bool:
    """Whether two columns draw on one set of ids, and never name the same one in a row."""
    ids = set(second), set(third) - MISSING
    if ids[0].isdisjoint(ids[1]) or any(map(str.__eq__, second, third)):
        return False
    if len(second) < 3 or not all(cell.isdecimal() for cell in ids[0] | ids[1]):
        return not any(map(values.is_value, ids[1]))
    low, high = sorted(max(map(int, column)) for column in ids)
    return low > 10 and high <= 2 * low


def _starts_with_counts(table: Table) -> bool:
    """Whether the first row, as in `874 2071 35497`, is the number of rows below it and the sizes of their ids."""
    rows, roles = len(table.lines) - 1, [role for role in table.columns if role != "time"]
    first = [table.cell(role, 0) for role in roles]
    if rows < 3 or str(rows) not in first or not all(map(str.isdecimal, first)):
        return False
    below = [set(cells.take(np.unique(codes[1:])).to_pylist()) for cells, codes in map(table.distinct, roles)]
    largest = [max((int(cell) for cell in column if cell.isdecimal()), default=-1) for column in below]
    sizes = {len(below[0] | below[1]), *map(len, below[:2]), *largest[:2], *(most + 1 for most in largest[:2])}
    place = max(at for at, cell in enumerate(first) if cell == str(rows))
    are_sizes = all(int(cell) in sizes for at, cell in enumerate(first) if at != place)
    # Among many rows, a "rating" that equals their number is proof enough.
    return rows > largest[place] and (are_sizes or (place == 2 and rows > max(20, 2 * largest[place])))
