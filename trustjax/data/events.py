"""Events and links as they were recorded. Repeats are kept, so that data can be cut at a time before it is merged."""

import dataclasses
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from trustjax.data.arrays import pair_keys


class Pairs(NamedTuple):
    """One entry for each user and item that have events: the newest rating, the summed count, and two times."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    time: np.ndarray | None
    first_time: np.ndarray | None


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """What users did with items, sorted by user, item and time.

    A rating has a count of 0, and is NaN if it was left blank. An interaction has a positive count and no rating.
    A missing time is NaN, and counts as older than any other.
    """

    user: Annotated[np.ndarray, "events -> users"]
    item: Annotated[np.ndarray, "events -> items"]
    rating: Annotated[np.ndarray, "events", "may be NaN"]
    count: Annotated[np.ndarray, "events"]
    time: Annotated[np.ndarray, "events", "may be NaN"] | None = None

    @classmethod
    def of(cls, user: Any, item: Any, rating: Any = np.nan, count: Any = 0, time: Any = None) -> "Events":
        """Events from rows in any order. Of a pair's rows with the same time, the later one is the newer."""
        rating, count = np.full(len(user), rating, np.float64), np.full(len(user), count, np.float32)
        events = cls(_rows(user), _rows(item), rating, count, time)
        return take(events, _order(events.user, events.item, time))

    def merged(self) -> tuple[Pairs, np.ndarray | slice]:
        """The pairs, and each event's position among them. A pair with only a blank rating has none, and gets -1.

        If each event is a pair, the two share their columns, and the positions are a slice.
        """
        is_first = np.diff(pair_keys(self.user, self.item), prepend=-1) != 0
        rating, count = self.rating, self.count
        last = first = None if self.time is None else _or_oldest(self.time)
        if is_first.all() and _counts(rating, count).all():
            return Pairs(self.user, self.item, rating, count, last, first), slice(len(count))
        starts = np.flatnonzero(is_first)
        newest = np.maximum.reduceat(np.where(count == 0, np.arange(len(count)), -1), starts)
        rating, count = np.where(newest >= 0, rating[newest], np.nan), np.add.reduceat(count, starts)
        if last is not None:
            last, first = np.maximum.reduceat(last, starts), last[starts]
        kept = _counts(rating, count)
        columns = self.user[starts], self.item[starts], rating, count, last, first
        pairs = Pairs(*(column if column is None else column[kept] for column in columns))  # type: ignore[arg-type]
        return pairs, np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[np.cumsum(is_first) - 1]


@dataclasses.dataclass(frozen=True, eq=False)
class Links:
    """Who said what about whom, sorted by truster, trustee and time.

    A weight is from -1 to 1. A negative one is distrust, and 0 withdraws an earlier link.
    """

    truster: Annotated[np.ndarray, "links -> users"]
    trustee: Annotated[np.ndarray, "links -> users"]
    weight: Annotated[np.ndarray, "links"]
    time: Annotated[np.ndarray, "links", "may be NaN"] | None = None

    @classmethod
    def of(cls, truster: Any, trustee: Any, weight: Any = 1, time: Any = None, *, undirected: bool = False) -> "Links":
        """Links from rows in any order, less self-trust. An `undirected` link is stored both ways."""
        links = cls(_rows(truster), _rows(trustee), np.full(len(truster), weight, np.float32), time)
        if undirected:
            ends = np.column_stack([links.truster, links.trustee])
            twice = take(links, np.repeat(np.arange(len(ends)), 2))
            links = dataclasses.replace(twice, truster=ends.ravel(), trustee=ends[:, ::-1].ravel())
        order = _order(links.truster, links.trustee, links.time)
        return take(links, order[(links.truster != links.trustee)[order]])

    def merged(self) -> "Links":
        """The newest row of each pair."""
        newest = take(self, np.diff(pair_keys(self.truster, self.trustee), append=-1) != 0)
        return newest if newest.time is None else dataclasses.replace(newest, time=_or_oldest(newest.time))


Log = TypeVar("Log", Events, Links)


def take(log: Log, rows: np.ndarray) -> Log:
    """Some rows, by mask or by position. A mask that keeps all makes no copy."""
    if rows.dtype == bool and rows.all():
        return log
    return type(log)(*(column if column is None else column[rows] for column in vars(log).values()))  # type: ignore[arg-type]


def joined(old: Log, new: Log) -> Log:
    """The rows of both. Where only one has times, the other's are missing."""
    columns = {name: np.concatenate([rows, vars(new)[name]]) for name, rows in vars(old).items() if name != "time"}
    if old.time is not None or new.time is not None:
        times = [np.full(size(log), np.nan) if log.time is None else log.time for log in (old, new)]
        columns["time"] = np.concatenate(times)
    return type(old).of(**columns)  # type: ignore[arg-type]


def size(log: Log) -> int:
    """The number of rows."""
    return len(next(iter(vars(log).values())))


def _counts(rating: np.ndarray, count: np.ndarray) -> np.ndarray:
    return ~np.isnan(rating) | (count > 0)


def _rows(values: Any) -> np.ndarray:
    return np.asarray(values, np.int32)


def _order(rows: np.ndarray, columns: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    keys = pair_keys(rows, columns)
    order = np.argsort(keys, kind="stable")
    if time is None or np.diff(keys[order]).all():  # times matter only among repeats
        return order
    return np.lexsort((np.nan_to_num(time, nan=-np.inf), keys))


def _or_oldest(time: np.ndarray) -> np.ndarray:
    missing = np.isnan(time)
    return np.where(missing, 0 if missing.all() else np.nanmin(time), time) if missing.any() else time
