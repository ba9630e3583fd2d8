"""Whether numbers with no declared scale can be ratings. One stray value would stretch the scale for every model."""

import numpy as np

_USUAL_TOPS = np.array([1, 5, 10, 20, 100])  # a value up to the next of these is a level that few use
_LEAST_ROWS = 100  # among fewer, wide gaps arise by chance
_STRAY_SHARE = 0.05


def strays(rating: np.ndarray) -> np.ndarray:
    """Whether each value is one of a few that lie apart from the rest, by at least half the rest's span."""
    levels, counts = np.unique(rating[~np.isnan(rating)], return_counts=True)
    total = counts.sum()
    if total < _LEAST_ROWS:
        return np.zeros(len(rating), bool)
    below = np.cumsum(counts)
    low, high = np.searchsorted(below, [_STRAY_SHARE * total, (1 - _STRAY_SHARE) * total])
    gaps = np.diff(levels)
    wide = gaps > max(np.median(gaps[low:high]) if high > low else 0, 0) * 1.01  # than one step of the scale

    # Gap n lies between levels n and n + 1. Scales often start at 0, however few rate so low.
    tops = np.append(_USUAL_TOPS, 0)[np.searchsorted(_USUAL_TOPS, levels[:-1])]
    floor = min(levels[low], 0) if levels[low] <= 0 else levels[levels >= 0][0]
    above = wide & (2 * gaps >= levels[:-1] - floor) & (levels[1:] > np.where(high > low, tops, np.maximum(tops, 5)))
    high = next(iter(high + np.flatnonzero(above[high:])), len(levels) - 1)
    under = wide & (2 * gaps >= levels[high] - levels[1:]) & (levels[:-1] < 0) & (-levels[:-1] != levels[high])
    low = next(iter(np.flatnonzero(under[:low])[::-1] + 1), 0)
    return (rating < levels[low]) | (rating > levels[high])


def are_counts(values: np.ndarray) -> bool:
    """Whether values have the long tail of play counts, which no rating scale has."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() < 0:
        return False
    if values.max() > _USUAL_TOPS[-1]:
        return bool(values.max() > 3 * np.median(values))
    shares = [np.mean(values == count) for count in (1, 2, 3)]
    falls_from_one = values.min() == 1 and shares[0] >= 0.3 and shares[0] > shares[1] > shares[2] > 0
    return bool(values.max() > 10 and falls_from_one and not (values % 1).any())
