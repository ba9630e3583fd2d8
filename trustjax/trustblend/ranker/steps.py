"""One step of a walk on a sparse graph, for many queries, at a cost that no hub and no size of graph can raise.

A query stands on some weighted nodes, and each edge out of them carries that node's weights to its other end. Where
that would cross more than a budget of edges, the longest rows are sampled evenly and count for more. Sums are kept
in small hash tables, so a call allocates nothing of the graph's size and shares nothing with other threads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import indices, keep_best, kernel, subroutine

ANY = np.zeros(0, bool)
_EMPTY = np.zeros(0)
_FREE = 2**32 - 1  # a slot of a hash table
_LEVELS = 256
_FINE_BITS = 49  # of a float64; those above them give eight levels to each doubling
_LONGEST_ROW = 1024  # edges taken from one node; a longer row is a hub's, and says little about any one neighbour


class Edges(NamedTuple):
    """A graph: the edges of node n are `starts[n]` to `starts[n + 1]`, and each has an end and a row of `values`."""

    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sp.csr_array, values: np.ndarray | None = None) -> "Edges":
        """A matrix's entries, by default without values."""
        values = np.zeros((matrix.nnz, 0), np.float32) if values is None else values
        return cls(indices(matrix.indptr), indices(matrix.indices), values)


class Frontier(NamedTuple):
    """Where each query stands: `nodes[starts[q] : starts[q + 1]]`, less any `UNKNOWN`, with a row of `weights` each.

    The first weight crosses an edge as it is. Each further one is multiplied by the edge's value in column `kinds[w]`.
    """

    starts: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, nodes: sp.csr_array | np.ndarray, *weights: np.ndarray, kinds: Sequence[int] = ()) -> "Frontier":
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
        allowed: Whether each node may be chosen. If it is empty, any may.
    """

    scale: np.ndarray
    prior: np.ndarray
    seeds: np.ndarray
    barred: Edges
    allowed: np.ndarray

    @classmethod
    def of(
        cls,
        scale: np.ndarray,
        *,
        barred: sp.csr_array,
        prior: np.ndarray = _EMPTY,
        seeds: np.ndarray = _EMPTY,
        allowed: np.ndarray = ANY,
    ) -> "Choice":
        """In the types that the kernels take."""
        return cls(scale, prior, indices(seeds), Edges.of(barred), allowed)


class _Scratch(NamedTuple):
    """Room for one query at a time. Allocating inside the kernels would take Numba twice as long to compile.

    A slot of the hash `table` holds a place in `nodes`, and in `sums` and `scores`. `bits` is a view of `scores`.
    """

    table: np.ndarray
    nodes: np.ndarray
    sums: np.ndarray
    scores: np.ndarray
    bits: np.ndarray
    places: np.ndarray
    levels: np.ndarray


def step(graph: Edges, frontier: Frontier, choice: Choice, keep: int, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best nodes, as [queries, keep] in no order and padded, and their [weights, queries, keep] sums."""
    nodes = np.full((len(frontier.starts) - 1, keep), UNKNOWN, np.int32)
    sums = np.zeros((frontier.weights.shape[1], *nodes.shape), np.float32)
    edges = min(max(budget, len(frontier.nodes)), _LONGEST_ROW * len(frontier.nodes))
    most = min(edges + len(choice.barred.ends) + len(choice.seeds), len(choice.scale)) + 1
    table, scores, (met, places) = np.empty(4 * most, np.uint32), np.empty(most), np.empty((2, most), np.int32)
    totals, levels = np.zeros((most, len(sums)), np.float32), np.empty(_LEVELS, np.int64)
    _step(
        graph,
        frontier,
        choice,
        budget,
        _Scratch(table, met, totals, scores, scores.view(np.int64), places, levels),
        nodes,
        sums,
    )
    return nodes, sums


def sums_at(graph: Edges, frontier: Frontier, targets: np.ndarray, budget: int) -> np.ndarray:
    """[weights, queries, width] sums at `targets`, which has a row of distinct nodes for each query."""
    sums, width = np.zeros((frontier.weights.shape[1], *targets.shape), np.float32), targets.shape[1] + 1
    room = np.empty(32 * width, np.uint32)  # most edges miss, which is cheap in a wide table
    _sums_at(graph, frontier, indices(targets), budget, room, np.empty(width, np.int32), sums)
    return sums


@kernel
def _step(
    graph: Edges,
    frontier: Frontier,
    choice: Choice,
    budget: int,
    scratch: _Scratch,
    chosen: np.ndarray,
    out: np.ndarray,
) -> None:
    (starts, ends, values), kinds = graph, frontier.kinds
    nodes, sums, scores = scratch.nodes, scratch.sums, scratch.scores
    for query in range(len(chosen)):
        span = slice(frontier.starts[query], frontier.starts[query + 1])
        sources, weights = frontier.nodes[span], frontier.weights[span]
        barred = choice.barred.ends[choice.barred.starts[query] : choice.barred.starts[query + 1]]
        longest, edges = _longest_row(starts, sources, budget)
        table = _table(scratch.table, 2 * min(edges + len(barred) + len(choice.seeds), len(choice.scale)))
        first_free = _enter_all(table, nodes, np.uint32(0), barred)
        count = _enter_all(table, nodes, first_free, choice.seeds)
        for at in range(len(sources)):
            sampled, stride = _edges(starts, sources[at], longest)
            first = stride * weights[at, 0]
            for edge in sampled:
                slot, place = _find(table, nodes, count, ends[edge])
                table[slot], count = place, np.uint32(count + (place == count))
                sums[place, 0] += first
                for column in range(1, len(out)):
                    sums[place, column] += stride * weights[at, column] * values[edge, np.uint32(kinds[column - 1])]

        for place in range(count):
            node, scores[place] = nodes[place], 0
            if place >= first_free and (not len(choice.allowed) or choice.allowed[node]):
                scores[place] = sums[place, 0] * choice.scale[node] + (choice.prior[node] if len(choice.prior) else 0)
        for rank in range(
            keep_best(scores, scratch.places, _contenders(scratch, count, chosen.shape[1]), chosen.shape[1])
        ):
            chosen[query, rank] = nodes[scratch.places[rank]]
            for column in range(len(out)):
                out[column, query, rank] = sums[scratch.places[rank], column]
        for column in range(len(out)):
            for place in range(count):
                sums[place, column] = 0


@kernel
def _sums_at(
    graph: Edges,
    frontier: Frontier,
    targets: np.ndarray,
    budget: int,
    room: np.ndarray,
    nodes: np.ndarray,
    sums: np.ndarray,
) -> None:
    (starts, ends, values), kinds, width = graph, frontier.kinds, np.uint32(targets.shape[1])
    for query in range(len(targets)):
        span = slice(frontier.starts[query], frontier.starts[query + 1])
        sources, weights = frontier.nodes[span], frontier.weights[span]
        longest, edges = _longest_row(starts, sources, budget)
        if not edges:
            continue
        table = _table(room, len(room) // 2 - 1)
        for place in range(width):
            table[_find(table, nodes, np.uint32(place), targets[query, place])[0]] = place
        for at in range(len(sources)):
            sampled, stride = _edges(starts, sources[at], longest)
            for edge in sampled:
                found = _find(table, nodes, width, ends[edge])[1]
                if found < width:
                    sums[0, query, found] += stride * weights[at, 0]
                    for column in range(1, len(sums)):
                        sums[column, query, found] += stride * weights[at, column] * values[edge, kinds[column - 1]]


@subroutine
def _contenders(scratch: _Scratch, count: int, keep: int) -> int:
    """Writes to `places` a few more than the `keep` highest of `count` positive scores, and returns how many.

    A positive float's leading bits are a coarse logarithm. Counting by them finds a threshold, which is several times
    faster than offering every score to a heap. NumPy's reductions would do for some of these loops, but each takes
    Numba half a second to compile.
    """
    bits, levels, top = scratch.bits, scratch.levels, 0
    for place in range(count):
        top = max(top, bits[place] >> _FINE_BITS)
    for level in range(_LEVELS):
        levels[level] = 0
    for place in range(count):
        levels[min(top - (bits[place] >> _FINE_BITS), _LEVELS - 1)] += 1
    depth, passed, found = 0, levels[0], 0
    while depth < _LEVELS - 1 and passed < keep:
        depth += 1
        passed += levels[depth]
    for place in range(count):
        scratch.places[found] = place
        found += (min(top - (bits[place] >> _FINE_BITS), _LEVELS - 1) <= depth) & (bits[place] > 0)
    return found


@subroutine
def _longest_row(starts: np.ndarray, sources: np.ndarray, budget: int) -> tuple[int, int]:
    """How many edges each source may cross within the budget, and the most that all of them then do."""
    longest = _LONGEST_ROW
    while True:
        edges = 0
        for source in sources:
            edges += 0 if source == UNKNOWN else min(starts[source + 1] - starts[source], longest)
        if edges <= budget or longest == 1:
            return longest, edges
        longest = longest * 3 // 4


@subroutine
def _edges(starts: np.ndarray, source: int, longest: int) -> tuple[range, Any]:
    """At most `longest` evenly spaced edges, from an offset of the source's own, and how many each stands for.

    Unsigned indices spare Numba a test for negative ones.
    """
    first, last = (0, 0) if source == UNKNOWN else (starts[source], starts[source + 1])
    stride = 1 if last - first <= longest else 1 + (last - first - 1) // longest
    offset = 0 if stride == 1 else source % stride
    return range(np.uint64(first + offset), np.uint64(last), np.uint64(stride)), np.float32(stride)


@subroutine
def _table(room: np.ndarray, least: int) -> np.ndarray:
    """An empty hash table at the start of `room`, whose size is the next power of two above `least`."""
    size = 2
    while size <= least:
        size *= 2
    for slot in range(size):
        room[slot] = _FREE
    return room[:size]


@subroutine
def _find(table: np.ndarray, nodes: np.ndarray, count: Any, node: int) -> tuple[Any, Any]:
    """The slot for `node`, and its place among the first `count` nodes, or `count` if it is new.

    The node is written at `count` and a free slot leads there, so the only branch is for a collision. The hash is
    Knuth's multiplicative one.
    """
    nodes[count] = node
    slot = np.uint64(np.uint32(node * 2654435761)) * np.uint64(len(table)) >> np.uint64(32)
    while nodes[min(table[slot], count)] != node:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot, min(table[slot], count)


@subroutine
def _enter_all(table: np.ndarray, nodes: np.ndarray, count: Any, new: np.ndarray) -> Any:
    """Adds those of `new` that the table lacks to its `count` nodes, and returns their number then."""
    for node in new:
        slot, place = _find(table, nodes, count, node)
        table[slot], count = place, np.uint32(count + (place == count))
    return count
