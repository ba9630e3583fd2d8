"""Shortest paths between given users. Searching from both ends meets a small part of the graph."""

from typing import NamedTuple

import numpy as np

from trustjax.graph.rows import Rows, kernel

_DONE, _COUNT, _LEVEL, _COST = range(4)


class Search(NamedTuple):
    """A breadth-first search that pauses after each level.

    `queue[done:count]` is the last level, and the cost is the number of links that leave it.
    """

    links: Rows
    depth: np.ndarray
    product: np.ndarray
    queue: np.ndarray
    state: np.ndarray


def new_search(links: Rows) -> Search:
    """Room for one thread's searches along `links`."""
    users = len(links.starts) - 1
    return Search(links, np.full(users, -1, np.int32), np.zeros(users), np.empty(users, np.int32), np.zeros(4, int))


@kernel
def begin(search: Search, user: int) -> None:
    """Forgets the last search, and starts one at `user`."""
    links, depth, product, queue, state = search
    for place in range(state[_COUNT]):
        depth[queue[place]] = -1
    queue[0], depth[user], product[user] = user, 0, 1
    state[_DONE], state[_COUNT], state[_LEVEL], state[_COST] = 0, 1, 0, links.starts[user + 1] - links.starts[user]


@kernel
def best_path(ahead: Search, behind: Search, target: int, hops: int) -> float:
    """The largest product of weights along a shortest path to `target`, or -1 if none lies within `hops` links.

    `ahead` has begun at the source, and serves any number of targets. `behind` follows the links backward.
    """
    if ahead.depth[target] >= 0:
        return ahead.product[target]
    begin(behind, target)
    best = -1.0
    while best < 0 and ahead.state[_LEVEL] + behind.state[_LEVEL] < hops and ahead.state[_COST] * behind.state[_COST]:
        best = _advance(ahead, behind) if ahead.state[_COST] <= behind.state[_COST] else _advance(behind, ahead)
    return best


@kernel
def _advance(search: Search, opposite: Search) -> float:
    """Adds a level. Returns the best product over the users at which it meets `opposite`, or -1."""
    links, depth, product, queue, state = search
    done, count, level = state[_COUNT], state[_COUNT], state[_LEVEL] + 1
    for place in range(state[_DONE], done):
        middle = queue[place]
        for link in range(links.starts[middle], links.starts[middle + 1]):
            other = links.columns[link]
            if depth[other] < 0:
                queue[count], depth[other], product[other] = other, level, 0
                count += 1
            if depth[other] == level:
                product[other] = max(product[other], product[middle] * links.values[link])
    best, cost = -1.0, 0
    for place in range(done, count):
        other = queue[place]
        cost += links.starts[other + 1] - links.starts[other]
        if opposite.depth[other] >= 0:
            best = max(best, product[other] * opposite.product[other])
    state[_DONE], state[_COUNT], state[_LEVEL], state[_COST] = done, count, level, cost
    return best
