"""What the memory-based models share: where their rule gives no value, they return that of `bias`, as not covered."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import take_known
from trustjax.serving.biases import Biases
from trustjax.serving.scorer import Prediction, within_scale
from trustjax.serving.top import Lists, best_of_blocks


def predict_or_fall_back(own: np.ndarray, fallback: Biases, users: np.ndarray, items: np.ndarray) -> Prediction:
    """The rule's `own` values, with the biases' in place of NaN."""
    covered = ~np.isnan(own)
    return Prediction(within_scale(fallback.data, np.where(covered, own, fallback.unclipped(users, items))), covered)


def top_or_fall_back(
    overwrite: Callable[[np.ndarray, np.ndarray], None],
    fallback: Biases,
    users: np.ndarray,
    items: np.ndarray,
    count: int,
    excluded: sp.csr_array,
) -> Lists:
    """Lists from tables of the biases' values, into which `overwrite(some users, table)` writes the rule's."""
    of_users = (fallback.mean + take_known(fallback.user, users)).astype(np.float32)
    of_items = fallback.item[items].astype(np.float32)

    def scores(some: slice) -> np.ndarray:
        table = of_users[some, None] + of_items
        overwrite(users[some], table)
        return table

    lists = best_of_blocks(scores, items, count, excluded)
    return lists._replace(scores=within_scale(fallback.data, lists.scores))
