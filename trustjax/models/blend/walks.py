"""Short walks from a user to items, through people who rate alike and people close in the trust graph.

Each kind of walk gathers a crowd of weighted users, and an item's signal is the crowd's weight among its raters.
All of it is computed at request time, from the user's own ratings and links, so new users need no training.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.graph.rows import Rows, keep_best, kernel, rows_of, with_values

# The crowds. ALIKE weighs co-raters by overlap; CLOSEST favours large overlaps and RARE rare items. NEARBY is two
# links away, and ALIKE_NEARBY is both at once. AGREEING is ALIKE and TRUSTEES, counted by how they rated the item.
ALIKE, CLOSEST, AGREEING, TRUSTEES, TRUSTERS, NEARBY, ALIKE_NEARBY, RARE = range(8)
CROWDS = 8
_CROWD_SIZE = 100
_LONGEST_SCAN = 1000  # longer lists of raters or links are sampled evenly
# A walk through a popular item or user says little, and so does reaching a busy rater or a much-linked user.
_THROUGH_POWER, _RATER_POWER, _LINKED_POWER = 0.7, 0.5, 0.5


class Graph(NamedTuple):
    """What walks move on. Values of `rated` and `raters` are standardised ratings."""

    rated: Rows
    raters: Rows
    ties: Rows
    damping: np.ndarray
    appeal: np.ndarray
    most_liked: np.ndarray


class Queries(NamedTuple):
    """For each walker: their row, to leave them out of their own crowds, and their items, trustees and trusters."""

    users: np.ndarray
    rated: Rows
    trustees: Rows
    trusters: Rows


def make_graph(data: Dataset, ratings: sp.csr_array, likes: np.ndarray) -> Graph:
    """The graph of `data`, given its standardised ratings and each item's number of likes."""
    return Graph(
        rows_of(ratings),
        rows_of(ratings.T),
        rows_of(with_values(sp.csr_array(data.graph + data.graph.T), 1)),
        (data.user_counts + 5).astype(np.float32) ** np.float32(-_RATER_POWER),
        ((likes + 0.5) / (data.item_counts + 1)).astype(np.float32),
        np.argsort(-likes, kind="stable").astype(np.int32),
    )


@kernel
def walk(
    graph: Graph,
    queries: Queries,
    barred: Rows,
    allowed: np.ndarray,
    choose: bool,
    pool: np.ndarray,
    signals: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fills [queries, pool, crowds] `signals` and each crowd's total weight.

    With `choose`, first fills `pool` with the most promising items that are `allowed` and not `barred`.
    """
    users, items = len(graph.damping), len(graph.appeal)
    weights, members = np.zeros((users, CROWDS), np.float32), np.empty(users, np.int32)
    reach, reached = np.zeros((items, CROWDS), np.float32), np.empty(items, np.int32)
    promise, touched, scores = np.zeros(items), np.zeros(items, np.bool_), np.zeros(users)
    state = np.zeros(users, np.int8)
    for query in range(len(pool)):
        count = _gather(graph, queries, query, weights, members, state, scores)
        found = 0
        for member in members[:count]:
            if state[member] == 2 and member != queries.users[query]:
                for crowd in range(CROWDS):
                    weights[member, crowd] *= graph.damping[member]
                    totals[query, crowd] += abs(weights[member, crowd])
                for entry in range(graph.rated.starts[member], graph.rated.starts[member + 1]):
                    item = graph.rated.columns[entry]
                    if not touched[item]:
                        touched[item], reached[found] = True, item
                        found += 1
                    for crowd in range(CROWDS):
                        reach[item, crowd] += weights[member, crowd]
                    reach[item, AGREEING] += weights[member, AGREEING] * (graph.rated.values[entry] - 1)
            state[member] = 0
            for crowd in range(CROWDS):
                weights[member, crowd] = 0
        if choose:
            found = _choose(
                graph, barred, allowed, query, totals[query], reach, reached, found, touched, promise, pool[query]
            )
        for place in range(pool.shape[1]):
            if pool[query, place] >= 0:
                for crowd in range(CROWDS):
                    signals[query, place, crowd] = reach[pool[query, place], crowd]
        for item in reached[:found]:
            touched[item] = False
            for crowd in range(CROWDS):
                reach[item, crowd] = 0


@kernel
def _gather(
    graph: Graph,
    queries: Queries,
    query: int,
    weights: np.ndarray,
    members: np.ndarray,
    state: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Weighs everyone whom a walk meets (state 1), and marks the strongest of each crowd (state 2)."""
    count = 0
    for own, through, crowd in (
        (queries.rated, graph.raters, ALIKE),
        (queries.trustees, graph.ties, TRUSTEES),
        (queries.trusters, graph.ties, TRUSTERS),
    ):
        for entry in range(own.starts[query], own.starts[query + 1]):
            middle, value = own.columns[entry], own.values[entry]
            first, last = through.starts[middle], through.starts[middle + 1]
            stride = 1 + (last - first) // _LONGEST_SCAN
            share = stride * (last - first + 1.0) ** -_THROUGH_POWER
            if crowd != ALIKE:
                if not state[middle]:
                    state[middle], members[count] = 1, middle
                    count += 1
                weights[middle, crowd] = value
            for step in range(first, last, stride):
                other = through.columns[step]
                if not state[other]:
                    state[other], members[count] = 1, other
                    count += 1
                if crowd == ALIKE:
                    weights[other, ALIKE] += share
                    weights[other, CLOSEST] += 1
                    weights[other, RARE] += stride / (last - first)
                else:
                    weights[other, NEARBY] += share * value
    for member in members[:count]:
        row = weights[member]
        if member == queries.users[query]:
            row[:] = 0
        row[CLOSEST] *= row[ALIKE] * graph.damping[member]
        row[RARE] *= graph.damping[member]
        row[AGREEING] = row[ALIKE] + row[TRUSTEES]
        row[NEARBY] *= (graph.ties.starts[member + 1] - graph.ties.starts[member] + 5.0) ** -_LINKED_POWER
        row[ALIKE_NEARBY] = row[ALIKE] * row[NEARBY]
    for crowd in (ALIKE, TRUSTEES, TRUSTERS, NEARBY):
        for member in members[:count]:
            scores[member] = weights[member, crowd] * graph.damping[member]
        for member in members[: keep_best(scores, members, count, _CROWD_SIZE * (2 if crowd == ALIKE else 1))]:
            if scores[member] > 0:
                state[member] = 2
    return count


@kernel
def _choose(
    graph: Graph,
    barred: Rows,
    allowed: np.ndarray,
    query: int,
    totals: np.ndarray,
    reach: np.ndarray,
    reached: np.ndarray,
    found: int,
    touched: np.ndarray,
    promise: np.ndarray,
    pool: np.ndarray,
) -> int:
    """Fills `pool` from the items that were reached and the most liked ones. Returns how many are now touched."""
    own = barred.columns[barred.starts[query] : barred.starts[query + 1]]
    wanted = len(pool) + len(own)
    for item in graph.most_liked:
        if allowed[item]:
            if not touched[item]:
                touched[item], reached[found] = True, item
                found += 1
            wanted -= 1
            if not wanted:
                break
    for item in reached[:found]:
        total = 1e-4 * (graph.raters.starts[item + 1] - graph.raters.starts[item]) / np.sqrt(len(graph.damping)) + 1e-12
        for crowd in (ALIKE, CLOSEST, TRUSTEES, NEARBY):
            total += reach[item, crowd] / (totals[crowd] + (1.0 if crowd == TRUSTEES else 1e-2))
        promise[item] = total * graph.appeal[item] if allowed[item] else 0
    for item in own:
        promise[item] = 0
    for place in range(keep_best(promise, reached, found, len(pool))):
        pool[place] = reached[place] if promise[reached[place]] > 0 else -1
    return found
