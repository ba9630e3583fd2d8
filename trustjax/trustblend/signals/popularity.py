"""How many users an item has, how well they like it, and what kind of users they are."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import floats, with_values
from trustjax.serving.top import first_unseen
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query


@dataclasses.dataclass(frozen=True, eq=False)
class Popularity:
    """It proposes the head of the general list.

    Attributes:
        items: The features, by name.
        shrinkage: An item's mean preference starts as if from this many users without one.
    """

    items: dict[str, Annotated[np.ndarray, "items"]]
    proposals: int = 8
    shrinkage: float = 3.0

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Popularity":
        return cls({}).updated(index)

    def updated(self, index: Index) -> "Popularity":
        data, shared = index.data, index.matrix(np.ones(len(index.items_of.columns), np.float32))
        counts, activity = data.item_counts, np.diff(shared.indptr)
        popularity = np.log1p(counts, dtype=np.float32)
        of_users = {
            "activity": np.log1p(activity),
            "links": np.log1p(np.diff(data.graphs.ties.indptr)),
            "mainstream": shared @ popularity / np.maximum(activity, 1),
        }
        features = {"item_popularity": popularity, "item_liked": (index.likes + 0.5) / (counts + 1)}
        for name, values in of_users.items():
            sums = floats(values) @ shared  # an item that connects nobody gets the mean of the others
            features[f"item_users_{name}"] = np.where(
                data.connects, sums / counts.clip(1), sums.sum() / (shared.nnz or 1)
            )
        if "preference" in index.edge_values:
            preferences = index.matrix(index.items_of.values[:, index.edge_values.index("preference")])
            features["item_preference"] = preferences.sum(axis=0) / (counts + self.shrinkage)
        return dataclasses.replace(self, items={name: floats(values) for name, values in features.items()})

    def read(self, query: Query) -> None:
        return None

    def propose(self, query: Query, found: None, count: int) -> np.ndarray:
        return first_unseen(query.index.general, query.shelf, count, query.barred)

    def features(self, query: Query, found: None, items: np.ndarray) -> dict[str, Array]:
        shared = query.shared
        counts = np.diff(shared.indptr)
        mainstream = with_values(shared, 1) @ self.items["item_popularity"] / np.maximum(counts, 1)
        of_users = {"user_activity": np.log1p(counts)[:, None], "user_mainstream": mainstream[:, None]}
        return of_users | {name: values.take(items) for name, values in self.items.items()}
