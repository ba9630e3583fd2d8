"""Sources as a data set."""

import dataclasses
import os
from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from trustjax.data.attributes import Attributes
from trustjax.data.clock import few_of, time_text, usual_range
from trustjax.data.dataset import Dataset
from trustjax.data.events import FIRST_WORD, GOAL, RATING, UNRATED, Events, Links, size, take
from trustjax.data.ids import Ids, as_ids
from trustjax.data.merging import merged
from trustjax.data.readers import AttributeRows, read_attributes
from trustjax.data.readers.cells import Source, is_path
from trustjax.data.readers.entries import Entries, left_out, read_events, read_links
from trustjax.data.readers.options import DEFAULT_OPTIONS, ReadOptions
from trustjax.data.readers.times import check_same_clock
from trustjax.errors import require


def load_data(
    ratings: Source | None = None,
    trust: Source | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    interactions: Source | None = None,
    distrust: Source | None = None,
    item_attributes: Source | None = None,
    user_attributes: Source | None = None,
) -> Dataset:
    """Reads ratings, an event log of `interactions`, or both; any links of trust and distrust; and any attributes.

    Each is a path, a DataFrame, an Arrow table, a mapping of columns, a sequence of rows or records, or a SciPy matrix
    whose row and column numbers are the ids.
    """
    given = {kind: each for kind, each in (("ratings", ratings), ("interactions", interactions)) if each is not None}
    require(given, "give ratings or interactions")
    require(isinstance(options, ReadOptions), "options must be a trustjax.ReadOptions")
    name = " and ".join(os.fspath(each) if is_path(each) else kind for kind, each in given.items())
    if sum(map(is_path, (ratings, interactions, trust, distrust, item_attributes, user_attributes))) > 1:
        options = options.for_several_files()
    rows, links = read_events(ratings, interactions, options), None
    if trust is not None or distrust is not None:
        links = read_links(trust, options, distrust=distrust)
        check_same_clock(rows.time, links.time)
        _check_are_weights(rows, links)
    data = assemble(rows, links, name, options)
    if ratings is not None:
        require(data.has_ratings, f"{name} has no ratings: every row is blank or unrated")
        # A declared scale vouches for equal ratings, unless the links hold what look like the ratings.
        require(
            np.ptp(data.rated.rating) > 0 or (options.scale and not (links and np.ptp(np.abs(links.value)) > 0)),
            f"{name}: all ratings equal {data.rated.rating[0]:g}; give clicks or purchases with --interactions, "
            "or are the ratings and trust files swapped?",
        )
    require(len(data), f"{name} has no interactions: every count is 0")
    if trust is not None:
        require(data.graph.nnz, "the trust file has no usable link: each is self-trust, distrust or blank")
        _check_shares_users(data, data.graph, "trust")
    if distrust is not None:
        _check_shares_users(data, data.distrust, "distrust")
    return with_attributes(data, *_read_attributes(data, item_attributes, user_attributes, options))


def _read_attributes(
    data: Dataset, items: Source | None, users: Source | None, options: ReadOptions
) -> tuple[AttributeRows | None, AttributeRows | None]:
    of_items = None if items is None else read_attributes(items, "item", options, data.items)
    of_users = None if users is None else read_attributes(users, "user", options, data.users)
    for name in options.mapping("attribute_kinds"):
        is_used = any(name not in rows.unmatched for rows in (of_items, of_users) if rows is not None)
        require(is_used, f"--attribute_kinds names {name!r}, which is no column of the items' or users' attributes")
    return of_items, of_users


def with_attributes(data: Dataset, items: AttributeRows | None, users: AttributeRows | None) -> Dataset:
    """Data without attributes, with these. Ids that have no events follow the others."""
    if items is None and users is None:
        return data
    catalogue = items and Attributes.of_items(items.id_column, items.columns, len(items.ids))
    people = users and Attributes.of_users(users.id_column, users.columns, len(users.ids), items=catalogue)
    user_ids, item_ids = (Ids(rows.ids if rows else as_ids([])) for rows in (users, items))
    new = Dataset(user_ids, item_ids, Events.of([], [], GOAL), item_attributes=catalogue, user_attributes=people)
    notes = (*data.notes, *(note for rows in (items, users) if rows for note in rows.notes))
    return dataclasses.replace(merged(data, new), declared_scale=data.declared_scale, notes=notes)


def load_test(
    ratings: Source | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    interactions: Source | None = None,
    kinds: Mapping[str, str] | None = None,
) -> Dataset:
    """Reads held-out ratings, which may all be equal, or interactions. `kinds` are those of the training data."""
    require(ratings is not None or interactions is not None, "give ratings or interactions")
    require(isinstance(options, ReadOptions), "options must be a trustjax.ReadOptions")
    name = "test interactions" if ratings is None else "test ratings"
    data = assemble(read_events(ratings, interactions, options, known=kinds), None, name, options)
    require(len(data), "the test file has no ratings or interactions: every row is blank, unrated or has a count of 0")
    return data


def load_activity(
    data: Dataset,
    recent: Dataset | None,
    options: ReadOptions,
    ratings: Source | None = None,
    trust: Source | None = None,
    *,
    interactions: Source | None = None,
    distrust: Source | None = None,
    item_attributes: Source | None = None,
    user_attributes: Source | None = None,
) -> Dataset:
    """New rows for `data` and its `recent` ones, with ids of their own and on its scales. Any source may be empty."""
    require(isinstance(options, ReadOptions), "options must be a trustjax.ReadOptions")
    if options.scale is None and data.has_ratings and np.ptp(data.scale):
        options = dataclasses.replace(options, scale=data.scale)
    known = data.kinds if recent is None else recent.kinds
    rows = read_events(ratings, interactions, options, allow_empty=True, known=known)
    links = read_links(trust, options, data.full_trust, distrust=distrust, allow_empty=True)
    check_same_clock(None if data.events.time is None else np.array([data.newest]), rows.time, links.time)
    now = max(data.newest, -np.inf if recent is None else recent.newest)
    rows = rows._replace(time=rows.time if data.events.time is None else _dated(rows, data, now))
    if data.links is not None and data.links.time is not None:
        is_block = (links.value < 0) & (links.time is None or np.isnan(links.time))
        links = links._replace(time=np.where(is_block, np.nan, _dated(links, data, now)))
    users, items = Ids.collect(rows.first, links.first, links.second), Ids.collect(rows.second)
    events = _events(rows, users, items, known | rows.kinds)
    numbered = _links(links, users, data.full_trust, options.undirected) if len(links.value) else None
    if data.events.time is None:
        events = dataclasses.replace(events, time=None)
    if numbered and (data.links is None or data.links.time is None):
        numbered = dataclasses.replace(numbered, time=None)
    new = Dataset(users, items, events, numbered, kinds=known | rows.kinds)
    if item_attributes is not None:
        new = merged(new, _new_attributes(data, "item", item_attributes, options))
    if user_attributes is not None:
        new = merged(new, _new_attributes(data, "user", user_attributes, options))
    return new


def _new_attributes(data: Dataset, role: str, source: Source, options: ReadOptions) -> Dataset:
    """Rows that are read and encoded as in training. A model that had no catalogue keeps a new one for filters."""
    trained, nobody, events = getattr(data, f"{role}_attributes"), Ids(as_ids([])), Events.of([], [], GOAL)
    require(trained or role == "item", "this model learned without users' attributes, and needs retraining to use them")
    settled = {"id_column": trained.id_column, "kinds": trained.kinds} if trained else {"kinds": {}}
    rows = read_attributes(source, role, options, getattr(data, f"{role}s"), **settled)
    if not len(rows.ids):
        return Dataset(nobody, nobody, events)
    for name, (kind, cells) in rows.columns.items():
        if kind == "vector" and trained and name in trained.encoders:
            length = trained.encoders[name].points.shape[1]
            require(
                cells.type.list_size == length, f"the vectors in {name!r} must have {length} numbers, as in training"
            )
    arguments = rows.id_column, rows.columns, len(rows.ids), trained or Attributes.of_items("", {}, 0)
    if role == "item":
        return Dataset(nobody, Ids(rows.ids), events, item_attributes=Attributes.of_items(*arguments))
    wished = data.item_attributes if trained.wishes.shape[1] else None
    return Dataset(Ids(rows.ids), nobody, events, user_attributes=Attributes.of_users(*arguments, wished))


def _dated(rows: Entries, data: Dataset, now: float) -> np.ndarray:
    """Rows without a time follow all others, in the order given. So do a few that lie far beyond the data's times."""
    time = np.full(len(rows.value), np.nan) if rows.time is None else rows.time.copy()
    far = time > now + (data.clock.ticks[-1] - data.clock.ticks[0]) / 2
    if not data.timed or np.count_nonzero(far) > few_of(len(data.events.user) + len(time)):
        far = time > usual_range(time)[1]
    late = np.flatnonzero(far | np.isnan(time))
    now = np.nanmax(time[~far], initial=now)
    time[late[time[late].argsort(kind="stable")]] = now + np.spacing(abs(now) + 1) * np.arange(1, len(late) + 1)
    return time


def assemble(rows: Entries, links: Entries | None, name: str, options: ReadOptions = DEFAULT_OPTIONS) -> Dataset:
    """Numbers the ids, and notes the rows that will not count."""
    users, items = Ids.collect(rows.first, *(links[:2] if links else ())), Ids.collect(rows.second)
    events, on_times = _within_usual_times(_events(rows, users, items, rows.kinds), "events")
    scale = options.scale and (float(options.scale[0]), float(options.scale[1]))
    data = Dataset(users, items, events, None, scale, name=name, kinds=rows.kinds)
    notes = [*rows.notes, *_event_notes(data), *on_times]
    if links:
        weights = np.nan_to_num(links.value[users.find(links.first) != users.find(links.second)])
        full_trust = float(weights.max(initial=0)) or 1.0
        numbered, on_times = _within_usual_times(_links(links, users, full_trust, options.undirected), "links")
        data = dataclasses.replace(data, links=numbered, full_trust=full_trust)
        notes += [*links.notes, *_link_notes(numbered, len(links.value), 1 + options.undirected), *on_times]
    notes += [
        f"{twin!r} is also written without decimals, and counts as another id"
        for ids in (users, items)
        for twin in ids.twins[:1]
    ]
    return dataclasses.replace(data, notes=tuple(notes))


def _events(rows: Entries, users: Ids, items: Ids, kinds: Mapping[str, str]) -> Events:
    codes = {word: code for code, word in enumerate(kinds, FIRST_WORD)}
    kind = np.array([*(codes[word] for word in rows.kinds), RATING, GOAL], np.int16)[rows.kind]
    if np.any(is_rating := kind == RATING):
        kind = np.where(is_rating & np.isnan(rows.value), np.int16(UNRATED), kind)
    return Events.of(users.find(rows.first), items.find(rows.second), kind, rows.value, rows.count, rows.time)


def _links(links: Entries, users: Ids, full_trust: float, undirected: bool) -> Links:
    """Links between rows of `users`, with `full_trust` as weight 1. A blank weight is 0."""
    weight = np.nan_to_num(links.value / full_trust)
    weight = np.sign(weight) * np.clip(np.abs(weight), 1e-12, 1)
    return Links.of(users.find(links.first), users.find(links.second), weight, links.time, undirected=undirected)


def _within_usual_times[Log: (Events, Links)](log: Log, what: str) -> tuple[Log, list[str]]:
    """A few misdated rows would define the present. They stay the oldest or newest, but at the others' ends."""
    if log.time is None or np.isnan(log.time).all():
        return log, []
    time = log.time.clip(*usual_range(log.time))
    note = f"{what} run from {time_text(np.nanmin(time))} to {time_text(np.nanmax(time))}"
    if not (strays := np.count_nonzero(abs(time - log.time) > 0)):
        return log, [note]
    return dataclasses.replace(log, time=time), [f"{note}; {strays:,} lay far outside that, and count as at its ends"]


def _check_shares_users(data: Dataset, graph: sp.csr_array, kind: str) -> None:
    linked = np.diff(graph.indptr) + np.bincount(graph.indices, minlength=len(data.users))
    require(linked[data.user].any(), f"the {kind} file shares no user with {data.name}; do both write ids alike?")


def _check_are_weights(rows: Entries, links: Entries) -> None:
    """An unnamed third column of links that holds just the events' periods is more likely their time."""
    if links.is_guessed and links.time is None and rows.time is not None and np.nanmax(links.value, initial=0) > 1:
        require(
            not np.array_equal(np.unique(links.value), np.unique(rows.time)),
            "the links' third column may be a weight or a period; give --trust_columns=1,2,3 or --trust_columns=1,2,,3",
        )


def _event_notes(data: Dataset) -> list[str]:
    rated, logged = data.rated, data.events.kind >= GOAL
    pairs = size(rated.tally)
    notes = left_out({"repeated ratings": size(rated.events) - pairs, "unrated rows": pairs - len(rated)})
    repeats = np.count_nonzero(logged) - np.count_nonzero(take(data.events, logged).opens_pair)
    return [*notes, f"added up {repeats:,} repeated interactions"] if repeats else notes


def _link_notes(links: Links, rows: int, ways: int) -> list[str]:
    newest = links.merged().weight
    notes = left_out(
        {
            "repeated links": (len(links.weight) - len(newest)) // ways,
            "self-trust links": rows - len(links.weight) // ways,
            "links with a zero or blank weight": int((newest == 0).sum()) // ways,
        }
    )
    distrust = int((newest < 0).sum()) // ways
    return [*notes, f"read {distrust:,} links of distrust"] if distrust else notes
