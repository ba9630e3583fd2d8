"""Paired comparisons. One user's ratings are not independent, so the bootstrap draws users."""

from typing import NamedTuple

import numpy as np
import scipy.special

_DRAWS = 1000


class Difference(NamedTuple):
    """A score less the baseline's, its 95% interval, and the p-value of no difference."""

    difference: float
    low: float
    high: float
    p_value: float


def paired_differences(
    users: np.ndarray, values: np.ndarray, baseline: np.ndarray, *, root: bool = True, seed: int = 0
) -> list[Difference]:
    """Compares the mean of each row of [models, observations] `values` with that of `baseline`.

    With `root`, the values are squared errors and RMSEs are compared. Intervals and p-values use the bootstrap's
    standard error, and Holm's correction for the number of rows.
    """
    distinct, user = np.unique(users, return_inverse=True)
    if len(distinct) < 2:
        return [Difference(np.nan, np.nan, np.nan, np.nan)] * len(values)
    totals = np.column_stack([np.bincount(user, row) for row in (*values, baseline, np.ones(len(user)))])

    def differences(counts: np.ndarray) -> np.ndarray:
        sums = counts @ totals
        scores = (sums[:-1] / sums[-1]) ** (0.5 if root else 1)
        return scores[:-1] - scores[-1]

    rng, size = np.random.default_rng(seed), len(distinct)
    estimate = differences(np.ones(size))
    error = np.std(
        [differences(np.bincount(rng.integers(size, size=size), minlength=size)) for _ in range(_DRAWS)], axis=0
    )
    p_values, tests_left = holm(2 * scipy.special.ndtr(-np.abs(estimate) / np.maximum(error, 1e-12)))
    margin = error * -scipy.special.ndtri(0.025 / tests_left)
    return [
        Difference(*map(float, row))
        for row in zip(estimate, estimate - margin, estimate + margin, p_values, strict=True)
    ]


def holm(p_values: np.ndarray, level: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
    """Holm's adjusted p-values, and the divisor of `level` at which each was tested.

    Once a test fails, all later ones keep its divisor, so an interval leaves out zero just when its test passes.
    """
    order = np.argsort(p_values, kind="stable")
    divisors = np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(divisors * p_values[order]), 1)
    divisors = np.where(adjusted > level, len(order) - np.sum(adjusted <= level), divisors)
    back = np.argsort(order)
    return adjusted[back], divisors[back]
