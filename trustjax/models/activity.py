"""New activity without retraining.

A few users' new rows are kept beside the training data, so taking them in costs no time that grows with it. Those
users are served from their profiles. Anything more is merged, and then counts for other users' results too.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import take_known
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.data.merging import dated_like, merged, merged_profiles
from trustjax.models.scorer import Adapts, Both, Scorer

MOST_RECENT_USERS = 100  # beyond this, handling the kept rows at each request costs more than a list does


class Group(NamedTuple):
    """Some positions in a request, and the scorer that knows those users by `rows`."""

    positions: np.ndarray
    scorer: Scorer
    rows: np.ndarray
    own: Dataset  # whose users those rows are
    active: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """A scorer, the data that it knows, and recent rows that are not merged into that."""

    data: Dataset
    scorer: Scorer
    recent: Dataset | None = None

    def can(self, ability: type) -> bool:
        """Whether every part of the scorer has an ability."""
        parts = (self.scorer.rater, self.scorer.ranker) if isinstance(self.scorer, Both) else (self.scorer,)
        return all(isinstance(part, ability) for part in parts)

    def with_rows(self, new: Dataset) -> "Fitted":
        """This, and new events and links. The scorer must be one that `Extends`."""
        new = dated_like(self.data, new, max(each.newest for each in (self.data, self.recent, new) if each is not None))
        recent = new if self.recent is None else merged(self.recent, new)
        result = Fitted(self.data, self.scorer, recent)
        return result if self.can(Adapts) and self._stands_alone(recent) else result.whole

    def _stands_alone(self, recent: Dataset) -> bool:
        """Whether there are few users, whose rows lead only to known items and to users without new events."""
        if len(recent.users) > MOST_RECENT_USERS or UNKNOWN in self.data.items.find(recent.items.names):
            return False
        settled = self.data.users.find(recent.users.names) != UNKNOWN
        settled[recent.events.user] = False
        truster, trustee = (recent.links.truster, recent.links.trustee) if recent.links else ([], [])
        mutual = recent.graph[trustee, truster] > 0 if len(truster) else False
        return bool(np.all(settled[trustee] | (mutual & settled[truster])))

    @functools.cached_property
    def whole(self) -> "Fitted":
        """The same with the recent rows merged."""
        if self.recent is None:
            return self
        data = merged(self.data, self.recent)
        changed = np.sort(data.users.find(self.recent.users.names))
        return Fitted(data, _each_part(self.scorer, "extended", self.data, data, changed))

    def profiles(self, names: pa.Array) -> Iterator[tuple[np.ndarray, Profiles]]:
        """Positions among distinct ids, and those users' profiles."""
        is_recent = self._is_recent(names)
        if (at := np.flatnonzero(~is_recent)).size:
            yield at, self.data.profiles(self.data.users.find(names.take(at)))
        if self.recent is not None and (at := np.flatnonzero(is_recent)).size:
            yield at, merged_profiles(self.data, self.recent, names.take(at))

    def groups(self, names: pa.Array) -> Iterator[Group]:
        """How to answer for some ids, which may repeat: first those without recent rows, then those with."""
        is_recent = self._is_recent(names)
        at = np.flatnonzero(~is_recent)
        if len(at) or not len(names):
            rows = self.data.users.find(names)[at]
            yield Group(at, self.scorer, rows, self.data, take_known(self.data.active_users, rows, False))
        if is_recent.any():
            at = np.flatnonzero(is_recent)
            asked = names.take(at).dictionary_encode()
            ((_, profiles),), rows = self.profiles(asked.dictionary), asked.indices.to_numpy()
            active = profiles.pairs.user_counts + np.diff(profiles.trustees.indptr + profiles.trusters.indptr) > 0
            scorer = _each_part(self.scorer, "for_profiles", self.data, profiles)
            yield Group(at, scorer, rows, profiles.pairs, active[rows])

    def _is_recent(self, names: pa.Array) -> np.ndarray:
        return np.zeros(len(names), bool) if self.recent is None else self.recent.users.find(names) != UNKNOWN


def _each_part(scorer: Scorer, method: str, *arguments: Any) -> Scorer:
    if isinstance(scorer, Both):
        return Both(*(getattr(part, method)(*arguments) for part in (scorer.rater, scorer.ranker)))
    return getattr(scorer, method)(*arguments)
