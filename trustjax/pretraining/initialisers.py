"""Codes of users and items by any method, all prepared in the same way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.errors import require_choice
from trustjax.pretraining.autoencoder import train_autoencoder
from trustjax.training.run import Run

INITIALISERS = ("autoencoder", "random", "zero", "kmeans", "ncut", "pca", "lle", "ltsa", "laplacian", "isomap")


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
        room, run, **options: As in `train_autoencoder`.
    """
    require_choice("initialiser", method, INITIALISERS)
    run = run or Run()
    codes = np.zeros((matrix.shape[0], rank), np.float32)
    # Users who are only in the trust graph can be most of the rows, and have nothing to encode.
    frame = matrix if room is None else room
    rows, columns = np.flatnonzero(np.diff(frame.indptr)), np.flatnonzero(np.bincount(frame.indices))
    compact = matrix[rows][:, columns]
    filled = np.diff(compact.indptr) > 0
    if method == "zero":
        return codes
    if method == "random":
        found = np.random.default_rng([run.seed, *matrix.shape]).standard_normal((filled.sum(), rank))
    elif method == "autoencoder":
        found = train_autoencoder(compact, (*hidden, rank), room=frame[rows][:, columns], run=run, **options).codes[
            filled
        ]
    else:
        from trustjax.pretraining.extractors import extract  # scikit-learn takes a second to import

        with run.phase(f"{method} codes"):
            found = extract(method, compact[filled], rank, neighbours, run.seed)[:, :rank]
    codes[rows[filled], : found.shape[1]] = (found - found.mean(axis=0)) / (found.std(axis=0) + 1e-9)
    return codes


def pretrain(data: Dataset, rank: int, method: str = "autoencoder", **options: Any) -> list[np.ndarray]:
    """The codes of users and of items, from two separate fits. `options` go to `extract_codes`."""
    # Centred on the mean, so that a missing rating, which adds nothing, reads as an average one.
    data = data.rated
    deviations = data.rating - data.rating.mean()
    matrix = data.matrix((deviations / (np.abs(deviations).max() or 1)).astype(np.float32))
    frame = matrix if data.whole is None else data.whole.matrix()
    sides = (matrix, frame), (matrix.T.tocsr(), frame.T.tocsr())
    return [extract_codes(side, rank, method, room=side_room, **options) for side, side_room in sides]


def align(users: np.ndarray, items: np.ndarray, residuals: sp.csr_array) -> np.ndarray:
    """The item codes, rotated so that their products with the user codes best match `residuals`.

    Codes from separate fits share no axes. This is the least-squares rotation of the Procrustes problem.
    """
    left, _, right = np.linalg.svd(items.T @ (residuals.T @ users))
    return (items @ (left @ right)).astype(np.float32)
