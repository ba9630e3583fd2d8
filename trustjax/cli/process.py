"""What a binary may set for its whole process, and a library may not: its streams, its collector and JAX's cache."""

import atexit
import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

_CACHE_BYTES = 64 << 20  # a few thousand programs; JAX lists them all whenever it adds one


@contextlib.contextmanager
def forgiving_streams() -> Iterator[None]:
    """Keeps a stream that is closed, broken or short of characters from costing the work or the exit status."""
    # The next file to be opened would take a closed stream's number, and with it the libraries' logs.
    while (number := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(number)
    for name, number in (("stdout", 1), ("stderr", 2)):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, stream := open(number, "w", closefd=False))  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            _flush_or_abandon(stream)


def show(text: str) -> None:
    """Prints a summary of work that is kept elsewhere. Unlike a result, it may be lost without failing the job."""
    with contextlib.suppress(OSError):
        print(text)
    _flush_or_abandon(sys.stdout)


def _flush_or_abandon(stream: TextIO) -> None:
    """Python would try a broken stream again as it exits, and then exit with status 120."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def collect_seldom() -> None:
    """Importing and compiling make many lasting objects, which Python would search for cycles again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Keeps compiled code for the user, since small jobs are mostly compilation. JAX reads these when it is imported.

    JAX survives a damaged entry, but warns about it in every later run and never mends it. So its warning empties
    the cache. A folder that the user chose is left to them.
    """
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "trustjax", "jax")
    with contextlib.suppress(OSError):  # without a writable home, there is no cache
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ and cache.is_absolute():
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)  # JAX runs what it finds there
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))

    def mend_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if "persistent compilation cache" in str(message) and os.getenv("JAX_COMPILATION_CACHE_DIR") == str(cache):
            with contextlib.suppress(OSError):
                for entry in (*cache.glob("*-cache"), *cache.glob("*-atime")):
                    entry.unlink(missing_ok=True)
        else:
            show_warning(message, *details, **more)

    show_warning, warnings.showwarning = warnings.showwarning, mend_or_show
    try:
        yield
    finally:
        warnings.showwarning = show_warning
