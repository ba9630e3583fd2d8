"""From users' profiles to all that is needed to score any item for them: neighbours, history and a vector."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import entries_of_rows, pair_matrix, row_numbers, rows_or_empty
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.trustblend.ranker.index import Index, interest
from trustjax.trustblend.ranker.neighbours import Neighbours, find_neighbours


class History(NamedTuple):
    """[queries, width] own items, the newest if there are too many, and [queries, 4, width] weights.

    Those are interest, dislike, preference, and interest that fades with the time before the user's latest event.
    """

    items: np.ndarray
    weights: np.ndarray


class Queries(NamedTuple):
    """Some users, a row each.

    Attributes:
        barred: The items that they must never be shown.
        neighbours: Their groups of neighbours, by name.
        history: Their own items.
        vectors: Their place in the spectral filter, or None without one.
        features: [queries, 1] arrays that describe them.
    """

    barred: sp.csr_array
    neighbours: dict[str, Neighbours]
    history: History
    vectors: np.ndarray | None
    features: dict[str, np.ndarray]


def some_profiles(profiles: Profiles, positions: np.ndarray) -> Profiles:
    """The profiles at some positions, which may repeat."""
    if np.array_equal(positions, np.arange(len(profiles.rows))):
        return profiles
    links = (rows_or_empty(each, positions) for each in (profiles.trustees, profiles.trusters, profiles.distrusted))
    return Profiles(profiles.rows[positions], profiles.pairs.profiles(positions).pairs, *links)


def make_queries(index: Index, profiles: Profiles) -> Queries:
    """Depends on nothing of these users but their profiles, so new activity needs no new index."""
    if profiles.distrusted.nnz:  # someone distrusted gets no say by trusting the user
        profiles = profiles._replace(trusters=profiles.trusters - profiles.trusters * profiles.distrusted.astype(bool))
    pairs, links = profiles.pairs, profiles.trustees.maximum(profiles.trusters)
    weights, dislike = interest(pairs, index.data, index.settings)
    own = pairs.matrix(weights)
    preference, age = index.preference(pairs), index.age(pairs.time, len(pairs))
    idle = np.ones(len(profiles.rows))
    np.minimum.at(idle, pairs.user, age)
    latest = weights * 0.5 ** ((age - idle[pairs.user]) / index.settings.recent)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(pairs.user, values, len(idle)) / np.maximum(pairs.user_counts, 1)

    features = {
        "user_activity": np.log1p(pairs.user_counts),
        "user_trustees": np.log1p(np.diff(profiles.trustees.indptr)),
        "user_trusters": np.log1p(np.diff(profiles.trusters.indptr)),
        "user_mainstream": mean(index.item_features["item_popularity"][pairs.item]),
        "user_preference": mean(preference),
    }
    if index.settings.half_lives:
        features |= {"user_idle": np.log(idle + 0.005), "user_age": mean(age)}
    return Queries(
        _barred(index, pairs, links),
        find_neighbours(index, profiles, own, dislike, preference, latest),
        _history(pairs, age, np.stack([weights, dislike, preference, latest], axis=1), index.settings.history),
        index.spectrum.filter.project(profiles.rows, own, links) if index.spectrum else None,
        {name: values.astype(np.float32)[:, None] for name, values in features.items()},
    )


def _history(pairs: Dataset, age: np.ndarray, weights: np.ndarray, most: int) -> History:
    counts = pairs.user_counts
    shuffled = pairs.item * np.int64(2654435761) % 2**32  # so that one more item changes a long history by only one
    order = np.lexsort((shuffled, age, pairs.user))
    place = np.arange(len(pairs)) - (np.cumsum(counts) - counts)[pairs.user]
    kept = place < most
    items = np.full((len(counts), int(np.clip(counts.max(), 1, most))), UNKNOWN, np.int32)
    table = np.zeros((len(counts), weights.shape[1], items.shape[1]), np.float32)
    items[pairs.user[kept], place[kept]] = pairs.item[order[kept]]
    table[pairs.user[kept], :, place[kept]] = weights[order[kept]]
    return History(items, table)


def _barred(index: Index, pairs: Dataset, links: sp.csr_array) -> sp.csr_array:
    """What a user has seen; and if their only signal is one person, the items that nobody but that person has.

    Showing such an item would tell the user what that person did. Items that nobody shares and people without items
    are no signal, or adding one would be a way around this.
    """
    data, rows = index.data, row_numbers(links)
    informative = data.user_counts[links.indices] > 0
    people = np.bincount(rows[informative], minlength=links.shape[0])
    shared = np.bincount(pairs.user[data.item_counts[pairs.item] > 1], minlength=len(people))
    alone = informative & ((people == 1) & (shared == 0))[rows]
    if not alone.any():
        return pairs.seen
    edges, counts = entries_of_rows(index.items_of.starts, links.indices[alone])
    items = index.items_of.ends[edges]
    private = np.where(data.item_counts[items] == 1, items, UNKNOWN)
    return pairs.seen + pair_matrix(np.repeat(rows[alone], counts), private, pairs.shape)
