"""The memory-based baselines. Where their rule gives no value they return that of `bias`, marked as not covered."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import take_known
from trustjax.data.dataset import Dataset
from trustjax.graph.rows import overlaps, rows_of
from trustjax.graph.similarity import centred, nearest_rows
from trustjax.graph.trust_walks import Network, trusted_means
from trustjax.models.biases import Biases
from trustjax.models.config import Searched, setting, tuned
from trustjax.models.scorer import Prediction, Scorer, within_scale
from trustjax.training.run import Run


def _or_biases(data: Dataset, own: np.ndarray, fallback: Biases, users: np.ndarray, items: np.ndarray) -> Prediction:
    covered = ~np.isnan(own)
    return Prediction(within_scale(data, np.where(covered, own, fallback.unclipped(users, items))), covered)


def _oriented(data: Dataset, by_item: bool) -> sp.csr_array:
    ratings = data.matrix(data.rating)
    return ratings.T.tocsr() if by_item else ratings


@dataclasses.dataclass(frozen=True)
class Nearest(Scorer):
    """A user's (or item's) mean, plus the similarity-weighted deviations of its nearest neighbours."""

    similarity: sp.csr_array
    means: np.ndarray
    by_item: bool
    fallback: Biases

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        similar, deviations = self.derived(
            data, "rows", lambda: (rows_of(self.similarity), rows_of(centred(_oriented(data, self.by_item)).T))
        )
        rows, columns = (items, users) if self.by_item else (users, items)
        _, weight, total, *_ = overlaps(similar, deviations, rows, columns).T
        return _or_biases(
            data, self.means[rows] + total / np.where(weight > 0, weight, np.nan), self.fallback, users, items
        )


@dataclasses.dataclass(frozen=True)
class Walks(Scorer):
    """The ratings of the users whom a walk through the trust graph reaches."""

    tidal: bool
    horizon: int
    threshold: float
    fallback: Biases

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        def network() -> Network:
            values = data.rating if self.tidal else data.rating - data.user_means[data.user]
            return Network(rows_of(data.links), rows_of(data.links.T), rows_of(data.matrix(values).T))

        options: dict[str, Any] = {"tidal": self.tidal, "horizon": self.horizon, "threshold": self.threshold}
        means = trusted_means(self.derived(data, "network", network), users, items, **options)
        return _or_biases(
            data, means if self.tidal else means + take_known(data.user_means, users), self.fallback, users, items
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class UserCF(Searched):
    """Mean-centred nearest users under shrunk Pearson similarity."""

    name: ClassVar[str] = "user_cf"
    by_item: ClassVar[bool] = False

    neighbours: int | None = tuned(100, (10, 30, 300), "k, how many nearest neighbours are kept", low=1)
    shrinkage: float | None = tuned(25.0, (1.0, 5.0, 100.0), "common ratings at which a similarity counts half")

    def learn(self, data: Dataset, run: Run) -> Scorer:
        ratings, chosen = _oriented(data, self.by_item), self.hparams
        means = ratings.sum(axis=1) / np.maximum(np.diff(ratings.indptr), 1)
        return Nearest(
            nearest_rows(ratings, chosen["neighbours"], chosen["shrinkage"]), means, self.by_item, self.biases(data)
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ItemCF(UserCF):
    """Mean-centred nearest items under shrunk Pearson similarity."""

    name: ClassVar[str] = "item_cf"
    by_item: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class TidalTrust(Searched):
    """The trust-weighted mean rating of an item's nearest raters (Golbeck, 2005)."""

    name: ClassVar[str] = "tidaltrust"
    needs_trust: ClassVar[bool] = True

    horizon: int = setting(6, "the longest path to a rater", low=1, high=1000)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Walks(True, self.horizon, 0.0, self.biases(data))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoleTrust(TidalTrust):
    """The user's mean plus the trust-weighted deviations of raters within a horizon (Massa and Avesani, 2007)."""

    name: ClassVar[str] = "moletrust"

    horizon: int = setting(3, "the longest path to a rater", low=1, high=1000)
    threshold: float = setting(0.6, "the least trust at which a user passes trust on", high=1)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Walks(False, self.horizon, self.threshold, self.biases(data))
