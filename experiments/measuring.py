"""The time and peak memory of a fresh process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple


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
