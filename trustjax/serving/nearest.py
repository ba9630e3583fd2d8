"""Similar items by the cosine of their vectors."""

import numpy as np

from trustjax.data.arrays import floats, pair_matrix, unit_rows
from trustjax.data.dataset import Dataset
from trustjax.serving.placement import Array
from trustjax.serving.top import ByLength, Lists, Shelf, best_first, best_products

_HALF_TRUSTED = 5  # users at which an item's direction counts half, as many as make it no longer cold


class Directions:
    """A cosine counts less for an item with few users, and not at all for one that connects nobody."""

    def __init__(self, vectors: Array, counts: np.ndarray, data: Dataset) -> None:
        self._unit = unit_rows(np.asarray(vectors)) * data.connects[:, None]
        damped = self._unit * floats(counts / (counts + _HALF_TRUSTED))[:, None]
        by_length = ByLength.of(damped)
        self._by_length = by_length._replace(order=by_length.order[: np.count_nonzero(by_length.lengths)])
        self._damped = vectors.__array_namespace__().asarray(damped, device=vectors.device)

    def similar(self, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
        """As `Compares.similar`."""
        lists, rows = Lists.empty(len(items), count), np.flatnonzero(self._unit[items].any(axis=1))
        if len(rows):
            itself = pair_matrix(np.arange(len(rows)), items[rows], (len(rows), shelf.size))
            found = best_products(self._unit[items[rows]], self._damped, self._by_length, shelf, count, itself)
            lists.put(rows, best_first(found.items, np.where(found.scores > 0, found.scores, -np.inf), count))
        return lists

    def likeness(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        """As `Compares.likeness`."""
        return np.maximum(np.asarray(self._damped[others] @ self._unit[items, :, None])[..., 0], 0)
