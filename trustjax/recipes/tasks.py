"""The two tasks, ratings and lists. Each owns its hold-out and its score; search and stopping ask the task."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_matrix
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.data.splits import Split, cut_at, random_split
from trustjax.errors import require
from trustjax.serving.scorer import Scorer, ranker_of, rater_of
from trustjax.serving.top import Lists, Shelf
from trustjax.threads import in_chunks
from trustjax.training.search import Trial

VALIDATION_TOP = 20  # the length at which papers compare lists; it is also less noisy than 10
_VALIDATION_USERS = 4096  # settings are compared on the same users, so more would seldom change the choice


class Task(NamedTuple):
    """What a model is learning.

    Attributes:
        metric: The name of its score.
        sign: Turns the score into an error, where lower is better.
        targets: The part of some data that the task predicts.
        score: Scores a fitted model on a split.
        noise: About the share by which two similar models' scores on a split differ by chance.
    """

    metric: str
    sign: int
    targets: Callable[[Dataset], Dataset]
    score: Callable[[Scorer, Split], float]
    noise: Callable[[Split], float]

    def hold_out(self, data: Dataset, seed: int) -> Split:
        """A validation split: the newest events if times set some apart, else random pairs. Both keep all ids."""
        targets = self.targets(data)
        require(len(targets) > 1, "tuning needs at least two ratings or interactions")
        share = float(np.clip(10_000 / len(targets), 0.1, 0.2))
        split = cut_at(data, targets.moment(1 - share)) if targets.timed else None
        if split is None or not len(self.targets(split.test)):
            split = random_split(targets, share, seed=seed)
            if targets is not data:
                split = split._replace(train=data.without(split.test).without_times())
        return split._replace(train=dataclasses.replace(split.train, whole=data))

    def trial(self, settings: dict[str, Any], score: float, curve: np.ndarray | None = None) -> Trial:
        """The record of settings that got `score`."""
        return Trial(settings, {self.metric: float(score)}, self.sign * float(score), curve)


def _rmse(scorer: Scorer, split: Split) -> float:
    rater, test = rater_of(scorer), split.test.rated
    assert rater is not None
    users, items = test.rows_in(split.train)
    rows, positions = np.unique(users, return_inverse=True)
    return float(
        np.sqrt(np.mean((rater.predict(split.train.profiles(rows), positions, items).rating - test.rating) ** 2))
    )


def relevant_items(split: Split) -> tuple[sp.csr_array, np.ndarray]:
    """[test users, training items], true for what a list should hold; and each user's total, unknown items included.

    A pair is relevant if it is liked on the training data's scale, or is a goal without a rating.
    """
    train, test = split.train, split.test
    kinds = {word: train.kinds.get(word, meaning) for word, meaning in test.kinds.items()}
    test = dataclasses.replace(test, declared_scale=train.fixed_scale or test.declared_scale, kinds=kinds)
    liked = test.liked
    relevant = pair_matrix(test.user[liked], test.rows_in(train)[1][liked], (len(test.users), len(train.items)))
    return relevant, np.bincount(test.user[liked], minlength=len(test.users))


def list_scores(lists: np.ndarray, relevant: sp.csr_array, totals: np.ndarray, top: int) -> dict[str, np.ndarray]:
    """Each user's NDCG, precision, recall and hit rate at `top`. An empty list scores 0.

    Args:
        lists: [users, any length] items, padded with `UNKNOWN`.
        relevant, totals: Those users' rows of `relevant_items`. Each has at least one.
        top: N.
    """
    who, place = np.nonzero(lists[:, :top] != UNKNOWN)
    hits = np.zeros((len(lists), top))
    if len(who):
        hits[who, place] = relevant[who, lists[who, place]]
    discounts = 1 / np.log2(np.arange(top) + 2)
    return {
        "ndcg": hits @ discounts / np.cumsum(discounts)[np.minimum(totals, top) - 1],
        "precision": hits.sum(axis=1) / top,
        "recall": hits.sum(axis=1) / totals,
        "hit_rate": hits.max(axis=1),
    }


def validation_users(split: Split, most: int = _VALIDATION_USERS) -> tuple[np.ndarray, sp.csr_array, np.ndarray]:
    """A fixed sample of the users with a relevant item: their training rows, relevant items and totals."""
    relevant, totals = relevant_items(split)
    users = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(totals))[:most])
    return split.train.users.find(split.test.users.names.take(users)), relevant[users], totals[users]


def _ndcg(scorer: Scorer, split: Split) -> float:
    (users, relevant, totals), train = validation_users(split), split.train
    if not len(users):
        return 0.0
    ranker, shelf, lists = ranker_of(scorer), Shelf(len(train.items)), Lists.empty(len(users), VALIDATION_TOP)

    def block(start: int, stop: int) -> None:
        profiles = train.profiles(users[start:stop])
        lists.put(slice(start, stop), ranker.top(profiles, shelf, VALIDATION_TOP, profiles.own.seen))

    in_chunks(block, len(users), 512)
    return float(list_scores(lists.items, relevant, totals, VALIDATION_TOP)["ndcg"].mean())


RATINGS = Task("rmse", 1, lambda data: data.rated, _rmse, lambda split: min(0.01, 0.05 / len(split.test) ** 0.5))
LISTS = Task("ndcg", -1, lambda data: data, _ndcg, lambda split: min(0.02, 0.5 / len(split.test) ** 0.5))
TASKS = {"ratings": RATINGS, "lists": LISTS, "both": RATINGS}
