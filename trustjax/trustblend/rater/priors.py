"""Learning the priors, in JAX. Each sweep takes one step toward the marginal likelihood's maximum.

A row's surprise is its posterior mean less its prior mean. A step weighs each row by its certainty, where EM would
crawl. Dense features and attributes explain the same surprise at once, so each takes half of its own best step.

Attributes get two regressions. One adds to the embeddings, which often say the same and leave it little to explain.
The other stands in for them, and serves a new user or item that has no embedding yet.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trustjax import devices
from trustjax.sparse import HIGHEST, Array, FixedMatrix
from trustjax.trustblend.rater.gaussians import Gaussians

_FACTOR_VARIANCE = 0.11  # fixed, because estimating it switches off factors that still help
_FIRST_RIDGE = 7.0  # of an attribute
_PLAIN = 2  # the constant and the count come first among the dense features, and every row has them
_CURVATURE_ROWS = 4096  # the curvature only sets the size of a step, so a sample will do


class TokenMatrix(NamedTuple):
    """[rows, tokens] the attributes of one side, and the attribute that each token belongs to."""

    matrix: FixedMatrix
    attribute_of: Array


class PriorInputs(NamedTuple):
    """What one side's prior reads: dense features side by side, a ridge penalty for each, and any attributes."""

    features: Array
    ridge: Array
    tokens: TokenMatrix | None


class TokenRegressions(NamedTuple):
    """Both regressions side by side: each token's weights, each attribute's ridge penalty, and each row's result."""

    weights: Array
    ridges: Array
    means: Array


class PriorState(NamedTuple):
    """What has been learned of one side's prior."""

    regression: Array
    variance: Array
    of_tokens: TokenRegressions | None


def first_prior(inputs: PriorInputs, size: int) -> PriorState:
    """The prior whose mean is zero."""
    of_tokens = None
    if inputs.tokens is not None:
        means, weights = (np.zeros((count, 2 * size), np.float32) for count in inputs.tokens.matrix.shape)
        ridges = np.full((inputs.tokens.attribute_of.max() + 1, 2 * size), _FIRST_RIDGE, np.float32)
        of_tokens = TokenRegressions(weights, ridges, means)
    regression = np.zeros((len(inputs.ridge), size), np.float32)
    return PriorState(regression, np.full(size, _FACTOR_VARIANCE, np.float32), of_tokens)


def prior_means(prior: PriorState, inputs: PriorInputs) -> Array:
    """Each row's prior mean."""
    means = jnp.matmul(inputs.features, prior.regression, precision=HIGHEST)
    if prior.of_tokens is None:
        return means
    has_embedding = inputs.features[:, _PLAIN:].any(axis=1, keepdims=True)
    added, alone = jnp.split(prior.of_tokens.means, 2, axis=1)
    return means + jnp.where(has_embedding, added, alone)


def improved(prior: PriorState, inputs: PriorInputs, means: Array, rows: Gaussians, mesh: Any) -> PriorState:
    """The prior after one step, given the `rows` that were solved with its `means`."""
    surprise, certainty, of_tokens = rows.mean - means, rows.certainty, prior.of_tokens
    if of_tokens is not None and inputs.tokens is not None:
        alone = jnp.matmul(inputs.features[:, :_PLAIN], prior.regression[:_PLAIN], precision=HIGHEST)
        alone += jnp.split(of_tokens.means, 2, axis=1)[1]
        both = jnp.hstack([surprise, surprise + certainty * (means - alone)]), jnp.hstack([certainty, certainty])
        of_tokens = _token_step(of_tokens, inputs.tokens, jnp.tile(prior.variance, 2), *both, mesh)
    bias_variance = (jnp.sum(surprise[:, -1] ** 2) + 0.1) / (certainty[:, -1].sum() + 2)  # MacKay's rule
    regression = _dense_step(prior.regression, inputs, surprise, certainty)
    return PriorState(regression, jnp.append(prior.variance[:-1], bias_variance), of_tokens)


def _dense_step(weights: Array, inputs: PriorInputs, surprise: Array, certainty: Array) -> Array:
    """Newton's method. The factors share a bound on their curvature, which saves most of the time."""
    features, ridge, _ = inputs
    slopes = jnp.matmul(surprise.T, features, precision=HIGHEST).T - ridge[:, None] * weights
    stride = math.ceil(len(features) / _CURVATURE_ROWS)
    sample, certainty = (jax.lax.slice_in_dim(table, 0, None, stride) for table in (features, certainty))
    shares = stride * jnp.stack([certainty[:, :-1].max(axis=1, initial=0), certainty[:, -1]])
    curvatures = jnp.matmul(shares[:, None] * sample.T, sample, precision=HIGHEST) + jnp.diag(ridge)
    steps = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(curvatures), True), jnp.stack([slopes, slopes]))
    return weights + jnp.hstack([steps[0, :, :-1], steps[1, :, -1:]]) / 2


def _token_step(
    old: TokenRegressions, tokens: TokenMatrix, variance: Array, surprise: Array, certainty: Array, mesh: Any
) -> TokenRegressions:
    """Tokens are too many for Newton's method. Each proposes its own step, and a line search scales them all.

    Each attribute's ridge penalty is learned by MacKay's rule, so one that explains nothing is shrunk to nothing.
    """

    def product(matrix: FixedMatrix, table: Array) -> Array:
        return devices.by_columns(FixedMatrix.matmat, matrix, table, mesh)

    def per_attribute(table: Array) -> Array:
        return jax.ops.segment_sum(table, tokens.attribute_of, len(old.ridges), indices_are_sorted=True)

    total, ridge = certainty.sum(axis=0) + 1e-9, old.ridges[tokens.attribute_of]
    surprise -= certainty * surprise.sum(axis=0) / total  # what all rows share is left to the constant
    slope = product(tokens.matrix.T, surprise) - ridge * old.weights
    curvature = product(tokens.matrix.T.map(jnp.square), certainty)
    step = slope / (curvature + ridge)
    moved = product(tokens.matrix, step)
    bend = (certainty * moved**2).sum(axis=0) + (ridge * step**2).sum(axis=0)
    length = (slope * step).sum(axis=0) / (bend + 1e-20) / 2

    variance = jnp.maximum(variance, (surprise**2).sum(axis=0) / total)  # rows may vary more than their prior says
    determined, squares = per_attribute(curvature / (curvature + ridge)), per_attribute((old.weights + step) ** 2)
    ridges = (variance * determined + 1e-9 * old.ridges) / (squares + 1e-9)  # without evidence it stays as it is
    return TokenRegressions(old.weights + length * step, ridges, old.means + length * moved)
