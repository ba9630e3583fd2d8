"""Lists to learn from: candidates found without some pairs, and marked by the likes among those pairs."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import holds
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, cut_at, each_fold
from trustjax.graph.rows import in_chunks
from trustjax.trustblend.ranker.candidates import find_candidates
from trustjax.trustblend.ranker.features import describe
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.lists import USERS_AT_ONCE
from trustjax.trustblend.ranker.queries import make_queries
from trustjax.trustblend.training import Examples

_FOLDS = 7  # a hold-out of a seventh leaves the data much as it will be when serving
_CUTS = (0.87, 0.77, 0.67, 0.57, 0.47)  # shares of the events
_AHEAD = 0.2  # the share of the events after a cut that are its targets


class Targets(NamedTuple):
    """[lists, width] whether the user went on to like each candidate, and [lists] how many items they liked in all."""

    liked: np.ndarray
    total: np.ndarray


def hold_outs(data: Dataset, seed: int) -> Iterator[Split]:
    """With times, the data as it stood at earlier cut-offs, newest first, and what came next. Else random folds."""
    if not data.timed:
        return each_fold(data, _FOLDS, seed)
    windows = {data.moment(share): data.moment(share + _AHEAD) if share + _AHEAD < 1 else np.inf for share in _CUTS}
    # Where many events share a moment, a window still takes in that moment.
    return (cut_at(data, start, max(stop, np.nextafter(start, np.inf))) for start, stop in windows.items())


def marked_lists(
    index: Index, users: np.ndarray, relevant: sp.csr_array, totals: np.ndarray, width: int | None, seed: int
) -> list[Examples]:
    """The lists of those `users` who liked a candidate, in parts. The others teach nothing about order.

    With `width`, a list keeps the liked candidates and a sample of the rest, whose logits are raised to stand for
    them all.
    """
    order = np.argsort(index.data.user_counts[users], kind="stable")

    def block(start: int, stop: int) -> Examples | None:
        some = order[start:stop]
        queries = make_queries(index, index.data.profiles(users[some]))
        items = find_candidates(index, queries)
        liked = holds(relevant[some], items)
        if not len(rows := np.flatnonzero(liked.any(axis=1))):
            return None
        queries, items, liked = jax.tree.map(lambda array: array[rows], (queries, items, liked))
        raised = np.float32(0)
        if width and width < items.shape[1]:
            draws = np.random.default_rng([seed, start]).random(items.shape)
            # Liked candidates go first, but fill at most half of the places.
            surplus = liked & (np.argsort(np.argsort(draws - liked)) >= width // 2)
            kept = np.argsort(draws - liked + 2 * surplus)[:, :width]
            others = (~liked).sum(axis=1, keepdims=True)
            items, liked = np.take_along_axis(items, kept, axis=1), np.take_along_axis(liked, kept, axis=1)
            share = np.maximum(others, 1) / np.maximum((~liked).sum(axis=1, keepdims=True), 1)
            raised = np.log(share, dtype=np.float32) * ~liked
        features, logits = describe(index, queries, items)
        return Examples(features, (logits + raised)[..., None], Targets(liked, totals[some[rows]].astype(np.float32)))

    return [part for part in in_chunks(block, len(users), USERS_AT_ONCE) if part] if len(users) else []
