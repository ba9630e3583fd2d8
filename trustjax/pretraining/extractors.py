"""The feature extractors that DLMF compares with its autoencoder, on scikit-learn and SciPy.

Each maps a sparse matrix to at most `rank` columns. All but PCA work on the rows' leading principal components.
Those that need all pairs of rows are fitted on the 1,500 fullest rows, as landmarks; every other row gets the mean
code of its nearest landmarks, weighted by inverse distance.
"""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from sklearn import cluster, decomposition, manifold, neighbors

from trustjax.data.arrays import with_values

_LANDMARKS = 1500
_LEAST_COMPONENTS = 32


def extract(method: str, matrix: sp.csr_array, rank: int, neighbours: int, seed: int) -> np.ndarray:
    """The codes of `matrix`'s rows by `pca`, `kmeans`, `ncut`, `lle`, `ltsa`, `laplacian` or `isomap`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # sparse ratings always give disconnected graphs and repeated points
        if method == "pca":
            return _pca(matrix, rank, seed)
        points = _pca(matrix, max(rank + 1, _LEAST_COMPONENTS), seed)
        if method == "kmeans":
            return -cluster.KMeans(min(rank, len(points)), max_iter=20, random_state=seed).fit_transform(points)
        fullest = points[np.argsort(-np.diff(matrix.indptr), kind="stable")[: 2 * _LANDMARKS]]
        landmarks = fullest[np.sort(np.unique(fullest.round(5), axis=0, return_index=True)[1])[:_LANDMARKS]]
        rank = min(rank, len(landmarks) - 3, points.shape[1])
        if rank < 1:
            return points
        neighbours = min(neighbours, len(landmarks) - 1)
        codes = _EMBEDDINGS[method](landmarks.astype(np.float64), rank, neighbours, seed)
        return neighbors.KNeighborsRegressor(neighbours, weights="distance").fit(landmarks, codes).predict(points)


def _pca(matrix: sp.csr_array, rank: int, seed: int) -> np.ndarray:
    """Missing ratings count as their column's mean, so the filled matrix is centred and still sparse."""
    means = matrix.sum(axis=0) / np.maximum(np.bincount(matrix.indices, minlength=matrix.shape[1]), 1)
    centred = with_values(matrix, matrix.data - means[matrix.indices])
    if min(matrix.shape) < 2:
        return centred.sum(axis=1)[:, None]
    return decomposition.TruncatedSVD(min(rank, *matrix.shape), random_state=seed).fit_transform(centred)


def _laplacian(points: np.ndarray, rank: int, neighbours: int, seed: int) -> np.ndarray:
    return manifold.SpectralEmbedding(rank, n_neighbors=neighbours, random_state=seed).fit_transform(points)


def _normalised_cut(points: np.ndarray, rank: int, neighbours: int, seed: int) -> np.ndarray:
    """Membership of the clusters of a normalised cut."""
    cut = cluster.SpectralClustering(
        rank, affinity="nearest_neighbors", n_neighbors=neighbours, assign_labels="cluster_qr", random_state=seed
    )
    return np.eye(rank)[cut.fit_predict(points)].reshape(len(points), rank)


def _lle(points: np.ndarray, rank: int, neighbours: int, seed: int) -> np.ndarray:
    return manifold.LocallyLinearEmbedding(
        n_neighbors=neighbours, n_components=rank, eigen_solver="dense"
    ).fit_transform(points)


def _ltsa(points: np.ndarray, rank: int, neighbours: int, seed: int) -> np.ndarray:
    """A tangent space of `rank` dimensions needs well over that many neighbours."""
    options = {"n_neighbors": min(max(neighbours, 3 * rank), len(points) - 1), "n_components": rank}
    return manifold.LocallyLinearEmbedding(method="ltsa", eigen_solver="dense", **options).fit_transform(points)


def _isomap(points: np.ndarray, rank: int, neighbours: int, seed: int) -> np.ndarray:
    """Classical scaling of graph distances. These are not Euclidean, so negative eigenvalues are dropped."""
    distances = manifold.Isomap(n_neighbors=neighbours, n_components=1, eigen_solver="dense").fit(points).dist_matrix_
    gram = -0.5 * distances**2
    gram -= gram.mean(axis=0)
    values, vectors = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, : -rank - 1 : -1]


_EMBEDDINGS: dict[str, Callable[[np.ndarray, int, int, int], np.ndarray]] = {
    "ncut": _normalised_cut,
    "lle": _lle,
    "ltsa": _ltsa,
    "laplacian": _laplacian,
    "isomap": _isomap,
}
