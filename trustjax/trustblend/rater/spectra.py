"""The singular vectors that embed users and items, and that start the factors off."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import resized, row_numbers, with_values
from trustjax.linalg import truncated_svd
from trustjax.sparse import FixedMatrix
from trustjax.training.run import Run
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.posterior import Bases

BLOCK = 128  # rows whose variational update stays in a CPU's cache

# These were chosen on validation ratings of FilmTrust and Epinions.
_WIDTH = 32
_SPARE = 8  # further vectors, which make the last wanted ones converge
_DAMPING = 10  # times the mean degree is added to each, or tiny closed groups would take all the leading vectors
_MOST_ROUNDED = 1 << 20  # entries; up to this, padding to a power of two costs less than compiling again
_SHRINKAGE = 3  # a mean starts as if from this many average ratings


def find_bases(everyone: Activity, run: Run) -> Bases:
    """The bases that embed users and items."""
    taken, ties = everyone.taken, everyone.ties
    return Bases(_basis(taken, taken.nnz, run), _basis(ties, ties.nnz, run, symmetric=True))


def leading_directions(activity: Activity, count: int, room: int, run: Run) -> np.ndarray:
    """[items + 1, up to `count`] directions of the ratings less their biases, with a mean square of 1 over them."""
    ratings, residuals = activity.ratings, activity.ratings.data
    for rows in (ratings.indices, activity.row):
        residuals = residuals - (np.bincount(rows, residuals) / (np.bincount(rows) + _SHRINKAGE))[rows]
    directions = _basis(with_values(ratings, residuals), room, run)[:, :count]
    shares = np.bincount(ratings.indices, minlength=len(directions)) / max(ratings.nnz, 1)
    return directions / (np.sqrt(shares @ directions**2) + 1e-9)


def _basis(matrix: sp.csr_array, room: int, run: Run, *, symmetric: bool = False) -> np.ndarray:
    """Leading right singular vectors after scaling by degree. Similar shapes and `room` share compiled code."""
    if not matrix.nnz:
        return np.zeros((matrix.shape[1], 0), np.float32)
    left, right = _scales(np.diff(matrix.indptr)), _scales(np.bincount(matrix.indices, minlength=matrix.shape[1]))
    scaled = FixedMatrix.from_scipy(
        in_blocks(with_values(matrix, matrix.data * left[row_numbers(matrix)] * right[matrix.indices])),
        room=max(room, min(1 << max(room, 4096).bit_length(), _MOST_ROUNDED)),
        symmetric=symmetric,
    )
    vectors = truncated_svd(scaled, _WIDTH + _SPARE, seed=run.seed, mesh=run.mesh).right
    return right[:, None] * vectors[: len(right), :_WIDTH]


def _scales(degrees: np.ndarray) -> np.ndarray:
    return (degrees + _DAMPING * degrees.sum() / np.count_nonzero(degrees)).astype(np.float32) ** -0.5


def in_blocks(matrix: sp.csr_array) -> sp.csr_array:
    """The matrix padded to whole blocks of rows and columns. Data of about the same size then shares compiled code."""
    return resized(matrix, *map(whole_blocks, matrix.shape))


def whole_blocks(count: int) -> int:
    """The next multiple of `BLOCK`."""
    return -(-count // BLOCK) * BLOCK
