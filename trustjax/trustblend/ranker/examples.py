"""Lists to learn from: candidates found without some pairs, and marked by the likes among those pairs."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import floats, holds, pair_matrix, rows_or_empty
from trustjax.data.dataset import Dataset
from trustjax.data.events import take
from trustjax.data.ids import UNKNOWN
from trustjax.data.splits import Split, cut_at, held_out
from trustjax.serving.top import Shelf
from trustjax.threads import in_chunks
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.ranker import Ranker
from trustjax.trustblend.training import Examples

_FOLDS = 5, 7  # the fewest and most: a small hold-out leaves the data as it will be, and a large one saves time
_CUTS = (0.87, 0.77, 0.67, 0.57, 0.47)  # shares of the events
_AHEAD = 0.2  # the share of the events after a cut that are its targets
_NEW_ITEMS, _NEW_USERS = 0.1, 0.04  # hidden whole, if they have attributes; half of those users lose their links too


class Targets(NamedTuple):
    """[lists, width] whether the user went on to like each candidate, and [lists] how many items they liked in all."""

    liked: np.ndarray
    total: np.ndarray


class HoldOut(NamedTuple):
    """Part of the data, [users, items] what its users liked in the rest, and any items that it hides whole."""

    train: Dataset
    relevant: sp.csr_array
    hidden: np.ndarray | None = None


def hold_outs(data: Dataset, seed: int) -> Iterator[HoldOut]:
    """With times, the data as it stood at earlier cut-offs, newest first, and what came next. Else random folds.

    An item that connects nobody is never a target, so who has it does not bear on what is learned.
    """
    for split, hidden in _by_time(data) if data.timed else _at_random(data, seed):
        repeats = data.repeats and data.timed  # random folds hold none
        train = dataclasses.replace(split.train, declared_scale=data.fixed_scale, whole=data, repeats=repeats)
        test = dataclasses.replace(split.test, declared_scale=data.fixed_scale)
        wanted = test.liked & data.connects[test.item]
        relevant = pair_matrix(test.user[wanted], test.item[wanted], data.shape)
        for each in data, split.train, split.test, test:  # training takes most memory while a hold-out is in use
            each.release_pairs()
        yield HoldOut(train, relevant, hidden)


def _by_time(data: Dataset) -> Iterator[tuple[Split, None]]:
    earlier = np.inf
    for share in _CUTS:
        if (start := data.moment(share)) < earlier:
            stop, earlier = data.moment(share + _AHEAD) if share + _AHEAD < 1 else np.inf, start
            # Where many events share a moment, a window still takes in that moment.
            yield cut_at(data, start, max(stop, np.nextafter(start, np.inf))), None


def _at_random(data: Dataset, seed: int) -> Iterator[tuple[Split, np.ndarray | None]]:
    rng, shared = np.random.default_rng(seed), data.connects[data.item]
    folds, count = np.full(len(data), -1, np.int8), int(np.clip(1_000_000 // (shared.sum() + 1), *_FOLDS))
    folds[shared] = rng.permutation(np.count_nonzero(shared)) % count
    for fold in range(count):
        items = data.connects & (rng.random(len(data.items)) < _NEW_ITEMS) if data.item_attributes else None
        hidden = np.zeros(len(data.items), bool) if items is None else items
        draws = rng.random(len(data.users)) if data.user_attributes else np.ones(len(data.users))
        users, alone = draws < _NEW_USERS, draws < _NEW_USERS / 2
        train, test, _ = held_out(data, (folds == fold) | (shared & users[data.user]) | hidden[data.item])
        events, links = train.events, train.links
        train = train.with_events(~hidden[events.item] & ~(users[events.user] & data.connects[events.item]))
        if links is not None and alone.any():
            train = dataclasses.replace(train, links=take(links, ~alone[links.truster] & ~alone[links.trustee]))
        yield Split(train, test), items


def marked_lists(
    ranker: Ranker, users: np.ndarray, relevant: sp.csr_array, shelf: Shelf, width: int | None = None, seed: int = 0
) -> list[Examples]:
    """The lists of those `users` who liked a candidate, in parts. The others teach nothing about order.

    With `width`, a list keeps the liked candidates and a sample of the rest, whose logits are raised to stand for
    them all.
    """
    index = ranker.index
    order = np.argsort(np.diff(index.data.items_of.starts)[users], kind="stable")

    def block(start: int, stop: int) -> Examples | None:
        profiles, wanted = index.data.profiles(users[order[start:stop]]), rows_or_empty(relevant, order[start:stop])
        profiles = profiles._replace(own=profiles.own.with_events(index.whole.connects[profiles.own.events.item]))
        query = Query(index, profiles, shelf)
        found = ranker.read(query)
        items = ranker.propose(query, found)
        liked = holds(wanted, items)
        if not len(rows := np.flatnonzero(liked.any(axis=1))):
            return None
        sample, liked, raised = _sampled(items[rows], liked[rows], width, np.random.default_rng([seed, start]))
        items = np.full_like(sample, UNKNOWN, shape=(len(items), sample.shape[1]))
        items[rows] = sample
        features, logits = ranker.describe(query, found, items)
        features = {name: floats(values[rows]) for name, values in features.items()}
        targets = Targets(liked, floats(np.diff(wanted.indptr)[rows]))
        return Examples(features, (logits[rows] + raised)[..., None], targets)

    return [part for part in in_chunks(block, len(users), 2 * ranker.users_at_once) if part] if len(users) else []


def _sampled(
    items: np.ndarray, liked: np.ndarray, width: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    if width is None or width == items.shape[1]:
        return items, liked, np.zeros(items.shape, np.float32)
    if width > items.shape[1]:
        padding = (0, 0), (0, width - items.shape[1])
        return _sampled(np.pad(items, padding, constant_values=UNKNOWN), np.pad(liked, padding), None, rng)
    draws = rng.random(items.shape)
    # Liked candidates go first, but fill at most half of the places.
    surplus = liked & (np.argsort(np.argsort(draws - liked)) >= width // 2)
    kept = np.argsort(draws - liked + 2 * surplus)[:, :width]
    others = (~liked).sum(axis=1, keepdims=True)
    items, liked = np.take_along_axis(items, kept, axis=1), np.take_along_axis(liked, kept, axis=1)
    share = np.maximum(others, 1) / np.maximum((~liked).sum(axis=1, keepdims=True), 1)
    return items, liked, np.log(share, dtype=np.float32) * ~liked
