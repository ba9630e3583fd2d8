"""Ridge regression on items' attributes, in NumPy, since new rows of the catalogue must not need JAX."""

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import compressed, floats, only_entries, with_values
from trustjax.threads import in_chunks
from trustjax.trustblend.ranker.index import Index

_COLUMNS_AT_ONCE = 64


def weighted_tokens(index: Index) -> sp.csr_array:
    """[items, tokens] in which each attribute counts as it does for similar items."""
    catalogue = index.likeness.catalogue
    scales = np.sqrt(index.likeness.attribute_weights)[catalogue.attribute_of]
    return with_values(catalogue.tokens, catalogue.tokens.data * scales[catalogue.tokens.indices])


def predicted(inputs: sp.csr_array, known: np.ndarray, targets: np.ndarray, penalty: float, steps: int) -> np.ndarray:
    """The targets of all rows, from those of the `known` ones, by a few steps of preconditioned conjugate gradients."""
    used = np.bincount(inputs[known].indices, minlength=inputs.shape[1]) > 0
    inputs = only_entries(inputs, used[inputs.indices])
    columns = np.cumsum(used, dtype=np.int32)[inputs.indices] - 1
    inputs = compressed(inputs.data, columns, inputs.indptr, int(used.sum()))
    given, found = inputs[known], np.empty((inputs.shape[0], targets.shape[1]), np.float32)
    transposed, diagonal = given.T.tocsr(), floats(with_values(given, given.data**2).sum(axis=0) + penalty)[:, None]

    def solve(start: int, stop: int) -> None:
        residual = transposed @ targets[:, start:stop]
        weights, direction, before = np.zeros_like(residual), np.zeros_like(residual), np.float32(1)
        for _ in range(steps):
            size = (residual**2 / diagonal).sum(axis=0) + 1e-30
            direction, before = residual / diagonal + size / before * direction, size
            image = transposed @ (given @ direction) + penalty * direction
            length = size / ((direction * image).sum(axis=0) + 1e-30)
            weights += length * direction
            residual -= length * image
        found[:, start:stop] = inputs @ weights

    in_chunks(solve, targets.shape[1], _COLUMNS_AT_ONCE)
    return found
