"""The third stage: the network orders the candidates, and the first score orders all other items after them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import holds, pair_matrix, rows_or_empty
from trustjax.data.dataset import Profiles
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import in_chunks
from trustjax.serving.ranking import Lists, best_first, join
from trustjax.trustblend.networks import Network
from trustjax.trustblend.ranker.candidates import by_first_score, find_candidates, search_filter
from trustjax.trustblend.ranker.features import describe
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.queries import Queries, make_queries
from trustjax.trustblend.ranker.steps import ANY

USERS_AT_ONCE = 64  # enough to make NumPy's cost per call small
LEAST_OF_CANDIDATES = 1e-9  # candidates score above this, and all other items below
_WORTH_A_DEVICE = 1 << 16  # users; with fewer, NumPy is done in seconds, about when JAX would have compiled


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
    dense = _dense_work(index, network, len(users))

    def block(start: int, stop: int) -> Lists:
        queries = make_queries(index, profiles_of(users[order[start:stop]]))
        candidates, left_out = find_candidates(index, queries, dense.search), rows_or_empty(excluded, order[start:stop])
        chances = scipy.special.softmax(dense.logits(queries, candidates).astype(np.float64), axis=1)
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

    return Lists(*(array[np.argsort(order)] for array in join(in_chunks(block, len(users), dense.users_at_once))))


class OnHost:
    """The dense work of a block of lists, in NumPy."""

    users_at_once, search = USERS_AT_ONCE, staticmethod(search_filter)

    def __init__(self, index: Index, network: Network) -> None:
        self._index, self._network = index, network

    def logits(self, queries: Queries, items: np.ndarray) -> np.ndarray:
        """The log of each candidate's first score, as the network corrects it."""
        features, logits = describe(self._index, queries, items)
        return logits + self._network(features)[..., 0]


def _dense_work(index: Index, network: Network, users: int) -> Any:
    """Many lists go to JAX's accelerators, if it has any."""
    if users >= _WORTH_A_DEVICE and index.spectrum and network.names:
        from trustjax.serving import device_lists
        from trustjax.trustblend.ranker.accelerated import OnDevices

        if devices := device_lists.accelerators():
            return OnDevices(index, index.spectrum, network, devices)
    return OnHost(index, network)
