"""Graphs of users that count the small patterns in which two users both take part."""

import numpy as np
import scipy.sparse as sp

_BLOCK_CELLS = 1 << 24  # products are formed for this many pairs of users at a time


def motif_graphs(interactions: sp.csr_array, links: sp.csr_array, most: int) -> list[sp.csr_array]:
    """MHCN's three [users, users] counts, with X the binary interactions and E the links made symmetric and binary.

    They are (E E) ∘ E, the triangles on each link; (X Xᵀ) ∘ E, the items that linked users share; and X Xᵀ for users
    who are not linked. The last keeps counts above 1. Off the diagonal, that threshold is raised as little as leaves
    `most` entries.
    """
    linked, users = (links + links.T).sign().astype(np.float32), links.shape[0]
    by_item, size = interactions.T.tocsr(), max(1, _BLOCK_CELLS // users)
    triangles, joint, unlinked, threshold = [], [], [], 1
    for start in range(0, users, size):
        friends, shared = linked[start : start + size], interactions[start : start + size] @ by_item
        triangles.append((friends @ linked) * friends)
        joint.append(shared * friends)
        shared = _above(shared, threshold)
        unlinked.append(shared - shared * (friends + sp.eye_array(*friends.shape, k=start, format="csr")).sign())
        counts = np.concatenate([block.data for block in unlinked])
        if len(counts) > most:
            threshold = np.partition(counts, -most - 1)[-most - 1]
            unlinked = [_above(block, threshold) for block in unlinked]
    graphs = [sp.vstack(blocks, format="csr") for blocks in (triangles, joint, unlinked)]
    graphs[2] += _above(sp.diags_array(interactions.sum(axis=1), format="csr"), 1)
    return [graph.sorted_indices() for graph in graphs]


def _above(counts: sp.csr_array, threshold: float) -> sp.csr_array:
    counts.data[counts.data <= threshold] = 0
    counts.eliminate_zeros()
    return counts
