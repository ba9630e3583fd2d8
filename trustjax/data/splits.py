"""Ways to hold out events. None depends on the ratings' values or on the order of the input's rows.

With `repeats`, or data that has them, lists may hold a user's own items, and taking one up again counts as a hit.
"""

import dataclasses
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from trustjax.data.arrays import holds, pair_keys
from trustjax.data.dataset import Dataset, require_data
from trustjax.data.events import GOAL, INTEREST, RATING, Events, meanings_of
from trustjax.data.ids import UNKNOWN, Ids
from trustjax.data.merging import merged
from trustjax.data.readers import check_same_clock
from trustjax.errors import InputError, require, require_count

_TOO_MANY_FOR_CHANCE = 20  # held-out pairs; a few may well all be of newcomers


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Data to learn from, and events to score on. It unpacks as `train, test, cut`.

    Attributes:
        cut: In a split by time, the moment between the two.
        recent: Events that are not trained on. Each is given to its own user as input.
        new: `items` or `users`, if those of the test have no event in training. Such items are ranked among themselves.
    """

    train: Dataset
    test: Dataset
    cut: float | None = None
    recent: Dataset | None = None
    new: str | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.train, self.test, self.cut))

    def _replace(self, **changes: Any) -> "Split":
        return dataclasses.replace(self, **changes)


def is_target(data: Dataset) -> np.ndarray:
    """Whether each pair has a rating or a goal. Mere interests are never scored."""
    return (data.pairs.goals > 0) | ~np.isnan(data.rating)


# Random pairs


def held_out(data: Dataset, chosen: np.ndarray) -> Split:
    """The chosen pairs' ratings and goals are tested. Their interests stay in training, as they came first.

    Pairs held out at random lie in no future, so training sees no times and validates at random too.
    """
    tested = data.per_event(chosen, False) & (meanings_of(data.kinds)[data.events.kind] <= GOAL)
    return Split(data.with_events(~tested).without_times(), data.with_events(tested))


def k_folds(data: Dataset, folds: int = 5, *, seed: int = 0, repeats: bool = False) -> list[Split]:
    """Splits in which each pair with a rating or a goal is tested exactly once."""
    data = _without_later_interests(_checked(data, repeats))
    return [held_out(data, chosen) for chosen in _folds(is_target(data), "ratings or interactions", folds, seed)]


def random_split(data: Dataset, test_share: float = 0.2, *, seed: int = 0, repeats: bool = False) -> Split:
    """Holds out a random share of the pairs with a rating or a goal, and at least one."""
    data = _without_later_interests(_checked(data, repeats))
    require(len(data) > 1, "a split needs two pairs")
    return held_out(data, _share(is_target(data), test_share, seed))


def _without_later_interests(data: Dataset) -> Dataset:
    """A view that follows a buy would give the buy away."""
    if data.events.time is None or "interest" not in data.kinds.values():
        return data
    meaning, time, opens = meanings_of(data.kinds)[data.events.kind], data.events.time, data.events.opens_pair
    first_goal = np.fmin.reduceat(np.where(meaning <= GOAL, time, np.nan), np.flatnonzero(opens))
    return data.with_events(~((meaning == INTEREST) & (time > first_goal[np.cumsum(opens) - 1])))


def _folds(among: np.ndarray, what: str, folds: int, seed: int) -> Iterator[np.ndarray]:
    require_count("folds", folds, 2)
    require(folds <= among.sum(), f"folds must be from 2 to the number of {what}, {among.sum()}")
    places = _shuffled(among, seed)
    return (among & (places % folds == fold) for fold in range(folds))


def _share(among: np.ndarray, share: float, seed: int) -> np.ndarray:
    require(isinstance(share, numbers.Real) and 0 < share < 1, "the test share must be between 0 and 1")
    count = max(1, min(round(share * among.sum()), among.sum() - 1))
    return among & (_shuffled(among, seed) < count)


def _shuffled(among: np.ndarray, seed: int) -> np.ndarray:
    require_count("seed", seed, 0)
    places = np.zeros(len(among), np.int64)
    places[among] = np.random.default_rng(seed).permutation(among.sum())
    return places


# Whole items and whole users


def item_split(data: Dataset, test_share: float = 0.2, *, seed: int = 0, repeats: bool = False) -> Split:
    """Holds out every event of a random share of the items. Training knows them by the catalogue alone."""
    data = _checked(data, repeats)
    return _whole(data, "items", _share(_with_targets(data, "items"), test_share, seed))


def item_splits(data: Dataset, folds: int = 5, *, seed: int = 0, repeats: bool = False) -> list[Split]:
    """As `item_split`, with each item tested exactly once."""
    data = _checked(data, repeats)
    return [_whole(data, "items", chosen) for chosen in _folds(_with_targets(data, "items"), "items", folds, seed)]


def user_split(data: Dataset, test_share: float = 0.2, *, seed: int = 0, repeats: bool = False) -> Split:
    """Holds out every event of a random share of the users. Training knows them by links and attributes alone."""
    data = _checked(data, repeats)
    return _whole(data, "users", _share(_with_targets(data, "users"), test_share, seed))


def user_splits(data: Dataset, folds: int = 5, *, seed: int = 0, repeats: bool = False) -> list[Split]:
    """As `user_split`, with each user tested exactly once."""
    data = _checked(data, repeats)
    return [_whole(data, "users", chosen) for chosen in _folds(_with_targets(data, "users"), "users", folds, seed)]


def _with_targets(data: Dataset, kind: str) -> np.ndarray:
    rows = data.item if kind == "items" else data.user
    found = np.bincount(rows[is_target(data)], minlength=len(getattr(data, kind))) > 0
    require(found.sum() > 1, f"a split by {kind} needs two {kind} with a rating or a goal")
    return found


def _whole(data: Dataset, kind: str, chosen: np.ndarray) -> Split:
    hidden = chosen[data.events.item if kind == "items" else data.events.user]
    # Ids often tell of popularity, so the held-out items are shuffled, and none wins a tie by its id.
    new_items = np.random.default_rng(0).permutation(np.flatnonzero(chosen)) if kind == "items" else None
    train = _as_if_loaded(data.with_events(~hidden).without_times(), new_items)
    return Split(train, data.with_events(hidden), new=kind)


# Time


def cut_at(data: Dataset, start: float, stop: float = np.inf) -> Split:
    """Everything before `start`, and the pairs that are new from then until `stop`. Both sides keep all ids.

    Repeats are merged after the cut, so nothing later changes an earlier rating or count. Unless the data has
    `repeats`, a pair that training could not list is tested only if its first rating comes after the cut.
    """
    time = np.asarray(data.events.time)
    train, test = data.before(start), data.with_events((time >= start) & (time < stop))
    return Split(train, _new_since(train, test), start)


def _new_since(past: Dataset, test: Dataset) -> Dataset:
    known = np.where(np.isnan(test.rating), holds(past.seen, test.item, test.user), test.also_in(past.rated))
    return test.select(~known)


def time_split(data: Dataset, test_share: float = 0.2, *, repeats: bool = False) -> Split:
    """Holds out the newest events, and the links made since. Events at one moment stay together."""
    return time_splits(data, 1, test_share, repeats=repeats)[0]


def time_splits(data: Dataset, folds: int, test_share: float | None = None, *, repeats: bool = False) -> list[Split]:
    """Rolling cut-offs: each split trains on all that is older, and tests on what comes before the next cut-off.

    The tested periods are the newest, and each has `test_share` of the events: by default a fifth, or less if
    they would together take over half. Training knows a later user or item only by its attributes.
    """
    data = _checked(data, repeats)
    require(np.ptp(_times(data)) > 0, "cannot split by time: all rows have the same time")
    require_count("folds", folds, 1)
    share = min(0.2, 0.5 / folds) if test_share is None else test_share
    fits = isinstance(share, numbers.Real) and 0 < folds * share < 1
    require(fits, "the tested periods must hold a share between 0 and 1")
    cuts = [*(data.moment(1 - share * (folds - fold)) for fold in range(folds)), np.inf]
    require(len(set(cuts)) == len(cuts), f"there are too few distinct times for {folds} cut-offs")
    splits = [cut_at(data, *cuts[fold : fold + 2]) for fold in range(folds)]
    require(
        all(is_target(split.test).any() for split in splits),
        "cannot split by time: the newest rows only repeat older pairs, or hold no goal; --repeats counts repeats",
    )
    return [split._replace(train=_as_if_loaded(split.train)) for split in splits]


def last_split(data: Dataset, *, repeats: bool = False) -> Split:
    """Tests each user's last rating or goal, as papers on the next item do. The one before it is `recent`.

    So is any interest or dislike between the two. A user's events at one moment stay together, and a user with fewer
    than three such moments is only trained on. Without `repeats`, only a pair's first goal marks a moment.
    """
    data = _checked(data, repeats)
    time, user, meaning = _times(data), data.events.user, meanings_of(data.kinds)[data.events.kind]
    marks = np.flatnonzero((meaning == RATING) | (meaning == GOAL))
    is_first = np.diff(np.cumsum(data.events.opens_pair)[marks], prepend=0) > 0
    marks = marks[is_first | (data.repeats & (meaning[marks] == GOAL))]

    def latest_before(limits: np.ndarray) -> np.ndarray:
        earlier, found = marks[time[marks] < limits[user[marks]]], np.full(len(data.users), -np.inf)
        np.maximum.at(found, user[earlier], time[earlier])
        return found

    last = latest_before(np.full(len(data.users), np.inf))
    before_last = latest_before(last)
    too_few = latest_before(before_last) == -np.inf
    last[too_few] = before_last[too_few] = np.inf
    past, trained = time < last[user], time < before_last[user]
    test = _new_since(data.with_events(past), data.with_events(time == last[user]))
    require(is_target(test).any(), "cannot split off last events: no user has ratings or goals at three times")
    recent = Dataset(data.users, data.items, data.with_events(past & ~trained).events, kinds=data.kinds)
    return Split(_as_if_loaded(data.with_events(trained)), test, recent=recent)


def _times(data: Dataset) -> np.ndarray:
    if (time := data.events.time) is None:
        raise InputError("this split needs a time column; name it with --ratings_columns or --interactions_columns")
    require(not np.isnan(time).any(), f"cannot split by time: {np.isnan(time).sum()} rows have no time")
    return time


# Two files


def given_split(train: Dataset, test: Dataset, *, repeats: bool = False) -> Split:
    """A split from two data sets. A pair that is tested is left out of training, unless it is a repeat.

    If both have times, a test that follows all training events makes a split by time, and later links are cut. One
    that lies mostly among them is not the future, and training's times are ignored.
    """
    train = _checked(train, repeats)
    test = read_like(train, test)
    if train.timed and test.time is not None:
        check_same_clock(train.time, test.time)
    tested = test.select(is_target(test))
    rest = _before_repeats(train, tested) if train.repeats else train.without(tested)
    require(len(rest), "every training pair is also in the test data")
    if not rest.timed or test.first_time is None:
        return Split(rest, test)
    if (cut := float(test.first_time.min())) > rest.moment(1):
        return Split(rest.before(cut), test, cut)
    return Split(rest.without_times() if np.median(test.first_time) < rest.moment(0.9) else rest, test)


def read_like(train: Dataset, test: Dataset) -> Dataset:
    """Held-out data in which each kind of event means what it does in training. The two must share ids."""
    require_data(test)
    for kind, rows in zip(("user", "item"), test.rows_in(train), strict=True):
        unknown = len(test) >= _TOO_MANY_FOR_CHANCE and (rows == UNKNOWN).all()
        require(not unknown, f"the held-out data shares no {kind} with the training data; do both write ids alike?")
    return dataclasses.replace(test, kinds={word: train.kinds.get(word, own) for word, own in test.kinds.items()})


def _before_repeats(train: Dataset, test: Dataset) -> Dataset:
    """A rating is no repeat. Nor is an event that training has too: one from the pair's first tested time on."""
    rest = train.without(test.rated.select(test.rated.also_in(train.rated)))
    if rest.events.time is None or test.first_time is None:
        return rest
    first_tested = rest.per_event(values_for(rest, test, test.first_time, np.inf), np.inf)
    return rest.with_events(~(rest.events.time >= first_tested))


def values_for(data: Dataset, other: Dataset, values: np.ndarray, default: float) -> np.ndarray:
    """For each pair of `data`, that pair's entry among the `values` of the pairs of `other`, or else `default`."""
    keys, wanted = np.append(pair_keys(other.user, other.item), 2**63 - 1), pair_keys(*data.rows_in(other))
    places = keys.searchsorted(wanted)
    return np.where(keys[places] == wanted, np.append(values, default)[places], default)


def _checked(data: Dataset, repeats: bool) -> Dataset:
    require_data(data)
    return dataclasses.replace(data, repeats=True) if repeats else data


def _as_if_loaded(data: Dataset, new_items: np.ndarray | None = None) -> Dataset:
    """Training data with the ids that its own files would give, in their order: first those with events or links.

    Held-out events would otherwise show in which ids there are, and in which item wins a tie.
    """
    ends = (data.links.truster, data.links.trustee) if data.links else ()
    users = np.bincount(np.concatenate([data.events.user, *ends]), minlength=len(data.users)) > 0
    items = np.bincount(data.events.item, minlength=len(data.items)) > 0
    used = dataclasses.replace(data, item_attributes=None, user_attributes=None).with_only(users, items)
    people, catalogue = data.user_attributes, data.item_attributes
    user_rows = data.users.order[(users if people is None else people.listed)[data.users.order]]
    item_rows = data.items.order[data.known_items[data.items.order]]
    if new_items is not None:
        item_rows = np.append(new_items, np.setdiff1d(item_rows, new_items, assume_unique=True))
    described = Dataset(
        Ids(data.users.names.take(user_rows)),
        Ids(data.items.names.take(item_rows)),
        Events.of([], [], GOAL),
        item_attributes=catalogue and catalogue.take(item_rows),
        user_attributes=people and people.take(user_rows),
    )
    return dataclasses.replace(merged(used, described), declared_scale=data.declared_scale)
