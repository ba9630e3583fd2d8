"""Trust degrees: Eq. 10 of DLMF, and products along shortest paths for users who are not linked."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import row_dots, unit_rows
from trustjax.graph.rows import Rows, in_chunks, kernel, normalise_rows, row_numbers, rows_of, with_values


def trust_degrees(trust: sp.csr_array, codes: np.ndarray) -> sp.csr_array:
    """T_uv = sim(u, v) t_uv / Σ_s sim(u, s) t_us, with sim = (1 + cos) / 2 of the [users, rank] `codes`.

    A user without ratings should have a zero code, which gives cos = 0. A row whose similarities are all zero keeps
    its raw weights, normalised.
    """
    trust, unit = sp.csr_array(trust), unit_rows(codes)
    users = row_numbers(trust)
    weighted = with_values(trust, trust.data * np.maximum(1 + row_dots(unit, unit, users, trust.indices), 0) / 2)
    usable = weighted.sum(axis=1) > 1e-6 * trust.sum(axis=1)
    return normalise_rows(with_values(trust, np.where(usable[users], weighted.data, trust.data)))


def path_degrees(degrees: sp.csr_array, pairs: sp.csr_array, hops: int | None = None) -> sp.csr_array:
    """For each entry of `pairs`, the largest product of `degrees` along a shortest directed path.

    A pair with no path, or none within `hops` links, has degree 0.
    """
    links, wanted = rows_of(degrees), rows_of(pairs)
    found = np.zeros(len(wanted.columns), np.float32)
    in_chunks(lambda *chunk: _search(links, wanted, hops or len(links.starts), *chunk, found), pairs.shape[0], 2048)
    return sp.csr_array((found, wanted.columns, wanted.starts), shape=pairs.shape)


@kernel
def _search(links: Rows, wanted: Rows, hops: int, start: int, stop: int, found: np.ndarray) -> None:
    users = len(links.starts) - 1
    depth, product, queue = np.full(users, -1, np.int32), np.zeros(users), np.empty(users, np.int32)
    for user in range(start, stop):
        targets = wanted.columns[wanted.starts[user] : wanted.starts[user + 1]]
        queue[0], depth[user], product[user] = user, 0, 1
        done, count = 0, 1
        for level in range(1, hops + 1):
            missing = False
            for target in targets:
                missing |= bool(depth[target] < 0)
            if not missing or done == count:
                break
            frontier, done = queue[done:count], count
            for middle in frontier:
                for link in range(links.starts[middle], links.starts[middle + 1]):
                    other = links.columns[link]
                    if depth[other] < 0:
                        queue[count], depth[other] = other, level
                        count += 1
                    if depth[other] == level:
                        product[other] = max(product[other], product[middle] * links.values[link])
        for place, target in enumerate(targets):
            found[wanted.starts[user] + place] = product[target]
        for other in queue[:count]:
            depth[other], product[other] = -1, 0
