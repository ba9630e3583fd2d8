"""Whom a user is likely to trust: a linear score of short paths through links and shared items.

Candidates are the people whom those paths reach, those who trust the user, and the most trusted. A link that would
return one follows other rules than a first link does, and so do a newcomer's links, so each feature has three weights.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, compressed, floats, holds, only_entries, pair_matrix
from trustjax.data.dataset import Dataset
from trustjax.data.graphs import Graphs
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.graph import walk
from trustjax.serving.top import Lists, Shelf, best_first, first_unseen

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
_BUDGET = walk.Budget(1 << 14, 1 << 12)
_BY_LINKS, _BY_OTHERS, _SIMILAR_USERS, _MOST_TRUSTED = 200, 50, 50, 30  # candidates from each source


class Candidates(NamedTuple):
    """[profiles, width] people whom each might trust, and their [features, profiles, width] in the order of `WEIGHTS`.

    `trusts_back` multiplies a feature's second weight, and `newness`, for each profile, its third.
    """

    users: np.ndarray
    features: np.ndarray
    trusts_back: np.ndarray
    newness: np.ndarray

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Logits, which compare the candidates of one user. With nothing to go by, the most trusted are best."""
        usual, back, new = np.tensordot(weights.T, self.features, 1)
        scores = usual + back * self.trusts_back + new * self.newness[:, None]
        informed = self.trusts_back.any(axis=1) | self.features[:PATHS].any(axis=(0, 2))
        scores[~informed] = self.features[list(WEIGHTS).index("trusters"), ~informed]
        return np.where(self.users == UNKNOWN, -np.inf, scores)


def suggest_trustees(data: Dataset, profiles: Profiles, count: int) -> Lists:
    """Nobody is offered themself, someone whom they already trust, or someone with whom there is a block."""
    candidates = find_candidates(data, profiles, count)
    return best_first(candidates.users, candidates.scores(floats(list(WEIGHTS.values()))), count)


def find_candidates(data: Dataset, profiles: Profiles, count: int) -> Candidates:
    """At least `count` candidates for each profile, if the data has that many."""
    size, links, own = len(data.users), profiles.links, profiles.own
    itself = pair_matrix(np.arange(len(profiles.rows)), profiles.rows, links.given.shape)
    barred = itself + links.given.astype(bool)
    barred = barred + links.blocked if links.has_blocks else barred
    trustees, trusters, ties = map(walk.weighted, (data.graph, data.trusters, data.graphs.ties))
    paths = [
        _onward(links.trustees, trustees),
        _onward(links.trustees, trusters),
        _onward(links.trusters, trustees),
        _onward(links.ties, ties, power=1),
        _onward(only_entries(own.matrix(), data.connects[own.item]), data.users_of),
    ]

    def best(path: tuple[Rows, walk.Frontier], keep: int) -> np.ndarray:
        return walk.step(*path, size, keep, _BUDGET, barred=barred).nodes

    def counts(paths: list[tuple[Rows, walk.Frontier]], users: np.ndarray) -> list[np.ndarray]:
        return [walk.sums_at(*path, size, users, _BUDGET)[-1] for path in paths]

    near = best(_onward(links.ties, ties, power=0.75), _BY_LINKS)
    closeness = sum(counts(paths[:4], near)) / np.sqrt(_degree(ties, near) + 5)
    similar, weights = best_first(near, closeness, _SIMILAR_USERS)
    weights = 10 * weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    paths.append((trustees, walk.Reached(similar, weights / np.sqrt(_degree(trustees, similar) + 1))))

    back = walk.heaviest(links.trusters, int(np.diff(links.trusters.indptr).max().clip(1, 1024)), barred=barred).nodes
    famous = first_unseen(data.most_trusted, Shelf(size), count + _MOST_TRUSTED, barred)
    users = np.hstack([back, near, *(best(path, _BY_OTHERS) for path in paths[4:]), famous])
    users = walk.distinct(users, size, users.shape[1])
    users = users[:, : (users != UNKNOWN).sum(axis=1).max(initial=1)]
    mine = _degrees(links, np.arange(len(users))[:, None])
    features = [
        *np.log1p(10 * np.array(counts(paths, users))),  # ten times, so that one weak path already counts
        *_degrees(data.graphs, users),
        *mine,
        np.float32(1),
    ]
    newness = 1 / (1 + np.diff(links.ties.indptr))
    return Candidates(users, np.array(np.broadcast_arrays(*features)), holds(links.trusters, users), newness)


def _onward(first: sp.csr_array, graph: Rows, power: float = 0.5) -> tuple[Rows, walk.Frontier]:
    """Paths of two steps, each divided by a power of the number that leave its middle."""
    weights = first.data / (_degree(graph, first.indices) + 1) ** power
    return graph, compressed(weights, first.indices, first.indptr, first.shape[1])


def _degree(graph: Rows | sp.csr_array, nodes: np.ndarray) -> np.ndarray:
    starts = graph.starts if isinstance(graph, Rows) else graph.indptr
    return np.maximum(starts[nodes + 1] - starts[nodes], 0).astype(np.float32)


def _degrees(links: Graphs, users: np.ndarray) -> list[np.ndarray]:
    given, received, either = (_degree(matrix, users) for matrix in (links.trustees, links.trusters, links.ties))
    counts = given, received, given + received - either, either - received, either - given
    return [*np.log1p(counts), 1 / (1 + given), 1 / (1 + received)]
