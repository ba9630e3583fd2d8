"""One step of a walk on a sparse graph, for many queries, at a cost that no hub and no size of graph can raise.

A query stands on some weighted nodes, and each edge out of them carries that node's weights to its other end. Where
that would cross more than a budget of edges, the longest rows are sampled evenly and count for more. Sums are kept
in small hash tables, so a call allocates nothing of the graph's size and shares nothing with other threads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import indices, keep_best, kernel

_EMPTY = np.zeros(0)
_LONGEST_ROW = 1024  # edges taken from one node; a longer row is a hub's, and says little about any one neighbour


class Edges(NamedTuple):
    """A graph: the edges of node n are `starts[n]` to `starts[n + 1]`, and each has an end and a row of `values`."""

    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sp.csr_array, values: np.ndarray | None = None) -> "Edges":
        """A matrix's entries, by default each with the one value 1."""
        values = np.ones((matrix.nnz, 1), np.float32) if values is None else values
        return cls(indices(matrix.indptr), indices(matrix.indices), values)


class Frontier(NamedTuple):
    """Where each query stands: `nodes[starts[q] : starts[q + 1]]`, less any `UNKNOWN`, with a row of `weights` each.

    On crossing an edge, weight w is multiplied by that edge's value `kinds[w]`.
    """

    starts: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, nodes: sp.csr_array | np.ndarray, *weights: np.ndarray, kinds: Sequence[int] = (0,)) -> "Frontier":
        """From a matrix's entries or a [queries, width] table, and an array for each weight."""
        if isinstance(nodes, np.ndarray):
            starts, nodes = np.arange(len(nodes) + 1) * nodes.shape[1], nodes.ravel()
        else:
            starts, nodes = nodes.indptr, nodes.indices
        table = np.stack([each.ravel() for each in weights], axis=1, dtype=np.float32)
        return cls(indices(starts), indices(nodes), table, indices(np.array(kinds)))


class Choice(NamedTuple):
    """How a step chooses among the nodes that it reaches: by its first sum · `scale` + `prior`, which is positive.

    Attributes:
        scale, prior: A float64 for each node. `prior` may be empty.
        seeds: Nodes that every query reaches.
        barred: Each query's nodes that are never chosen.
        only: The only nodes that may be chosen, sorted. If it is empty, any may.
    """

    scale: np.ndarray
    prior: np.ndarray
    seeds: np.ndarray
    barred: Edges
    only: np.ndarray

    @classmethod
    def of(
        cls,
        scale: np.ndarray,
        *,
        barred: sp.csr_array,
        prior: np.ndarray = _EMPTY,
        seeds: np.ndarray = _EMPTY,
        only: np.ndarray | None = None,
    ) -> "Choice":
        """In the types that the kernels take."""
        return cls(scale, prior, indices(seeds), Edges.of(barred), indices(_EMPTY if only is None else only))


def step(graph: Edges, frontier: Frontier, choice: Choice, keep: int, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best nodes, as [queries, keep] in no order and padded, and their [weights, queries, keep] sums."""
    nodes = np.full((len(frontier.starts) - 1, keep), UNKNOWN, np.int32)
    sums = np.zeros((len(frontier.kinds), *nodes.shape), np.float32)
    _step(graph, frontier, choice, budget, nodes, sums)
    return nodes, sums


def sums_at(graph: Edges, frontier: Frontier, targets: np.ndarray, budget: int) -> np.ndarray:
    """[weights, queries, width] sums at `targets`, which has a row of distinct nodes for each query."""
    sums = np.zeros((len(frontier.kinds), *targets.shape), np.float32)
    _sums_at(graph, frontier, indices(targets), budget, sums)
    return sums


@kernel
def _step(graph: Edges, frontier: Frontier, choice: Choice, budget: int, chosen: np.ndarray, out: np.ndarray) -> None:
    (starts, ends, values), kinds = graph, frontier.kinds
    for query in range(len(chosen)):
        span = slice(frontier.starts[query], frontier.starts[query + 1])
        sources, weights = frontier.nodes[span], frontier.weights[span]
        barred = choice.barred.ends[choice.barred.starts[query] : choice.barred.starts[query + 1]]
        strides, edges = _strides(graph, sources, budget)
        most = min(edges + len(barred) + len(choice.seeds), len(choice.scale))
        table, nodes, sums = _table(2 * most), np.empty(most, np.int32), np.zeros((most, len(kinds)), np.float32)
        first_free = _enter(table, nodes, 0, barred)
        count = _enter(table, nodes, first_free, choice.seeds)
        for at, source in enumerate(sources):
            if source == UNKNOWN:
                continue
            stride = strides[at]
            for edge in range(starts[source] + source % stride, starts[source + 1], stride):
                slot = _slot(table, nodes, ends[edge])
                if table[slot] < 0:
                    table[slot], nodes[count] = count, ends[edge]
                    count += 1
                for column in range(len(kinds)):
                    sums[table[slot], column] += np.float32(stride) * weights[at, column] * values[edge, kinds[column]]

        scores = np.zeros(count)
        for place in range(first_free, count):
            node = nodes[place]
            if not len(choice.only) or choice.only[np.searchsorted(choice.only[:-1], node)] == node:
                scores[place] = sums[place, 0] * choice.scale[node] + (choice.prior[node] if len(choice.prior) else 0)
        for rank, place in enumerate(_highest(scores, chosen.shape[1])):
            chosen[query, rank] = nodes[place]
            for column in range(len(kinds)):
                out[column, query, rank] = sums[place, column]


@kernel
def _sums_at(graph: Edges, frontier: Frontier, targets: np.ndarray, budget: int, sums: np.ndarray) -> None:
    (starts, ends, values), kinds = graph, frontier.kinds
    table = _table(16 * targets.shape[1])  # most edges miss, and a miss in a nearly empty table takes one look
    for query, nodes in enumerate(targets):
        span = slice(frontier.starts[query], frontier.starts[query + 1])
        sources, weights = frontier.nodes[span], frontier.weights[span]
        strides, edges = _strides(graph, sources, budget)
        if not edges:
            continue
        table[:] = -1
        for place, node in enumerate(nodes):
            table[_slot(table, nodes, node)] = place
        for at, source in enumerate(sources):
            if source == UNKNOWN:
                continue
            stride = strides[at]
            for edge in range(starts[source] + source % stride, starts[source + 1], stride):
                place = table[_slot(table, nodes, ends[edge])]
                if place >= 0:
                    for column, kind in enumerate(kinds):
                        sums[column, query, place] += np.float32(stride) * weights[at, column] * values[edge, kind]


@kernel
def _highest(scores: np.ndarray, keep: int) -> np.ndarray:
    """The places of the `keep` highest positive scores.

    A positive float's leading bits are a coarse logarithm. Counting by them finds a threshold that few more than
    `keep` pass, which is several times faster than offering every score to a heap.
    """
    levels, counts = scores.view(np.int64) >> 49, np.zeros(256, np.int32)
    top = levels.max() if len(levels) else 0
    for level in levels:
        counts[min(top - level, 255)] += 1
    depth = np.searchsorted(np.cumsum(counts), keep)
    places, found = np.empty(len(scores), np.int32), 0
    for place, level in enumerate(levels):
        places[found] = place
        found += (min(top - level, 255) <= depth) & (scores[place] > 0)
    return places[: keep_best(scores, places, found, keep)]


@kernel
def _strides(graph: Edges, sources: np.ndarray, budget: int) -> tuple[np.ndarray, int]:
    """The stride through each source's edges that keeps within the budget, and the most edges that are then crossed."""
    lengths = np.zeros(len(sources), np.int32)
    for at, source in enumerate(sources):
        if source != UNKNOWN:
            lengths[at] = graph.starts[source + 1] - graph.starts[source]
    longest = _LONGEST_ROW
    while longest > 1 and np.minimum(lengths, longest).sum() > budget:
        longest = longest * 3 // 4
    return 1 + np.maximum(lengths - 1, 0) // longest, np.minimum(lengths, longest).sum()


@kernel
def _table(least: int) -> np.ndarray:
    """An empty hash table, whose size is a power of two. A slot holds a place in an array of nodes, or -1."""
    size = 2
    while size <= least:
        size *= 2
    return np.full(size, -1, np.int32)


@kernel
def _slot(table: np.ndarray, nodes: np.ndarray, node: int) -> int:
    """The slot that holds `node`, or else the free one where it belongs. The hash is Knuth's multiplicative one."""
    slot = (np.uint64(np.uint32(node * 2654435761)) * np.uint64(len(table))) >> np.uint64(32)
    while table[slot] >= 0 and nodes[table[slot]] != node:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


@kernel
def _enter(table: np.ndarray, nodes: np.ndarray, count: int, new: np.ndarray) -> int:
    """Adds those of `new` that the table lacks to its `count` nodes, and returns their number then."""
    for node in new:
        slot = _slot(table, nodes, node)
        if table[slot] < 0:
            table[slot], nodes[count] = count, node
            count += 1
    return count
