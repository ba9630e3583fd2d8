"""Collaborative filtering by nearest users or nearest items."""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.baselines.ratings.partial import predict_or_fall_back, top_or_fall_back
from trustjax.data.arrays import Rows, resized, rows_of, rows_or_empty
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.graph.rows import overlaps
from trustjax.graph.similarity import centred, nearest_rows
from trustjax.prepared import once
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.hyperparameters import tuned
from trustjax.serving.biases import Biases
from trustjax.serving.scorer import Prediction, Scorer
from trustjax.serving.top import Lists, Shelf
from trustjax.training.run import Run


def _oriented(data: Dataset, by_item: bool) -> sp.csr_array:
    ratings = data.rated.matrix(data.rated.rating)
    return ratings.T.tocsr() if by_item else ratings


class _Nearest:
    """A user's (or item's) mean, plus the similarity-weighted deviations of its nearest neighbours."""

    needs_merging = True
    by_item: ClassVar[bool]
    similarity: sp.csr_array
    fallback: Biases

    @property
    def data(self) -> Dataset:
        return self.fallback.data

    @once
    def _centred(self) -> tuple[np.ndarray, sp.csr_array]:
        ratings = _oriented(self.data, self.by_item)
        return ratings.sum(axis=1) / np.maximum(np.diff(ratings.indptr), 1), centred(ratings)

    @once
    def _rows(self) -> tuple[Rows, Rows]:
        return rows_of(self.similarity), rows_of(self._centred[1].T)

    @once
    def _operands(self) -> tuple[sp.csr_array, sp.csr_array]:
        """One complex product sums both the weighted deviations and the weights."""
        similar, both = self.similarity.astype(np.complex64), self._centred[1].astype(np.complex64)
        both.data += 1j
        return (both.T.tocsr(), similar.T.tocsr()) if self.by_item else (similar, both)

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        users = profiles.rows[users]
        rows, columns = (items, users) if self.by_item else (users, items)
        _, weight, total, *_ = overlaps(*self._rows, rows, columns).T
        own = self._centred[0][rows] + total / np.where(weight > 0, weight, np.nan)
        return predict_or_fall_back(own, self.fallback, users, items)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        (left, right), means, items = self._operands, self._centred[0], shelf.items

        def overwrite(users: np.ndarray, table: np.ndarray) -> None:
            sums = rows_or_empty(left, users) @ right
            sums = (sums if shelf.is_whole else sums[:, items]).tocoo()
            centres = means[items[sums.col] if self.by_item else users[sums.row]]
            table[sums.row, sums.col] = centres + sums.data.real / sums.data.imag

        return top_or_fall_back(overwrite, self.fallback, profiles.rows, items, count, excluded)


@dataclasses.dataclass(frozen=True)
class NearestUsers(_Nearest):
    """Each user's nearest users, and the settings that found them."""

    by_item = False
    similarity: Annotated[sp.csr_array, "users users"]
    neighbours: int
    shrinkage: float
    fallback: Biases

    def updated(self, data: Dataset, changed: np.ndarray) -> "NearestUsers":
        """The changed users' neighbours are found again, by the items that connect people."""
        shared = _oriented(data.select(data.connects[data.item]), self.by_item)
        is_changed = np.isin(np.arange(len(data.users)), changed)[:, None]
        similarity = resized(self.similarity, len(data.users), len(data.users)) * ~is_changed
        similarity = (similarity + nearest_rows(shared, self.neighbours, self.shrinkage) * is_changed).tocsr()
        return dataclasses.replace(self, similarity=similarity, fallback=self.fallback.updated(data, changed))


@dataclasses.dataclass(frozen=True)
class NearestItems(_Nearest):
    """Each item's nearest items."""

    by_item = True
    similarity: Annotated[sp.csr_array, "items items"]
    fallback: Biases

    def updated(self, data: Dataset, changed: np.ndarray) -> "NearestItems":
        """A new item has no neighbours until the next training."""
        similarity = resized(self.similarity, len(data.items), len(data.items))
        return NearestItems(similarity, self.fallback.updated(data, changed))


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
