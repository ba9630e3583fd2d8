"""Shortest paths between given users. Searching from both ends meets a small part of the graph."""

from typing import NamedTuple

import numpy as np

from trustjax.data.arrays import Rows
from trustjax.graph.rows import kernel

_DONE, _COUNT, LEVEL, _COST, _PAID = range(5)


class Search(NamedTuple):
    """A breadth-first search that pauses after each level.

    `queue[done:count]` is the last level, and the cost is the number of links that leave it. `paid` is what
    searches from the other end have cost since, in place of the next level.
    """

    links: Rows
    depth: np.ndarray
    product: np.ndarray
    queue: np.ndarray
    state: np.ndarray


def new_search(links: Rows) -> Search:
    """Room for one thread's searches along `links`."""
    users = len(links.starts) - 1
    return Search(links, np.full(users, -1, np.int32), np.zeros(users), np.empty(users, np.int32), np.zeros(5, int))


@kernel
def reached(search: Search) -> np.ndarray:
    """The users met so far."""
    return search.queue[: search.state[_COUNT]]


@kernel
def forget(search: Search) -> None:
    """Empties a search."""
    for user in reached(search):
        search.depth[user] = -1
    search.state.fill(0)


@kernel
def start_at(search: Search, user: int) -> None:
    """Adds a user to level 0."""
    links, depth, product, queue, state = search
    queue[state[_COUNT]], depth[user], product[user] = user, 0, 1
    state[_COUNT] += 1
    state[_COST] += links.starts[user + 1] - links.starts[user]


@kernel
def begin(search: Search, user: int) -> None:
    """Forgets the last search, and starts one at `user`."""
    forget(search)
    start_at(search, user)


@kernel
def best_path(ahead: Search, behind: Search, target: int, hops: int) -> float:
    """The largest product of weights along a shortest path to `target`, or -1 if none lies within `hops` links.

    `ahead` has begun at the source, and serves any number of targets. `behind` follows the links backward.
    """
    if ahead.depth[target] >= 0:
        return ahead.product[target]
    begin(behind, target)
    return meet(ahead, behind, hops)


@kernel
def meet(ahead: Search, behind: Search, hops: int) -> float:
    """As `best_path`, for two searches that have not met yet. Their levels then add up to the distance."""
    best = -1.0
    while best < 0 and ahead.state[LEVEL] + behind.state[LEVEL] < hops and ahead.state[_COST] * behind.state[_COST]:
        ahead.state[_PAID] += behind.state[_COST]
        best = _advance(ahead, behind) if ahead.state[_COST] <= ahead.state[_PAID] else _advance(behind, ahead)
    return best


@kernel
def _advance(search: Search, opposite: Search) -> float:
    """Adds a level. Returns the best product over the users at which it meets `opposite`, or -1."""
    links, depth, product, queue, state = search
    done, count, level = state[_COUNT], state[_COUNT], state[LEVEL] + 1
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
    state[_DONE], state[_COUNT], state[LEVEL], state[_COST], state[_PAID] = done, count, level, cost, 0
    return best
