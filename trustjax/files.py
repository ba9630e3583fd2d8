"""Writing files so that a crash never leaves half of one."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trustjax.errors import require

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Fails now if `replacing(path)` would fail after a long job."""
    target = Path(path)
    require(not target.is_dir() and not str(path).endswith(os.sep), f"cannot write {path}: it is a folder")
    require(target.parent.is_dir(), f"cannot write {path}: the folder {target.parent} does not exist")
    if not _is_stream(target):
        probe = _draft_beside(target.resolve())
        probe.touch()
        probe.unlink()


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yields a new file that takes the place of `path` only once it is whole and on disk."""
    if _is_stream(Path(path)):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = _draft_beside(target)
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Replaces `path` with UTF-8 text."""
    with replacing(path) as file:
        file.write(text.encode())


def _is_stream(path: Path) -> bool:
    """Devices and pipes, such as /dev/null, are written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
