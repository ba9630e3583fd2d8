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

from trustjax.data.arrays import unit_rows
from trustjax.data.dataset import Dataset
from trustjax.graph.rows import Rows, rows_of, with_values
from trustjax.models.blend.gaussians import NOISE_PRIOR, Side, blank_side, infer, rating_moments

_EMBEDDING = 32
_RIDGE = 60
_FACTOR_VARIANCE = 0.11  # fixed, because estimating it switches off factors that still help
_REGRESSION_ROWS = 20_000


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

    def standardise(self, ratings: np.ndarray) -> np.ndarray:
        """Ratings in the units of the factors."""
        return ((ratings - self.offset) / self.stretch).astype(np.float32)

    def moments(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair, the standardised mean, its variance, and the variance of the noise around it."""
        mean, variance = rating_moments(self.users, self.items, users, items)
        return mean, variance, 1 / (self.precision * self.users.noise[users] * self.items.noise[items])

    def fold_in(self, data: Dataset, changed: np.ndarray) -> "Posterior":
        """Adds rows for the new users and items of `data`, and infers the `changed` users again. Items stay fixed."""
        users, items = (
            Side(**{name: grown(table, count) for name, table in vars(side).items()})
            for side, count in zip((self.users, self.items), data.shape, strict=True)
        )
        taste_basis, circle_basis = grown(self.taste_basis, len(data.items)), grown(self.circle_basis, len(data.users))
        circle = grown(self.circle, len(data.users))
        ratings, ties = padded(data.matrix(self.standardise(data.rating)))[changed], ties_of(data)[changed]
        users.taste[changed], circle[changed] = (
            unit_rows(with_values(ratings, 1) @ taste_basis),
            unit_rows(ties @ circle_basis),
        )
        for _ in range(3):  # noise levels settle, and new users who trust each other learn from each other
            features = np.hstack(
                [_features(ratings, users.taste[changed], ties, circle[changed]), _hearsay(ties, users)]
            )
            noise, prior = users.noise[changed], features @ self.regression
            side, _ = infer(rows_of(ratings), items, prior, self.variance, self.precision, noise, users.taste[changed])
            for name, table in vars(side).items():
                getattr(users, name)[changed] = table
        return dataclasses.replace(
            self, users=users, items=items, circle=circle, taste_basis=taste_basis, circle_basis=circle_basis
        )


class Circles(NamedTuple):
    """What the trust graph alone says, which all folds share: links in both directions, and their embedding."""

    ties: sp.csr_array
    basis: np.ndarray
    places: np.ndarray


def find_circles(data: Dataset, seed: int) -> Circles:
    """Embeds the trust graph."""
    ties = ties_of(data)
    basis = _spectral_basis(ties, seed) if ties.nnz else np.zeros((ties.shape[0], 0), np.float32)
    return Circles(ties, basis, unit_rows(ties @ basis))


def fit_posterior(data: Dataset, circles: Circles, *, rank: int, sweeps: int, seed: int) -> Posterior:
    """Alternates exact updates of the users and of the items, re-estimating the priors after each."""
    offset, stretch = float(data.rating.mean()), data.spread
    by_user = padded(data.matrix(((data.rating - offset) / stretch).astype(np.float32)))
    by_item = by_user.T.tocsr()
    taste_basis = _spectral_basis(with_values(by_user, 1), seed)
    user_taste = unit_rows(with_values(by_user, 1) @ taste_basis)
    item_taste = unit_rows(
        with_values(by_item, 1) @ (user_taste / np.sqrt(1 + np.diff(by_user.indptr), dtype=np.float32)[:, None])
    )
    user_features = _features(by_user, user_taste, circles.ties, circles.places)
    item_features = _features(by_item, item_taste)
    user_rows, item_rows = rows_of(by_user), rows_of(by_item)

    users, items = blank_side(user_taste, rank), blank_side(item_taste, rank)
    user_prior, item_prior = _Prior(user_features.shape[1] + rank + 1, rank), _Prior(item_features.shape[1], rank)
    # The leading directions of the ratings start the factors off; from zero they would never move.
    residuals = _without_row_means(_without_row_means(by_item).T.tocsr())
    start = _spectral_basis(residuals, seed, rank)
    items.mean[:, :rank] = 0.4 * start / (np.sqrt(np.mean(start[by_user.indices] ** 2, axis=0)) + 1e-9)
    precision, features = 1.5, np.hstack([user_features, users.mean])
    for sweep in range(sweeps):
        features[:, user_features.shape[1] :] = _hearsay(circles.ties, users)
        users, _ = user_prior.step(user_rows, features, users, items, precision, learn=1 < sweep < sweeps - 1)
        items, error = item_prior.step(item_rows, item_features, items, users, precision, learn=1 < sweep < sweeps - 1)
        precision = (len(data) + NOISE_PRIOR) / (error + NOISE_PRIOR)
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
        side, error = infer(ratings, other, expected, self.variance, precision, own.noise, own.taste)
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
        (matrix.data.astype(np.float32), matrix.indices, starts), shape=tuple(size + 1 for size in matrix.shape)
    )


def grown(table: np.ndarray, count: int) -> np.ndarray:
    """A copy with `count` rows and the unknown row, in which new rows start out as unknown."""
    return table[np.minimum(np.arange(count + 1), len(table) - 1)]


def ties_of(data: Dataset) -> sp.csr_array:
    """The links in both directions."""
    return padded(sp.csr_array(data.graph + data.graph.T))


def _without_row_means(matrix: sp.csr_array) -> sp.csr_array:
    counts = np.diff(matrix.indptr)
    return with_values(matrix, matrix.data - np.repeat(matrix.sum(axis=1) / (counts + 3), counts))


def _spectral_basis(matrix: sp.csr_array, seed: int, width: int = _EMBEDDING) -> np.ndarray:
    """Leading right singular vectors after scaling by degree, found by subspace iteration.

    Degrees are raised by ten times their mean, or tiny closed groups would take all the leading vectors.
    """
    counts = np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=matrix.shape[1])
    left, right = (
        (count + 10 * matrix.nnz / max(1, np.count_nonzero(count))).astype(np.float32)[:, None] ** -0.5
        for count in counts
    )
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width + 8), np.float32)
    for _ in range(5):
        basis = right * (matrix.T @ (left**2 * (matrix @ (right * basis))))
        strengths, axes = scipy.linalg.eigh((basis.T @ basis).astype(np.float64))
        basis = basis @ (axes * np.where(strengths > 1e-6 * strengths[-1], strengths, np.inf) ** -0.5).astype(
            np.float32
        )
    return right * basis[:, : -width - 1 : -1]


def _features(
    ratings: sp.csr_array, taste: np.ndarray, ties: sp.csr_array | None = None, circle: np.ndarray | None = None
) -> np.ndarray:
    columns = [np.full(len(taste), 3), np.log1p(np.diff(ratings.indptr)) - 2, 2 * taste]
    if ties is not None and circle is not None:
        columns += [np.log1p(np.diff(ties.indptr)) / 2, 2 * circle]
    return np.column_stack(columns).astype(np.float32)


def _hearsay(ties: sp.csr_array, users: Side) -> np.ndarray:
    """What linked users' own ratings say about them, averaged by certainty."""
    return 3 * (ties @ users.alone) / (ties @ users.certainty + 1)
