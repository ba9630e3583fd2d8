"""Choosing hyperparameters by their score on validation data."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Trial:
    """Settings, and how they did on validation data.

    Attributes:
        settings: The hyperparameters that were tried or found.
        scores: The task's score by name, which is also an attribute: `trial.rmse` or `trial.ndcg`.
        error: That score with its sign set so that lower is better.
        curve: Rows of (step, loss, score), if the model learns by steps.
    """

    settings: dict[str, Any]
    scores: dict[str, float]
    error: float
    curve: np.ndarray | None = None

    def __getattr__(self, name: str) -> float:
        if name not in vars(self).get("scores", ()):
            raise AttributeError(name)
        return self.scores[name]


type Validator = Callable[[Sequence[dict[str, Any]]], list[Trial]]


def coordinate_search(
    validator: Validator,
    start: Mapping[str, Any],
    grids: Mapping[str, Sequence[Any]],
    budget: int,
    tolerance: float,
    always: Collection[str] = (),
    in_full: Collection[str] = (),
) -> list[Trial]:
    """Walks each setting along its grid for as long as the error falls. Returns every trial, the chosen one first.

    A move must gain more than the share `tolerance`, so that noise does not pull the settings from their start.
    Settings named in `always` get their first walk even if the `budget` of trials is spent. Those named in `in_full`
    are first tried at every value, from the lowest.
    """
    best = tuple(grid.index(start[name]) for name, grid in grids.items())
    trials: dict[tuple[int, ...], Trial] = {}

    def error(point: tuple[int, ...], free: bool = False) -> float:
        if point not in trials and (free or len(trials) < budget):
            settings = {name: grid[at] for (name, grid), at in zip(grids.items(), point, strict=True)}
            (trials[point],) = validator([settings])
        return trials[point].error if point in trials else np.inf

    def gains(point: tuple[int, ...], free: bool) -> bool:
        return error(point, free) < error(best) - tolerance * abs(error(best))

    error(best)
    previous = None
    while best != previous:
        is_first, previous = previous is None, best
        for axis, (name, grid) in enumerate(grids.items()):
            origin, free = best, is_first and name in always
            line = [(*best[:axis], at, *best[axis + 1 :]) for at in range(len(grid))]
            if is_first and name in in_full and gains(lowest := min(line, key=lambda point: error(point, free)), free):
                best = lowest
            for direction in (1, -1):
                while 0 <= best[axis] + direction < len(grid) and gains(line[best[axis] + direction], free):
                    best = line[best[axis] + direction]
                if best != origin:
                    break
    return [trials.pop(best), *trials.values()]
