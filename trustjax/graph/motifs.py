"""Graphs of users that count the small patterns in which two users both take part."""

import numpy as np
import scipy.sparse as sp

from trustjax.graph.rows import strongest

_BLOCK_CELLS = 1 << 24  # products are formed for this many pairs of users at a time


def motif_graphs(interactions: sp.csr_array, links: sp.csr_array, neighbours: int) -> list[sp.csr_array]:
    """MHCN's three [users, users] counts, with X the binary interactions and E the links made symmetric and binary.

    They are (E E) ∘ E, the triangles on each link; (X Xᵀ) ∘ E, the items that linked users share; and X Xᵀ for users
    who are not linked. The last keeps counts above 1, and at most the `neighbours` largest in each row.
    """
    linked, users = (links + links.T).sign().astype(np.float32), links.shape[0]
    by_item, size = interactions.T.tocsr(), max(1, _BLOCK_CELLS // users)
    blocks = []
    for start in range(0, users, size):
        friends, shared = linked[start : start + size], interactions[start : start + size] @ by_item
        joint = shared * friends
        unlinked = shared - joint
        unlinked.data[unlinked.data <= 1] = 0
        blocks.append(((friends @ linked) * friends, joint, strongest(unlinked, neighbours)))
    return [sp.vstack(graph, format="csr").sorted_indices() for graph in zip(*blocks, strict=True)]
