"""Adding new activity to a data set, or to a few users' profiles."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import holds, pair_keys, pair_matrix, row_numbers, sorted_matrix
from trustjax.data.attributes import Attributes
from trustjax.data.dataset import Dataset
from trustjax.data.events import Links, joined, take
from trustjax.data.graphs import Graphs
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles


def merged(data: Dataset, new: Dataset) -> Dataset:
    """`data` with the rows of `new`, whose `kinds` go on from its own. No id moves, and new ids follow the known."""
    users, items = data.users.extended(new.users), data.items.extended(new.items)
    user, item = new.users.rows_in(users), new.items.rows_in(items)
    events = dataclasses.replace(new.events, user=user[new.events.user], item=item[new.events.item])
    links = data.links
    if new.links is not None:
        added = dataclasses.replace(new.links, truster=user[new.links.truster], trustee=user[new.links.trustee])
        links = _with_links(links or Links.of([], []), added, len(users))
    return dataclasses.replace(
        data,
        users=users,
        items=items,
        events=joined(data.events, events) if len(events.user) else data.events,
        links=links,
        declared_scale=data.fixed_scale,
        kinds=data.kinds | new.kinds,
        user_attributes=_with_rows(data.user_attributes, new.user_attributes, user, len(users)),
        item_attributes=_with_rows(data.item_attributes, new.item_attributes, item, len(items)),
    )


def _with_links(old: Links, new: Links, users: int) -> Links:
    """An undated block wins over any date, so a new row for its pair removes it."""
    replaced = old.undated_blocks
    restated = pair_matrix(new.truster, new.trustee, (users, users))
    replaced[replaced] = holds(restated, old.trustee[replaced], old.truster[replaced])
    return joined(take(old, ~replaced), new)


def _with_rows(old: Attributes | None, new: Attributes | None, rows: np.ndarray, size: int) -> Attributes | None:
    if old is not None and len(old.listed) < size:
        old = old.placed(np.arange(len(old.listed)), size)
    if new is None:
        return old
    return new.placed(rows, size) if old is None else old.replaced_by(new.placed(rows, size))


def merged_profiles(profiles: Profiles, data: Dataset, new: Dataset, rows: np.ndarray) -> Profiles:
    """Profiles from `data` with the activity of some `rows` of `new`, whose items are the data's."""
    own, added, links = profiles.own, new.of_users(rows), profiles.links
    attributes = _with_rows(own.user_attributes, added.user_attributes, np.arange(len(rows)), len(rows))
    own = dataclasses.replace(own, events=joined(own.events, added.events), kinds=new.kinds, user_attributes=attributes)
    if new.links is not None:
        position, row = np.full(len(new.users), UNKNOWN), new.users.rows_in(data.users)
        position[rows[rows != UNKNOWN]] = np.flatnonzero(rows != UNKNOWN)
        truster, trustee, weight, _ = vars(new.links.merged()).values()
        links = Graphs(
            _restated(links.given, position[truster], row[trustee], weight),
            _restated(links.received, position[trustee], row[truster], weight),
        )
    return Profiles(profiles.rows, own, links, fresh=True)


def _restated(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> sp.csr_array:
    """`matrix` with some entries replaced. A zero removes one."""
    known = (rows != UNKNOWN) & (columns != UNKNOWN)
    rows, columns = np.append(rows[known], row_numbers(matrix)), np.append(columns[known], matrix.indices)
    values = np.append(values[known], matrix.data)
    kept = np.unique(pair_keys(rows, columns), return_index=True)[1]  # the first of equal pairs
    kept = kept[values[kept] != 0]
    counts = np.bincount(rows[kept], minlength=matrix.shape[0])
    return sorted_matrix(values[kept], counts, columns[kept].astype(np.int32), matrix.shape[1])
