"""What the user's trustees and trusters have, and the people two links away."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import floats, with_values
from trustjax.graph import walk
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker import neighbours
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.signal import REACH


@dataclasses.dataclass(frozen=True)
class Trust:
    """Three groups of neighbours: `trustees`, `trusters` and those `nearby`.

    Attributes:
        link_weight: What someone nearby counts for, which is less with many links.
        nearby_weight: That times their `Index.user_weight`.
        smoothing: By group, as in `ranker.neighbours`. Trusters have no part in the first score.
        neighbours: How many users each group keeps.
        budget, wide_budget, gain: As for `UsersAlike`.
    """

    link_weight: Annotated[np.ndarray, "users"]
    nearby_weight: Annotated[np.ndarray, "users"]
    smoothing: dict[str, float]
    proposals: int = 32
    neighbours: int = 64
    budget: walk.Budget = walk.Budget(10_000)
    wide_budget: walk.Budget = walk.Budget(40_000)
    gain: float = 100.0

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Trust | None":
        whole, smoothing = index.whole, {"trustees": 1.0, "nearby": 0.01}
        if whole.links is None:
            return None
        if whole.graphs.ties.nnz > whole.graph.nnz:  # else trusters are trustees
            smoothing["trusters"] = np.inf
        return cls(np.zeros(0), np.zeros(0), smoothing).updated(index)

    def updated(self, index: Index) -> "Trust":
        link_weight = floats(np.diff(index.data.graphs.ties.indptr) + index.damping) ** -0.5
        return dataclasses.replace(self, link_weight=link_weight, nearby_weight=link_weight * index.user_weight)

    def read(self, query: Query) -> dict[str, walk.Reached]:
        index, links, ties = query.index, query.links, query.index.data.graphs.ties
        groups = {
            name: neighbours.weighed(
                query, walk.heaviest(getattr(links, name), self.neighbours, scale=index.user_weight)
            )
            for name in self.smoothing
            if name != "nearby"
        }
        first = links.ties
        degrees = ties.indptr[first.indices + 1] - ties.indptr[first.indices]
        through = with_values(first, first.data * (degrees + 1.0) ** -index.hub_power)
        choice = {"scale": self.nearby_weight, "barred": query.strangers}
        users, sums = walk.step(walk.unweighted(ties), through, ties.shape[1], self.neighbours, self.budget, **choice)
        return groups | {"nearby": walk.Reached(users, sums * self.nearby_weight[users])}

    def propose(self, query: Query, groups: dict[str, walk.Reached], count: int) -> np.ndarray:
        shares = [neighbours.as_shares(groups[name], self.smoothing[name]) for name in ("trustees", "nearby")]
        return neighbours.their_items(query, walk.joined(shares), count, self.budget)

    def features(self, query: Query, groups: dict[str, walk.Reached], items: np.ndarray) -> dict[str, Array]:
        found: dict[str, Array] = {REACH: 0}
        for name, group in groups.items():
            features, reach = neighbours.describe(
                query, name, group, items, self.wide_budget, self.gain, self.smoothing[name]
            )
            found |= features | {REACH: found[REACH] + reach}
        return found
