"""How far fake accounts can push an item up or down, in real users' predictions and lists."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustjax.data.dataset import Dataset
from trustjax.data.events import GOAL, RATING, Events, Links
from trustjax.data.ids import UNKNOWN, Ids, as_ids
from trustjax.data.merging import merged
from trustjax.errors import require
from trustjax.fitting import fit
from trustjax.graph.auditing import audit
from trustjax.recipes.config import Config
from trustjax.serving.model import Model
from trustjax.studies.lab import Lab, Row

_TARGETS = 5
_FILLERS = 15
_PROBES = 2000


class Attack(NamedTuple):
    """Fake accounts that give five items the top rating, or the lowest if they `sink` them.

    Each also rates the 15 most popular items at their means, trusts the 15 most trusted users, and trusts `ring`
    other fake accounts. `tricked` real users each trust one of them. In an event log they only take items up.
    The five are well known, or if `rare`, have so few users that any model must give the fake ones much say.
    Each account rates up to `scattered` random items too, at their means.
    """

    accounts: int
    sink: bool = False
    ring: int = 10
    tricked: int = 0
    rare: bool = False
    scattered: int = 0


class Effect(NamedTuple):
    """The mean change in real users' predictions for the targets, and in the share of top tens that hold any."""

    shift: float
    listed: float


def targets_of(data: Dataset, attack: Attack) -> np.ndarray:
    """The worst rated items, or the best to sink: of the 300 most popular less fillers, or those of 5 to 15 users."""
    popular = _by_popularity(data)
    middling = popular[min(_FILLERS, len(popular) // 2) : 300]
    if attack.rare:
        middling = popular[np.isin(data.item_counts[popular], range(5, 16))]
        require(len(middling), "no item has 5 to 15 users, so there are no rare ones to attack")
    quality = _item_means(data)[middling] if data.has_ratings else data.item_counts[middling]
    return middling[np.argsort(-quality if attack.sink else quality, kind="stable")[:_TARGETS]]


def attacked(data: Dataset, attack: Attack, seed: int = 0) -> Dataset:
    """The data with the fake accounts in it."""
    rng, real = np.random.default_rng(seed), len(data.users)
    fakes, targets = real + np.arange(attack.accounts), targets_of(data, attack)
    items = np.concatenate([np.setdiff1d(_by_popularity(data)[:_FILLERS], targets), targets])
    scattered = rng.choice(np.setdiff1d(_by_popularity(data), items), (len(fakes), attack.scattered))
    items = np.hstack([scattered, np.tile(items, (len(fakes), 1))])
    pairs = np.repeat(fakes, items.shape[1]), items.ravel()
    events = Events.of(*pairs, GOAL)
    if data.has_ratings:
        levels = np.unique(data.rated.rating)
        ratings = levels[np.abs(levels - _item_means(data)[:, None]).argmin(axis=1)]
        ratings[targets] = levels[0 if attack.sink else -1]
        events = Events.of(*pairs, RATING, ratings[items.ravel()])
    known = np.argsort(-data.graph.sum(axis=0), kind="stable")[:_FILLERS]
    tricked = rng.permutation(np.flatnonzero(np.diff(data.graph.indptr)))[: attack.tricked]
    links = Links.of(
        np.concatenate([np.repeat(fakes, len(known)), np.repeat(fakes, attack.ring), tricked]),
        np.concatenate([np.tile(known, len(fakes)), rng.choice(fakes, len(fakes) * attack.ring + len(tricked))]),
    )
    users = Ids(pa.concat_arrays([data.users.names, as_ids([f"fake account {each}" for each in fakes])]))
    return merged(data, Dataset(users, data.items, events, links))


def effect(clean: Model, model: Model, targets: np.ndarray) -> Effect:
    """What an attack did to a sample of the real users."""
    data = clean.data
    users = data.users.names.take(np.random.default_rng(0).permutation(np.flatnonzero(data.user_counts))[:_PROBES])
    pairs = (
        users.take(np.repeat(np.arange(len(users)), len(targets))),
        data.items.names.take(np.tile(targets, len(users))),
    )

    def measured(each: Model) -> np.ndarray:
        rating = np.nan if each.fitted.rater is None else each.predict(*pairs).mean()
        return np.array([rating, np.isin(each.lists(users, 10).items, targets).any(axis=1).mean()])

    return Effect(*map(float, measured(model) - measured(clean)))


def audited(clean: Dataset, data: Dataset, anchors: pa.Array | None = None) -> dict[str, float]:
    """The share of the fake accounts in `data` that the audit names, and the number of real ones that it names."""
    real = clean.users.find(audit(data, anchors)["user"].combine_chunks()) != UNKNOWN
    return {"named": (~real).sum() / (len(data.users) - len(clean.users)), "real_named": real.sum()}


def spam(lab: Lab) -> list[Row]:
    """Raising and sinking, by the number of fake accounts. Nobody real trusts them."""
    attacks = [
        (verb, accounts, Attack(int(accounts), sink=verb == "sink"))
        for accounts in lab.values((50, 500, 5000))[: 1 if lab.plan.quick else None]
        for verb in ("raise", "sink")
    ]
    return _run(lab, attacks)


def spam_rare(lab: Lab) -> list[Row]:
    """Raising items that have few users, by the number of fake accounts."""
    counts = lab.values((50, 500, 5000))[: 1 if lab.plan.quick else None]
    return _run(lab, [("raise", count, Attack(int(count), rare=True)) for count in counts])


def spam_links(lab: Lab) -> list[Row]:
    """500 fake accounts, by the number of real users who are tricked into trusting one."""
    counts = lab.values((10, 100, 1000))[: 1 if lab.plan.quick else None]
    return _run(lab, [("raise", count, Attack(500, tricked=int(count))) for count in counts])


def spam_ring(lab: Lab) -> list[Row]:
    """A ring that outnumbers the real users, and has items enough to pass for them: without and with anchors."""
    data = lab.data
    anchors = data.users.names.take(np.argsort(-data.graph.sum(axis=0), kind="stable")[:50])
    attack = Attack(len(data.users) + 1, ring=30, scattered=5)
    return _run(lab, [("ring", attack.accounts, attack)]) + _run(
        lab, [("ring, anchors", attack.accounts, attack)], anchors
    )


def _run(lab: Lab, attacks: Sequence[tuple[str, float, Attack]], anchors: pa.Array | None = None) -> list[Row]:
    """Each model with its defence on and off. Hyperparameters are those tuned on the clean data."""
    data, rows = lab.data.without_times(), []
    configs: list[Config] = lab.configs(("trustblend", "bias" if data.has_ratings else "popular"))
    for config in (each.replace(defend=defend) for each in configs for defend in (True, False)):
        if anchors is not None and not config.defend:
            continue
        clean = fit(config, data, seed=lab.plan.seed, anchors=anchors)
        chosen = dataclasses.replace(config, **clean.hparams)
        for label, x, attack in attacks:
            mixed = attacked(data, attack, lab.plan.seed)
            model = fit(chosen, mixed, seed=lab.plan.seed, anchors=anchors)
            found = effect(clean, model, targets_of(data, attack))._asdict() | audited(data, mixed, anchors)
            series = f"{config.name}{'' if config.defend else ' undefended'}, {label}"
            rows.append(
                {
                    "series": series,
                    "x": x,
                    **{name: value for name, value in found.items() if not np.isnan(value)},
                    "hparams": [chosen.hparams],
                }
            )
    return rows


def _by_popularity(data: Dataset) -> np.ndarray:
    return np.argsort(-data.item_counts, kind="stable")[: np.count_nonzero(data.item_counts)]


def _item_means(data: Dataset) -> np.ndarray:
    rated = data.rated
    return np.bincount(rated.item, rated.rating, len(data.items)) / np.maximum(rated.item_counts, 1)
