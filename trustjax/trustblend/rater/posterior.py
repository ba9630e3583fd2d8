"""The fitted Bayesian factors, and solving for some rows in NumPy while the others stay fixed.

Each row's prior mean is a regression on its attributes, on its embedding and, for a user, on what linked users' own
ratings say. That is how a user or an item without ratings gets factors.
"""

import dataclasses
import functools
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import compressed, only_entries, row_dots, rows_or_empty, unit_rows, with_values
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.threads import in_chunks
from trustjax.trustblend.network import Features
from trustjax.trustblend.rater import gaussians
from trustjax.trustblend.rater.activity import Activity, entry_counts, tokens_of
from trustjax.trustblend.rater.gaussians import NUMPY, Array, Gaussians, Sums

_ROWS_AT_ONCE = 1024  # whose systems stay in a CPU's cache


@dataclasses.dataclass(frozen=True)
class UserFactors:
    """The users' `Gaussians`, and their embeddings by items and by links."""

    mean: Annotated[np.ndarray, "users+1 size"]
    covariance: Annotated[np.ndarray, "users+1 packed"]
    noise: Annotated[np.ndarray, "users+1"]
    own_mean: Annotated[np.ndarray, "users+1 size"]
    certainty: Annotated[np.ndarray, "users+1 size"]
    embedding: Annotated[np.ndarray, "users+1 width"]
    graph_embedding: Annotated[np.ndarray, "users+1 graph_width"]


@dataclasses.dataclass(frozen=True)
class ItemFactors:
    """The items' `Gaussians`, and their embeddings among their users."""

    mean: Annotated[np.ndarray, "items+1 size"]
    covariance: Annotated[np.ndarray, "items+1 packed"]
    noise: Annotated[np.ndarray, "items+1"]
    embedding: Annotated[np.ndarray, "items+1 width"]


@dataclasses.dataclass(frozen=True)
class Bases:
    """Leading singular vectors of who took up what, and of the links. They know nothing of the ratings' values."""

    items: Annotated[np.ndarray, "items+1 width"]
    users: Annotated[np.ndarray, "users+1 graph_width"]


@dataclasses.dataclass(frozen=True)
class Prior:
    """N(Σ features[name] @ regression[name], diag(variance))."""

    regression: dict[str, Annotated[np.ndarray, "_ size"]]
    variance: Annotated[np.ndarray, "size"]

    def mean(self, features: Features) -> np.ndarray:
        """Each row's prior mean."""
        return functools.reduce(np.add, (features[name] @ weights for name, weights in self.regression.items()))


def user_features(activity: Activity, taken: sp.csr_array, bases: Bases) -> dict[str, Array]:
    """What a user's prior reads, besides `neighbours_means`. They are embedded by the items in `taken`."""
    tokens = tokens_of(activity.profiles.own.user_attributes)
    embeddings = {"embedding": taken @ bases.items, "graph_embedding": activity.ties @ bases.users}
    return _features(entry_counts(activity.ratings), embeddings, tokens)


def item_features(everyone: Activity, user_embedding: np.ndarray) -> dict[str, Array]:
    """What an item's prior reads. Its embedding lies among those of its users."""
    counts = np.bincount(everyone.item, minlength=everyone.ratings.shape[1])
    return _features(counts, {"embedding": everyone.taken.T @ user_embedding}, tokens_of(everyone.data.item_attributes))


def _features(counts: np.ndarray, embeddings: Features, tokens: sp.csr_array | None) -> dict[str, Array]:
    """A row without any embedding reads its attributes through a regression of their own."""
    counts = counts.astype(np.float32)[:, None]
    features = {"constant": np.ones_like(counts), "log_count": np.log1p(counts)}
    features |= {name: unit_rows(table) for name, table in embeddings.items()}
    if tokens is not None:
        embedded = np.any([table.any(axis=1) for table in embeddings.values()], axis=0).repeat(np.diff(tokens.indptr))
        features |= {"attributes": only_entries(tokens, embedded), "attributes_alone": only_entries(tokens, ~embedded)}
    return features


def neighbours_means(activity: Activity, own_mean: Array, certainty: Array, shrinkage: float) -> dict[str, np.ndarray]:
    """For each graph, the linked users' `own_mean`, averaged by their `certainty`."""
    return {name: graph @ own_mean / (graph @ certainty + shrinkage) for name, graph in activity.graphs.items()}


@dataclasses.dataclass(frozen=True)
class Posterior:
    """Both sides, and what it takes to solve for a new row.

    Attributes:
        precision: τ.
        pseudo_ratings: A row's noise level is estimated as if it also had this many average ratings.
        pseudo_neighbours: A mean over linked users starts as if from this many average ones.
        noise_rounds: How often a new row's posterior and its noise level are solved in turn.
    """

    users: UserFactors
    items: ItemFactors
    bases: Bases
    user_prior: Prior
    item_prior: Prior
    precision: float
    pseudo_ratings: float = 25.0
    pseudo_neighbours: float = 1.0
    noise_rounds: int = 3

    def __post_init__(self) -> None:
        users, items, size = self.users, self.items, self.users.mean.shape[1]
        width, graph_width, packed = self.bases.items.shape[1], self.bases.users.shape[1], size * (size + 1) // 2
        both = {"constant": 1, "log_count": 1, "embedding": width}
        linked = {"graph_embedding": graph_width, "neighbours": size, "distrusted": size}
        fits = users.graph_embedding.shape[1] == graph_width
        fits &= min(self.precision, self.pseudo_ratings, self.pseudo_neighbours, self.noise_rounds) > 0
        for side, prior, read in ((users, self.user_prior, both | linked), (items, self.item_prior, both)):
            fits &= (side.mean.shape[1], side.covariance.shape[1], side.embedding.shape[1]) == (size, packed, width)
            fits &= all(
                len(each) == read.get(name) for name, each in prior.regression.items() if "attributes" not in name
            )
            fits &= len(prior.variance) == size and (prior.variance > 0).all() and (side.noise > 0).all()
        if not fits:
            raise ValueError("the rating factors and their priors do not fit each other")

    def variances(self, users: UserFactors, rows: np.ndarray, items: np.ndarray, mean: np.ndarray) -> tuple[Array, ...]:
        """The variance of each pair's `mean`, and that of the noise around it."""
        moments = _moments(users, rows), _moments(self.items, items)
        noise = 1 / (self.precision * users.noise[rows] * self.items.noise[items])
        return gaussians.rating_variance(*moments, mean, users.mean.shape[1]), noise

    def unrated_means(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        """The means that some items would have without any events, from their attributes alone."""
        means = np.tile(self.items.mean[UNKNOWN], (len(items), 1))
        if data.item_attributes and (weights := self.item_prior.regression.get("attributes_alone")) is not None:
            means += rows_or_empty(data.item_attributes.tokens, items) @ weights
        return means

    def solve_users(self, activity: Activity) -> UserFactors:
        """The users of `activity`, given their items and the users to whom they are linked.

        An item that connects nobody counts as one without events, so what its other users did moves nothing.
        """
        features = user_features(activity, activity.shared, self.bases)
        features |= neighbours_means(activity, self.users.own_mean, self.users.certainty, self.pseudo_neighbours)
        ratings, items = _narrowed(activity.ratings)
        rare = ~activity.data.connects[items]
        known = _taken(self.items, np.where(rare, UNKNOWN, items))
        known.mean[rare] = self.unrated_means(activity.data, items[rare])
        solved = self._solve(ratings, known, self.user_prior.mean(features), self.user_prior.variance)
        return UserFactors(*solved[:5], features["embedding"], features["graph_embedding"])

    def solve_items(self, everyone: Activity, items: np.ndarray) -> ItemFactors:
        """Some items, given their users."""
        features = {name: table[items] for name, table in item_features(everyone, self.users.embedding).items()}
        ratings, users = _narrowed(everyone.ratings.T.tocsr()[items])
        prior = self.item_prior
        solved = self._solve(ratings, _taken(self.users, users), prior.mean(features), prior.variance)
        return ItemFactors(*solved[:3], features["embedding"])

    def with_rows(self, users: np.ndarray, items: np.ndarray) -> "Posterior":
        """A copy with these rows, in this order. An `UNKNOWN` one starts as a user or item of whom nothing is known."""
        users, items = np.append(users, UNKNOWN), np.append(items, UNKNOWN)
        bases = Bases(self.bases.items[items], self.bases.users[users])
        return dataclasses.replace(self, users=_taken(self.users, users), items=_taken(self.items, items), bases=bases)

    def _solve(
        self, ratings: sp.csr_array, other: UserFactors | ItemFactors, means: Array, variance: Array
    ) -> Gaussians:
        table = other.noise[:, None] * gaussians.second_moments(np, other.mean, other.covariance)
        sums = Sums(
            with_values(ratings, 1) @ table,
            ratings @ table[:, -len(variance) - 1 :],
            with_values(ratings, ratings.data**2) @ table[:, -1],
            entry_counts(ratings),
        )

        def block(start: int, stop: int) -> Gaussians:
            own = Sums(*(table[start:stop] for table in sums)), means[start:stop], variance, self.precision
            noise = np.ones(stop - start, np.float32)
            for _ in range(self.noise_rounds):
                solved = gaussians.update(NUMPY, *own, noise, self.pseudo_ratings)
                noise = solved.noise
            return solved

        parts = zip(*in_chunks(block, len(means), _ROWS_AT_ONCE), strict=True)
        return Gaussians(*(np.ascontiguousarray(np.concatenate(tables), np.float32) for tables in parts))


def expected_ratings(users: np.ndarray, items: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """p·q + a + b for pairs of rows of two tables of means. Neither row may be `UNKNOWN`."""
    user_bias, item_bias = users[rows, -1], items[columns, -1]
    return row_dots(users, items, rows, columns) - user_bias * item_bias + user_bias + item_bias


def _narrowed(matrix: sp.csr_array) -> tuple[sp.csr_array, np.ndarray]:
    """A matrix less its empty columns, and the columns that are left."""
    used, columns = np.unique(matrix.indices, return_inverse=True)
    return compressed(matrix.data, columns, matrix.indptr, len(used)), used


def _moments(side: UserFactors | ItemFactors, rows: np.ndarray) -> np.ndarray:
    return gaussians.second_moments(np, side.mean.take(rows, axis=0), side.covariance.take(rows, axis=0))


def _taken[Side: (UserFactors, ItemFactors)](side: Side, rows: np.ndarray) -> Side:
    return type(side)(*(table.take(rows, axis=0) for table in vars(side).values()))


def write_rows[Side: (UserFactors, ItemFactors)](side: Side, rows: np.ndarray, solved: Side) -> None:
    """Overwrites some rows of a side that nothing else holds yet."""
    for name, table in vars(solved).items():
        getattr(side, name)[rows] = table[: len(rows)]
