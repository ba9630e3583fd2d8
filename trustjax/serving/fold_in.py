"""Solving for one user's vector with the items held fixed, for any factor model.

The solvers know nothing of the loss that trained the tables. They learn, from a sample of the training users, how a
profile maps to a fitted vector. A known user keeps their own vector, moved by as much as their new rows move that map.
The vector of an item with few users is little more than those users' own, so it counts as zero here.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.serving.placement import Array

_PENALTIES = 2.0 ** np.arange(-9, 12, 3)  # wide enough for targets in [0, 1] and for factors that barely train


def _sample(data: Dataset, size: int) -> Profiles:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.active_users))[:size]
    return data.profiles(np.sort(rows).astype(np.int32))


def _shared(own: Dataset, data: Dataset) -> sp.csr_array:
    return only_entries(own.matrix(), data.connects[own.item])


def _pooled(matrix: sp.csr_array, table: np.ndarray, power: float = 1.0) -> np.ndarray:
    """For each row, the sum of its columns' vectors over their number to some power."""
    return matrix @ table / np.float32(np.maximum(np.diff(matrix.indptr), 1)[:, None] ** power)


def _least_squares(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    gram = (inputs.T @ inputs).astype(np.float64)
    ridge = 1e-3 * np.diag(np.diag(gram)) + 1e-12 * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, inputs.T @ targets).astype(np.float32)


class VectorSolver:
    """For lists: a user's vector as a linear map of their items' and their neighbours' vectors."""

    def __init__(self, user: np.ndarray, item: np.ndarray, data: Dataset) -> None:
        self._user, self._item, self._data = user, item * data.connects[:, None], data
        sample = _sample(data, 20_000)
        self._map = _least_squares(self._features(sample), user[sample.rows])

    def _features(self, profiles: Profiles) -> np.ndarray:
        pairs = profiles.own
        rarity = (self._data.item_counts[pairs.item] + 1).astype(np.float32) ** -0.5
        items = [_pooled(pairs.matrix(weights), self._item, 0.5) for weights in (None, rarity)]
        return np.hstack([*items, _pooled(profiles.links.trustees + profiles.links.trusters, self._user, 0.5)])

    def __call__(self, profiles: Profiles) -> np.ndarray:
        now, before = self._features(profiles), self._features(self._data.profiles(profiles.rows))
        return (take_known(self._user, profiles.rows) + (now - before) @ self._map) * now.any(axis=1, keepdims=True)


def rating_from(dot: Array, intercept: Array, spread: Array, logistic: bool) -> Array:
    """Every factor model's rating, from the dot product of its two vectors. The arrays are NumPy's or JAX's."""
    return intercept + spread * ((1 + dot.__array_namespace__().tanh(dot / 2)) / 2 if logistic else dot)


class RatingRule(NamedTuple):
    """r̂_ui = `rating_from`(user_u · item_i, user_bias_u + intercept_i, spread, logistic)."""

    user: np.ndarray
    item: np.ndarray
    user_bias: np.ndarray | None
    intercept: np.ndarray
    spread: float
    logistic: bool = False


class RatingSolver:
    """For ratings: ridge regression on a user's ratings, around what their neighbours and items suggest."""

    def __init__(self, rule: RatingRule, data: Dataset) -> None:
        self._rule, self._data = rule._replace(item=rule.item * data.connects[:, None]), data
        self._mean = rule.user[data.active_users].mean(axis=0)
        self._centred = rule.user - self._mean
        # Sums over the users who have each item, and over those who trust each user.
        self._by_item, self._by_trustee = data.matrix().T @ self._centred, data.trusters @ self._centred
        self._truster_counts = np.diff(data.trusters.indptr)
        sample = _sample(data, 5000)
        hints = self._hints(sample)
        self._mixture = _least_squares(hints.reshape(-1, hints.shape[2]), rule.user[sample.rows].ravel())
        self._penalties = self._best_penalties(_sample(data, 400))

    def _best_penalties(self, sample: Profiles) -> dict[str, float]:
        """The penalties on the factors and on the bias under which solving comes nearest to the trained rows."""
        rule, fitted, best = self._rule, self._fitted(sample.rows), {"factors": 4.0, "bias": 4.0}
        scale = np.append((rule.item[self._data.item[:: 1 + len(self._data) // 10_000]] ** 2).mean(axis=0), 1)

        def distance(penalties: dict[str, float]) -> float:
            return float(np.sum(scale * (self._solve(sample, **penalties) - fitted) ** 2))

        used = {"factors": rule.user.size > 0, "bias": rule.user_bias is not None}
        for name in filter(used.get, ("bias", "factors", "bias")):
            # The distance has one valley, so a coarse pass and a fine one find it.
            best = min((best | {name: value} for value in _PENALTIES), key=distance)
            best = min((best | {name: best[name] * step} for step in 2 ** np.arange(-1.5, 2, 0.5)), key=distance)
        return best

    def _fitted(self, rows: np.ndarray) -> np.ndarray:
        """The trained vectors, with the bias in units of `spread` as a last column."""
        rule = self._rule
        bias = np.zeros(len(rows)) if rule.user_bias is None else take_known(rule.user_bias, rows) / rule.spread
        return np.column_stack([take_known(rule.user, rows), bias])

    def _hints(self, profiles: Profiles) -> np.ndarray:
        """[profiles, rank, 5]: mean vectors of all, of linked users, and of those with the same items or trustees."""
        data, user, own = self._data, self._centred, take_known(self._centred, profiles.rows)
        known = data.profiles(profiles.rows)

        def others(now: sp.csr_array, before: sp.csr_array, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
            weights = sp.csr_array((1 / np.float32(counts[now.indices] + 2), now.indices, now.indptr), now.shape)
            itself = weights.multiply(before.astype(bool)).sum(axis=1)[:, None] * own
            return (weights @ sums - itself) / (np.diff(now.indptr)[:, None] + 1)

        hints = (
            np.broadcast_to(self._mean, own.shape),
            *(_pooled(links, user) for links in (profiles.links.trustees, profiles.links.trusters)),
            others(_shared(profiles.own, data), known.own.matrix(), self._by_item, data.item_counts),
            others(profiles.links.trustees, known.links.trustees, self._by_trustee, self._truster_counts),
        )
        return np.stack(hints, axis=2, dtype=np.float32)

    def _solve(self, profiles: Profiles, factors: float, bias: float) -> np.ndarray:
        rule, rated = self._rule, profiles.own.rated
        prior = np.column_stack([self._hints(profiles) @ self._mixture, np.zeros(len(profiles.rows))])
        inputs = np.column_stack([rule.item[rated.item], np.full(len(rated), rule.user_bias is not None)])
        targets = (rated.rating - rule.intercept[rated.item]) / rule.spread
        solved, bounds = prior.copy(), np.append(0, np.cumsum(rated.user_counts))
        for row in np.flatnonzero(rated.user_counts):
            x, y = inputs[bounds[row] : bounds[row + 1]], targets[bounds[row] : bounds[row + 1]]
            # The models' own penalties grow with the root of the count, from about 5 times their slope.
            penalty = np.append(np.full(rule.item.shape[1], factors * (1 + len(y) ** 0.5 / 5)), bias)
            for _ in range(3 if rule.logistic else 1):  # Gauss-Newton, which is exact at once for the identity
                value = rating_from(x @ solved[row], 0, 1, rule.logistic)
                slopes = x * (value * (1 - value))[:, None] if rule.logistic else x
                gradient = slopes.T @ (y - value) - penalty * (solved[row] - prior[row])
                solved[row] += np.linalg.solve(slopes.T @ slopes + np.diag(penalty), gradient)
        return solved

    def __call__(self, profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
        """Each profile's vector and bias."""
        before = self._data.profiles(profiles.rows)
        had_ratings = before.own.rated.user_counts > 0
        own = (self._fitted(profiles.rows) - self._solve(before, **self._penalties)) * had_ratings[:, None]
        solved = self._solve(profiles, **self._penalties) + own
        return solved[:, :-1].astype(np.float32), self._rule.spread * solved[:, -1]
