"""A low-pass filter on the graphs of interactions and links together: the leading singular vectors of

    A = (I + smoothing · G) [N(X), link_weight · G],

with X the interactions, G = N(links + I) and N as in `linalg.normalised`. A is never formed.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.linalg import Operator, degree_scales, normalised, truncated_svd
from trustjax.sparse import Array, FixedMatrix

SMOOTHING, DAMPING, LINK_WEIGHT = 0.5, 10.0, 0.3  # of trustblend's filter


class Smoothed(NamedTuple):
    """A = (I + smoothing · G) [own, link_weight · G], for a symmetric G."""

    own: FixedMatrix
    graph: FixedMatrix
    smoothing: Array
    link_weight: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.own.shape[0], sum(self.own.shape)

    def matmat(self, table: Array) -> jax.Array:
        items, users = jnp.split(table, [self.own.shape[1]])
        return self._smoothed(self.own.matmat(items) + self.link_weight * self.graph.matmat(users))

    def rmatmat(self, table: Array) -> jax.Array:
        table = self._smoothed(table)
        return jnp.concatenate([self.own.rmatmat(table), self.link_weight * self.graph.matmat(table)])

    def _smoothed(self, table: Array) -> jax.Array:
        return table + self.smoothing * self.graph.matmat(table)


def spectral_matrix(
    interactions: sp.csr_array,
    links: sp.csr_array,
    *,
    smoothing: float,
    damping: float,
    link_weight: float,
    room: tuple[int, int] = (0, 0),
) -> Operator:
    """A, or without links N(X) alone.

    Args:
        interactions: [users, items] positive weights.
        links: [users, users] symmetric positive weights. It may be empty.
        smoothing, damping, link_weight: As in the formula.
        room: The most entries of `interactions` and of `links`, in calls that are to share compiled code.
    """
    own = FixedMatrix.from_scipy(normalised(interactions, damping), room=room[0])
    if not links.nnz:
        return own
    graph = FixedMatrix.from_scipy(_graph(links, damping), room=room[1] + links.shape[0], symmetric=True)
    return Smoothed(own, graph, np.float32(smoothing), np.float32(link_weight))


def _graph(links: sp.csr_array, damping: float) -> sp.csr_array:
    return normalised(links + sp.eye_array(links.shape[0], dtype=np.float32, format="csr"), damping)


def spectral_filter(
    interactions: sp.csr_array, links: sp.csr_array, rank: int, room: tuple[int, int] = (0, 0), **options: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """What projects a row of A on its singular vectors. `options` are those of `linalg.truncated_svd`.

    That is the singular values, the items' vectors, N's factor on each item, and what a link to each user adds.
    """
    formula = {"smoothing": SMOOTHING, "damping": DAMPING, "link_weight": LINK_WEIGHT}
    values, right = truncated_svd(spectral_matrix(interactions, links, room=room, **formula), rank, **options)[1:]
    item, trustee = right[: interactions.shape[1]], None
    if links.nnz:
        trustee = LINK_WEIGHT * right[len(item) :]
        trustee += SMOOTHING * (normalised(interactions, DAMPING) @ item + _graph(links, DAMPING) @ trustee)
        trustee *= degree_scales(links, DAMPING + 1, 0)[:, None]
    return values, item, degree_scales(interactions, DAMPING, 0), trustee
