"""The rating model of a format 1 file, whose network read its features by position."""

from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.trustblend.networks import Layer, Network
from trustjax.trustblend.rater.embeddings import Bases
from trustjax.trustblend.rater.factors import Factors, Items, Prior, Users, prior_features
from trustjax.trustblend.rater.features import Describer
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.scorer import Rater
from trustjax.trustblend.rater.summaries import Summaries, Summariser


def from_format_1(old: dict[str, Any], data: Dataset) -> Rater:
    """The rater that predicts as `old` did. The names and constants here are format 1's, and must never change."""
    posterior, network = old["posterior"], old["rater"]
    levels = Levels(old["levels"]["values"], old["levels"]["shares"], posterior["offset"], posterior["stretch"])
    traits, links = ["bias", "mean", "log_count"], ["log_trustees", "log_trusters"]
    habits = [*(f"use_of_level_{level}" for level in range(len(levels.values))), "residual", "squared_residual"]
    of_users = [*traits, *links, *habits, *_each(["items", "trustees", "trusters"], traits)]
    of_items = [*traits, *habits, *_each(["raters"], traits + links)]
    summaries = Summaries(_named(of_users, old["evidence"]["users"]), _named(of_items, old["evidence"]["items"]))

    neighbourhoods = ["similar_items", "similar_users", "nearby_users", "trustees", "trusters"]
    of_pairs = ["mean", "uncertainty", "log_noise", "similarity", *_each(neighbourhoods, ["residual", "log_weight"])]
    del of_pairs[len(network["centre"]) - len(of_users) - len(of_items) :]  # without links, the last four were absent
    names = (*of_pairs, *_each(["user"], of_users), *_each(["item"], of_items))

    summariser = Summariser(levels, clock=None, shrinkage=3.0, residual_variance=0.6)
    return Rater(
        Describer(_factors(posterior, data), summariser, summaries, longest_scan=256),
        Network(names, network["centre"], network["spread"], tuple(Layer(*each) for each in network["layers"]), 5.0),
    )


def _each(prefixes: list[str], names: list[str]) -> list[str]:
    return [f"{prefix}_{name}" for prefix in prefixes for name in names]


def _named(names: list[str], table: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, np.ascontiguousarray(table.T), strict=True))


def _factors(old: dict[str, Any], data: Dataset) -> Factors:
    users, items = old["users"], old["items"]
    return Factors(
        Users(*_gaussians(users), users["alone"], users["certainty"], users["taste"], old["circle"]),
        Items(*_gaussians(items), items["taste"]),
        Bases(np.ascontiguousarray(old["taste_basis"]), np.ascontiguousarray(old["circle_basis"])),
        _user_prior(old),
        _item_prior(items, np.append(data.rated.item_counts, 0)),
        old["precision"],
        pseudo_ratings=25.0,
    )


def _gaussians(side: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lower = np.tril_indices(side["mean"].shape[1])
    return side["mean"], np.ascontiguousarray(side["covariance"][:, *lower]), side["noise"]


def _user_prior(old: dict[str, Any]) -> Prior:
    """Format 1 scaled and shifted the features, which the regression now does for it."""
    widths = [1, 1, old["taste_basis"].shape[1], 1, old["circle_basis"].shape[1]]
    constant, count, embedding, links, graph, neighbours = np.split(old["regression"], np.cumsum(widths))
    regression = {"constant": 3 * constant - 2 * count, "log_count": count, "embedding": 2 * embedding}
    regression |= {"log_links": links / 2, "graph_embedding": 2 * graph, "neighbours": 3 * neighbours}
    return Prior(regression, old["variance"])


def _item_prior(items: dict[str, np.ndarray], counts: np.ndarray) -> Prior:
    """It was not saved, but each posterior gives its prior mean away: mean − alone = covariance · prior / variance."""
    variance = np.diagonal(items["covariance"][-1]).copy()  # the unknown item has no ratings
    some = slice(None, None, -(1 + len(counts) // 5000))
    gaps = (items["mean"][some] - items["alone"][some])[:, :, None]
    means = variance * np.linalg.solve(items["covariance"][some].astype(np.float64), gaps)[:, :, 0]
    features = np.hstack([*prior_features(counts[some], items["taste"][some]).values()])
    weights = np.linalg.lstsq(features, means, rcond=1e-4)[0].astype(np.float32)
    return Prior(dict(zip(["constant", "log_count", "embedding"], np.split(weights, [1, 2]), strict=True)), variance)
