"""The second stage: named features of each user and candidate."""

import numpy as np

from trustjax.data.ids import UNKNOWN
from trustjax.models.blend.ranker.index import PLAIN, PREFERENCE, RECENCY, Index, Spectrum
from trustjax.models.blend.ranker.queries import History, Queries
from trustjax.models.blend.ranker.steps import Frontier, sums_at

ABSENT = np.float32(-1e4)  # the logit of padding
_TINY = np.float32(1e-4)  # added to a total weight that may be 0

# For each group of neighbours, its features: the share of one of its weights that has the item, with each neighbour
# counted once, by their preference for the item, or by how lately they took it up.
WALKS = {
    "alike": {
        "alike": ("alike", PLAIN),
        "closest": ("closest", PLAIN),
        "rare": ("rare", PLAIN),
        "liked": ("liked", PLAIN),
        "alike_preference": ("alike", PREFERENCE),
        "agreeing_preference": ("agreeing", PREFERENCE),
        "latest": ("latest", PLAIN),
        "alike_recency": ("alike", RECENCY),
    },
    "trustees": {
        "trustees": ("trustees", PLAIN),
        "trustees_preference": ("trustees", PREFERENCE),
        "trustees_recency": ("trustees", RECENCY),
    },
    "trusters": {"trusters": ("trusters", PLAIN)},
    "nearby": {
        "nearby": ("nearby", PLAIN),
        "nearby_preference": ("nearby", PREFERENCE),
        "nearby_recency": ("nearby", RECENCY),
    },
    "distrusted": {"distrusted": ("distrusted", PLAIN), "distrusted_preference": ("distrusted", PREFERENCE)},
}


def describe(index: Index, queries: Queries, items: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Features that broadcast to the [queries, width] `items`, and the log of the first score."""
    features, reach = _of_walks(index, queries, items)
    features |= queries.features | {name: values[items] for name, values in index.item_features.items()}
    if index.spectrum and queries.vectors is not None:
        vectors = index.spectrum.filter.item.take(items, axis=0)
        features |= _of_filter(index.spectrum, queries.vectors, items, vectors)
        features |= _of_history(index, index.spectrum, queries.history, items, vectors)
    return features, np.where(items == UNKNOWN, ABSENT, np.log(index.first_score(items, reach), dtype=np.float32))


def _of_walks(index: Index, queries: Queries, items: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The features in `WALKS` and each weight's total; and how strongly the first score's walks reach each item."""
    features, reach = {}, np.zeros(items.shape, np.float32)
    for group, (users, weights, first) in queries.neighbours.items():
        walks = {
            name: (weight, kind)
            for name, (weight, kind) in WALKS[group].items()
            if index.settings.half_lives or (kind != RECENCY and weight != "latest")
        }
        carried, kinds = zip(*((weights[weight], kind) for weight, kind in walks.values()), strict=True)
        frontier = Frontier.of(users, first, *carried, kinds=[PLAIN, *kinds])
        reached, *signals = sums_at(index.items_of, frontier, items, index.settings.budget)
        reach += reached
        for (name, (weight, _)), signal in zip(walks.items(), signals, strict=True):
            total = abs(weights[weight]).sum(axis=1, keepdims=True) + _TINY
            features[f"walk_{name}"], features[f"total_{weight}"] = np.arcsinh(100 / total * signal), np.log(total)
    return features, reach


def _of_filter(spectrum: Spectrum, users: np.ndarray, items: np.ndarray, vectors: np.ndarray) -> dict[str, np.ndarray]:
    """The filter's score, for a user's vector of length 1, and the cosine, over each run of leading components."""
    banded = users[:, None] * spectrum.masks
    lengths = np.linalg.norm(banded, axis=2, keepdims=True) + np.float32(1e-6)
    scores = banded / lengths @ vectors.mT
    cosines, scores = scores / spectrum.norms[items].mT, np.arcsinh(100 * scores)
    features = {"filter_length": np.log(lengths[:, -1] + np.float32(1e-3))}
    for at, band in enumerate(spectrum.bands):
        features[f"filter_score_{band}"], features[f"filter_cosine_{band}"] = scores[:, at], cosines[:, at]
    return features


def _of_history(
    index: Index, spectrum: Spectrum, history: History, items: np.ndarray, vectors: np.ndarray
) -> dict[str, np.ndarray]:
    """How like the user's own items each item is, one by one. A sum of their vectors would blur separate interests."""
    own = spectrum.filter.item.take(history.items, axis=0)
    own *= (history.weights[:, PLAIN] / spectrum.norms[history.items, -1])[..., None]
    cosines = own @ vectors.mT
    cosines /= spectrum.norms[items, -1][:, None]
    squares = np.maximum(cosines, 0, out=cosines) ** 2
    totals = history.weights.sum(axis=2, keepdims=True) + _TINY
    plain, preference, latest = (history.weights @ squares**2).swapaxes(0, 1)
    features = {
        "history_nearest": cosines.max(axis=1),
        "history_near": np.sqrt(np.sqrt(plain / totals[:, PLAIN])),
        "history_all": np.sqrt(squares.sum(axis=1) / totals[:, PLAIN]),
        "history_preference": preference / (plain + np.float32(1e-3)),
    }
    if index.settings.half_lives:
        features["history_latest"] = np.sqrt(np.sqrt(latest / totals[:, RECENCY]))
    return features
