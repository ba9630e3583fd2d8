"""A low-pass filter on the graphs of interactions and links together.

With X the interactions, G = N(links + I) and N as in `linalg.normalised`, it keeps the leading singular vectors of

    A = (I + smoothing · G) [N(X), link_weight · G].

A user's vector is their row of A projected on them. That is a sum over the user's own items and links, so new activity
needs no new SVD, and no JAX. `graph.filtering` learns the filter.
"""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import compressed, row_numbers


@dataclasses.dataclass(frozen=True)
class SpectralFilter:
    """The right singular vectors. `project(...) * values ** (power - 1) @ item.T` scores the items.

    Attributes:
        values: The singular values, largest first.
        item: The items' rows of the singular vectors.
        item_scale: N's factor on each item's column.
        trustee: What a link to each user adds to a vector, or None without links.
        damping: What N adds to each degree.
    """

    values: Annotated[np.ndarray, "rank"]
    item: Annotated[np.ndarray, "items rank"]
    item_scale: Annotated[np.ndarray, "items"]
    trustee: Annotated[np.ndarray, "users rank"] | None
    damping: float

    def project(self, users: np.ndarray, interactions: sp.csr_array, links: sp.csr_array) -> np.ndarray:
        """[len(users), rank] vectors from a row of interactions and a row of links for each of `users`.

        Users may be `UNKNOWN`. Users and items that are newer than the filter count in degrees and add nothing else.
        """
        sums, degrees = _known_sums(interactions, self.item, self.item_scale)
        vectors = sums * self._row_scales(degrees)
        if self.trustee is not None:
            sums, degrees = _known_sums(links, self.trustee)
            known = (users >= 0) & (users < len(self.trustee))
            sums[known] += self.trustee[users[known]]
            vectors += sums * self._row_scales(degrees + 1)
        return vectors

    def padded(self, users: int, items: int) -> "SpectralFilter":
        """The filter for data that has grown to these sizes."""
        new_items = (0, items - len(self.item))
        return dataclasses.replace(
            self,
            item=np.pad(self.item, (new_items, (0, 0))),
            item_scale=np.pad(self.item_scale, new_items),
            trustee=None if self.trustee is None else np.pad(self.trustee, ((0, users - len(self.trustee)), (0, 0))),
        )

    def _row_scales(self, degrees: np.ndarray) -> np.ndarray:
        return np.maximum(degrees + self.damping, 1e-12, dtype=np.float32)[:, None] ** -0.5


def _known_sums(matrix: sp.csr_array, table: np.ndarray, scales: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """matrix · diag(scales) · table over the columns that the table has, and the matrix's whole row sums."""
    height, columns = matrix.shape[0], np.minimum(matrix.indices, len(table) - 1)
    values = (matrix.indices < len(table)) * matrix.data.astype(np.float32) * (1 if scales is None else scales[columns])
    degrees = np.bincount(row_numbers(matrix), matrix.data, height)
    return compressed(values, columns, matrix.indptr, len(table)) @ table, degrees
