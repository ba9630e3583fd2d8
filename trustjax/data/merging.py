"""Adding new events and links to a data set, or to a few users' profiles."""

import dataclasses

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.arrays import sorted_matrix
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.events import Events, Links, joined
from trustjax.data.ids import UNKNOWN, Ids
from trustjax.data.loading import number_links
from trustjax.data.readers import ReadOptions, Source, check_same_clock, read_events, read_links


def read_activity(
    data: Dataset,
    ratings: Source | None,
    trust: Source | None,
    options: ReadOptions,
    *,
    interactions: Source | None = None,
    distrust: Source | None = None,
) -> Dataset:
    """New rows, with ids of their own, on the scales of `data`. Any source may be empty."""
    if options.scale is None and data.has_ratings and np.ptp(data.scale):
        options = dataclasses.replace(options, scale=data.scale)
    rows = read_events(ratings, interactions, options, allow_empty=True)
    links = read_links(trust, options, data.full_trust, distrust=distrust, allow_empty=True)
    check_same_clock(None if data.events.time is None else np.array([data.newest]), rows.time, links.time)
    users, items = Ids.collect(rows.first, links.first, links.second), Ids.collect(rows.second)
    events = Events.of(users.find(rows.first), items.find(rows.second), rows.value, rows.count, rows.time)
    return Dataset(
        users,
        items,
        events,
        number_links(links, users, data.full_trust, options.undirected) if len(links.value) else None,
    )


def dated_like(data: Dataset, new: Dataset, now: float) -> Dataset:
    """`new` with times wherever `data` has them. A row without one gets `now`, so that it replaces older rows."""

    def times(old: Events | Links | None, log: Events | Links, rows: int) -> np.ndarray | None:
        if old is None or old.time is None:
            return None
        return np.full(rows, now) if log.time is None else np.where(np.isnan(log.time), now, log.time)

    events = dataclasses.replace(new.events, time=times(data.events, new.events, len(new.events.user)))
    links = new.links and dataclasses.replace(new.links, time=times(data.links, new.links, len(new.links.truster)))
    return dataclasses.replace(new, events=events, links=links)


def merged(data: Dataset, new: Dataset) -> Dataset:
    """`data` with the rows of `new`. No id moves, and new ids follow the known ones."""
    users, items = data.users.extended(new.users), data.items.extended(new.items)
    user, item = users.find(new.users.names), items.find(new.items.names)
    events = joined(
        data.events, dataclasses.replace(new.events, user=user[new.events.user], item=item[new.events.item])
    )
    links = data.links
    if new.links is not None:
        added = dataclasses.replace(new.links, truster=user[new.links.truster], trustee=user[new.links.trustee])
        links = joined(links or Links.of([], []), added)
    scale = data.scale if data.has_ratings else data.declared_scale
    return dataclasses.replace(data, users=users, items=items, events=events, links=links, declared_scale=scale)


def merged_profiles(own: Profiles, names: pa.Array, data: Dataset, new: Dataset) -> Profiles:
    """The profiles in `data` of the users `names`, with their `new` rows. `data` must know those rows' other ends."""
    added = new.events_of(new.users.find(names))
    added = dataclasses.replace(added, item=data.items.find(new.items.names)[added.item])
    own = own._replace(pairs=dataclasses.replace(own.pairs, events=joined(own.pairs.events, added)))
    if new.links is None:
        return own
    position, row = Ids(names).find(new.users.names), data.users.find(new.users.names)
    truster, trustee, weight, _ = vars(new.links.merged()).values()
    given = position[truster], row[trustee]
    return own._replace(
        trustees=_restated(own.trustees, *given, weight),
        trusters=_restated(own.trusters, position[trustee], row[truster], weight),
        distrusted=_restated(own.distrusted, *given, -weight),
    )


def _restated(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> sp.csr_array:
    """`matrix` with some entries replaced. Only positive values stay."""
    known, old = (rows != UNKNOWN) & (columns != UNKNOWN), matrix.tocoo()
    rows, columns = np.append(old.row, rows[known]), np.append(old.col, columns[known])
    newest = Events.of(rows, columns, np.append(old.data, values[known])).merged()[0]
    kept = newest.rating > 0
    counts = np.bincount(newest.user[kept], minlength=matrix.shape[0])
    return sorted_matrix(newest.rating[kept].astype(np.float32), counts, newest.item[kept], matrix.shape[1])
