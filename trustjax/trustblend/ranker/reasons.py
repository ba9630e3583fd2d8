"""Reasons for a listed item: the trustees and own items without which the whole ranker scores it lower."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import holds, row_numbers, with_values
from trustjax.data.dataset import Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import in_chunks, overlaps
from trustjax.serving.ranking import best_first
from trustjax.trustblend.networks import Network
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.lists import make_lists
from trustjax.trustblend.ranker.queries import some_profiles

SHOWN = 3  # reasons of each kind; as many are tried for each item, since each try is a whole list's work
_LEAST_LOSS = 1e-3  # of the score; far above rounding errors
_MOST_COMPARED = 1024  # of a user's own items, the rarest


def find_reasons(
    index: Index, network: Network, profiles_of: Callable[[np.ndarray], Profiles], users: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `Explains.reasons`, for pairs that are grouped by user. No pair's reasons depend on the other pairs."""
    found = np.full((2, len(users), SHOWN), UNKNOWN, np.int32)
    bounds = np.flatnonzero(np.diff(users, prepend=-2, append=-2))

    def explain(start: int, stop: int) -> None:
        for first, last in zip(bounds[start:stop], bounds[start + 1 :], strict=False):
            found[:, first:last] = _explain(index, network, profiles_of(users[first : first + 1]), items[first:last])

    in_chunks(explain, max(len(bounds) - 1, 0), 16)
    return found[0], found[1]


def _explain(index: Index, network: Network, profile: Profiles, items: np.ndarray) -> list[np.ndarray]:
    suspects = _trustees_who_liked(index, profile, items), _liked_items_tied_to(index, profile, items)
    people, own = (np.setdiff1d(each, [UNKNOWN]) for each in suspects)
    # Row 0 is the user as they are. Each further row lacks one trustee or one item.
    variants = _without(
        profile, np.r_[UNKNOWN, people, [UNKNOWN] * len(own)], np.r_[[UNKNOWN] * (1 + len(people)), own]
    )
    rows, listed = np.arange(len(variants.rows)), np.unique(items)
    nothing = sp.csr_array((len(rows), len(index.chart)), dtype=bool)
    lists = make_lists(index, network, lambda at: some_profiles(variants, at), rows, len(listed), listed, nothing)
    scores, (row, place) = np.zeros(lists.items.shape), np.nonzero(lists.items != UNKNOWN)
    scores[row, np.searchsorted(listed, lists.items[row, place])] = lists.scores[row, place]

    def strongest(tried: np.ndarray, removed: np.ndarray, first_row: int) -> np.ndarray:
        rows = np.where(tried == UNKNOWN, 0, first_row + np.searchsorted(removed, tried))
        columns = np.searchsorted(listed, items)[:, None]
        before, after = scores[0, columns], scores[rows, columns]
        return best_first(tried, np.where(after < before * (1 - _LEAST_LOSS), -after, -np.inf), SHOWN).items

    return [strongest(suspects[0], people, 1), strongest(suspects[1], own, 1 + len(people))]


def _trustees_who_liked(index: Index, profile: Profiles, items: np.ndarray) -> np.ndarray:
    people = profile.trustees.indices
    liked = holds(index.likes[items], np.tile(people, (len(items), 1)))
    return _best(people, liked * profile.trustees.data * index.user_weight[people])


def _liked_items_tied_to(index: Index, profile: Profiles, items: np.ndarray) -> np.ndarray:
    """By the users that they share."""
    own, counts = profile.pairs.item[index.liked(profile.pairs)], index.data.item_counts
    own = own[np.argsort(counts[own], kind="stable")[:_MOST_COMPARED]]
    shared = overlaps(index.users_rows, index.users_rows, np.tile(own, len(items)), np.repeat(items, len(own)))[:, 0]
    return _best(own, shared.reshape(len(items), len(own)) / np.sqrt(counts[own] + 1))


def _best(suspects: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """[items, SHOWN] the suspects with the strongest positive ties."""
    suspects, ties = np.pad(suspects, (0, SHOWN)), np.pad(ties, ((0, 0), (0, SHOWN)))
    return best_first(np.broadcast_to(suspects, ties.shape), np.where(ties > 0, ties, -np.inf), SHOWN).items


def _without(profile: Profiles, trustees: np.ndarray, items: np.ndarray) -> Profiles:
    """Copies of one profile, each less one trustee and one item. The item stays seen, as after a blank rating."""
    copies = some_profiles(profile, np.zeros(len(items), np.int32))
    events = copies.pairs.events
    blank = events.item == items[events.user]
    events = dataclasses.replace(events, rating=np.where(blank, np.nan, events.rating), count=events.count * ~blank)
    links = with_values(copies.trustees, copies.trustees.data)
    links.data[links.indices == trustees[row_numbers(links)]] = 0
    links.eliminate_zeros()
    return copies._replace(pairs=dataclasses.replace(copies.pairs, events=events), trustees=links)
