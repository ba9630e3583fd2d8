"""Result tables as CSV, JSON Lines, Parquet, or CSV for a database's COPY."""

import csv
import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import escape_formulas
from trustjax.errors import require_choice
from trustjax.files import PathLike, replacing

FORMATS = ("csv", "jsonl", "parquet", "copy")


def write_table(table: pa.Table, path: PathLike | None = None, format: str | None = None) -> None:
    """Writes to a file, atomically, or to standard output. The format defaults to the file's extension, else CSV.

    Only `csv` is meant for spreadsheets: it puts an apostrophe before text that they would run as a formula.
    """
    extension = Path(path or "").suffix.lower().lstrip(".")
    format = format or (extension if extension in FORMATS else "csv")
    require_choice("format", format, FORMATS)
    if path is None:
        sys.stdout.flush()
        _write(table, sys.stdout.buffer, format)
        sys.stdout.buffer.flush()
    else:
        with replacing(path) as file:
            _write(table, file, format)


def _write(table: pa.Table, file: BinaryIO, format: str) -> None:
    if format == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(table, file)
    else:
        file.writelines(text.encode() for text in (_json(table) if format == "jsonl" else _csv(table, format == "csv")))


def _json(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(1 << 16):
        yield "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in batch.to_pylist())


def _csv(table: pa.Table, escape: bool) -> Iterator[str]:
    def cells(column: pa.Array) -> list[str | None]:
        if pa.types.is_list(column.type):
            column = pc.binary_join(column, " | ")
        if pa.types.is_string(column.type):
            return (escape_formulas(column) if escape else column).to_pylist()
        return column.cast(pa.string()).to_pylist()

    yield ",".join(table.column_names) + "\n"
    for batch in table.to_batches(1 << 16):
        # Arrow's writer would quote every id; this one quotes only those that need it.
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*map(cells, batch.columns), strict=True))
        yield text.getvalue()
