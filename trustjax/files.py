"""Writing files so that a crash never leaves half of one, and nobody gains access to one that is replaced."""

import contextlib
import contextvars
import io
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trustjax.errors import require

if sys.platform != "win32":
    import fcntl

type PathLike = str | os.PathLike[str]

_DRAFT = ".trustjax-{}.part"
_ACL = "system.posix_acl_access"
_being_updated: contextvars.ContextVar[dict[Path, object]] = contextvars.ContextVar("being_updated")
_MOST_LINKS = 40  # in one path, on Linux


def require_path(path: object) -> None:
    """Raises `InputError` unless an argument names a file or a folder."""
    require(isinstance(path, str | os.PathLike), f"a path is needed, not {path!r:.60}")


def check_writable(path: PathLike) -> None:
    """Fails now if `replacing(path)` would fail after a long job."""
    target = _local(path)
    require(not target.is_dir() and not str(path).endswith(os.sep), f"cannot write {path}: it is a folder")
    require(target.parent.is_dir(), f"cannot write {path}: the folder {target.parent} does not exist")
    if (number := descriptor(path)) is not None:
        with _blaming(path):
            os.write(number, b"")
    elif not _is_stream(target):
        with _draft(path, 0o600):
            pass


@contextlib.contextmanager
def replacing(path: PathLike, *, private: bool = False, seeks: bool = True) -> Iterator[BinaryIO]:
    """Yields a new file that takes the place of `path` only once it is whole and on disk.

    A file that is replaced keeps its permissions and, where the system allows, its owner and group. A new one that is
    `private` is open to its owner alone. A device, a pipe or a name such as /dev/stdout is written to, not replaced:
    at the end if the writer `seeks`, which a pipe refuses and a file opened by `>>` ignores, and else as it goes.
    """
    require_path(path)
    number, target = descriptor(path), Path(os.path.realpath(path))
    if number is not None or _is_stream(Path(path)):
        with open(path if number is None else os.dup(number), "wb") as stream:
            yield (content := io.BytesIO()) if seeks else stream
            if seeks:
                stream.write(content.getbuffer())
        return
    exists = target.exists()
    with _draft(path, 0o600 if private or exists else 0o666) as file:
        if exists:
            _copy_access(target, file.name)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":  # which moves no open file
            file.close()
        with _lock(target.parent):
            is_same = _being_updated.get({}).get(target) in (None, _version(target))
            require(
                is_same, f"{path} was replaced while it was being updated, so nothing was saved; run the update again"
            )
            os.replace(file.name, target)
            if target in _being_updated.get({}):  # so that the same update may save again
                _being_updated.get({})[target] = _version(target)


@contextlib.contextmanager
def updating(path: PathLike) -> Iterator[None]:
    """Guards loading a model, changing it and saving it in its place, so that no other writer's work is lost.

    Updates of one file wait for each other. If anything else replaces it meanwhile, such as a training, saving fails.
    """
    target = Path(os.path.realpath(path))
    while True:
        version = _version(target)
        with _lock(target):
            if version == _version(target):  # else the update that we waited for has replaced it
                token = _being_updated.set(_being_updated.get({}) | {target: version})
                try:
                    yield
                finally:
                    _being_updated.reset(token)
                return


def _version(path: Path) -> tuple[int, ...] | None:
    status = path.stat() if path.exists() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    """Where the file system has no locks, `updating` still notices another writer, and fails."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                stack.callback(os.close, number := os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                fcntl.flock(number, fcntl.LOCK_EX)
        yield


def write_text(path: PathLike, text: str, *, private: bool = False) -> None:
    """Replaces `path` with UTF-8 text."""
    with replacing(path, private=private) as file:
        file.write(text.encode())


def make_folder(path: PathLike, *, private: bool = False) -> Path:
    """Makes a folder unless it exists. A new one that is `private` is open to its owner alone."""
    folder = _local(path)
    folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    return folder


def descriptor(path: PathLike) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for. Opening the name would truncate it."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _local(path: PathLike) -> Path:
    """`Path` would take gs://bucket for a folder called `gs:`."""
    require_path(path)
    is_url = re.match(r"[a-zA-Z][\w+.-]+:[/\\]", os.fspath(path))
    require(not is_url, f"cannot write to {path}: name a path on a local or mounted disk, not a URL")
    return Path(path)


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    """Makes an error name the path that the user gave."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextlib.contextmanager
def _draft(path: PathLike, mode: int) -> Iterator[BinaryIO]:
    """A new file beside `path`, removed afterwards. It is locked meanwhile, so an unlocked one was left by a kill."""
    folder = Path(os.path.realpath(path)).parent
    for other in folder.glob(_DRAFT.format("*")):
        with contextlib.suppress(OSError):
            _remove_if_abandoned(other)
    with contextlib.ExitStack() as stack:
        while True:
            draft = folder / _DRAFT.format(uuid.uuid4().hex)
            with _blaming(path):
                file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
            stack.callback(draft.unlink, missing_ok=True)
            stack.enter_context(file)
            if sys.platform != "win32":
                with contextlib.suppress(OSError):  # a file system without locks keeps its abandoned drafts
                    fcntl.flock(file, fcntl.LOCK_EX)
            if draft.exists():  # another writer may have removed it in the instant before it was locked
                break
        yield file


def _remove_if_abandoned(draft: Path) -> None:
    if sys.platform == "win32":
        draft.unlink()  # fails while its writer has it open
    else:
        with open(os.open(draft, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def _copy_access(source: Path, copy: str) -> None:
    """The copy starts open to its owner alone, and stays so if any step is refused, as on CIFS and gcsfuse."""
    status = source.stat()
    with contextlib.suppress(OSError):
        if sys.platform != "win32":
            for owner in (-1, status.st_uid):  # a member may set the group, but only root the owner
                with contextlib.suppress(OSError):
                    os.chown(copy, owner, status.st_gid)
        if _has_acl(copy):  # from its folder
            os.removexattr(copy, _ACL)
        if os.stat(copy).st_gid != status.st_gid:  # the group's rights would go to other people
            os.chmod(copy, stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
            return
        if _has_acl(source):
            os.setxattr(copy, _ACL, os.getxattr(source, _ACL))
        os.chmod(copy, stat.S_IMODE(status.st_mode))


def _has_acl(path: PathLike) -> bool:
    try:
        return sys.platform == "linux" and _ACL in os.listxattr(path)
    except OSError:
        return False
