"""The list network of a format 1 file, which read its features by position."""

from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.trustblend.networks import Layer, Network
from trustjax.trustblend.ranker.scorer import Ranker
from trustjax.trustblend.ranker.settings import Settings

# What feeds each of the old inputs, in their order. Two walks are gone: one mixed the ratings of users alike and of
# trustees, and one went through users who were both alike and nearby. A mix of today's features stands in for each.
_INPUTS: list[dict[str, float]] = [
    {"walk_alike": 1},
    {"walk_closest": 1},
    {"walk_alike_preference": 0.5, "walk_trustees_preference": 0.5},
    {"walk_trustees": 1},
    {"walk_trusters": 1},
    {"walk_nearby": 1},
    {"walk_alike": 0.5, "walk_nearby": 0.5},
    {"walk_rare": 1},
    *({f"item_{name}": 1.0} for name in ("popularity", "liked", "preference")),
    *({f"item_users_{name}": 1.0} for name in ("activity", "links", "mainstream")),
    *({f"user_{name}": 1.0} for name in ("activity", "trustees", "trusters", "mainstream")),
    {"total_alike": 1},
    {"total_closest": 1},
    {"total_alike": 0.5, "total_trustees": 0.5},
    {"total_trustees": 1},
    {"total_trusters": 1},
    {"total_nearby": 1},
    {"total_alike": 0.5, "total_nearby": 0.5},
    {"total_rare": 1},
]
# Format 1's constants. It kept 200 users alike, but also counted what those in its other groups shared.
_SETTINGS = Settings(
    walks=("alike", "closest", "rare", "trustees", "trusters", "nearby", "alike_preference", "trustees_preference"),
    candidates=100,
    from_chart=1,
    alike=400,
    linked=100,
    budget=40_000,
    wide_budget=160_000,
    hub_power=0.7,
    damping=5.0,
    disliked=(-2.0, -1.0),  # no rating was a dislike
    smoothing=(1e-4, 1e-4, 1e-4),
    popularity=1e-3,
)


def from_format_1(old: dict[str, Any], data: Dataset) -> Ranker:
    """A ranker that feeds the old network today's features."""
    network = old["ranker"]
    (kernel, bias), *rest = network["layers"]
    feeds = [(place, name, share) for place, mix in enumerate(_INPUTS) for name, share in mix.items()]
    places, names, shares = zip(*feeds, strict=True)
    rows = np.array(places)
    layers = Layer(kernel[rows] * np.array(shares, np.float32)[:, None], bias), *(Layer(*layer) for layer in rest)
    return Ranker(_SETTINGS, None, Network(names, network["centre"][rows], network["spread"][rows], layers, 5.0))
