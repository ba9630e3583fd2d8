"""Scores of predicted ratings and of lists. The mean of nothing is NaN."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import sorted_matrix, take_known, with_values
from trustjax.data.ids import UNKNOWN

RATING_SCORES = ("rmse", "rmse_sd", "mae", "coverage", "f_measure")
LIST_SCORES = ("ndcg", "precision", "recall", "hit_rate", "catalogue_coverage", "dissimilarity", "popularity_bias")
DISTRIBUTION_SCORES = ("median_mae", "log_loss", "calibration_gap")

_LISTS_AT_ONCE = 500
_LOWER_IS_BETTER = ("rmse", "mae", *DISTRIBUTION_SCORES)
_HIGHER_IS_BETTER = ("f_measure", "ndcg", "precision", "recall", "hit_rate")


def direction(score: str) -> int:
    """1 if more of a score such as `ndcg@10` is better, -1 if less is, and 0 if it only describes a model."""
    name = score.partition("@")[0]
    return (name in _HIGHER_IS_BETTER) - (name in _LOWER_IS_BETTER)


def kind_of(score: str) -> str:
    """Whether a score is one of `ratings` or of `lists`."""
    return "lists" if score.partition("@")[0] in LIST_SCORES else "ratings"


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


def popularity_bias(lists: np.ndarray, item_counts: np.ndarray) -> np.ndarray:
    """The mean popularity of each list's items, over that of the item in a training pair. NaN for an empty list."""
    lengths = np.count_nonzero(lists != UNKNOWN, axis=1)
    usual = np.average(item_counts, weights=item_counts)
    return take_known(item_counts, lists).sum(axis=1) / np.where(lengths > 0, lengths, np.nan) / usual


def catalogue_coverage(lists: np.ndarray, candidates: np.ndarray) -> float:
    """The share of the items where the mask `candidates` is true that stand in any list."""
    return np.count_nonzero(candidates[np.unique(lists[lists != UNKNOWN])]) / np.count_nonzero(candidates)


def dissimilarity(lists: np.ndarray, vectors: sp.csr_array) -> np.ndarray:
    """1 less the mean cosine between two items of each list (Ziegler et al., 2005). NaN for fewer than two items.

    `vectors` has a row of length 1 or 0 for each item. The pairs' cosines add up to ‖Σ v‖² - Σ ‖v‖².
    """
    listed = lists != UNKNOWN
    sizes = listed.sum(axis=1)
    members = sorted_matrix(np.ones(sizes.sum(), np.float32), sizes, lists[listed], vectors.shape[0])
    sums = (members[start : start + _LISTS_AT_ONCE] @ vectors for start in range(0, len(lists), _LISTS_AT_ONCE))
    squares = np.concatenate([with_values(each, each.data**2).sum(axis=1) for each in sums])
    cosines = squares - members @ (np.diff(vectors.indptr) > 0)
    return 1 - cosines / np.where(sizes > 1, sizes * (sizes - 1), np.nan)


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
