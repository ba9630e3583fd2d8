"""Fitting the factors by variational inference, in JAX.

A sweep updates all users and then all items. It also estimates the priors' regressions, the biases' prior variance and
the noise levels, so there is nothing to tune.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.graph.rows import row_numbers, with_values
from trustjax.linalg import degree_scales, truncated_svd
from trustjax.models.blend.networks import Features
from trustjax.models.blend.rater import gaussians
from trustjax.models.blend.rater.activity import Activity, entry_counts, resized
from trustjax.models.blend.rater.embeddings import Bases, embed_items
from trustjax.models.blend.rater.factors import (
    Factors,
    Items,
    Prior,
    Users,
    link_features,
    neighbours_mean,
    prior_features,
)
from trustjax.models.blend.rater.gaussians import Array, Backend, Gaussians, Sums
from trustjax.sparse import HIGHEST, SparseMatrix, matmul, row_sums

# These were chosen on validation ratings of FilmTrust and Epinions.
_WIDTH = 32  # of the embeddings
_FACTOR_VARIANCE = 0.11  # fixed, because estimating it switches off factors that still help
_PSEUDO_RATINGS = 25.0
_RIDGES = {"constant": 7, "log_count": 60, "embedding": 15, "log_links": 240, "graph_embedding": 15, "neighbours": 7}

_JAX = Backend(jnp, jax.lax.fori_loop)
_BLOCK = 128  # rows whose update stays in a CPU's cache
_CURVATURE_ROWS = 4096  # the curvature only sets the size of a step, so a sample will do


class Side(NamedTuple):
    """The users or the items, padded to whole blocks, and their prior."""

    rows: Gaussians
    regression: Array
    variance: Array


class State(NamedTuple):
    """Where the sweeps have got to."""

    users: Side
    items: Side
    precision: Array


def find_bases(everyone: Activity, seed: int) -> Bases:
    """The bases that embed users and items."""
    return Bases(_basis(everyone.taken, _WIDTH, seed), _basis(everyone.ties, _WIDTH, seed))


def fit_factors(
    activity: Activity, whole: Activity, bases: Bases, *, rank: int, sweeps: int, seed: int, start: State | None = None
) -> tuple[Factors, State]:
    """The factors of `activity`, and the state from which a fit to more activity can `start`.

    Fits to parts of one `whole` share compiled code.
    """
    ties, (embedding, graph_embedding) = activity.ties, bases.embed_users(activity)
    item_embedding = embed_items(activity, embedding)
    users, items = activity.ratings.shape
    of_users = prior_features(entry_counts(activity.ratings), embedding) | link_features(ties, graph_embedding)
    of_items = prior_features(np.bincount(activity.ratings.indices, minlength=items), item_embedding)
    user_widths, item_widths = _widths(of_users) | {"neighbours": rank + 1}, _widths(of_items)

    state = _sweep(
        start
        or State(_blank(users, user_widths, rank), _first_items(activity, item_widths, rank, seed), np.float32(1.5)),
        _in_blocks(activity.ratings, whole.ratings),
        _in_blocks(ties, whole.ties),
        [_stacked(of_users), _stacked(of_items)],
        [
            np.repeat(np.float32([_RIDGES[name] for name in each]), [*each.values()])
            for each in (user_widths, item_widths)
        ],
        # The priors wait for two sweeps, until there are factors to learn from.
        first=2 if start else 0,
        stop=sweeps + (2 if start else 0),
    )
    fitted = jax.device_get(state)
    factors = Factors(
        Users(*(table[:users] for table in fitted.users.rows[:5]), embedding, graph_embedding),
        Items(*(table[:items] for table in fitted.items.rows[:3]), item_embedding),
        bases,
        _named_prior(fitted.users, user_widths),
        _named_prior(fitted.items, item_widths),
        float(fitted.precision),
        _PSEUDO_RATINGS,
    )
    return factors, state


@jax.jit
def _sweep(
    state: State, ratings: SparseMatrix, ties: SparseMatrix, features: Array, ridges: Array, first: int, stop: int
) -> State:
    counts = [row_sums(each.with_values(1.0)) for each in (ratings, ratings.T)]

    def one_sweep(number: Array, state: State) -> State:
        users, items, precision = state
        # The last sweep leaves the priors alone, so that they are the ones that the rows were solved with.
        rate = jnp.where((number >= 2) & (number < stop - 1), 1.0, 0.0)
        linked = matmul(ties, jnp.hstack([users.rows.own_mean, users.rows.certainty]))
        of_users = jnp.hstack([features[0], neighbours_mean(*jnp.split(linked, 2, axis=1))])
        users = _step(users, _sums(ratings, counts[0], items.rows), of_users, ridges[0], precision, rate)
        items = _step(items, _sums(ratings.T, counts[1], users.rows), features[1], ridges[1], precision, rate)
        error = jnp.sum(items.rows.noise * items.rows.error)
        return State(users, items, (counts[1].sum() + _PSEUDO_RATINGS) / (error + _PSEUDO_RATINGS))

    return jax.lax.fori_loop(first, stop, one_sweep, state)


def _sums(ratings: SparseMatrix, counts: Array, other: Gaussians) -> Sums:
    table = other.noise[:, None] * gaussians.second_moments(jnp, other.mean, other.covariance)
    return Sums(
        matmul(ratings.with_values(1.0), table),
        matmul(ratings, table[:, -other.mean.shape[1] - 1 :]),
        matmul(ratings.with_values(ratings.values**2), table[:, -1:])[:, 0],
        counts,
    )


def _step(side: Side, sums: Sums, features: Array, ridge: Array, precision: Array, rate: Array) -> Side:
    """Updates the rows, then moves the prior toward the marginal likelihood's maximum."""
    expected = jnp.matmul(features, side.regression, precision=HIGHEST)

    def update(block: Array) -> Gaussians:
        sums, expected, noise = block
        return gaussians.update(_JAX, sums, expected, side.variance, precision, noise, _PSEUDO_RATINGS)

    blocks = jax.tree.map(lambda table: table.reshape(-1, _BLOCK, *table.shape[1:]), (sums, expected, side.rows.noise))
    rows = jax.tree.map(lambda table: table.reshape(-1, *table.shape[2:]), jax.lax.map(update, blocks))

    # Half of Newton's step, and MacKay's update: both weigh a row by its certainty, where EM would crawl.
    surprise, stride = rows.mean - expected, -(-len(features) // _CURVATURE_ROWS)
    slopes = jnp.matmul(surprise.T, features, precision=HIGHEST).T - ridge[:, None] * side.regression
    sample, certainty = features[::stride], stride * rows.certainty[::stride]

    def newton(columns: slice) -> Array:
        weighted = sample * certainty[:, columns].max(axis=1, keepdims=True, initial=0)
        curvature = jnp.matmul(weighted.T, sample, precision=HIGHEST) + jnp.diag(ridge)
        return jax.scipy.linalg.solve(curvature, slopes[:, columns], assume_a="pos")

    steps = jnp.hstack([newton(slice(-1)), newton(slice(-1, None))])  # the factors share a bound on their curvature
    bias_variance = (jnp.sum(surprise[:, -1] ** 2) + 0.1) / (rows.certainty[:, -1].sum() + 2)
    variance = side.variance.at[-1].add(rate * (bias_variance - side.variance[-1]))
    return Side(rows, side.regression + rate / 2 * steps, variance)


def _blank(count: int, widths: dict[str, int], rank: int) -> Side:
    """Rows at zero, with average noise."""
    height, size = _whole_blocks(count), rank + 1
    mean, own_mean, certainty = np.zeros((3, height, size), np.float32)
    covariance, ones = np.zeros((height, size * (size + 1) // 2), np.float32), np.ones(height, np.float32)
    regression = np.zeros((sum(widths.values()), size), np.float32)
    rows = Gaussians(mean, covariance, ones, own_mean, certainty, ones)
    return Side(rows, regression, np.full(size, _FACTOR_VARIANCE, np.float32))


def _first_items(activity: Activity, widths: dict[str, int], rank: int, seed: int) -> Side:
    """The leading directions of the ratings, less biases, start the factors off. From zero they would never move."""
    ratings, residuals = activity.ratings, activity.ratings.data
    for rows in (ratings.indices, activity.row):
        residuals = residuals - (np.bincount(rows, residuals) / (np.bincount(rows) + 3))[rows]
    directions = _basis(with_values(ratings, residuals), rank, seed)
    sizes = np.sqrt(np.sum(directions[ratings.indices] ** 2, axis=0) / max(ratings.nnz, 1))
    items = _blank(len(directions), widths, rank)
    items.rows.mean[: len(directions), : directions.shape[1]] = 0.4 * directions / (sizes + 1e-9)
    return items


def _basis(matrix: sp.csr_array, width: int, seed: int) -> np.ndarray:
    """Leading right singular vectors after scaling by degree.

    Degrees are raised by ten times their mean, or tiny closed groups would take all the leading vectors.
    """
    if not (matrix.nnz and width):
        return np.zeros((matrix.shape[1], 0), np.float32)
    pattern = with_values(matrix, 1)
    right, left = (
        degree_scales(pattern, 10 * matrix.nnz / np.count_nonzero(pattern.sum(axis=axis)), axis) for axis in (0, 1)
    )
    scaled = with_values(matrix, matrix.data * left[row_numbers(matrix)] * right[matrix.indices])
    return right[:, None] * truncated_svd([scaled], width + 8, seed=seed).right[:, :width]


def _in_blocks(matrix: sp.csr_array, whole: sp.csr_array) -> SparseMatrix:
    shape = [_whole_blocks(size) for size in matrix.shape]
    room = with_values(whole, 1) + with_values(matrix, 1)  # the part may hold a link that was later withdrawn
    return SparseMatrix.from_scipy(resized(matrix, *shape), room=resized(room, *shape))


def _whole_blocks(count: int) -> int:
    return -(-count // _BLOCK) * _BLOCK


def _widths(features: Features) -> dict[str, int]:
    return {name: table.shape[1] for name, table in features.items()}


def _stacked(features: Features) -> np.ndarray:
    table = np.hstack([*features.values()])
    return np.pad(table, ((0, _whole_blocks(len(table)) - len(table)), (0, 0)))


def _named_prior(side: Side, widths: dict[str, int]) -> Prior:
    return Prior(
        dict(zip(widths, np.split(side.regression, np.cumsum([*widths.values()])[:-1]), strict=True)), side.variance
    )
