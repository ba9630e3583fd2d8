"""Seeded synthetic ratings or interactions, and trust, with heavy-tailed degrees and planted communities."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data import planting
from trustjax.data.arrays import pair_keys, unit_rows
from trustjax.data.dataset import Dataset
from trustjax.data.ids import as_text
from trustjax.data.loading import assemble, with_attributes
from trustjax.data.readers import AttributeRows, Entries, ReadOptions
from trustjax.errors import require, require_count, require_numbers

_RANK = 4
_FIRST, _LAST = 1.6e9, 1.7e9  # epoch seconds: about three years
_TREND_WIDTH = 0.04  # of the whole span: half of a trend's events fall in about three months


def synthetic_data(
    *,
    users: int = 600,
    items: int = 400,
    ratings: int = 12_000,
    links: int = 4_000,
    raters: int | None = None,
    communities: int = 8,
    trust_signal: float = 0.85,
    tail: float = 1.1,
    interactions: bool = False,
    trends: float = 0.0,
    drift: float = 0.0,
    dated_links: bool = False,
    enemies: int = 0,
    catalogue: bool = False,
    new_items: float = 0.0,
    kinds: bool = False,
    order: float = 0.0,
    repeats: float = 0.0,
    seed: int = 0,
) -> Dataset:
    """Makes synthetic ratings from 1 to 5, with times. User `u{n}` belongs to community `n % communities`.

    Communities differ in which items they take up and in how they rate them.

    Args:
        users, items, ratings, links: The sizes. Users and items that draw no rating or link are absent.
        raters: How many of the users may rate. By default, all.
        communities: How many groups share a taste.
        trust_signal: The share of links that stay inside a community. At 0, trust says nothing about taste.
        tail: The log-normal spread of activity and popularity. Higher values make larger hubs.
        interactions: Whether the same pairs come as an event log, with counts in place of ratings.
        trends: The share of items that rise and fade. The others are taken up evenly over time.
        drift: How far, in stars, a typical user's level and a typical item's quality move over the whole span.
        dated_links: Whether links have times too.
        enemies: How many links of distrust to add, each to the community whose ratings are most unlike the user's.
        catalogue: Whether items and users have attributes. Most of them hint at the community.
        new_items: The share of the catalogue's items whose events are left out.
        kinds: Whether an event log has views, carts, buys and skips. Users go on to buy what they would rate highly.
        order: The share of each user's events that follow on from the one before, in an order common to all.
        repeats: How many times, on average, a user of an event log returns to an item. They return to what they like.
        seed: The same seed gives the same data.
    """
    raters = users if raters is None else raters
    for name, count in {"users": users, "items": items, "raters": raters, "communities": communities}.items():
        require_count(name, count, 1)
    for name, count in {"ratings": ratings, "links": links, "enemies": enemies, "seed": seed}.items():
        require_count(name, count, 0)
    require_numbers(trust_signal=trust_signal, tail=tail, trends=trends, drift=drift)
    require_numbers(new_items=new_items, order=order, repeats=repeats)
    require(tail >= 0, "tail must not be negative")
    require(1 <= communities <= min(raters, items) and raters <= users, "need communities <= raters <= users, items")
    require(0 < ratings <= raters * items / 2 and 0 < links <= users**2 / 4, "too many or too few ratings or links")
    require(0 <= trust_signal <= 1, "trust_signal must be from 0 to 1")
    require(0 <= trends <= 1 and drift >= 0, "trends must be from 0 to 1, and drift 0 or more")
    require(enemies == 0 or (enemies > 0 and communities > 1), "enemies need two communities or more")
    require(
        0 <= order <= 1 and 0 <= new_items < 1 and repeats >= 0, "order and new_items are shares, and repeats a mean"
    )
    require(interactions or not (kinds or repeats), "kinds and repeats need interactions=True")
    require(catalogue or not new_items, "new_items needs catalogue=True")
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, tail, users)
    user, item = _draw_pairs(rng, ratings, activity[:raters], rng.lognormal(0, 1.3 * tail, items), communities, 0.5)
    truster, trustee = _draw_pairs(rng, links, activity**0.5, rng.lognormal(0, tail, users), communities, trust_signal)

    centres = rng.normal(0, 0.6, (communities, _RANK))
    factors = centres[np.arange(users) % communities] + rng.normal(0, 0.2, (users, _RANK))
    traits = rng.normal(0, 0.6, (items, _RANK))
    score = 3.4 + rng.normal(0, 0.3, users)[user] + rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.5, len(user))
    score += np.einsum("nk,nk->n", factors[user], traits[item])

    # These draws are made whatever the options, so that options never change the pairs or the trust.
    when = rng.random(len(user))
    when = np.where((rng.random(items) < trends)[item], _around(rng.random(items)[item], when), when)
    score += drift * (rng.normal(size=users)[user] + rng.normal(size=items)[item]) * (when - 0.5)
    keys = pair_keys(truster, trustee)[truster != trustee]
    link_time = rng.random(len(keys))
    returns = rng.poisson(np.exp(score - 3.4 + (user % communities == item % communities)))  # to what one likes
    hostile = _draw_enemies(rng, enemies, users, centres, keys)
    weight = np.repeat([1.0, -1.0], [len(keys), len(hostile)])
    keys, link_time = np.append(keys, hostile), _seconds(np.append(link_time, rng.random(len(hostile))))

    log = planting.Log(user, item, score, when, 1.0 + returns)
    if order:
        log = planting.in_order(log, order, items, communities, rng)
    if new_items:
        log = log.take((rng.random(items) >= new_items)[log.item])
    if repeats:
        log = planting.with_repeats(log, repeats, rng)
    if kinds:
        log = planting.with_kinds(log, rng)
    rows = Entries(_named("u", log.user), _named("i", log.item), np.clip(np.rint(log.score), 1, 5), _seconds(log.when))
    if interactions:
        rows = rows._replace(value=np.full(len(log.user), np.nan), count=log.count)
    rows = rows._replace(kind=log.kind if interactions else -2, kinds=planting.KINDS if kinds else {})
    trust = Entries(_named("u", keys >> 32), _named("u", keys & 0xFFFFFFFF), weight, link_time if dated_links else None)
    data = assemble(rows, trust, "synthetic data", ReadOptions(scale=None if interactions else (1, 5)))
    if not catalogue:
        return data
    of_items, of_users = planting.item_columns(traits, communities, rng), planting.user_columns(users, communities, rng)
    return with_attributes(
        data,
        AttributeRows(_named("i", np.arange(items)), "item", (), of_items),
        AttributeRows(_named("u", np.arange(users)), "user", (), of_users),
    )


def _draw_enemies(
    rng: np.random.Generator, count: int, users: int, centres: np.ndarray, friends: np.ndarray
) -> np.ndarray:
    """The keys of distinct pairs that are not among `friends`, from any user to one of the opposite community."""
    communities, directions = len(centres), unit_rows(centres)
    opposite = np.argmin(directions @ directions.T, axis=1)
    keys = np.zeros(0, np.int64)
    for _ in range(100):
        rows = rng.integers(users, size=count - len(keys))
        columns = opposite[rows % communities] + communities * rng.integers(users // communities, size=len(rows))
        keys = np.union1d(keys, np.setdiff1d(pair_keys(rows, columns), friends))
        if len(keys) == count:
            break
    return keys


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.utf8_replace_slice(as_text(numbers), 0, 0, prefix)


def _seconds(when: np.ndarray) -> np.ndarray:
    return (_FIRST + (_LAST - _FIRST) * when).round()


def _around(peak: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Draws from a logistic bell about each peak, cut to lie between 0 and 1."""
    low, high = (1 / (1 + np.exp((peak - end) / _TREND_WIDTH)) for end in (0, 1))
    share = low + uniform * (high - low)
    return peak + _TREND_WIDTH * np.log(share / (1 - share))


def _draw_pairs(
    rng: np.random.Generator, count: int, activity: np.ndarray, appeal: np.ndarray, communities: int, inside: float
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs, of which about the share `inside` join two members of one community."""
    community = np.arange(len(appeal)) % communities
    by_community = np.argsort(community, kind="stable")
    cumulative = np.cumsum(appeal[by_community])
    edges = np.concatenate([[0], np.cumsum(np.bincount(community, appeal))])
    keys = np.zeros(0, np.int64)
    for _ in range(100):  # hubs draw some pairs twice, so the shortfall is drawn again
        rows = np.repeat(np.arange(len(activity)), rng.multinomial(count - len(keys), activity / activity.sum()))
        stays = rng.random(len(rows)) < inside
        low, high = (
            np.where(stays, edges[rows % communities], 0),
            np.where(stays, edges[rows % communities + 1], edges[-1]),
        )
        columns = by_community[np.searchsorted(cumulative[:-1], rng.uniform(low, high))]
        keys = np.sort(np.concatenate([keys, pair_keys(rows, columns)]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) != 0]
        if len(keys) == count:
            break
    return keys >> 32, keys & 0xFFFFFFFF
