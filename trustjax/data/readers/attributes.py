"""A file of items or users, as one row of typed attributes for each id."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, UNKNOWN, Ids, as_text
from trustjax.data.readers.attribute_values import FilledCells, as_kind, distinct_pairs, guess_kind
from trustjax.data.readers.cells import Reading, Source
from trustjax.data.readers.columns import find_column
from trustjax.data.readers.entries import kept_ids, left_out
from trustjax.data.readers.formats import opened
from trustjax.data.readers.gathering import check_has_rows
from trustjax.data.readers.layouts import refuse_total
from trustjax.data.readers.names import best_columns, catalogue, is_plural, is_row_label, plain
from trustjax.data.readers.options import ReadOptions
from trustjax.data.readers.tables import MAX_ID_LENGTH, Table, is_list
from trustjax.data.readers.values import is_missing
from trustjax.errors import EmptyError, InputError, require, require_choice

ATTRIBUTE_KINDS = ("category", "set", "number", "date", "text", "vector", "ignore")
_LONGEST_TEXT = 20_000  # characters
_LARGEST_SET = 1000


class AttributeRows(NamedTuple):
    """Attributes as they were read.

    Attributes:
        ids: The distinct ids, as sorted text.
        id_column: The name of the column that held them.
        notes: How each column was read.
        columns: Each attribute's kind, and its value for each id. A `category`, `label` or `text` is text, a `number`
            or `date` is float64, and a `vector` is a fixed-size list of float32. A blank one is null. A `set` is a
            sorted list of text, which may be empty.
        unmatched: The names in `attribute_kinds` that this source has no column for.
    """

    ids: pa.Array
    id_column: str
    notes: tuple[str, ...]
    columns: dict[str, tuple[str, pa.Array]]
    unmatched: tuple[str, ...] = ()


class _Column(NamedTuple):
    kind: str
    values: FilledCells | None
    remark: str = ""


def read_attributes(
    source: Source,
    role: str,
    options: ReadOptions,
    ids: Ids,
    *,
    id_column: str | None = None,
    kinds: Mapping[str, str] | None = None,
) -> AttributeRows:
    """The attributes of each "item" or "user". The id is the column that shares most values with the events' `ids`.

    New activity gives the `id_column` and the `kinds` that training settled. It need share no id, and may be empty.
    """
    declared = {str(name): str(kind).lower() for name, kind in options.mapping("attribute_kinds").items()}
    for kind in declared.values():
        require_choice("kind in --attribute_kinds", kind, ATTRIBUTE_KINDS)
    reading = Reading.of(source, f"{role}_attributes", catalogue(role, id_column), options, known=ids)
    try:
        table = _whole_table(source, reading)
    except EmptyError:
        if kinds is None:
            raise
        return AttributeRows(as_text([]), id_column or "", (), {})
    key = _id_column(table, ids, id_column, is_new=kinds is not None)
    require(not pa.types.is_nested(table.columns[key][0].type), f"{reading.label} must have one {role} in each row")
    names = {each: table.name(each) or f"column{table.roles[each] + 1}" for each in table.columns}
    table.columns[role], table.roles[role] = table.columns.pop(key), table.roles[key]
    refuse_total(table)
    id_name, named = id_column or names[key], table.ids(role, ids)

    read = {}
    for key in [each for each in table.columns if each != role]:
        name, settled = _entry(kinds or {}, names[key])
        _, flagged = _entry(declared, name)
        agrees = not settled or flagged in ("", "ignore", settled)
        require(agrees, f"--attribute_kinds has {name}={flagged}, but training read it as {_described(settled)}")
        is_unwanted = bool(kinds) or (table.cells.has_header and is_row_label(table.name(key)))
        kind = flagged or settled or ("ignore" if is_unwanted else "")
        read[name] = _read_column(table, key, name, named.indices.to_numpy(), kind, is_flagged=bool(flagged))

    named = kept_ids(named, table.kept)
    order, owners = np.asarray(pc.sort_indices(named.dictionary)), np.full(len(table.kept), -1)
    owners[table.kept] = np.argsort(order)[named.indices.to_numpy()]
    columns = {
        name: (kind, _by_id(kind, found, owners, len(order))) for name, (kind, found, _) in read.items() if found
    }
    notes = (
        reading.summary(f"{len(named):,} rows for {len(order):,} {role}s ({role} = {id_name!r})"),
        *left_out(reading.left_out),
        *(f"{role} attribute {name!r}: {_described(each.kind)}{each.remark}" for name, each in read.items()),
    )
    unmatched = tuple(name for name in declared if plain(name) not in map(plain, names.values()))
    return AttributeRows(named.dictionary.take(order), id_name, notes, columns, unmatched)


def _whole_table(source: Source, reading: Reading) -> Table:
    """Every column, under its position as its role."""
    with opened(source, reading) as cells:
        check_has_rows(cells, reading)
        names = [name for name in cells.names if name]
        require(len(set(names)) == len(names), f"{reading.label}: two columns have the same name")
        roles = {str(at): at for at in range(len(cells.names))}
        batches, lines = zip(*cells.read(list(roles.values())), strict=True)
    columns = dict(zip(roles, map(list, zip(*batches, strict=True)), strict=True))
    return Table(reading, cells, roles, columns, np.concatenate(lines), np.ones(sum(map(len, lines)), bool))


def _entry(by_name: Mapping[str, str], name: str) -> tuple[str, str]:
    """The entry whose name is this one in some spelling, or else this name with ""."""
    if name in by_name:
        return name, by_name[name]
    return next((entry for entry in by_name.items() if plain(entry[0]) == plain(name) != ""), (name, ""))


def _described(kind: str) -> str:
    return {"label": "a label, for filters only", "text": "text", "ignore": "ignored"}.get(kind, f"a {kind}")


def _id_column(table: Table, ids: Ids, trained: str | None, *, is_new: bool) -> str:
    label, names, ((role, known),) = table.reading.label, table.cells.names, table.reading.schema.roles.items()
    if trained:
        found = find_column(table.cells, trained if table.cells.has_header else trained.removeprefix("column"))
        places = best_columns(names, [role, "id"]) if found is None else [found]
        require(places, f"{label} has no column {trained!r}, which held the {role}s in training")
        return str(places[0])
    named = [str(at) for at in best_columns(names, known)]
    if is_new and named:
        return named[0]
    sizes: dict[str, int] = {}
    shared: dict[str, float] = {}
    for key, parts in table.columns.items():
        is_short = sum(part.nbytes for part in parts) <= MAX_ID_LENGTH * len(table.lines) / 4
        if (is_short or key in named) and _is_readable(parts[0]) and not is_list(parts[0].type):
            distinct, _ = table.distinct(key)
            sizes[key], shared[key] = len(distinct), (ids.find(distinct) != UNKNOWN).sum()
    # Row numbers, years and codes share some values with numeric ids by chance.
    for key in shared:
        if table.cells.has_header and is_row_label(table.name(key)) and plain(table.name(key)) != "id":
            shared[key] /= 2
        if named and 2 * sizes[key] < sizes.get(named[0], 0):
            shared[key] = 0
    best = max(shared, key=lambda key: (shared[key], key in named, sizes[key]), default="0")
    require(shared.get(best) or is_new, f"{label} shares no {role} with the events; do both write ids alike?")
    return best


def _is_readable(part: pa.Array) -> bool:
    """Images and lists of records are not."""
    kind = part.type.value_type if is_list(part.type) else part.type
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _read_column(table: Table, key: str, name: str, owners: np.ndarray, kind: str, *, is_flagged: bool) -> _Column:
    """A column as the `kind`, or if that is "" as the kind that it seems to be."""
    reading, parts = table.reading, table.columns[key]
    if kind == "ignore" or not _is_readable(parts[0]):
        require(kind in ("", "ignore"), f"{reading.label}: {name!r} holds bytes or records, not {_described(kind)}")
        return _Column("ignore", None)
    rows, cells = _filled(table, parts)
    is_guessed, kind = not kind, kind or guess_kind(name, cells, owners[rows], next(iter(reading.schema.roles)))
    if kind == "vector" and not len(rows):
        return _Column(kind, None, ", with no values")
    try:
        found = as_kind(kind, cells, has_commas=is_flagged or is_plural(name), time_format=reading.options.time_format)
    except InputError as error:
        raise InputError(f"{reading.label}, column {name!r}: {error.args[0]}") from None
    remark, misfits = "", np.isin(np.arange(len(owners)), rows[found.misfits])
    if is_guessed and kind != "vector" and 2 * misfits.sum() < len(rows):
        remark = f"; {misfits.sum():,} other values count as blank" if misfits.any() else ""
    else:
        problem = f"{{}} in {name!r} is not {_described(kind)}{' like the others' if kind == 'vector' else ''}"
        table.check(misfits, key, problem, f"rows whose {name} is not {_described(kind)}")
    del table.columns[key]

    rows, values = rows[found.rows], found.values
    if values.type == TEXT:
        values = pc.utf8_slice_codeunits(values, 0, _LONGEST_TEXT if kind == "text" else MAX_ID_LENGTH)
    return _Column(kind, FilledCells(rows, values), remark)


def _filled(table: Table, parts: list[pa.Array]) -> tuple[np.ndarray, pa.Array]:
    """The rows that are kept and not blank, and their cells. In text, `NA` is blank and `"NA"` is a value."""
    filled, cells, start = [], [], 0
    for part in parts:
        is_blank = np.asarray(part.is_null(nan_is_null=True)) | ~table.kept[start : (start := start + len(part))]
        if part.type == TEXT:
            is_blank |= is_missing(as_text(part)) if table.cells.dialect else False
            part = table.cells.text(part)
            is_blank |= np.asarray(pc.equal(part, ""))
        filled.append(~is_blank)
        cells.append(part.filter(~is_blank) if is_blank.any() else part)
    return np.flatnonzero(np.concatenate(filled)), cells[0] if len(cells) == 1 else pa.concat_arrays(cells)


def _by_id(kind: str, found: FilledCells, owners: np.ndarray, size: int) -> pa.Array:
    """One value for each of so many ids. `owners` has each row's id, or -1 if the row was left out."""
    owners, values = owners[found.rows], found.values
    if (owners < 0).any():
        owners, values = owners[owners >= 0], values.filter(owners >= 0)
    if kind == "set":
        return _as_lists(owners, values, size)
    if kind not in ("category", "vector") and np.bincount(owners, minlength=1).max() > 1:
        several = _as_lists(owners, values, size)
        owners = np.flatnonzero(lengths := np.diff(several.offsets))
        starts = np.asarray(several.offsets)[owners]
        if kind == "text":
            values = pc.binary_join(several.take(owners), pa.scalar("\n", TEXT))
            values = pc.utf8_slice_codeunits(values, 0, _LONGEST_TEXT)
        elif kind == "number":
            values = pa.array(np.add.reduceat(np.asarray(several.values), starts) / lengths[owners])
        else:
            values = several.values.take(starts)
    places = np.full(size, -1)
    np.maximum.at(places, owners, np.arange(len(owners)))  # of several categories or vectors, the last
    return values.take(pa.array(places, mask=places < 0))


def _as_lists(owners: np.ndarray, values: pa.Array, size: int) -> pa.LargeListArray:
    """Each id's distinct values, sorted."""
    owners, pairs = distinct_pairs(owners, values)
    is_early = np.arange(len(owners)) - np.searchsorted(owners, owners) < _LARGEST_SET
    starts = np.searchsorted(owners[is_early], np.arange(size + 1))
    return pa.LargeListArray.from_arrays(starts, pairs.filter(is_early).dictionary_decode())
