"""Events and links as they were recorded. Repeats are kept, so that data can be cut at a time before it is merged."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

# What an event means. The first three are also kinds of event, and the words of an event column follow them.
RATING, UNRATED, GOAL, INTEREST, DISLIKE = range(5)
FIRST_WORD = 3
_MEANINGS = {"goal": GOAL, "interest": INTEREST, "dislike": DISLIKE, "ignore": UNRATED}


def meanings_of(kinds: Mapping[str, str]) -> np.ndarray:
    """What each kind of event means, given what the words of the event column do."""
    return np.array([RATING, UNRATED, GOAL, *(_MEANINGS[meaning] for meaning in kinds.values())], np.int8)


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """What the events of each user and item add up to.

    Attributes:
        rating: The newest rating, or NaN.
        count, goals: The summed counts of goals and interests together, and of goals. They are 0 if it is disliked.
        unrated: Whether the newest rating was left blank.
        disliked: Whether it has dislikes, and no more goals than those.
    """

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    count: np.ndarray
    goals: np.ndarray
    unrated: np.ndarray
    disliked: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """What users did with items, sorted by user, item and time.

    Only a `RATING` has a rating, and only an interaction a count. A missing time is NaN, and is older than any other.
    """

    user: Annotated[np.ndarray, "events -> users"]
    item: Annotated[np.ndarray, "events -> items"]
    kind: Annotated[np.ndarray, "events -> kinds"]
    rating: Annotated[np.ndarray, "events", "may be NaN"]
    count: Annotated[np.ndarray, "events"]
    time: Annotated[np.ndarray, "events", "may be NaN"] | None = None

    @classmethod
    def of(cls, user: Any, item: Any, kind: Any, rating: Any = np.nan, count: Any = 1, time: Any = None) -> "Events":
        """Events from rows in any order. Of a pair's rows with the same time, the later one is the newer."""
        size = len(user)
        kind = _column(kind, size, np.int16)
        count = _column(np.where(_distinct(kind) < GOAL, 0, _distinct(count)), size, np.float32)
        events = cls(_rows(user), _rows(item), kind, _column(rating, size, np.float64), count, time)
        return take(events, _order(events.user, events.item, time))

    @property
    def opens_pair(self) -> np.ndarray:
        """Whether each event is the first of its user and item."""
        return _opens(self.user, self.item)

    @property
    def is_sorted(self) -> bool:
        """Whether the rows are in order, as they are unless a file was tampered with."""
        return _is_sorted(self.user, self.item)

    def tally(self, meanings: np.ndarray) -> Pairs:
        """The pairs. Where no pair repeats, they share the events' columns."""
        meaning, opens = meanings[_distinct(self.kind)], self.opens_pair
        present, size = np.bincount(meaning, minlength=DISLIKE + 1) > 0, int(opens.sum())
        starts = None if size == len(opens) else np.flatnonzero(opens)

        def per_pair(reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
            return values if starts is None else reduce.reduceat(values, starts)

        def total(wanted: int) -> np.ndarray:
            if not present[wanted]:
                return constant(0, size, np.float32)
            return per_pair(np.add, self.count if present.sum() == 1 else self.count * (meaning == wanted))

        rating, unrated = constant(np.nan, size, np.float64), constant(False, size, bool)
        if present[RATING] or present[UNRATED]:
            newest = per_pair(np.maximum, np.where(meaning < GOAL, np.arange(len(opens), dtype=np.int32), -1))
            rating = self.rating if starts is None else np.where(newest < 0, np.nan, self.rating[newest])
            unrated = (newest >= 0) & np.isnan(rating)
        count = goals = total(GOAL)
        if present[INTEREST]:
            count = goals + total(INTEREST)
        disliked = constant(False, size, bool)
        if present[DISLIKE]:
            dislikes = total(DISLIKE)
            disliked = (dislikes > 0) & (dislikes >= goals)
            count, goals = count * ~disliked, goals * ~disliked
        user, item = (rows if starts is None else rows[starts] for rows in (self.user, self.item))
        return Pairs(user, item, rating, count, goals, unrated, disliked)

    def pair_times(self, meanings: np.ndarray, end: np.ufunc) -> np.ndarray | None:
        """With `np.fmax` or `np.fmin`, the time of each pair's last or first event other than a dislike."""
        if (time := self.time) is None:
            return None
        if (is_dislike := meanings[_distinct(self.kind)] == DISLIKE).any():
            time = np.where(is_dislike, np.nan, time)
        opens = self.opens_pair
        return _or_oldest(time if opens.all() else end.reduceat(time, np.flatnonzero(opens)))


@dataclasses.dataclass(frozen=True, eq=False)
class Links:
    """Who said what about whom, sorted by truster, trustee and time.

    A weight is from -1 to 1. A negative one is a block, and 0 withdraws an earlier link. A missing time is older than
    any other, but a block without a time is newer: block lists seldom have dates, and must not lose to a follow.
    """

    truster: Annotated[np.ndarray, "links -> users"]
    trustee: Annotated[np.ndarray, "links -> users"]
    weight: Annotated[np.ndarray, "links"]
    time: Annotated[np.ndarray, "links", "may be NaN"] | None = None

    @classmethod
    def of(cls, truster: Any, trustee: Any, weight: Any = 1, time: Any = None, *, undirected: bool = False) -> "Links":
        """Links from rows in any order, less self-trust. An `undirected` link is stored both ways."""
        links = cls(_rows(truster), _rows(trustee), _column(weight, len(truster), np.float32), time)
        if undirected:
            ends = np.column_stack([links.truster, links.trustee])
            twice = take(links, np.repeat(np.arange(len(ends)), 2))
            links = dataclasses.replace(twice, truster=ends.ravel(), trustee=ends[:, ::-1].ravel())
        moment = None if links.time is None else np.where(links.undated_blocks, np.inf, links.time)
        order = _order(links.truster, links.trustee, moment)
        return take(links, order[(links.truster != links.trustee)[order]])

    @property
    def undated_blocks(self) -> np.ndarray:
        """Whether each row is a block without a time."""
        return (self.weight < 0) & (self.time is None or np.isnan(self.time))

    @property
    def is_sorted(self) -> bool:
        """As for events."""
        return _is_sorted(self.truster, self.trustee)

    def merged(self) -> "Links":
        """The newest row of each pair."""
        newest = take(self, np.roll(_opens(self.truster, self.trustee), -1))
        return newest if newest.time is None else dataclasses.replace(newest, time=_or_oldest(newest.time))


def take[Columns: (Events, Links, Pairs)](log: Columns, rows: np.ndarray) -> Columns:
    """Some rows, by mask or by position. A mask that keeps all makes no copy."""
    size = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
    if rows.dtype == bool and size == len(rows):
        return log
    columns: list[Any] = []
    for column in vars(log).values():
        if column is not None:
            column = constant(column[0], size, column.dtype) if is_constant(column) else column[rows]
        columns.append(column)
    return type(log)(*columns)


def joined[Log: (Events, Links)](old: Log, new: Log) -> Log:
    """The events, or the links, of both. Where only one has times, the other's are missing."""
    columns = {name: np.concatenate([rows, vars(new)[name]]) for name, rows in vars(old).items() if name != "time"}
    if old.time is not None or new.time is not None:
        times = [np.full(size(log), np.nan) if log.time is None else log.time for log in (old, new)]
        columns["time"] = np.concatenate(times)
    return type(old).of(**columns)  # type: ignore


def size(log: Events | Links | Pairs) -> int:
    """The number of rows."""
    return len(next(iter(vars(log).values())))


def constant(value: Any, size: int, dtype: Any) -> np.ndarray:
    """A column that repeats one value, and takes no memory."""
    return np.ndarray(size, dtype, np.array(value, dtype).tobytes(), strides=(0,))


def is_constant(column: np.ndarray) -> bool:
    """Whether `constant` made a column."""
    return column.strides == (0,) and len(column) > 0


def _distinct(values: Any) -> np.ndarray:
    """A constant column as one value, which broadcasts."""
    values = np.atleast_1d(values)
    return values[:1] if is_constant(values) else values


def compacted(column: np.ndarray) -> np.ndarray:
    """The column, as a `constant` if it has one value. Rows of users and items stay, since compiled loops read them."""
    values = _distinct(column)
    is_one_value = len(values) and column.dtype != np.int32 and ((values == values[0]).all() or np.isnan(values).all())
    return constant(values[0], len(column), column.dtype) if is_one_value else column


def _column(values: Any, size: int, dtype: Any) -> np.ndarray:
    values = _distinct(values).astype(dtype, copy=False)
    return constant(values[0], size, dtype) if len(values) == 1 else compacted(values)


def _rows(values: Any) -> np.ndarray:
    return np.asarray(values, np.int32)


def _opens(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    opens = np.ones(len(rows), bool)
    opens[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    return opens


def _is_sorted(rows: np.ndarray, columns: np.ndarray) -> bool:
    return bool(((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] >= columns[:-1]))).all())


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable `argsort` of int32 keys. Sorting them with their positions attached is several times as fast."""
    packed = np.empty((len(keys), 2), "<i4")
    packed[:, 0], packed[:, 1] = np.arange(len(keys), dtype=np.int32), keys
    packed.view("<i8").sort(axis=0)
    return packed[:, 0].copy()


def _order(rows: np.ndarray, columns: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    order = stable_order(columns)
    order = order[stable_order(rows[order])]
    if time is not None:  # which matters only among repeats
        opens = _opens(rows[order], columns[order])
        places = np.flatnonzero(~(opens & np.roll(opens, -1)))
        moments = time[order[places]]
        by_time = np.argsort(np.where(np.isnan(moments), -np.inf, moments), kind="stable")
        order[places] = order[places[by_time[stable_order(np.cumsum(opens[places])[by_time])]]]
    return order


def _or_oldest(time: np.ndarray) -> np.ndarray:
    missing = np.isnan(time)
    return np.where(missing, 0 if missing.all() else np.nanmin(time), time) if missing.any() else time
