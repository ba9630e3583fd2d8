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


Validator = Callable[[Sequence[dict[str, Any]]], list[Trial]]


def coordinate_search(
    validator: Validator,
    start: Mapping[str, Any],
    grids: Mapping[str, Sequence[Any]],
    budget: int,
    tolerance: float,
    always: Collection[str] = (),
) -> list[Trial]:
    """Walks each setting along its grid for as long as the error falls. Returns every trial, the chosen one first.

    A move must gain more than the share `tolerance`, so that noise does not pull the settings from their start.
    Settings named in `always` get their first walk even if the `budget` of trials is spent.
    """
    best = tuple(grid.index(start[name]) for name, grid in grids.items())
    trials: dict[tuple[int, ...], Trial] = {}

    def error(point: tuple[int, ...], free: bool = False) -> float:
        if point not in trials and (free or len(trials) < budget):
            settings = {name: grid[at] for (name, grid), at in zip(grids.items(), point, strict=True)}
            (trials[point],) = validator([settings])
        return trials[point].error if point in trials else np.inf

    error(best)
    previous = None
    while best != previous:
        free, previous = always if previous is None else (), best
        for axis, (name, grid) in enumerate(grids.items()):
            origin = best
            for direction in (1, -1):
                while 0 <= best[axis] + direction < len(grid):
                    point = (*best[:axis], best[axis] + direction, *best[axis + 1 :])
                    if not error(point, name in free) < error(best) - tolerance * abs(error(best)):
                        break
                    best = point
                if best != origin:
                    break
    return [trials.pop(best), *trials.values()]
