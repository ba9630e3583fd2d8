"""Whether numbers with no declared scale can be ratings. One stray value would stretch the scale for every model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.readers.names import COUNT, plain
from trustjax.data.readers.tables import Table
from trustjax.data.readers.times import is_calendar
from trustjax.errors import require

_USUAL_TOPS = np.array([1, 5, 10, 20, 100])  # a value up to the next of these is a level that few use
_LEAST_ROWS = 100  # among fewer, wide gaps arise by chance
_STRAY_SHARE = 0.05


def check_are_ratings(table: Table, rating: np.ndarray) -> None:
    """Refuses times, counts, strays, and a value that seems to mean "not rated"."""
    found = pc.value_counts(pa.array(rating, mask=np.isnan(rating) | ~table.kept).drop_null())
    if not len(found):
        return
    levels, counts = map(np.asarray, found.take(pc.sort_indices(found.field(0))).flatten())
    low, high = _usual_range(levels, counts)
    usual, span = (levels >= low) & (levels <= high), f"from {low:g} to {high:g}"
    ratings = f"{table.reading.label}: the ratings in {table.cells.title(table.roles['rating'])}, {span},"
    advice = "give such data with --interactions, or declare --scale"
    are_times = is_calendar(np.array(low))
    require(not are_times, f"{ratings} look like times; name the columns with --ratings_columns, {advice}")
    is_named_so = plain(table.name("rating")) in COUNT and not table.reading.flagged
    require(not (is_named_so or _are_counts(levels[usual], counts[usual])), f"{ratings} look like counts; {advice}")
    advice = "correct it, mark it with --unrated, declare --scale, or give counts with --interactions"
    problem = f"the rating {{}} lies far from the others, which run {span}; {advice}"
    table.check((rating < low) | (rating > high), "rating", problem)
    if _lowest_means_unrated(levels, counts):
        advice = f"if so give --unrated={low:g}, and otherwise --scale={low:g},{high:g}"
        table.check(rating == low, "rating", f"the rating {{}}, on {counts[0]:,} rows, may mean 'not rated'; {advice}")


def _usual_range(levels: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The lowest and highest value, less a few that lie apart from the rest by at least half the rest's span."""
    if counts.sum() < _LEAST_ROWS:
        return levels[0], levels[-1]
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
    return upper[is_wide & (upper <= levels[low])].max(initial=levels[0]), highest


def _are_counts(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values have the long tail of play counts, which no rating scale has."""
    if levels[0] < 0:
        return False
    shares = counts / counts.sum()
    if levels[-1] > _USUAL_TOPS[-1]:
        middle = [np.searchsorted(np.cumsum(counts), counts.sum() / 2, side) for side in ("left", "right")]
        return bool(levels[-1] > 3 * levels[middle].mean())
    falls_from_one = levels[:3].tolist() == [1, 2, 3] and shares[0] >= 0.3 and shares[0] > shares[1] > shares[2]
    return bool(levels[-1] > 10 and falls_from_one and not (levels % 1).any())


def _lowest_means_unrated(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the lowest value is a mark: -1 below a scale of positive ones, or a common 0 with hardly any 1s."""
    if len(levels) < 3 or levels[1] <= 0 or levels[-1] <= 1:
        return False
    if levels[0] != 0 or levels[-1] > 10:
        return bool(levels[0] == -1)
    stars = np.bincount(np.ceil(levels).astype(int), counts)
    return bool(3 * stars[0] >= stars.sum() >= 20 and 4 * stars[1] < stars[0] and 2 * stars[1] < stars[2:].max())
