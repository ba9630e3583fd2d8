"""Opening model files of formats 1 and 2. Their content arrives as plain dicts, in which `type` names a scorer.

Format 1 is first rewritten as format 2. The names and numbers here are those formats' own, and must never change.
"""

import dataclasses
import math
import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import floats
from trustjax.data.dataset import Dataset
from trustjax.data.events import GOAL, RATING, UNRATED, Events, Links
from trustjax.graph.defence import Defence
from trustjax.graph.floods import Rules, standing_in
from trustjax.serving import axes
from trustjax.serving.encoding import Builder
from trustjax.serving.fitted import Fitted, counted

type Plain = dict[str, Any]

# Features that are gone, as sums of those that remain, all standardised. They were fitted on ten validation sets.
_STAND_INS = {
    "filter_length": {"user_activity": 0.84},
    "history_all": {"history_near": 0.96},
    "history_nearest": {"history_near": 0.97},
    "total_agreeing": {"total_alike": 0.93},
    "total_closest": {"total_alike": 1.05},
    "total_disliked": {"user_activity": 0.59, "history_disliked": 0.27},
    "total_distrusted": {},
    "total_latest": {"total_alike": 0.99},
    "total_rare": {"total_alike": 1.15, "user_mainstream": -0.21},
    "user_preference": {"history_preference": 0.33},
    "user_trustees": {"total_trustees": 0.88},
    "user_trusters": {"total_nearby": 0.53, "total_trustees": 0.39},
    "walk_agreeing_preference": {"walk_alike_preference": 0.33},
    "walk_closest": {"walk_alike": 0.98},
    "walk_disliked": {"walk_alike": 0.61, "history_disliked": 0.59, "history_near": -0.39},
    "walk_distrusted": {},
    "walk_distrusted_preference": {},
    "walk_latest": {"walk_alike": 0.97},
    "walk_rare": {"walk_alike": 0.97},
}
_RENAMED = {f"history_{name}": f"filter_history_{name}" for name in ("near", "disliked", "preference")}
_RENAMED["history_latest"] = "filter_history_recent"

# Likewise for the rater's features of pairs. Stand-ins for its summaries that are gone are fitted to each file.
_RATER_STAND_INS: dict[str, dict[str, float]] = {
    "distrusted_log_weight": {},
    "distrusted_residual": {},
    "similarity": {"similar_items_log_weight": 0.57, "similar_users_log_weight": 0.41},
    "uncertainty": {"similar_items_log_weight": -0.55, "item_log_count": -0.33},
}
_GONE_SUMMARIES = "age|idle|recent_.*|late(r|st)_mean|latest_log_count|.*trust.*|rare_raters_mean|squared_residual"


def converted(content: Plain, format: int) -> Plain:
    """The content that today's format would hold. Rows that were kept beside the data are merged."""
    content = _from_format_1(content) if format == 1 else content
    old = content["fitted"]
    data = _data(old["data"])
    defence = _defence(old.get("defence"), data) if content["hparams"].get("defend") else None
    axes.check(Fitted(data, None, defence), data)  # type: ignore[arg-type]
    fitted = Fitted(data, _scorer(old["scorer"], counted(data, defence)), defence)
    if old.get("recent") is not None:
        axes.check(fitted, data)
        fitted = fitted.merged(_data(old["recent"]))
    return content | {"fitted": fitted}


def _data(old: Plain) -> Dataset:
    """A count of 0 marked a rating, and NaN a blank one."""
    for log in filter(None, (old["events"], old["links"])):
        if len({column.shape for column in log.values() if column is not None}) > 1:
            raise ValueError("the columns differ in length")
    events, links = old["events"], old["links"] and Links.of(**old["links"])
    kind = np.where(events["count"] > 0, GOAL, np.where(np.isnan(events["rating"]), UNRATED, RATING))
    fields = {name: old[name] for name in ("declared_scale", "full_trust", "name")}
    data = Dataset(old["users"], old["items"], Events.of(kind=kind, **events), links, **fields)
    axes.check(data, data)
    return data


def _defence(old: Plain | None, data: Dataset) -> Defence | None:
    """It knew no groups, which are found when new rows are merged. It also stood down where today's would not."""
    if old is None:
        if (levels := standing_in(data)) is None:
            return None
        old = {"standing": levels, "pairs": sp.csr_array(data.shape, dtype=bool)}
        old["links"] = sp.csr_array(data.graph.shape, dtype=bool)
    no_items, no_users = np.zeros(len(data.items), bool), np.zeros(len(data.users), bool)
    return Defence(old["standing"], old["pairs"], old["links"], no_items, no_users, Rules())


def _scorer(old: Plain, data: Dataset) -> Any:
    """Scorers now hold their data."""
    if old["type"] == "both":
        return Builder().build(Any, old | {part: _scorer(old[part], data) for part in ("rater", "ranker")})
    if old["type"] == "ranker":  # updating fills in the signals' tables
        return _rescaled(Builder().build(Any, _ranker(old, data)).updated(data, np.zeros(0, np.int32)))
    if old["type"] == "rater":
        return Builder().build(Any, _rater(old, data))
    holder = next((name for name in ("biases", "fallback") if name in old), None)
    new = old | {"data": data} if holder is None else old | {holder: old[holder] | {"data": data}}
    return Builder().build(Any, new | {"type": "item_scores"} if old["type"] == "chart" else new)


def _ranker(old: Plain, data: Dataset) -> Plain:
    settings, spectral = old["settings"], old["filter"]
    for_alike, for_trustees, for_nearby = settings["smoothing"]
    values = ["preference"] if any(walk.endswith("preference") for walk in settings["walks"]) else []
    index = {name: settings[name] for name in ("hub_power", "damping", "disliked", "dislike_weight", "recent")}
    index |= {"popularity": settings["popularity"], "half_lives": settings["half_lives"], "fewest_decaying": 100}
    index |= {"likeness": {"data": data}, "edge_values": (*values, *(["recency"] if settings["half_lives"] else []))}
    walks = {name: {"edges": settings[name], "per_node": 1024} for name in ("budget", "wide_budget")} | {"gain": 100.0}
    smoothing = {"trustees": for_trustees, "nearby": for_nearby, "trusters": math.inf}
    trust = {"link_weight": None, "nearby_weight": None, "smoothing": smoothing, "neighbours": settings["linked"]}
    alike = {"neighbours": settings["alike"], "closest": 20, "smoothing": for_alike}
    signals = [
        {"type": "popularity", "items": {}, "proposals": settings["from_chart"], "shrinkage": 3.0},
        {"type": "users_alike", "proposals": 64, **alike, **walks},
        {"type": "trust", "proposals": 32, **trust, **walks},
    ]
    if settings["half_lives"]:
        signals.append({"type": "trends", "items": {}, "proposals": 0, "least_count": 0.2, "least_age": 0.005})
    if spectral is not None:
        table, values = spectral.pop("item"), spectral["values"]
        vectors = {name: settings[name] for name in ("bands", "searched", "history")} | {
            "name": "filter",
            "gain": 100.0,
        }
        vectors |= {"table": np.pad(table, ((0, 1), (0, 0))), "places": np.arange(len(table), dtype=np.int32)}
        vectors |= {"gains": values - np.float32(0.9) * values[-1]}
        signals.append(
            {"type": "spectral_filter", "vectors": vectors, "proposals": settings["from_filter"], **spectral}
        )
    network = _with_stand_ins(old["network"], _STAND_INS)
    network["names"] = tuple(_RENAMED.get(name, name) for name in network["names"])
    return {"type": "ranker", "index": index | {"fading": 0.8}, "signals": tuple(signals), "network": network}


def _rescaled(ranker: Any) -> Any:
    """What an item's users are like was read from their rare items too. The network's scales make up for the shift."""
    data, network, popularity = ranker.data, ranker.network, ranker.signals[0]
    before = popularity.updated(ranker.index.on(dataclasses.replace(data, fewest_users=1))).items
    centre, spread, items = network.centre.copy(), network.spread.copy(), data.items_of.columns
    for at, name in enumerate(network.names):
        if name.startswith("item_users_") and len(items):
            old, new = before[name][items], popularity.items[name][items]
            ratio = (new.std() + 1e-6) / (old.std() + 1e-6)
            centre[at], spread[at] = new.mean() + (centre[at] - old.mean()) * ratio, spread[at] * ratio
    return dataclasses.replace(ranker, network=dataclasses.replace(network, centre=centre, spread=spread))


def _rater(old: Plain, data: Dataset) -> Plain:
    """Its summaries are made again from the data, when they are first needed."""
    describer, stand_ins = old["describer"], dict(_RATER_STAND_INS)
    for side, ids in (("user", data.users), ("item", data.items)):
        stand_ins |= _fitted_stand_ins(old["network"], side, describer["summaries"][f"{side}s"], len(ids) + 1)
    posterior, levels, clock = describer["factors"], *(describer["summariser"][name] for name in ("levels", "clock"))
    regression = posterior["user_prior"]["regression"]  # it read the number of links, which now counts as average
    log_links = np.log1p(np.diff(data.graphs.ties.indptr), dtype=np.float32).mean()
    regression["constant"] = regression["constant"] + log_links * regression.pop("log_links")
    summariser = {"levels": levels | {"margin": 0.01, "tilt_steps": 6, "longest_step": 2.0}, "timed": clock is not None}
    summariser |= {"shrinkage": 3.0, "weighted_shrinkage": 2.0, "recent": 0.2, "latest": 0.01}
    posterior |= {"pseudo_neighbours": 1.0, "noise_rounds": 3}
    describer = {"data": data, "posterior": posterior, "summariser": summariser, "longest_scan": 256, "shrinkage": 1.0}
    network = _with_stand_ins(old["network"], stand_ins)
    network["names"] = tuple(name.replace("_later_", "_recent_") for name in network["names"])
    return {"type": "rater", "describer": describer, "network": network}


def _fitted_stand_ins(network: Plain, side: str, summaries: Plain, height: int) -> Plain:
    """By least squares on a sample of the users or items, weighted by how often each is likely to be asked about."""
    counts = np.expm1(summaries["recent_log_count" if "recent_log_count" in summaries else "log_count"])
    rows = np.arange(height)[:: -1 - height // 50_000]
    weights = np.sqrt(np.append(counts[rows].sum(), counts[rows[1:]]))  # the unknown one weighs as much as all others
    columns = {"constant": weights}
    for name, centre, spread in zip(network["names"], network["centre"], network["spread"], strict=True):
        if name.startswith(f"{side}_"):
            values = np.asarray_chkfinite(summaries[name.removeprefix(f"{side}_")][rows])
            columns[name] = weights * np.clip((values - centre) / spread, -network["limit"], network["limit"])
    gone = np.array([bool(re.fullmatch(f"{side}_({_GONE_SUMMARIES})", name)) for name in columns])
    table, names = np.column_stack([*columns.values()]), np.array([*columns])
    shares = np.linalg.lstsq(table[:, ~gone], table[:, gone], rcond=0.01)[0].T
    return {name: dict(zip(names[~gone], row, strict=True)) for name, row in zip(names[gone], shares, strict=True)}


def _with_stand_ins(network: Plain, stand_ins: dict[str, dict[str, float]]) -> Plain:
    """A network in which the weights of each feature that is gone have passed to those that stand in for it."""
    names, (first, *rest) = network["names"], network["layers"]
    kernel, bias = first["kernel"].copy(), first["bias"].copy()
    for row, name in enumerate(names):
        bias += np.float32(stand_ins.get(name, {}).get("constant", 0)) * first["kernel"][row]
        for other, share in stand_ins.get(name, {}).items():
            if other in names:
                kernel[names.index(other)] += np.float32(share) * first["kernel"][row]
    kept = [row for row, name in enumerate(names) if name not in stand_ins]
    inputs = {"names": tuple(names[row] for row in kept)} | {name: network[name][kept] for name in ("centre", "spread")}
    return network | inputs | {"layers": ({"kernel": kernel[kept], "bias": bias}, *rest)}


# Format 1


def _from_format_1(old: Plain) -> Plain:
    data, scorer = old["data"], old["scorer"]
    hparams: Plain = {"task": "both" if scorer["type"] == "blend" else "ratings", "trials": None, "defend": False}
    hparams |= old["hparams"]
    if scorer["type"] == "tables":
        hparams |= {"stopping": "validation", "half_life": math.inf}
    if "attenuation" in hparams:  # indirect trustees then had about a hundredth of the squared weight
        hparams |= {"indirect_weight": 0.1, "signed": False}
    blank_users, blank_items = data["unrated"].T
    rating = np.append(data["rating"], np.full(len(blank_users), np.nan))
    events = {"user": np.append(data["user"], blank_users), "item": np.append(data["item"], blank_items)}
    trust = None if data["trust"] is None else data["trust"].tocoo()
    links = None if trust is None else {"truster": trust.row, "trustee": trust.col, "weight": trust.data}
    counts = {name: np.bincount(data[name], minlength=len(data[f"{name}s"])) for name in ("user", "item")}
    fitted = {
        "data": data | {"events": events | {"rating": rating, "count": np.zeros(len(rating))}, "links": links},
        "scorer": _first_scorer(scorer, counts, hparams),
    }
    return {"hparams": hparams, "fitted": fitted} | {name: old[name] for name in ("name", "validation", "curve")}


def _first_scorer(old: Plain, counts: dict[str, np.ndarray], hparams: Plain) -> Plain:
    if old["type"] == "blend":
        return {"type": "both", "rater": _first_rater(old, counts["item"]), "ranker": _first_ranker(old["ranker"])}
    if old["type"] == "popularity":
        chart = {"type": "chart", "scores": counts["item"].astype(np.float64)}
        return {"type": "both", "rater": old | {"type": "biases"}, "ranker": chart}
    if old["type"] == "nearest":
        kept = {name: old[name] for name in ("similarity", "fallback")}
        if old["by_item"]:
            return kept | {"type": "nearest_items"}
        return kept | {"type": "nearest_users", "neighbours": hparams["neighbours"], "shrinkage": hparams["shrinkage"]}
    if old["type"] == "tables":
        spread = old.pop("stretch")
        return old | {"spread": spread, "rated_users": counts["user"] > 0, "rated_items": counts["item"] > 0}
    return old


def _first_network(old: Plain, inputs: list[str]) -> Plain:
    """It read its inputs by position. One named `a+b` was about the mean of those two."""
    if not len(inputs) == len(old["centre"]) == len(old["spread"]) == len(old["layers"][0][0]):
        raise ValueError("the network's inputs differ in number")
    rows = [row for row, name in enumerate(inputs) for _ in name.split("+")]
    shares = floats([[1 / (1 + inputs[row].count("+"))] for row in rows])
    first, *rest = ({"kernel": kernel, "bias": bias} for kernel, bias in old["layers"])
    layers = first | {"kernel": first["kernel"][rows] * shares}, *rest
    names = tuple("+".join(inputs).split("+"))
    return {
        "names": names,
        "centre": old["centre"][rows],
        "spread": old["spread"][rows],
        "layers": layers,
        "limit": 5.0,
    }


def _each(prefixes: list[str], names: list[str]) -> list[str]:
    return [f"{prefix}_{name}" for prefix in prefixes for name in names]


def _first_ranker(network: Plain) -> Plain:
    def of_walks(kind: str, third: str) -> list[str]:
        plain = _each([kind], ["alike", "closest", "trustees", "trusters", "nearby", "rare"])
        return [*plain[:2], third, *plain[2:5], f"{kind}_alike+{kind}_nearby", plain[5]]

    inputs = [
        *of_walks("walk", "walk_alike_preference+walk_trustees_preference"),
        *_each(["item"], ["popularity", "liked", "preference", "users_activity", "users_links", "users_mainstream"]),
        *_each(["user"], ["activity", "trustees", "trusters", "mainstream"]),
        *of_walks("total", "total_alike+total_trustees"),
    ]
    settings = {"walks": ("preference",), "from_chart": 1, "alike": 400, "linked": 100, "smoothing": (1e-4,) * 3}
    settings |= {"budget": 40_000, "wide_budget": 160_000, "hub_power": 0.7, "damping": 5.0, "popularity": 1e-3}
    settings |= {"disliked": (-2.0, -1.0), "dislike_weight": 0.75, "half_lives": (), "recent": 0.05}  # no dislikes
    return {"type": "ranker", "settings": settings, "filter": None, "network": _first_network(network, inputs)}


def _first_rater(old: Plain, item_counts: np.ndarray) -> Plain:
    posterior = old["posterior"]
    levels = {name: old["levels"][name] for name in ("values", "shares")}
    levels |= {"centre": posterior["offset"], "spread": posterior["stretch"]}
    traits, links = ["bias", "mean", "log_count"], ["log_trustees", "log_trusters"]
    habits = [*(f"use_of_level_{level}" for level in range(len(levels["values"]))), "residual", "squared_residual"]
    columns = {
        "users": [*traits, *links, *habits, *_each(["items", "trustees", "trusters"], traits)],
        "items": [*traits, *habits, *_each(["raters"], traits + links)],
    }
    summaries = {side: dict(zip(names, old["evidence"][side].T, strict=True)) for side, names in columns.items()}
    of_sides = [*_each(["user"], columns["users"]), *_each(["item"], columns["items"])]
    neighbourhoods = ["similar_items", "similar_users", "nearby_users", "trustees", "trusters"]
    of_pairs = ["mean", "uncertainty", "log_noise", "similarity", *_each(neighbourhoods, ["residual", "log_weight"])]
    del of_pairs[len(old["rater"]["centre"]) - len(of_sides) :]  # without links, the last four were absent
    summariser = {"levels": levels, "clock": None}
    describer = {"factors": _first_factors(posterior, item_counts), "summariser": summariser, "summaries": summaries}
    return {"type": "rater", "describer": describer, "network": _first_network(old["rater"], of_pairs + of_sides)}


def _first_factors(old: Plain, item_counts: np.ndarray) -> Plain:
    def side(tables: Plain) -> Plain:
        packed = np.ascontiguousarray(tables["covariance"][:, *np.tril_indices(tables["mean"].shape[1])])
        return {"mean": tables["mean"], "covariance": packed, "noise": tables["noise"], "embedding": tables["taste"]}

    # The users' prior read scaled and shifted features, which its regression now makes up for.
    widths = [1, 1, old["taste_basis"].shape[1], 1, old["circle_basis"].shape[1]]
    constant, count, embedding, links, graph, neighbours = np.split(old["regression"], np.cumsum(widths))
    regression = {"constant": 3 * constant - 2 * count, "log_count": count, "embedding": 2 * embedding}
    regression |= {"log_links": links / 2, "graph_embedding": 2 * graph, "neighbours": 3 * neighbours}
    users = {
        "own_mean": old["users"]["alone"],
        "certainty": old["users"]["certainty"],
        "graph_embedding": old["circle"],
    }
    return {
        "users": side(old["users"]) | users,
        "items": side(old["items"]),
        "bases": {"items": old["taste_basis"], "users": old["circle_basis"]},
        "user_prior": {"regression": regression, "variance": old["variance"]},
        "item_prior": _first_item_prior(old["items"], np.append(item_counts, 0)),
        "precision": old["precision"],
        "pseudo_ratings": 25.0,
    }


def _first_item_prior(items: Plain, counts: np.ndarray) -> Plain:
    """It was not saved, but each posterior gives its prior mean away: mean − alone = covariance · prior / variance."""
    variance = np.diagonal(items["covariance"][-1]).copy()  # the unknown item has no ratings
    some = slice(None, None, -(1 + len(counts) // 5000))
    gaps = (items["mean"][some] - items["alone"][some])[:, :, None]
    means = variance * np.linalg.solve(items["covariance"][some].astype(np.float64), gaps)[:, :, 0]
    features = np.column_stack([np.ones(len(means)), np.log1p(counts[some]), items["taste"][some]])
    weights = np.split(np.linalg.lstsq(features, means, rcond=1e-4)[0].astype(np.float32), [1, 2])
    return {"regression": dict(zip(["constant", "log_count", "embedding"], weights, strict=True)), "variance": variance}
