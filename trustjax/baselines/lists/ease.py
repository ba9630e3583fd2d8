"""EASE, a linear autoencoder with a closed form (Steck, 2019)."""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.errors import require
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.serving.top import Lists, Shelf, best_of_blocks
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True)
class ItemWeights:
    """score = X B over the `kept` items, and 0 for the others. A user who has none of them gets the most popular."""

    data: Dataset
    kept: Annotated[np.ndarray, "kept -> items"]
    weights: Annotated[np.ndarray, "kept kept"]

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        data, items = self.data, shelf.items
        counts = data.connects[self.kept] | (not profiles.fresh)  # a rare item's weights would give its users away
        own = (profiles.own.matrix()[:, self.kept] * counts).tocsr()

        def scores(some: slice) -> np.ndarray:
            table = np.zeros((own[some].shape[0], len(data.items)), np.float32)
            table[:, self.kept] = own[some] @ self.weights * counts
            table[~table.any(axis=1)] = data.item_counts / len(data.users)
            return table if shelf.is_whole else table.take(items, axis=1)

        return best_of_blocks(scores, items, count, excluded)

    def updated(self, data: Dataset, changed: np.ndarray) -> "ItemWeights":
        return dataclasses.replace(self, data=data)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EASE(Config):
    """Each item regressed on all the others: with P = (XᵀX + λ I)⁻¹, B_ij = -P_ij / P_jj and B_jj = 0."""

    name: ClassVar[str] = "ease"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)

    penalty: float | None = tuned(300.0, (1.0, 3.0, 10.0, 30.0, 100.0, 1000.0, 3000.0, 10_000.0), "λ", low=0.1)
    most_items: int = setting(5000, "only this many of the most popular items are modelled; B is their square", low=1)

    def learn(self, data: Dataset, run: Run) -> ItemWeights:
        from trustjax.linalg import positive_inverse

        kept = np.sort(np.argsort(-data.item_counts, kind="stable")[: self.most_items]).astype(np.int32)
        with run.phase("training"):
            columns = data.matrix()[:, kept]
            ridge = self.hparams["penalty"] * sp.eye_array(len(kept), dtype=np.float32)
            inverse = positive_inverse((columns.T @ columns + ridge).toarray())
            require(np.isfinite(inverse).all(), "ease's matrix is too near singular to invert; raise penalty")
            weights = np.divide(inverse, -inverse.diagonal(), order="C")
            np.fill_diagonal(weights, 0)
        return ItemWeights(data, kept, weights)
