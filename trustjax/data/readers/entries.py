"""Rows of ratings, interactions and links, checked, with their ids still text."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trustjax.data.ids import Ids, as_text
from trustjax.data.readers import layouts, scales, times
from trustjax.data.readers.cells import Reading, Source
from trustjax.data.readers.columns import marks_distrust
from trustjax.data.readers.gathering import read_table
from trustjax.data.readers.kinds import PLAIN, RATING, read_kinds
from trustjax.data.readers.lists import refuse_hidden_lists
from trustjax.data.readers.names import INTERACTIONS, RATINGS, TRUST, Schema
from trustjax.data.readers.options import ReadOptions
from trustjax.data.readers.tables import Table
from trustjax.errors import EmptyError, require

_MANY_ROWS = 100_000


class Entries(NamedTuple):
    """Rows of events or links as they were read. A column that is constant takes no memory, and is read-only.

    Attributes:
        first, second: Users and items, or trusters and trustees, dictionary-encoded with just the ids in use.
        value: A rating or a weight, or NaN.
        time: Seconds or periods, with NaN for missing ones, or None.
        notes: What was read and left out.
        count: Positive for an interaction, and otherwise 0.
        is_guessed: Whether only its place says what `value` is.
        kinds: Each word of an event column that occurred or was given, in sorted order, and its meaning.
        kind: Each row's position in `kinds`. It is -1 without an event column, and -2 for a row of ratings.
    """

    first: pa.Array
    second: pa.Array
    value: np.ndarray
    time: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    count: np.ndarray | float = 0.0  # type: ignore[assignment]
    is_guessed: bool = False
    kinds: dict[str, str] = {}  # noqa: RUF012
    kind: np.ndarray | int = PLAIN


_NO_ENTRIES = Entries(as_text([]), as_text([]), np.zeros(0))


def read_events(
    ratings: Source | None,
    interactions: Source | None,
    options: ReadOptions,
    *,
    allow_empty: bool = False,
    known: Mapping[str, str] | None = None,
) -> Entries:
    """The rows of ratings and of an event log. Either may be None.

    For new activity and test files, `known` is the `kinds` that training settled, even if there were none.
    """
    rated = _read(read_ratings, ratings, options, allow_empty)
    read = functools.partial(read_interactions, known=known, ratings=len(rated.value))
    return _joined(rated, _read(read, interactions, options, allow_empty))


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
    if distrust is None:
        return positive
    strongest = np.nanmax(positive.value, initial=full_trust)
    negative = _read(functools.partial(_read_links, "distrust", strongest), distrust, options, allow_empty)
    return _joined(positive, negative._replace(value=-np.abs(negative.value)))


def read_ratings(source: Source, options: ReadOptions) -> Entries:
    """The rows of a ratings source. A blank or unrated one has NaN."""
    table = _read_pairs(source, "ratings", RATINGS, options)
    rating = table.numbers("rating", options.unrated)
    if options.scale is None:
        scales.check_are_ratings(table, rating)
    else:
        require(len(options.scale) == 2 and options.scale[0] < options.scale[1], "--scale takes LOWEST,HIGHEST")
        low, high = options.scale
        problem = f"the rating {{}} is outside the scale {low:g} to {high:g}"
        table.check((rating < low) | (rating > high), "rating", problem, "rows with a rating outside the scale")
    return _entries(table, rating, kind=RATING)


def read_interactions(
    source: Source, options: ReadOptions, known: Mapping[str, str] | None = None, ratings: int = 0
) -> Entries:
    """The rows of an event log, beside so many of `ratings`. A row without a count has 1."""
    table = _read_pairs(source, "interactions", INTERACTIONS, options, known)
    kinds = read_kinds(table, known, ratings)
    count: Any = 1.0
    if "count" in table.columns:
        count = np.nan_to_num(table.numbers("count"), copy=False, nan=1)
        # Only goals have a quantity in many logs: a view has 0, and a return has a negative one.
        np.abs(count, out=count, where=kinds.rows("dislike"))
        count[(count == 0) & kinds.rows("interest", "dislike")] = 1
        table.check(count < 0, "count", "the count {} is negative, as for a return", "rows with a negative count")
        table.leave_out(count == 0, "rows with a count of 0")
    entries = _entries(table, np.nan, count, kinds.kind)
    return entries._replace(notes=entries.notes + kinds.notes, kinds=kinds.meanings)


def left_out(counts: dict[str, int]) -> list[str]:
    """A note for each kind of row that will not count."""
    return [f"left out {count:,} {what}" for what, count in counts.items() if count]


def _read_links(file: str, unweighted: float, source: Source, options: ReadOptions) -> Entries:
    table = _read_pairs(source, file, TRUST, options)
    for role in (role for role in table.roles if role.startswith("remark") and file == "trust"):
        words = [table.name(role), *table.distinct(role)[0].to_pylist()]
        problem = f"column {table.roles[role] + 1} marks distrust; move those rows to --distrust"
        require(not any(map(marks_distrust, words)), f"{table.reading.label}: {problem}, or {table.reading.advice}")
    if "weight" not in table.columns:
        return _entries(table, unweighted)
    is_guessed, weight = not (table.cells.has_header or options.trust_columns), table.numbers("weight")
    if is_guessed and np.isnan(weight).all():  # a delimiter at the end of each line
        del table.roles["weight"]
        return _entries(table, unweighted)
    return _entries(table, weight)._replace(is_guessed=is_guessed)


def _read_pairs(
    source: Source, file: str, schema: Schema, options: ReadOptions, events: Mapping[str, str] | None = None
) -> Table:
    table = read_table(source, Reading.of(source, file, schema, options, events=events))
    layouts.refuse_line_of_counts(table)
    layouts.refuse_total(table)
    return table


def _entries(table: Table, value: Any, count: Any = 0.0, kind: Any = PLAIN) -> Entries:
    """The rows that are kept. `value`, `count` and `kind` are columns, or single numbers."""
    first, second = map(table.ids, table.reading.schema.id_roles)
    refuse_hidden_lists(table, first, second)
    time: Any = table.times()
    if not table.kept.all():
        first, second = kept_ids(first, table.kept), kept_ids(second, table.kept)
        value, time, count, kind = (each[table.kept] if np.ndim(each) else each for each in (value, time, count, kind))
    value = value if np.ndim(value) else np.broadcast_to(float(value), len(first))
    notes = table.summary(), *left_out(table.reading.left_out)
    return Entries(first, second, value, time, notes, count, kind=kind)


def kept_ids(ids: pa.DictionaryArray, kept: np.ndarray) -> pa.DictionaryArray:
    """Some rows of a column of ids, with just the ids that they use."""
    codes, is_used = ids.indices.to_numpy()[kept], np.zeros(len(ids.dictionary), bool)
    is_used[codes] = True
    return pa.DictionaryArray.from_arrays(
        (np.cumsum(is_used, dtype=np.int32) - 1)[codes], ids.dictionary.filter(is_used)
    )


def _read(
    reader: Callable[[Source, ReadOptions], Entries], source: Source | None, options: ReadOptions, allow_empty: bool
) -> Entries:
    try:
        entries = _NO_ENTRIES if source is None else reader(source, options)
    except EmptyError:
        if not allow_empty:
            raise
        return _NO_ENTRIES
    if len(entries.value) > _MANY_ROWS:
        pa.default_memory_pool().release_unused()
    return entries


def _joined(one: Entries, other: Entries) -> Entries:
    notes = one.notes + other.notes
    if not len(one.value) or not len(other.value):
        return (one if len(one.value) else other)._replace(notes=notes, kinds=other.kinds)
    times.check_same_clock(one.time, other.time)

    def ids(at: int) -> pa.Array:
        both = Ids.collect(one[at], other[at])
        return pa.DictionaryArray.from_arrays(np.concatenate([both.find(one[at]), both.find(other[at])]), both.names)

    def numbers(name: str) -> np.ndarray:
        columns = [(getattr(part, name), len(part.value)) for part in (one, other)]
        return np.concatenate([np.broadcast_to(np.nan if each is None else each, rows) for each, rows in columns])

    kind = PLAIN if np.all(one.kind == PLAIN) else numbers("kind").astype(np.int16)
    time = None if one.time is None and other.time is None else numbers("time")
    return Entries(ids(0), ids(1), numbers("value"), time, notes, numbers("count"), False, other.kinds, kind)
