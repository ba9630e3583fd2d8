"""Ratings, interactions, links, pairs and id lists from users' files and tables."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data import columns, values
from trustjax.data.dataset import Dataset
from trustjax.data.events import Events, Links
from trustjax.data.ids import Ids, as_text
from trustjax.data.tables import Source, Table, is_path, read_table
from trustjax.errors import EmptyError, require

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a file cannot say for itself. The command line has a flag of the same name for each.

    Attributes:
        ratings_columns: The user, item, rating and optional time columns, as names or numbers from 1.
        interactions_columns: The user, item, optional count and optional time columns. "" skips one.
        trust_columns: The truster, trustee, optional weight and optional time columns, of trust and of distrust.
        pairs_columns: The user and item columns of a file of pairs.
        scale: The lowest and highest possible rating.
        unrated: Values that mean "met but not rated", such as 0.
        undirected: Whether each link also holds in reverse.
        encoding: The encoding of text files.
        time_format: A `strptime` format, for times that could be read in two ways.
    """

    ratings_columns: Sequence[str | int] = ()
    interactions_columns: Sequence[str | int] = ()
    trust_columns: Sequence[str | int] = ()
    pairs_columns: Sequence[str | int] = ()
    scale: tuple[float, float] | None = None
    unrated: Sequence[str | float] = ()
    undirected: bool = False
    encoding: str = "utf-8"
    time_format: str | None = None


DEFAULT_OPTIONS = ReadOptions()


class Entries(NamedTuple):
    """Rows of events or links as they were read. `value` is a rating or a weight, and NaN if missing.

    `count` is positive for an interaction, and otherwise 0.
    """

    first: pa.Array
    second: pa.Array
    value: np.ndarray
    time: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    count: np.ndarray | float = 0.0  # type: ignore[assignment]


class Outside(NamedTuple):
    """Another program's output. `kind` says what `value` holds: a `rank`, a `score` or a `prediction`."""

    kind: str
    user: pa.Array
    item: pa.Array
    value: np.ndarray
    fold: np.ndarray | None
    source: str


def load_data(
    ratings: Source | None = None,
    trust: Source | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    interactions: Source | None = None,
    distrust: Source | None = None,
) -> Dataset:
    """Reads ratings, an event log of `interactions`, or both, and any links of trust and distrust.

    Each is a path, a DataFrame, an Arrow table, a mapping of columns, a sequence of rows, or a SciPy matrix whose row
    and column numbers are the ids.
    """
    require(ratings is not None or interactions is not None, "give ratings or interactions")
    sources = {"ratings": ratings, "interactions": interactions}
    name = " and ".join(
        os.fspath(each) if is_path(each) else kind for kind, each in sources.items() if each is not None
    )
    links = None if trust is None and distrust is None else read_links(trust, options, distrust=distrust)
    data = assemble(read_events(ratings, interactions, options), links, name, options)
    if ratings is not None:
        require(data.has_ratings, f"{name} has no ratings: every row is blank or unrated")
        # A declared scale vouches for equal ratings, unless the links hold what look like the ratings.
        vouched = options.scale and not (links and len(np.unique(np.abs(links.value))) > 1)
        require(
            vouched or np.ptp(data.rated.rating) > 0,
            f"{name}: all ratings equal {data.rated.rating[0]:g}; give clicks or purchases with --interactions, "
            "or are the ratings and trust files swapped?",
        )
    require(len(data), f"{name} has no interactions: every count is 0")
    for kind, source, graph in (("trust", trust, data.graph), ("distrust", distrust, data.distrust)):
        if source is not None:
            linked = np.diff(graph.indptr) + np.bincount(graph.indices, minlength=len(data.users))
            require(graph.nnz, f"the {kind} file has no usable link: each is self-trust, distrust or blank")
            require(linked[data.user].any(), f"the {kind} file shares no user with {name}; do both write ids alike?")
    return data


def load_test(
    ratings: Source | None = None, options: ReadOptions = DEFAULT_OPTIONS, *, interactions: Source | None = None
) -> Dataset:
    """Reads held-out ratings or interactions. Unlike training ratings, these may all be equal."""
    require(ratings is not None or interactions is not None, "give ratings or interactions")
    name = "test interactions" if ratings is None else "test ratings"
    data = assemble(read_events(ratings, interactions, options), None, name, options)
    require(len(data), "the test file has nothing to test: every row is blank, unrated or has a count of 0")
    return data


def read_events(
    ratings: Source | None, interactions: Source | None, options: ReadOptions, *, allow_empty: bool = False
) -> Entries:
    """The rows of ratings and of an event log, checked. Either may be None."""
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
    """The rows of trust and of distrust, checked. Either may be None. Links without a weight have `full_trust`."""
    positive = _read(functools.partial(_read_links, "trust", full_trust), trust, options, allow_empty)
    strongest = np.nanmax(positive.value, initial=full_trust)
    negative = _read(functools.partial(_read_links, "distrust", strongest), distrust, options, allow_empty)
    return _joined(positive, negative._replace(value=-np.abs(negative.value)))


def _read(
    reader: Callable[[Source, ReadOptions], Entries], source: Source | None, options: ReadOptions, allow_empty: bool
) -> Entries:
    with contextlib.suppress(EmptyError if allow_empty else ()):  # type: ignore[arg-type]
        if source is not None:
            return reader(source, options)
    return Entries(as_text([]), as_text([]), np.zeros(0))


def _joined(one: Entries, other: Entries) -> Entries:
    notes, parts = one.notes + other.notes, (one, other)
    if not len(one.value) or not len(other.value):
        return (one if len(one.value) else other)._replace(notes=notes)

    def column(name: str) -> np.ndarray:
        return np.concatenate([np.full(len(part.value), getattr(part, name), float) for part in parts])

    first, second = (pa.concat_arrays([one[at], other[at]]) for at in (0, 1))
    time = None if one.time is None and other.time is None else column("time")
    return Entries(first, second, column("value"), time, notes, column("count"))


def read_ratings(source: Source, options: ReadOptions) -> Entries:
    """The rows of a ratings source, checked."""
    table = read_table(source, columns.RATINGS, "ratings", flagged=options.ratings_columns, encoding=options.encoding)
    marks = as_text(options.unrated)
    cells = table.cells["rating"]
    rating = values.parse_numbers(pc.if_else(pc.is_in(cells, marks), "", cells), "rating", table.error)
    rating[np.isin(rating, [float(mark.replace(",", ".")) for mark in marks.to_pylist() if values.is_number(mark)])] = (
        np.nan
    )
    if options.scale is not None:
        require(len(options.scale) == 2 and options.scale[0] < options.scale[1], "--scale takes LOWEST,HIGHEST")
        low, high = options.scale
        table.check(
            (rating < low) | (rating > high), "rating", f"the rating {{}} is outside the scale {low:g} to {high:g}"
        )
    return _entries(table, "user", "item", rating, options)


def read_interactions(source: Source, options: ReadOptions) -> Entries:
    """The rows of an event log, checked. A row without a count has 1, and one with a count of 0 is left out."""
    flagged = options.interactions_columns
    table = read_table(source, columns.INTERACTIONS, "interactions", flagged=flagged, encoding=options.encoding)
    count = np.ones(len(table.lines))
    if "count" in table.cells:
        count = np.nan_to_num(values.parse_numbers(table.cells["count"], "count", table.error), nan=1)
        table.check(count < 0, "count", "the count {} is negative")
    first, second, value, time, notes, _ = _entries(table, "user", "item", np.full(len(count), np.nan), options)
    kept = count > 0
    notes += (*_left_out({"rows with a count of 0": int((~kept).sum())}),)
    time = None if time is None else time[kept]
    return Entries(first.filter(kept), second.filter(kept), value[kept], time, notes, count[kept])


def _read_links(label: str, unweighted: float, source: Source, options: ReadOptions) -> Entries:
    table = read_table(source, columns.TRUST, label, flagged=options.trust_columns, encoding=options.encoding)
    weight = np.full(len(table.lines), unweighted)
    if "weight" in table.cells:
        weight = values.parse_numbers(table.cells["weight"], "weight", table.error)
    return _entries(table, "truster", "trustee", weight, options)


def _entries(table: Table, first: str, second: str, value: np.ndarray, options: ReadOptions) -> Entries:
    last = table.cells[first][-1].as_py()
    if table.from_text and _TOTAL.fullmatch(last) and pc.sum(pc.equal(table.cells[first], last)).as_py() == 1:
        raise table.error(-1, f"{last!r} looks like a total row; remove it")
    time = values.parse_times(table.cells["time"], options.time_format, table.error) if "time" in table.cells else None
    return Entries(table.ids(first), table.ids(second), value, time, (table.description,))


def read_pairs(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    known: Container[str] = (),
    known_items: Container[str] = (),
    *,
    allow_empty: bool = False,
) -> tuple[pa.Array, pa.Array]:
    """The users and items of a source of pairs, in its order."""
    try:
        table = read_table(
            source, columns.PAIRS, "pairs", flagged=options.pairs_columns, encoding=options.encoding, known=known
        )
    except EmptyError:
        if allow_empty:
            return as_text([]), as_text([])
        raise
    return table.ids("user"), table.ids("item")


def read_predictions(source: Source) -> Dataset:
    """Another program's predictions, as if they were ratings. Each pair may stand once."""
    table = read_table(source, columns.PREDICTIONS, "predictions")
    predicted = values.parse_numbers(table.cells["prediction"], "prediction", table.error)
    data = assemble(Entries(table.ids("user"), table.ids("item"), predicted), None, table.source)
    require(len(data), f"{table.source} holds no prediction")
    require(data.seen.nnz == len(predicted), f"{table.source} predicts some pair more than once")
    return data


def read_outside(source: Source) -> Outside:
    """Another program's lists or predictions. Ranks count before predictions, and those before scores."""
    table = read_table(source, columns.OUTSIDE, "predictions")
    kind = next(kind for kind in ("rank", "prediction", "score") if kind in table.cells)
    numbers = {
        role: values.parse_numbers(table.cells[role], role, table.error) for role in table.cells.keys() & {kind, "fold"}
    }
    for role in numbers.keys() & {"rank", "fold"}:
        table.check(numbers[role] % 1 != 0, role, f"the {role} {{}} is not a whole number")
    fold = numbers["fold"].astype(int) if "fold" in numbers else None
    return Outside(kind, table.ids("user"), table.ids("item"), numbers[kind], fold, table.source)


def read_ids(source: Source, kind: columns.Kind, options: ReadOptions, known: Container[str]) -> pa.Array:
    """A file with one id a line."""
    (role,) = kind.roles
    return read_table(source, kind, role, encoding=options.encoding, known=known).ids(role)


def assemble(rows: Entries, links: Entries | None, name: str, options: ReadOptions = DEFAULT_OPTIONS) -> Dataset:
    """Numbers the ids, and notes the rows that will not count."""
    users = Ids.collect(rows.first, *(links[:2] if links else ()))
    items = Ids.collect(rows.second)
    events = Events.of(users.find(rows.first), items.find(rows.second), rows.value, rows.count, rows.time)
    scale = options.scale and (float(options.scale[0]), float(options.scale[1]))
    data = Dataset(users, items, events, None, scale, name=name)
    rated, logged = data.rated, np.count_nonzero(events.count)
    pairs = rated.seen.nnz
    left_out = {"repeated ratings": len(rated.events.user) - pairs, "unrated rows": pairs - len(rated)}
    notes = [*rows.notes, *_left_out(left_out)]
    if repeats := logged and logged - np.count_nonzero(data.count):
        notes.append(f"added up {repeats:,} repeated interactions")
    if links:
        full_trust = float(np.nan_to_num(links.value)[np.asarray(pc.not_equal(*links[:2]))].max(initial=0)) or 1.0
        numbered = number_links(links, users, full_trust, options.undirected)
        data = dataclasses.replace(data, links=numbered, full_trust=full_trust)
        newest, ways = numbered.merged().weight, 1 + options.undirected
        left_out = {
            "repeated links": (len(numbered.weight) - len(newest)) // ways,
            "self-trust links": len(links.value) - len(numbered.weight) // ways,
            "links with a zero or blank weight": int((newest == 0).sum()) // ways,
            "links of distrust, which no model uses": int((newest < 0).sum()) // ways,
        }
        notes += [*links.notes, *_left_out(left_out)]
    return dataclasses.replace(data, notes=tuple(notes))


def number_links(links: Entries, users: Ids, full_trust: float, undirected: bool) -> Links:
    """Links between rows of `users`, with `full_trust` as weight 1. A blank weight is 0."""
    weight = np.nan_to_num(links.value) / full_trust
    weight = np.sign(weight) * np.clip(np.abs(weight), 1e-12, 1)
    return Links.of(users.find(links.first), users.find(links.second), weight, links.time, undirected=undirected)


def _left_out(counts: dict[str, int]) -> list[str]:
    return [f"left out {count:,} {what}" for what, count in counts.items() if count]
