"""Scores of predicted ratings and of lists. The mean of nothing is NaN."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.ids import UNKNOWN


def mean(values: np.ndarray) -> float:
    """The mean, or NaN if there are no values."""
    return float(np.mean(values)) if len(values) else np.nan


def rating_scores(errors: np.ndarray, covered: np.ndarray, scale_width: float) -> dict[str, float]:
    """RMSE and MAE of all ratings, coverage (DLMF's Eq. 19) and F-measure (Eq. 20 and 21).

    The F-measure's precision is 1 - RMSE / `scale_width` on the covered ratings.
    """
    coverage = mean(covered)
    precision = max(0.0, 1 - mean(errors[covered] ** 2) ** 0.5 / scale_width) if covered.any() else 0.0
    return {
        "rmse": mean(errors**2) ** 0.5,
        "mae": mean(np.abs(errors)),
        "coverage": coverage,
        "f_measure": 2 * precision * coverage / (precision + coverage) if coverage else 0.0,
    }


def list_scores(lists: np.ndarray, relevant: sp.csr_array, totals: np.ndarray, top: int) -> dict[str, np.ndarray]:
    """Each user's NDCG, precision and recall at `top`. An empty list scores 0.

    Args:
        lists: [users, at most top] items, padded with `UNKNOWN`.
        relevant: [users, items], true for the relevant items that the model knows.
        totals: Each user's number of relevant items, unknown ones included.
        top: N.
    """
    who, place = np.nonzero(lists != UNKNOWN)
    hits = np.zeros((len(lists), top))
    if len(who):
        hits[who, place] = relevant[who, lists[who, place]]
    discounts = 1 / np.log2(np.arange(top) + 2)
    return {
        "ndcg": hits @ discounts / np.cumsum(discounts)[np.minimum(totals, top) - 1],
        "precision": hits.sum(axis=1) / top,
        "recall": hits.sum(axis=1) / totals,
    }


def calibration(probabilities: np.ndarray, happened: np.ndarray, bins: int = 10) -> np.ndarray:
    """Rows of (mean probability, observed share, count) for the occupied ones of equal-width bins."""
    which = np.minimum(probabilities * bins, bins - 1).astype(int)
    stated, observed, counts = (np.bincount(which, values, bins) for values in (probabilities, happened, None))
    return np.column_stack([stated / np.maximum(counts, 1), observed / np.maximum(counts, 1), counts])[counts > 0]


def nearest_level(levels: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """The number of each rating's nearest level."""
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, ratings)


def distribution_scores(levels: np.ndarray, probabilities: np.ndarray, ratings: np.ndarray) -> dict[str, float]:
    """The log loss at each rating's nearest level, and the calibration gap averaged over bins and levels."""
    nearest = nearest_level(levels, ratings)
    curves = [calibration(probabilities[:, level], nearest == level) for level in range(len(levels))]
    return {
        "log_loss": -mean(np.log(np.maximum(probabilities[np.arange(len(ratings)), nearest], 1e-12))),
        "calibration_gap": float(
            np.mean([np.average(abs(curve[:, 0] - curve[:, 1]), weights=curve[:, 2]) for curve in curves])
        ),
    }
