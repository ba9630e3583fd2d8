"""Result tables as CSV, JSON Lines, Parquet, or CSV for a database's COPY."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, escape_formulas
from trustjax.errors import require, require_choice
from trustjax.files import PathLike, replacing, require_path

FORMATS = ("csv", "jsonl", "parquet", "copy")


def write_table(
    table: pa.Table | Iterable[pa.Table],
    path: PathLike | None = None,
    format: str | None = None,
    *,
    private: bool = False,
) -> None:
    """Writes to a file, atomically, or to standard output. The format defaults to the file's extension, else CSV.

    Several tables with the same columns are written as they come. Only `csv` is meant for spreadsheets: it puts an
    apostrophe before text that they would run as a formula. A new file that is `private` is open to its owner alone.
    """
    require_path(path or "")
    extension = Path(path or "").suffix.lower().lstrip(".")
    format = format or (extension if extension in FORMATS else "csv")
    require_choice("format", format, FORMATS)
    tables = iter(table if isinstance(table, Iterable) and not isinstance(table, pa.Table) else [table])
    first = next(tables, None)
    require(isinstance(first, pa.Table), "write_table takes an Arrow table, or several")
    if path is None:
        sys.stdout.flush()
        _write(first, tables, sys.stdout.buffer, format)
        sys.stdout.buffer.flush()
    else:
        with replacing(path, private=private, seeks=False) as file:
            _write(first, tables, file, format)


def _write(first: pa.Table, rest: Iterator[pa.Table], file: BinaryIO, format: str) -> None:
    tables = itertools.chain([first], rest)
    if format == "parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in tables:
                writer.write_table(table)
    else:
        batches = (batch for table in tables for batch in table.to_batches(1 << 16))
        lines = _json(batches) if format == "jsonl" else _csv(first.column_names, batches, format == "csv")
        file.writelines(text.encode() for text in lines)


def _json(batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
    for batch in batches:
        yield "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in batch.to_pylist())


def _csv(names: list[str], batches: Iterable[pa.RecordBatch], escape: bool) -> Iterator[str]:
    """Arrow's writer would quote every id, and Python's leaves a carriage return bare, so cells are joined here."""

    def joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
        return pc.binary_join_element_wise(
            *(pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, separator))
        )

    def cells(column: pa.Array) -> pa.Array:
        if pa.types.is_fixed_size_list(column.type):  # a vector, as JSON and pgvector write it
            column = joined("[", pc.binary_join(column.cast(pa.large_list(TEXT)), pa.scalar(",", TEXT)), "]")
        elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            column = pc.binary_join(column.cast(pa.large_list(TEXT)), pa.scalar(" | ", TEXT))
        text = column.cast(TEXT).fill_null("")
        if pa.types.is_primitive(column.type):
            return text
        text = escape_formulas(text) if escape else text
        quoted = joined('"', pc.replace_substring(text, '"', '""'), '"')
        return pc.if_else(pc.match_substring_regex(text, r'[,"\r\n]|^\\\.$'), quoted, text)  # \. would end a COPY

    yield ",".join(cells(pa.array(names, TEXT)).to_pylist()) + "\n"
    for batch in batches:
        yield "".join(row + "\n" for row in joined(*map(cells, batch.columns), separator=",").to_pylist())
