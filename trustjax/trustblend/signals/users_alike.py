"""What the people who share the user's items have."""

import dataclasses

import numpy as np

from trustjax.data.arrays import with_values
from trustjax.graph import walk
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker import neighbours
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.signal import REACH


@dataclasses.dataclass(frozen=True)
class UsersAlike:
    """A walk from the user's items to their users, and on to those users' items.

    Attributes:
        neighbours, closest: How many users are kept, and how many of the first are also a group of their own.
        budget, wide_budget: For proposals; and for neighbours and features, where sampling costs more accuracy.
        smoothing, gain: As in `ranker.neighbours`.
    """

    proposals: int = 56
    neighbours: int = 200
    closest: int = 20
    budget: walk.Budget = walk.Budget(10_000)
    wide_budget: walk.Budget = walk.Budget(40_000)
    smoothing: float = 0.01
    gain: float = 100.0

    @classmethod
    def fit(cls, index: Index, run: Run) -> "UsersAlike":
        return cls()

    def read(self, query: Query) -> walk.Reached:
        index, own = query.index, query.shared
        through = with_values(own, own.data * (index.data.item_counts[own.indices] + 1.0) ** -index.hub_power)
        choice = {"scale": index.user_weight, "barred": query.strangers}
        found = walk.step(
            index.data.users_of, through, len(index.user_weight), self.neighbours, self.wide_budget, **choice
        )
        return neighbours.weighed(query, found)

    def propose(self, query: Query, alike: walk.Reached, count: int) -> np.ndarray:
        return neighbours.their_items(query, alike, count, self.budget)

    def features(self, query: Query, alike: walk.Reached, items: np.ndarray) -> dict[str, Array]:
        options = items, self.wide_budget, self.gain, self.smoothing
        features, reach = neighbours.describe(query, "alike", alike, *options)
        closest = walk.Reached(*(each[:, : self.closest] for each in alike))
        return features | neighbours.describe(query, "closest", closest, *options)[0] | {REACH: reach}
