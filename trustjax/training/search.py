"""Choosing hyperparameters by their error on validation ratings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Trial(NamedTuple):
    """Settings, their validation RMSE, and the learning curve if there is one."""

    settings: dict[str, Any]
    rmse: float
    curve: np.ndarray | None = None


Validator = Callable[[Sequence[dict[str, Any]]], list[Trial]]


def noise_level(ratings: int) -> float:
    """About the share by which the RMSEs of two similar models differ by chance, on this many ratings."""
    return min(0.01, 0.05 / ratings**0.5)


def coordinate_search(
    validator: Validator, start: Mapping[str, Any], grids: Mapping[str, Sequence[Any]], budget: int, tolerance: float
) -> list[Trial]:
    """Walks each setting along its grid for as long as the error falls. Returns every trial, the chosen one first.

    A move must gain more than the share `tolerance`, so that noise does not pull the settings from their start.
    """
    best = tuple(grid.index(start[name]) for name, grid in grids.items())
    trials: dict[tuple[int, ...], Trial] = {}

    def error(point: tuple[int, ...]) -> float:
        if point not in trials and len(trials) < budget:
            trials[point] = validator(
                [{name: grid[at] for (name, grid), at in zip(grids.items(), point, strict=True)}]
            )[0]
        return trials[point].rmse if point in trials else np.inf

    error(best)
    previous = None
    while best != previous:
        previous = best
        for axis, grid in enumerate(grids.values()):
            origin = best
            for direction in (1, -1):
                while 0 <= best[axis] + direction < len(grid):
                    point = (*best[:axis], best[axis] + direction, *best[axis + 1 :])
                    if not error(point) < error(best) * (1 - tolerance):
                        break
                    best = point
                if best != origin:
                    break
    return [trials.pop(best), *trials.values()]
