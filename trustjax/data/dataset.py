"""Events and links over shared ids."""

import dataclasses
import functools
import hashlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.arrays import entries_of_rows, holds, pair_keys, pair_matrix, rows_or_empty, sorted_matrix
from trustjax.data.events import Events, Links, Pairs, take
from trustjax.data.graphs import Graphs, graphs_of
from trustjax.data.ids import UNKNOWN, Ids

COLD_BELOW = 5  # a user or item with fewer training pairs is cold or unpopular, as in both papers


class Profiles(NamedTuple):
    """Some users' own activity, a row each.

    Attributes:
        rows: Each one's row in the training data, or `UNKNOWN`.
        pairs: Their events, as a data set whose users are positions in `rows`.
        trustees, trusters, distrusted: [profiles, users] link weights, all positive.
    """

    rows: np.ndarray
    pairs: "Dataset"
    trustees: sp.csr_array
    trusters: sp.csr_array
    distrusted: sp.csr_array

    def within(self, data: "Dataset") -> "Profiles":
        """These profiles less the users and items that were added after `data`."""
        events = take(self.pairs.events, self.pairs.events.item < len(data.items))
        links = (matrix[:, : len(data.users)] for matrix in (self.trustees, self.trusters, self.distrusted))
        rows = np.where(self.rows < len(data.users), self.rows, UNKNOWN)
        return Profiles(rows, dataclasses.replace(self.pairs, items=data.items, events=events), *links)


def _of_pairs(name: str) -> Any:
    return property(lambda data: getattr(data._merged[0], name))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Who took up or rated what, and who trusts whom.

    Attributes:
        users, items: The ids. Every other field refers to them by row.
        events: Ratings and interactions, as recorded.
        links: Trust and distrust, as recorded, or None.
        declared_scale: The lowest and highest possible rating, if the user stated them.
        full_trust: The weight, as the user wrote it, that counts as 1.
        name: Where the data came from.
        notes: What the reader found and left out.
        whole: The data that a validation split cut this from. Batches are padded to it, to share compiled code.
        user, item, rating, count, time, first_time: One entry for each pair, with repeats merged, sorted by user and
            then item. `rating` is NaN for an interaction without one, and the times are None if there are none.
        trust: [users, users] weights in (0, 1], from truster to trustee, or None.
    """

    users: Ids
    items: Ids
    events: Events
    links: Links | None = None
    declared_scale: tuple[float, float] | None = None
    full_trust: float = 1.0
    name: str = ""
    notes: tuple[str, ...] = ()
    whole: "Dataset | None" = None

    user, item, rating = _of_pairs("user"), _of_pairs("item"), _of_pairs("rating")
    count, time, first_time = _of_pairs("count"), _of_pairs("time"), _of_pairs("first_time")

    @functools.cached_property
    def _merged(self) -> tuple[Pairs, np.ndarray | slice]:
        return self.events.merged()

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        kinds = {"ratings": len(self.rated), "interactions": np.count_nonzero(self.count)}
        sizes = {kind: count for kind, count in kinds.items() if count}
        sizes |= {"users": len(self.users), "items": len(self.items), "links": self.graph.nnz}
        return f"{self.name}: {', '.join(f'{count:,} {kind}' for kind, count in sizes.items())}"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest that changes with any id, event or link."""
        ids = self.users.names.to_pylist(), self.items.names.to_pylist()
        digest = hashlib.sha256(repr((ids, self.declared_scale)).encode())
        for column in (*vars(self.events).values(), *(vars(self.links).values() if self.links else ())):
            digest.update(np.ascontiguousarray(() if column is None else column, np.float64).data)
        return digest.hexdigest()

    def is_consistent(self) -> bool:
        """Whether ids are distinct and rows are in order, as they are unless a file was tampered with."""
        logs = [
            (self.events.user, self.events.item),
            *([(self.links.truster, self.links.trustee)] if self.links else []),
        ]
        distinct = all(len(ids.names.drop_null().unique()) == len(ids) for ids in (self.users, self.items))
        return distinct and all((np.diff(pair_keys(*log)) >= 0).all() for log in logs)

    @functools.cached_property
    def all_items(self) -> np.ndarray:
        """Every item's row."""
        return np.arange(len(self.items), dtype=np.int32)

    # Pairs

    @functools.cached_property
    def user_counts(self) -> np.ndarray:
        """How many items each user has."""
        return np.bincount(self.user, minlength=len(self.users))

    @functools.cached_property
    def item_counts(self) -> np.ndarray:
        """How many users each item has."""
        return np.bincount(self.item, minlength=len(self.items))

    def matrix(self, values: np.ndarray | None = None) -> sp.csr_array:
        """[users, items], holding one of `values` (by default 1) for each pair. Zeros stay stored."""
        values = np.ones(len(self), np.float32) if values is None else values
        return sorted_matrix(values, self.user_counts, self.item, len(self.items))

    @functools.cached_property
    def seen(self) -> sp.csr_array:
        """[users, items], true where the user has any event, even a blank rating. These are never recommended."""
        first = np.diff(pair_keys(self.events.user, self.events.item), prepend=-1) != 0
        counts = np.bincount(self.events.user[first], minlength=len(self.users))
        return sorted_matrix(first[first], counts, self.events.item[first], len(self.items))

    @functools.cached_property
    def liked(self) -> np.ndarray:
        """Whether each pair was liked: rated `liked_from` or more, or taken up without a rating."""
        return ~(self.rating < self.liked_from) if self.has_ratings else np.ones(len(self), bool)

    @functools.cached_property
    def timed(self) -> bool:
        """Whether the times set a newest part apart. They do not if most are missing, or nearly all are the same."""
        time = self.events.time
        if time is None or not len(time) or np.isnan(time).mean() > 0.5:
            return False
        return bool(0.02 <= np.mean(time >= self.moment(0.8)) <= 0.8)

    @functools.cached_property
    def newest(self) -> float:
        """The latest time of any event or link, or -inf."""
        times = [log.time for log in (self.events, self.links) if log is not None and log.time is not None]
        return max((float(np.fmax.reduce(time, initial=-np.inf)) for time in times), default=-np.inf)

    @functools.cached_property
    def span(self) -> tuple[float, float]:
        """When the events began and ended. The oldest hundredth is left out, since a few are often misdated."""
        return self.moment(0.01), self.moment(1)

    def moment(self, share: float) -> float:
        """The time before which about `share` of the events lie, and at least one, unless all times are the same."""
        time = np.asarray(self.events.time)
        time = time[~np.isnan(time)]
        later = time[time > time.min()]
        return float(max(np.quantile(time, share, method="higher"), later.min() if len(later) else time[0]))

    # Ratings

    @property
    def rated(self) -> "Dataset":
        """The ratings alone, with all ids and links."""
        return self if self._without_interactions is None else self._without_interactions

    @functools.cached_property
    def _without_interactions(self) -> "Dataset | None":
        if not self.events.count.any():
            return None  # a data set that held itself would stay in memory until Python looks for cycles
        events = take(self.events, self.events.count == 0)
        return dataclasses.replace(self, events=events, whole=None if self.whole is None else self.whole.rated)

    @property
    def has_ratings(self) -> bool:
        """Whether any pair has a rating."""
        return len(self.rated) > 0

    @functools.cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating: as declared, or else as seen."""
        return self.declared_scale or (float(self.rated.rating.min()), float(self.rated.rating.max()))

    @property
    def liked_from(self) -> float:
        """The lowest rating that counts as liking: 70% of the way up the scale, so 4 of 1 to 5."""
        low, high = self.scale
        return low + (0.7 - 1e-9) * (high - low)

    @functools.cached_property
    def spread(self) -> float:
        """The ratings' standard deviation, or 1 if they are all equal."""
        return float(self.rated.rating.std()) or 1.0

    @functools.cached_property
    def user_means(self) -> np.ndarray:
        """Each user's mean rating, or the global mean for a user without ratings."""
        rated = self.rated
        totals = np.bincount(rated.user, rated.rating, len(self.users))
        return np.where(rated.user_counts > 0, totals / np.maximum(rated.user_counts, 1), rated.rating.mean())

    # Links

    @functools.cached_property
    def _graphs(self) -> Graphs:
        return graphs_of(self.links, len(self.users))

    @property
    def graph(self) -> sp.csr_array:
        """`trust`, or a graph without links if there is none."""
        return self._graphs.trust

    @property
    def trust(self) -> sp.csr_array | None:
        only_distrust = self.distrust.nnz and not self.graph.nnz
        return None if self.links is None or only_distrust else self.graph

    @property
    def link_time(self) -> np.ndarray | None:
        """When each entry of `graph` was made, if links have times."""
        return self._graphs.trust_time

    @property
    def trusters(self) -> sp.csr_array:
        """`graph` transposed: a row holds those who trust that user."""
        return self._graphs.trusters

    @property
    def distrust(self) -> sp.csr_array:
        """[users, users] the sizes of the negative weights."""
        return self._graphs.distrust

    @functools.cached_property
    def active_users(self) -> np.ndarray:
        """Whether each user has an item or is at either end of a link."""
        linked = np.diff(self.graph.indptr) + np.bincount(self.graph.indices, minlength=len(self.users))
        return self.user_counts + linked > 0

    # Parts

    def select(self, keep: np.ndarray) -> "Dataset":
        """The pairs where the mask `keep` is true, with all ids, links and blank ratings."""
        return dataclasses.replace(self, events=take(self.events, np.append(keep, True)[self._merged[1]]))

    def before(self, moment: float) -> "Dataset":
        """The events and links from before a time, with all ids. Those without a time stay."""
        events, links = (
            log if log is None or log.time is None else take(log, ~(log.time >= moment))  # type: ignore[type-var]
            for log in (self.events, self.links)
        )
        return dataclasses.replace(self, events=events, links=links)  # type: ignore[arg-type]

    def without_times(self) -> "Dataset":
        """The same pairs and links, as if nothing had a time. Of repeats, the newest still counts."""
        links = (
            self.links if self.links is None or self.links.time is None else dataclasses.replace(self.links, time=None)
        )
        return dataclasses.replace(self, events=dataclasses.replace(self.events, time=None), links=links)

    def with_trust(self, trust: sp.csr_array | None) -> "Dataset":
        """The same events with another graph, or with none."""
        entries = None if trust is None else trust.tocoo()
        links = None if entries is None else Links.of(entries.row, entries.col, entries.data)
        return dataclasses.replace(self, links=links)

    def with_only(self, users: np.ndarray, items: np.ndarray) -> "Dataset":
        """The users and items where the masks are true. The others' ids, events and links go, and rows close up."""
        user_rows, item_rows = (np.cumsum(mask, dtype=np.int32) - 1 for mask in (users, items))
        events = take(self.events, users[self.events.user] & items[self.events.item])
        events = dataclasses.replace(events, user=user_rows[events.user], item=item_rows[events.item])
        if links := self.links:
            links = take(links, users[links.truster] & users[links.trustee])
            links = dataclasses.replace(links, truster=user_rows[links.truster], trustee=user_rows[links.trustee])
        ids = {"users": Ids(self.users.names.filter(users)), "items": Ids(self.items.names.filter(items))}
        return dataclasses.replace(self, **ids, events=events, links=links, whole=None)  # type: ignore[arg-type]

    def rows_in(self, other: "Dataset") -> tuple[np.ndarray, np.ndarray]:
        """Each pair's user and item as rows of `other`, or `UNKNOWN`."""
        users = self.user if self.users is other.users else other.users.find(self.users.names)[self.user]
        items = self.item if self.items is other.items else other.items.find(self.items.names)[self.item]
        return users, items

    def also_in(self, other: "Dataset") -> np.ndarray:
        """Whether `other` has each pair too."""
        return holds(pair_matrix(*other.rows_in(self), self.shape), self.item, self.user)

    def without(self, other: "Dataset") -> "Dataset":
        """The pairs that `other` does not have."""
        return self.select(~self.also_in(other))

    @functools.cached_property
    def _event_starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(np.bincount(self.events.user, minlength=len(self.users))))

    def profiles(self, rows: np.ndarray) -> Profiles:
        """The activity of some users. After the first call, the time does not depend on the data's size."""
        scale = self.scale if self.has_ratings else None
        pairs = Dataset(Ids(pa.nulls(len(rows))), self.items, self.events_of(rows), None, scale)
        links = (rows_or_empty(each, rows) for each in (self.graph, self.trusters, self.distrust))
        return Profiles(rows, pairs, *links)

    def events_of(self, rows: np.ndarray) -> Events:
        """The events of some users, who become positions in `rows`."""
        entries, counts = entries_of_rows(self._event_starts, rows)
        positions = np.arange(len(rows), dtype=np.int32)
        return dataclasses.replace(take(self.events, entries), user=np.repeat(positions, counts))
