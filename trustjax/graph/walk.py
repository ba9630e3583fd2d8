"""One step of a walk on a sparse graph, for many queries, at a cost that no hub and no size of graph can raise.

A query stands on some weighted nodes, and each edge out of them carries that node's weight to its other end. Where
that would cross more than a budget of edges, the longest rows are sampled evenly and count for more.
"""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, rows_of, sorted_matrix
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import indices, keep_best, kernel, subroutine

ANY = np.zeros(0, bool)
_EQUAL = np.zeros(0, np.float32)
_scratch = threading.local()


@dataclasses.dataclass(frozen=True)
class Budget:
    """The most edges that a step crosses: in all, and out of one node."""

    edges: int = 10_000
    per_node: int = 1024

    def __post_init__(self) -> None:
        if not (type(self.edges) is type(self.per_node) is int and 0 < min(self.edges, self.per_node) < 2**31):
            raise ValueError("a budget must be positive")


WHOLE = Budget(2**31 - 1, 2**31 - 1)


class Reached(NamedTuple):
    """[queries, width] nodes, padded with `UNKNOWN`, and their weights."""

    nodes: np.ndarray
    weights: np.ndarray

    def times(self, factors: np.ndarray | float) -> "Reached":
        """The same nodes, with their weights multiplied."""
        return Reached(self.nodes, self.weights * factors)


type Frontier = Reached | sp.csr_array


def weighted(matrix: sp.csr_array) -> Rows:
    """A matrix as a graph whose edges have one value."""
    return rows_of(matrix, matrix.data[:, None])


def unweighted(matrix: sp.csr_array) -> Rows:
    """A matrix as a graph whose edges have no value."""
    return rows_of(matrix, np.empty((len(matrix.data), 0), np.float32))


def step(
    graph: Rows,
    frontier: Frontier,
    ends: int,
    keep: int,
    budget: Budget,
    *,
    scale: np.ndarray = _EQUAL,
    barred: sp.csr_array | None = None,
    allowed: np.ndarray = ANY,
) -> Reached:
    """The `keep` nodes that each query reaches most strongly, best first, and the weight that arrives at them.

    Args:
        graph: Its edges multiply by their first value, if they have any.
        frontier: Where each query stands. Weights and values must not be negative.
        ends: The number of nodes that the edges lead to.
        keep, budget: How many nodes to return, and how many edges to cross.
        scale: A float32 for each node, which multiplies what arrives when the best are chosen.
        barred: Each query's nodes that are never chosen.
        allowed: Whether each node may be chosen.
    """
    start = _as_rows(frontier)
    queries = len(start.starts) - 1
    nodes, weights = np.full((queries, keep), UNKNOWN, np.int32), np.zeros((queries, keep), np.float32)
    limits = budget.edges, budget.per_node
    _step(graph, start, *limits, scale, *_entries(barred, queries), allowed, room(ends), nodes, weights)
    return Reached(nodes, weights)


def sums_at(graph: Rows, frontier: Frontier, ends: int, targets: np.ndarray, budget: Budget) -> np.ndarray:
    """[1 + values, queries, width]: the weight that arrives at `targets`, and the same times each value of the edges.

    `targets` has a row of distinct nodes for each query, padded with `UNKNOWN`.
    """
    sums = np.zeros((1 + graph.values.shape[1], *targets.shape), np.float32)
    marks = room(ends)[0].view(np.int32)
    _sums_at(graph, _as_rows(frontier), budget.edges, budget.per_node, indices(targets), marks, sums)
    return sums


def values_at(matrix: sp.csr_array, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`sums_at` for queries that each stand on their own row of a matrix: which targets it has, and their `values`."""
    return sums_at(rows_of(matrix, values), _own_rows(matrix), matrix.shape[1], targets, WHOLE)


def heaviest(matrix: sp.csr_array, keep: int, **choice: Any) -> Reached:
    """`step` for such queries: the largest entries of each row."""
    return step(weighted(matrix), _own_rows(matrix), matrix.shape[1], keep, WHOLE, **choice)


def padded(matrix: sp.csr_array) -> Reached:
    """A matrix's entries as they stand."""
    counts = matrix.indptr[1:] - matrix.indptr[:-1]
    used = np.arange(counts.max(initial=1)) < counts[:, None]
    found = Reached(np.full(used.shape, UNKNOWN, np.int32), np.zeros(used.shape, np.float32))
    found.nodes[used], found.weights[used] = matrix.indices, matrix.data
    return found


def trimmed(found: Reached) -> Reached:
    """Without the columns that are all padding."""
    width = (found.nodes != UNKNOWN).sum(axis=1).max(initial=1)
    return Reached(*(np.ascontiguousarray(each[:, :width]) for each in found))


def joined(parts: Sequence[Reached]) -> Reached:
    """Each query's nodes of all the parts."""
    return Reached(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))


def as_matrix(found: Reached, ends: int) -> sp.csr_array:
    """Undoes `padded`."""
    used = found.nodes != UNKNOWN
    return sorted_matrix(found.weights[used], used.sum(axis=1), found.nodes[used], ends)


def _own_rows(matrix: sp.csr_array) -> Reached:
    return Reached(np.arange(matrix.shape[0], dtype=np.int32)[:, None], np.ones((matrix.shape[0], 1), np.float32))


def distinct(
    nodes: np.ndarray, ends: int, keep: int, *, barred: sp.csr_array | None = None, allowed: np.ndarray = ANY
) -> np.ndarray:
    """The first `keep` distinct nodes of each row that `step` could choose, padded with `UNKNOWN`."""
    found = np.full((len(nodes), keep), UNKNOWN, np.int32)
    _distinct(indices(nodes), *_entries(barred, len(nodes)), allowed, room(ends)[0].view(np.int32), found)
    return found


def _entries(matrix: sp.csr_array | None, rows: int) -> tuple[np.ndarray, np.ndarray]:
    if matrix is None:
        return np.zeros(rows + 1, np.int32), np.zeros(0, np.int32)
    return indices(matrix.indptr), indices(matrix.indices)


def _as_rows(frontier: Frontier) -> Rows:
    if not isinstance(frontier, Reached):
        return rows_of(frontier, frontier.data)
    queries, width = frontier.nodes.shape
    starts = np.arange(queries + 1, dtype=np.int32) * width
    return Rows(starts, frontier.nodes.ravel(), frontier.weights.astype(np.float32, copy=False).ravel())


def room(nodes: int) -> tuple[np.ndarray, ...]:
    """This thread's five arrays with a place for each node. The kernels leave the first full of zeros."""
    arrays = getattr(_scratch, "arrays", None)
    if arrays is None or len(arrays[0]) <= nodes:
        arrays = _scratch.arrays = tuple(np.zeros(nodes + 1, dtype) for dtype in "fifif")
    return arrays


@kernel
def _step(
    graph: Rows,
    frontier: Rows,
    budget: int,
    per_node: int,
    scale: np.ndarray,
    barred_starts: np.ndarray,
    barred: np.ndarray,
    allowed: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    best: np.ndarray,
    weights: np.ndarray,
) -> None:
    (starts, ends, values), (sums, met, scores, places, arrived) = graph, scratch
    kept_scores = np.empty(best.shape[1], np.float32)
    for query in range(len(best)):
        first, last, count = frontier.starts[query], frontier.starts[query + 1], 0
        longest = _longest_row(starts, frontier.columns[first:last], budget, per_node)
        for at in range(first, last):
            edges, stride = _edges(starts, frontier.columns[at], longest)
            for edge in edges:
                node, weight = np.uint32(ends[edge]), stride * frontier.values[at]
                if values.shape[1]:
                    weight *= values[edge, 0]
                if weight > 0:
                    met[np.uint32(count)] = node  # written always and counted if new, which spares a branch
                    count += sums[node] == 0
                    sums[node] += weight
        for at in range(barred_starts[query], barred_starts[query + 1]):
            sums[barred[at]] = 0
        open_to = 0
        for place in range(count):
            node = np.uint32(met[place])
            arrived[place], sums[node] = sums[node], 0
            scores[place] = arrived[place] * scale[node] if len(scale) else arrived[place]
            places[np.uint32(open_to)] = place
            open_to += scores[place] > 0 and (not len(allowed) or allowed[node])
        kept = keep_best(scores, places, open_to, best.shape[1])
        for at in range(kept):  # its rank is the number of better ones, which vector instructions count quickly
            kept_scores[at] = scores[places[at]]
        for at in range(kept):
            rank = _count_above(kept_scores[:kept], at)
            best[query, rank], weights[query, rank] = met[places[at]], arrived[places[at]]


@kernel
def _sums_at(
    graph: Rows, frontier: Rows, budget: int, per_node: int, targets: np.ndarray, marks: np.ndarray, sums: np.ndarray
) -> None:
    starts, ends, values = graph
    for query in range(len(targets)):
        first, last = frontier.starts[query], frontier.starts[query + 1]
        longest = _longest_row(starts, frontier.columns[first:last], budget, per_node)
        for place in range(targets.shape[1]):
            marks[targets[query, place]] = place + 1  # padding marks the spare place at the end
        for at in range(first, last):
            edges, stride = _edges(starts, frontier.columns[at], longest)
            weight = stride * frontier.values[at]
            for edge in edges:
                mark = marks[np.uint32(ends[edge])]
                if mark:
                    sums[0, query, mark - 1] += weight
                    for column in range(values.shape[1]):
                        sums[column + 1, query, mark - 1] += weight * values[edge, column]
        for place in range(targets.shape[1]):
            marks[targets[query, place]] = 0


@kernel
def _distinct(
    nodes: np.ndarray,
    barred_starts: np.ndarray,
    barred: np.ndarray,
    allowed: np.ndarray,
    marks: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in range(len(nodes)):
        count, own = 0, barred[barred_starts[row] : barred_starts[row + 1]]
        for node in own:
            marks[node] = 1
        for node in nodes[row]:
            if node != UNKNOWN and not marks[node] and count < found.shape[1] and (not len(allowed) or allowed[node]):
                found[row, count], marks[node] = node, 1
                count += 1
        for node in own:
            marks[node] = 0
        for node in found[row, :count]:
            marks[node] = 0


@subroutine
def _count_above(scores: np.ndarray, at: int) -> np.int32:
    """How many scores are above the one `at`, or equal to it and earlier."""
    count = np.int32(0)
    for other in range(len(scores)):
        count += np.int32((scores[other] > scores[at]) | ((scores[other] == scores[at]) & (other < at)))
    return count


@subroutine
def _longest_row(starts: np.ndarray, sources: np.ndarray, budget: int, longest: int) -> int:
    """How many edges each source may cross within the budget."""
    while longest > 1:
        edges = 0
        for source in sources:
            edges += 0 if source == UNKNOWN else min(starts[source + 1] - starts[source], longest)
        if edges <= budget:
            break
        longest = longest * 3 // 4
    return longest


@subroutine
def _edges(starts: np.ndarray, source: int, longest: int) -> tuple[range, Any]:
    """At most `longest` evenly spaced edges, from an offset of the source's own, and how many each stands for.

    Unsigned indices spare Numba a test for negative ones.
    """
    first, last = (0, 0) if source == UNKNOWN else (starts[source], starts[source + 1])
    stride = 1 if last - first <= longest else 1 + (last - first - 1) // longest
    offset = 0 if stride == 1 else source % stride
    return range(np.uint64(first + offset), np.uint64(last), np.uint64(stride)), np.float32(stride)
