"""Adding new events and links to a data set without moving any of its rows."""

import dataclasses

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.events import Events, joined
from trustjax.data.ids import Ids
from trustjax.data.readers import ReadOptions, number_links, read_links, read_ratings
from trustjax.data.tables import Source


def merge_activity(
    data: Dataset, ratings: Source | None, trust: Source | None, options: ReadOptions
) -> tuple[Dataset, np.ndarray]:
    """`data` with the new rows, which replace older ones for the same pair, and the users whom they concern."""
    data = data.without_times()
    users, items, events, links, changed = data.users, data.items, data.events, data.links, [np.zeros(0, np.int32)]
    if ratings is not None:
        new = read_ratings(ratings, dataclasses.replace(options, scale=options.scale or data.scale))
        users, items = users.extended(Ids.collect(new.first)), items.extended(Ids.collect(new.second))
        changed.append(users.find(new.first))
        events = joined(events, Events.of(changed[-1], items.find(new.second), new.value))
    if trust is not None and links is not None:
        new = read_links(trust, options, data.full_trust)._replace(time=None)
        users = users.extended(Ids.collect(*new[:2]))
        changed += [users.find(new.first), users.find(new.second)]
        links = joined(links, number_links(new, users, data.full_trust, options.undirected))
    merged = dataclasses.replace(data, users=users, items=items, events=events, links=links, declared_scale=data.scale)
    return merged, np.unique(np.concatenate(changed))
