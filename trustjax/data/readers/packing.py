"""A file's bytes, out of any compression or archive, and within limits."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from trustjax.errors import InputError, require

MAX_BYTES = 64 * 1024**3  # of one file, unpacked
MAX_WHOLE = 2 * 1024**3  # of a format that is parsed in one piece
_MOST_LAYERS = 4  # such as a gzipped file in a gzipped tar

# By their first bytes, since pipes have no names, and browsers unpack a download without renaming it.
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError)


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """The content of a file, or of the one file that it holds, unpacked as it is read. A workbook stays a zip."""
    try:
        with contextlib.ExitStack() as stack:
            file: Any = stack.enter_context(open(path, "rb"))
            if not file.seekable():  # a pipe may show fewer first bytes than we ask for
                file = stack.enter_context(seekable(file, path))
            for _ in range(_MOST_LAYERS):
                start = file.peek()
                if unpack := next((unpack for mark, unpack in _COMPRESSIONS.items() if re.match(mark, start)), None):
                    file = io.BufferedReader(unpack(file))
                elif start[257:262] == b"ustar" or start.startswith(b"PK\x03\x04"):
                    file = stack.enter_context(seekable(file, path))
                    if (member := _member(file, path)) is None:
                        break
                    file = io.BufferedReader(member)
            yield file
    except _DAMAGE as error:  # a RuntimeError is a zip with a password
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextlib.contextmanager
def seekable(file: io.BufferedReader, label: object) -> Iterator[Any]:
    """The file if it lies on disk as it is, and otherwise a temporary copy."""
    if isinstance(file.raw, io.FileIO) and file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        while block := file.read(1 << 24):
            copy.write(block)
            check_size(label, copy.tell())
        copy.seek(0)
        yield copy


def check_size(label: object, size: int, limit: int | None = None) -> None:
    """Refuses a file that has too many bytes."""
    require(size <= (limit or MAX_BYTES), f"{label} is over the limit of {limit or MAX_BYTES:,} bytes unpacked")


def _member(file: io.BufferedReader, path: Path) -> Any:
    if not file.peek().startswith(b"PK\x03\x04"):
        tar = tarfile.open(fileobj=file)  # noqa: SIM115
        return tar.extractfile(_only([member.name for member in tar if member.isfile()], path))
    archive = zipfile.ZipFile(file)
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    is_workbook = "xl/workbook.xml" in names
    check_size(path, sum(member.file_size for member in archive.infolist()), MAX_WHOLE if is_workbook else None)
    require("mimetype" not in names, f"{path} is an OpenDocument file; save it as CSV or .xlsx")
    file.seek(0)
    return None if is_workbook else archive.open(_only(names, path))


def _only(members: list[str], path: Path) -> str:
    members = [name for name in members if not Path(name).name.startswith(("._", ".DS_Store"))]  # macOS adds these
    require(len(members) == 1, f"{path} holds {len(members)} files; unpack it and name one")
    return members[0]
