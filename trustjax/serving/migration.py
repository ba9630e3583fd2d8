"""Reading model files of format 1. The content arrives as plain dicts, in which `type` names a scorer."""

import math
from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.events import Events
from trustjax.serving import axes
from trustjax.serving.scorer import Both


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """The content that today's format would hold."""
    data, hparams = _data(old["data"]), old["hparams"]
    axes.check(data, {})
    hparams = {
        "task": "both" if old["scorer"]["type"] == "blend" else "ratings",
        "trials": None,
        "defend": False,
    } | hparams
    if old["scorer"]["type"] == "tables":
        hparams |= {"stopping": "validation", "half_life": math.inf}
    if "attenuation" in hparams:  # indirect trustees then had about a hundredth of the squared weight
        hparams |= {"indirect_weight": 0.1, "signed": False}
    fitted = {"data": data, "scorer": _scorer(old["scorer"], data, hparams)}
    return {"hparams": hparams, "fitted": fitted} | {name: old[name] for name in ("name", "validation", "curve")}


def _data(old: dict[str, Any]) -> Dataset:
    blank_users, blank_items = old["unrated"].T
    events = Events.of(
        np.concatenate([old["user"], blank_users]),
        np.concatenate([old["item"], blank_items]),
        np.concatenate([old["rating"], np.full(len(blank_users), np.nan)]),
    )
    data = Dataset(old["users"], old["items"], events, None, old["declared_scale"], old["full_trust"], old["name"])
    return data.with_trust(old["trust"])


def _scorer(old: dict[str, Any], data: Dataset, hparams: dict[str, Any]) -> Any:
    if old["type"] == "blend":
        from trustjax.trustblend.ranker import migration as ranker  # these bring Numba with them
        from trustjax.trustblend.rater import migration as rater

        return Both(rater.from_format_1(old, data), ranker.from_format_1(old, data))
    if old["type"] == "popularity":
        chart = {"type": "chart", "scores": data.item_counts.astype(np.float64)}
        return {"type": "both", "rater": old | {"type": "biases"}, "ranker": chart}
    if old["type"] == "nearest":
        kept = {name: old[name] for name in ("similarity", "fallback")}
        if old["by_item"]:
            return kept | {"type": "nearest_items"}
        return kept | {"type": "nearest_users", "neighbours": hparams["neighbours"], "shrinkage": hparams["shrinkage"]}
    if old["type"] == "tables":
        rest = {name: value for name, value in old.items() if name != "stretch"}
        return rest | {
            "spread": old["stretch"],
            "rated_users": data.user_counts > 0,
            "rated_items": data.item_counts > 0,
        }
    return old
