"""A scorer with its data, and the users who are served from their profiles instead of from its tables.

There are two kinds. A few users' new rows are kept beside the training data, so that taking them in costs no time
that grows with it; any more are merged, and then count for other users' results too. And rows that the defence
against fake accounts set aside count for their own user alone.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import rows_or_empty, take_known
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.data.merging import dated_like, merged, merged_profiles
from trustjax.graph.defence import Defence
from trustjax.serving.ranking import Lists
from trustjax.serving.scorer import Adapts, Both, Distributes, Distribution, Scorer, derived, ranker_of, rater_of

MOST_RECENT_USERS = 100  # beyond this, handling the kept rows at each request costs more than a list does


class Group(NamedTuple):
    """Some positions in a request, and a scorer that knows those users by their `rows` in `own`."""

    positions: np.ndarray
    scorer: Scorer
    rows: np.ndarray
    own: Dataset
    active: np.ndarray


class Rated(NamedTuple):
    """For each pair: its rating, whether the model's own rule gave it, and whether it knows the user and the item."""

    rating: np.ndarray
    covered: np.ndarray
    known: np.ndarray
    distribution: Distribution | None


def counted(data: Dataset, defence: Defence | None) -> Dataset:
    """The data that a scorer learns from and serves with."""
    return data if defence is None else derived(defence, data, "counted", lambda: defence.counted(data))


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """What a model knows. `recent` has ids of its own, and is not yet merged into `data`."""

    data: Dataset
    scorer: Scorer
    defence: Defence | None = None
    recent: Dataset | None = None

    @property
    def counted(self) -> Dataset:
        """The data to call the scorer with."""
        return counted(self.data, self.defence)

    def can(self, ability: type) -> bool:
        """Whether every part of the scorer has an ability."""
        parts = (self.scorer.rater, self.scorer.ranker) if isinstance(self.scorer, Both) else (self.scorer,)
        return all(isinstance(part, ability) for part in parts)

    # New activity

    def with_rows(self, new: Dataset) -> "Fitted":
        """This, and new events and links. The scorer must be one that `Extends`."""
        new = dated_like(self.data, new, max(each.newest for each in (self.data, self.recent, new) if each is not None))
        recent = new if self.recent is None else merged(self.recent, new)
        result = dataclasses.replace(self, recent=recent)
        return result if self.can(Adapts) and self._stands_alone(recent) else result.whole

    def _stands_alone(self, recent: Dataset) -> bool:
        """Whether there are few users, whose rows lead only to known items and to known users without new events."""
        if len(recent.users) > MOST_RECENT_USERS or UNKNOWN in self.data.items.find(recent.items.names):
            return False
        if recent.links is None or not len(recent.links.truster):
            return True
        settled = self.data.users.find(recent.users.names) != UNKNOWN
        settled[recent.events.user] = False
        truster, trustee = recent.links.truster, recent.links.trustee
        return bool(np.all(settled[trustee] | (settled[truster] & (recent.graph[trustee, truster] > 0))))

    @functools.cached_property
    def whole(self) -> "Fitted":
        """The same with the recent rows merged."""
        if self.recent is None:
            return self
        data = merged(self.data, self.recent)
        defence = self.defence and self.defence.extended(self.data, data)
        changed = np.sort(data.users.find(self.recent.users.names))
        return Fitted(data, _each_part(self.scorer, "extended", self.counted, counted(data, defence), changed), defence)

    # Answers

    def profiles(self, names: pa.Array) -> Profiles:
        """All the activity of some distinct users, and those who trust them and count."""
        rows = self.data.users.find(names)
        own = self.data.profiles(rows)
        own = own if self.defence is None else own._replace(trusters=rows_or_empty(self.counted.trusters, rows))
        return own if self.recent is None else merged_profiles(own, names, self.data, self.recent)

    def groups(self, names: pa.Array) -> Iterator[Group]:
        """How to answer for some ids, which may repeat: first from the scorer's tables, then from profiles."""
        rows, by_profile = self.data.users.find(names), np.zeros(len(names), bool)
        if self.recent is not None:
            by_profile |= self.recent.users.find(names) != UNKNOWN
        if self.defence is not None and self.can(Adapts):
            by_profile |= take_known(self.defence.concerned, rows, False)
        if not by_profile.all() or not len(names):
            at = np.flatnonzero(~by_profile)
            yield Group(at, self.scorer, rows[at], self.data, take_known(self.counted.active_users, rows[at], False))
        if by_profile.any():
            at = np.flatnonzero(by_profile)
            asked = names.take(at).dictionary_encode()
            profiles, rows = self.profiles(asked.dictionary), asked.indices.to_numpy()
            active = profiles.pairs.user_counts + np.diff(profiles.trustees.indptr + profiles.trusters.indptr) > 0
            yield Group(
                at, _each_part(self.scorer, "for_profiles", self.counted, profiles), rows, profiles.pairs, active[rows]
            )

    def rate(self, users: pa.Array, items: np.ndarray) -> Rated:
        """Predicts pairs of a user's id and an item's row. The scorer must have a part that `Rates`."""
        data, levels, parts = self.counted, None, list[Any]()
        for group in self.groups(users):
            rater: Any = rater_of(group.scorer)
            pairs = data, group.rows, items[group.positions]
            known = group.active & (take_known(data.rated.item_counts, pairs[2]) > 0)
            if isinstance(rater, Distributes):
                found = rater.distribution(*pairs)
                levels = found.levels
                parts.append((group.positions, found.mean, np.ones(len(known), bool), known, found.probabilities))
            else:
                parts.append((group.positions, *rater.predict(*pairs), known))
        rating, covered, known, *shares = _in_order(parts)
        return Rated(rating, covered, known, None if levels is None else Distribution(levels, shares[0]))

    def lists(self, users: pa.Array, count: int) -> Lists:
        """The lists of some users, from all the items that they have not seen."""
        data, parts = self.counted, []
        for group in self.groups(users):
            request = min(count, len(data.items)), data.all_items, rows_or_empty(group.own.seen, group.rows)
            parts.append((group.positions, *ranker_of(group.scorer).top(data, group.rows, *request)))
        return Lists(*_in_order(parts))


def _each_part(scorer: Scorer, method: str, *arguments: Any) -> Scorer:
    if isinstance(scorer, Both):
        return Both(*(getattr(part, method)(*arguments) for part in (scorer.rater, scorer.ranker)))
    return getattr(scorer, method)(*arguments)


def _in_order(parts: list[Any]) -> list[np.ndarray]:
    """The groups' arrays, joined in the order of their positions, which come first."""
    positions, *arrays = map(np.concatenate, zip(*parts, strict=True))
    return arrays if len(parts) == 1 else [array[np.argsort(positions)] for array in arrays]
