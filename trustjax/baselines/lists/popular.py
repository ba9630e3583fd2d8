"""Lists that are the same for everyone."""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.ageing import decay
from trustjax.data.arrays import grown
from trustjax.data.dataset import Dataset, Profiles
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import half_life_setting
from trustjax.serving.ranking import Lists, same_order_for_all
from trustjax.serving.scorer import Both, Scorer
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True)
class Chart:
    """One score for each item."""

    scores: Annotated[np.ndarray, "items"]

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        return same_order_for_all(self.scores, count, items, excluded)

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "Chart":
        return self

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Chart":
        """Each new pair counts 1."""
        added = data.item_counts - grown(trained.item_counts, len(data.items))
        return Chart(np.maximum(grown(self.scores, len(data.items)) + added, 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Popular(WithBiases):
    """Lists the items that most users took up, and predicts ratings as `bias` does."""

    name: ClassVar[str] = "popular"
    tasks: ClassVar[tuple[str, ...]] = ("ratings", "lists")

    def learn(self, data: Dataset, run: Run) -> Scorer:
        chart = Chart(data.item_counts.astype(np.float64))
        return chart if self.task == "lists" else Both(self.biases(data), chart)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trending(Config):
    """Lists items by the users who liked them, with each counting less the longer ago it was."""

    name: ClassVar[str] = "trending"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)

    half_life: float | None = half_life_setting(0.03, (0.001, 0.003, 0.01, 0.1, 0.3, 1.0, np.inf))

    def learn(self, data: Dataset, run: Run) -> Scorer:
        weights = decay(data, data.time, self.hparams["half_life"]) if data.timed else 1.0
        return Chart(np.bincount(data.item, weights * data.liked, len(data.items)))
