"""Codes of users and items by any method, all prepared in the same way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_keys
from trustjax.data.dataset import Dataset, require_data
from trustjax.errors import require_choice, require_count, require_matrices
from trustjax.pretraining import crbm
from trustjax.pretraining.autoencoder import Pretrained, codes_of, train_autoencoder
from trustjax.sparse import SparseMatrix
from trustjax.training.run import Run

INITIALISERS = ("autoencoder", "random", "zero", "kmeans", "ncut", "pca", "lle", "ltsa", "laplacian", "isomap")
_FULLEST = 16_384  # rows and columns; beyond them an item of Epinions has under 6 ratings, too few to learn weights


def extract_codes(
    matrix: sp.csr_array,
    rank: int,
    method: str = "autoencoder",
    *,
    hidden: Sequence[int] = (32,),
    neighbours: int = 8,
    room: sp.csr_array | None = None,
    run: Run | None = None,
    **options: Any,
) -> np.ndarray:
    """[rows, rank] codes with mean 0 and variance 1 in each column. An empty row's code is zero.

    Args:
        matrix: A row for each user or item, with values from -1 to 1.
        rank: The length of a code.
        method: One of `INITIALISERS`.
        hidden: The autoencoder's layers below the code.
        neighbours: K of the neighbourhood methods.
        room: The matrix that this one was cut from, if any. Their fits share compiled code.
        run, **options: As in `train_autoencoder`.
    """
    require_matrices(matrix=matrix)
    require_count("rank", rank, 1)
    require_choice("initialiser", method, INITIALISERS)
    run = run or Run()
    codes, filled = np.zeros((matrix.shape[0], rank), np.float32), np.diff(matrix.indptr) > 0
    if method == "zero":
        return codes
    if method == "random":
        found = np.random.default_rng([run.seed, *matrix.shape]).standard_normal((filled.sum(), rank))
    elif method == "autoencoder":
        found = autoencode(matrix, (*hidden, rank), room=room, run=run, **options).codes[filled]
    else:
        from trustjax.pretraining.extractors import extract  # scikit-learn takes a second to import

        with run.phase(f"{method} codes"):
            compact = matrix[filled][:, np.unique(matrix.indices)]
            found = extract(method, compact, rank, neighbours, run.seed)[:, :rank]
    codes[filled, : found.shape[1]] = (found - found.mean(axis=0)) / (found.std(axis=0) + 1e-9)
    return codes


def autoencode(
    matrix: sp.csr_array,
    widths: Sequence[int],
    *,
    settings: crbm.Settings = crbm.DEFAULTS,
    room: sp.csr_array | None = None,
    **options: Any,
) -> Pretrained:
    """`train_autoencoder` on the fullest rows and columns, which bounds its time. The codes are of all rows."""
    room = matrix if room is None else room
    rows, columns = _fullest(np.diff(matrix.indptr), np.diff(room.indptr)), _fullest(*_column_counts(matrix, room))
    matrix, room = matrix[:, columns], room[:, columns]
    trained = train_autoencoder(matrix[rows], widths, settings=settings, room=room[rows].nnz, **options)
    codes = codes_of(trained.params, SparseMatrix.from_scipy(matrix, room=room.nnz), settings)
    return trained._replace(codes=np.asarray(codes))


def _column_counts(*matrices: sp.csr_array) -> list[np.ndarray]:
    return [np.bincount(matrix.indices, minlength=matrix.shape[1]) for matrix in matrices]


def _fullest(counts: np.ndarray, in_room: np.ndarray) -> np.ndarray:
    """As many as `room` fills, so that the shapes stay the same when a validation part is cut out."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(in_room), _FULLEST)])


def visible_matrix(data: Dataset, task: str | None = None, seed: int = 0) -> sp.csr_array:
    """[users, items] values from -1 to 1 for the codes to describe.

    For ratings they are centred on the mean, so that a missing one, which adds nothing, reads as average. For lists
    each pair holds 1. Those alone could be reconstructed without learning anything, so about as many other pairs
    hold a stored 0. These are drawn by shuffling the items, so that popularity does not tell the two apart.
    """
    if task != "lists" and data.has_ratings:
        deviations = data.rated.rating - data.rated.rating.mean()
        return data.rated.matrix((deviations / (np.abs(deviations).max() or 1)).astype(np.float32))
    users = np.tile(data.user, 2)
    items = np.concatenate([data.item, np.random.default_rng(seed).permutation(data.item)])
    first = np.unique(pair_keys(users, items), return_index=True)[1]
    return sp.csr_array((np.float32(first < len(data)), (users[first], items[first])), shape=data.shape)


def pretrain(
    data: Dataset, rank: int, method: str = "autoencoder", *, task: str | None = None, **options: Any
) -> list[np.ndarray]:
    """The codes of users and of items, from two separate fits. `options` go to `extract_codes`."""
    require_data(data)
    matrix = visible_matrix(data, task, (options.get("run") or Run()).seed)
    of_ratings = task != "lists" and data.has_ratings
    room = data.whole.rated.matrix() if of_ratings and data.whole is not None else matrix
    sides = (matrix, room), (matrix.T.tocsr(), room.T.tocsr())
    return [extract_codes(side, rank, method, room=side_room, **options) for side, side_room in sides]


def align(users: np.ndarray, items: np.ndarray, residuals: sp.csr_array) -> np.ndarray:
    """The item codes, rotated so that their products with the user codes best match `residuals`.

    Codes from separate fits share no axes. This is the least-squares rotation of the Procrustes problem.
    """
    left, _, right = np.linalg.svd(items.T @ (residuals.T @ users))
    return (items @ (left @ right)).astype(np.float32)
