"""Reasons for a recommendation: what the score loses when the walks run again without one item or trustee."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import in_chunks, indices, overlaps
from trustjax.models.blend.lists import Walker
from trustjax.models.blend.network import Network
from trustjax.models.ranking import best_first

_SHOWN = 3
_TRIED = 3  # for each listed item, of those most closely tied to it


def find_reasons(
    walker: Walker, ranker: Network, users: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For pairs that are grouped by user: [pairs, 3] trustees and own items, strongest first."""
    found = np.full((2, len(users), _SHOWN), UNKNOWN, np.int32)
    bounds = np.flatnonzero(np.diff(users, prepend=-2, append=-2))

    def explain(start: int, stop: int) -> None:
        for first, last in zip(bounds[start:stop], bounds[start + 1 :], strict=False):
            if users[first] != UNKNOWN:
                _explain_list(walker, ranker, users[first], indices(items[first:last]), found[:, first:last])

    in_chunks(explain, max(len(bounds) - 1, 0), 16)
    return found[0], found[1]


def _explain_list(walker: Walker, ranker: Network, user: int, listed: np.ndarray, found: np.ndarray) -> None:
    rated, trustees, _ = walker.activity(np.array([user]))
    people, own_items = _suspects(walker, trustees.indices, rated.indices, listed)
    # Row 0 is the user as they are. Each further row lacks one trustee or one item.
    rows = np.full(1 + len(people) + len(own_items), user)
    activity = walker.activity(rows)
    activity[1] = _without(activity[1], 1, people)
    activity[0] = _without(activity[0], 1 + len(people), own_items)
    scores = walker.scores(ranker, rows, activity, np.tile(listed, (len(rows), 1)))
    losses = np.where(scores[1:] < scores[0] * (1 - 1e-3), scores[0] - scores[1:], -np.inf).T
    for kind, (suspects, loss) in enumerate(
        zip((people, own_items), np.split(losses, [len(people)], axis=1), strict=True)
    ):
        best = best_first(np.broadcast_to(suspects, loss.shape), loss, _SHOWN).items
        found[kind, :, : best.shape[1]] = best


def _suspects(walker: Walker, trustees: np.ndarray, rated: np.ndarray, listed: np.ndarray) -> list[np.ndarray]:
    """The trustees and own items worth trying, since walking again for all would be slow for a busy user."""
    graph = walker.graph

    def pairs(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(own, len(listed)), np.repeat(listed, len(own))

    people, items = pairs(trustees)
    direct = walker.own[0].astype(bool)[people, items] if len(people) else 0
    social = direct + overlaps(graph.ties, graph.raters, people, items)[:, 0] / (np.diff(graph.ties.starts)[people] + 1)
    own, items = pairs(rated)
    shared = overlaps(graph.raters, graph.raters, own, items)[:, 0] / np.sqrt(np.diff(graph.raters.starts)[own])
    return [
        np.unique(own[np.argsort(-ties.reshape(len(listed), -1), axis=1, kind="stable")[:, :_TRIED]])
        for own, ties in ((trustees, social), (rated, shared))
    ]


def _without(matrix: sp.csr_array, first_row: int, columns: np.ndarray) -> sp.csr_array:
    """Drops `columns[n]` from row `first_row + n`."""
    entries = matrix.tocoo()
    dropped = np.full(matrix.shape[0], UNKNOWN)
    dropped[first_row : first_row + len(columns)] = columns
    keep = entries.col != dropped[entries.row]
    return sp.csr_array((entries.data[keep], (entries.row[keep], entries.col[keep])), shape=matrix.shape)
