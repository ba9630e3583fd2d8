"""Row-by-row work on sparse matrices, in compiled loops on all cores."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import scipy.sparse as sp
from numba.core.caching import FunctionCache

from trustjax.data.arrays import Rows, rows_of
from trustjax.threads import in_chunks


class _OptionalCache(FunctionCache):
    """Numba's cache raises if a file is cut off or the disk is full. Here that only costs a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a loop that runs without the GIL, and keeps the code on disk where it can."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(function, **options)
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = _OptionalCache(function)  # what `cache=True` does, with Numba's own class
    return compiled


def subroutine(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compiles a function as part of the kernels that call it, which is quicker than making it one."""
    return numba.extending.register_jitable(error_model="numpy", **options)(function)


def indices(values: np.ndarray) -> np.ndarray:
    """Indices in the type that kernels take."""
    return np.array(values, np.int32, order="C", copy=None if values.flags.writeable else True)


def build_rows(
    fill: Callable[[int, int, np.ndarray, np.ndarray], None], shape: tuple[int, int], width: int
) -> sp.csr_array:
    """A matrix with at most `width` positive entries a row, which `fill(start, stop, columns, values)` writes."""

    def block(start: int, stop: int) -> sp.csr_array:
        columns, values = np.zeros((stop - start, width), np.int32), np.zeros((stop - start, width), np.float32)
        fill(start, stop, columns, values)
        kept = values > 0
        starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))]).astype(np.int32)
        return sp.csr_array((values[kept], columns[kept], starts), shape=(stop - start, shape[1])).sorted_indices()

    return sp.vstack(in_chunks(block, shape[0], int(np.clip(2**22 // max(width, 1), 1, 2048))), format="csr")


@kernel
def keep_best(scores: np.ndarray, candidates: np.ndarray, count: int, keep: int) -> int:
    """Moves the `keep` best of `candidates[:count]` to the front, and returns how many that is.

    The others stay behind them. Among equal scores, earlier candidates win.
    """
    if count <= keep or keep == 0:
        return min(count, keep)
    # The front is a heap with the worst on top. Negative positions first build it.
    for position in range(-(keep // 2), count - keep):
        if position >= 0:
            if scores[candidates[keep + position]] <= scores[candidates[0]]:
                continue
            candidates[0], candidates[keep + position] = candidates[keep + position], candidates[0]
        parent = max(-position - 1, 0)
        while 2 * parent + 1 < keep:
            child = 2 * parent + 1
            if child + 1 < keep and scores[candidates[child + 1]] < scores[candidates[child]]:
                child += 1
            if scores[candidates[parent]] <= scores[candidates[child]]:
                break
            candidates[parent], candidates[child] = candidates[child], candidates[parent]
            parent = child
    return keep


def strongest(matrix: sp.csr_array, keep: int) -> sp.csr_array:
    """The `keep` largest positive entries of each row."""
    rows = rows_of(matrix)
    width = min(keep, int(np.diff(rows.starts).max(initial=0)))
    return build_rows(lambda *block: _strongest(rows, *block), matrix.shape, width)


@kernel
def _strongest(rows: Rows, start: int, stop: int, columns: np.ndarray, values: np.ndarray) -> None:
    for row in range(start, stop):
        entries = np.arange(rows.starts[row], rows.starts[row + 1], dtype=np.int32)
        for place in range(keep_best(rows.values, entries, len(entries), columns.shape[1])):
            columns[row - start, place] = rows.columns[entries[place]]
            values[row - start, place] = rows.values[entries[place]]


def overlaps(left: Rows, right: Rows, left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    """For each pair of rows a and b, sums over their common columns: [pairs, 5] of 1, a, a·b, a² and b².

    A negative row number stands for an empty row.
    """
    sums = np.zeros((len(left_rows), 5), np.float32)
    first, second = indices(left_rows), indices(right_rows)
    in_chunks(
        lambda start, stop: _overlaps(left, right, first[start:stop], second[start:stop], sums[start:stop]),
        len(sums),
        1 << 15,
    )
    return sums


@kernel
def _overlaps(left: Rows, right: Rows, left_rows: np.ndarray, right_rows: np.ndarray, sums: np.ndarray) -> None:
    for pair in range(len(sums)):
        if left_rows[pair] < 0 or right_rows[pair] < 0:
            continue
        at, end = left.starts[left_rows[pair]], left.starts[left_rows[pair] + 1]
        other, other_end = right.starts[right_rows[pair]], right.starts[right_rows[pair] + 1]
        while at < end and other < other_end:
            if left.columns[at] < right.columns[other]:
                at = _skip_to(left.columns, at, end, right.columns[other])
            elif left.columns[at] > right.columns[other]:
                other = _skip_to(right.columns, other, other_end, left.columns[at])
            else:
                a, b = left.values[at], right.values[other]
                for column, term in enumerate((np.float32(1), a, a * b, a * a, b * b)):
                    sums[pair, column] += term
                at, other = at + 1, other + 1


@subroutine
def _skip_to(columns: np.ndarray, at: int, end: int, target: int) -> int:
    """The first position after `at` whose column is at least `target`. Doubling strides make hubs cheap."""
    stride = 1
    while at + stride < end and columns[at + stride] < target:
        at += stride
        stride *= 2
    return at + 1
