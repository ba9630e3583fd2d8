"""A low-pass filter on the graphs of interactions and links together.

With X the interactions, G = N(links + I) and N as in `linalg.normalised`, it keeps the leading singular vectors of

    A = (I + smoothing · G) [N(X), link_weight · G].

A user's vector is their row of A projected on them. That is a sum over the user's own items and links, so new activity
needs no new SVD, and no JAX.
"""

import dataclasses
from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp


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
    degrees = np.bincount(np.repeat(np.arange(height), np.diff(matrix.indptr)), matrix.data, height)
    return sp.csr_array((values, columns, matrix.indptr), shape=(height, len(table))) @ table, degrees


def spectral_factors(
    interactions: sp.csr_array, links: sp.csr_array, *, smoothing: float, damping: float, link_weight: float
) -> list[sp.csr_array]:
    """The two sparse matrices whose product is A. Without links, A is N(X) alone."""
    from trustjax.linalg import normalised

    own = normalised(interactions, damping)
    if not links.nnz:
        return [own]
    identity = sp.eye_array(links.shape[0], dtype=np.float32, format="csr")
    graph = normalised(links + identity, damping)
    return [identity + smoothing * graph, sp.hstack([own, link_weight * graph], format="csr")]


def spectral_filter(
    interactions: sp.csr_array,
    links: sp.csr_array,
    *,
    rank: int,
    smoothing: float = 0.5,
    damping: float = 10.0,
    link_weight: float = 0.3,
    rounds: int = 4,
    seed: int = 0,
    room: int = 0,
    mesh: Any = None,
) -> tuple[np.ndarray, SpectralFilter]:
    """Every user's vector, equal to what `project` gives, and the filter.

    Args:
        interactions: [users, items] positive weights.
        links: [users, users] positive weights, usually made symmetric. It may be empty.
        rank, rounds, seed, mesh: As for `linalg.truncated_svd`.
        smoothing, link_weight, damping: As in the formula.
        room: The most entries that `interactions` and `links` have together, in calls that are to share compiled code.
    """
    from trustjax.linalg import degree_scales, truncated_svd

    users, items = interactions.shape
    factors = spectral_factors(interactions, links, smoothing=smoothing, damping=damping, link_weight=link_weight)
    left, values, right = truncated_svd(factors, rank, rounds=rounds, seed=seed, room=room + users, mesh=mesh)
    item_scale, trustee = degree_scales(interactions, damping, 0), None
    if links.nnz:
        trustee = link_weight * right[items:] + smoothing * (factors[1] @ right)
        trustee *= degree_scales(links, damping + 1, 0)[:, None]
    return left * values, SpectralFilter(values, right[:items], item_scale, trustee, damping)
