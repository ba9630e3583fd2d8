"""What the signals that have vectors share: proposing by dot product, and features from cosines."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from trustjax.data.arrays import floats
from trustjax.data.ids import UNKNOWN
from trustjax.prepared import once, stored
from trustjax.serving.placement import product
from trustjax.serving.top import best_of, descending
from trustjax.trustblend.network import Array, squashed
from trustjax.trustblend.ranker.history import nearness
from trustjax.trustblend.ranker.query import Query

_IN_CACHE = 8  # users whose candidates' vectors a CPU gathers at once
_ALIKE_AT_ONCE = 32


@dataclasses.dataclass(frozen=True, eq=False)
class ItemVectors:
    """Vectors of the items that connect people. All other items share a last row of zeros.

    Attributes:
        name: What the features' names start with.
        places: Each item's row of `table`.
        gains: What each component counts for in the signal's own score.
        bands: The vectors are also read over so many leading components.
        for_all: Whether all items have a vector, which then must not come from their users.
        searched: Proposals come from this many of the shelf's items, those with the longest vectors.
        history: The most own items that a candidate is compared with.
        gain: Scores are multiplied by this before they are squashed.
        sharpness: The power to which `agreement` is raised.
    """

    name: str
    table: Annotated[np.ndarray, "rows rank", "dense"]
    places: Annotated[np.ndarray, "items -> rows"]
    gains: Annotated[np.ndarray, "rank"]
    bands: tuple[int, ...] = ()
    for_all: bool = False
    searched: int = 4096
    history: int = 64
    gain: float = 100.0
    sharpness: int = 4

    @classmethod
    def of(cls, name: str, items: np.ndarray, vectors: np.ndarray, size: int, **fields: Any) -> "ItemVectors":
        """From the vectors of some of `size` items."""
        places = np.full(size, len(items), np.int32)
        places[items] = np.arange(len(items))
        return cls(name, np.vstack([vectors, np.zeros((1, vectors.shape[1]))], dtype=np.float32), places, **fields)

    def with_vectors(self, items: np.ndarray, vectors: np.ndarray, size: int) -> "ItemVectors":
        """The same constants with other vectors."""
        new = self.of(self.name, items, vectors, size, gains=self.gains)
        return dataclasses.replace(self, places=new.places, table=new.table)

    @once
    def _masks(self) -> tuple[list[str], np.ndarray]:
        """The bands' names, and [bands, rank] ones inside each. The last is all components."""
        rank = len(self.gains)
        ends = {str(end): end for end in self.bands if end < rank} | {"all": rank}
        return list(ends), floats(np.arange(rank) < np.array([*ends.values()])[:, None])

    @stored
    def norms(self) -> Annotated[np.ndarray, "rows _"]:
        """Each vector's length in each band, which is never 0."""
        return np.sqrt(self.table**2 @ self._masks[1].T) + np.float32(1e-6)

    @stored
    def longest(self) -> Annotated[np.ndarray, "_ -> items"]:
        """The items that have a vector, longest first."""
        lengths = (self.table**2 @ self.gains)[self.places]
        return descending(lengths)[: np.count_nonzero(lengths)]

    def propose(self, query: Query, users: np.ndarray, count: int) -> np.ndarray:
        """The items with the highest positive scores for [users, rank] vectors."""

        def searched() -> tuple[np.ndarray, Array]:
            items = np.sort(query.shelf.leading(self.longest, self.searched))
            return items, (self.table[self.places[items]] * self.gains).T.copy()

        items, columns = query.shelf.kept(self.table, searched)
        if not len(items):
            return np.zeros((len(users), 0), np.int32)
        best = best_of(product(users, columns), items, count, query.barred)
        return np.where(best.scores > 0, best.items, UNKNOWN)

    def features(self, query: Query, users: np.ndarray, items: np.ndarray) -> dict[str, Array]:
        """The score and the cosine over each band, for a user's vector of length 1; and the cosines with own items."""
        (bands, masks), history = self._masks, query.history(self.history, rare=self.for_all)
        rows, own = self.places[items], self._rows(history.items)
        banded = users[:, None] * masks
        banded /= np.linalg.norm(banded, axis=2, keepdims=True) + np.float32(1e-6)
        dots, norms = self._dots(banded, own, rows), self.norms[rows].swapaxes(1, 2)
        scores, cosines = dots[:, : len(bands)], dots[:, len(bands) :] / self.norms[own, -1:] / norms[:, -1:]
        features = nearness(query, f"{self.name}_history", history, cosines.clip(0, np.inf))
        for kind, values in ("score", squashed(self.gain * scores)), ("cosine", scores / norms):
            features |= {f"{self.name}_{kind}_{band}": values[:, at] for at, band in enumerate(bands)}
        return features

    def _rows(self, items: np.ndarray) -> np.ndarray:
        return np.where(items == UNKNOWN, len(self.table) - 1, self.places[items])

    def _dots(self, given: np.ndarray, own: np.ndarray, rows: np.ndarray) -> Array:
        """[users, given + own, rows] products of each user's given vectors, and of their own rows, with some rows."""
        table, xp = self.table, self.table.__array_namespace__()
        size, parts = _IN_CACHE if xp is np else len(rows), []
        for some in (slice(start, start + size) for start in range(0, len(rows), size)):
            left = xp.concatenate([given[some], table.take(own[some], axis=0)], axis=1)
            parts.append(product(left, table.take(rows[some], axis=0).mT))
        return xp.concatenate(parts)

    def agreement(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From 0 to 1, by the mean cosine over the bands between each item and a row of others."""
        own, rows, found = self.places[items], self._rows(others), np.zeros(others.shape, np.float32)
        banded = np.asarray(self.table[own])[:, None] * self._masks[1] / self.norms[own, :, None]
        widths = others.shape[1] - (others != UNKNOWN)[:, ::-1].argmax(axis=1)
        for some in np.array_split(
            widths.argsort(), -(-len(items) // _ALIKE_AT_ONCE)
        ):  # rows of like width need little padding
            theirs = rows[some, : widths[some].max()]
            dots = self._dots(banded[some], theirs[:, :0], theirs)
            found[some, : theirs.shape[1]] = (dots / self.norms[theirs].swapaxes(1, 2)).mean(axis=1)
        return ((1 + found) / 2) ** self.sharpness
