"""The second stage: named features of each user and candidate."""

from typing import Any

import numpy as np

from trustjax.data.ids import UNKNOWN
from trustjax.trustblend.networks import Array
from trustjax.trustblend.ranker.index import PLAIN, PREFERENCE, RECENCY, Index, Spectrum
from trustjax.trustblend.ranker.queries import History, Queries
from trustjax.trustblend.ranker.steps import Frontier, sums_at

ABSENT = np.float32(-1e4)  # the logit of padding
IN_CACHE = 4  # queries whose candidates' vectors are gathered at once
_TINY = np.float32(1e-4)  # added to a total weight that may be 0

# Each is the share of a group of neighbours that has the item: the group, which of its weights, and whether a
# neighbour counts once, by their preference for the item, or by how lately they took it up.
WALKS = {
    "alike": ("alike", "alike", PLAIN),
    "closest": ("alike", "closest", PLAIN),
    "rare": ("alike", "rare", PLAIN),
    "disliked": ("alike", "disliked", PLAIN),
    "latest": ("alike", "latest", PLAIN),
    "agreeing_preference": ("alike", "agreeing", PREFERENCE),
    **{group: (group, group, PLAIN) for group in ("trustees", "trusters", "nearby", "distrusted")},
    **{f"{group}_preference": (group, group, PREFERENCE) for group in ("alike", "trustees", "nearby", "distrusted")},
    **{f"{group}_recency": (group, group, RECENCY) for group in ("alike", "trustees", "nearby")},
}


def describe(index: Index, queries: Queries, items: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Features that broadcast to the [queries, width] `items`, and the log of the first score."""
    features, logits = of_graphs(index, queries, items)
    if index.spectrum:
        features |= of_vectors(index.spectrum, queries.vectors, queries.history, items)
        if not index.settings.half_lives:  # it would repeat `history_near`
            del features["history_latest"]
    return features, logits


def of_graphs(index: Index, queries: Queries, items: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """`describe`, less the features that come from the spectral filter."""
    features, reach = _of_walks(index, queries, items)
    features |= queries.features | {name: values.take(items) for name, values in index.item_features.items()}
    return features, np.where(items == UNKNOWN, ABSENT, np.log(index.first_score(items, reach), dtype=np.float32))


def _of_walks(index: Index, queries: Queries, items: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The features in `WALKS` and each weight's total; and how strongly the first score's walks reach each item."""
    features, reach = {}, np.zeros(items.shape, np.float32)
    for group, (users, weights, first) in queries.neighbours.items():
        walks = {name: WALKS[name][1:] for name in index.settings.walks if WALKS[name][0] == group}
        carried, kinds = [weights[weight] for weight, _ in walks.values()], [kind for _, kind in walks.values()]
        frontier = Frontier.of(users, first, *carried, kinds=kinds)
        reached, *signals = sums_at(index.items_of, frontier, items, index.settings.wide_budget)
        reach += reached
        for (name, (weight, _)), signal in zip(walks.items(), signals, strict=True):
            total = abs(weights[weight]).sum(axis=1, keepdims=True) + _TINY
            features[f"walk_{name}"], features[f"total_{weight}"] = _arcsinh(100 / total * signal), np.log(total)
    return features, reach


def of_vectors(spectrum: Spectrum, users: Array, history: History, items: Array) -> dict[str, Array]:
    """The filter's score and cosine over each band, for a user's vector of length 1; and the features of history.

    The arrays are NumPy's or JAX's.
    """
    xp, table, bands, norms = users.__array_namespace__(), spectrum.vectors, spectrum.bands, spectrum.norms[items].mT
    banded = users[:, None] * spectrum.masks
    lengths = xp.linalg.norm(banded, axis=2, keepdims=True) + np.float32(1e-6)

    def dots_of(some: slice) -> Array:
        vectors = xp.concatenate([banded[some], table.take(history.items[some], axis=0)], axis=1)
        return vectors @ table.take(items[some], axis=0).mT

    size = IN_CACHE if xp is np else len(items)
    dots = xp.concatenate([dots_of(slice(start, start + size)) for start in range(0, len(items), size)])
    scores, own = dots[:, : len(bands)] / lengths, dots[:, len(bands) :]
    own /= spectrum.norms[history.items, -1:]
    own /= norms[:, -1:]
    features = _of_history(xp, history, own.clip(0, np.inf)) | {
        "filter_length": xp.log(lengths[:, -1] + np.float32(1e-3))
    }
    for kind, values in ("score", _arcsinh(100 * scores)), ("cosine", scores / norms):
        features |= {f"filter_{kind}_{band}": values[:, at] for at, band in enumerate(bands)}
    return features


def _of_history(xp: Any, history: History, cosines: Array) -> dict[str, Array]:
    """From [queries, own items, items] cosines. The user's vector is one sum, which blurs separate interests."""
    squares = cosines**2
    sums, totals = history.weights @ squares**2, abs(history.weights).sum(axis=2, keepdims=True) + _TINY
    near, disliked, _, latest = xp.sqrt(xp.sqrt(abs(sums) / totals)).swapaxes(0, 1)
    cosines *= history.weights[:, 0, :, None]
    return {
        "history_nearest": cosines.max(axis=1),
        "history_near": near,
        "history_all": xp.sqrt((history.weights[:, :1] @ squares)[:, 0] / totals[:, 0]),
        "history_disliked": disliked,
        "history_preference": sums[:, 2] / (xp.maximum(sums[:, 0], sums[:, 1]) + np.float32(1e-3)),
        "history_latest": latest,
    }


def _arcsinh(values: Array) -> Array:
    """NumPy's own takes over twice as long."""
    xp = values.__array_namespace__()
    return xp.copysign(xp.log(abs(values) + xp.sqrt(values * values + 1)), values)
