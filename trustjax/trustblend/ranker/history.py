"""Features from how alike a candidate is to single own items. One sum over them all would blur separate interests."""

import numpy as np

from trustjax.serving.placement import product
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.query import History, Query


def nearness(query: Query, name: str, history: History, cosines: Array) -> dict[str, Array]:
    """Means of the fourth power of [users, own items, candidates] cosines, in which the nearest items count most."""
    index, weights = query.index, {"near": history.interest}
    if "preference" in index.edge_values:
        weights |= {"disliked": history.dislike, "preference": history.preference}
    if index.timed:
        weights |= {
            "last": history.interest * (history.place == 0),
            "recent": history.interest * index.fading**history.place,
        }
    table, xp = np.stack(list(weights.values()), axis=1), cosines.__array_namespace__()
    cosines = cosines * cosines
    sums = product(table, cosines * cosines)
    means = xp.sqrt(xp.sqrt(abs(sums) / (abs(table).sum(axis=2, keepdims=True) + np.float32(1e-4))))
    features = {f"{name}_{kind}": means[:, at] for at, kind in enumerate(weights)}
    if "preference" in weights:  # the mean preference for the nearest items
        features[f"{name}_preference"] = sums[:, 2] / (xp.maximum(sums[:, 0], sums[:, 1]) + np.float32(1e-3))
    return features
