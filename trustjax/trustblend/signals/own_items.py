"""The user's own items that may be listed: those that they only showed interest in and, with repeats, all."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from trustjax.data.arrays import floats
from trustjax.data.events import GOAL, INTEREST, meanings_of
from trustjax.graph import walk
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.signal import REACH


@dataclasses.dataclass(frozen=True, eq=False)
class OwnItems:
    """How often and how lately the user came to the item. Their own rare items count here.

    Attributes:
        returns: For each item, the mean log count of its users.
        half_lives: A count also fades with the user's later moments of activity, at these rates.
        reach: The weight of the count in the first score.
    """

    returns: Annotated[np.ndarray, "items"]
    proposals: int = 96
    half_lives: tuple[float, ...] = (1.0, 4.0, 16.0, 64.0)
    least_age: float = 0.005
    reach: float = 0.5

    @classmethod
    def fit(cls, index: Index, run: Run) -> "OwnItems | None":
        has_use = "goal" in index.edge_values or (index.whole.repeats and index.timed)
        return cls(np.zeros(0)).updated(index) if has_use else None

    def updated(self, index: Index) -> "OwnItems":
        data = index.data
        logs = np.bincount(data.item, np.log(data.count.clip(1)), len(data.items))
        return dataclasses.replace(self, returns=floats(logs / (data.item_counts + 1)))

    def read(self, query: Query) -> dict[str, np.ndarray]:
        """A value for each of the user's pairs, by name."""
        own, index = query.own, query.index
        counts = own.count.clip(1)
        totals = np.bincount(own.user, counts)[own.user]
        values = {"count": np.log1p(counts), "share": np.sqrt(counts / totals)}
        if index.timed and own.events.time is not None:
            pair, (later, moments) = own.per_event(np.arange(len(own)), len(own)), _later_moments(own.events)
            counted = np.isin(meanings_of(own.kinds), (GOAL, INTEREST))[own.events.kind]
            for half_life in self.half_lives:
                faded = np.bincount(pair, counted * np.exp2(-later / half_life), len(own) + 1)[:-1]
                whole = (1 - np.exp2(-moments[own.user] / half_life)) / (1 - np.exp2(-1 / half_life))
                values[f"faded_{half_life:g}"] = np.sqrt(faded / whole)
            values["idle"] = -np.log(index.age(own) + self.least_age)
            values["age"] = -np.log(index.data.clock.age(own.first_time) + self.least_age)
            values["moments"] = np.log1p(moments)[own.user]
        return values

    def propose(self, query: Query, values: dict[str, np.ndarray], count: int) -> np.ndarray:
        choice = {"scale": query.index.quality, "barred": query.barred, "allowed": query.shelf.mask}
        return walk.heaviest(query.own.matrix(self._strength(values)), count, **choice).nodes

    def features(self, query: Query, values: dict[str, np.ndarray], items: np.ndarray) -> dict[str, Array]:
        table = np.column_stack([self._strength(values), *values.values()])
        is_own, strength, *found = walk.values_at(query.own.matrix(), table, items)
        features = {f"own_{name}": each for name, each in zip(values, found, strict=True)}
        return features | {"own": is_own, "own_returns": self.returns[items], REACH: self.reach * strength}

    def _strength(self, values: dict[str, np.ndarray]) -> np.ndarray:
        faded = [each**2 for name, each in values.items() if name.startswith("faded")]
        return floats(np.mean(faded, axis=0) + values["share"] ** 2 if faded else np.ones(len(values["count"])))


def _later_moments(events: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each event, how many of its user's distinct times are later; and for each user, how many they have."""
    order = np.lexsort((-np.nan_to_num(events.time, nan=-np.inf), events.user))
    user, time = events.user[order], events.time[order]
    is_new = (np.diff(time, prepend=np.nan) != 0) | (np.diff(user, prepend=-1) != 0)
    numbers, later = is_new.cumsum(), np.empty(len(order))
    later[order] = numbers - numbers[user.searchsorted(user)]
    return later, np.bincount(user, is_new)
