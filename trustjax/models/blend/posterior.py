"""Bayesian factors by variational inference, with priors that know who rated what and who trusts whom.

A standardised rating is a_u + b_i + p_u·q_i plus noise of precision τ w_u w_i. Each row (p_u, a_u) or (q_i, b_i)
has a Gaussian posterior. Its prior mean is a regression on the row's features, and the regression, the biases'
prior variance and the noise levels are all estimated, so there is nothing to tune.

Every table has one more row than the data, for an unknown user or item, which `UNKNOWN` (-1) selects.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.graph.rows import Rows, in_chunks, kernel, rows_of, with_values

_EMBEDDING = 16
_NOISE_PRIOR = 25.0  # a row's noise level starts as if it had this many average ratings
_RIDGE = 60
_FACTOR_VARIANCE = 0.11  # fixed, because estimating it switches off factors that still help
_REGRESSION_ROWS = 20_000


@dataclasses.dataclass(frozen=True)
class Side:
    """The posterior of all users or of all items. In each row the bias comes last.

    Attributes:
        mean, covariance: The Gaussian posterior.
        noise: The row's factor w on the noise precision.
        alone: The mean that the row's own ratings would give under a prior mean of zero. Others learn from this
            and not from `mean`, or a rumour would go round the trust graph and confirm itself.
        certainty: For each dimension, the share of the prior variance that the row's ratings removed.
        taste: A unit vector that places the row by who rated what.
    """

    mean: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray
    alone: np.ndarray
    certainty: np.ndarray
    taste: np.ndarray


@dataclasses.dataclass(frozen=True)
class Posterior:
    """Both sides, and what it takes to place a new user.

    Attributes:
        users, items: The posteriors.
        circle: A unit vector that places each user in the trust graph.
        taste_basis, circle_basis: Project rated items to `taste`, and linked users to `circle`.
        regression, variance: The users' prior.
        precision: τ.
        offset, stretch: Standardise ratings.
    """

    users: Side
    items: Side
    circle: np.ndarray
    taste_basis: np.ndarray
    circle_basis: np.ndarray
    regression: np.ndarray
    variance: np.ndarray
    precision: float
    offset: float
    stretch: float

    def moments(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair, the standardised mean, its variance, and the variance of the noise around it."""
        mean, variance = np.zeros((2, len(users)), np.float32)
        sides = self.users.mean, self.users.covariance, self.items.mean, self.items.covariance
        _moments(*sides, np.int64(users) % len(self.users.mean), np.int64(items) % len(self.items.mean), mean, variance)
        return mean, variance, 1 / (self.precision * self.users.noise[users] * self.items.noise[items])

    def fold_in(self, data: Dataset, changed: np.ndarray) -> "Posterior":
        """Adds rows for the new users and items of `data`, and infers the `changed` users again. Items stay fixed."""
        users, items = (
            Side(**{name: grown(table, count) for name, table in vars(side).items()})
            for side, count in zip((self.users, self.items), data.shape, strict=True)
        )
        taste_basis, circle_basis = grown(self.taste_basis, len(data.items)), grown(self.circle_basis, len(data.users))
        circle = grown(self.circle, len(data.users))
        ratings, ties = padded(data.matrix((data.rating - self.offset) / self.stretch))[changed], ties_of(data)[changed]
        users.taste[changed], circle[changed] = _unit(with_values(ratings, 1) @ taste_basis), _unit(ties @ circle_basis)
        for _ in range(3):  # noise levels settle, and new users who trust each other learn from each other
            features = np.hstack(
                [_features(ratings, users.taste[changed], ties, circle[changed]), _hearsay(ties, users)]
            )
            noise, prior = users.noise[changed], features @ self.regression
            side, _ = _infer(rows_of(ratings), items, prior, self.variance, self.precision, noise, users.taste[changed])
            for name, table in vars(side).items():
                getattr(users, name)[changed] = table
        bases = {"taste_basis": taste_basis, "circle_basis": circle_basis}
        return dataclasses.replace(self, users=users, items=items, circle=circle, **bases)


class Circles(NamedTuple):
    """What the trust graph alone says, which all folds share: links in both directions, and their embedding."""

    ties: sp.csr_array
    basis: np.ndarray
    places: np.ndarray


def find_circles(data: Dataset, seed: int) -> Circles:
    """Embeds the trust graph."""
    ties = ties_of(data)
    basis = _spectral_basis(ties, seed) if ties.nnz else np.zeros((ties.shape[0], 0), np.float32)
    return Circles(ties, basis, _unit(ties @ basis))


def fit_posterior(data: Dataset, circles: Circles, *, rank: int, sweeps: int, seed: int) -> Posterior:
    """Alternates exact updates of the users and of the items, re-estimating the priors after each."""
    offset, stretch = float(data.rating.mean()), data.spread
    by_user = padded(data.matrix(np.float32((data.rating - offset) / stretch)))
    by_item = by_user.T.tocsr()
    taste_basis = _spectral_basis(with_values(by_user, 1), seed)
    user_taste = _unit(with_values(by_user, 1) @ taste_basis)
    item_taste = _unit(
        with_values(by_item, 1) @ (user_taste / np.sqrt(1 + np.diff(by_user.indptr), dtype=np.float32)[:, None])
    )
    user_features = _features(by_user, user_taste, circles.ties, circles.places)
    item_features = _features(by_item, item_taste)
    user_rows, item_rows = rows_of(by_user), rows_of(by_item)

    users, items = _first_side(user_taste, rank), _first_side(item_taste, rank)
    user_prior, item_prior = _Prior(user_features.shape[1] + rank + 1, rank), _Prior(item_features.shape[1], rank)
    # The leading directions of the ratings start the factors off; from zero they would never move.
    residuals = _without_row_means(_without_row_means(by_item).T.tocsr())
    start = _spectral_basis(residuals, seed, rank)
    items.mean[:, :rank] = 0.4 * start / (np.sqrt(np.mean(start[by_user.indices] ** 2, axis=0)) + 1e-9)
    precision = 1.5
    for sweep in range(sweeps):
        features = np.hstack([user_features, _hearsay(circles.ties, users)])
        users, _ = user_prior.step(user_rows, features, users, items, precision, learn=1 < sweep < sweeps - 1)
        items, error = item_prior.step(item_rows, item_features, items, users, precision, learn=1 < sweep < sweeps - 1)
        precision = (len(data) + _NOISE_PRIOR) / (error + _NOISE_PRIOR)
    regression, variance = user_prior.regression, user_prior.variance
    return Posterior(
        users, items, circles.places, taste_basis, circles.basis, regression, variance, precision, offset, stretch
    )


class _Prior:
    """One side's prior: N(features @ regression, diag(variance))."""

    def __init__(self, features: int, rank: int) -> None:
        self.regression = np.zeros((features, rank + 1), np.float32)
        self.variance = np.full(rank + 1, _FACTOR_VARIANCE, np.float32)

    def step(
        self, ratings: Rows, features: np.ndarray, own: Side, other: Side, precision: float, *, learn: bool
    ) -> tuple[Side, float]:
        """Infers the side, then moves the prior toward the marginal likelihood's maximum."""
        expected = features @ self.regression
        side, error = _infer(ratings, other, expected, self.variance, precision, own.noise, own.taste)
        if learn:
            # Newton's step and MacKay's update: both weigh a row by its certainty, where EM would crawl.
            surprise = side.mean - expected
            stride = -(-len(features) // _REGRESSION_ROWS)
            sample, slopes = features[::stride], features.T @ surprise - _RIDGE * self.regression
            for column, certainty in enumerate(side.certainty[::stride].T):
                curvature = stride * (sample.T * certainty) @ sample + _RIDGE * np.eye(features.shape[1])
                self.regression[:, column] += 0.5 * np.linalg.solve(curvature, slopes[:, column])
            self.variance[-1] = (surprise[:, -1] @ surprise[:, -1] + 0.1) / (side.certainty[:, -1].sum() + 2)
        return side, error


def padded(matrix: sp.csr_array) -> sp.csr_array:
    """The matrix with one more row and column, both empty."""
    starts = np.append(matrix.indptr, matrix.indptr[-1])
    return sp.csr_array(
        (np.float32(matrix.data), matrix.indices, starts), shape=tuple(size + 1 for size in matrix.shape)
    )


def grown(table: np.ndarray, count: int) -> np.ndarray:
    """A copy with `count` rows and the unknown row, in which new rows start out as unknown."""
    return table[np.minimum(np.arange(count + 1), len(table) - 1)]


def ties_of(data: Dataset) -> sp.csr_array:
    """The links in both directions."""
    return padded(sp.csr_array(data.links + data.links.T))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.float32(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))


def _without_row_means(matrix: sp.csr_array) -> sp.csr_array:
    counts = np.diff(matrix.indptr)
    return with_values(matrix, matrix.data - np.repeat(matrix.sum(axis=1) / (counts + 3), counts))


def _spectral_basis(matrix: sp.csr_array, seed: int, width: int = _EMBEDDING) -> np.ndarray:
    """Leading right singular vectors after scaling by degree, found by subspace iteration.

    Degrees are raised by ten times their mean, or tiny closed groups would take all the leading vectors.
    """
    counts = np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=matrix.shape[1])
    left, right = (
        np.float32(count + 10 * matrix.nnz / max(1, np.count_nonzero(count)))[:, None] ** -0.5 for count in counts
    )
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width + 8), np.float32)
    for _ in range(5):
        basis = right * (matrix.T @ (left**2 * (matrix @ (right * basis))))
        strengths, axes = scipy.linalg.eigh(np.float64(basis.T @ basis))
        basis = basis @ np.float32(axes * np.where(strengths > 1e-6 * strengths[-1], strengths, np.inf) ** -0.5)
    return right * basis[:, : -width - 1 : -1]


def _features(
    ratings: sp.csr_array, taste: np.ndarray, ties: sp.csr_array | None = None, circle: np.ndarray | None = None
) -> np.ndarray:
    columns = [np.full(len(taste), 3), np.log1p(np.diff(ratings.indptr)) - 2, 2 * taste]
    if ties is not None:
        columns += [np.log1p(np.diff(ties.indptr)) / 2, 2 * circle]
    return np.column_stack(columns).astype(np.float32)


def _hearsay(ties: sp.csr_array, users: Side) -> np.ndarray:
    """What linked users' own ratings say about them, averaged by certainty."""
    return 3 * (ties @ users.alone) / (ties @ users.certainty + 1)


def _first_side(taste: np.ndarray, rank: int) -> Side:
    mean, alone, certainty = np.zeros((3, len(taste), rank + 1), np.float32)
    return Side(
        mean,
        np.zeros((len(taste), rank + 1, rank + 1), np.float32),
        np.ones(len(taste), np.float32),
        alone,
        certainty,
        taste,
    )


def _infer(
    ratings: Rows,
    other: Side,
    expected: np.ndarray,
    variance: np.ndarray,
    precision: float,
    noise: np.ndarray,
    taste: np.ndarray,
) -> tuple[Side, float]:
    """The posterior of one side given the other, and the weighted squared error that it expects."""
    side = _first_side(taste, expected.shape[1] - 1)
    errors = np.zeros(len(taste))
    fixed = (
        ratings,
        other.mean,
        other.covariance,
        other.noise,
        np.float32(expected),
        tuple(np.float32(variance)),
        np.float32(precision * noise),
    )
    in_chunks(
        lambda *chunk: _solve_rows(*fixed, *chunk, side.mean, side.covariance, side.alone, side.certainty, errors),
        len(taste),
        4096,
    )
    side.noise[:] = (_NOISE_PRIOR + np.diff(ratings.starts)) / (_NOISE_PRIOR + precision * errors)
    return side, float(np.sum(side.noise * errors))


@kernel
def _solve_rows(
    ratings: Rows,
    other_mean: np.ndarray,
    other_covariance: np.ndarray,
    other_noise: np.ndarray,
    expected: np.ndarray,
    variance: tuple[float, ...],  # a tuple's length is known when compiling, so the small loops unroll
    precision: np.ndarray,
    start: int,
    stop: int,
    mean: np.ndarray,
    covariance: np.ndarray,
    alone: np.ndarray,
    certainty: np.ndarray,
    errors: np.ndarray,
) -> None:
    size = len(variance)
    bias = size - 1
    flat_covariance = other_covariance.reshape(-1, size * size)
    flat_doubt = np.empty(size * size, np.float32)
    doubt = flat_doubt.reshape(size, size)
    gram, inverse = np.empty((size, size), np.float32), np.empty((size, size))
    pull, vector = np.empty(size), np.ones(size, np.float32)
    for row in range(start, stop):
        # Expected sums of x xᵀ, x y and y², for x = (the other's factors, 1) and y = rating - the other's bias.
        gram.fill(0)
        flat_doubt.fill(0)
        pull.fill(0)
        square = 0.0
        for entry in range(ratings.starts[row], ratings.starts[row + 1]):
            other = ratings.columns[entry]
            weight, target = other_noise[other], ratings.values[entry] - other_mean[other, bias]
            for a in range(size * size):
                flat_doubt[a] += weight * flat_covariance[other, a]
            for a in range(bias):
                vector[a] = other_mean[other, a]
            for a in range(size):
                scaled = weight * vector[a]
                pull[a] += scaled * target
                for b in range(size):
                    gram[a, b] += scaled * vector[b]
            square += weight * target * target
        square += doubt[bias, bias]
        for a in range(bias):
            pull[a] -= doubt[a, bias]
            for b in range(bias):
                gram[a, b] += doubt[a, b]

        for a in range(size):
            for b in range(size):
                inverse[a, b] = precision[row] * gram[a, b]
            inverse[a, a] += 1 / variance[a]
        _invert(inverse, variance)
        for a in range(size):
            from_ratings, from_prior = 0.0, 0.0
            for b in range(size):
                covariance[row, a, b] = inverse[a, b]
                from_ratings += inverse[a, b] * precision[row] * pull[b]
                from_prior += inverse[a, b] * expected[row, b] / variance[b]
            alone[row, a], mean[row, a] = from_ratings, from_ratings + from_prior
            certainty[row, a] = max(0.0, 1 - inverse[a, a] / variance[a])
        for a in range(size):
            square -= 2 * mean[row, a] * pull[a]
            for b in range(size):
                square += gram[a, b] * (inverse[a, b] + mean[row, a] * mean[row, b])
        errors[row] = max(square, 0.0)


@kernel
def _invert(matrix: np.ndarray, as_long: tuple[float, ...]) -> None:
    """Gauss-Jordan in place. At this size, calling LAPACK would cost more than the arithmetic."""
    size = len(as_long)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for b in range(size):
            matrix[pivot, b] *= scale
        for a in range(size):
            if a != pivot:
                factor, matrix[a, pivot] = matrix[a, pivot], 0
                for b in range(size):
                    matrix[a, b] -= factor * matrix[pivot, b]


@kernel
def _moments(
    user_mean: np.ndarray,
    user_covariance: np.ndarray,
    item_mean: np.ndarray,
    item_covariance: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    bias = user_mean.shape[1] - 1
    for pair in range(len(users)):
        u, i = users[pair], items[pair]
        total, spread = (
            user_mean[u, bias] + item_mean[i, bias],
            user_covariance[u, bias, bias] + item_covariance[i, bias, bias],
        )
        for a in range(bias):
            total += user_mean[u, a] * item_mean[i, a]
            spread += 2 * (
                user_covariance[u, bias, a] * item_mean[i, a] + item_covariance[i, bias, a] * user_mean[u, a]
            )
            for b in range(bias):
                spread += user_covariance[u, a, b] * (item_covariance[i, a, b] + item_mean[i, a] * item_mean[i, b])
                spread += item_covariance[i, a, b] * user_mean[u, a] * user_mean[u, b]
        mean[pair], variance[pair] = total, spread
