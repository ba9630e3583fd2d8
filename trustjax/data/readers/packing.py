"""A file's bytes, out of any compression or archive, and within limits."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from trustjax.errors import InputError, require

MAX_BYTES = 2 * 1024**3 - 1  # of one file, unpacked
MAX_ROWS = 100_000_000
_MOST_LAYERS = 4  # such as a gzipped file in a gzipped tar

# By their first bytes, since pipes have no names, and browsers unpack a download without renaming it.
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError)


def unpack(path: Path) -> bytes:
    """The content of a file, or of the one file that it holds. A workbook stays a zip."""
    try:
        with open(path, "rb") as file:
            content = _read_within_limits(file, path)
        for _ in range(_MOST_LAYERS):
            if (inner := _inner_file(content, path)) is None:
                break
            content = _read_within_limits(inner, path)
    except _DAMAGE as error:  # a RuntimeError is a zip with a password
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    return content


def check_limits(source: object, rows: int = 0, size: int = 0) -> None:
    """Refuses a source that has too many rows or bytes."""
    require(size <= MAX_BYTES, f"{source} is over the limit of {MAX_BYTES:,} bytes unpacked")
    require(rows <= MAX_ROWS, f"{source} is over the limit of {MAX_ROWS:,} rows")


def _inner_file(content: bytes, path: Path) -> IO[bytes] | None:
    for mark, opener in _COMPRESSIONS.items():
        if re.match(mark, content):
            return opener(io.BytesIO(content))
    if content[257:263] in (b"ustar\0", b"ustar "):
        tar = tarfile.open(fileobj=io.BytesIO(content))  # noqa: SIM115
        return tar.extractfile(_only([member.name for member in tar if member.isfile()], path))
    if content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
        require("mimetype" not in names, f"{path} is an OpenDocument file; save it as CSV or .xlsx")
        if "xl/workbook.xml" not in names:
            return archive.open(_only(names, path))
        check_limits(path, size=sum(member.file_size for member in archive.infolist()))
    return None


def _only(members: list[str], path: Path) -> str:
    members = [name for name in members if not Path(name).name.startswith(("._", ".DS_Store"))]  # macOS adds these
    require(len(members) == 1, f"{path} holds {len(members)} files; unpack it and name one")
    return members[0]


def _read_within_limits(file: IO[bytes], path: Path) -> bytes:
    """Large content waits on disk, so that a file past the limits is refused in little memory."""
    rows = 0
    with tempfile.SpooledTemporaryFile(max_size=1 << 27) as spool:
        while chunk := file.read(1 << 24):
            spool.write(chunk)
            rows += chunk.count(b"\n")
            check_limits(path, rows, spool.tell())
        spool.seek(0)
        return spool.read()
