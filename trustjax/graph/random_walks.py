"""TrustWalker: random walks along links, which return a rating of an item or of a similar one."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import Rows, row_numbers, rows_of, with_values
from trustjax.graph.rows import indices, kernel, overlaps
from trustjax.graph.similarity import centred, nearest_rows, pearson
from trustjax.threads import in_chunks

_VISITS_AT_ONCE = 1 << 22  # 16 MiB of paths for each thread
_OFFSET = (5**0.5 - 1) / 2  # irrational, so that no walk falls exactly between two links


class Walker(NamedTuple):
    """Each truster's links with their cumulative shares, the ratings by item, and each item's similar items."""

    trustees: Rows
    raters: Rows
    similar: Rows


def item_similarity(ratings: sp.csr_array, keep: int) -> sp.csr_array:
    """Positive Pearson correlation × g(common raters / 2), for the `keep` items that `nearest_rows` finds for each."""
    by_item = ratings.T.tocsr()
    pairs, rows = nearest_rows(by_item, keep, shrinkage=1), rows_of(centred(by_item))
    common = overlaps(rows, rows, row_numbers(pairs), pairs.indices)[:, 0]
    return with_values(pairs, np.maximum(pearson(by_item, pairs).data, 0) * scipy.special.expit(common / 2))


def make_walker(trust: sp.csr_array, ratings: sp.csr_array, similarity: sp.csr_array) -> Walker:
    """From [users, users] links, [users, items] ratings and [items, items] similarities."""
    totals, users = np.append(0, np.cumsum(trust.data, dtype=np.float64)), row_numbers(trust)
    before, after = totals[trust.indptr[users]], totals[trust.indptr[users + 1]]
    shares = with_values(trust, (totals[1:] - before) / (after - before))
    return Walker(rows_of(shares), rows_of(ratings.T), rows_of(similarity))


def expected_ratings(walker: Walker, users: np.ndarray, items: np.ndarray, horizon: int, walks: int) -> np.ndarray:
    """For each pair, the mean of what walks of at most `horizon` links return, or NaN if none returns anything.

    A walk starts at the user, with k = 0. Someone else who rated the item returns that rating. Anyone else, at step
    k, stops with probability g(k / 2) × the largest similarity among their own items, and returns the rating of one of
    those, drawn in proportion to similarity. Otherwise the walk moves to a trustee, in proportion to the link's weight.

    The paths are a stratified sample, which needs no seed. Along each path the expectation is exact.
    """
    order = np.flatnonzero((users >= 0) & (items >= 0))
    sources, source = np.unique(users[order], return_inverse=True)
    size, expected = max(1, _VISITS_AT_ONCE // (walks * (horizon + 1))), np.full(len(users), np.nan)

    def block(start: int, stop: int) -> None:
        own = np.flatnonzero((source >= start) & (source < stop))
        own = own[np.argsort(items[order[own]], kind="stable")]
        paths = _paths(walker.trustees, indices(sources[start:stop]), walks, horizon)
        expected[order[own]] = _along(walker, paths, indices(source[own] - start), indices(items[order[own]]))

    in_chunks(block, len(sources), size)
    return expected


@kernel
def _paths(trustees: Rows, sources: np.ndarray, walks: int, horizon: int) -> np.ndarray:
    """[sources, walks, horizon + 1] users, and -1 after one who trusts nobody.

    Each walk is a point of [0, 1). A user's links divide that interval, and the point is rescaled within its part.
    """
    paths = np.full((len(sources), walks, horizon + 1), -1, np.int32)
    for row, source in enumerate(sources):
        for walk in range(walks):
            user, point = source, (walk + _OFFSET) / walks
            paths[row, walk, 0] = user
            for step in range(1, horizon + 1):
                shares = trustees.values[trustees.starts[user] : trustees.starts[user + 1]]
                if not len(shares):
                    break
                link = min(int(np.searchsorted(shares, point)), len(shares) - 1)
                low = shares[link - 1] if link else np.float32(0)
                user, point = trustees.columns[trustees.starts[user] + link], (point - low) / (shares[link] - low)
                paths[row, walk, step] = user
    return paths


@kernel
def _along(walker: Walker, paths: np.ndarray, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The expectation for each pair of a row of `paths` and an item. Equal items are next to each other."""
    raters, similar, users = walker.raters, walker.similar, len(walker.trustees.starts) - 1
    # What each user has to say about the current item, which is the one in `about`.
    about, rating = np.full(users, -1, np.int32), np.empty(users)
    largest, total, weight = np.empty(users), np.empty(users), np.empty(users)
    stopping, expected = 1 / (1 + np.exp(-np.arange(paths.shape[2]) / 2)), np.empty(len(items))
    for pair, item in enumerate(items):
        if pair == 0 or item != items[pair - 1]:
            for entry in range(raters.starts[item], raters.starts[item + 1]):
                user = raters.columns[entry]
                about[user], rating[user] = item, raters.values[entry]
                largest[user] = total[user] = weight[user] = 0
            for link in range(similar.starts[item], similar.starts[item + 1]):
                other, similarity = similar.columns[link], similar.values[link]
                for entry in range(raters.starts[other], raters.starts[other + 1]):
                    user = raters.columns[entry]
                    if about[user] != item:
                        about[user], rating[user] = item, np.nan
                        largest[user] = total[user] = weight[user] = 0
                    largest[user] = max(largest[user], similarity)
                    total[user] += similarity * raters.values[entry]
                    weight[user] += similarity
        returned, chance, row = 0.0, 0.0, rows[pair]
        for walk in range(paths.shape[1]):
            going = 1.0
            for step in range(paths.shape[2]):
                user = paths[row, walk, step]
                if user < 0:
                    break
                if about[user] != item:
                    continue
                if user != paths[row, 0, 0] and not np.isnan(rating[user]):
                    returned, chance = returned + going * rating[user], chance + going
                    break
                if weight[user] > 0:
                    stops = going * largest[user] * stopping[step]
                    returned += stops * total[user] / weight[user]
                    chance, going = chance + stops, going - stops
        expected[pair] = returned / chance
    return expected
