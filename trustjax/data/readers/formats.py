"""Each file format, known by its first bytes and read by its own library."""

import contextlib
import csv
import dataclasses
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.ids import value_text
from trustjax.data.readers import packing, text
from trustjax.data.readers.cells import Cells, Source
from trustjax.data.readers.headers import Expected
from trustjax.data.readers.objects import object_cells
from trustjax.errors import InputError, require

_JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*[-\d]+\s*,|\[\s*"|\[\s*\]\s*$)')
_NOT_BLANK = re.compile(r"\S")
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old or locked Excel workbook; save it as CSV or .xlsx",
    rb"SQLite format 3\0": "an SQLite database; export one table as CSV",
    rb"\x80[\x02-\x05]": "a pickle, which could run code; save the table as CSV or Parquet",
    rb"MATLAB 7\.3 |\x89HDF": "an HDF5 file; save the table as CSV, as Parquet, or in MATLAB with -v7",
    rb"(?i)\s*<(!doctype html|html[\s>]|\?xml )": "a web page or XML, not a table; download the raw file",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself with git lfs pull",
}


def file_cells(path: Path, expected: Expected, encoding: str) -> Cells:
    """The cells of a file, or of a folder of Parquet files."""
    label = expected.source
    if path.is_dir():
        with _damaged(f"{label} is a folder, but not one of whole Parquet files; name one file"):
            return object_cells(_parquet_folder(path, label), expected)
    content = packing.unpack(path)
    for mark, (name, read) in _BINARY.items():
        if re.match(mark, content):
            with _damaged(f"{label} is not a whole {name} file"):
                table = read(content, label)
            return text.parse(table, expected, ",") if isinstance(table, str) else object_cells(table, expected)
    for mark, what in _UNSUPPORTED.items():
        require(not re.match(mark, content), f"{label} is {what}")
    decoded = _decode(content, encoding, label)
    return _json_cells(decoded, expected) if _JSON.match(decoded) else text.parse(decoded, expected)


@contextlib.contextmanager
def _damaged(message: str) -> Iterator[None]:
    """These libraries meet a damaged file with whatever error their parser happens to raise."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise InputError(message) from error


def _decode(content: bytes, encoding: str, label: str) -> str:
    problem = f"{label} is not {encoding.upper()} text; name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        decoded = content.decode(encoding)
    except UnicodeError:
        raise InputError(problem) from None
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}") from None
    require("\0" not in decoded, problem)
    return decoded.replace("\ufeff", "").removesuffix("\x1a")  # `cat` keeps each file's mark; `copy` adds Ctrl-Z


def _json_cells(decoded: str, expected: Expected) -> Cells:
    """JSON Lines, or one JSON table. Arrow's reader would turn ids that look like dates into times."""
    decoder, documents, lines = json.JSONDecoder(), [], []
    start, line, counted = 0, 1, 0
    while found := _NOT_BLANK.search(decoded, start):
        line, counted = line + decoded.count("\n", counted, found.start()), found.start()
        try:
            document, start = decoder.raw_decode(decoded, found.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{expected.source}, line {getattr(error, 'lineno', line)}: not valid JSON") from None
        documents.append(document)
        lines.append(line)
    parts = documents[0].values() if isinstance(documents[0], dict) else documents[0]
    if len(documents) == 1 and all(isinstance(part, list | dict) for part in parts):
        return object_cells(documents[0], expected)
    cells = object_cells(documents, expected)
    return dataclasses.replace(cells, lines=np.array(lines)[cells.lines - 1])


def _check_parquet(parts: list[Any], label: str) -> None:
    size = sum(part.row_group(at).total_byte_size for part in parts for at in range(part.num_row_groups))
    packing.check_limits(label, sum(part.num_rows for part in parts), size)


def _parquet(content: bytes, label: str) -> pa.Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    _check_parquet([file.metadata], label)
    return file.read()


def _parquet_folder(path: Path, label: str) -> pa.Table:
    import pyarrow.dataset

    found = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    parts = list(found.get_fragments())
    _check_parquet([part.metadata for part in parts], label)
    # Arrow would follow the first part alone, and read a folder called user=007 as 7.
    stored = [pa.unify_schemas([part.physical_schema for part in parts], promote_options="permissive")]
    keys = pa.schema((name, pa.string()) for name in found.schema.names if name not in stored[0].names)
    folders = pyarrow.dataset.partitioning(keys, flavor="hive")
    return pyarrow.dataset.dataset(path, pa.unify_schemas([*stored, keys]), "parquet", partitioning=folders).to_table()


def _arrow(content: bytes, label: str) -> pa.Table:
    table = pa.ipc.open_file(content).read_all()
    packing.check_limits(label, len(table), table.nbytes)
    return table


def _numpy(content: bytes, label: str) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)


def _from_one(matrix: Any) -> Source:
    """A matrix's entries, with rows and columns numbered as its file numbers them."""
    entries = sp.coo_array(matrix)
    return sp.coo_array((entries.data, (entries.row + 1, entries.col + 1)), shape=np.add(entries.shape, 1))


def _matrix_market(content: bytes, label: str) -> Source:
    import scipy.io

    packing.check_limits(label, rows=scipy.io.mminfo(io.BytesIO(content))[2])
    return _from_one(scipy.io.mmread(io.BytesIO(content), spmatrix=False))


def _matlab(content: bytes, label: str) -> Source:
    import scipy.io

    shapes = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(io.BytesIO(content))}
    tables = [name for name, (shape, kind) in shapes.items() if kind != "char" and math.prod(shape) > 1]
    require(
        len(tables) == 1, f"{label} holds {len(tables)} tables ({', '.join(tables)}); save one in a file of its own"
    )
    shape, kind = shapes[tables[0]]
    require(kind not in ("struct", "cell", "object"), f"{label} holds a {kind}; save a matrix of numbers")
    packing.check_limits(label, size=0 if kind in ("sparse", "logical") else 8 * math.prod(shape))
    table = scipy.io.loadmat(io.BytesIO(content), variable_names=tables, spmatrix=False)[tables[0]]
    return _from_one(table) if sp.issparse(table) else table


def _workbook(content: bytes, label: str) -> str:
    """A sheet as CSV, since it may have all that text has: titles, blank rows, a header or none, and totals."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it does not know
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [list(map(value_text, row)) for row in sheet.values] if sheet.sheet_state == "visible" else []
            if any(map(any, rows)):
                sheets[sheet.title] = rows
    require(len(sheets) <= 1, f"{label} has {len(sheets)} sheets ({', '.join(sheets)}); save one in a file of its own")
    rows = next(iter(sheets.values()), [])
    width, lines = max(map(len, rows), default=0), io.StringIO()
    csv.writer(lines).writerows(row + [""] * (width - len(row)) for row in rows)
    return lines.getvalue()


_BINARY: dict[bytes, tuple[str, Callable[[bytes, str], Source]]] = {
    rb"PAR1\x15": ("Parquet", _parquet),
    rb"ARROW1\0": ("Arrow", _arrow),
    rb"\x93NUMPY": ("NumPy", _numpy),
    rb"%%MatrixMarket": ("MatrixMarket", _matrix_market),
    rb"MATLAB 5\.0 MAT": ("MATLAB", _matlab),
    rb"PK\x03\x04": ("Excel", _workbook),
}
