"""MoleTrust and TidalTrust: what the raters whom a user reaches in the trust graph think of an item."""

from typing import NamedTuple

import numpy as np

from trustjax.graph.rows import Rows, in_chunks, indices, kernel


class Network(NamedTuple):
    """Links by truster and by trustee, and values by item and rater."""

    trustees: Rows
    trusters: Rows
    raters: Rows


def trusted_means(
    network: Network, users: np.ndarray, items: np.ndarray, *, tidal: bool, horizon: int, threshold: float
) -> np.ndarray:
    """The trust-weighted mean of the reached raters' values for each pair, or NaN. One's own rating never counts.

    MoleTrust reaches everyone within `horizon` links; trust in a user is the weighted mean of the links from those
    one step nearer whose own trust is at least `threshold`. With `tidal` only the nearest raters count, and trust is
    averaged back along the shortest paths that are at least as strong as the strongest one's weakest link.
    """
    order = np.flatnonzero((users >= 0) & (items >= 0))
    order = order[np.argsort(users[order], kind="stable")]
    sources, targets, means = indices(users[order]), indices(items[order]), np.full(len(order), np.nan)
    bounds = np.flatnonzero(np.diff(sources, prepend=-1, append=-1))
    uniform = bool((network.trustees.values == 1).all())

    def block(start: int, stop: int) -> None:
        _walk(
            network, tidal, uniform, horizon, np.float32(threshold), bounds[start : stop + 1], sources, targets, means
        )

    in_chunks(block, max(len(bounds) - 1, 0), int(np.clip(len(bounds) // 4, 1, 256)))
    result = np.full(len(users), np.nan)
    result[order] = means
    return result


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
    for group in range(len(bounds) - 1):
        source = sources[bounds[group]]
        queue[0], depth[source], strength[source] = source, 0, 1
        done, count, level = 0, 1, 0
        for pair in range(bounds[group], bounds[group + 1]):
            first, last = raters.starts[items[pair]], raters.starts[items[pair] + 1]
            while True:  # the search goes only as deep as some item needs
                nearest = horizon + 1
                if tidal:
                    for rater in raters.columns[first:last]:
                        if depth[rater] > 0:
                            nearest = min(nearest, int(depth[rater]))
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
                means[pair] = total / weights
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
