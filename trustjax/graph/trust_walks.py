"""MoleTrust and TidalTrust: what the raters whom a user reaches in the trust graph think of an item."""

from typing import NamedTuple

import numpy as np

from trustjax.data.arrays import Rows
from trustjax.graph.paths import LEVEL, Search, begin, forget, meet, new_search, reached, start_at
from trustjax.graph.rows import indices, kernel
from trustjax.threads import in_chunks


class RatedGraph(NamedTuple):
    """Links by truster and by trustee, and values by item and rater."""

    trustees: Rows
    trusters: Rows
    raters: Rows


class Rule(NamedTuple):
    """How trust spreads. One's own rating never counts.

    MoleTrust reaches everyone within `horizon` links; trust in a user is the weighted mean of the links from those
    one step nearer whose own trust is at least `threshold`. With `tidal` only the nearest raters count, and trust is
    averaged back along the shortest paths that are at least as strong as the strongest one's weakest link.
    """

    tidal: bool
    horizon: int
    threshold: float


def trusted_means(graph: RatedGraph, rule: Rule, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The trust-weighted mean of the reached raters' values for each pair, or NaN."""
    order = np.flatnonzero((users >= 0) & (items >= 0))
    order = order[np.argsort(users[order], kind="stable")]
    bounds = np.flatnonzero(np.diff(users[order], prepend=-1, append=-1))
    means = np.full(len(users), np.nan)
    means[order] = _walk_from_each(graph, rule, users[order[bounds[:-1]]], bounds, items[order])
    return means


def trusted_table(graph: RatedGraph, rule: Rule, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """`trusted_means` for every user and every item, as a [users, items] array."""
    return _walk_from_each(graph, rule, users, len(items) * np.arange(len(users) + 1), items).reshape(len(users), -1)


def _walk_from_each(
    graph: RatedGraph, rule: Rule, sources: np.ndarray, bounds: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Source s fills `bounds[s]:bounds[s + 1]` of the result. `items` repeats if it is shorter than that."""
    sources, items, means = indices(sources), indices(items), np.full(bounds[-1] if len(sources) else 0, np.nan)
    uniform = bool((graph.trustees.values == 1).all())

    def block(start: int, stop: int) -> None:
        job = graph.raters, rule.horizon, sources[start:stop], bounds[start : stop + 1], items, means
        if rule.tidal:
            _tidal(new_search(graph.trustees), new_search(graph.trusters), uniform, *job)
        else:
            _mole(graph.trustees, np.float32(rule.threshold), *job)

    in_chunks(block, len(sources), int(np.clip(len(sources) // 4, 1, 1024)))
    return means


@kernel
def _mole(
    links: Rows,
    threshold: float,
    raters: Rows,
    horizon: int,
    sources: np.ndarray,
    bounds: np.ndarray,
    items: np.ndarray,
    means: np.ndarray,
) -> None:
    size = len(links.starts) - 1
    depth, queue = np.full(size, -1, np.int32), np.empty(size, np.int32)
    trust, weight = np.zeros((2, size))
    for group, source in enumerate(sources):
        if source < 0:
            continue
        queue[0], depth[source], trust[source] = source, 0, 1
        done, count = 0, 1
        for level in range(1, horizon + 1):
            frontier, done = queue[done:count], count
            for middle in frontier:
                for link in range(links.starts[middle], links.starts[middle + 1] if trust[middle] >= threshold else 0):
                    other = links.columns[link]
                    if depth[other] < 0:
                        queue[count], depth[other] = other, level
                        count += 1
                    if depth[other] == level:
                        trust[other] += trust[middle] * links.values[link]
                        weight[other] += trust[middle]
            for other in queue[done:count]:
                trust[other] /= weight[other]
        trust[source] = 0
        for place, item in enumerate(_items_of(group, bounds, items)):
            total, weights = 0.0, 0.0
            for entry in range(raters.starts[item], raters.starts[item + 1]):
                total += trust[raters.columns[entry]] * raters.values[entry]
                weights += trust[raters.columns[entry]]
            means[bounds[group] + place] = total / weights
        for other in queue[:count]:
            depth[other], trust[other], weight[other] = -1, 0, 0


@kernel
def _tidal(
    ahead: Search,
    behind: Search,
    uniform: bool,
    raters: Rows,
    horizon: int,
    sources: np.ndarray,
    bounds: np.ndarray,
    items: np.ndarray,
    means: np.ndarray,
) -> None:
    depth = ahead.depth
    inferred, scratch, stack = np.zeros(len(depth)), np.zeros((len(depth), 3)), np.empty(len(depth), np.int32)
    for group, source in enumerate(sources):
        if source < 0:
            continue
        begin(ahead, source)
        for place, item in enumerate(_items_of(group, bounds, items)):
            entries, nearest = range(raters.starts[item], raters.starts[item + 1]), horizon + 1
            for entry in entries:
                if depth[raters.columns[entry]] > 0:
                    nearest = min(nearest, int(depth[raters.columns[entry]]))
            if nearest > horizon:
                forget(behind)
                for entry in entries:
                    if raters.columns[entry] != source:
                        start_at(behind, raters.columns[entry])
                if meet(ahead, behind, horizon) < 0:
                    continue
                nearest = ahead.state[LEVEL] + behind.state[LEVEL]
            total, weights, beyond = 0.0, 0.0, nearest > ahead.state[LEVEL]
            for entry in entries:
                rater = raters.columns[entry]
                if depth[rater] == (-1 if beyond else nearest):
                    trust = 0.0 if beyond else 1.0 if uniform else inferred[rater]
                    trust = trust or _ebb(ahead, behind, rater, nearest, scratch, stack)
                    inferred[rater] = 0 if beyond else trust
                    total += trust * raters.values[entry]
                    weights += trust
            means[bounds[group] + place] = total / weights
        for user in reached(ahead):
            inferred[user] = 0


@kernel
def _items_of(group: int, bounds: np.ndarray, items: np.ndarray) -> np.ndarray:
    return items[bounds[group] % len(items) :][: bounds[group + 1] - bounds[group]]


@kernel
def _ebb(ahead: Search, behind: Search, sink: int, distance: int, scratch: np.ndarray, stack: np.ndarray) -> float:
    """TidalTrust's way back: each user's trust in `sink` is the weighted mean of their next step's.

    It is 0 if `sink` is further than `distance`. A user's `scratch` holds the weakest link of their strongest path to
    `sink`, and the two sums of that mean.
    """
    trusters, reach, source = behind.links, ahead.state[LEVEL], ahead.queue[0]
    stack[0], scratch[sink, 0], count = sink, 1, 1
    for averaging in (False, True):  # the first pass finds the paths, and how strong one must be
        for place in range(len(stack)):
            if place == count:
                break
            user = stack[place]
            level = ahead.depth[user] if ahead.depth[user] >= 0 else distance - behind.depth[user]
            depth, wanted = (ahead.depth, level - 1) if level <= reach + 1 else (behind.depth, distance - level + 1)
            for link in range(trusters.starts[user], trusters.starts[user + 1] if level else 0):
                before, value = trusters.columns[link], trusters.values[link]
                if depth[before] != wanted:
                    continue
                if not averaging:
                    if not scratch[before, 0]:
                        stack[count] = before
                        count += 1
                    scratch[before, 0] = max(scratch[before, 0], min(scratch[user, 0], value))
                elif value >= scratch[source, 0] and (user == sink or scratch[user, 2]):
                    scratch[before, 1] += value * (value if user == sink else scratch[user, 1] / scratch[user, 2])
                    scratch[before, 2] += value
    trust = scratch[source, 1] / scratch[source, 2] if scratch[source, 2] else 0.0
    for user in stack[:count]:
        scratch[user] = 0
    return trust
