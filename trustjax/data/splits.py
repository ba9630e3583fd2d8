"""Ways to hold out pairs. None depends on the ratings' values or on the order of the input's rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trustjax.data.arrays import holds
from trustjax.data.dataset import Dataset
from trustjax.data.events import GOAL, meanings_of
from trustjax.data.ids import UNKNOWN
from trustjax.data.readers import check_same_clock
from trustjax.errors import InputError, require

_TOO_MANY_FOR_CHANCE = 20  # held-out pairs; a few may well all be of newcomers


class Split(NamedTuple):
    """Data to learn from, and pairs to score on. In a split by time, `cut` is the moment between them."""

    train: Dataset
    test: Dataset
    cut: float | None = None


def held_out(data: Dataset, chosen: np.ndarray) -> Split:
    """The chosen pairs' ratings and goals are tested. Their interests stay in training, as they came first.

    Pairs held out at random lie in no future, so training sees no times and validates at random too.
    """
    tested = data.per_event(chosen, False) & (meanings_of(data.kinds)[data.events.kind] <= GOAL)
    return Split(data.with_events(~tested).without_times(), data.with_events(tested))


def each_fold(data: Dataset, folds: int, seed: int) -> Iterator[Split]:
    """Random folds of equal size, made one at a time. There are never more folds than pairs."""
    fold = np.random.default_rng(seed).permutation(len(data)) % folds
    return (held_out(data, fold == number) for number in range(min(folds, len(data))))


def k_folds(data: Dataset, folds: int = 5, *, seed: int = 0) -> list[Split]:
    """Splits in which each pair is tested exactly once."""
    require(2 <= folds <= len(data), f"folds must be from 2 to the number of ratings or interactions, {len(data)}")
    return list(each_fold(data, folds, seed))


def random_split(data: Dataset, test_share: float = 0.2, *, seed: int = 0) -> Split:
    """Holds out a random share of the pairs, and at least one."""
    require(0 < test_share < 1 and len(data) > 1, "a split needs two pairs and a test share between 0 and 1")
    count = np.clip(round(test_share * len(data)), 1, len(data) - 1)
    return held_out(data, np.random.default_rng(seed).permutation(len(data)) < count)


def cut_at(data: Dataset, start: float, stop: float = np.inf) -> Split:
    """Everything before `start`, and the pairs that are new from then until `stop`. Both sides keep all ids.

    Repeats are merged after the cut, so nothing later changes an earlier rating or count. Unless the data has
    `repeats`, a pair that training could not list is tested only if its first rating comes after the cut.
    """
    time = np.asarray(data.events.time)
    train, test = data.before(start), data.with_events((time >= start) & (time < stop))
    known = np.where(np.isnan(test.rating), holds(train.seen, test.item, test.user), test.also_in(train.rated))
    return Split(train, test.select(~known), start)


def time_split(data: Dataset, test_share: float = 0.2) -> Split:
    """Holds out the newest events, and the links made since. Events at one moment stay together."""
    return time_splits(data, 1, test_share)[0]


def time_splits(data: Dataset, folds: int, test_share: float | None = None) -> list[Split]:
    """Rolling cut-offs: each split trains on all that is older, and tests on what comes before the next cut-off.

    The tested periods are the newest, and each has `test_share` of the events: by default a fifth, or less if
    they would together take over half. Training does not know the users and items that appear after its cut.
    """
    time = data.events.time
    if time is None:
        raise InputError(
            "a split by time needs a time column; name it with --ratings_columns or --interactions_columns"
        )
    require(not np.isnan(time).any(), f"cannot split by time: {np.isnan(time).sum()} rows have no time")
    require(np.ptp(time) > 0, "cannot split by time: all rows have the same time")
    share = min(0.2, 0.5 / max(folds, 1)) if test_share is None else test_share
    require(folds >= 1 and 0 < folds * share < 1, "the tested periods must hold a share between 0 and 1")
    cuts = [*(data.moment(1 - share * (folds - fold)) for fold in range(folds)), np.inf]
    require(len(set(cuts)) == len(cuts), f"there are too few distinct times for {folds} cut-offs")
    splits = [cut_at(data, *cuts[fold : fold + 2]) for fold in range(folds)]
    require(all(len(split.test) for split in splits), "cannot split by time: the newest rows only repeat older pairs")
    return [split._replace(train=_with_only_used_ids(split.train)) for split in splits]


def _with_only_used_ids(data: Dataset) -> Dataset:
    ends = (data.links.truster, data.links.trustee) if data.links else ()
    users = np.bincount(np.concatenate([data.events.user, *ends]), minlength=len(data.users))
    described = data.user_attributes is not None and data.user_attributes.listed
    return data.with_only((users > 0) | described, data.known_items)


def given_split(train: Dataset, test: Dataset) -> Split:
    """A split from two data sets. A pair that is in both is left out of training.

    If both have times, a test that follows all training events makes a split by time, and later links are cut. One
    that lies mostly among them is not the future, and training's times are ignored.
    """
    for kind, rows in zip(("user", "item"), test.rows_in(train), strict=True):
        unknown = len(test) >= _TOO_MANY_FOR_CHANCE and (rows == UNKNOWN).all()
        require(not unknown, f"the held-out data shares no {kind} with the training data; do both write ids alike?")
    rest = train if train.repeats else train.without(test)
    require(len(rest), "every training pair is also in the test data")
    if not rest.timed or test.first_time is None:
        return Split(rest, test)
    check_same_clock(rest.time, test.time)
    if (cut := float(test.first_time.min())) > rest.moment(1):
        return Split(rest.before(cut), test, cut)
    return Split(rest.without_times() if np.median(test.first_time) < rest.moment(0.9) else rest, test)
