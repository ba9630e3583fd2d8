"""Trust propagation: Algorithm 1 of SoTPSVD."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, normalise_rows, rows_of
from trustjax.errors import require, require_count, require_matrices, require_numbers
from trustjax.graph.rows import build_rows, keep_best, kernel


def propagate_trust(
    trust: sp.csr_array,
    hops: int = 2,
    *,
    attenuation: float = 0.9,
    keep: int | None = 20,
    normalise: bool = False,
    distrust: sp.csr_array | None = None,
) -> sp.csr_array:
    """Adds to each user's links the people reached within `hops` links.

    Direct trustees keep their weight. At each later step, everyone first reached in the step before passes
    `attenuation` × what they carry × the link's weight along each of their links. An indirect degree is
    (2/π) arctan of all that arrives.

    Args:
        trust: [users, users] weights in (0, 1].
        hops: From 1, which changes nothing, to 6.
        attenuation: The paper's p.
        keep: How many of the strongest indirect trustees each user keeps, and how many pass trust on at each step.
            This bounds time and memory. With None the result is exact.
        normalise: Whether a user splits what they pass on among their links. The printed form does not, so it
            counts paths and saturates on a dense graph.
        distrust: The sizes of negative links, as in `Dataset.distrust`. They join the result with a minus sign and
            are not passed on. A user's trust neither reaches nor passes through someone whom they distrust.
    """
    require_matrices(trust=trust, distrust=trust if distrust is None else distrust)
    require_numbers(attenuation=attenuation)
    require_count("keep", keep or 0, 0)
    require(hops in range(1, 7), "hops must be from 1 to 6")
    require(0 < attenuation <= 1, "attenuation must be above 0 and at most 1")
    trust = sp.csr_array(trust, dtype=np.float32)
    require(trust.shape[0] == trust.shape[1] and (trust.data > 0).all(), "trust must be square, with positive weights")
    signed = trust if distrust is None else trust - sp.csr_array(distrust, dtype=np.float32)
    if hops == 1:
        return signed
    direct, passing = rows_of(signed), rows_of(normalise_rows(trust) if normalise else trust)
    width = trust.shape[0] if keep is None else min(keep, trust.shape[0])
    return signed + build_rows(
        lambda *block: _propagate(direct, passing, hops, float(attenuation), *block), trust.shape, width
    )


@kernel
def _propagate(
    direct: Rows,
    passing: Rows,
    hops: int,
    attenuation: float,
    start: int,
    stop: int,
    columns: np.ndarray,
    degrees: np.ndarray,
) -> None:
    users, keep = len(direct.starts) - 1, columns.shape[1]
    total, carried = np.zeros(users), np.zeros(users)
    reached, frontier = np.empty(users, np.int32), np.empty(users, np.int32)
    for user in range(start, stop):
        own = range(direct.starts[user], direct.starts[user + 1])
        for position, link in enumerate(own):
            frontier[position], carried[position] = direct.columns[link], direct.values[link]
            total[direct.columns[link]] = -1  # the user and those whom they link to receive nothing
        total[user] = -1
        senders, count = len(own), 0
        for _ in range(hops - 1):
            first_new = count
            for position in range(senders):
                for link in range(passing.starts[frontier[position]], passing.starts[frontier[position] + 1]):
                    other, sent = passing.columns[link], attenuation * carried[position] * passing.values[link]
                    if total[other] >= 0 and sent > 0:  # distrust would send a negative amount
                        if total[other] == 0:
                            reached[count] = other
                            count += 1
                        total[other] += sent
            senders = keep_best(total, reached[first_new:], count - first_new, keep)
            for position in range(senders):
                frontier[position] = reached[first_new + position]
                carried[position] = total[frontier[position]]
        for position in range(keep_best(total, reached, count, keep)):
            columns[user - start, position] = reached[position]
            degrees[user - start, position] = 2 / np.pi * np.arctan(total[reached[position]])
        for position in range(count):
            total[reached[position]] = 0
        for link in own:
            total[direct.columns[link]] = 0
        total[user] = 0
