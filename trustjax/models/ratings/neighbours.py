"""The memory-based baselines. Where their rule gives no value they return that of `bias`, marked as not covered."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import rows_or_empty, take_known
from trustjax.data.dataset import Dataset
from trustjax.graph.rows import overlaps, rows_of
from trustjax.graph.similarity import centred, nearest_rows
from trustjax.graph.trust_walks import Network, Rule, trusted_means, trusted_table
from trustjax.models.biases import Biases, bias_penalty, biases_for
from trustjax.models.config import Config
from trustjax.models.hyperparameters import setting, tuned
from trustjax.models.ranking import Lists, top_of_blocks
from trustjax.models.scorer import Prediction, Scorer, derived, within_scale
from trustjax.training.run import Run


class _Partial:
    """A rule that gives NaN where it has no value."""

    fallback: Biases

    def _at_pairs(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _overwrite(self, data: Dataset, users: np.ndarray, items: np.ndarray, table: np.ndarray) -> None:
        """Writes the rule's values into a [users, items] table, which is much faster than pair by pair."""
        raise NotImplementedError

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        own = self._at_pairs(data, users, items)
        covered = ~np.isnan(own)
        return Prediction(within_scale(data, np.where(covered, own, self.fallback.unclipped(users, items))), covered)

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        of_users = (self.fallback.mean + take_known(self.fallback.user, users)).astype(np.float32)
        of_items = self.fallback.item[items].astype(np.float32)

        def scores(block: slice) -> np.ndarray:
            table = of_users[block, None] + of_items
            self._overwrite(data, users[block], items, table)
            return table

        lists = top_of_blocks(scores, count, items, excluded)
        return lists._replace(scores=within_scale(data, lists.scores))


def _oriented(data: Dataset, by_item: bool) -> sp.csr_array:
    ratings = data.rated.matrix(data.rated.rating)
    return ratings.T.tocsr() if by_item else ratings


@dataclasses.dataclass(frozen=True)
class Nearest(_Partial):
    """A user's (or item's) mean, plus the similarity-weighted deviations of its nearest neighbours."""

    similarity: sp.csr_array
    means: np.ndarray
    by_item: bool
    fallback: Biases

    def _deviations(self, data: Dataset) -> sp.csr_array:
        return centred(_oriented(data, self.by_item))

    def _at_pairs(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        similar, deviations = derived(
            self, data, "rows", lambda: (rows_of(self.similarity), rows_of(self._deviations(data).T))
        )
        rows, columns = (items, users) if self.by_item else (users, items)
        _, weight, total, *_ = overlaps(similar, deviations, rows, columns).T
        return self.means[rows] + total / np.where(weight > 0, weight, np.nan)

    def _overwrite(self, data: Dataset, users: np.ndarray, items: np.ndarray, table: np.ndarray) -> None:
        def operands() -> tuple[sp.csr_array, sp.csr_array]:
            # One complex product sums both the weighted deviations and the weights.
            similar, both = self.similarity.astype(np.complex64), self._deviations(data).astype(np.complex64)
            both.data += 1j
            return (both.T.tocsr(), similar.T.tocsr()) if self.by_item else (similar, both)

        left, right = derived(self, data, "operands", operands)
        sums = rows_or_empty(left, users) @ right
        sums = (sums if len(items) == sums.shape[1] else sums[:, items]).tocoo()
        means = self.means[items[sums.col] if self.by_item else users[sums.row]]
        table[sums.row, sums.col] = means + sums.data.real / sums.data.imag


@dataclasses.dataclass(frozen=True)
class Walks(_Partial):
    """The ratings of the users whom a walk through the trust graph reaches."""

    tidal: bool
    horizon: int
    threshold: float
    fallback: Biases

    @property
    def _rule(self) -> Rule:
        return Rule(self.tidal, self.horizon, self.threshold)

    def _centres(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        """MoleTrust averages deviations from each user's mean, and TidalTrust raw ratings."""
        return np.zeros(len(users)) if self.tidal else take_known(data.user_means, users)

    def _network(self, data: Dataset) -> Network:
        def build() -> Network:
            values = data.rated.matrix(data.rated.rating - self._centres(data, data.rated.user))
            return Network(rows_of(data.graph), rows_of(data.graph.T), rows_of(values.T))

        return derived(self, data, "network", build)

    def _at_pairs(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return trusted_means(self._network(data), self._rule, users, items) + self._centres(data, users)

    def _overwrite(self, data: Dataset, users: np.ndarray, items: np.ndarray, table: np.ndarray) -> None:
        own = trusted_table(self._network(data), self._rule, users, items) + self._centres(data, users)[:, None]
        np.copyto(table, own, where=~np.isnan(own))


@dataclasses.dataclass(frozen=True, kw_only=True)
class UserCF(Config):
    """Mean-centred nearest users under shrunk Pearson similarity."""

    name: ClassVar[str] = "user_cf"
    by_item: ClassVar[bool] = False

    user_bias_penalty: float | None = bias_penalty("user")
    item_bias_penalty: float | None = bias_penalty("item")
    neighbours: int | None = tuned(100, (10, 30, 300), "k, how many nearest neighbours are kept", low=1)
    shrinkage: float | None = tuned(25.0, (1.0, 5.0, 100.0), "common ratings at which a similarity counts half")

    def learn(self, data: Dataset, run: Run) -> Scorer:
        ratings, chosen = _oriented(data, self.by_item), self.hparams
        means = ratings.sum(axis=1) / np.maximum(np.diff(ratings.indptr), 1)
        return Nearest(
            nearest_rows(ratings, chosen["neighbours"], chosen["shrinkage"]),
            means,
            self.by_item,
            biases_for(self, data),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ItemCF(UserCF):
    """Mean-centred nearest items under shrunk Pearson similarity."""

    name: ClassVar[str] = "item_cf"
    by_item: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class TidalTrust(Config):
    """The trust-weighted mean rating of an item's nearest raters (Golbeck, 2005)."""

    name: ClassVar[str] = "tidaltrust"
    needs_trust: ClassVar[bool] = True

    user_bias_penalty: float | None = bias_penalty("user")
    item_bias_penalty: float | None = bias_penalty("item")
    horizon: int = setting(6, "the longest path to a rater", low=1, high=1000)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Walks(True, self.horizon, 0.0, biases_for(self, data))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoleTrust(TidalTrust):
    """The user's mean plus the trust-weighted deviations of raters within a horizon (Massa and Avesani, 2007)."""

    name: ClassVar[str] = "moletrust"

    horizon: int = setting(3, "the longest path to a rater", low=1, high=1000)
    threshold: float = setting(0.6, "the least trust at which a user passes trust on", high=1)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Walks(False, self.horizon, self.threshold, biases_for(self, data))
