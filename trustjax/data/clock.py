"""How old events are. An age is a share of the data, so the unit of time does not matter."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.threads import in_chunks

_TICKS = 4096
_TIMES_AT_ONCE = 1 << 20


@dataclasses.dataclass(frozen=True)
class Clock:
    """Evenly spaced quantiles of some times. The last is the present."""

    ticks: Annotated[np.ndarray, "_"]

    def __post_init__(self) -> None:
        if not len(self.ticks):
            raise ValueError("a clock needs a time")

    @classmethod
    def of(cls, time: np.ndarray) -> "Clock":
        """The clock that stops at the last of these times."""
        return cls(np.sort(time)[:: -1 - len(time) // _TICKS][::-1].copy() if len(time) else np.zeros(1))

    def age(self, time: np.ndarray) -> np.ndarray:
        """The share of the clock's events that are newer than each time."""

        def ages(start: int, stop: int) -> np.ndarray:
            return 1 - self.ticks.searchsorted(time[start:stop], side="right").astype(np.float32) / len(self.ticks)

        return np.concatenate(in_chunks(ages, len(time), _TIMES_AT_ONCE))

    def elapsed(self, time: np.ndarray) -> np.ndarray:
        """The time since then, as a share of the clock's span. That leaves out the oldest hundredth of the events."""
        oldest, newest = self.ticks[len(self.ticks) // 100], self.ticks[-1]
        return np.maximum(newest - time, 0) / (newest - oldest or 1)


def time_text(time: float) -> str:
    """Seconds since 1970 as a date, and a period number as it is."""
    return str(np.datetime64(int(time), "s").astype("datetime64[D]")) if 1e8 < abs(time) < 1e11 else f"{time:g}"


def few_of(rows: int) -> int:
    """How many of so many rows may be misdated. More that lie apart from the rest are a period of their own."""
    return max(rows // 100, min(rows // 10, 5))


def usual_range(time: np.ndarray) -> tuple[float, float]:
    """The first and last of some times, less a few that a gap of half the others' span sets apart from them."""
    time = np.sort(time)[: np.count_nonzero(~np.isnan(time))]
    few = few_of(len(time))
    first, last = few, len(time) - 1 - few
    if not few or time[first] == time[last]:
        return -np.inf, np.inf
    widest = (time[last] - time[first]) / 2
    early, late = np.diff(time[: first + 1]) > widest, np.diff(time[last:]) > widest
    first = first - early[::-1].argmax() if early.any() else 0
    last = last + late.argmax() if late.any() else -1
    return float(time[first]), float(time[last])
