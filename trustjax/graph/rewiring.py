"""A control for the trust graph: the same degrees, and links that mean nothing."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import pair_keys


def rewire(trust: sp.csr_array, seed: int = 0, rounds: int = 20) -> sp.csr_array:
    """Swaps trustees between random pairs of links. All degrees stay, and no self-link or repeat arises."""
    links = trust.tocoo(copy=True)
    rng, half = np.random.default_rng(seed), links.nnz // 2
    for _ in range(rounds):
        pairs = rng.permutation(links.nnz)[: 2 * half].reshape(2, half)
        rows, columns = links.row[pairs], links.col[pairs[::-1]]
        keys = np.concatenate([pair_keys(rows, columns).ravel(), pair_keys(links.row, links.col)])
        _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        allowed = ((sizes[group[: 2 * half]] == 1).reshape(2, half) & (rows != columns)).all(axis=0)
        links.col[pairs[:, allowed]] = columns[:, allowed]
    return sp.csr_array((links.data, (links.row, links.col)), shape=trust.shape)
