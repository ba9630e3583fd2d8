"""What a model knows, and the profiles by which it is asked about its users.

A few users' new rows are kept beside the data, so that taking them in costs no time that grows with it. They count for
those users alone, as do rows that the defence set aside. `Fitted.merged` makes new rows count for everyone.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import grown, rows_or_empty, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.graphs import Graphs
from trustjax.data.ids import UNKNOWN
from trustjax.data.merging import merged, merged_profiles
from trustjax.data.profiles import Profiles
from trustjax.graph.defence import Defence
from trustjax.prepared import once
from trustjax.serving import axes
from trustjax.serving.scorer import Compares, Ranks, Rates, Scorer, ranker_of, rater_of
from trustjax.serving.shelves import Shelves
from trustjax.serving.top import Shelf
from trustjax.threads import in_chunks

MOST_RECENT_USERS = 100  # beyond this, handling the kept rows at each request costs more than a list does


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """A scorer and all of its users' rows.

    Attributes:
        data: Every row. The scorer's own `data` lacks those that the `defence` set aside.
        changed: Whether each user has had new activity since training.
    """

    data: Dataset
    scorer: Scorer
    defence: Defence | None = None
    changed: Annotated[np.ndarray, "users"] | None = None

    @property
    def ranker(self) -> Ranks:
        """The part that makes lists."""
        return ranker_of(self.scorer)

    @property
    def rater(self) -> Rates | None:
        """The part that predicts ratings, if any."""
        return rater_of(self.scorer)

    @once
    def shelves(self) -> Shelves:
        """The sets of items that requests can ask for."""
        return Shelves(self.ranker.data)

    @once
    def likeness(self) -> Compares:
        """How alike items are by the data alone, for what the scorer cannot compare."""
        from trustjax.serving.likeness import Likeness  # it brings Numba with it

        return Likeness(self.ranker.data)

    def for_core(self, shelf: Shelf) -> Shelf:
        """A shelf less the items that the defence leaves to groups of unvouched users."""
        defence = self.defence
        if defence is None or not defence.group_items.any():
            return shelf
        return shelf.kept(defence, lambda: shelf.within(~defence.group_items))

    def can_keep_beside(self, recent: Dataset) -> bool:
        """Whether there are few users, whose rows lead only to known items and to known users without new events."""
        if len(recent.users) > MOST_RECENT_USERS or recent.items is not self.data.items:
            return False
        if recent.item_attributes is not None or getattr(self.ranker, "needs_merging", False):
            return False
        if recent.links is None or not len(recent.links.truster):
            return True
        settled = recent.users.rows_in(self.data.users) != UNKNOWN
        settled[recent.events.user] = False
        truster, trustee = recent.links.truster, recent.links.trustee
        return bool(np.all(settled[trustee] | (settled[truster] & (recent.graph[trustee, truster] > 0))))

    def merged(self, new: Dataset) -> "Fitted":
        """This with new activity, which then counts for everyone."""
        data = merged(self.data, new)
        defence = self.defence and self.defence.extended(self.data, data)
        rows = np.sort(new.users.rows_in(data.users))
        changed = grown(np.zeros(0, bool) if self.changed is None else self.changed, len(data.users))
        changed[rows] = True
        return Fitted(data, self.scorer.updated(counted(data, defence), rows), defence, changed)

    def with_only(self, users: np.ndarray, items: np.ndarray) -> "Fitted":
        """The users and items where the masks are true."""
        cut = axes.with_only(self, users, items)
        scorer = cut.scorer.updated(cut.ranker.data, np.zeros(0, np.int32))  # so that summaries forget them too
        return dataclasses.replace(cut, scorer=scorer)


def counted(data: Dataset, defence: Defence | None) -> Dataset:
    """The data that a scorer learns from and serves with."""
    return data if defence is None else defence.counted(data)


class Users:
    """The distinct users whom a request names."""

    def __init__(self, fitted: Fitted, recent: Dataset | None, names: pa.Array) -> None:
        self.fitted, self.names, self._recent = fitted, names, recent
        self._rows = fitted.data.users.find(names)
        self._recent_rows = np.full(len(names), UNKNOWN) if recent is None else recent.users.find(names)
        self._fresh = self._recent_rows != UNKNOWN
        for marked in (fitted.changed, None if fitted.defence is None else fitted.defence.concerned):
            if marked is not None:
                self._fresh |= take_known(marked, self._rows, False)

    def in_blocks[T](self, size: int, work: Callable[[np.ndarray, Profiles], T]) -> list[T]:
        """`work(positions, profiles)` for blocks of these users, in threads. Like histories go together."""
        starts = self.fitted.data.event_starts
        order = (starts[self._rows + 1] - starts[self._rows]).argsort(kind="stable")
        groups = order[~self._fresh[order]], order[self._fresh[order]]
        blocks = [group[start : start + size] for group in groups for start in range(0, len(group), size)]
        return in_chunks(lambda at, _: work(blocks[at], self._profiles(blocks[at])), len(blocks), 1)

    def _profiles(self, positions: np.ndarray) -> Profiles:
        data, rows = self.fitted.data, self._rows[positions]
        profiles = data.profiles(rows)._replace(fresh=bool(self._fresh[positions[0]]))
        if self.fitted.defence is not None:  # links that are set aside count for their truster alone
            received = rows_or_empty(self.fitted.ranker.data.graphs.received, rows)
            profiles = profiles._replace(links=Graphs(profiles.links.given, received))
        if self._recent is None or not profiles.fresh:
            return profiles
        return merged_profiles(profiles, data, self._recent, self._recent_rows[positions])
