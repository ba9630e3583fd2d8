"""Any model with vectors, as a signal."""

import dataclasses
from typing import Any

import numpy as np

from trustjax.data.arrays import floats, grown
from trustjax.errors import require
from trustjax.recipes.config import Config
from trustjax.serving.scorer import ranker_of
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.vectors import ItemVectors


@dataclasses.dataclass(frozen=True, eq=False)
class ModelVectors:
    """A fitted model's scorer, and its item vectors."""

    scorer: Any
    vectors: ItemVectors
    proposals: int = 48

    def updated(self, index: Index) -> "ModelVectors":
        before, data = self.scorer.data, index.data
        changed = np.flatnonzero(grown(np.diff(before.event_starts), len(data.users)) != np.diff(data.event_starts))
        scorer, items = self.scorer.updated(data, changed), np.flatnonzero(data.connects)
        vectors = self.vectors.with_vectors(items, scorer.item_vectors()[items], len(data.items))
        return dataclasses.replace(self, scorer=scorer, vectors=vectors)

    def read(self, query: Query) -> np.ndarray:
        return floats(self.scorer.user_vectors(query.profiles))

    def propose(self, query: Query, users: np.ndarray, count: int) -> np.ndarray:
        return self.vectors.propose(query, users, count)

    def features(self, query: Query, users: np.ndarray, items: np.ndarray) -> dict[str, Array]:
        return self.vectors.features(query, users, items)

    def item_vectors(self) -> np.ndarray:
        return self.vectors.table[self.vectors.places]


@dataclasses.dataclass(frozen=True)
class FromModel:
    """Fits a model as a signal, on each hold-out and on all the data. Open hyperparameters take their first values."""

    config: Config

    def fit(self, index: Index, run: Run) -> ModelVectors:
        data = index.data.select(index.data.connects[index.data.item])
        scorer: Any = ranker_of(self.config.for_data(data).at_start().learn(data, run))
        require(hasattr(scorer, "item_vectors"), f"{self.config.name} has no vectors, so it cannot be a signal")
        items, table = np.flatnonzero(data.connects), scorer.item_vectors()
        gains = np.ones(table.shape[1], np.float32)
        return ModelVectors(
            scorer, ItemVectors.of(self.config.name, items, table[items], len(table), gains=gains, gain=1.0)
        )
