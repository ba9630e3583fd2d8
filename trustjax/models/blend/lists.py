"""Lists: walks propose items, and a network scores how likely the user is to take up and like each."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import rows_or_empty
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.data.splits import Split
from trustjax.graph.rows import Rows, in_chunks, indices, rows_of
from trustjax.models.blend import walks
from trustjax.models.blend.network import Network
from trustjax.models.ranking import Lists, best_first, join

POOL = 100  # items that the network scores for each user
_USERS_AT_ONCE = 256
_NEGATIVES_KEPT = 0.2


class Walker:
    """The walks on one data set."""

    def __init__(self, data: Dataset) -> None:
        ratings = data.matrix(((data.rating - data.rating.mean()) / data.spread).astype(np.float32))
        likes = np.bincount(data.item, data.rating >= data.liked_from, len(data.items))
        self.graph = walks.make_graph(data, ratings, likes)
        self.own = ratings, data.graph, data.graph.T.tocsr()
        self._log_counts = np.log1p(data.item_counts, dtype=np.float32)

        def over_raters(values: np.ndarray) -> np.ndarray:
            return np.bincount(data.item, values[data.user], len(data.items)) / np.maximum(data.item_counts, 1)

        degrees = np.diff(self.graph.ties.starts)
        taste = data.matrix() @ self._log_counts / np.maximum(data.user_counts, 1)
        traits = [self._log_counts, self.graph.appeal, ratings.sum(axis=0) / (data.item_counts + 3)]
        traits += map(over_raters, (np.log1p(data.user_counts), np.log1p(degrees), taste))
        self._item_traits = np.stack(traits, axis=1, dtype=np.float32)

    def activity(self, users: np.ndarray) -> list[sp.csr_array]:
        """The items, trustees and trusters of some users, a row each."""
        return [rows_or_empty(matrix, users) for matrix in self.own]

    def describe(
        self,
        users: np.ndarray,
        activity: list[sp.csr_array],
        pool: np.ndarray,
        limits: tuple[Rows, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """[users, pool, features] and a first logit. With `limits` (barred, allowed), it first fills `pool`."""
        queries = walks.Queries(indices(users), *map(rows_of, activity))
        signals = np.zeros((*pool.shape, walks.CROWDS), np.float32)
        totals = np.zeros((len(pool), walks.CROWDS), np.float32)
        barred, allowed = limits or (queries.rated, np.zeros(0, bool))
        walks.walk(self.graph, queries, barred, allowed, limits is not None, pool, signals, totals)

        counts = np.log1p([np.diff(matrix.indptr) for matrix in activity], dtype=np.float32)
        taste = (activity[0].astype(bool) @ self._log_counts) / np.maximum(np.diff(activity[0].indptr), 1)
        of_user = np.column_stack([*counts, taste, np.log(totals + 1e-4)]).astype(np.float32)
        shares = signals / (totals[:, None] + np.float32(1e-4))
        of_item = self._item_traits[pool]
        features = np.concatenate(
            [np.arcsinh(100 * shares), of_item, np.broadcast_to(of_user[:, None], (*pool.shape, of_user.shape[1]))],
            axis=2,
        )
        walked = shares[..., walks.ALIKE] + shares[..., walks.TRUSTEES] + shares[..., walks.NEARBY]
        return features, np.log((0.1 * walked + 1e-4 * (1 + of_item[..., 0])) * of_item[..., 1])

    def scores(self, ranker: Network, *query: Any) -> np.ndarray:
        """The network's chance for each item of the pool that `describe(*query)` describes."""
        features, logits = self.describe(*query)
        corrections = ranker(features.reshape(-1, features.shape[2])).reshape(logits.shape)
        return scipy.special.expit((logits + corrections).astype(np.float64))

    def top(self, ranker: Network, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        """As `Scorer.top`."""
        allowed = np.zeros(excluded.shape[1], bool)
        allowed[items] = True
        width = min(len(items), max(POOL, 2 * count))

        def block(start: int, stop: int) -> Lists:
            some, pool = users[start:stop], np.full((stop - start, width), UNKNOWN, np.int32)
            scores = self.scores(ranker, some, self.activity(some), pool, (rows_of(excluded[start:stop]), allowed))
            return best_first(pool, np.where(pool == UNKNOWN, -np.inf, scores), count)

        return join(in_chunks(block, len(users), max(1, _USERS_AT_ONCE * POOL // max(width, POOL))))


def marked_pools(split: Split, liked_from: float, most_users: int, seed: int) -> list[np.ndarray]:
    """Pools built from the training side, marked by the test side's likes: features, logits, targets and weights."""
    walker, liked = Walker(split.train), split.test.select(split.test.rating >= liked_from)
    rng = np.random.default_rng(seed)
    users = np.sort(rng.permutation(np.flatnonzero(liked.user_counts))[:most_users])
    likes, allowed = liked.matrix(), np.ones(len(liked.items), bool)

    def block(start: int, stop: int) -> list[np.ndarray]:
        some, pool = users[start:stop], np.full((stop - start, min(POOL, len(allowed))), UNKNOWN, np.int32)
        activity = walker.activity(some)
        features, logits = walker.describe(some, activity, pool, (rows_of(activity[0]), allowed))
        hit = likes[np.repeat(some, pool.shape[1]), pool.ravel()].reshape(pool.shape) > 0 if len(some) else pool > 0
        # Most of a pool is not taken up, so a sample of that part stands for it. Every user counts the same.
        keep = (pool != UNKNOWN) & (hit | (np.random.default_rng([seed, start]).random(pool.shape) < _NEGATIVES_KEPT))
        weight = np.where(hit, 1, 1 / _NEGATIVES_KEPT) / liked.user_counts[some, None] ** 0.5
        return [features[keep], logits[keep][:, None], hit[keep].astype(np.float32), weight[keep].astype(np.float32)]

    return [np.concatenate(arrays) for arrays in zip(*in_chunks(block, len(users), _USERS_AT_ONCE), strict=True)]
