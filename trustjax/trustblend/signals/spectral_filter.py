"""A low-pass filter on the graphs of interactions and links together.

It keeps the leading singular vectors of `graph.filtering.spectral_matrix`. A user's vector is their row of that matrix
projected on them. That is a sum over the user's own items and links, so new activity needs no new SVD, and no JAX.
"""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import compressed, floats, grown, row_numbers, take_known
from trustjax.data.ids import UNKNOWN
from trustjax.graph import walk
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.regression import predicted, weighted_tokens
from trustjax.trustblend.ranker.vectors import ItemVectors

_MOST_CELLS = 2**25  # users and items times the rank: 128 MiB


@dataclasses.dataclass(frozen=True, eq=False)
class SpectralFilter:
    """The right singular vectors.

    Attributes:
        values: The singular values, largest first.
        item_scale: The normalisation of each item's column.
        trustee: What a link to each user adds to a vector, or None without links.
        damping: What the normalisation adds to each degree.
        by_attributes: With a catalogue, every item's vector as a ridge regression on its attributes predicts it.
        penalty, steps: Of that regression.
    """

    vectors: ItemVectors
    values: Annotated[np.ndarray, "rank"]
    item_scale: Annotated[np.ndarray, "items"]
    trustee: Annotated[np.ndarray, "users rank"] | None
    damping: float
    by_attributes: ItemVectors | None = None
    proposals: int = 64
    penalty: float = 1.0
    steps: int = 3

    @classmethod
    def fit(cls, index: Index, run: Run) -> "SpectralFilter | None":
        from trustjax.graph.filtering import DAMPING, spectral_filter

        data, whole = index.data, index.whole
        if not len(items := np.flatnonzero(whole.connects)):
            return None
        # All parts of the data get one rank and one shape, and so share compiled code.
        rows = len(whole.users), int(np.count_nonzero(whole.item_counts))
        rank = min(2 ** int(np.log2(np.clip(_MOST_CELLS / sum(rows), 32, 256))), max(min(*rows, len(items)) // 4, 1))
        own, room = _interest(index), (int(whole.item_counts[items].sum()), whole.graphs.ties.nnz)
        own = compressed(own.data, np.cumsum(whole.connects, dtype=np.int32)[own.indices] - 1, own.indptr, len(items))
        data.release_pairs()  # a fit takes most memory here
        values, item, scale, trustee = spectral_filter(own, data.graphs.ties, rank, room, seed=run.seed, mesh=run.mesh)
        gains = values - np.float32(0.9) * values[-1]  # fading the last components out beats cutting them off
        vectors = ItemVectors.of("filter", items, item, len(data.items), gains=gains, bands=(8, 24, 56, 120))
        new = cls(vectors, values, np.append(scale, np.float32(0))[vectors.places], trustee, DAMPING)
        if whole.item_attributes is None or not whole.item_attributes.tokens.nnz:
            return new
        rank = min(rank, max(2 * _MOST_CELLS // len(data.items), 16))
        fields = {"gains": gains[:rank], "bands": (24,), "for_all": True}
        start = ItemVectors.of("predicted", items[:0], item[:0, :rank], len(data.items), **fields)
        return dataclasses.replace(new, by_attributes=start)._with_predictions(index)

    def _with_predictions(self, index: Index) -> "SpectralFilter":
        if self.by_attributes is None:
            return self
        known = np.flatnonzero(index.data.connects)
        targets = self.vectors.table[self.vectors.places[known], : len(self.by_attributes.gains)]
        table = predicted(weighted_tokens(index), known, targets, self.penalty, self.steps)
        vectors = self.by_attributes.with_vectors(np.arange(len(table)), table, len(table))
        return dataclasses.replace(self, by_attributes=vectors)

    def updated(self, index: Index) -> "SpectralFilter":
        """An item that comes to connect people is projected from its users. One that ceases to loses its vector."""
        data, old = index.data, self.vectors
        items, known = np.flatnonzero(data.connects), grown(old.places + 1, len(data.items)) - 1
        table, scale = old.table[known[items]], grown(self.item_scale, len(data.items))
        trustee = None if self.trustee is None else grown(self.trustee, len(data.users))
        new = dataclasses.replace(
            self, vectors=old.with_vectors(items, table, len(data.items)), item_scale=scale, trustee=trustee
        )
        if len(rows := np.flatnonzero(~table.any(axis=1))):
            own = _interest(index)
            columns = own.T.tocsr()[items[rows]]
            users = np.unique(columns.indices)
            theirs = new._project(users, own[users], data.graphs.ties[users]) * self._row_scales(own[users])
            scale[items[rows]] = (columns.sum(axis=1) + self.damping) ** -0.5
            squares = np.where(self.values > 0, self.values**2, np.inf)
            new.vectors.table[rows] = scale[items[rows], None] * (columns[:, users] @ theirs) / squares
        return new._with_predictions(index)

    def read(self, query: Query) -> np.ndarray:
        return self._project(query.rows, query.shared, query.links.ties)

    def propose(self, query: Query, users: np.ndarray, count: int) -> np.ndarray:
        found = self.vectors.propose(query, users, count)
        if self.by_attributes is None or (found.shape[1] == count and (found[users.any(axis=1)] != UNKNOWN).all()):
            return found
        more = self.by_attributes.propose(query, users[:, : len(self.by_attributes.gains)], count)
        return walk.distinct(np.hstack([found, more]), query.shelf.size, count)

    def features(self, query: Query, users: np.ndarray, items: np.ndarray) -> dict[str, Array]:
        features = self.vectors.features(query, users, items)
        if self.by_attributes is not None:
            features |= self.by_attributes.features(query, users[:, : len(self.by_attributes.gains)], items)
        return features

    def item_vectors(self) -> np.ndarray:
        """An item that connects nobody has the vector that its attributes predict, or zeros."""
        table = self.vectors.table[self.vectors.places]
        if self.by_attributes is not None:
            unplaced, theirs = ~table.any(axis=1), self.by_attributes
            table[unplaced, : len(theirs.gains)] = theirs.table[theirs.places[unplaced]]
        return table

    def _project(self, users: np.ndarray, own: sp.csr_array, links: sp.csr_array) -> np.ndarray:
        table = np.asarray(self.vectors.table)
        scaled = compressed(
            own.data * self.item_scale[own.indices], self.vectors.places[own.indices], own.indptr, len(table)
        )
        vectors = scaled @ table * self._row_scales(own)
        if self.trustee is not None:
            vectors += (links @ self.trustee + take_known(self.trustee, users)) * self._row_scales(links, 1)
        return vectors

    def _row_scales(self, matrix: sp.csr_array, more: float = 0) -> np.ndarray:
        degrees = np.bincount(row_numbers(matrix), matrix.data, matrix.shape[0])
        return floats(degrees + more + self.damping)[:, None] ** -0.5


def _interest(index: Index) -> sp.csr_array:
    shared = index.data.connects[index.data.item]
    return index.matrix(index.weights(index.data, shared).interest[shared])
