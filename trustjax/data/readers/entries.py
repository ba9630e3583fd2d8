"""Rows of ratings, interactions and links, checked, with their ids still text."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import Ids, as_text
from trustjax.data.readers import lists, scales, times, values
from trustjax.data.readers.cells import Source
from trustjax.data.readers.names import COUNT, INTERACTIONS, RATINGS, TRUST, plain
from trustjax.data.readers.options import ReadOptions
from trustjax.data.readers.tables import Table, read_table
from trustjax.errors import EmptyError, require


class Entries(NamedTuple):
    """Rows of events or links as they were read.

    Attributes:
        first, second: Users and items, or trusters and trustees. They may be dictionary-encoded.
        value: A rating or a weight, or NaN.
        time: Seconds or periods, with NaN for missing ones, or None.
        notes: What was read and left out.
        count: Positive for an interaction, and otherwise 0.
        is_guessed: Whether only its place says what `value` is.
    """

    first: pa.Array
    second: pa.Array
    value: np.ndarray
    time: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    count: np.ndarray | float = 0.0  # type: ignore[assignment]
    is_guessed: bool = False


def read_events(
    ratings: Source | None, interactions: Source | None, options: ReadOptions, *, allow_empty: bool = False
) -> Entries:
    """The rows of ratings and of an event log. Either may be None."""
    return _joined(
        _read(read_ratings, ratings, options, allow_empty), _read(read_interactions, interactions, options, allow_empty)
    )


def read_links(
    trust: Source | None,
    options: ReadOptions,
    full_trust: float = 1.0,
    *,
    distrust: Source | None = None,
    allow_empty: bool = False,
) -> Entries:
    """The rows of trust and of distrust. Either may be None. Links without a weight have `full_trust`."""
    positive = _read(functools.partial(_read_links, "trust", full_trust), trust, options, allow_empty)
    strongest = np.nanmax(positive.value, initial=full_trust)
    negative = _read(functools.partial(_read_links, "distrust", strongest), distrust, options, allow_empty)
    return _joined(positive, negative._replace(value=-np.abs(negative.value)))


def read_ratings(source: Source, options: ReadOptions) -> Entries:
    """The rows of a ratings source. A blank or unrated one has NaN."""
    table = read_table(source, RATINGS, "ratings", options)
    if len(marks := as_text(options.unrated)):
        cells = table.cells["rating"]
        table = dataclasses.replace(
            table, cells=table.cells | {"rating": pc.if_else(pc.is_in(cells, marks), "", cells)}
        )
    rating = table.numbers("rating")
    rating[np.isin(rating, [values.number(mark) for mark in marks.to_pylist() if values.is_number(mark)])] = np.nan
    entries = _entries(table, rating, options)
    if options.scale is None:
        _check_are_ratings(table, rating, is_flagged=bool(options.ratings_columns))
    else:
        require(len(options.scale) == 2 and options.scale[0] < options.scale[1], "--scale takes LOWEST,HIGHEST")
        low, high = options.scale
        outside = (rating < low) | (rating > high)
        table.check(outside, "rating", f"the rating {{}} is outside the scale {low:g} to {high:g}")
    return entries


def read_interactions(source: Source, options: ReadOptions) -> Entries:
    """The rows of an event log. A row without a count has 1, and one with a count of 0 is left out."""
    table = read_table(source, INTERACTIONS, "interactions", options)
    count = np.nan_to_num(table.numbers("count"), nan=1) if "count" in table.cells else np.ones(len(table.lines))
    table.check(count < 0, "count", "the count {} is negative; remove such rows, or leave the column out")
    if not (kept := count > 0).all():
        cells = {role: column.filter(kept) for role, column in table.cells.items()}
        notes = (*table.notes, *left_out({"rows with a count of 0": int((~kept).sum())}))
        table, count = dataclasses.replace(table, cells=cells, lines=table.lines[kept], notes=notes), count[kept]
    return _entries(table, np.full(len(count), np.nan), options)._replace(count=count)


def left_out(counts: dict[str, int]) -> list[str]:
    """A note for each kind of row that will not count."""
    return [f"left out {count:,} {what}" for what, count in counts.items() if count]


def _check_are_ratings(table: Table, rating: np.ndarray, *, is_flagged: bool) -> None:
    stray = scales.strays(rating)
    usual = rating[~stray & ~np.isnan(rating)]
    if not len(usual):
        return
    name = table.names.get("rating", "")
    problem = (
        f"{table.source}: the ratings{name and f' in {name!r}'}, from {usual.min():g} to {usual.max():g}, look like"
    )
    advice = "give such data with --interactions, or declare --scale"
    require(not times.is_calendar(usual[:1]), f"{problem} times; name the columns with --ratings_columns, {advice}")
    require(not scales.are_counts(usual) and (is_flagged or plain(name) not in COUNT), f"{problem} counts; {advice}")
    table.check(
        stray,
        "rating",
        f"the rating {{}} lies far from the others, which run from {usual.min():g} to {usual.max():g}; correct it, "
        "mark it with --unrated, declare --scale, or give counts with --interactions",
    )


def _read_links(label: str, unweighted: float, source: Source, options: ReadOptions) -> Entries:
    table = read_table(source, TRUST, label, options)
    weight = table.numbers("weight") if "weight" in table.cells else np.full(len(table.lines), unweighted)
    is_guessed = "weight" in table.cells and not (table.names or options.trust_columns)
    return _entries(table, weight, options)._replace(is_guessed=is_guessed)


def _entries(table: Table, value: np.ndarray, options: ReadOptions) -> Entries:
    kind, role = table.kind, table.kind.id_roles[1]
    first, second = map(table.ids, kind.id_roles)
    may_list = kind is not RATINGS and not options.columns(kind.flag)
    if may_list and (cell := lists.hidden_list(first, second, are_users=kind is TRUST)):
        plural = "friends" if kind is TRUST else "items"
        problem = f"{{}} lists several ids, as in a line for each user; head the column `{plural}`, or name it with "
        table.check(pc.equal(table.cells[role], cell), role, f"{problem}{kind.flag} if that is one id")
    time = times.parse_times(table.cells["time"], options.time_format, table.error) if "time" in table.cells else None
    return Entries(first, second, value, time, table.notes)


def _read(
    reader: Callable[[Source, ReadOptions], Entries], source: Source | None, options: ReadOptions, allow_empty: bool
) -> Entries:
    try:
        if source is not None:
            return reader(source, options)
    except EmptyError:
        if not allow_empty:
            raise
    return Entries(as_text([]), as_text([]), np.zeros(0))


def _joined(one: Entries, other: Entries) -> Entries:
    notes = one.notes + other.notes
    if not len(one.value) or not len(other.value):
        return (one if len(one.value) else other)._replace(notes=notes)
    times.check_same_clock(one.time, other.time)

    def ids(at: int) -> pa.Array:
        both = Ids.collect(one[at], other[at])
        return pa.DictionaryArray.from_arrays(np.concatenate([both.find(one[at]), both.find(other[at])]), both.names)

    def numbers(name: str) -> np.ndarray:
        return np.concatenate([np.full(len(part.value), getattr(part, name), float) for part in (one, other)])

    time = None if one.time is None and other.time is None else numbers("time")
    return Entries(ids(0), ids(1), numbers("value"), time, notes, numbers("count"))
