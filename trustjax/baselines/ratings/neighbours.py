"""Collaborative filtering by nearest users or nearest items."""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.baselines.ratings.partial import predict_or_fall_back, top_or_fall_back
from trustjax.data.arrays import resized, rows_or_empty
from trustjax.data.dataset import Dataset
from trustjax.graph.rows import overlaps, rows_of
from trustjax.graph.similarity import centred, nearest_rows
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.hyperparameters import tuned
from trustjax.serving.biases import Biases
from trustjax.serving.ranking import Lists
from trustjax.serving.scorer import Prediction, Scorer, derived
from trustjax.training.run import Run


def _oriented(data: Dataset, by_item: bool) -> sp.csr_array:
    ratings = data.rated.matrix(data.rated.rating)
    return ratings.T.tocsr() if by_item else ratings


class _Nearest:
    """A user's (or item's) mean, plus the similarity-weighted deviations of its nearest neighbours."""

    by_item: ClassVar[bool]
    similarity: sp.csr_array
    fallback: Biases

    def _centred(self, data: Dataset) -> tuple[np.ndarray, sp.csr_array]:
        def build() -> tuple[np.ndarray, sp.csr_array]:
            ratings = _oriented(data, self.by_item)
            return ratings.sum(axis=1) / np.maximum(np.diff(ratings.indptr), 1), centred(ratings)

        return derived(self, data, "centred", build)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        means, deviations = self._centred(data)
        operands = derived(self, data, "rows", lambda: (rows_of(self.similarity), rows_of(deviations.T)))
        rows, columns = (items, users) if self.by_item else (users, items)
        _, weight, total, *_ = overlaps(*operands, rows, columns).T
        own = means[rows] + total / np.where(weight > 0, weight, np.nan)
        return predict_or_fall_back(own, self.fallback, data, users, items)

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        means, deviations = self._centred(data)

        def operands() -> tuple[sp.csr_array, sp.csr_array]:
            # One complex product sums both the weighted deviations and the weights.
            similar, both = self.similarity.astype(np.complex64), deviations.astype(np.complex64)
            both.data += 1j
            return (both.T.tocsr(), similar.T.tocsr()) if self.by_item else (similar, both)

        def overwrite(users: np.ndarray, table: np.ndarray) -> None:
            left, right = derived(self, data, "operands", operands)
            sums = rows_or_empty(left, users) @ right
            sums = (sums if len(items) == sums.shape[1] else sums[:, items]).tocoo()
            centres = means[items[sums.col] if self.by_item else users[sums.row]]
            table[sums.row, sums.col] = centres + sums.data.real / sums.data.imag

        return top_or_fall_back(overwrite, self.fallback, data, users, count, items, excluded)


@dataclasses.dataclass(frozen=True)
class NearestUsers(_Nearest):
    """Each user's nearest users, and the settings that found them."""

    by_item = False
    similarity: Annotated[sp.csr_array, "users users"]
    neighbours: int
    shrinkage: float
    fallback: Biases

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "NearestUsers":
        """The neighbours are found again, since a newcomer has none."""
        similarity = nearest_rows(_oriented(data, self.by_item), self.neighbours, self.shrinkage)
        return dataclasses.replace(self, similarity=similarity, fallback=self.fallback.extended(trained, data, changed))


@dataclasses.dataclass(frozen=True)
class NearestItems(_Nearest):
    """Each item's nearest items."""

    by_item = True
    similarity: Annotated[sp.csr_array, "items items"]
    fallback: Biases

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "NearestItems":
        """A new item has no neighbours until the next training."""
        similarity = resized(self.similarity, len(data.items), len(data.items))
        return NearestItems(similarity, self.fallback.extended(trained, data, changed))


@dataclasses.dataclass(frozen=True, kw_only=True)
class _NearestSettings(WithBiases):
    neighbours: int | None = tuned(100, (10, 30, 300), "k, how many nearest neighbours are kept", low=1)
    shrinkage: float | None = tuned(25.0, (1.0, 5.0, 100.0), "common ratings at which a similarity counts half")


@dataclasses.dataclass(frozen=True, kw_only=True)
class UserCF(_NearestSettings):
    """Mean-centred nearest users under shrunk Pearson similarity."""

    name: ClassVar[str] = "user_cf"

    def learn(self, data: Dataset, run: Run) -> Scorer:
        chosen = self.hparams["neighbours"], self.hparams["shrinkage"]
        return NearestUsers(nearest_rows(_oriented(data, by_item=False), *chosen), *chosen, self.biases(data))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ItemCF(_NearestSettings):
    """Mean-centred nearest items under shrunk Pearson similarity."""

    name: ClassVar[str] = "item_cf"

    def learn(self, data: Dataset, run: Run) -> Scorer:
        chosen = self.hparams["neighbours"], self.hparams["shrinkage"]
        return NearestItems(nearest_rows(_oriented(data, by_item=True), *chosen), self.biases(data))
