"""What tends to follow the user's last items, and what tends to come near them in a history."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, row_numbers, rows_of, scrambled
from trustjax.data.events import DISLIKE, UNRATED, meanings_of
from trustjax.graph import walk
from trustjax.graph.rows import strongest
from trustjax.training.run import Run
from trustjax.trustblend.network import Array, squashed
from trustjax.trustblend.ranker import neighbours
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.signal import REACH


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """Counts of which item came after which, among the items that connect people.

    Attributes:
        follows: For each item, those that came nearest. The values are counts that fade with the places between the
            two: in either direction, after it, and right after it.
        window, kept, newest: How many places count, how many items each keeps, and how many events are read.
        history: How many of the user's own items are read.
        damping, gain, reach: What is added to an item's count; as for `UsersAlike`; the weight in the first score.
    """

    follows: Annotated[Rows, "items items"]
    proposals: int = 48
    window: int = 8
    kept: int = 256
    newest: int = 2_000_000
    history: int = 16
    damping: float = 5.0
    gain: float = 100.0
    reach: float = 1.0

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Order | None":
        return cls(index.items_of).updated(index) if index.timed else None

    def updated(self, index: Index) -> "Order":
        size, (user, item, time) = len(index.data.items), self._sequences(index)
        after = following = together = sp.csr_array((size, size), dtype=np.float32)
        for gap in range(1, self.window + 1):
            same = (user[gap:] == user[:-gap]) & (item[gap:] != item[:-gap])
            later = same & (time[gap:] > time[:-gap])  # events of one moment have no order
            both, ahead = (
                sp.csr_array(
                    (np.full(mask.sum(), index.fading ** (gap - 1), np.float32), (item[:-gap][mask], item[gap:][mask])),
                    (size, size),
                )
                for mask in (same, later)
            )
            together, after, following = together + both, after + ahead, ahead if gap == 1 else following
        near = strongest(together + together.T, self.kept)
        rows, columns = row_numbers(near), near.indices
        values = np.column_stack(
            [near.data, *(each[rows, columns] if near.nnz else near.data for each in (after, following))]
        )
        counts = np.bincount(item, minlength=size) + self.damping
        return dataclasses.replace(self, follows=rows_of(near, values / counts[rows, None]))

    def _sequences(self, index: Index) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The newest events, by user and time."""
        data, events = index.data, index.data.events
        if events.time is None:
            return events.user[:0], events.item[:0], np.zeros(0)
        counts = ~np.isin(meanings_of(data.kinds), (UNRATED, DISLIKE))[events.kind] & data.connects[events.item]
        counts &= data.per_event(np.ones(len(data), bool), False) & ~np.isnan(events.time)
        if (total := counts.sum()) > self.newest:
            counts &= events.time >= data.clock.ticks[int((1 - self.newest / total) * len(data.clock.ticks))]
        user, item, time = events.user[counts], events.item[counts], events.time[counts]
        order = np.lexsort((scrambled(item + np.int64(7919) * user), time, user))
        return user[order], item[order], time[order]

    def read(self, query: Query) -> dict[str, walk.Reached]:
        history = query.history(self.history)
        weights = {"last": history.place == 0, "recent": query.index.fading**history.place}
        return {
            name: neighbours.as_shares(walk.Reached(history.items, history.interest * each), 1e-6)
            for name, each in weights.items()
        }

    def propose(self, query: Query, own: dict[str, walk.Reached], count: int) -> np.ndarray:
        choice = {"scale": query.index.quality, "barred": query.barred, "allowed": query.shelf.mask}
        return walk.step(self.follows, own["recent"], query.shelf.size, count, walk.WHOLE, **choice).nodes

    def features(self, query: Query, own: dict[str, walk.Reached], items: np.ndarray) -> dict[str, Array]:
        features = {}
        for name, frontier in own.items():
            _, *sums = walk.sums_at(self.follows, frontier, query.shelf.size, items, walk.WHOLE)
            for kind, values in zip(("near", "after", "next"), sums, strict=True):
                features[f"order_{name}_{kind}"] = squashed(self.gain * values)
        return features | {REACH: self.reach * sums[0]}
