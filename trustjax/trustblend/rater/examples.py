"""The network's examples: held-out ratings, described by factors and summaries that have never seen them."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.training.run import Run
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.features import PAIRS_AT_ONCE, Describer
from trustjax.trustblend.rater.folds import ENOUGH_RATINGS, SplitGroup, cut_offs, random_folds
from trustjax.trustblend.rater.inference import Inference, State
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.summaries import Summariser
from trustjax.trustblend.training import Examples, concatenate

_ENOUGH_COLD = 6000  # examples of users without ratings; they give a level's share to within 0.01
_MOST_COLD = 0.5  # as a share of all examples
_FEWEST_SWEEPS = 6  # of a fit that has a start; 3 cost Epinions' cold users 0.001 on validation


class HeldOutRatings(NamedTuple):
    """Each example's share in each level, its pair, and whether the user's or item's activity was hidden to make it."""

    shares: np.ndarray
    user: np.ndarray
    item: np.ndarray
    hidden: np.ndarray


class Fitter:
    """Fits all of the rating model but its network, to the data and to the training sides of its splits.

    Splits come in groups. One fit to what a group has in common takes `sweeps`, and each split adds a few more.
    """

    def __init__(self, data: Dataset, run: Run, *, rank: int, sweeps: int, folds: int) -> None:
        self.levels, self.timed = Levels.of(data.rated.rating), data.timed and data.rated.timed
        self._whole, self._sweeps = data, sweeps
        self._data = data = _without_idle_items(data)
        self._inference = Inference(Activity.of_everyone(data, self.levels), rank, run)
        self._groups = cut_offs(data, folds) if self.timed else random_folds(data, folds, run.seed)
        self._first_start = self._start(self._groups[0])

    @functools.cached_property
    def describer(self) -> Describer:
        """The fit to all the data. It is made after the splits', so that the two are never in memory together."""
        # The whole data is fitted much as a split is, since the network learns to correct such fits. On validation,
        # a fit from scratch lost 0.0006 on Ciao, and as few sweeps as a split's lost 0.001 on FilmTrust.
        describer = self._fit(self._data, self._first_start, self._sweeps // 2)
        return describer if self._data is self._whole else describer.updated(self._whole, np.zeros(0, np.int32))

    def examples(self, run: Run, *, few: bool = False) -> Examples:
        """The examples of all splits, or if `few` will do, of one."""
        groups = [self._groups[0]._replace(splits=self._groups[0].splits[:1])] if few else self._groups
        parts = [run.remember(functools.partial(self._of_group, group)) for group in groups]
        # A checkpoint keeps only the arrays, so the features' names come from describing no pair.
        nobody = np.zeros(0, np.int32)
        names = jax.tree.structure(_described(self.describer, nobody, nobody, np.zeros(0)))
        return concatenate([jax.tree.unflatten(names, arrays) for arrays in parts])

    def examples_of(self, ratings: Dataset) -> Examples:
        """Ratings from outside the data, as the fit to all of it sees them."""
        return _described(self.describer, *ratings.rows_in(self._whole), ratings.rating)

    def _start(self, group: SplitGroup) -> State:
        return self._inference.sweep(Activity.of_everyone(group.common(), self.levels), self._sweeps)[0]

    def _fit(self, data: Dataset, start: State, sweeps: int) -> Describer:
        posterior = self._inference.fit(Activity.of_everyone(data, self.levels), max(sweeps, _FEWEST_SWEEPS), start)
        return Describer(data, posterior, Summariser(self.levels, self.timed))

    def _of_group(self, group: SplitGroup) -> list[np.ndarray]:
        start = self._first_start if group.common is self._groups[0].common else self._start(group)
        parts = []
        with ThreadPoolExecutor(1) as thread:  # NumPy describes one split while JAX fits the next
            for train, test, _ in (make() for make in group.splits):
                parts.append(thread.submit(self._of_split, self._fit(train, start, self._sweeps // 4), test.rated))
        return jax.tree.leaves(concatenate([examples for part in parts for examples in part.result()]))

    def _of_split(self, describer: Describer, test: Dataset) -> list[Examples]:
        examples = _described(describer, test.user, test.item, test.rating)
        share = min(_MOST_COLD, _ENOUGH_COLD / min(len(self._data.rated), ENOUGH_RATINGS))
        return [
            examples,
            _as_if_cold(describer, examples.targets, share),
            _as_if_unknown(describer, examples.targets, share / 5),
        ]


def _without_idle_items(data: Dataset) -> Dataset:
    """Nothing is learned from a catalogue's items that have no events, and they may be most of it."""
    used = np.bincount(data.events.item, minlength=len(data.items)) > 0
    return data if data.item_attributes is None or used.all() else data.with_only(np.ones(len(data.users), bool), used)


def _described(describer: Describer, users: np.ndarray, items: np.ndarray, ratings: np.ndarray) -> Examples:
    """Examples of some ratings."""
    shares = describer.summariser.levels.totals(ratings, np.arange(len(ratings)), len(ratings)).astype(np.float32)
    parts = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(users) or 1, PAIRS_AT_ONCE))
    described = [describer.describe(describer.everyone, users[part], items[part]) for part in parts]
    return Examples(*concatenate(described), HeldOutRatings(shares, users, items, np.zeros(len(users), bool)))


def _as_if_cold(describer: Describer, ratings: HeldOutRatings, share: float) -> Examples:
    """Some of the ratings again, as if their users had no events, until such examples make up a `share`.

    Every new user starts so, yet few held-out ratings are of such users, and the network would have to extrapolate.
    The users with the fewest ratings are most like new ones, so they give one example each.
    """
    counts = describer.data.rated.user_counts[ratings.user]
    wanted = max(int(share * len(counts)) - np.count_nonzero(counts == 0), 0)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(counts))
    one_each = shuffled[np.unique(ratings.user[shuffled], return_index=True)[1]]
    chosen = _hidden(ratings, one_each[np.argsort(counts[one_each], kind="stable")[:wanted]])
    profiles = describer.data.profiles(chosen.user)
    profiles = profiles._replace(own=profiles.own.with_events(np.zeros(len(profiles.own.events.user), bool)))
    return Examples(*describer.describe(describer.solved(profiles), np.arange(len(chosen.user)), chosen.item), chosen)


def _as_if_unknown(describer: Describer, ratings: HeldOutRatings, share: float) -> Examples:
    """Likewise for the rarest items, as if they were unknown. In every second example the user is unknown too."""
    counts = describer.data.rated.item_counts[ratings.item]
    wanted = max(int(share * len(counts)) - np.count_nonzero(counts == 0), 0)
    # A little noise in the order keeps the ratings of one rare item from standing for all.
    noisy = counts * np.random.default_rng(0).lognormal(size=len(counts))
    chosen = _hidden(ratings, np.argsort(np.where(counts > 0, noisy, np.inf))[:wanted])
    users = np.where(np.arange(len(chosen.user)) % 2, UNKNOWN, chosen.user)
    return Examples(*describer.describe(describer.everyone, users, np.full(len(users), UNKNOWN)), chosen)


def _hidden(ratings: HeldOutRatings, rows: np.ndarray) -> HeldOutRatings:
    return HeldOutRatings(ratings.shares[rows], ratings.user[rows], ratings.item[rows], np.ones(len(rows), bool))
