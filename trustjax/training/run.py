"""What a fit carries along besides its data and settings."""

import contextlib
import dataclasses
import numbers
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.errors import notice, require
from trustjax.training.checkpoints import Checkpoints


@dataclasses.dataclass(frozen=True)
class Run:
    """How to run a fit.

    Attributes:
        seed: Seeds every random choice.
        progress: Whether to show phases and progress bars on standard error.
        mesh: The devices that share the ratings and links, from `devices.make_mesh`, or None for one device.
        checkpoints: Where finished work is kept, if anywhere.
        validation: The user's own validation data, to score and stop on and never to train on.
        seconds: The time spent so far in each phase.
        scores: The validation scores found so far.
        notes: What the user should know about the fit.
    """

    seed: int = 0
    progress: bool = False
    mesh: Any = None
    checkpoints: Checkpoints | None = None
    validation: Dataset | None = None
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    _results: dict[str, tuple[object, Any]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        require(isinstance(self.seed, numbers.Integral), "the seed must be a whole number")
        require(0 <= self.seed < 2**32, "the seed must not be negative, and must be under 2**32")

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Times a phase and shows it."""
        start = time.perf_counter()
        yield
        elapsed = time.perf_counter() - start
        self.seconds[name] = self.seconds.get(name, 0) + elapsed
        if self.progress:
            notice(f"{name}: {elapsed:.1f} s")

    def bar(self, total: int, unit: str) -> Any:
        """A progress bar, which shows only on a terminal or in a notebook."""
        from tqdm import tqdm

        shown = self.progress and sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        return tqdm(total=total, unit=unit, leave=False, disable=not shown)

    def shared(self, name: str, source: object, compute: Callable[[], Any]) -> Any:
        """Work that trials have in common. It is done again only when `source` is another object."""
        if name not in self._results or self._results[name][0] is not source:
            self._results[name] = source, compute()
        return self._results[name][1]

    def remember(self, compute: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
        """The arrays that `compute` returns, from a checkpoint if an earlier attempt got this far."""
        if self.checkpoints is None:
            return compute()
        with self.checkpoints.next_slot() as slot:
            if (arrays := slot.restore()) is None:
                slot.save(0, arrays := list(compute()))
            return arrays
