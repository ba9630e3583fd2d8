"""TidalTrust, MoleTrust and TrustWalker: the ratings of the users whom a walk through the trust graph reaches."""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.baselines.ratings.partial import predict_or_fall_back, top_or_fall_back
from trustjax.data.arrays import resized, rows_of, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.graph.random_walks import Walker, expected_ratings, item_similarity, make_walker
from trustjax.graph.trust_walks import RatedGraph, Rule, trusted_means, trusted_table
from trustjax.prepared import once
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.hyperparameters import setting
from trustjax.serving.biases import Biases
from trustjax.serving.scorer import Prediction, Scorer
from trustjax.serving.top import Lists, Shelf
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True)
class Walks:
    """TidalTrust's or MoleTrust's `Rule`. Both read the links and ratings as they predict."""

    tidal: bool
    horizon: int
    threshold: float
    fallback: Biases

    needs_merging = True

    @property
    def data(self) -> Dataset:
        return self.fallback.data

    def _centres(self, users: np.ndarray) -> np.ndarray:
        """MoleTrust averages deviations from each user's mean, and TidalTrust raw ratings."""
        return np.zeros(len(users)) if self.tidal else take_known(self.data.user_means, users)

    @once
    def _job(self) -> tuple[RatedGraph, Rule]:
        data = self.data
        values = data.rated.matrix(data.rated.rating - self._centres(data.rated.user))
        graph = RatedGraph(rows_of(data.graph), rows_of(data.trusters), rows_of(values.T))
        return graph, Rule(self.tidal, self.horizon, self.threshold)

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        users = profiles.rows[users]
        own = trusted_means(*self._job, users, items) + self._centres(users)
        return predict_or_fall_back(own, self.fallback, users, items)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        items = shelf.items

        def overwrite(users: np.ndarray, table: np.ndarray) -> None:
            own = trusted_table(*self._job, users, items) + self._centres(users)[:, None]
            np.copyto(table, own, where=~np.isnan(own))

        return top_or_fall_back(overwrite, self.fallback, profiles.rows, items, count, excluded)

    def updated(self, data: Dataset, changed: np.ndarray) -> "Walks":
        return dataclasses.replace(self, fallback=self.fallback.updated(data, changed))


@dataclasses.dataclass(frozen=True)
class RandomWalks:
    """TrustWalker's similar items, and how long and how many its walks are."""

    similarity: Annotated[sp.csr_array, "items items"]
    horizon: int
    walks: int
    fallback: Biases

    def __post_init__(self) -> None:
        if not (1 <= self.horizon <= 20 and 1 <= self.walks <= 100_000):
            raise ValueError("the walks are too long or too many")

    needs_merging = True

    @property
    def data(self) -> Dataset:
        return self.fallback.data

    @once
    def _walker(self) -> Walker:
        return make_walker(self.data.graph, self.data.rated.matrix(self.data.rated.rating), self.similarity)

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        own = expected_ratings(self._walker, profiles.rows[users], items, self.horizon, self.walks)
        return predict_or_fall_back(own, self.fallback, profiles.rows[users], items)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        items = shelf.items

        def overwrite(users: np.ndarray, table: np.ndarray) -> None:
            pairs = np.tile(users, len(items)), np.repeat(items, len(users))
            own = expected_ratings(self._walker, *pairs, self.horizon, self.walks).reshape(len(items), len(users)).T
            np.copyto(table, own, where=~np.isnan(own))

        return top_or_fall_back(overwrite, self.fallback, profiles.rows, items, count, excluded)

    def updated(self, data: Dataset, changed: np.ndarray) -> "RandomWalks":
        """A new item has no similar items until the next training."""
        similarity = resized(self.similarity, len(data.items), len(data.items))
        return dataclasses.replace(self, similarity=similarity, fallback=self.fallback.updated(data, changed))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TidalTrust(WithBiases):
    """The trust-weighted mean rating of an item's nearest raters (Golbeck, 2005)."""

    name: ClassVar[str] = "tidaltrust"
    needs_trust: ClassVar[bool] = True

    horizon: int = setting(6, "the longest path to a rater", low=1, high=1000)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Walks(True, self.horizon, 0.0, self.biases(data))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoleTrust(WithBiases):
    """The user's mean plus the trust-weighted deviations of raters within a horizon (Massa and Avesani, 2007)."""

    name: ClassVar[str] = "moletrust"
    needs_trust: ClassVar[bool] = True

    horizon: int = setting(3, "the longest path to a rater", low=1, high=1000)
    threshold: float = setting(0.6, "the least trust at which a user passes trust on", high=1)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Walks(False, self.horizon, self.threshold, self.biases(data))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustWalker(WithBiases):
    """The expected rating, of the item or a similar one, that a random walk returns (Jamali and Ester, 2009)."""

    name: ClassVar[str] = "trustwalker"
    needs_trust: ClassVar[bool] = True

    horizon: int = setting(6, "the most links in a walk", low=1, high=20)
    walks: int = setting(200, "walks from each user", low=1, high=100_000)
    neighbours: int = setting(100, "similar items kept for each item", low=1)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        similarity = item_similarity(data.rated.matrix(data.rated.rating), self.neighbours)
        return RandomWalks(similarity, self.horizon, self.walks, self.biases(data))
