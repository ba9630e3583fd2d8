"""Paired comparisons. One user's ratings and lists are not independent, so the unit of sampling is the user."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from trustjax.evaluation.metrics import direction

LEVEL = 0.05
_FEWEST_USERS = 6  # with fewer, even a lead for every user is no evidence at that level: 2 / 2⁵ > 0.05


class Difference(NamedTuple):
    """A score less the baseline's, its 95% interval, and the p-value of no difference."""

    difference: float
    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Difference":
        """From a row of `Evaluation.compare`, in which NaN is missing."""
        return cls(*(np.nan if row[name] is None else row[name] for name in cls._fields))

    def lead(self, score: str) -> int:
        """1 if the model is clearly better than the baseline in a score, -1 if clearly worse, and else 0."""
        return int(np.sign(self.difference)) * direction(score) if self.p_value <= LEVEL else 0


def paired_differences(
    users: np.ndarray, values: np.ndarray, baseline: np.ndarray, *, root: bool = True
) -> list[Difference]:
    """Compares the mean of each row of [models, observations] `values` with that of `baseline`.

    With `root`, the values are squared errors and RMSEs are compared. Intervals and p-values use Student's t with
    a standard error clustered by user, and Holm's correction for the number of rows.
    """
    distinct, user = np.unique(users, return_inverse=True)
    rows, size = np.vstack([values, baseline]).astype(np.float64), len(distinct)
    scores = rows.mean(axis=1)
    influence = np.column_stack([np.bincount(user, row - row.mean()) for row in rows]) / len(user)
    if root:  # the delta method
        scores = np.sqrt(scores)
        influence /= 2 * np.maximum(scores, 1e-12)
    estimate = scores[:-1] - scores[-1]
    if size < _FEWEST_USERS:
        return [Difference(float(each), np.nan, np.nan, np.nan) for each in estimate]
    error = np.linalg.norm(influence[:, :-1] - influence[:, -1:], axis=0) * np.sqrt(size / (size - 1))
    p_values, tests_left = holm(2 * scipy.special.stdtr(size - 1, -np.abs(estimate) / np.maximum(error, 1e-12)))
    margin = error * -scipy.special.stdtrit(size - 1, LEVEL / 2 / tests_left)
    return [
        Difference(*map(float, row))
        for row in zip(estimate, estimate - margin, estimate + margin, p_values, strict=True)
    ]


def holm(p_values: np.ndarray, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
    """Holm's adjusted p-values, and the divisor of `level` at which each was tested.

    Once a test fails, all later ones keep its divisor, so an interval leaves out zero just when its test passes.
    """
    order = np.argsort(p_values, kind="stable")
    divisors = np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(divisors * p_values[order]), 1)
    divisors = np.where(adjusted > level, len(order) - np.sum(adjusted <= level), divisors)
    back = np.argsort(order)
    return adjusted[back], divisors[back]
