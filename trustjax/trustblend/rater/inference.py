"""Fitting the factors by variational inference, in JAX.

A sweep updates all users and then all items. It also estimates the priors' regressions, the biases' prior variance and
the noise levels, so there is nothing to tune.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.compiling import jit
from trustjax.data.arrays import grown, resized
from trustjax.data.attributes import Attributes
from trustjax.sparse import FixedMatrix
from trustjax.training.run import Run
from trustjax.trustblend.network import Features
from trustjax.trustblend.rater import gaussians
from trustjax.trustblend.rater.activity import Activity, entry_counts, tokens_of
from trustjax.trustblend.rater.gaussians import Array, Backend, Gaussians, Sums
from trustjax.trustblend.rater.posterior import (
    ItemFactors,
    Posterior,
    Prior,
    UserFactors,
    item_features,
    neighbours_means,
    user_features,
)
from trustjax.trustblend.rater.priors import PriorInputs, PriorState, TokenMatrix, first_prior, improved, prior_means
from trustjax.trustblend.rater.spectra import BLOCK, find_bases, in_blocks, leading_directions, whole_blocks

# These were chosen on validation ratings of FilmTrust and Epinions.
_RIDGES = {"constant": 7, "log_count": 60, "embedding": 15, "graph_embedding": 15, "neighbours": 7, "distrusted": 7}
_FIRST_SIZE = 0.4  # of the items' factors

_update = jax.jit(functools.partial(gaussians.update, Backend(jnp, jax.lax.fori_loop)))  # traced once for both sides


class Side(NamedTuple):
    """The users or the items, padded to whole blocks, and their prior."""

    rows: Gaussians
    prior: PriorState


class State(NamedTuple):
    """Where the sweeps have got to."""

    users: Side
    items: Side
    precision: Array


class Inference:
    """Fits factors to some activity, or to parts of it.

    The parts share its bases and attributes, which know nothing of the ratings' values. They are padded to its size, so
    they share compiled code too. Only users with ratings are swept, since nobody learns from the others.
    """

    def __init__(self, whole: Activity, rank: int, run: Run) -> None:
        self._rank, self._run, self._bases = rank, run, find_bases(whole, run)
        self._raters, self._room = np.flatnonzero(entry_counts(whole.ratings)), whole.taken.nnz
        self._rows = self._raters, np.arange(whole.ratings.shape[1])
        self._tokens = [*map(_token_matrix, (whole.data.user_attributes, whole.data.item_attributes), self._rows)]
        self._graphs = {
            name: self._among_raters(graph).nnz for name, graph in sorted(whole.graphs.items()) if graph.nnz
        }

    def sweep(self, activity: Activity, count: int, start: State | None = None) -> tuple[State, Features, Features]:
        """The state after some sweeps, from which a fit to more activity can `start`, and what the priors read."""
        of_users = user_features(activity, activity.taken, self._bases)
        of_items = item_features(activity, of_users["embedding"])
        widths = self._widths(of_users, of_items)
        inputs = [*map(_inputs, (of_users, of_items), self._rows, widths, self._tokens)]
        if start is None:
            users, items = (_blank(each, self._rank) for each in inputs)
            start = State(users, _with_directions(items, activity, self._room, self._run), np.float32(1.5))
        ratings = FixedMatrix.from_scipy(in_blocks(activity.ratings[self._raters]), room=self._room)
        graphs = [
            FixedMatrix.from_scipy(self._among_raters(activity.graphs[name]), room=room, symmetric=name == "neighbours")
            for name, room in self._graphs.items()
        ]
        return _sweep(self._run.mesh, start, ratings, graphs, inputs, count), of_users, of_items

    def fit(self, activity: Activity, sweeps: int, start: State) -> Posterior:
        """The factors of `activity`."""
        state, of_users, of_items = self.sweep(activity, sweeps, start)
        users, items, precision = jax.device_get(state)
        user_prior, item_prior = map(_named_prior, (users.prior, items.prior), self._widths(of_users, of_items))
        q = Gaussians(*(table[: len(of_items["embedding"])] for table in items.rows))
        return Posterior(
            self._everyone(activity, users.rows, user_prior, of_users),
            ItemFactors(q.mean, q.covariance, q.noise, of_items["embedding"]),
            self._bases,
            user_prior,
            item_prior,
            float(precision),
        )

    def _everyone(self, activity: Activity, raters: Gaussians, prior: Prior, features: Features) -> UserFactors:
        """A user without ratings has their prior."""

        def table(of_raters: np.ndarray, of_others: np.ndarray | float) -> np.ndarray:
            rows = np.full((activity.ratings.shape[0], *of_raters.shape[1:]), of_others, np.float32)
            rows[self._raters] = of_raters[: len(self._raters)]
            return rows

        own_mean, certainty = table(raters.own_mean, 0), table(raters.certainty, 0)
        of_neighbours = neighbours_means(activity, own_mean, certainty, Posterior.pseudo_neighbours)
        mean = table(raters.mean, prior.mean({**features, **of_neighbours}))
        covariance = table(raters.covariance, np.diag(prior.variance)[np.tril_indices(len(prior.variance))])
        embeddings = features["embedding"], features["graph_embedding"]
        return UserFactors(mean, covariance, table(raters.noise, 1), own_mean, certainty, *embeddings)

    def _among_raters(self, graph: sp.csr_array) -> sp.csr_array:
        return in_blocks(graph[self._raters][:, self._raters])

    def _widths(self, of_users: Features, of_items: Features) -> tuple[dict[str, int], dict[str, int]]:
        """Of each side's dense features, by name."""
        users, items = (
            {name: table.shape[1] for name, table in each.items() if name in _RIDGES} for each in (of_users, of_items)
        )
        return users | dict.fromkeys(self._graphs, self._rank + 1), items


@functools.partial(jit, static_argnums=0)
def _sweep(
    mesh: Any,
    state: State,
    ratings: FixedMatrix,
    graphs: list[FixedMatrix],
    inputs: list[PriorInputs],
    count: int,
) -> State:
    def neighbours_mean(graph: FixedMatrix, users: Gaussians) -> Array:
        sums = devices.by_columns(FixedMatrix.matmat, graph, jnp.hstack([users.own_mean, users.certainty]), mesh)
        own_means, certainties = jnp.split(sums, 2, axis=1)
        return own_means / (certainties + Posterior.pseudo_neighbours)

    def one_sweep(number: Array, state: State) -> State:
        (users, items, precision), (of_users, of_items) = state, inputs
        # The last sweep leaves the priors alone, so that they are the ones that the rows were solved with.
        learn = number < count - 1
        features = jnp.hstack([of_users.features, *(neighbours_mean(graph, users.rows) for graph in graphs)])
        both = precision, learn, mesh, mesh is None and ratings.on_cpu
        users = _step(users, _sums(ratings, items.rows, mesh), of_users._replace(features=features), *both)
        items = _step(items, _sums(ratings.T, users.rows, mesh), of_items, *both)
        error, pseudo = jnp.sum(items.rows.noise * items.rows.error), Posterior.pseudo_ratings
        return State(users, items, (ratings.row_counts.sum() + pseudo) / (error + pseudo))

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
    side: Side, sums: Sums, inputs: PriorInputs, precision: Array, learn: Array, mesh: Any, one_cpu: bool
) -> Side:
    """Updates the rows, which one CPU takes in blocks that stay in its cache. Then the prior may `learn` from them."""
    expected = prior_means(side.prior, inputs)

    def update(block: Array) -> Gaussians:
        sums, expected, noise = block
        return _update(sums, expected, side.prior.variance, precision, noise, Posterior.pseudo_ratings)

    def in_cache(tables: Array) -> Gaussians:
        blocks = jax.tree.map(lambda table: table.reshape(-1, BLOCK, *table.shape[1:]), tables)
        return jax.tree.map(lambda table: table.reshape(-1, *table.shape[2:]), jax.lax.map(update, blocks))

    tables = devices.by_rows((sums, expected, side.rows.noise), mesh)
    rows = in_cache(tables) if one_cpu else update(tables)
    prior = improved(side.prior, inputs, expected, rows, mesh)
    return Side(rows, jax.tree.map(lambda new, old: jnp.where(learn, new, old), prior, side.prior))


def _token_matrix(attributes: Attributes | None, rows: np.ndarray) -> TokenMatrix | None:
    if attributes is None or (tokens := tokens_of(attributes)) is None:
        return None
    tokens = tokens[rows]
    padded = resized(tokens, whole_blocks(tokens.shape[0]), tokens.shape[1])
    return TokenMatrix(FixedMatrix.from_scipy(padded), attributes.attribute_of)


def _inputs(features: Features, rows: np.ndarray, widths: dict[str, int], tokens: TokenMatrix | None) -> PriorInputs:
    table = np.hstack([each[rows] for name, each in features.items() if name in widths])
    ridge = np.repeat(np.array([_RIDGES[name] for name in widths], np.float32), [*widths.values()])
    return PriorInputs(grown(table, whole_blocks(len(table))), ridge, tokens)


def _blank(inputs: PriorInputs, rank: int) -> Side:
    """Rows at zero, with average noise."""
    height, size = len(inputs.features), rank + 1
    mean, own_mean, certainty = np.zeros((3, height, size), np.float32)
    covariance, ones = np.zeros((height, size * (size + 1) // 2), np.float32), np.ones(height, np.float32)
    return Side(Gaussians(mean, covariance, ones, own_mean, certainty, ones), first_prior(inputs, size))


def _with_directions(items: Side, activity: Activity, room: int, run: Run) -> Side:
    """Factors would never move from zero, so the items' start as the leading directions of the ratings."""
    mean = items.rows.mean.copy()
    directions = leading_directions(activity, mean.shape[1] - 1, room, run)
    mean[: len(directions), : directions.shape[1]] = _FIRST_SIZE * directions
    return items._replace(rows=items.rows._replace(mean=mean))


def _named_prior(prior: PriorState, widths: dict[str, int]) -> Prior:
    regression = dict(zip(widths, np.split(prior.regression, np.cumsum([*widths.values()])[:-1]), strict=True))
    if prior.of_tokens is not None:
        regression["attributes"], regression["attributes_alone"] = np.hsplit(prior.of_tokens.weights, 2)
    return Prior(regression, prior.variance)
