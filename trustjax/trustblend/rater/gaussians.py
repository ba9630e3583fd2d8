"""Gaussian posteriors of factor rows. Training runs these functions on JAX, and serving on NumPy.

A standardised rating r is p_u·q_i + a_u + b_i plus noise of precision τ w_u w_i. A row's parameters θ are its factors
and then its bias, so (p_u, a_u) or (q_i, b_i). A symmetric matrix is packed as its lower triangle, row by row.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

type Array = Any  # a JAX or NumPy array, or a tracer


class Backend(NamedTuple):
    """An array library, and a loop with the signature of `jax.lax.fori_loop`."""

    xp: Any
    loop: Callable[..., Any]


NUMPY = Backend(np, lambda low, high, step, start: functools.reduce(lambda x, at: step(at, x), range(low, high), start))


class Gaussians(NamedTuple):
    """The posteriors of some users or items.

    Attributes:
        mean, covariance: The posterior of θ. The covariance is packed.
        noise: The row's factor w on the noise precision.
        own_mean: The mean that the row's ratings would give under a prior mean of zero. Linked users learn from this
            and not from `mean`, or a guess would go round the trust graph and confirm itself.
        certainty: For each dimension, the share of the prior variance that the row's ratings removed.
        error: The expected sum of the row's squared errors, each times the other side's w.
    """

    mean: Array
    covariance: Array
    noise: Array
    own_mean: Array
    certainty: Array
    error: Array


class Sums(NamedTuple):
    """All that a row needs to know of its ratings: sums over them, where z = (θ, 1) and w are the other side's.

    Attributes:
        second: Σ w E[z zᵀ], packed. Its last row is Σ w E[z].
        first: Σ w r E[z].
        squares: Σ w r².
        count: The number of ratings.
    """

    second: Array
    first: Array
    squares: Array
    count: Array


_triangle = functools.cache(np.tril_indices)  # it would take a twentieth of the time of a list


@functools.cache
def packing(size: int) -> np.ndarray:
    """[size, size] positions in a packed matrix."""
    high, low = np.maximum(*np.indices((size, size))), np.minimum(*np.indices((size, size)))
    return high * (high + 1) // 2 + low


def second_moments(xp: Any, mean: Array, covariance: Array) -> Array:
    """E[z zᵀ] of each row, packed, for z = (θ, 1)."""
    left, right = (mean.take(each, axis=1, mode="clip") for each in _triangle(mean.shape[1]))
    return xp.concatenate([covariance + left * right, mean, xp.ones_like(mean[:, :1])], axis=1)


def update(
    backend: Backend, sums: Sums, prior: Array, variance: Array, precision: Array, noise: Array, pseudo: float
) -> Gaussians:
    """The exact variational update of rows whose priors are N(prior, diag(variance)), given the other side.

    A rating is θ·x + b for x = (the other's factors, 1) and b the other's bias, so this is Bayesian linear regression
    of r − b on x. It uses τ = `precision` and w = `noise`, and then estimates w anew, as if the row also had `pseudo`
    ratings of average noise.
    """
    xp, size = backend.xp, len(variance)
    at, x, b = packing(size + 1), np.array([*range(size - 1), size]), size - 1
    # Rows go last, so that each step is a vector operation over all of them.
    second, first, prior, variance = sums.second.T, sums.first.T, prior.T, variance[:, None]
    weight = precision * noise
    gram, pull = second[at[np.ix_(x, x)]], first[x] - second[at[x, b]]
    system = weight * gram + np.eye(size, dtype=np.float32)[:, :, None] / variance
    solved = _gauss_jordan(backend, xp.concatenate([system, xp.stack([weight * pull, prior / variance], 1)], 1))
    own_mean, mean = solved[:, -2], solved[:, -2] + solved[:, -1]
    certainty = xp.maximum(1 - solved[np.diag_indices(size)] / variance, 0)
    # Σ w E(r − b − θ·x)², shortened by the equations that the mean and covariance solve.
    error = sums.squares - 2 * first[b] + second[at[b, b]]
    error = xp.maximum(error + ((certainty + mean * (prior - mean) / variance) / weight - mean * pull).sum(axis=0), 0)
    noise = (pseudo + sums.count) / (pseudo + precision * error)
    return Gaussians(mean.T, solved[_triangle(size)].T, noise, own_mean.T, certainty.T, error)


def rating_variance(user_moments: np.ndarray, item_moments: np.ndarray, mean: np.ndarray, size: int) -> np.ndarray:
    """The variance of p·q + a + b for pairs, from its `mean` and the `second_moments` of both sides."""
    swapped = [*range(size - 1), size, size - 1]  # the rating is (p, a, 1)·(q, 1, b)
    left, right = _triangle(size + 1)
    products = user_moments * item_moments.take(packing(size + 1)[np.ix_(swapped, swapped)][left, right], axis=1)
    return np.maximum(products @ np.where(left == right, 1, 2).astype(np.float32) - mean**2, 0)


def _gauss_jordan(backend: Backend, systems: Array) -> Array:
    """Turns each [A | B] into [A⁻¹ | A⁻¹B], for positive definite A. The last axis runs over the systems.

    At this size, a call to LAPACK for each takes ten times as long.
    """
    units = backend.xp.eye(*systems.shape[:2], dtype=systems.dtype)[:, :, None]

    def eliminate(at: Array, systems: Array) -> Array:
        # The pivot's row and column are zeroed by masks. Subtracting them would lose all digits of a large pivot.
        other_rows, other_columns = 1 - units[:, at], 1 - units[at]
        pivot_row = (systems[at] * other_columns + units[at]) / systems[at, at]
        multiples = systems[:, at] * other_rows - units[:, at]
        return systems * (other_rows[:, None] * other_columns) - multiples[:, None] * pivot_row

    return backend.loop(0, len(systems), eliminate, systems)
