"""The third stage: the network orders the candidates, and the first score orders all other items after them."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import pair_matrix, rows_or_empty
from trustjax.data.dataset import Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import in_chunks
from trustjax.models.blend.networks import Network
from trustjax.models.blend.ranker.candidates import by_first_score, find_candidates, holds
from trustjax.models.blend.ranker.features import describe
from trustjax.models.blend.ranker.index import Index
from trustjax.models.blend.ranker.queries import make_queries
from trustjax.models.blend.ranker.steps import ANY
from trustjax.models.ranking import Lists, best_first, join

USERS_AT_ONCE = 64  # enough to make NumPy's cost per call small
LEAST_OF_CANDIDATES = 1e-9  # candidates score above this, and all other items below


def make_lists(
    index: Index,
    network: Network,
    profiles_of: Callable[[np.ndarray], Profiles],
    users: np.ndarray,
    count: int,
    items: np.ndarray,
    excluded: sp.csr_array,
) -> Lists:
    """As `Ranks.top`, for users whose activity `profiles_of` gives."""
    if not len(users):
        return Lists(np.zeros((0, count), np.int32), np.zeros((0, count)))
    chart, allowed = index.chart, ANY
    if len(items) < len(chart):
        chart, allowed = items[np.argsort(-index.prior[items])], np.zeros(len(chart), bool)
        allowed[items] = True
    order = np.argsort(np.diff(excluded.indptr), kind="stable")  # histories of like length need little padding

    def block(start: int, stop: int) -> Lists:
        queries = make_queries(index, profiles_of(users[order[start:stop]]))
        candidates, left_out = find_candidates(index, queries), rows_or_empty(excluded, order[start:stop])
        features, logits = describe(index, queries, candidates)
        chances = scipy.special.softmax((logits + network(features)[..., 0]).astype(np.float64), axis=1)
        wanted = (candidates != UNKNOWN) & ~holds(left_out, candidates)
        if len(allowed):
            wanted &= allowed[candidates]
        scores = np.where(wanted, LEAST_OF_CANDIDATES + chances, -np.inf)
        if missing := max(count - wanted.sum(axis=1).min(), 0):
            rows = np.repeat(np.arange(len(candidates)), candidates.shape[1])
            barred = queries.barred + left_out + pair_matrix(rows, candidates.ravel(), left_out.shape)
            rest, first = by_first_score(index, queries, missing, barred, chart, allowed)
            below = LEAST_OF_CANDIDATES / (1 + 1 / first)
            candidates, scores = np.hstack([candidates, rest]), np.hstack([scores, np.where(first > 0, below, -np.inf)])
        return best_first(candidates, scores, count)

    return Lists(*(array[np.argsort(order)] for array in join(in_chunks(block, len(users), USERS_AT_ONCE))))
