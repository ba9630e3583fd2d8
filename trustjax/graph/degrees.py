"""Trust degrees: Eq. 10 of DLMF, and products along shortest paths for users who are not linked."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, normalise_rows, row_dots, row_numbers, rows_of, unit_rows, with_values
from trustjax.errors import require_matrices
from trustjax.graph.paths import Search, begin, best_path, new_search
from trustjax.graph.rows import kernel
from trustjax.threads import in_chunks


def trust_degrees(trust: sp.csr_array, codes: np.ndarray) -> sp.csr_array:
    """T_uv = sim(u, v) t_uv / Σ_s sim(u, s) t_us, with sim = (1 + cos) / 2 of the [users, rank] `codes`.

    A user without ratings should have a zero code, which gives cos = 0. A row whose similarities are all zero keeps
    its raw weights, normalised.
    """
    require_matrices(trust=trust, codes=codes)
    trust, unit = sp.csr_array(trust), unit_rows(codes)
    users = row_numbers(trust)
    weighted = with_values(trust, trust.data * np.maximum(1 + row_dots(unit, unit, users, trust.indices), 0) / 2)
    usable = weighted.sum(axis=1) > 1e-6 * trust.sum(axis=1)
    return normalise_rows(with_values(trust, np.where(usable[users], weighted.data, trust.data)))


def path_degrees(degrees: sp.csr_array, pairs: sp.csr_array, hops: int | None = None) -> sp.csr_array:
    """For each entry of `pairs`, the largest product of `degrees` along a shortest directed path.

    A pair with no path, or none within `hops` links, has degree 0.
    """
    forward, backward, wanted = rows_of(degrees), rows_of(degrees.T), rows_of(pairs)
    found, users = np.zeros(len(wanted.columns), np.float32), pairs.shape[0]
    in_chunks(
        lambda *chunk: _search(new_search(forward), new_search(backward), wanted, hops or users, *chunk, found),
        users,
        2048,
    )
    return sp.csr_array((found, wanted.columns, wanted.starts), shape=pairs.shape)


@kernel
def _search(ahead: Search, behind: Search, wanted: Rows, hops: int, start: int, stop: int, found: np.ndarray) -> None:
    for user in range(start, stop):
        begin(ahead, user)
        for entry in range(wanted.starts[user], wanted.starts[user + 1]):
            found[entry] = max(best_path(ahead, behind, wanted.columns[entry], hops), 0)
