"""Several ids in one cell: under a plural header, in brackets, or in a list column."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import Ids, as_text, value_text
from trustjax.data.readers.cells import MISSING, Cells
from trustjax.data.readers.headers import Expected
from trustjax.data.readers.names import RATINGS, TRUST, is_plural
from trustjax.errors import EmptyError, require

_BRACKETED = r"(?s)^(\[.*\]|\{.*\}|set\(\))$"
_SURELY_A_LIST = re.compile(r"""[,'"]|^..$|^.[\d\s]+.$""")  # unlike `[deleted]` or `{3F2504E0-4F89}`
_ELEMENT = re.compile(r"""(?:np\.\w+\()?(?:("(?:[^"\\]|\\.)*")|'((?:[^'\\]|\\.)*)'|([-\d.]+)(?=\)))\)?""")

_Flat = tuple[np.ndarray, pa.Array]  # the row of each element, and the elements


def one_id_a_cell(cells: Cells, roles: dict[str, int], expected: Expected) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The roles' columns as text, with a row for each element of a list, and the rows' lines."""
    ids = [roles[role] for role in expected.kind.id_roles]
    lists = {role: flat for role, at in roles.items() if (flat := _flattened(cells, at, ids, expected))}
    if not lists:
        return {role: cells.text(at) for role, at in roles.items()}, cells.lines
    rows, every = max((rows for rows, _ in lists.values()), key=len), np.arange(len(cells.lines))
    if not len(rows):
        raise EmptyError(f"{expected.source} is empty: so is each of its lists")
    chosen = {}
    for role, at in roles.items():
        own, elements = lists[role] if role in lists else (every, cells.text(at))
        is_single = np.array_equal(own, every)
        require(is_single or np.array_equal(own, rows), f"{expected.source}: the lists in a row differ in length")
        chosen[role] = elements.take(rows) if is_single else elements
    return chosen, cells.lines[rows]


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


def _flattened(cells: Cells, at: int, ids: list[int], expected: Expected) -> _Flat | None:
    column, nested = cells.columns[at], f"{expected.source}: column {at + 1} holds lists of records"
    is_arrow = isinstance(column, pa.Array | pa.ChunkedArray)
    if is_arrow and hasattr(column.type, "value_field"):
        require(not pa.types.is_nested(column.type.value_type), nested)
        return np.asarray(pc.list_parent_indices(column)), as_text(pc.list_flatten(column))
    lists: list[Any] | None = None
    if not is_arrow and any(map(_is_list, column[:1000])):
        lists = [cell if _is_list(cell) else [cell] if value_text(cell) else [] for cell in column]
        require(not any(_is_list(each) or isinstance(each, dict) for cell in lists for each in cell), nested)
    elif at in ids and len(ids) == 2:
        lists = _lists_in_text(cells, at, sum(ids) - at, expected)
    if lists is None:
        return None
    return np.repeat(np.arange(len(lists)), list(map(len, lists))), as_text([each for cell in lists for each in cell])


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def _lists_in_text(cells: Cells, at: int, other: int, expected: Expected) -> list[list[str]] | None:
    # `users,items` is just a style of naming, and one rating belongs to one item.
    plural = is_plural(cells.name(at)) and not is_plural(cells.name(other)) and expected.kind is not RATINGS
    sample = cells.sample(at)
    if not plural and not (sample and all(re.match(_BRACKETED, cell) for cell in sample)):
        return None
    column = ["" if cell in MISSING and cell != "NA" else cell for cell in cells.text(at).to_pylist()]
    bracketed = all(re.match(_BRACKETED, cell) or (plural and cell[0] + cell[-1] == "()") for cell in column if cell)
    if bracketed and (plural or any(map(_SURELY_A_LIST.search, column))):
        return [_elements("" if cell == "set()" else cell[1:-1]) for cell in column]
    if not plural:
        return None
    users = set(cells.text(other).to_pylist()) if expected.kind is TRUST else set()
    separator = _separator([cell for cell in column if cell not in users], users)
    parts = ([cell] if cell in users or separator is None else cell.split(separator) for cell in column)
    return [[part for part in cell if part.strip()] for cell in parts]


def _separator(cells: list[str], users: set[str]) -> str | None:
    for mark in "|;,":
        is_in_ids = mark != "," and any(mark in user for user in users)  # as in `auth0|123`
        if not is_in_ids and any(mark in cell for cell in cells):
            return mark
    # A space parts `12 34`, or users whom we know, but not `Ann Lee`.
    words = [word for cell in cells if " " in cell for word in cell.split()]
    return " " if users.intersection(words) or all(re.search(r"\d", word) for word in words) else None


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
