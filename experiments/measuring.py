"""The time of a block of code, and the time and peak memory of a fresh process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Stopwatch:
    """Adds up the seconds spent inside `with`."""

    seconds = 0.0

    def __enter__(self) -> "Stopwatch":
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._start


class Measured(NamedTuple):
    """A finished process."""

    seconds: float
    peak_gib: float
    output: str


def measure(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> Measured:
    """Runs Python with `arguments`, and raises if it fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], stdout=output, stderr=errors, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            raise ChildProcessError(f"{' '.join(arguments)} failed: {errors.read()[-500:]}")
        return Measured(seconds, usage.ru_maxrss / 1024 ** (3 if sys.platform == "darwin" else 2), output.read())


def caches_in(folder: str) -> dict[str, str]:
    """The environment of a process that keeps all compiled code in a folder. If that is empty, it starts cold."""
    return {"JAX_COMPILATION_CACHE_DIR": f"{folder}/jax", "NUMBA_CACHE_DIR": f"{folder}/numba"}
