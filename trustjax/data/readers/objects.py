"""Tables that have types, as cells: Arrow's, and those of Python. A nested field gets a dotted name."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.ids import as_array, value_text
from trustjax.data.readers.cells import HEAD_ROWS, Batch, Cells, Reading, Source
from trustjax.data.readers.headers import is_header
from trustjax.data.readers.names import INTERACTIONS, is_known
from trustjax.errors import InputError, require

_BATCH_ROWS = 1 << 20
type _Columns = tuple[Sequence[Any], Sequence[Any]]  # names, if any, and the columns


def object_cells(source: Source, reading: Reading, lines: np.ndarray | None = None) -> Cells:
    """The cells of a table in memory. `lines` says where its rows stood in a file."""
    if sp.issparse(source):
        return matrix_cells(source, reading, first=0)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # a Polars LazyFrame
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "iloc"):
        table = pa.table(source)
        return arrow_cells(table.schema, lambda names, rows: table.select(names).to_batches(rows), reading)
    return _cells(*_columns(source, reading), reading, lines)


def matrix_cells(matrix: Any, reading: Reading, *, first: int) -> Cells:
    """A sparse matrix's entries, with its rows and columns numbered from `first`."""
    entries, names = matrix.tocoo(), list(reading.schema.roles)[:3]  # so that nothing is guessed
    columns = entries.row + first, entries.col + first, entries.data
    return _cells(names, columns[: len(names)], reading)


def arrow_cells(schema: pa.Schema, batches: Callable[[list[str], int], Iterable[Any]], reading: Reading) -> Cells:
    """The cells of a table that `batches` gives, by the names of some columns and a number of rows."""
    fields = [(name, field.name) for field in schema for name in _leaves(field)]
    names = [name for name, _ in fields]
    require(len(set(names)) == len(names), f"{reading.label}: two columns have the same name")

    def read(places: list[int], rows: int = _BATCH_ROWS) -> Iterator[Batch]:
        start = 1
        for batch in filter(len, batches(list(dict.fromkeys(fields[at][1] for at in places)), rows)):
            flat = pa.Table.from_batches([batch])
            while any(map(pa.types.is_struct, flat.schema.types)):
                flat = flat.flatten()
            lines = np.arange(start, start := start + len(batch), dtype=np.int32)
            yield [as_array(flat[names[at]]) for at in places], lines

    return Cells(names, lambda at: next((cells for (cells,), _ in read([at], HEAD_ROWS)), []), read)


def _leaves(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [name for inner in field.flatten() for name in _leaves(inner)]


def _cells(names: Sequence[Any], columns: Sequence[Any], reading: Reading, lines: np.ndarray | None = None) -> Cells:
    require(len(set(names)) == len(names), f"{reading.label}: two columns have the same name")
    require(len(set(map(len, columns))) <= 1, f"{reading.label}: the columns differ in length")
    places = np.arange(1, len(columns[0]) + 1 if columns else 1, dtype=np.int32) if lines is None else lines
    if not any(isinstance(name, str) for name in names):
        names = [""] * len(columns)
        if len(places) and all(isinstance(column[0], str) for column in columns):  # as `csv.reader` gives a header
            first, *below = ([value_text(cell).strip() for cell in row] for row in _first_rows(columns))
            if is_header(first, below, reading):
                names, columns, places = first, [column[1:] for column in columns], places[1:]
                reading.skipped["header"] += 1
    fields = [field for name, column in zip(names, columns, strict=True) for field in _fields(str(name), column)]

    def read(chosen: list[int]) -> Iterator[Batch]:
        if len(places):
            yield [as_array(fields[at][1]) for at in chosen], places

    return Cells([name for name, _ in fields], lambda at: fields[at][1], read)


def _first_rows(columns: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column[:HEAD_ROWS] for column in columns), strict=True)


def _fields(name: str, column: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A column, or a column for each field of the records in it."""
    dtype = getattr(column, "dtype", np.dtype(object))
    if pa.types.is_struct(getattr(dtype, "pyarrow_dtype", pa.null())):
        column, dtype = list(column), np.dtype(object)
    may_nest = getattr(dtype, "name", "") == "object" and not isinstance(column, pa.Array | pa.ChunkedArray)
    if not may_nest or depth > 5 or not isinstance(next((cell for cell in column if _is_set(cell)), None), Mapping):
        yield name, column
        return
    records = [cell if isinstance(cell, Mapping) else {} for cell in column]
    for key in dict.fromkeys(key for record in records for key in record):
        yield from _fields(f"{name}.{key}", [record.get(key) for record in records], depth + 1)


def _is_set(cell: Any) -> bool:
    return cell is not None and not isinstance(cell, float)  # pandas has NaN for a missing record


def _columns(source: Source, reading: Reading) -> _Columns:
    if hasattr(source, "iloc"):
        return _frame_columns(source)
    if isinstance(source, Mapping):
        return _mapping_columns(source, reading)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return source.dtype.names, [source[name] for name in source.dtype.names]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return (), list(np.asarray(source).T)
    problem = f"{reading.label} must be a path, a table, a SciPy matrix or rows of equal length"
    require(isinstance(source, Iterable), problem)
    rows = list(source)
    if all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return names, [[row.get(name) for row in rows] for name in names]
    require(_is_collection(rows[0]) and not isinstance(rows[0], Mapping), problem)
    try:
        return getattr(rows[0], "_fields", ()), list(zip(*rows, strict=True))
    except (TypeError, ValueError):
        raise InputError(f"{problem}; to give all of a user's ids in one row, put them in a list") from None


def _frame_columns(frame: Any) -> _Columns:
    """A DataFrame's or Series' columns, after its index if that may hold ids."""
    frame = frame.to_frame("value" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    index, names = frame.index, list(frame.columns)
    columns = [frame.iloc[:, at].array for at in range(len(names))]
    for level in reversed(range(index.nlevels)):
        name, ids = index.names[level], index.get_level_values(level)
        if name not in names and (name is not None or index.nlevels > 1 or (len(ids) and isinstance(ids[0], str))):
            # Without a name, one level is a column of row labels, and several are columns in their order.
            unnamed = "" if index.nlevels == 1 else -1 - level
            names, columns = [unnamed if name is None else name, *names], [ids.array, *columns]
    return names, columns


def _mapping_columns(source: Mapping[Any, Any], reading: Reading) -> _Columns:
    parts, schema = list(source.values()), reading.schema
    has_names = reading.flagged or sum(is_known(str(key), schema) for key in source) >= min(
        2, schema.required, len(parts)
    )
    if all(isinstance(part, Mapping) for part in parts):
        if not has_names and schema.is_catalogue:  # a record for each id
            names, columns = _columns(parts, reading)
            return [*schema.roles, *names], [list(source), *columns]
        if not has_names:
            triples = ((user, item, value) for user, part in source.items() for item, value in part.items())
            return (), list(zip(*triples, strict=True))
        if all(part.keys() == parts[0].keys() for part in parts):  # from `DataFrame.to_dict()`
            return list(source), [[part[row] for row in parts[0]] for part in parts]
    require(all(map(_is_collection, parts)), f"{reading.label} must map the name of each column to its values")
    columns = [getattr(part, "array", part) if hasattr(part, "__getitem__") else list(part) for part in parts]
    if not has_names and not schema.is_catalogue:
        keys = {key for key in source if isinstance(key, str)}
        lists_users = any(not keys.isdisjoint(map(value_text, column[:100])) for column in columns)
        require(
            not (lists_users or schema is INTERACTIONS or len(set(map(len, columns))) > 1),
            f"{reading.label} looks like a list for each user; pass its .items(), or give its columns known names",
        )
    return list(source), columns


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
