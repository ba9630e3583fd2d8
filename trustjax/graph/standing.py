"""Standing: how much trust reaches each user from a core that fake accounts cannot join."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from trustjax.errors import require, require_matrices

_SEEDS = 100  # so many that a few accounts which slip in gain little
_PASSED_ON = 0.85  # of the trust that a user receives, as in PageRank
_STEPS = 30  # by then under 1% of the flow is still on its way
_VOUCHED_FLOW = 0.99  # of the flow; the last hundredth is spread thinly, and is where a stray link leads
_PARTS_TRIED = 10


def standing(trust: sp.csr_array, anchors: np.ndarray | None = None) -> np.ndarray:
    """Each user's standing, from 0 to 1. A user with standing 1 is vouched for.

    Trust flows out of the anchors along links, and each user splits what they pass on among their trustees. So only
    being trusted gives standing, and a group can get no more in all than real users' links carry into it, however
    large it is and whomever it trusts. Standing is 1 for the users who receive the most, and who together receive 99%
    of the flow. For the others it is their share of the least that those receive.

    Args:
        trust: [users, users] positive weights, from truster to trustee.
        anchors: The rows of users known to be real. By default, the most trusted users of the graph's largest
            strongly connected part.
    """
    require_matrices(trust=trust)
    require(anchors is None or np.asarray(anchors).dtype.kind in "iu", "anchors must be rows of users")
    trust = sp.csr_array(trust, dtype=np.result_type(trust.dtype, np.float32))
    seeds = presumed_anchors(trust) if anchors is None else np.unique(anchors)
    moving, received = np.zeros((2, trust.shape[0]), trust.dtype)
    moving[seeds] = 1
    passed_on = _PASSED_ON * _shares(trust, np.ones_like(moving))
    for _ in range(_STEPS):
        moving = (passed_on * moving) @ trust
        received += moving
    received[seeds] = 0
    ranked = np.sort(received)[::-1].astype(np.float64)
    least = ranked[np.searchsorted(np.cumsum(ranked), _VOUCHED_FLOW * ranked.sum())] if received.any() else 1.0
    result = np.minimum(received / least, 1)
    result[seeds] = 1
    return result


def presumed_anchors(trust: sp.csr_array, is_plausible: Callable[[np.ndarray], bool] = lambda _: True) -> np.ndarray:
    """The users with whom a long walk most often ends, in the graph's largest strongly connected part.

    A part is passed over if its members are not plausible and a smaller one's are. Counting links in place of the walk
    would favour a dense ring that one link leads into.
    """
    labels = sp.csgraph.connected_components(trust, connection="strong")[1]
    sizes = np.bincount(labels)
    largest = sorted(np.flatnonzero(sizes > 1), key=lambda part: -sizes[part])[:_PARTS_TRIED]
    parts = [np.flatnonzero(labels == part) for part in largest]
    if not parts:
        return np.zeros(0, np.int64)
    members = next(filter(is_plausible, parts), parts[0])
    inside = np.zeros(len(labels), trust.dtype)
    inside[members] = 1
    amount, shares = inside, _shares(trust, inside)
    for _ in range(_STEPS):
        amount = 0.2 * amount + 0.8 * inside * ((shares * amount) @ trust)  # staying put stops the walk from cycling
    return members[np.argsort(-amount[members], kind="stable")[: min(_SEEDS, -(-len(members) // 10))]]


def _shares(trust: sp.csr_array, among: np.ndarray) -> np.ndarray:
    """One over the weight of each user's links to those where `among` is 1."""
    totals = trust @ among
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
