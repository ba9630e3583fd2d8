"""Reasons for a listed item: the trustees and own items without which the ranker scores it lower."""

from typing import Any

import numpy as np
import scipy.special

from trustjax.data.arrays import holds, only_entries, pair_keys, pair_matrix, row_numbers
from trustjax.data.graphs import Graphs
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.graph import walk
from trustjax.serving.answers import REASONS
from trustjax.serving.shelves import liked_by
from trustjax.serving.top import Shelf, best_first
from trustjax.trustblend.ranker.query import Query

_RIVALS = 32  # a score is a share among all candidates, and the best of them stand for the rest
_LEAST_LOSS = 0.03  # of the score; more than the rivals' standing in for the rest is likely to be off by
_MOST_COMPARED = 128  # trustees, and own items
_VARIANTS_AT_ONCE = 256


def find_reasons(ranker: Any, profiles: Profiles, shelf: Shelf, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `Explains.reasons`. For each item, the closest few of each kind are taken away in turn."""
    query = Query(ranker.index, profiles, shelf)
    found = ranker.read(query)
    candidates = ranker.propose(query, found)
    logits = np.where(candidates == UNKNOWN, -np.inf, ranker.logits(query, found, candidates))
    rivals = best_first(candidates, logits, _RIVALS).items
    scored = walk.distinct(np.hstack([items, rivals]), shelf.size, items.shape[1] + rivals.shape[1])
    is_rival = (scored[:, :, None] == rivals[:, None]).any(axis=2) & (scored != UNKNOWN)

    def log_scores(users: np.ndarray, variants: Profiles) -> np.ndarray:
        query = Query(ranker.index, variants, shelf)
        logits = ranker.logits(query, ranker.read(query), scored[users])
        return logits[:, : items.shape[1]] - scipy.special.logsumexp(logits, 1, is_rival[users] + 1e-30, keepdims=True)

    def strongest(suspects: np.ndarray, without: Any) -> np.ndarray:
        user, place, slot = np.nonzero((suspects != UNKNOWN) & (items != UNKNOWN)[:, :, None])
        keys, variant = np.unique(pair_keys(user, suspects[user, place, slot]), return_inverse=True)
        after = np.zeros((len(keys), items.shape[1]))
        for start in range(0, len(keys), _VARIANTS_AT_ONCE):
            users, removed = np.divmod(keys[start : start + _VARIANTS_AT_ONCE], 2**32)
            after[start : start + len(users)] = log_scores(users, without(profiles.take(users), removed))
        loss = np.zeros(suspects.shape)
        loss[user, place, slot] = before[user, place] - after[variant, place]
        clear = np.where(loss > _LEAST_LOSS, loss, -np.inf).reshape(-1, REASONS)
        return best_first(suspects.reshape(-1, REASONS), clear, REASONS).items.reshape(suspects.shape)

    before = log_scores(np.arange(len(items)), profiles)
    people, own = _trustees_who_liked(query, items), _liked_items_like(ranker, query, items)
    return strongest(people, _without_trustee), strongest(own, _without_item)


def _trustees_who_liked(query: Query, items: np.ndarray) -> np.ndarray:
    people, weights = walk.heaviest(query.links.trustees, _MOST_COMPARED, scale=query.index.user_weight)
    people, weights = (each[:, : (people != UNKNOWN).sum(axis=1).max(initial=REASONS)] for each in (people, weights))
    distinct, rows = np.unique(people, return_inverse=True)
    liked = holds(liked_by(query.index.data, distinct), items[:, :, None], rows.reshape(people.shape)[:, None])
    return _closest(people, liked * (weights * query.index.user_weight[people])[:, None])


def _liked_items_like(ranker: Any, query: Query, items: np.ndarray) -> np.ndarray:
    own = query.own
    liked = pair_matrix(own.user[own.liked], own.item[own.liked], own.shape)
    history = query.history(_MOST_COMPARED, rare=True).items
    history = np.pad(np.where(holds(liked, history), history, UNKNOWN), ((0, 0), (0, REASONS)), constant_values=UNKNOWN)
    ties = np.stack([ranker.likeness(column, history) for column in items.T], axis=1)
    return _closest(history, ties * (history[:, None] != items[:, :, None]))


def _closest(suspects: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """[users, items, REASONS] of each user's suspects, by their positive [users, items, suspects] ties."""
    flat = np.broadcast_to(suspects[:, None], ties.shape).reshape(-1, ties.shape[2])
    scores = np.where((ties.reshape(flat.shape) > 0) & (flat != UNKNOWN), ties.reshape(flat.shape), -np.inf)
    return best_first(flat, scores, REASONS).items.reshape(*ties.shape[:2], REASONS)


def _without_trustee(profiles: Profiles, people: np.ndarray) -> Profiles:
    given = profiles.links.given
    given = only_entries(given, given.indices != people[row_numbers(given)])
    return profiles._replace(links=Graphs(given, profiles.links.received), fresh=True)


def _without_item(profiles: Profiles, items: np.ndarray) -> Profiles:
    events = profiles.own.events
    return profiles._replace(own=profiles.own.with_events(events.item != items[events.user]), fresh=True)
