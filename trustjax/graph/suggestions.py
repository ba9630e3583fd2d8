"""Whom a user is likely to trust: a linear score of short paths through links and shared items.

Candidates are the people whom those paths reach, those who trust the user, and the most trusted. A link that would
return one follows other rules than a first link does, and so do a newcomer's links, so each feature has three weights.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import Rows, in_chunks, indices, keep_best, kernel, rows_of, subroutine

# A feature's weight, what is added if the candidate trusts the user, and what is added over 1 + the user's number of
# neighbours. `experiments/follow.py --fit` fitted them on validation links of Ciao, Epinions and FilmTrust together.
WEIGHTS = {
    "trustees' trustees": (1.54, -0.82, -0.34),
    "trustees' trusters": (1.25, -1.19, 0.12),
    "trusters' trustees": (0.75, -0.59, -0.49),
    "common neighbours": (3.22, -2.74, 1.89),
    "shared items": (1.2, -1.27, 2.8),
    "similar users' trustees": (1.71, -1.2, -0.65),
    "trustees": (-0.45, 1.38, 0.11),
    "trusters": (-0.33, 1.26, 1.85),
    "mutual links": (0.23, 0.26, -0.18),
    "one-way trustees": (-0.41, -2.37, 0.1),
    "one-way trusters": (0.23, -0.03, 0.08),
    "few trustees": (-0.91, 1.77, -0.78),
    "few trusters": (1.75, 2.52, 1.8),
    "own trustees": (0.0, 1.6, 0.0),
    "own trusters": (0.0, 1.29, 0.0),
    "own mutual links": (0.0, 0.13, 0.0),
    "own one-way trustees": (0.0, -0.16, 0.0),
    "own one-way trusters": (0.0, 0.77, 0.0),
    "own few trustees": (0.0, 3.4, 0.0),
    "own few trusters": (0.0, 2.79, 0.0),
    "constant": (0.0, 5.21, 0.0),
}

PATHS = 6  # the first features
_FIRST_STEPS, _SECOND_STEPS = 256, 1 << 14  # the most of each kind of path, which bounds the work whatever the hubs
_SIMILAR_USERS = 50
_MOST_TRUSTED = 30  # candidates beyond a list's length, so that a newcomer's list is full


class LinkIndex(NamedTuple):
    """What suggestions need of the data.

    Attributes:
        trustees, trusters, neighbours: Each user's links: from them, to them, and either way.
        takers: Each item's users.
        degrees: [users, 7] the features that depend on the candidate alone.
        most_trusted: The users who have a link or an item, by their number of trusters and then of items.
    """

    trustees: Rows
    trusters: Rows
    neighbours: Rows
    takers: Rows
    degrees: np.ndarray
    most_trusted: np.ndarray


class Candidates(NamedTuple):
    """People whom one user might trust, and their features in the order of `WEIGHTS`.

    Attributes:
        paths, degrees: [candidates, 6] and [candidates, 7] features.
        own: The other features, which are the user's.
        trusts_back, newness: What multiplies a feature's second weight, for each candidate, and its third.
    """

    users: np.ndarray
    paths: np.ndarray
    degrees: np.ndarray
    own: np.ndarray
    trusts_back: np.ndarray
    newness: float

    def features(self, some: np.ndarray) -> np.ndarray:
        """[len(some), features] of some candidates."""
        return np.hstack([self.paths[some], self.degrees[some], np.tile(self.own, (len(some), 1))])

    def best(self, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions and scores of the `count` best, best first. With nothing to go by, the most trusted are."""
        if len(back := np.flatnonzero(self.trusts_back)) or self.paths.any():
            usual, own = weights[:, 0] + self.newness * weights[:, 2], -len(self.own)
            scores = self.paths @ usual[:PATHS] + self.degrees @ usual[PATHS:own] + self.own @ usual[own:]
            scores[back] += self.features(back) @ weights[:, 1]
        else:
            scores = self.degrees[:, list(WEIGHTS).index("trusters") - PATHS].copy()
        best = np.arange(len(scores), dtype=np.int32)
        best = best[: keep_best(scores, best, len(best), count)]
        best = best[np.lexsort((best, -scores[best]))]
        return best, scores[best]


def link_index(data: Dataset) -> LinkIndex:
    """Builds the index, in time linear in the data."""
    order = np.lexsort((-data.user_counts, -np.diff(data.trusters.indptr)))
    neighbours = data.graph.maximum(data.trusters)
    return LinkIndex(
        rows_of(data.graph),
        rows_of(data.trusters),
        rows_of(neighbours),
        rows_of(data.matrix().T),
        _degrees(data.graph, data.trusters, neighbours),
        indices(order[data.active_users[order]]),
    )


def suggest_trustees(index: LinkIndex, profiles: Profiles, count: int) -> tuple[np.ndarray, np.ndarray]:
    """[profiles, count] people, best first, and their scores. A short list ends in `UNKNOWN` with score -inf.

    Nobody is offered themself, or someone whom they already trust or distrust. Scores are logits: they compare the
    candidates of one user.
    """
    shape = len(profiles.rows), count
    people, scores = np.full(shape, UNKNOWN, np.int32), np.full(shape, -np.inf, np.float32)
    weights, finder = np.array(list(WEIGHTS.values()), np.float32), CandidateFinder(index, profiles)

    def block(start: int, stop: int) -> None:
        for position in range(start, stop):
            candidates = finder.find(position, count)
            best, values = candidates.best(weights, count)
            people[position, : len(best)], scores[position, : len(best)] = candidates.users[best], values

    in_chunks(block, len(profiles.rows), 256)
    return people, scores


class CandidateFinder:
    """Finds and describes the candidates of some users."""

    def __init__(self, index: LinkIndex, profiles: Profiles) -> None:
        neighbours = profiles.trustees.maximum(profiles.trusters)
        matrices = profiles.trustees, profiles.trusters, neighbours, profiles.pairs.matrix(), profiles.distrusted
        self._index, self._rows, self._own = index, profiles.rows, tuple(map(rows_of, matrices))
        degrees = _degrees(profiles.trustees, profiles.trusters, neighbours)
        self._features = np.column_stack([degrees, np.ones_like(degrees[:, 0])])
        self._newness = 1 / (1 + np.diff(neighbours.indptr))

    def find(self, position: int, count: int) -> Candidates:
        """The candidates of the profile at `position`: at least `count`, if the data has that many."""
        index, row = self._index, int(self._rows[position])
        users, trusts_back, paths = _paths(index, self._own, position, row, count + _MOST_TRUSTED)
        paths = np.log(1 + 10 * paths)  # ten times, so that one weak path already counts
        degrees, newness = index.degrees.take(users, axis=0), float(self._newness[position])
        return Candidates(users, paths, degrees, self._features[position], trusts_back, newness)


def _degrees(trustees: sp.csr_array, trusters: sp.csr_array, neighbours: sp.csr_array) -> np.ndarray:
    given, received, either = (np.diff(matrix.indptr) for matrix in (trustees, trusters, neighbours))
    counts = given, received, given + received - either, either - received, either - given
    return np.column_stack([*np.log1p(counts), 1 / (1 + given), 1 / (1 + received)]).astype(np.float32)


@kernel
def _paths(
    index: LinkIndex, own: tuple[Rows, ...], position: int, row: int, most_trusted: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidates, whether each trusts the user, and [candidates, PATHS] weighted counts of paths to them."""
    trustees, trusters, neighbours = _row(own[0], position), _row(own[1], position), _row(own[2], position)
    items, distrusted = _row(own[3], position), _row(own[4], position)
    users = len(index.degrees)
    room = min(users, (PATHS + 1) * _SECOND_STEPS + most_trusted) + 1
    # A user's place among the candidates. Place 0 takes the paths to those who must not be suggested.
    places, found, sums = np.full(users, -1, np.int32), np.empty(room, np.int32), np.empty((room, PATHS), np.float32)
    for barred in (trustees[0], distrusted[0]):
        for user in barred:
            if user < users:
                places[user] = 0
    if row != UNKNOWN:
        places[row] = 0
    kinds = (
        (trustees, index.trustees, 0.5),
        (trustees, index.trusters, 0.5),
        (trusters, index.trustees, 0.5),
        (neighbours, index.neighbours, 1.0),
        (items, index.takers, 0.5),
    )
    count = np.int64(1)
    for column, (first, onward, power) in enumerate(kinds):
        count = _follow(first, onward, power, places, found, sums, count, column)
    similar = _similar(index, found[1:count], sums[1:count])
    count = _follow(similar, index.trustees, 0.5, places, found, sums, count, np.int64(len(kinds)))

    known = trusters[0]
    while len(known) and known[-1] >= users:  # they are sorted, and these are newer than the index
        known = known[:-1]
    for user in known[:: len(known) // _SECOND_STEPS + 1]:
        count = _meet(user, places, found, sums, count)
    for user in index.most_trusted:
        most_trusted -= places[user] != 0
        if most_trusted < 0:
            break
        count = _meet(user, places, found, sums, count)
    trusts_back = np.zeros(count, np.bool_)
    for user in known:
        trusts_back[max(places[user], 0)] = True
    return found[1:count], trusts_back[1:], sums[1:count]


@subroutine
def _row(rows: Rows, at: int) -> tuple[np.ndarray, np.ndarray]:
    return rows.columns[rows.starts[at] : rows.starts[at + 1]], rows.values[rows.starts[at] : rows.starts[at + 1]]


@subroutine
def _meet(user: int, places: np.ndarray, found: np.ndarray, sums: np.ndarray, count: int) -> int:
    if places[user] >= 0:
        return count
    places[user], found[count] = count, user
    for column in range(PATHS):
        sums[count, column] = 0
    return count + 1


@subroutine
def _follow(
    first: tuple[np.ndarray, np.ndarray],
    onward: Rows,
    power: float,
    places: np.ndarray,
    found: np.ndarray,
    sums: np.ndarray,
    count: int,
    column: int,
) -> int:
    """Adds the two-step paths to a column of `sums`, each divided by a power of the number that leave its middle.

    Where there are too many steps, evenly spaced ones stand for them.
    """
    middles, weights = first
    steps = range(0, len(middles), len(middles) // _FIRST_STEPS + 1)
    budget, left = _SECOND_STEPS, len(steps)
    for step in steps:
        if middles[step] < len(onward.starts) - 1:
            start, stop = onward.starts[middles[step]], onward.starts[middles[step] + 1]
            weight = weights[step] / (stop - start + 1) ** power
            for entry in range(start, stop, (stop - start) // (budget // left) + 1):
                user = onward.columns[entry]
                if places[user] < 0:
                    count = _meet(user, places, found, sums, count)
                sums[places[user], column] += weight * onward.values[entry]
                budget -= 1
        left -= 1
    return count


@subroutine
def _similar(index: LinkIndex, users: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The candidates with the most paths through links for their number of links, with weights that add up to 10."""
    closeness, best, count = np.empty(len(users), np.float32), np.empty(len(users), np.int32), np.int64(0)
    for at, user in enumerate(users):
        links = index.neighbours.starts[user + 1] - index.neighbours.starts[user]
        closeness[at] = (sums[at, 0] + sums[at, 1] + sums[at, 2] + sums[at, 3]) / np.sqrt(links + 5)
        best[count] = at
        count += closeness[at] > 0
    best, total = best[: keep_best(closeness, best, count, _SIMILAR_USERS)], 0.0
    for kept in best:
        total += closeness[kept]
    weights = np.empty(len(best), np.float32)
    for place, kept in enumerate(best):
        best[place], weights[place] = users[kept], 10 * closeness[kept] / total
    return best, weights
