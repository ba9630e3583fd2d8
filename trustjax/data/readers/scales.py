"""Whether numbers with no declared scale can be ratings. One stray value would stretch the scale for every model."""

import numpy as np

_USUAL_TOPS = np.array([1, 5, 10, 20, 100])  # a value up to the next of these is a level that few use
_LEAST_ROWS = 100  # among fewer, wide gaps arise by chance
_STRAY_SHARE = 0.05


def strays(rating: np.ndarray) -> np.ndarray:
    """Whether each value is one of a few that lie apart from the rest, by at least half the rest's span."""
    levels, counts = np.unique(rating[~np.isnan(rating)], return_counts=True)
    if counts.sum() < _LEAST_ROWS:
        return np.zeros(len(rating), bool)
    low, high = np.searchsorted(np.cumsum(counts) / counts.sum(), [_STRAY_SHARE, 1 - _STRAY_SHARE])
    lower, upper, gaps = levels[:-1], levels[1:], np.diff(levels)
    skips_a_level = gaps > (1.01 * np.median(gaps[low:high]) if high > low else 0)

    # From the common levels, go up to the first wide gap. Scales start at 0 or 1, however few rate so low.
    bottom = levels[low] if levels[low] <= 0 else levels[levels >= 0][0]
    top = np.append(_USUAL_TOPS, 0)[np.searchsorted(_USUAL_TOPS, lower)]
    top = top if high > low else np.maximum(top, 5)  # one common level does not show the scale
    is_wide = skips_a_level & (2 * gaps >= lower - bottom) & (upper > top)
    highest = lower[is_wide & (lower >= levels[high])].min(initial=levels[-1])

    # Then go down. Only a negative value can be a stray, and not one that mirrors the highest.
    is_wide = skips_a_level & (2 * gaps >= highest - upper) & (lower < 0) & (lower != -highest)
    lowest = upper[is_wide & (upper <= levels[low])].max(initial=levels[0])
    return (rating < lowest) | (rating > highest)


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
