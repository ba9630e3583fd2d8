"""A control for the trust graph: the same degrees, and links that mean nothing."""

import numpy as np

from trustjax.data.arrays import pair_keys
from trustjax.data.dataset import Dataset
from trustjax.data.events import Links, take

_ROUNDS = 20  # leaves about as many links in place as chance does
_PERIODS = 10


def rewired_links(data: Dataset, seed: int = 0) -> Links:
    """Swaps trustees between random pairs of links. All degrees stay, and no self-link or repeat arises.

    A link keeps its truster, weight and time. It swaps only with one of the same sign from the same tenth of the
    history, so that an early link cannot tell who will be trusted later. Mutual graphs stay mutual.
    """
    rng, signed = np.random.default_rng(seed), data.graph - data.distrust
    undirected = not (signed != signed.T).nnz
    links = (data.links or Links.of([], [])).merged()
    links = take(links, (links.weight != 0) & ((links.truster < links.trustee) | (not undirected)))
    flipped = undirected & (rng.random(len(links.weight)) < 0.5)
    trusters, trustees = np.where(flipped, [links.trustee, links.truster], [links.truster, links.trustee])
    group = (links.weight > 0).astype(int)
    if links.time is not None:
        group += 2 * (np.searchsorted(np.sort(links.time), links.time) * _PERIODS // max(len(group), 1))
    trustees = _swapped(trusters, trustees, group, undirected, rng)
    return Links.of(trusters, trustees, links.weight, links.time, undirected=undirected)


def _swapped(
    trusters: np.ndarray, trustees: np.ndarray, group: np.ndarray, undirected: bool, rng: np.random.Generator
) -> np.ndarray:
    def keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return pair_keys(*(np.sort([first, second], axis=0) if undirected else (first, second))).ravel()

    trustees, half = trustees.copy(), len(trustees) // 2
    for _ in range(_ROUNDS):
        pairs = np.argsort(group + rng.random(len(group)))[: 2 * half].reshape(half, 2).T
        rows, columns = trusters[pairs], trustees[pairs[::-1]]
        together = np.concatenate([keys(rows, columns), keys(trusters, trustees)])
        _, key, sizes = np.unique(together, return_inverse=True, return_counts=True)
        is_new = (sizes[key[: 2 * half]] == 1).reshape(2, half)
        allowed = (is_new & (rows != columns)).all(axis=0) & (group[pairs[0]] == group[pairs[1]])
        trustees[pairs[:, allowed]] = columns[:, allowed]
    return trustees
