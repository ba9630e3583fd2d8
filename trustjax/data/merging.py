"""Adding new ratings and links to a data set without moving any of its rows."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import latest_of_each_pair, pair_matrix
from trustjax.data.dataset import Dataset
from trustjax.data.ids import Ids
from trustjax.data.readers import ReadOptions, assemble, link_matrix, read_links, read_ratings
from trustjax.data.tables import Source


def merge_activity(
    data: Dataset, ratings: Source | None, trust: Source | None, options: ReadOptions
) -> tuple[Dataset, np.ndarray]:
    """`data` with the new rows, which replace older ones for the same pair, and the users whom they concern."""
    users, items = data.users, data.items
    user, item = np.concatenate([data.user, data.unrated[:, 0]]), np.concatenate([data.item, data.unrated[:, 1]])
    rating = np.concatenate([data.rating, np.full(len(data.unrated), np.nan)])
    changed = [np.zeros(0, np.int32)]
    if ratings is not None:
        new = assemble(read_ratings(ratings, dataclasses.replace(options, scale=options.scale or data.scale)), None, "")
        users, items = users.extended(new.users), items.extended(new.items)
        changed.append(users.find(new.users.names))
        user = np.concatenate([user, changed[-1][np.concatenate([new.user, new.unrated[:, 0]])]])
        item = np.concatenate([item, items.find(new.items.names)[np.concatenate([new.item, new.unrated[:, 1]])]])
        rating = np.concatenate([rating, new.rating, np.full(len(new.unrated), np.nan)])

    links = None if trust is None else read_links(trust, options, data.full_trust)
    users = users.extended(Ids.collect(*links[:2])) if links else users
    shape = len(users), len(users)
    graph = None if data.trust is None else data.trust.copy()
    if graph is not None:
        graph.resize(shape)
    if links and graph is not None:
        ends = users.find(links.first), users.find(links.second)
        changed += ends
        restated = pair_matrix(*ends, shape)  # a new weight of 0 withdraws an old link
        restated = restated + restated.T if options.undirected else restated
        added = link_matrix(links, users, undirected=options.undirected, full_trust=data.full_trust)[0]
        graph = sp.csr_array(graph - graph.multiply(restated) + added)

    kept = latest_of_each_pair(user, item)
    blank = np.isnan(rating[kept])
    rated, unrated = kept[~blank], np.stack([user[kept[blank]], item[kept[blank]]], axis=1)
    merged = Dataset(
        users, items, user[rated], item[rated], rating[rated], None, graph, unrated, data.scale, data.full_trust
    )
    return dataclasses.replace(merged, name=data.name), np.unique(np.concatenate(changed))
