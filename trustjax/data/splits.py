"""Ways to hold out ratings. None depends on the ratings' values or on the order of the input's rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.errors import InputError, require


class Split(NamedTuple):
    """Ratings to learn from, and ratings to score on. If both were cut from one data set, that is `whole`."""

    train: Dataset
    test: Dataset
    whole: Dataset | None = None


def _split(data: Dataset, held_out: np.ndarray) -> Split:
    return Split(data.select(~held_out), data.select(held_out), data)


def each_fold(data: Dataset, folds: int, seed: int) -> Iterator[Split]:
    """Random folds of equal size, made one at a time. There are never more folds than ratings."""
    fold = np.random.default_rng(seed).permutation(len(data)) % folds
    return (_split(data, fold == number) for number in range(min(folds, len(data))))


def k_folds(data: Dataset, folds: int = 5, *, seed: int = 0) -> list[Split]:
    """Splits in which each rating is tested exactly once."""
    require(2 <= folds <= len(data), f"folds must be from 2 to the number of ratings, {len(data)}")
    return list(each_fold(data, folds, seed))


def random_split(data: Dataset, test_share: float = 0.2, *, seed: int = 0) -> Split:
    """Holds out a random share of the ratings, and at least one."""
    require(0 < test_share < 1 and len(data) > 1, "a split needs two ratings and a test share between 0 and 1")
    count = np.clip(round(test_share * len(data)), 1, len(data) - 1)
    return _split(data, np.random.default_rng(seed).permutation(len(data)) < count)


def time_split(data: Dataset, test_share: float = 0.2) -> Split:
    """Holds out the newest ratings. Ratings given at one moment stay together; links are not split."""
    if data.time is None:
        raise InputError("a split by time needs a time column in the ratings; name it with --ratings_columns")
    require(not np.isnan(data.time).any(), f"cannot split by time: {np.isnan(data.time).sum()} ratings have no time")
    moments = np.unique(data.time)
    require(len(moments) > 1, "cannot split by time: all ratings have the same time")
    return _split(data, data.time >= max(np.quantile(data.time, 1 - test_share, method="higher"), moments[1]))


def given_split(train: Dataset, test: Dataset) -> Split:
    """A split from two data sets. A pair that is in both is left out of training."""
    rest = train.without(test)
    require(len(rest), "every training rating is also in the test ratings")
    return Split(rest, test)
