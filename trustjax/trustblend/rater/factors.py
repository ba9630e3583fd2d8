"""The fitted Bayesian factors, and solving for some rows in NumPy while the others stay fixed.

Each row's prior mean is a regression on its place by who took up what and, for a user, on their place in the trust
graph and on what linked users' own ratings say. That is how a user without ratings gets factors.
"""

import dataclasses
import functools
from typing import Annotated, TypeVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import compressed, row_dots, with_values
from trustjax.threads import in_chunks
from trustjax.trustblend.network import Features
from trustjax.trustblend.rater import gaussians
from trustjax.trustblend.rater.activity import Activity, entry_counts, with_new_rows
from trustjax.trustblend.rater.embeddings import Bases, embed_items
from trustjax.trustblend.rater.gaussians import NUMPY, Array, Gaussians, Sums

_NOISE_ROUNDS = 3  # a row's posterior and its noise level depend on each other, and settle in so many
_IN_CACHE = 1024  # rows


@dataclasses.dataclass(frozen=True)
class Users:
    """The users' `Gaussians`, and their places from `Bases.embed_users`."""

    mean: Annotated[np.ndarray, "users+1 size"]
    covariance: Annotated[np.ndarray, "users+1 packed"]
    noise: Annotated[np.ndarray, "users+1"]
    own_mean: Annotated[np.ndarray, "users+1 size"]
    certainty: Annotated[np.ndarray, "users+1 size"]
    embedding: Annotated[np.ndarray, "users+1 width"]
    graph_embedding: Annotated[np.ndarray, "users+1 graph_width"]


@dataclasses.dataclass(frozen=True)
class Items:
    """The items' `Gaussians`, and their places from `embed_items`."""

    mean: Annotated[np.ndarray, "items+1 size"]
    covariance: Annotated[np.ndarray, "items+1 packed"]
    noise: Annotated[np.ndarray, "items+1"]
    embedding: Annotated[np.ndarray, "items+1 width"]


@dataclasses.dataclass(frozen=True)
class Prior:
    """N(Σ features[name] @ regression[name], diag(variance))."""

    regression: dict[str, Annotated[np.ndarray, "_ size"]]
    variance: Annotated[np.ndarray, "size"]

    def mean(self, features: Features) -> np.ndarray:
        """Each row's prior mean."""
        return functools.reduce(np.add, (features[name] @ weights for name, weights in self.regression.items()))


def prior_features(counts: np.ndarray, embedding: np.ndarray) -> dict[str, np.ndarray]:
    """What the prior of a user or an item with so many ratings reads."""
    counts = counts.astype(np.float32)[:, None]
    return {"constant": np.ones_like(counts), "log_count": np.log1p(counts), "embedding": embedding}


def user_features(activity: Activity, embedding: np.ndarray, graph_embedding: np.ndarray) -> dict[str, np.ndarray]:
    """What a user's prior reads, besides `neighbours_means`."""
    of_links = {"log_links": np.log1p(entry_counts(activity.ties))[:, None], "graph_embedding": graph_embedding}
    return prior_features(entry_counts(activity.ratings), embedding) | of_links


def neighbours_mean(own_means: Array, certainties: Array) -> Array:
    """What linked users' own ratings say, averaged by certainty, from those two sums over them."""
    return own_means / (certainties + 1)


def neighbours_means(activity: Activity, own_mean: np.ndarray, certainty: np.ndarray) -> dict[str, np.ndarray]:
    """A `neighbours_mean` for each graph, from those two tables of all users."""
    return {name: neighbours_mean(graph @ own_mean, graph @ certainty) for name, graph in activity.graphs.items()}


@dataclasses.dataclass(frozen=True)
class Factors:
    """Both sides, and what it takes to solve for a new row.

    Attributes:
        precision: τ.
        pseudo_ratings: A row's noise level is estimated as if it also had this many average ratings.
    """

    users: Users
    items: Items
    bases: Bases
    user_prior: Prior
    item_prior: Prior
    precision: float
    pseudo_ratings: float

    def __post_init__(self) -> None:
        users, items, size = self.users, self.items, self.users.mean.shape[1]
        width, graph_width, packed = self.bases.items.shape[1], self.bases.users.shape[1], size * (size + 1) // 2
        both = {"constant": 1, "log_count": 1, "embedding": width}
        linked = {"log_links": 1, "graph_embedding": graph_width, "neighbours": size, "distrusted": size}
        fits = users.graph_embedding.shape[1] == graph_width and min(self.precision, self.pseudo_ratings) > 0
        for side, prior, read in ((users, self.user_prior, both | linked), (items, self.item_prior, both)):
            fits &= (side.mean.shape[1], side.covariance.shape[1], side.embedding.shape[1]) == (size, packed, width)
            fits &= all(each.shape == (read.get(name), size) for name, each in prior.regression.items())
            fits &= len(prior.variance) == size and (prior.variance > 0).all() and (side.noise > 0).all()
        if not fits:
            raise ValueError("the rating factors and their priors do not fit each other")

    def mean(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The expected standardised rating of each pair. Neither side may be `UNKNOWN`."""
        biases = users.mean[rows, -1], self.items.mean[items, -1]
        return row_dots(users.mean, self.items.mean, rows, items) - biases[0] * biases[1] + biases[0] + biases[1]

    def variances(self, users: Users, rows: np.ndarray, items: np.ndarray, mean: np.ndarray) -> tuple[Array, Array]:
        """The variance of each pair's `mean`, and that of the noise around it."""
        moments = _moments(users, rows), _moments(self.items, items)
        noise = 1 / (self.precision * users.noise[rows] * self.items.noise[items])
        return gaussians.rating_variance(*moments, mean, users.mean.shape[1]), noise

    def solve_users(self, activity: Activity) -> Users:
        """The users of `activity`, given the items and the users to whom they are linked."""
        embedding, graph_embedding = self.bases.embed_users(activity)
        features = user_features(activity, embedding, graph_embedding)
        features |= neighbours_means(activity, self.users.own_mean, self.users.certainty)
        solved = self._solve(activity.ratings, self.items, self.user_prior, features)
        return Users(*solved[:5], embedding, graph_embedding)

    def solve_items(self, everyone: Activity, items: np.ndarray) -> Items:
        """Some items, given their users."""
        ratings, embedding = everyone.ratings.T.tocsr()[items], embed_items(everyone, self.users.embedding)[items]
        solved = self._solve(ratings, self.users, self.item_prior, prior_features(entry_counts(ratings), embedding))
        return Items(*solved[:3], embedding)

    def extended(self, everyone: Activity, changed: np.ndarray, theirs: Activity) -> "Factors":
        """With rows for new users and items, and with the `changed` users and their items solved again."""
        users, items = (size - 1 for size in everyone.ratings.shape)
        factors = dataclasses.replace(
            self,
            users=Users(*(with_new_rows(table, users) for table in vars(self.users).values())),
            items=Items(*(with_new_rows(table, items) for table in vars(self.items).values())),
            bases=Bases(with_new_rows(self.bases.items, items), with_new_rows(self.bases.users, users)),
        )
        touched = np.unique(theirs.taken.indices)
        _write(factors.users, changed, factors.solve_users(theirs))
        _write(factors.items, touched, factors.solve_items(everyone, touched))
        _write(factors.users, changed, factors.solve_users(theirs))  # now they know new items, and each other
        return factors

    def _solve(self, ratings: sp.csr_array, other: Users | Items, prior: Prior, features: Features) -> Gaussians:
        used, columns = np.unique(ratings.indices, return_inverse=True)  # so that the time ignores the data's size
        ratings = compressed(ratings.data, columns, ratings.indptr, len(used))
        table = other.noise[used, None] * _moments(other, used)
        sums = Sums(
            with_values(ratings, 1) @ table,
            ratings @ table[:, -len(prior.variance) - 1 :],
            with_values(ratings, ratings.data**2) @ table[:, -1],
            entry_counts(ratings),
        )
        means = prior.mean(features)

        def block(start: int, stop: int) -> Gaussians:
            own = Sums(*(table[start:stop] for table in sums)), means[start:stop], prior.variance, self.precision
            noise = np.ones(stop - start, np.float32)
            for _ in range(_NOISE_ROUNDS):
                solved = gaussians.update(NUMPY, *own, noise, self.pseudo_ratings)
                noise = solved.noise
            return solved

        parts = zip(*in_chunks(block, len(means), _IN_CACHE), strict=True)
        return Gaussians(*(np.ascontiguousarray(np.concatenate(tables), np.float32) for tables in parts))


def _moments(side: Users | Items, rows: np.ndarray) -> np.ndarray:
    return gaussians.second_moments(np, side.mean.take(rows, axis=0), side.covariance.take(rows, axis=0))


_Side = TypeVar("_Side", Users, Items)


def _write(side: _Side, rows: np.ndarray, solved: _Side) -> None:
    for name, table in vars(solved).items():
        getattr(side, name)[rows] = table[: len(rows)]
