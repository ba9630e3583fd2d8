"""Any supported source, as text columns with known roles."""

import bz2
import dataclasses
import gzip
import io
import lzma
import os
import tarfile
import tempfile
import zlib
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from trustjax.data import columns, text
from trustjax.data.ids import as_text, unescape_formulas
from trustjax.errors import EmptyError, InputError, require

MAX_BYTES = 2 * 1024**3 - 1  # of one file, unpacked
MAX_ROWS = 100_000_000
MAX_ID_LENGTH = 1000

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".tgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Source = Any  # a path, a DataFrame, an Arrow table, a mapping of columns, rows, or a SciPy matrix


@dataclasses.dataclass(frozen=True)
class Table:
    """The columns that have a role, and what it takes to point at a row."""

    source: str
    cells: dict[str, pa.Array]
    lines: np.ndarray
    from_text: bool
    description: str

    def error(self, row: int, cause: str) -> InputError:
        """An error that names the row's place."""
        return InputError(f"{self.source}, {'line' if self.from_text else 'row'} {self.lines[row]}: {cause}")

    def check(self, faulty: Any, role: str, cause: str) -> None:
        """Raises for the first row where `faulty` is true. `{}` in `cause` stands for the cell."""
        for row in np.flatnonzero(faulty)[:1]:
            raise self.error(row, cause.format(repr(self.cells[role][row].as_py()[:40])))

    def ids(self, role: str) -> pa.Array:
        """A column of ids, checked."""
        ids = self.cells[role]
        self.check(pc.equal(ids, ""), role, f"the {role} is blank")
        self.check(
            pc.greater(pc.utf8_length(ids), MAX_ID_LENGTH), role, f"the {role} is over {MAX_ID_LENGTH} characters"
        )
        if self.from_text:
            self.check(pc.equal(ids, "\\N"), role, f"the {role} is null")
            self.check(pc.match_substring(ids, "\n"), role, f"the {role} runs past the line; is a quote left open?")
            return unescape_formulas(ids)
        return ids


def is_path(source: Source) -> bool:
    """Whether a source names a file."""
    return isinstance(source, str | os.PathLike)


def read_table(
    source: Source,
    kind: columns.Kind,
    label: str,
    *,
    flagged: Sequence[str | int] = (),
    encoding: str = "utf-8",
    known: Container[str] = (),
) -> Table:
    """Reads a source and settles its columns. `label` names it in messages if it is no file."""
    names = [str(name).strip() for name in flagged]
    from_text = False
    if is_path(source):
        label = os.fspath(source)
        content = _unpack(Path(source))
        from_text = not content.startswith(b"PAR1\x15")
        if from_text:
            cells = text.parse(_decode(content, encoding, label), kind, names, known, label)
        else:
            cells = _object_cells(_read_parquet(content, label), label)
    else:
        cells = _object_cells(source, label)
    if not len(cells.lines):
        raise EmptyError(f"{label} is empty: it has no rows of data")
    roles = columns.assign_roles(cells.names, cells.columns, kind, names, label)
    found = (f"{role} = {repr(cells.names[at]) if cells.names else f'column {at + 1}'}" for role, at in roles.items())
    chosen = {role: cells.columns[at] for role, at in roles.items()}
    return Table(label, chosen, cells.lines, from_text, f"{label}: {', '.join(found)}")


def _unpack(path: Path) -> bytes:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = _read_within_limits(file, path)
        if content[257:262] != b"ustar":
            return content
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            members = [member for member in archive if member.isfile() and not Path(member.name).name.startswith("._")]
            require(len(members) == 1, f"{path} holds {len(members)} files; unpack it and name one")
            return _read_within_limits(archive.extractfile(members[0]) or io.BytesIO(), path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _read_within_limits(file: IO[bytes], path: Path) -> bytes:
    """Large content waits on disk, so that a file past the limits is refused in little memory."""
    rows = 0
    with tempfile.SpooledTemporaryFile(max_size=1 << 27) as spool:
        while chunk := file.read(1 << 24):
            spool.write(chunk)
            rows += chunk.count(b"\n")
            require(spool.tell() <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES:,} bytes unpacked")
            require(rows <= MAX_ROWS, f"{path} is over the limit of {MAX_ROWS:,} rows")
        spool.seek(0)
        return spool.read()


def _decode(content: bytes, encoding: str, label: str) -> str:
    require(not content.startswith(b"PK\x03\x04"), f"{label} is a zip or a workbook; unpack it or save it as CSV")
    problem = f"{label} is not {encoding.upper()} text; name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        decoded = content.decode(encoding)
    except UnicodeError:
        raise InputError(problem) from None
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}") from None
    require("\0" not in decoded, problem)
    return decoded.replace("\ufeff", "")  # files joined with `cat` have one mark each


def _read_parquet(content: bytes, label: str) -> pa.Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        require(file.metadata.num_rows <= MAX_ROWS, f"{label} is over the limit of {MAX_ROWS:,} rows")
        require(size <= MAX_BYTES, f"{label} is over the limit of {MAX_BYTES:,} bytes unpacked")
        return file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{label} is not a whole Parquet file") from error


def _object_cells(source: Source, label: str) -> text.Cells:
    names: list[Any] = []
    if sp.issparse(source):
        matrix = source.tocoo()
        arrays = [matrix.row, matrix.col, matrix.data.astype(np.float64) if matrix.dtype == bool else matrix.data]
    elif isinstance(source, pa.Table):
        names, arrays = source.column_names, source.columns
    elif isinstance(source, Mapping) or hasattr(source, "columns"):
        names = list(source if isinstance(source, Mapping) else source.columns)
        require(len(set(names)) == len(names), f"{label}: two columns have the same name")
        arrays = [source[name] for name in names]
    elif isinstance(source, np.ndarray) and source.ndim == 2:
        arrays = list(source.T)
    else:
        try:
            arrays = list(zip(*source, strict=True))
        except (TypeError, ValueError):
            raise InputError(f"{label} must be a path, a table, a SciPy matrix or rows of equal length") from None
    try:
        cells = [as_text(array) for array in arrays]
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{label}: a column is neither text, numbers nor times") from error
    require(len({len(column) for column in cells}) <= 1, f"{label}: the columns differ in length")
    header = list(map(str, names)) if any(isinstance(name, str) for name in names) else None
    return text.Cells(header, cells, np.arange(1, len(cells[0]) + 1 if cells else 1))
