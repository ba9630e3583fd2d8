"""Items whose attributes are like those of the user's own (Pazzani and Billsus, 2007)."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_matrix, rows_or_empty, unit_sparse_rows, with_values
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.errors import require
from trustjax.prepared import once
from trustjax.recipes.config import Config
from trustjax.serving.top import Lists, Shelf, best_of_blocks
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True)
class MeanRows:
    """score = the cosine of an item's tokens with the mean of the user's items' tokens. Popularity settles ties.

    Tokens are weighted by their inverse document frequency, and items that the user rated low do not count. A user
    without items is known by those of their attributes that items have too.
    """

    data: Dataset

    @once
    def _tokens(self) -> sp.csr_array:
        assert self.data.item_attributes is not None
        return self._by_rarity(self.data.item_attributes.tokens)

    def _by_rarity(self, tokens: sp.csr_array) -> sp.csr_array:
        """Each attribute's part of a row has length 1, so a shared year would else count as much as a shared author."""
        assert self.data.item_attributes is not None
        weights = np.concatenate([encoder.weights for encoder in self.data.item_attributes.encoders.values()])
        return with_values(tokens, tokens.data * weights[tokens.indices])

    @once
    def _directions(self) -> sp.csr_array:
        return unit_sparse_rows(self._tokens)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        own = profiles.own
        tastes = own.matrix(~(own.rating < own.liked_from)) @ self._tokens
        if own.user_attributes is not None and own.user_attributes.wishes.nnz:
            tastes += self._by_rarity(own.user_attributes.wishes) * (np.diff(tastes.indptr) == 0)[:, None]
        return self._nearest(unit_sparse_rows(tastes), shelf, count, excluded)

    def similar(self, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
        itself = pair_matrix(np.arange(len(items)), items, (len(items), shelf.size))
        found = self._nearest(self._directions[items], shelf, count, itself).items
        cosines = self.likeness(items, found)
        return Lists(np.where(cosines > 0, found, UNKNOWN), np.where(cosines > 0, cosines, -np.inf))

    def likeness(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        left, right = (
            rows_or_empty(self._directions, rows) for rows in (items.repeat(others.shape[1]), others.ravel())
        )
        return (left * right).sum(axis=1).reshape(others.shape)

    def _nearest(self, directions: sp.csr_array, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        items = shelf.items
        holders = shelf.kept(self._directions, lambda: self._directions[items].T.tocsr())
        ties = 1e-9 * self.data.item_counts[items] / len(self.data.users)
        return best_of_blocks(lambda some: (directions[some] @ holders).toarray() + ties, items, count, excluded)

    def updated(self, data: Dataset, changed: np.ndarray) -> "MeanRows":
        return MeanRows(data)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ContentBased(Config):
    """Lists the items whose attributes have the highest cosine with the mean of the user's own items."""

    name: ClassVar[str] = "content"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)
    reads_attributes: ClassVar[bool] = True

    def task_for(self, data: Dataset) -> str:
        task = super().task_for(data)
        require(has_tokens(data), "content needs a catalogue with columns to learn from; give --item_attributes")
        return task

    def learn(self, data: Dataset, run: Run) -> MeanRows:
        return MeanRows(data)


def has_tokens(data: Dataset) -> bool:
    """Whether the data has a catalogue that says anything about what its items are like."""
    return data.item_attributes is not None and data.item_attributes.tokens.nnz > 0
