"""From users' profiles to all that is needed to score any item for them: neighbours, history and a vector."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import entries_of_rows, pair_matrix, rows_or_empty, sorted_matrix
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import row_numbers
from trustjax.models.blend.ranker.index import PLAIN, PREFERENCE, Index, interest
from trustjax.models.blend.ranker.steps import Choice, Frontier, step


class Neighbours(NamedTuple):
    """A group of other users for each query.

    Attributes:
        users: [queries, width] rows, padded with `UNKNOWN`.
        weights: Several ways to weigh them, by name.
        first: [queries, width] their weights in the first score.
    """

    users: np.ndarray
    weights: dict[str, np.ndarray]
    first: np.ndarray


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
    links = (rows_or_empty(each, positions) for each in (profiles.trustees, profiles.trusters, profiles.distrusted))
    return Profiles(profiles.rows[positions], profiles.pairs.profiles(positions).pairs, *links)


def make_queries(index: Index, profiles: Profiles) -> Queries:
    """Depends on nothing of these users but their profiles, so new activity needs no new index."""
    if profiles.distrusted.nnz:  # someone distrusted gets no say by trusting the user
        profiles = profiles._replace(trusters=profiles.trusters - profiles.trusters * profiles.distrusted.astype(bool))
    pairs, links = profiles.pairs, profiles.trustees.maximum(profiles.trusters)
    own = pairs.matrix(interest(pairs, index.data, index.settings))
    preference, age = index.preference(pairs), index.age(pairs.time, len(pairs))
    idle = np.ones(len(profiles.rows))
    np.minimum.at(idle, pairs.user, age)
    latest = own.data * 0.5 ** ((age - idle[pairs.user]) / index.settings.recent)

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
        _neighbours(index, profiles, own, preference, latest),
        _history(pairs, age, np.stack([own.data, 1 - own.data, preference, latest], axis=1), index.settings.history),
        index.spectrum and index.spectrum.filter.project(profiles.rows, own, links),
        {name: values.astype(np.float32)[:, None] for name, values in features.items()},
    )


def _neighbours(
    index: Index, profiles: Profiles, own: sp.csr_array, preference: np.ndarray, latest: np.ndarray
) -> dict[str, Neighbours]:
    """Users who share items, those at the other end of a link, and those two links away."""
    settings, data, known = index.settings, index.data, profiles.rows != UNKNOWN
    itself = sorted_matrix(np.ones(known.sum(), np.float32), known, profiles.rows[known], len(data.users))
    others = Choice.of(index.user_weight, barred=itself + profiles.distrusted)

    def weighed(users: np.ndarray, first_smoothing: float, **sums: np.ndarray) -> Neighbours:
        weight = index.user_weight[users].astype(np.float32)
        weights = {name: values * weight for name, values in sums.items()}
        first, *_ = weights.values()
        return Neighbours(users, weights, first / (first.sum(axis=1, keepdims=True) + np.float32(first_smoothing)))

    def direct(name: str, links: sp.csr_array, choice: Choice, first_smoothing: float = np.inf) -> Neighbours:
        width = min(settings.linked, np.diff(links.indptr).max())
        users, (sums,) = step(index.itself, Frontier.of(links, links.data), choice, width, settings.budget)
        return weighed(users, first_smoothing, **{name: sums})

    counts = data.item_counts[own.indices]
    share = (counts + 1.0) ** -settings.hub_power
    carried = {
        "chosen": share * (0.25 + 0.75 * own.data),  # sharing a dislike also makes a neighbour, though a lesser one
        "alike": share * own.data,
        "closest": own.data,
        "rare": own.data / np.maximum(counts, 1),
        "disliked": share * (1 - own.data),
        "latest": share * latest,
        "agreeing": share * preference,
    }
    through_items = Frontier.of(
        own, *carried.values(), kinds=[PREFERENCE if name == "agreeing" else PLAIN for name in carried]
    )
    users, (_, *sums) = step(index.users_of, through_items, others, settings.alike, settings.budget)
    found, weight = dict(zip(list(carried)[1:], sums, strict=True)), index.user_weight[users].astype(np.float32)
    found["closest"] *= found["alike"] * weight
    found["rare"] *= weight

    links = profiles.trustees + profiles.trusters
    through_links = Frontier.of(links, links.data * (index.degrees[links.indices] + 1.0) ** -settings.hub_power)
    nearby, (paths,) = step(
        index.links_of, through_links, others._replace(scale=index.nearby_weight), settings.linked, settings.budget
    )
    for_alike, for_trustees, for_nearby = settings.smoothing
    groups = {
        "alike": weighed(users, for_alike, **found),
        "trustees": direct("trustees", profiles.trustees, others, for_trustees),
        "nearby": weighed(nearby, for_nearby, nearby=paths * index.link_weight[nearby].astype(np.float32)),
    }
    if "trusters" in settings.walks:
        groups["trusters"] = direct("trusters", profiles.trusters, others)
    if "distrusted" in settings.walks:
        groups["distrusted"] = direct("distrusted", profiles.distrusted, Choice.of(index.user_weight, barred=itself))
    return groups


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
