"""Fitting the factors by variational inference, in JAX.

A sweep updates all users and then all items. It also estimates the priors' regressions, the biases' prior variance and
the noise levels, so there is nothing to tune.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.compiling import jit
from trustjax.data.arrays import pair_keys, row_numbers
from trustjax.models.blend.networks import Features
from trustjax.models.blend.rater import gaussians
from trustjax.models.blend.rater.activity import BLOCK, Activity, in_blocks, whole_blocks
from trustjax.models.blend.rater.embeddings import embed_items
from trustjax.models.blend.rater.factors import (
    Factors,
    Items,
    Prior,
    Users,
    neighbours_mean,
    prior_features,
    user_features,
)
from trustjax.models.blend.rater.gaussians import Array, Backend, Gaussians, Sums
from trustjax.models.blend.rater.spectra import find_bases, leading_directions
from trustjax.sparse import HIGHEST, SparseMatrix, matmul, row_sums, take
from trustjax.training.run import Run

# These were chosen on validation ratings of FilmTrust and Epinions.
_FACTOR_VARIANCE = 0.11  # fixed, because estimating it switches off factors that still help
_PSEUDO_RATINGS = 25.0
_RIDGES = {"constant": 7, "log_count": 60, "embedding": 15, "log_links": 240, "graph_embedding": 15}
_RIDGES |= {"neighbours": 7, "distrusted": 7}
_FIRST_SIZE = 0.4  # of the items' factors
_SWEEPS_WITHOUT_PRIORS = 2  # until there are factors for the priors to learn from

_CURVATURE_ROWS = 4096  # the curvature only sets the size of a step, so a sample will do

_update = jax.jit(functools.partial(gaussians.update, Backend(jnp, jax.lax.fori_loop)))  # traced once for both sides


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


class Hardware(NamedTuple):
    """The devices that share a sweep, if any. A single CPU updates the rows in blocks, and all others at once."""

    mesh: Any
    is_one_cpu: bool


class Inference:
    """Fits factors to some activity, or to parts of it.

    The parts share its bases, which know nothing of the ratings' values, and its layout, and so its compiled code.
    """

    def __init__(self, whole: Activity, rank: int, run: Run) -> None:
        self._rank, self._run, self._bases = rank, run, find_bases(whole, run)
        self._ratings, self._room = _Layout(whole.ratings, run.mesh), whole.taken.nnz
        self._graphs = {name: _Layout(graph, run.mesh) for name, graph in sorted(whole.graphs.items()) if graph.nnz}

    def fit(self, activity: Activity, sweeps: int, start: State | None = None) -> tuple[Factors, State]:
        """The factors of `activity`, and the state from which a fit to more activity can `start`."""
        (users, items), rank = activity.ratings.shape, self._rank
        embedding, graph_embedding = self._bases.embed_users(activity)
        item_embedding = embed_items(activity, embedding)
        of_users = user_features(activity, embedding, graph_embedding)
        of_items = prior_features(np.bincount(activity.ratings.indices, minlength=items), item_embedding)
        widths = _widths(of_users) | dict.fromkeys(self._graphs, rank + 1), _widths(of_items)
        wait = _SWEEPS_WITHOUT_PRIORS if start is None else 0
        if start is None:
            first_items = _with_directions(_blank(items, widths[1], rank), activity, self._room, self._run)
            start = State(_blank(users, widths[0], rank), first_items, np.float32(1.5))
        ratings, mesh = self._ratings.holding(activity.ratings), self._run.mesh
        state = _sweep(
            Hardware(mesh, mesh is None and devices.is_on_cpu(ratings)),
            start,
            ratings,
            [layout.holding(activity.graphs[name]) for name, layout in self._graphs.items()],
            [_stacked(of_users), _stacked(of_items)],
            [np.repeat(np.array([_RIDGES[name] for name in each], np.float32), [*each.values()]) for each in widths],
            wait,
            sweeps,
        )
        fitted = jax.device_get(state)
        p = Gaussians(*(table[:users] for table in fitted.users.rows))
        q = Gaussians(*(table[:items] for table in fitted.items.rows))
        factors = Factors(
            Users(p.mean, p.covariance, p.noise, p.own_mean, p.certainty, embedding, graph_embedding),
            Items(q.mean, q.covariance, q.noise, item_embedding),
            self._bases,
            _named_prior(fitted.users, widths[0]),
            _named_prior(fitted.items, widths[1]),
            float(fitted.precision),
            _PSEUDO_RATINGS,
        )
        return factors, state


class _Layout:
    """A matrix on the device, padded to whole blocks of rows and columns."""

    def __init__(self, matrix: sp.csr_array, mesh: Any) -> None:
        self._keys = np.append(_keys(matrix), np.iinfo(np.int64).max)
        self._matrix = devices.replicate(SparseMatrix.from_scipy(in_blocks(matrix)), mesh)

    def holding(self, part: sp.csr_array) -> SparseMatrix:
        """The entries of `part`, less any that the whole matrix lacks because they were later withdrawn."""
        keys = _keys(part)
        at = np.searchsorted(self._keys, keys)
        found = self._keys[at] == keys
        values, mask = np.zeros(self._matrix.mask.shape, np.float32), np.zeros(self._matrix.mask.shape, bool)
        values[at[found]], mask[at[found]] = part.data[found], True
        return dataclasses.replace(self._matrix, values=values, mask=mask)


@functools.partial(jit, static_argnums=0)
def _sweep(
    hardware: Hardware,
    state: State,
    ratings: SparseMatrix,
    graphs: list[SparseMatrix],
    features: Array,
    ridges: Array,
    wait: int,
    count: int,
) -> State:
    mesh, counts = hardware.mesh, [row_sums(each.with_values(1.0)) for each in (ratings, ratings.T)]

    def one_sweep(number: Array, state: State) -> State:
        users, items, precision = state
        # The last sweep leaves the priors alone, so that they are the ones that the rows were solved with.
        learn = (number >= wait) & (number < count - 1)
        said = jnp.hstack([users.rows.own_mean, users.rows.certainty])
        heard = (devices.by_columns(matmul, graph, said, mesh) for graph in graphs)
        of_users = jnp.hstack([features[0], *(neighbours_mean(*jnp.split(each, 2, axis=1)) for each in heard)])
        both = precision, learn, hardware
        users = _step(users, _sums(ratings, counts[0], items.rows, mesh), of_users, ridges[0], *both)
        items = _step(items, _sums(ratings.T, counts[1], users.rows, mesh), features[1], ridges[1], *both)
        error = jnp.sum(items.rows.noise * items.rows.error)
        return State(users, items, (counts[1].sum() + _PSEUDO_RATINGS) / (error + _PSEUDO_RATINGS))

    return devices.gathered(jax.lax.fori_loop(0, count, one_sweep, state), mesh)


def _sums(ratings: SparseMatrix, counts: Array, other: Gaussians, mesh: Any) -> Sums:
    table = other.noise[:, None] * gaussians.second_moments(jnp, other.mean, other.covariance)
    return Sums(
        devices.by_columns(matmul, ratings.with_values(1.0), table, mesh),
        devices.by_columns(matmul, ratings, table[:, -other.mean.shape[1] - 1 :], mesh),
        row_sums(ratings.with_values(ratings.values**2 * take(other.noise, ratings.columns))),
        counts,
    )


def _step(
    side: Side, sums: Sums, features: Array, ridge: Array, precision: Array, learn: Array, hardware: Hardware
) -> Side:
    """Updates the rows, then moves the prior toward the marginal likelihood's maximum."""
    expected = jnp.matmul(features, side.regression, precision=HIGHEST)

    def update(block: Array) -> Gaussians:
        sums, expected, noise = block
        return _update(sums, expected, side.variance, precision, noise, _PSEUDO_RATINGS)

    def in_cache(tables: Array) -> Gaussians:
        blocks = jax.tree.map(lambda table: table.reshape(-1, BLOCK, *table.shape[1:]), tables)
        return jax.tree.map(lambda table: table.reshape(-1, *table.shape[2:]), jax.lax.map(update, blocks))

    tables = devices.by_rows((sums, expected, side.rows.noise), hardware.mesh)
    rows = in_cache(tables) if hardware.is_one_cpu else update(tables)

    # Half of Newton's step, and MacKay's update: both weigh a row by its certainty, where EM would crawl.
    surprise = rows.mean - expected
    slopes = jnp.matmul(surprise.T, features, precision=HIGHEST).T - ridge[:, None] * side.regression
    steps = _newton_steps(features, rows.certainty, ridge, slopes)
    bias_variance = (jnp.sum(surprise[:, -1] ** 2) + 0.1) / (rows.certainty[:, -1].sum() + 2)
    variance = jnp.append(side.variance[:-1], jnp.where(learn, bias_variance, side.variance[-1]))
    return Side(rows, side.regression + jnp.where(learn, steps / 2, 0), variance)


def _newton_steps(features: Array, certainty: Array, ridge: Array, slopes: Array) -> Array:
    """Each column of `slopes` over its curvature. The factors share a bound on theirs, which saves most of the time."""
    stride = math.ceil(len(features) / _CURVATURE_ROWS)
    sample, certainty = (jax.lax.slice_in_dim(table, 0, None, stride) for table in (features, certainty))
    weights = stride * jnp.stack([certainty[:, :-1].max(axis=1, initial=0), certainty[:, -1]])
    curvatures = jnp.matmul(weights[:, None] * sample.T, sample, precision=HIGHEST) + jnp.diag(ridge)
    steps = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(curvatures), True), jnp.stack([slopes, slopes]))
    return jnp.hstack([steps[0, :, :-1], steps[1, :, -1:]])


def _blank(count: int, widths: dict[str, int], rank: int) -> Side:
    """Rows at zero, with average noise."""
    height, size = whole_blocks(count), rank + 1
    mean, own_mean, certainty = np.zeros((3, height, size), np.float32)
    covariance, ones = np.zeros((height, size * (size + 1) // 2), np.float32), np.ones(height, np.float32)
    regression = np.zeros((sum(widths.values()), size), np.float32)
    rows = Gaussians(mean, covariance, ones, own_mean, certainty, ones)
    return Side(rows, regression, np.full(size, _FACTOR_VARIANCE, np.float32))


def _with_directions(items: Side, activity: Activity, room: int, run: Run) -> Side:
    """Factors would never move from zero, so the items' start as the leading directions of the ratings."""
    mean = items.rows.mean.copy()
    directions = leading_directions(activity, mean.shape[1] - 1, room, run)
    mean[: len(directions), : directions.shape[1]] = _FIRST_SIZE * directions
    return items._replace(rows=items.rows._replace(mean=mean))


def _keys(matrix: sp.csr_array) -> np.ndarray:
    return pair_keys(row_numbers(matrix), matrix.indices)


def _widths(features: Features) -> dict[str, int]:
    return {name: table.shape[1] for name, table in features.items()}


def _stacked(features: Features) -> np.ndarray:
    table = np.hstack([*features.values()])
    return np.pad(table, ((0, whole_blocks(len(table)) - len(table)), (0, 0)))


def _named_prior(side: Side, widths: dict[str, int]) -> Prior:
    return Prior(
        dict(zip(widths, np.split(side.regression, np.cumsum([*widths.values()])[:-1]), strict=True)), side.variance
    )
