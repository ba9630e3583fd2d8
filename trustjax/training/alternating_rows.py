"""Alternating least squares on one CPU, where it is far faster to finish each row while its entries are in cache."""

import functools

import numpy as np
import scipy.sparse as sp

from trustjax.graph.rows import kernel, subroutine
from trustjax.threads import in_chunks, one_blas_thread

_ROWS_IN_A_CHUNK = 1024
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-30)
_vectorised = functools.partial(subroutine, fastmath=True)  # sums may be taken in any order


def alternate_by_rows(
    pairs: sp.csr_array, item: np.ndarray, penalty: float, sweeps: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The user and item tables of `alternating.alternate`, but for a rotation of both, which changes no score."""
    pairs, item = pairs.astype(np.float32), item.astype(np.float32)
    user, transposed = np.zeros((pairs.shape[0], item.shape[1]), np.float32), pairs.T.tocsr()
    with one_blas_thread():
        gram = item.T @ item
        for _ in range(sweeps):
            gram = _solve(pairs, user, item, gram, penalty, steps)
            gram = _solve(transposed, item, user, gram, penalty, steps)
    return user, item


def _solve(
    pairs: sp.csr_array, table: np.ndarray, fixed: np.ndarray, gram: np.ndarray, penalty: float, steps: int
) -> np.ndarray:
    """Solves `table` in place, given the Gram matrix of `fixed`, and returns its own.

    Both tables first turn to that matrix's eigenvectors, so that the part which all rows' equations share is diagonal.
    """
    squares, axes = np.linalg.eigh(gram)
    diagonal = np.maximum(squares, 0) + np.float32(penalty)

    def turn(start: int, stop: int) -> None:
        fixed[start:stop] = fixed[start:stop] @ axes

    def turn_and_solve(start: int, stop: int) -> np.ndarray:
        rows = table[start:stop] @ axes
        _conjugate_gradients(rows, pairs.indptr[start : stop + 1], pairs.indices, pairs.data, fixed, diagonal, steps)
        table[start:stop] = rows
        return rows.T @ rows

    in_chunks(turn, len(fixed), _ROWS_IN_A_CHUNK)
    return np.sum(in_chunks(turn_and_solve, len(table), _ROWS_IN_A_CHUNK), axis=0)


@kernel
def _conjugate_gradients(
    rows: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    fixed: np.ndarray,
    diagonal: np.ndarray,
    steps: int,
) -> None:
    """Moves each row x toward solving A x = b. Over its entries, A = diagonal + Σ (c - 1) q qᵀ and b = Σ c q."""
    excess, direction, image = np.zeros_like(diagonal), np.zeros_like(diagonal), np.zeros_like(diagonal)
    weights = np.zeros(len(fixed), np.float32)
    for row in range(len(rows)):
        own, others, confidences = (
            rows[row],
            columns[starts[row] : starts[row + 1]],
            values[starts[row] : starts[row + 1]],
        )
        _apply(excess, own, _ONE, others, confidences, fixed, diagonal, weights)
        previous = np.float32(np.inf)
        for _ in range(steps):
            square = _dot(excess, excess)
            _mix(direction, square / max(previous, _TINY), -_ONE, excess)
            _apply(image, direction, _ZERO, others, confidences, fixed, diagonal, weights)
            size, previous = square / max(_dot(direction, image), _TINY), square
            _mix(own, _ONE, size, direction)
            _mix(excess, _ONE, size, image)


@_vectorised
def _apply(
    out: np.ndarray,
    x: np.ndarray,
    minus: np.float32,
    others: np.ndarray,
    confidences: np.ndarray,
    fixed: np.ndarray,
    diagonal: np.ndarray,
    weights: np.ndarray,
) -> None:
    """out = A x - minus · b. The dot products go first and together, so that none waits for the one before."""
    for at in range(len(others)):
        other, dot = np.uint32(others[at]), _ZERO
        for k in range(len(x)):
            dot += fixed[other, k] * x[k]
        weights[at] = (confidences[at] - _ONE) * dot - minus * confidences[at]
    for k in range(len(x)):
        out[k] = diagonal[k] * x[k]
    for at in range(len(others)):
        other, weight = np.uint32(others[at]), weights[at]
        for k in range(len(x)):
            out[k] += weight * fixed[other, k]


@_vectorised
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = _ZERO
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@_vectorised
def _mix(out: np.ndarray, kept: np.float32, added: np.float32, vector: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = kept * out[k] + added * vector[k]
