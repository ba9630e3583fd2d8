"""MoleTrust and TidalTrust: what the raters whom a user reaches in the trust graph think of an item."""

from typing import NamedTuple

import numpy as np

from trustjax.graph.rows import Rows, in_chunks, indices, kernel


class Network(NamedTuple):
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


def trusted_means(network: Network, rule: Rule, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The trust-weighted mean of the reached raters' values for each pair, or NaN."""
    order = np.flatnonzero((users >= 0) & (items >= 0))
    order = order[np.argsort(users[order], kind="stable")]
    bounds = np.flatnonzero(np.diff(users[order], prepend=-1, append=-1))
    means = np.full(len(users), np.nan)
    means[order] = _walk_from_each(network, rule, users[order[bounds[:-1]]], bounds, items[order])
    return means


def trusted_table(network: Network, rule: Rule, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """`trusted_means` for every user and every item, as a [users, items] array."""
    return _walk_from_each(network, rule, users, len(items) * np.arange(len(users) + 1), items).reshape(len(users), -1)


def _walk_from_each(
    network: Network, rule: Rule, sources: np.ndarray, bounds: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Source s fills `bounds[s]:bounds[s + 1]` of the result. `items` repeats if it is shorter than that."""
    sources, items, means = indices(sources), indices(items), np.full(bounds[-1] if len(sources) else 0, np.nan)
    uniform = bool((network.trustees.values == 1).all())
    fixed = network, rule.tidal, uniform, rule.horizon, np.float32(rule.threshold)
    in_chunks(
        lambda start, stop: _walk(*fixed, bounds[start : stop + 1], sources[start:stop], items, means),
        len(sources),
        int(np.clip(len(sources) // 4, 1, 256)),
    )
    return means


@kernel
def _walk(
    network: Network,
    tidal: bool,
    uniform: bool,
    horizon: int,
    threshold: float,
    bounds: np.ndarray,
    sources: np.ndarray,
    items: np.ndarray,
    means: np.ndarray,
) -> None:
    links, raters = network.trustees, network.raters
    size = len(links.starts) - 1
    depth, queue = np.full(size, -1, np.int32), np.empty(size, np.int32)
    # MoleTrust keeps weighted sums in `strength` and `weight`. TidalTrust keeps the best weakest link in `strength`.
    strength, weight, inferred = np.zeros((3, size))
    scratch, stack = np.zeros((size, 2)), np.empty(size, np.int32)
    for group, source in enumerate(sources):
        if source < 0:
            continue
        queue[0], depth[source], strength[source] = source, 0, 1
        done, count, level = 0, 1, 0
        for place, item in enumerate(items[bounds[group] % len(items) :][: bounds[group + 1] - bounds[group]]):
            first, last = raters.starts[item], raters.starts[item + 1]
            while True:  # the search goes only as deep as some item needs
                nearest = horizon + 1
                if tidal:
                    for entry in range(first, last):
                        if depth[raters.columns[entry]] > 0:
                            nearest = min(nearest, int(depth[raters.columns[entry]]))
                if nearest <= horizon or level == horizon or done == count or first == last:
                    break
                frontier, done, level = queue[done:count], count, level + 1
                for middle in frontier:
                    if not tidal and strength[middle] < threshold:
                        continue
                    for link in range(links.starts[middle], links.starts[middle + 1]):
                        other = links.columns[link]
                        if depth[other] < 0:
                            queue[count], depth[other] = other, level
                            count += 1
                        if depth[other] == level and tidal:
                            strength[other] = max(strength[other], min(strength[middle], links.values[link]))
                        elif depth[other] == level:
                            strength[other] += strength[middle] * links.values[link]
                            weight[other] += strength[middle]
                if not tidal:
                    for other in queue[done:count]:
                        strength[other] /= weight[other]
            total, weights = 0.0, 0.0
            for entry in range(first, last):
                rater = raters.columns[entry]
                if depth[rater] > 0 and (not tidal or depth[rater] == nearest):
                    trust = float(strength[rater])
                    if tidal and not uniform:
                        if not inferred[rater]:
                            inferred[rater] = _ebb(network.trusters, rater, depth, strength[rater], scratch, stack)
                        trust = float(inferred[rater])
                    total += trust * raters.values[entry]
                    weights += trust
            if weights > 0:
                means[bounds[group] + place] = total / weights
        for other in queue[:count]:
            depth[other], strength[other], weight[other], inferred[other] = -1, 0, 0, 0


@kernel
def _ebb(trusters: Rows, sink: int, depth: np.ndarray, floor: float, sums: np.ndarray, stack: np.ndarray) -> float:
    """TidalTrust's way back: each user's trust in `sink` is the weighted mean of their next step's."""
    stack[0], done, count, trust = sink, 0, 1, 0.0
    while done < count:
        user = stack[done]
        done += 1
        trust = sums[user, 0] / sums[user, 1] if user != sink else 1.0
        sums[user, 0] = sums[user, 1] = 0
        for link in range(trusters.starts[user], trusters.starts[user + 1] if depth[user] else 0):
            before, value = trusters.columns[link], trusters.values[link]
            if depth[before] == depth[user] - 1 and value >= floor:
                if not sums[before, 1]:
                    stack[count] = before
                    count += 1
                sums[before, 0] += value * (value if user == sink else trust)
                sums[before, 1] += value
    return trust  # the source is the last to be reached
