"""Gaussian posteriors of factor rows: the exact update of one side given the other, and the moments of a rating."""

import dataclasses

import numpy as np

from trustjax.graph.rows import Rows, in_chunks, kernel

NOISE_PRIOR = 25.0  # a row's noise level starts as if it had this many average ratings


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


def blank_side(taste: np.ndarray, rank: int) -> Side:
    """Rows at zero, with average noise."""
    mean, alone, certainty = np.zeros((3, len(taste), rank + 1), np.float32)
    return Side(
        mean,
        np.zeros((len(taste), rank + 1, rank + 1), np.float32),
        np.ones(len(taste), np.float32),
        alone,
        certainty,
        taste,
    )


def infer(
    ratings: Rows,
    other: Side,
    expected: np.ndarray,
    variance: np.ndarray,
    precision: float,
    noise: np.ndarray,
    taste: np.ndarray,
) -> tuple[Side, float]:
    """The posterior of one side given the other, and the weighted squared error that it expects."""
    side = blank_side(taste, expected.shape[1] - 1)
    errors = np.zeros(len(taste))
    fixed = (
        ratings,
        other.mean,
        other.covariance,
        other.noise,
        expected.astype(np.float32),
        tuple(variance.astype(np.float32)),
        (precision * noise).astype(np.float32),
    )
    in_chunks(
        lambda *chunk: _solve_rows(*fixed, *chunk, side.mean, side.covariance, side.alone, side.certainty, errors),
        len(taste),
        4096,
    )
    side.noise[:] = (NOISE_PRIOR + np.diff(ratings.starts)) / (NOISE_PRIOR + precision * errors)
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


def rating_moments(users: Side, items: Side, user_rows: np.ndarray, item_rows: np.ndarray) -> np.ndarray:
    """[2, pairs]: the mean and the variance of a_u + b_i + p_u·q_i."""
    moments = np.zeros((2, len(user_rows)), np.float32)
    rows = user_rows.astype(np.int64) % len(users.mean), item_rows.astype(np.int64) % len(items.mean)
    _moments(users.mean, users.covariance, items.mean, items.covariance, *rows, *moments)
    return moments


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
