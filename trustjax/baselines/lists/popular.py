"""Lists that are the same for everyone."""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.ageing import decay
from trustjax.data.arrays import grown
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.prepared import once
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import half_life_setting
from trustjax.serving.scorer import Both, Scorer
from trustjax.serving.top import Lists, Shelf, descending, same_for_all
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True)
class ItemScores:
    """One score for each item."""

    data: Dataset
    scores: Annotated[np.ndarray, "items"]

    @once
    def _order(self) -> np.ndarray:
        return descending(self.scores)

    def top(self, profiles: Profiles, shelf: Shelf, count: int, excluded: sp.csr_array) -> Lists:
        return same_for_all(self.scores, self._order, shelf, count, excluded)

    def updated(self, data: Dataset, changed: np.ndarray) -> "ItemScores":
        """Each new pair counts 1."""
        added = data.item_counts - grown(self.data.item_counts, len(data.items))
        return ItemScores(data, np.maximum(grown(self.scores, len(data.items)) + added, 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Popular(WithBiases):
    """Lists the items that most users took up, and predicts ratings as `bias` does."""

    name: ClassVar[str] = "popular"
    tasks: ClassVar[tuple[str, ...]] = ("ratings", "lists")

    def learn(self, data: Dataset, run: Run) -> Scorer:
        counts = ItemScores(data, data.item_counts.astype(np.float64))
        return counts if self.task == "lists" else Both(self.biases(data), counts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trending(Config):
    """Lists items by the users who liked them, with each counting less the longer ago it was."""

    name: ClassVar[str] = "trending"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)

    half_life: float | None = half_life_setting(0.03, (0.001, 0.003, 0.01, 0.1, 0.3, 1.0, np.inf))

    def learn(self, data: Dataset, run: Run) -> Scorer:
        weights = decay(data, data.time, self.hparams["half_life"]) if data.timed else 1.0
        return ItemScores(data, np.bincount(data.item, weights * ~(data.rating < data.liked_from), len(data.items)))
