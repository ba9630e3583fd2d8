"""A user's neighbours: those who share their items, those at the other end of a link, and those two links away."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import sorted_matrix
from trustjax.data.dataset import Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.trustblend.ranker.index import PLAIN, PREFERENCE, Index
from trustjax.trustblend.ranker.steps import Choice, Frontier, step

# Some [queries, width] users, and sums over the walks that reach them, by name.
Reached = tuple[np.ndarray, dict[str, np.ndarray]]


class Neighbours(NamedTuple):
    """A group of other users for each query.

    Attributes:
        users: [queries, width] rows, padded with `UNKNOWN`.
        weights: Several ways to weigh them, by name.
        first: [queries, width] their weights in the first score.
    """

    users: np.ndarray
    weights: dict[str, np.ndarray]
    first: np.ndarray


def find_neighbours(
    index: Index, profiles: Profiles, own: sp.csr_array, dislike: np.ndarray, preference: np.ndarray, latest: np.ndarray
) -> dict[str, Neighbours]:
    """Each group. `own` holds the interest in each own item, and the three arrays have an entry for each of those."""
    settings, known = index.settings, profiles.rows != UNKNOWN
    itself = sorted_matrix(np.ones(known.sum(), np.float32), known, profiles.rows[known], len(index.data.users))
    others = Choice.of(index.user_weight, barred=itself + profiles.distrusted if profiles.distrusted.nnz else itself)
    for_alike, for_trustees, for_nearby = settings.smoothing
    groups = {
        "alike": _weighed(index, _alike(index, own, dislike, preference, latest, others), for_alike),
        "trustees": _weighed(index, _linked(index, "trustees", profiles.trustees, others), for_trustees),
        "nearby": _weighed(index, _nearby(index, profiles.trustees + profiles.trusters, others), for_nearby),
    }
    if "trusters" in settings.walks:
        groups["trusters"] = _weighed(index, _linked(index, "trusters", profiles.trusters, others))
    if "distrusted" in settings.walks:
        anyone = Choice.of(index.user_weight, barred=itself)
        groups["distrusted"] = _weighed(index, _linked(index, "distrusted", profiles.distrusted, anyone))
    return groups


def _alike(
    index: Index, own: sp.csr_array, dislike: np.ndarray, preference: np.ndarray, latest: np.ndarray, others: Choice
) -> Reached:
    """`closest` favours large overlaps, `rare` rare items, and `agreeing` is the product of the two preferences."""
    settings, counts = index.settings, index.data.item_counts[own.indices]
    share = (counts + 1.0) ** -settings.hub_power
    carried = {
        "alike": share * own.data,
        "closest": own.data,
        "rare": own.data / np.maximum(counts, 1),
        "disliked": share * dislike,
        "latest": share * latest,
        "agreeing": share * preference,
    }
    deciding = share * np.maximum(own.data, 0.25)  # so that someone with only dislikes has neighbours too
    kinds = [PREFERENCE if name == "agreeing" else PLAIN for name in carried]
    frontier = Frontier.of(own, deciding, *carried.values(), kinds=kinds)
    users, (_, *columns) = step(index.users_of, frontier, others, settings.alike, settings.wide_budget)
    sums, weight = dict(zip(carried, columns, strict=True)), index.user_weight[users].astype(np.float32)
    return users, sums | {"closest": sums["closest"] * sums["alike"] * weight, "rare": sums["rare"] * weight}


def _linked(index: Index, name: str, links: sp.csr_array, choice: Choice) -> Reached:
    width = min(index.settings.linked, np.diff(links.indptr).max())
    users, (sums,) = step(index.itself, Frontier.of(links, links.data), choice, width, index.settings.budget)
    return users, {name: sums}


def _nearby(index: Index, links: sp.csr_array, others: Choice) -> Reached:
    settings = index.settings
    frontier = Frontier.of(links, links.data * (index.degrees[links.indices] + 1.0) ** -settings.hub_power)
    choice = others._replace(scale=index.nearby_weight)
    users, (sums,) = step(index.links_of, frontier, choice, settings.linked, settings.budget)
    return users, {"nearby": sums * index.link_weight[users].astype(np.float32)}


def _weighed(index: Index, reached: Reached, smoothing: float = np.inf) -> Neighbours:
    """Someone with many items says less about each. With `smoothing`, the first sum enters the first score."""
    users, sums = reached
    weight = index.user_weight[users].astype(np.float32)
    weights = {name: values * weight for name, values in sums.items()}
    first, *_ = weights.values()
    return Neighbours(users, weights, first / (first.sum(axis=1, keepdims=True) + np.float32(smoothing)))
