"""Standing: how much trust reaches each user from a core that fake accounts cannot join."""

import numpy as np
import scipy.sparse as sp

_SEEDS = 100  # so many that a few accounts which slip in gain little
_PASSED_ON = 0.85  # of the trust that a user receives, as in PageRank
_STEPS = 30  # by then under 1% of the flow is still on its way
_VOUCHED_FLOW = 0.99  # of the flow; the last hundredth is spread thinly, and is where a stray link leads


def standing(trust: sp.csr_array, anchors: np.ndarray | None = None) -> np.ndarray:
    """Each user's standing, from 0 to 1. A user with standing 1 is vouched for.

    Trust flows out of the core along links, and each user splits what they pass on among their trustees. So only being
    trusted gives standing, and a group can get no more in all than real users' links carry into it, however large it
    is and whomever it trusts. Standing is 1 for the users who receive the most, and who together receive 99% of the
    flow. For the others it is their share of the least that those receive.

    Args:
        trust: [users, users] positive weights, from truster to trustee.
        anchors: The rows of users known to be real. By default, the core is the most trusted users of the graph's
            largest strongly connected part.
    """
    trust = sp.csr_array(trust, dtype=np.float64)
    seeds = _core(trust) if anchors is None else np.unique(anchors)
    passing, moving = _passing(trust), np.zeros(trust.shape[0])
    moving[seeds] = 1
    received = np.zeros(len(moving))
    for _ in range(_STEPS):
        moving = _PASSED_ON * (passing @ moving)
        received += moving
    received[seeds] = 0
    ranked = np.sort(received)[::-1]
    least = ranked[np.searchsorted(np.cumsum(ranked), _VOUCHED_FLOW * ranked.sum())] if received.any() else 1.0
    result = np.minimum(received / least, 1)
    result[seeds] = 1
    return result


def _passing(trust: sp.csr_array) -> sp.csr_array:
    """Moves each user's amount to their trustees."""
    return sp.csr_array(trust.T @ sp.diags_array(1 / np.maximum(trust.sum(axis=1), 1e-300)))


def _core(trust: sp.csr_array) -> np.ndarray:
    """The users with whom a long walk ends. Counting links would favour a dense ring that one link leads into."""
    labels = sp.csgraph.connected_components(trust, connection="strong")[1]
    members = np.flatnonzero(labels == np.bincount(labels).argmax())
    if len(members) < 2:
        return members[:0]
    passing, amount = _passing(trust[members][:, members]), np.ones(len(members))
    for _ in range(_STEPS):
        amount = 0.2 * amount + 0.8 * (passing @ amount)  # staying put at times stops the walk from cycling
    return members[np.argsort(-amount, kind="stable")[: min(_SEEDS, -(-len(members) // 10))]]
