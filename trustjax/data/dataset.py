"""Events, links and attributes over shared ids."""

import dataclasses
import hashlib
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.arrays import (
    Rows,
    compressed,
    entries_of_rows,
    holds,
    only_entries,
    pair_matrix,
    rows_of,
    sorted_matrix,
)
from trustjax.data.attributes import Attributes
from trustjax.data.clock import Clock
from trustjax.data.events import GOAL, Events, Links, Pairs, meanings_of, take
from trustjax.data.graphs import Graphs, graphs_of
from trustjax.data.ids import Ids
from trustjax.data.profiles import Profiles
from trustjax.errors import require
from trustjax.prepared import once, release, stored

COLD_BELOW = 5  # a user or item with fewer training pairs is cold or unpopular, as in both papers


def require_data(data: object, name: str = "data") -> None:
    """Raises `InputError` unless an argument is a data set, and not, for example, the path of one."""
    require(isinstance(data, Dataset), f"{name} must come from trustjax.load_data or trustjax.load_dataset")


def _of_pairs(name: str) -> Any:
    return property(lambda data: getattr(data.pairs, name))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Who took up or rated what, who trusts whom, and what is known about both.

    Attributes:
        users, items: The ids. Every other field refers to them by row.
        events: Ratings and interactions, as recorded.
        links: Trust and distrust, as recorded, or None.
        declared_scale: The lowest and highest possible rating, if the user stated them.
        full_trust: The weight, as the user wrote it, that counts as 1.
        name: Where the data came from.
        notes: What the reader found and left out.
        whole: The data that a validation split cut this from. Batches are padded to it, to share compiled code.
        kinds: What each word of the event column means: goal, interest, dislike or ignore.
        item_attributes, user_attributes: The catalogue, and what is known about the users, or None.
        repeats: Whether an item that a user has may be listed again, and counts as a hit.
        fewest_users: An item with fewer users connects nobody, since it would give away what those users did.
        user, item, rating, count, time: One entry for each pair that has a rating, a goal or an interest, sorted by
            user and then item. `rating` is NaN for a pair without one, and `time` is None without times.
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
    kinds: dict[str, str] = dataclasses.field(default_factory=dict)
    item_attributes: Attributes | None = None
    user_attributes: Attributes | None = None
    repeats: bool = False
    fewest_users: int = 3

    user, item, rating, count = map(_of_pairs, ("user", "item", "rating", "count"))

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        return f"{self.name}: {', '.join(f'{count:,} {what}' for what, count in self.sizes.items())}"

    @stored
    def sizes(self) -> dict[str, int]:
        """The numbers of ratings, interactions and dislikes, where there are any, and of users, items and links."""
        kinds = {"ratings": ~np.isnan(self.rating), "interactions": self.count, "dislikes": self.tally.disliked}
        sizes = {kind: int(np.count_nonzero(pairs)) for kind, pairs in kinds.items() if pairs.any()}
        return sizes | {"users": len(self.users), "items": len(self.items), "links": self.graph.nnz}

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)

    @once
    def fingerprint(self) -> str:
        """A digest that changes with any id, event, link or attribute that is learned from."""
        ids = self.users.names.to_pylist(), self.items.names.to_pylist()
        digest = hashlib.sha256(repr((ids, self.declared_scale, self.kinds, self.repeats, self.fewest_users)).encode())
        columns = [*vars(self.events).values(), *(vars(self.links).values() if self.links else ())]
        for attributes in filter(None, (self.item_attributes, self.user_attributes)):
            columns += rows_of(attributes.tokens)
        for column in columns:
            digest.update(np.ascontiguousarray(() if column is None else column, np.float64).data)
        return digest.hexdigest()

    # Pairs

    @once
    def tally(self) -> Pairs:
        """Every user and item with any event, also those with only dislikes or a blank rating."""
        return self.events.tally(meanings_of(self.kinds))

    @once
    def _counts(self) -> np.ndarray:
        return (self.tally.count > 0) | ~np.isnan(self.tally.rating)

    @once
    def pairs(self) -> Pairs:
        """Those of `tally` that models learn from."""
        return take(self.tally, self._counts)

    @once
    def user_counts(self) -> np.ndarray:
        """How many items each user has."""
        return np.bincount(self.user, minlength=len(self.users))

    @stored
    def item_counts(self) -> Annotated[np.ndarray, "items"]:
        """How many users each item has."""
        return np.bincount(self.item, minlength=len(self.items))

    def release_pairs(self) -> None:
        """Frees their memory until they are next asked for."""
        release(self, "tally", "pairs", "time", "age", "liked", "seen")

    def matrix(self, values: np.ndarray | None = None) -> sp.csr_array:
        """[users, items], holding one of `values` (by default 1) for each pair. Zeros stay stored."""
        values = np.ones(len(self.pairs.item), np.float32) if values is None else np.ascontiguousarray(values)
        return sorted_matrix(values, self.user_counts, self.pairs.item, len(self.items))

    @once
    def liked(self) -> np.ndarray:
        """Whether each pair was liked: rated `liked_from` or more, or a goal without a rating."""
        pairs = self.pairs
        return np.where(np.isnan(pairs.rating), pairs.goals > 0, (pairs.rating >= self.liked_from) & ~pairs.disliked)

    @once
    def seen(self) -> sp.csr_array:
        """[users, items], true for what is not listed: all but mere interests or, with `repeats`, the unwanted."""
        tally = self.tally
        if self.repeats:
            barred = tally.disliked | (tally.rating < self.liked_from) | (tally.unrated & (tally.count == 0))
        else:
            barred = tally.disliked | tally.unrated | (tally.goals > 0) | ~np.isnan(tally.rating)
        counts = np.bincount(tally.user[barred], minlength=len(self.users))
        return sorted_matrix(barred[barred], counts, tally.item[barred], len(self.items))

    @stored
    def connects(self) -> Annotated[np.ndarray, "items"]:
        """Whether each item has `fewest_users`. Those who only disliked it do not count, or they would raise it."""
        users = np.bincount(self.tally.item[self._counts | self.tally.unrated], minlength=len(self.items))
        return users >= self.fewest_users

    @stored
    def items_of(self) -> Annotated[Rows, "users items"]:
        """Each user's items that connect people, without values. Walks move on this and on `users_of`."""
        shared = only_entries(self.matrix(self.liked), self.connects[self.item])
        return rows_of(shared, np.zeros((shared.nnz, 0)))

    @stored
    def users_of(self) -> Annotated[Rows, "items users"]:
        """`items_of` transposed."""
        starts, items, nothing = self.items_of
        return rows_of(compressed(np.ones(len(items), bool), items, starts, len(self.items)).T.tocsr(), nothing)

    # Times

    @once
    def time(self) -> Any:
        """When each pair's last event was."""
        return self._pair_times(np.fmax)

    @property
    def first_time(self) -> Any:
        """When each pair's first event was. Few need it, so it is not kept."""
        return self._pair_times(np.fmin)

    @once
    def age(self) -> np.ndarray:
        """Each pair's age by this data's own clock. It takes half the memory of `time`."""
        return self.clock.age(self._pair_times(np.fmax))

    def _pair_times(self, end: np.ufunc) -> Any:
        times = self.events.pair_times(meanings_of(self.kinds), end)
        return times if times is None or self._counts.all() else times[self._counts]

    @stored
    def timed(self) -> bool:
        """Whether the times set a newest part apart. They do not if most are missing, or nearly all are the same."""
        time = self.events.time
        if time is None or not len(time) or np.isnan(time).mean() > 0.5:
            return False
        return bool(0.02 <= np.mean(time >= self.moment(0.8)) <= 0.8)

    @stored
    def newest(self) -> float:
        """The latest time of any event or link, or -inf."""
        times = [log.time for log in (self.events, self.links) if log is not None and log.time is not None]
        return max((float(np.fmax.reduce(time, initial=-np.inf)) for time in times), default=-np.inf)

    @stored
    def clock(self) -> Clock:
        """What gives a time its age."""
        return Clock.of(np.zeros(0) if self.events.time is None else self._pair_times(np.fmax))

    def moment(self, share: float) -> float:
        """The time before which about `share` of the events lie, and at least one, unless all times are the same."""
        time = np.asarray(self.events.time)
        time = time[~np.isnan(time)]
        second = time.min(where=time > time.min(), initial=time.max())
        return float(max(np.quantile(time, share, method="higher", overwrite_input=True), second))

    # Ratings

    @property
    def rated(self) -> "Dataset":
        """The ratings alone, with all ids and links."""
        return self if self._without_interactions is None else self._without_interactions

    @once
    def _without_interactions(self) -> "Dataset | None":
        if (is_rating := self.events.kind < GOAL).all():
            return None  # a data set that held itself would stay in memory until Python looks for cycles
        whole = None if self.whole is None else self.whole.rated
        return dataclasses.replace(self, events=take(self.events, is_rating), whole=whole)

    @stored
    def has_ratings(self) -> bool:
        """Whether any pair has a rating."""
        return len(self.rated) > 0

    @stored
    def rated_items(self) -> Annotated[np.ndarray, "items"]:
        """Whether each item has a rating."""
        return self.rated.item_counts > 0

    @stored
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating: as declared, or else as seen. Without either, 0 and 1."""
        if self.declared_scale or not self.has_ratings:
            return self.declared_scale or (0.0, 1.0)
        return float(self.rated.rating.min()), float(self.rated.rating.max())

    @property
    def fixed_scale(self) -> tuple[float, float] | None:
        """The `declared_scale` of data that is made from this, so that its ratings mean the same."""
        return self.scale if self.has_ratings else self.declared_scale

    @property
    def liked_from(self) -> float:
        """The lowest rating that counts as liking: 70% of the way up the scale, so 4 of 1 to 5."""
        low, high = self.scale
        return low + (0.7 - 1e-9) * (high - low)

    @stored
    def mean_rating(self) -> float:
        """The ratings' mean, or 0 without any."""
        return float(self.rated.rating.mean()) if self.has_ratings else 0.0

    @stored
    def spread(self) -> float:
        """The ratings' standard deviation, or 1 if they are all equal."""
        return (self.has_ratings and float(self.rated.rating.std())) or 1.0

    @once
    def user_means(self) -> np.ndarray:
        """Each user's mean rating, or the global mean for a user without ratings."""
        rated = self.rated
        totals = np.bincount(rated.user, rated.rating, len(self.users))
        return np.where(rated.user_counts > 0, totals / np.maximum(rated.user_counts, 1), self.mean_rating)

    # Links

    @stored
    def graphs(self) -> Graphs:
        """The links as matrices."""
        return graphs_of(self.links, len(self.users))

    @property
    def graph(self) -> sp.csr_array:
        """`trust`, or a graph without links if there is none."""
        return self.graphs.trustees

    @property
    def trust(self) -> sp.csr_array | None:
        only_blocks = self.graphs.has_blocks and not self.graph.nnz
        return None if self.links is None or only_blocks else self.graph

    @property
    def trusters(self) -> sp.csr_array:
        """`graph` transposed: a row holds those who trust that user."""
        return self.graphs.trusters

    @property
    def distrust(self) -> sp.csr_array:
        """[users, users] the sizes of the negative weights."""
        return self.graphs.distrusted

    @once
    def active_users(self) -> np.ndarray:
        """Whether each user has an item or is at either end of a link."""
        return self.user_counts + np.diff(self.graph.indptr) + np.diff(self.trusters.indptr) > 0

    @stored
    def most_trusted(self) -> Annotated[np.ndarray, "_ -> users"]:
        """The users who have a link or share an item, by their number of trusters and then of such items."""
        trusters, items = np.diff(self.trusters.indptr), np.diff(self.items_of.starts)
        order = np.lexsort((-items, -trusters)).astype(np.int32)
        return order[(trusters + items + np.diff(self.graph.indptr))[order] > 0]

    # Parts

    def per_event(self, values: np.ndarray, default: Any) -> np.ndarray:
        """One of `values` for each pair, spread over the pair's events. Those of no pair get `default`."""
        of_tally = np.full(len(self._counts), default, values.dtype)
        of_tally[self._counts] = values
        return of_tally[np.cumsum(self.events.opens_pair, dtype=np.int32) - 1]

    def select(self, keep: np.ndarray) -> "Dataset":
        """The pairs where the mask `keep` is true, with all ids, links, blank ratings and disliked pairs."""
        return self.with_events(self.per_event(keep, True))

    def with_events(self, keep: np.ndarray) -> "Dataset":
        """The events where the mask `keep` is true, with all ids and links."""
        return dataclasses.replace(self, events=take(self.events, keep))

    def before(self, moment: float) -> "Dataset":
        """The events and links from before a time, with all ids. Those without a time stay."""
        events, links = (
            log if log is None or log.time is None else take(log, ~(log.time >= moment))  # type: ignore[type-var]
            for log in (self.events, self.links)
        )
        return dataclasses.replace(self, events=events, links=links)  # type: ignore[arg-type]

    def without_times(self) -> "Dataset":
        """The same pairs and links, as if nothing had a time. Of repeats, the newest still counts."""
        links = self.links
        if links is not None and links.time is not None:
            links = dataclasses.replace(links, time=None)
        return dataclasses.replace(self, events=dataclasses.replace(self.events, time=None), links=links)

    def with_trust(self, trust: sp.csr_array | None) -> "Dataset":
        """The same events with another graph, or with none."""
        entries = None if trust is None else trust.tocoo()
        links = None if entries is None else Links.of(entries.row, entries.col, entries.data)
        return dataclasses.replace(self, links=links)

    def with_only(self, users: np.ndarray, items: np.ndarray) -> "Dataset":
        """The users and items where the masks are true. All of the others' rows go, and the rest close up."""
        user_rows, item_rows = (np.cumsum(mask, dtype=np.int32) - 1 for mask in (users, items))
        events = take(self.events, users[self.events.user] & items[self.events.item])
        if links := self.links:
            links = take(links, users[links.truster] & users[links.trustee])
            links = dataclasses.replace(links, truster=user_rows[links.truster], trustee=user_rows[links.trustee])
        return dataclasses.replace(
            self,
            users=Ids(self.users.names.filter(users)),
            items=Ids(self.items.names.filter(items)),
            events=dataclasses.replace(events, user=user_rows[events.user], item=item_rows[events.item]),
            links=links,
            user_attributes=self.user_attributes and self.user_attributes.take(np.flatnonzero(users)),
            item_attributes=self.item_attributes and self.item_attributes.take(np.flatnonzero(items)),
            whole=None,
        )

    @property
    def known_items(self) -> np.ndarray:
        """Whether each item has any event or a row in the catalogue."""
        known = np.bincount(self.events.item, minlength=len(self.items)) > 0
        return known if self.item_attributes is None else known | self.item_attributes.listed

    def rows_in(self, other: "Dataset") -> tuple[np.ndarray, np.ndarray]:
        """Each pair's user and item as rows of `other`, or `UNKNOWN`."""
        return self.users.rows_in(other.users)[self.user], self.items.rows_in(other.items)[self.item]

    def also_in(self, other: "Dataset") -> np.ndarray:
        """Whether `other` has each pair too."""
        return holds(pair_matrix(*other.rows_in(self), self.shape), self.item, self.user)

    def without(self, other: "Dataset") -> "Dataset":
        """This data less the pairs of `other`. Interests and dislikes stay where `other` has the pair as a like."""
        liked = holds(pair_matrix(*other.select(other.liked).rows_in(self), self.shape), self.item, self.user)
        led_to_it = self.per_event(liked, False) & (meanings_of(self.kinds)[self.events.kind] > GOAL)
        return self.with_events(self.per_event(~self.also_in(other), True) | led_to_it)

    # Profiles

    @stored
    def event_starts(self) -> Annotated[np.ndarray, "users+1 -> events+1"]:
        """Where each user's events begin."""
        return np.append(0, np.cumsum(np.bincount(self.events.user, minlength=len(self.users))))

    def of_users(self, rows: np.ndarray) -> "Dataset":
        """The events and attributes of some users, who become positions in `rows`."""
        entries, counts = entries_of_rows(self.event_starts, rows)
        events = take(self.events, entries)
        events = dataclasses.replace(events, user=np.arange(len(rows), dtype=np.int32).repeat(counts))
        attributes = self.user_attributes and self.user_attributes.take(rows)
        options: dict[str, Any] = {"kinds": self.kinds, "repeats": self.repeats, "user_attributes": attributes}
        return Dataset(Ids(pa.nulls(len(rows))), self.items, events, None, self.fixed_scale, **options)

    def profiles(self, rows: np.ndarray) -> Profiles:
        """The activity of some users, in a time that does not depend on the data's size."""
        return Profiles(rows, self.of_users(rows), self.graphs.of_users(rows))
