"""What the signals that find other users share: the items that those neighbours have."""

import numpy as np

from trustjax.graph.walk import Budget, Reached, step, sums_at
from trustjax.trustblend.network import squashed
from trustjax.trustblend.ranker.query import Query


def weighed(query: Query, found: Reached) -> Reached:
    """The neighbours with their `Index.user_weight`."""
    return found.times(query.index.user_weight[found.nodes])


def as_shares(neighbours: Reached, smoothing: float) -> Reached:
    """Their weights as shares of the group's total plus `smoothing`, so that a group with little weight says little."""
    return neighbours.times(1 / (neighbours.weights.sum(axis=1, keepdims=True) + smoothing))


def their_items(query: Query, neighbours: Reached, count: int, budget: Budget) -> np.ndarray:
    """The allowed items that the neighbours add most to the first score of."""
    index, shelf = query.index, query.shelf
    choice = {"scale": index.quality, "barred": query.barred, "allowed": shelf.mask}
    return step(index.data.items_of, neighbours, shelf.size, count, budget, **choice).nodes


def describe(
    query: Query, name: str, neighbours: Reached, items: np.ndarray, budget: Budget, gain: float, smoothing: float
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The share of a group that has each item, plain and by each edge value; its total weight; and its `REACH`."""
    index, total = query.index, neighbours.weights.sum(axis=1, keepdims=True)
    sums = sums_at(index.items_of, neighbours, query.shelf.size, items, budget)
    reach, total = sums[0] / (total + np.float32(smoothing)), total + np.float32(1 / gain**2)
    names = f"walk_{name}", *(f"walk_{name}_{value}" for value in index.edge_values)
    return dict(zip(names, squashed(gain / total * sums), strict=True)) | {f"total_{name}": np.log(total)}, reach
