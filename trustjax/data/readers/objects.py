"""Python's tables, as cells."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.ids import value_text
from trustjax.data.readers.cells import Cells, Source
from trustjax.data.readers.headers import Expected, heads_values
from trustjax.data.readers.names import INTERACTIONS, is_known, names_columns
from trustjax.errors import InputError, require

_Columns = tuple[Sequence[Any], Sequence[Any]]  # names, and a column for each


def object_cells(source: Source, expected: Expected) -> Cells:
    """The cells of a table in memory. Its columns are not converted."""
    if sp.issparse(source):
        matrix = source.tocoo()
        entries = matrix.row, matrix.col, matrix.data.astype(np.float64) if matrix.dtype == bool else matrix.data
        names = list(expected.kind.roles)[:3]  # so that nothing is guessed
        return _cells(names, entries[: len(names)], expected)
    if hasattr(source, "iloc"):
        return _cells(*_frame_columns(source), expected)
    if isinstance(source, pa.Table | pa.RecordBatch) or hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        return _cells(table.column_names, table.columns, expected)
    if isinstance(source, Mapping):
        return _cells(*_mapping_columns(source, expected), expected)
    if hasattr(source, "columns"):
        return _cells(list(source.columns), [source[name] for name in source.columns], expected)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return _cells(source.dtype.names, [source[name] for name in source.dtype.names], expected)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return _cells((), list(np.asarray(source).T), expected)
    return _cells(*_row_columns(source, expected), expected)


def _cells(names: Sequence[Any], columns: Sequence[Any], expected: Expected) -> Cells:
    require(len(set(names)) == len(names), f"{expected.source}: two columns have the same name")
    require(len(set(map(len, columns))) <= 1, f"{expected.source}: the columns differ in length")
    lines = np.arange(1, len(columns[0]) + 1 if len(columns) else 1)
    if any(isinstance(name, str) for name in names):
        return Cells(list(map(str, names)), list(columns), lines)
    cells = Cells(None, list(columns), lines)
    if not len(lines) or not all(isinstance(column[0], str) for column in columns):
        return cells
    # Rows from `csv.reader` start with the file's header.
    first, *below = map(list, zip(*map(cells.head, range(len(columns))), strict=True))
    is_header = names_columns(first, expected.kind, expected.flagged) or heads_values(first, below, expected)
    if first[0] in expected.known or not is_header:
        return cells
    return dataclasses.replace(cells, names=first, columns=[column[1:] for column in columns], lines=lines[1:])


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


def _mapping_columns(source: Mapping[Any, Any], expected: Expected) -> _Columns:
    parts = list(source.values())
    has_names = expected.flagged or sum(is_known(str(key), expected.kind) for key in source) >= min(2, len(parts))
    if all(isinstance(part, Mapping) for part in parts):
        if has_names:  # from `DataFrame.to_dict()`
            return list(source), [[part.get(row) for row in parts[0]] for part in parts]
        triples = ((user, item, value) for user, part in source.items() for item, value in part.items())
        return (), list(zip(*triples, strict=True))
    require(all(map(_is_collection, parts)), f"{expected.source} must map the name of each column to its values")
    columns = [getattr(part, "array", part) if hasattr(part, "__getitem__") else list(part) for part in parts]
    if not has_names:
        keys = {key for key in source if isinstance(key, str)}
        lists_users = any(not keys.isdisjoint(map(value_text, column[:100])) for column in columns)
        require(
            not (lists_users or expected.kind is INTERACTIONS or len(set(map(len, columns))) > 1),
            f"{expected.source} looks like a list for each user; pass its .items(), or give its columns known names",
        )
    return list(source), columns


def _row_columns(source: Any, expected: Expected) -> _Columns:
    problem = f"{expected.source} must be a path, a table, a SciPy matrix or rows of equal length"
    require(isinstance(source, Iterable), problem)
    rows = list(source)
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return names, [[row.get(name) for row in rows] for name in names]
    require(not rows or (_is_collection(rows[0]) and not isinstance(rows[0], Mapping)), problem)
    try:
        return getattr(rows[0], "_fields", ()) if rows else (), list(zip(*rows, strict=True))
    except (TypeError, ValueError):
        raise InputError(f"{problem}; to give all of a user's ids in one row, put them in a list") from None


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
