"""The network's examples: held-out ratings, described by factors and summaries that have never seen them."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, cut_at
from trustjax.models.blend.rater.activity import Activity
from trustjax.models.blend.rater.embeddings import Bases
from trustjax.models.blend.rater.features import Describer, Index
from trustjax.models.blend.rater.inference import State, find_bases, fit_factors
from trustjax.models.blend.rater.levels import Levels
from trustjax.models.blend.rater.recency import Clock
from trustjax.models.blend.rater.summaries import Summariser
from trustjax.models.blend.training import Examples, concatenate
from trustjax.training.run import Run

_ENOUGH_EXAMPLES = 400_000  # on Epinions, more add time and no accuracy
_COLD_SHARE = 0.1  # of the examples, at the least, are of users without ratings
_REFINE = 4


class Targets(NamedTuple):
    """Each example's share in each level, its pair, and whether the user's activity was hidden to make it."""

    shares: np.ndarray
    user: np.ndarray
    item: np.ndarray
    hidden: np.ndarray


class Group(NamedTuple):
    """Splits whose fits all start from one fit to `common`, which holds none of their test ratings."""

    common: Dataset
    splits: Iterator[Split]


@dataclasses.dataclass(frozen=True)
class Fitter:
    """Fits all but the network to some data or to a part of it. The parts share its scale and its bases."""

    whole: Activity
    levels: Levels
    bases: Bases
    timed: bool
    rank: int
    sweeps: int
    seed: int

    @classmethod
    def of(cls, data: Dataset, *, rank: int, sweeps: int, seed: int) -> "Fitter":
        """The fitter for `data`."""
        levels = Levels.of(data.rated.rating)
        whole = Activity.of_everyone(data, levels)
        return cls(whole, levels, find_bases(whole, seed), data.timed and data.rated.timed, rank, sweeps, seed)

    def state(self, part: Dataset) -> State:
        """A start for fits to data that include `part`."""
        activity = Activity.of_everyone(part, self.levels)
        return fit_factors(activity, self.whole, self.bases, rank=self.rank, sweeps=self.sweeps, seed=self.seed)[1]

    def describer(self, activity: Activity, start: State | None = None) -> Describer:
        """The factors and summaries of some activity."""
        sweeps = self.sweeps if start is None else -(-self.sweeps // _REFINE)
        factors, _ = fit_factors(
            activity, self.whole, self.bases, rank=self.rank, sweeps=sweeps, seed=self.seed, start=start
        )
        clock = Clock.of(activity.time) if self.timed and activity.time is not None else None
        return Describer.of(activity, factors, Summariser(self.levels, clock))


def make_examples(data: Dataset, fitter: Fitter, folds: int, like: Examples, run: Run) -> Examples:
    """Examples from earlier cut-offs if the ratings have times, and else from random folds.

    `like` gives the features' names, which a checkpoint does not keep.
    """
    groups = _cut_offs(data, folds) if fitter.timed else _random_folds(data, folds, run.seed)

    def of_split(split: Split, start: functools.partial[State]) -> list[np.ndarray]:
        activity = Activity.of_everyone(split.train, fitter.levels)
        describer = fitter.describer(activity, start())
        index = describer.index(activity)
        test = split.test.rated
        as_they_are = described(describer, index, test.user, test.item, test.rating)
        return jax.tree.leaves(concatenate([as_they_are, _as_if_cold(describer, index, split.train, as_they_are)]))

    parts = [like]
    for group in groups:
        start = functools.cache(functools.partial(fitter.state, group.common))  # not needed if all are checkpointed
        for split in group.splits:
            if split.test.has_ratings:
                arrays = run.remember(functools.partial(of_split, split, start))
                parts.append(jax.tree.unflatten(jax.tree.structure(like), arrays))
    return concatenate(parts)


def described(
    describer: Describer, index: Index, users: np.ndarray, items: np.ndarray, ratings: np.ndarray
) -> Examples:
    """Examples of some ratings."""
    shares = describer.summariser.levels.totals(ratings, np.arange(len(ratings)), len(ratings)).astype(np.float32)
    return Examples(*describer.describe(index, users, items), Targets(shares, users, items, np.zeros(len(users), bool)))


def _as_if_cold(describer: Describer, index: Index, train: Dataset, examples: Examples) -> Examples:
    """Some of the examples again, as if their users had links and nothing else.

    Every new user starts so, yet few or no held-out ratings are of such users, and the network would have to
    extrapolate. The users with the fewest ratings stand in, as the most like them.
    """
    counts = train.rated.user_counts[examples.targets.user]
    cold = np.count_nonzero(counts == 0)
    targets = jax.tree.map(
        lambda array: array[np.argsort(counts, kind="stable")[cold : int(_COLD_SHARE * len(counts))]], examples.targets
    )
    users, rows = np.unique(targets.user, return_inverse=True)
    profiles = train.profiles(users)
    profiles = profiles._replace(pairs=profiles.pairs.select(np.zeros(len(profiles.pairs), bool)))
    features, logits = describer.describe(describer.index_profiles(profiles, index), rows, targets.item)
    return Examples(features, logits, targets._replace(hidden=~targets.hidden))


def _random_folds(data: Dataset, folds: int, seed: int) -> Iterator[Group]:
    """As many folds as give enough examples, in groups that each leave at least half of the data in common."""
    fold = np.random.default_rng(seed).permutation(len(data)) % folds
    needed = min(folds, len(data), -(-_ENOUGH_EXAMPLES * folds // len(data.rated)))
    for numbers in np.array_split(np.arange(needed), -(-needed // (folds // 2))):
        splits = (Split(data.select(fold != number), data.select(fold == number)) for number in numbers)
        yield Group(data.select(~np.isin(fold, numbers)), splits)


def _cut_offs(data: Dataset, folds: int) -> Iterator[Group]:
    """Cut-offs a fold apart in the newer half of the ratings. Each is tested until the next but one."""
    needed = min(folds // 2, 1 + _ENOUGH_EXAMPLES * folds // (2 * len(data.rated)))
    cuts = sorted({data.rated.moment(1 - number / folds) for number in range(1, needed + 1)})
    stops = [*cuts[2:], np.inf, np.inf]
    yield Group(data.before(cuts[0]), (cut_at(data, start, stop) for start, stop in zip(cuts, stops, strict=False)))
