"""Each file format, known by its first bytes and read by its own library."""

import contextlib
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.ids import value_text
from trustjax.data.readers import packing
from trustjax.data.readers.cells import Cells, Reading, Source, check_rows, is_path
from trustjax.data.readers.objects import arrow_cells, matrix_cells, object_cells
from trustjax.data.readers.text import BLOCK, LONGEST_LINE, text_cells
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


@contextlib.contextmanager
def opened(source: Source, reading: Reading) -> Iterator[Cells]:
    """The cells of any source. A file stays open while they are read, and damage is reported whenever it is met."""
    label = reading.label
    if not is_path(source):
        with _failing_as(f"{label}: a column is neither text, numbers nor times", pa.ArrowException, UnicodeError):
            yield object_cells(source, reading)
    elif Path(source).is_dir():
        with _failing_as(f"{label} is a folder, but not one of whole Parquet files; name one file", Exception):
            yield _parquet_folder(Path(source), reading)
    else:
        with packing.unpacked(Path(source)) as file:
            for mark, (name, read) in _BINARY.items():
                if re.match(mark, file.peek()):
                    damaged = _failing_as(f"{label} is not a whole {name} file of text, numbers and times", Exception)
                    with packing.seekable(file, label) as whole, damaged:
                        yield read(whole, reading)
                    return
            for mark, what in _UNSUPPORTED.items():
                require(not re.match(mark, file.peek()), f"{label} is {what}")
            with contextlib.closing(_blocks(file, reading)) as blocks:
                yield _text_or_json(blocks, reading)


@contextlib.contextmanager
def _failing_as(message: str, *errors: type[Exception]) -> Iterator[None]:
    """Libraries meet a damaged file with whatever error their parser happens to raise."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except errors as error:
        raise InputError(message) from error


def _blocks(file: IO[bytes], reading: Reading) -> Generator[str]:
    """A file as text, in blocks that end with a line, unless that is very long."""
    label, encoding, size = reading.label, reading.options.encoding, 0
    problem = f"{label} is not {encoding.upper()} text; name its encoding with --encoding, such as cp1252 or utf-16"
    with _failing_as(f"unknown --encoding {encoding!r}", LookupError):
        text = io.TextIOWrapper(file, encoding, newline="")
    with text, _failing_as(problem, UnicodeError):
        while block := text.read(BLOCK):
            block += text.readline(LONGEST_LINE)
            require("\0" not in block, problem)
            packing.check_size(label, size := size + len(block))
            yield block.replace("\ufeff", "").removesuffix("\x1a")  # `cat` keeps each file's mark; `copy` adds Ctrl-Z


def _text_or_json(blocks: Iterator[str], reading: Reading) -> Cells:
    reading.unit = "line"
    parts = [next(blocks, "")]
    if not _JSON.match(parts[0]):
        return text_cells(parts[0], blocks, reading)
    for block in blocks:
        parts.append(block)
        packing.check_size(reading.label, sum(map(len, parts)), packing.MAX_WHOLE)
    return _json("".join(parts), reading)


def _json(text: str, reading: Reading) -> Cells:
    """JSON Lines, or one JSON table. Arrow's reader would turn ids that look like dates into times."""
    decoder, documents, lines = json.JSONDecoder(), [], []
    start, line, counted = 0, 1, 0
    while found := _NOT_BLANK.search(text, start):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            document, start = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise reading.error(getattr(error, "lineno", line), "not valid JSON") from None
        documents.append(document)
        lines.append(line)
    parts = documents[0].values() if isinstance(documents[0], dict) else documents[0]
    is_table = len(documents) == 1 and all(isinstance(part, list | dict) for part in parts)
    if not is_table:
        return object_cells(documents, reading, np.array(lines))
    reading.unit = "row"
    return object_cells(documents[0], reading)


def _parquet(file: IO[bytes], reading: Reading) -> Cells:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
    check_rows(reading.label, table.metadata.num_rows)
    return arrow_cells(table.schema_arrow, lambda names, rows: table.iter_batches(rows, columns=names), reading)


def _parquet_folder(path: Path, reading: Reading) -> Cells:
    import pyarrow.dataset as ds

    require(
        not any((folder / "_delta_log").is_dir() for folder in (path, *path.resolve().parents)),
        f"{path} is a Delta Lake table, whose old parts keep deleted rows; export it as plain Parquet or CSV",
    )
    found = ds.dataset(path, format="parquet", partitioning="hive")
    parts = list(found.get_fragments())
    check_rows(reading.label, sum(part.metadata.num_rows for part in parts))
    # Arrow would follow the first part alone, and read a folder called user=007 as 7.
    stored = pa.unify_schemas([part.physical_schema for part in parts], promote_options="permissive")
    keys = pa.schema((name, pa.string()) for name in found.schema.names if name not in stored.names)
    schema = pa.unify_schemas([stored, keys])
    table = ds.dataset(path, schema, "parquet", partitioning=ds.partitioning(keys, flavor="hive"))
    return arrow_cells(schema, lambda names, rows: table.to_batches(names, batch_size=rows, use_threads=False), reading)


def _matrix_market(file: IO[bytes], reading: Reading) -> Cells:
    import scipy.io

    content = file.read()
    check_rows(reading.label, scipy.io.mminfo(io.BytesIO(content))[2])
    return matrix_cells(sp.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False)), reading, first=1)


def _matlab(file: IO[bytes], reading: Reading) -> Cells:
    import scipy.io

    shapes = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file)}
    label, tables = reading.label, [name for name, (shape, kind) in shapes.items() if kind != "char" and max(shape) > 1]
    require(len(tables) == 1, f"{label} holds {len(tables)} tables ({', '.join(tables)}); save one in its own file")
    shape, kind = shapes[tables[0]]
    require(kind not in ("struct", "cell", "object"), f"{label} holds a {kind}; save a matrix of numbers")
    packing.check_size(label, 0 if kind in ("sparse", "logical") else 8 * math.prod(shape), packing.MAX_WHOLE)
    table = scipy.io.loadmat(file, variable_names=tables, spmatrix=False)[tables[0]]
    return matrix_cells(table, reading, first=1) if sp.issparse(table) else object_cells(table, reading)


def _workbook(file: IO[bytes], reading: Reading) -> Cells:
    """A sheet is read as text, since it may have all that text has: titles, blank rows, a header or none, totals."""
    import openpyxl

    def sheets(*, results: bool) -> list[Any]:
        book = openpyxl.load_workbook(file, read_only=True, data_only=results)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
        return book.worksheets

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it does not know
        written = sheets(results=False)
        chosen, rows, formulas = _chosen_sheet(written, reading), [], {}
        for at, row in enumerate(chosen.rows):
            rows.append([_sheet_cell(cell.value) for cell in row])
            if places := [place for place, cell in enumerate(row) if cell.data_type == "f"]:
                formulas[at] = places
        for at, row in enumerate(sheets(results=True)[written.index(chosen)].rows if formulas else ()):
            for place in formulas.get(at, ()):
                has_result = row[place].value is not None or row[place].data_type != "n"
                rows[at][place] = _sheet_cell(row[place].value) if has_result else "#UNCALCULATED!"
    width = max(map(len, rows), default=0)
    text = "".join("\t".join(row + [""] * (width - len(row))) + "\n" for row in rows)
    return text_cells(text, iter(()), reading, "\t")


def _chosen_sheet(sheets: list[Any], reading: Reading) -> Any:
    name, is_meant = reading.options.for_file("sheet", reading.file)
    for sheet in sheets:
        if sheet.title.strip().casefold() == name.strip().casefold():
            return sheet
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(any, sheet.values))]
    titles = ", ".join(sheet.title for sheet in filled)
    require(not (name and is_meant), f"{reading.label} has no sheet {name!r} (--sheet); it has {titles}")
    require(len(filled) <= 1, f"{reading.label} has {len(filled)} sheets ({titles}); choose one with --sheet")
    return (filled or sheets)[0]


def _sheet_cell(value: Any) -> str:
    if type(value) in (int, float) and abs(value) >= 1e15:
        return f"{value:.16E}"  # a workbook keeps 15 digits, and an id in this form is refused
    text = value_text(value).replace("\r", " ").replace("\n", " ")  # so that a line is a row
    return '"{}"'.format(text.replace('"', '""')) if '"' in text or "\t" in text else text


_BINARY: dict[bytes, tuple[str, Callable[[Any, Reading], Cells]]] = {
    rb"PAR1\x15": ("Parquet", _parquet),
    rb"ARROW1\0": ("Arrow", lambda file, reading: object_cells(pa.ipc.open_file(file).read_all(), reading)),
    rb"\xff\xff\xff\xff": ("Arrow", lambda file, reading: object_cells(pa.ipc.open_stream(file), reading)),
    rb"\x93NUMPY": ("NumPy", lambda file, reading: object_cells(np.load(file, allow_pickle=False), reading)),
    rb"%%MatrixMarket": ("MatrixMarket", _matrix_market),
    rb"MATLAB 5\.0 MAT": ("MATLAB", _matlab),
    rb"PK\x03\x04": ("Excel", _workbook),
}
