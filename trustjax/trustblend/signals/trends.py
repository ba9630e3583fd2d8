"""What is rising or fading, and how long ago an item and a user were last active."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import floats
from trustjax.serving.top import first_unseen
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query


@dataclasses.dataclass(frozen=True, eq=False)
class Trends:
    """With times, the general list favours what is rising, and this proposes more of it.

    Attributes:
        items: The features, by name.
        least_count, least_age: What is added to a fading count, and to an age, before taking its log.
    """

    items: dict[str, Annotated[np.ndarray, "items"]]
    proposals: int = 40
    least_count: float = 0.2
    least_age: float = 0.005

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Trends | None":
        return cls({}).updated(index) if index.timed else None

    def updated(self, index: Index) -> "Trends":
        data, (counts, rise) = index.data, index.decayed
        first, idle = np.full(len(rise), np.inf), np.ones(len(rise), np.float32)
        np.minimum.at(first, data.item, data.first_time)
        np.minimum.at(idle, data.item, index.age(data))
        features = {f"trend_{at}": count + self.least_count for at, count in enumerate(counts)} | {"trend": rise}
        features |= {"trend_age": data.clock.age(first) + self.least_age, "trend_idle": idle + self.least_age}
        return dataclasses.replace(self, items={name: floats(np.log(each)) for name, each in features.items()})

    def read(self, query: Query) -> dict[str, np.ndarray]:
        own, idle = query.own, np.ones(len(query.rows), np.float32)
        ages = query.index.age(own)
        np.minimum.at(idle, own.user, ages)
        mean = np.bincount(own.user, ages, len(idle)) / np.maximum(own.user_counts, 1)
        return {"user_idle": np.log(idle + self.least_age)[:, None], "user_age": mean[:, None]}

    def propose(self, query: Query, of_users: dict[str, np.ndarray], count: int) -> np.ndarray:
        return first_unseen(query.index.general, query.shelf, count, query.barred)

    def features(self, query: Query, of_users: dict[str, np.ndarray], items: np.ndarray) -> dict[str, Array]:
        return of_users | {name: values.take(items) for name, values in self.items.items()}
