"""Ratings, links, pairs and id lists from users' files and tables."""

import dataclasses
import os
import re
from collections.abc import Container, Sequence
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
        trust_columns: The truster, trustee, optional weight and optional time columns. "" skips one.
        pairs_columns: The user and item columns of a file of pairs.
        scale: The lowest and highest possible rating.
        unrated: Values that mean "met but not rated", such as 0.
        undirected: Whether each link also holds in reverse.
        encoding: The encoding of text files.
        time_format: A `strptime` format, for times that could be read in two ways.
    """

    ratings_columns: Sequence[str | int] = ()
    trust_columns: Sequence[str | int] = ()
    pairs_columns: Sequence[str | int] = ()
    scale: tuple[float, float] | None = None
    unrated: Sequence[str | float] = ()
    undirected: bool = False
    encoding: str = "utf-8"
    time_format: str | None = None


DEFAULT_OPTIONS = ReadOptions()


class Entries(NamedTuple):
    """Rows of ratings or links as they were read. A missing value is NaN."""

    first: pa.Array
    second: pa.Array
    value: np.ndarray
    time: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def load_data(ratings: Source, trust: Source | None = None, options: ReadOptions = DEFAULT_OPTIONS) -> Dataset:
    """Reads ratings and, if given, trust links.

    Each is a path to delimited text or Parquet, a DataFrame, an Arrow table, a mapping of columns, a sequence of
    rows, or a SciPy matrix whose row and column numbers are the ids.
    """
    links = None if trust is None else read_links(trust, options)
    data = assemble(
        read_ratings(ratings, options), links, os.fspath(ratings) if is_path(ratings) else "ratings", options
    )
    require(len(data), f"{data.name} has no ratings: every row is blank or unrated")
    require(
        np.ptp(data.rating) > 0,
        f"{data.name}: all ratings equal {data.rating[0]:g}; are the ratings and trust files swapped?",
    )
    if data.trust is not None:
        require(data.trust.nnz, "the trust file has no usable link: each is self-trust, distrust or blank")
        linked = np.diff(data.trust.indptr) + np.bincount(data.trust.indices, minlength=len(data.users))
        require(linked[data.user].any(), "the trust file shares no user with the ratings; do both write ids alike?")
    return data


def load_test(ratings: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Dataset:
    """Reads held-out ratings, which unlike training ratings may all be equal."""
    data = assemble(read_ratings(ratings, options), None, "test ratings", options)
    require(len(data), "the test file has no ratings: every row is blank or unrated")
    return data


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


def read_links(source: Source, options: ReadOptions, full_trust: float = 1.0) -> Entries:
    """The rows of a trust source, checked. Links without a weight column have `full_trust`."""
    table = read_table(source, columns.TRUST, "trust", flagged=options.trust_columns, encoding=options.encoding)
    weight = np.full(len(table.lines), full_trust)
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
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, known: Container[str] = (), *, allow_empty: bool = False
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


def read_ids(source: Source, kind: columns.Kind, options: ReadOptions, known: Container[str]) -> pa.Array:
    """A file with one id a line."""
    (role,) = kind.roles
    return read_table(source, kind, role, encoding=options.encoding, known=known).ids(role)


def assemble(ratings: Entries, links: Entries | None, name: str, options: ReadOptions = DEFAULT_OPTIONS) -> Dataset:
    """Numbers the ids, and notes the rows that will not count."""
    users = Ids.collect(ratings.first, *(links[:2] if links else ()))
    items = Ids.collect(ratings.second)
    events = Events.of(users.find(ratings.first), items.find(ratings.second), ratings.value, time=ratings.time)
    scale = options.scale and (float(options.scale[0]), float(options.scale[1]))
    data = Dataset(users, items, events, None, scale, name=name)
    pairs = data.seen.nnz
    notes = [
        *ratings.notes,
        *_left_out({"repeated ratings": len(events.user) - pairs, "unrated rows": pairs - len(data)}),
    ]
    if links:
        full_trust = float(np.nan_to_num(links.value)[np.asarray(pc.not_equal(*links[:2]))].max(initial=0)) or 1.0
        numbered = number_links(links, users, full_trust, options.undirected)
        data = dataclasses.replace(data, links=numbered, full_trust=full_trust)
        newest, ways = numbered.merged().weight, 1 + options.undirected
        left_out = {
            "repeated links": (len(numbered.weight) - len(newest)) // ways,
            "self-trust links": len(links.value) - len(numbered.weight) // ways,
            "links with a zero, negative or blank weight": int((newest <= 0).sum()) // ways,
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
