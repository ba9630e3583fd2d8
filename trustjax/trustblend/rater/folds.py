"""The splits that the network's examples come from: earlier cut-offs if there are times, or else random folds."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, cut_at, held_out

ENOUGH_RATINGS = 300_000  # on Epinions' validation ratings, a third more gained nothing, and a sixth fewer lost
_WHOLE_ITEMS = 0.5  # as a share of the less popular half
_OLDEST_CUT = 0.2  # as a share of the ratings; on Ciao, starting at half lost 0.001 on validation


class SplitGroup(NamedTuple):
    """Splits whose fits can all start from one fit to `common`, since it holds none of their test ratings.

    Each data set is made only when it is needed, to save memory.
    """

    common: Callable[[], Dataset]
    splits: list[Callable[[], Split]]


def random_folds(data: Dataset, folds: int, seed: int) -> list[SplitGroup]:
    """Folds of the pairs, or on large data only as many as are needed.

    With a catalogue, some of the less popular items lie in one fold each, so that there are examples of new items.
    """
    data, rng = data.without_times(), np.random.default_rng(seed)
    fold = rng.permutation(len(data)) % folds
    if data.item_attributes is not None:
        whole = (data.item_counts <= np.median(data.item_counts)) & (rng.random(len(data.items)) < _WHOLE_ITEMS)
        fold = np.where(whole[data.item], rng.integers(folds, size=len(data.items))[data.item], fold)

    def split(numbers: np.ndarray) -> Split:
        return held_out(data, np.isin(fold, numbers))

    def common(numbers: np.ndarray) -> Dataset:
        return split(numbers).train

    return [
        SplitGroup(functools.partial(common, numbers), [functools.partial(split, number) for number in numbers])
        for numbers in _grouped(_needed(data, folds), folds)
    ]


def cut_offs(data: Dataset, folds: int) -> list[SplitGroup]:
    """Cut-offs that lie one fold's worth of ratings apart, the newest first. Each tests the two folds after it."""
    shares = 1 - np.arange(1, 1 + min(_needed(data, folds), int((1 - _OLDEST_CUT) * folds))) / folds
    starts = sorted({data.rated.moment(share) for share in shares}, reverse=True)
    stops = [np.inf, np.inf, *starts]
    return [
        SplitGroup(
            functools.partial(data.before, starts[numbers[-1]]),
            [functools.partial(cut_at, data, starts[number], stops[number]) for number in numbers],
        )
        for numbers in _grouped(len(starts), folds)
    ]


def _needed(data: Dataset, folds: int) -> int:
    return min(folds, len(data), math.ceil(ENOUGH_RATINGS * folds / len(data.rated)))


def _grouped(count: int, folds: int) -> list[np.ndarray]:
    """The numbers of the splits, in groups that leave at least two fifths of the data in common."""
    return np.array_split(np.arange(count), math.ceil(count / (3 * folds // 5)))
