"""Fitting the factors by variational inference, in JAX.

A sweep updates all users and then all items. It also estimates the priors' regressions, the biases' prior variance and
the noise levels, so there is nothing to tune.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.compiling import jit
from trustjax.data.arrays import grown
from trustjax.sparse import HIGHEST, FixedMatrix
from trustjax.training.run import Run
from trustjax.trustblend.network import Features
from trustjax.trustblend.rater import gaussians
from trustjax.trustblend.rater.activity import BLOCK, Activity, entry_counts, in_blocks, whole_blocks
from trustjax.trustblend.rater.embeddings import embed_items
from trustjax.trustblend.rater.factors import (
    Factors,
    Items,
    Prior,
    Users,
    neighbours_mean,
    neighbours_means,
    prior_features,
    user_features,
)
from trustjax.trustblend.rater.gaussians import Array, Backend, Gaussians, Sums
from trustjax.trustblend.rater.spectra import find_bases, leading_directions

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


class Inference:
    """Fits factors to some activity, or to parts of it.

    The parts share its bases, which know nothing of the ratings' values. They are padded to its size, so they share
    compiled code too. Only users with ratings are swept, since nobody learns from the others.
    """

    def __init__(self, whole: Activity, rank: int, run: Run) -> None:
        self._rank, self._run, self._bases = rank, run, find_bases(whole, run)
        self._raters, self._room = np.flatnonzero(entry_counts(whole.ratings)), whole.taken.nnz
        self._graphs = {
            name: self._among_raters(graph).nnz for name, graph in sorted(whole.graphs.items()) if graph.nnz
        }

    def sweep(self, activity: Activity, count: int, start: State | None = None) -> tuple[State, Features, Features]:
        """The state after some sweeps, from which a fit to more activity can `start`, and what the priors read."""
        embedding, graph_embedding = self._bases.embed_users(activity)
        of_users = user_features(activity, embedding, graph_embedding)
        item_counts = np.bincount(activity.ratings.indices, minlength=activity.ratings.shape[1])
        of_items = prior_features(item_counts, embed_items(activity, embedding))
        widths, wait = self._widths(of_users, of_items), _SWEEPS_WITHOUT_PRIORS if start is None else 0
        if start is None:
            items = _with_directions(_blank(len(item_counts), widths[1], self._rank), activity, self._room, self._run)
            start = State(_blank(len(self._raters), widths[0], self._rank), items, np.float32(1.5))
        ratings = FixedMatrix.from_scipy(in_blocks(activity.ratings[self._raters]), room=self._room)
        graphs = [
            FixedMatrix.from_scipy(self._among_raters(activity.graphs[name]), room=room, symmetric=name == "neighbours")
            for name, room in self._graphs.items()
        ]
        state = _sweep(
            self._run.mesh,
            start,
            ratings,
            graphs,
            [_stacked(of_users, self._raters), _stacked(of_items, slice(None))],
            [np.repeat(np.array([_RIDGES[name] for name in each], np.float32), [*each.values()]) for each in widths],
            wait,
            count,
        )
        return state, of_users, of_items

    def fit(self, activity: Activity, sweeps: int, start: State) -> Factors:
        """The factors of `activity`."""
        state, of_users, of_items = self.sweep(activity, sweeps, start)
        users, items, precision = jax.device_get(state)
        user_prior, item_prior = map(_named_prior, (users, items), self._widths(of_users, of_items))
        q = Gaussians(*(table[: len(of_items["embedding"])] for table in items.rows))
        return Factors(
            self._everyone(activity, users.rows, user_prior, of_users),
            Items(q.mean, q.covariance, q.noise, of_items["embedding"]),
            self._bases,
            user_prior,
            item_prior,
            float(precision),
            _PSEUDO_RATINGS,
        )

    def _everyone(self, activity: Activity, raters: Gaussians, prior: Prior, features: Features) -> Users:
        """A user without ratings has their prior."""

        def table(of_raters: np.ndarray, of_others: np.ndarray | float) -> np.ndarray:
            rows = np.full((activity.ratings.shape[0], *of_raters.shape[1:]), of_others, np.float32)
            rows[self._raters] = of_raters[: len(self._raters)]
            return rows

        own_mean, certainty = table(raters.own_mean, 0), table(raters.certainty, 0)
        mean = table(raters.mean, prior.mean({**features, **neighbours_means(activity, own_mean, certainty)}))
        covariance = table(raters.covariance, np.diag(prior.variance)[np.tril_indices(len(prior.variance))])
        places = features["embedding"], features["graph_embedding"]
        return Users(mean, covariance, table(raters.noise, 1), own_mean, certainty, *places)

    def _among_raters(self, graph: sp.csr_array) -> sp.csr_array:
        return in_blocks(graph[self._raters][:, self._raters])

    def _widths(self, of_users: Features, of_items: Features) -> tuple[dict[str, int], dict[str, int]]:
        users, items = ({name: table.shape[1] for name, table in each.items()} for each in (of_users, of_items))
        return users | dict.fromkeys(self._graphs, self._rank + 1), items


@functools.partial(jit, static_argnums=0)
def _sweep(
    mesh: Any,
    state: State,
    ratings: FixedMatrix,
    graphs: list[FixedMatrix],
    features: Array,
    ridges: Array,
    wait: int,
    count: int,
) -> State:
    def one_sweep(number: Array, state: State) -> State:
        users, items, precision = state
        # The last sweep leaves the priors alone, so that they are the ones that the rows were solved with.
        learn = (number >= wait) & (number < count - 1)
        said = jnp.hstack([users.rows.own_mean, users.rows.certainty])
        heard = (devices.by_columns(FixedMatrix.matmat, graph, said, mesh) for graph in graphs)
        of_users = jnp.hstack([features[0], *(neighbours_mean(*jnp.split(each, 2, axis=1)) for each in heard)])
        both = precision, learn, mesh, mesh is None and ratings.on_cpu
        users = _step(users, _sums(ratings, items.rows, mesh), of_users, ridges[0], *both)
        items = _step(items, _sums(ratings.T, users.rows, mesh), features[1], ridges[1], *both)
        error = jnp.sum(items.rows.noise * items.rows.error)
        return State(users, items, (ratings.row_counts.sum() + _PSEUDO_RATINGS) / (error + _PSEUDO_RATINGS))

    return devices.gathered(jax.lax.fori_loop(0, count, one_sweep, state), mesh)


def _sums(ratings: FixedMatrix, other: Gaussians, mesh: Any) -> Sums:
    table = other.noise[:, None] * gaussians.second_moments(jnp, other.mean, other.covariance)
    return Sums(
        devices.by_columns(FixedMatrix.matmat, ratings.map(jnp.ones_like), table, mesh),
        devices.by_columns(FixedMatrix.matmat, ratings, table[:, -other.mean.shape[1] - 1 :], mesh),
        ratings.map(jnp.square).matmat(other.noise[:, None])[:, 0],
        ratings.row_counts.astype(table.dtype),
    )


def _step(
    side: Side, sums: Sums, features: Array, ridge: Array, precision: Array, learn: Array, mesh: Any, one_cpu: bool
) -> Side:
    """Updates the rows, then moves the prior toward the marginal likelihood's maximum. One CPU takes them in blocks."""
    expected = jnp.matmul(features, side.regression, precision=HIGHEST)

    def update(block: Array) -> Gaussians:
        sums, expected, noise = block
        return _update(sums, expected, side.variance, precision, noise, _PSEUDO_RATINGS)

    def in_cache(tables: Array) -> Gaussians:
        blocks = jax.tree.map(lambda table: table.reshape(-1, BLOCK, *table.shape[1:]), tables)
        return jax.tree.map(lambda table: table.reshape(-1, *table.shape[2:]), jax.lax.map(update, blocks))

    tables = devices.by_rows((sums, expected, side.rows.noise), mesh)
    rows = in_cache(tables) if one_cpu else update(tables)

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


def _stacked(features: Features, rows: np.ndarray | slice) -> np.ndarray:
    table = np.hstack([each[rows] for each in features.values()])
    return grown(table, whole_blocks(len(table)))


def _named_prior(side: Side, widths: dict[str, int]) -> Prior:
    return Prior(
        dict(zip(widths, np.split(side.regression, np.cumsum([*widths.values()])[:-1]), strict=True)), side.variance
    )
