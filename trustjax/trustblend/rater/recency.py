"""Features from the ratings' times: how old a user or item is, and how its latest ratings differ from the rest."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.trustblend.rater.activity import Activity


@dataclasses.dataclass(frozen=True)
class Clock:
    """Measures a rating's age as the share of the training ratings that came after it, so time needs no unit.

    Attributes:
        moments: Evenly spaced quantiles of the training ratings' times.
        half_lives: By name, the ages at which a rating counts half.
        latest: The half-life when ages are counted back from the row's own newest rating.
        shrinkage: A weighted mean starts as if from this many ratings without a residual.
    """

    moments: Annotated[np.ndarray, "moments"]
    half_lives: dict[str, float] = dataclasses.field(default_factory=lambda: {"recent": 0.04, "later": 0.2})
    latest: float = 0.01
    shrinkage: float = 2.0

    @classmethod
    def of(cls, time: np.ndarray) -> "Clock":
        """The clock that stops at the last of these times."""
        return cls(np.quantile(time, np.linspace(0, 1, 1001)[1:], method="higher") if len(time) else np.zeros(1))

    def summarise(
        self, activity: Activity, rows: np.ndarray, residuals: np.ndarray, height: int
    ) -> dict[str, np.ndarray]:
        """Features of users or of items: `rows` says whose each rating is. A row without ratings is brand new."""
        time = np.full(len(rows), np.inf) if activity.time is None else activity.time
        ages = 1 - np.searchsorted(self.moments, time, side="right") / len(self.moments)
        oldest, newest = np.zeros(height), np.ones(height)
        np.maximum.at(oldest, rows, ages)
        np.minimum.at(newest, rows, ages)
        newest = np.minimum(newest, oldest)
        columns = {"age": np.sqrt(oldest), "idle": np.sqrt(newest)}
        decays = {name: ages / half_life for name, half_life in self.half_lives.items()}
        for name, halvings in (decays | {"latest": (ages - newest[rows]) / self.latest}).items():
            weights = np.exp2(-halvings)
            total = np.bincount(rows, weights, height)
            columns[f"{name}_log_count"] = np.log1p(total)
            columns[f"{name}_residual"] = np.bincount(rows, weights * residuals, height) / (total + self.shrinkage)
            columns[f"{name}_mean"] = np.bincount(rows, weights * activity.ratings.data, height) / (
                total + self.shrinkage
            )
        return columns
