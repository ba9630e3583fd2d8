"""The network's examples: held-out ratings, described by factors and summaries that have never seen them."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.data.splits import Split, cut_at
from trustjax.training.run import Run
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.factors import Factors
from trustjax.trustblend.rater.features import PAIRS_AT_ONCE, Describer, Index
from trustjax.trustblend.rater.inference import Inference, State
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.recency import Clock
from trustjax.trustblend.rater.summaries import Summariser
from trustjax.trustblend.training import Examples, concatenate

_ENOUGH_RATINGS = 300_000  # on Epinions' validation ratings, a third more gained nothing, and a sixth fewer lost
_ENOUGH_COLD = 6000  # examples of users without ratings; they give a level's share to within 0.01
_MOST_COLD = 0.5  # as a share of all examples
_FEWEST_SWEEPS = 6  # of a fit that has a start; 3 cost Epinions' cold users 0.001 on validation
_OLDEST_CUT = 0.2  # as a share of the ratings; on Ciao, starting at half lost 0.001 on validation


class Targets(NamedTuple):
    """Each example's share in each level, its pair, and whether the user's or item's activity was hidden to make it."""

    shares: np.ndarray
    user: np.ndarray
    item: np.ndarray
    hidden: np.ndarray


class Group(NamedTuple):
    """Splits whose fits all start from one fit to `common`, which holds none of their test ratings.

    Each is made only when it is needed, to save memory.
    """

    common: Callable[[], Dataset]
    splits: list[Callable[[], Split]]


class Fitter:
    """Fits all of the rating model but its network, to the data and to the training sides of its splits.

    The splits are at earlier cut-offs if the ratings have times, and else random folds. They come in groups. A fit to
    what a group has in common takes `sweeps`, and each split goes on from there for a few more.
    """

    def __init__(self, data: Dataset, run: Run, *, rank: int, sweeps: int, folds: int) -> None:
        self.levels, self.timed = Levels.of(data.rated.rating), data.timed and data.rated.timed
        self._data, self._sweeps = data, sweeps
        self._inference = Inference(Activity.of_everyone(data, self.levels), rank, run)
        self._groups = _cut_offs(data, folds) if self.timed else _random_folds(data, folds, run.seed)
        self._first_start = self._start(self._groups[0])

    @functools.cached_property
    def describer(self) -> Describer:
        """The fit to all the data. It is made after the splits', so that the two are never in memory together."""
        # The whole data is fitted much as a split is, since the network learns to correct such fits. On validation,
        # a fit from scratch lost 0.0006 on Ciao, and as few sweeps as a split's lost 0.001 on FilmTrust.
        everyone = Activity.of_everyone(self._data, self.levels)
        return self._describer(everyone, self._refine(everyone, self._first_start, self._sweeps // 2))

    def examples(self, run: Run, *, few: bool = False) -> Examples:
        """The examples of all splits, or if `few` will do, of one."""
        groups = [self._groups[0]._replace(splits=self._groups[0].splits[:1])] if few else self._groups
        parts = [run.remember(functools.partial(self._of_group, group)) for group in groups]
        # A checkpoint keeps only the arrays, so the features' names come from describing nothing.
        nothing = self._data.select(np.zeros(len(self._data), bool))
        index = self.describer.index(Activity.of_everyone(nothing, self.levels))
        names = jax.tree.structure(_described(self.describer, index, nothing.user, nothing.item, nothing.rating))
        return concatenate([jax.tree.unflatten(names, arrays) for arrays in parts])

    def examples_of(self, ratings: Dataset) -> Examples:
        """Ratings from outside the data, as the fit to all of it sees them."""
        index = self.describer.index(Activity.of_everyone(self._data, self.levels))
        return _described(self.describer, index, *ratings.rows_in(self._data), ratings.rating)

    def _start(self, group: Group) -> State:
        return self._inference.sweep(Activity.of_everyone(group.common(), self.levels), self._sweeps)[0]

    def _refine(self, activity: Activity, start: State, sweeps: int) -> Factors:
        return self._inference.fit(activity, max(sweeps, _FEWEST_SWEEPS), start)

    def _describer(self, activity: Activity, factors: Factors) -> Describer:
        clock = Clock.of(activity.time) if self.timed and activity.time is not None else None
        return Describer.of(activity, factors, Summariser(self.levels, clock))

    def _of_group(self, group: Group) -> list[np.ndarray]:
        start = self._first_start if group.common is self._groups[0].common else self._start(group)
        parts = []
        with ThreadPoolExecutor(1) as thread:  # NumPy describes one split while JAX fits the next
            for split in (make() for make in group.splits):
                activity = Activity.of_everyone(split.train, self.levels)
                factors = self._refine(activity, start, self._sweeps // 4)
                parts.append(thread.submit(self._of_split, split, activity, factors))
        return jax.tree.leaves(concatenate([examples for part in parts for examples in part.result()]))

    def _of_split(self, split: Split, activity: Activity, factors: Factors) -> list[Examples]:
        describer, test = self._describer(activity, factors), split.test.rated
        index = describer.index(activity)
        examples = _described(describer, index, test.user, test.item, test.rating)
        cold_share = min(_MOST_COLD, _ENOUGH_COLD / min(len(self._data.rated), _ENOUGH_RATINGS))
        return [
            examples,
            _as_if_cold(describer, index, split.train, examples, cold_share),
            _as_if_unknown(describer, index, split.train, examples, cold_share / 5),
        ]


def _described(
    describer: Describer, index: Index, users: np.ndarray, items: np.ndarray, ratings: np.ndarray
) -> Examples:
    """Examples of some ratings."""
    shares = describer.summariser.levels.totals(ratings, np.arange(len(ratings)), len(ratings)).astype(np.float32)
    targets = Targets(shares, users, items, np.zeros(len(users), bool))
    parts = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(users) or 1, PAIRS_AT_ONCE))
    return Examples(*concatenate([describer.describe(index, users[part], items[part]) for part in parts]), targets)


def _as_if_cold(describer: Describer, index: Index, train: Dataset, examples: Examples, share: float) -> Examples:
    """Some of the examples again, as if their users had links and nothing else, to make up a `share` of such.

    Every new user starts so, yet few or no held-out ratings are of such users, and the network would have to
    extrapolate. The users with the fewest ratings stand in, as the most like them, with one example each.
    """
    counts = train.rated.user_counts[examples.targets.user]
    wanted = max(int(share * len(counts)) - np.count_nonzero(counts == 0), 0)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(counts))
    one_each = shuffled[np.unique(examples.targets.user[shuffled], return_index=True)[1]]
    chosen = one_each[np.argsort(counts[one_each], kind="stable")[:wanted]]
    targets, rows = Targets(*(array[chosen] for array in examples.targets)), np.arange(len(chosen))
    profiles = train.profiles(targets.user)
    profiles = profiles._replace(own=profiles.own.select(np.zeros(len(profiles.own), bool)))
    features, logits = describer.describe(describer.index_profiles(profiles, index), rows, targets.item)
    return Examples(features, logits, targets._replace(hidden=~targets.hidden))


def _as_if_unknown(describer: Describer, index: Index, train: Dataset, examples: Examples, share: float) -> Examples:
    """Likewise as if their items were unknown, and every other time their users too. The rarest items stand in."""
    counts = train.rated.item_counts[examples.targets.item]
    wanted = max(int(share * len(counts)) - np.count_nonzero(counts == 0), 0)
    # A little noise in the order keeps the ratings of one rare item from standing for all.
    noisy = counts * np.random.default_rng(0).lognormal(size=len(counts))
    chosen = np.argsort(np.where(counts > 0, noisy, np.inf))[:wanted]
    targets, unknown = Targets(*(array[chosen] for array in examples.targets)), np.full(len(chosen), UNKNOWN)
    features, logits = describer.describe(index, np.where(np.arange(len(chosen)) % 2, UNKNOWN, targets.user), unknown)
    return Examples(features, logits, targets._replace(hidden=~targets.hidden))


def _random_folds(data: Dataset, folds: int, seed: int) -> list[Group]:
    """Each group leaves at least two fifths of the data in common."""
    fold = np.random.default_rng(seed).permutation(len(data)) % folds

    def without(numbers: np.ndarray) -> Dataset:
        return data.select(~np.isin(fold, numbers))

    def split(number: np.ndarray) -> Split:
        return Split(without(number), data.select(fold == number))

    return [
        Group(functools.partial(without, numbers), [functools.partial(split, number) for number in numbers])
        for numbers in _grouped(_needed(data, folds), folds)
    ]


def _cut_offs(data: Dataset, folds: int) -> list[Group]:
    """Cut-offs a fold apart, the newest first. Each is tested until the next but one."""
    shares = 1 - np.arange(1, 1 + min(_needed(data, folds), int((1 - _OLDEST_CUT) * folds))) / folds
    ends = [np.inf, np.inf, *sorted({data.rated.moment(share) for share in shares}, reverse=True)]
    return [
        Group(
            functools.partial(data.before, ends[numbers[-1] + 2]),
            [functools.partial(cut_at, data, ends[number + 2], ends[number]) for number in numbers],
        )
        for numbers in _grouped(len(ends) - 2, folds)
    ]


def _needed(data: Dataset, folds: int) -> int:
    return min(folds, len(data), math.ceil(_ENOUGH_RATINGS * folds / len(data.rated)))


def _grouped(count: int, folds: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), math.ceil(count / (3 * folds // 5)))
