"""Several ids in one cell: under a plural header, in brackets, or in a list column."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, as_array, as_text
from trustjax.data.readers.cells import check_rows
from trustjax.data.readers.names import RATINGS, TRUST, is_plural
from trustjax.data.readers.tables import Table, is_list
from trustjax.data.readers.values import MISSING
from trustjax.errors import EmptyError, require

_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\(.*\)|set\(\)", re.DOTALL)
_SURELY_A_LIST = re.compile(r"""^[\[{](.*[,'"].*|[\d\s]*)[\]}]$""", re.DOTALL)  # unlike `[deleted]` or `{3F25-4F89}`
_QUOTED = r"""(?:np\.\w+\()?(?:("(?:[^"\\]|\\.)*")|'((?:[^'\\]|\\.)*)'|([-\d.]+)(?=\)))\)?(?![^\s,])"""
_LISTS = pa.large_list(TEXT)


def one_id_a_cell(table: Table) -> Table:
    """A table with an entry for each element of the lists in its cells, if it has any."""
    reading = table.reading
    listed = {role: cells for role in table.columns if (cells := _as_lists(table, role)) is not None}
    if not listed:
        return table
    every, columns = np.arange(len(table.lines)), {}
    flat = {role: _flattened(cells) for role, cells in listed.items()}
    rows = max((rows for rows, _ in flat.values()), key=len)
    if not len(rows):
        raise EmptyError(f"{reading.label} is empty: so is each of its lists")
    for role, parts in table.columns.items():
        own, cells = flat[role] if role in flat else (every, _in_one_part(parts))
        is_single = np.array_equal(own, every)
        require(is_single or np.array_equal(own, rows), f"{reading.label}: the lists in a row differ in length")
        columns[role] = [cells.take(rows) if is_single else cells]
    filled = int(np.count_nonzero(np.bincount(rows)))
    reading.left_out["rows with an empty list"] += len(every) - filled
    check_rows(reading.label, len(rows))
    return Table(reading, table.cells, table.roles, columns, table.lines[rows], np.ones(len(rows), bool), filled)


def refuse_hidden_lists(table: Table, first: pa.DictionaryArray, second: pa.DictionaryArray) -> None:
    """Names a cell that seems to list several ids, though neither its header nor brackets say so."""
    schema, owners, cells = table.reading.schema, first.dictionary, second.dictionary
    one_line_each = len(owners) == len(first)
    if schema is RATINGS or table.reading.flagged or len(first) < 2 or not (one_line_each or schema is TRUST):
        return
    suspects = cells.filter(pc.match_substring_regex(cells, r"[,;|]|^\d+[ :]\d"))
    ids = set(cells.to_pylist() + (owners.to_pylist() if schema is TRUST else [])) if len(suspects) else set()
    for cell in suspects.filter(pc.invert(pc.is_in(suspects, owners)))[:100].to_pylist():
        parts = [part.strip() for part in re.split("[,;|]", cell)]
        are_numbers = one_line_each and 2 * len(suspects) >= len(cells) and re.fullmatch(r"[\d,;|: ]+", cell)
        if are_numbers or (len(parts) > 1 and ids.issuperset(parts)):
            advice = f"head the column `{schema.plural}`, or name it with {schema.flag} if that is one id"
            problem = f"{{}} lists several ids, as in a line for each user; {advice}"
            table.check(np.asarray(pc.equal(second, cell)), schema.id_roles[1], problem)


def bracketed(cells: pa.Array, *, is_plural: bool = False) -> pa.Array | None:
    """Cells such as `['bob','cat']` or `{bob,cat}` as lists, if all that are not missing are so."""
    if not any(_BRACKETED.fullmatch(cell) for cell in cells[: len(MISSING) + 1].to_pylist()):
        return None
    written = ["[]" if cell in MISSING else cell for cell in cells.to_pylist()]
    is_sure = is_plural or any(map(_SURELY_A_LIST.match, cells.to_pylist()))
    if not (is_sure and all(map(_BRACKETED.fullmatch, written))):
        return None
    return pa.array([_elements("" if cell == "set()" else cell[1:-1]) for cell in written], _LISTS)


def _separated(cells: pa.Array, users: pa.Array) -> pa.Array:
    """The cells under a plural header, as lists. A cell that is one of the `users` stays whole."""
    whole = set(users.to_pylist())
    written = ["" if cell in MISSING and cell != "NA" else cell for cell in cells.to_pylist()]
    mark = _separator([cell for cell in written if cell not in whole], whole)
    lists = pc.split_pattern(pa.array(written, TEXT), mark or "\0").cast(_LISTS)
    return pc.if_else(pc.is_in(cells, users), pc.split_pattern(cells, "\0").cast(_LISTS), lists)


def _as_lists(table: Table, role: str) -> pa.Array | None:
    schema, parts = table.reading.schema, table.columns[role]
    if is_list(parts[0].type):
        is_flat = not pa.types.is_nested(parts[0].type.value_type)
        require(is_flat, f"{table.reading.label}: the {role} column holds lists of records; give one pair a row")
        return pa.concat_arrays(parts)
    if role not in schema.id_roles or schema.is_list or parts[0].dictionary.type != TEXT:
        return None
    # `users,items` is just a style of naming, and one rating belongs to one item.
    (other,) = set(schema.id_roles) - {role}
    plural = schema is not RATINGS and is_plural(table.name(role)) and not is_plural(table.name(other))
    if not plural and not any(name and name[-1] in ']}"' for name in parts[0].dictionary[:10].to_pylist()):
        return None
    cells, codes = table.distinct(role)
    found = bracketed(cells, is_plural=plural)
    if found is None and plural:
        found = _separated(cells, table.distinct(other)[0] if schema is TRUST else as_text([]))
    return None if found is None else found.take(codes)


def _flattened(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The row of each element of some lists, and the elements. Blank text is none."""
    rows, elements = np.asarray(pc.list_parent_indices(cells)), as_array(cells.flatten())
    if elements.type != TEXT:
        return rows, elements
    filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(elements), "").fill_null(True))
    return rows[filled], elements.filter(filled)


def _in_one_part(parts: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays(parts if len({part.type for part in parts}) == 1 else list(map(as_text, parts)))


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
    bare = r"([^,]+)" if "," in re.sub(_QUOTED, "", inside) else r"(\S+)"
    found = re.findall(rf"[\s,]*+(?:{_QUOTED}|{bare})", inside)
    return [
        _unescaped(double) if double else re.sub(r"\\(.)", r"\1", one) or n or word for double, one, n, word in found
    ]


def _unescaped(quoted: str) -> str:
    try:
        return json.loads(quoted, strict=False)
    except ValueError:
        return quoted[1:-1]
