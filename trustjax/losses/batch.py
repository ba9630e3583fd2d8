"""The pytrees that losses take, and their builders."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.sparse import Array, SparseMatrix

Params = dict[str, Array]
Weights = dict[str, Array]

_ITEM_TABLES = ("item", "item_bias", "implicit", "trustee_item")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """A block of users with all their ratings and links, and their share of the penalties.

    Rows and counts always refer to the whole data set, so a block needs no table of its own.

    Attributes:
        ratings: [users, items] targets.
        trust: [users, users] degrees t_uv, the targets of a trust term.
        influence: [users, users] weights with which a user's vector takes in others' vectors.
        neighbours: A further graph: clique mates in DLMF, similar items in GWNMF.
        mean: The mean target, μ.
        share: The part of each parameter penalty that this block pays.
        user_means: Each user's mean target.
        user_counts, item_counts: |I_u| and |U_i|.
        trustee_counts, truster_counts: |T_u| and |F_v|.
        rater_activity, truster_activity: The mean |I_u| over each item's raters and each user's trusters.
    """

    ratings: SparseMatrix
    trust: SparseMatrix
    influence: SparseMatrix
    neighbours: SparseMatrix
    mean: Array
    share: Array
    user_means: Array
    user_counts: Array
    item_counts: Array
    trustee_counts: Array
    truster_counts: Array
    rater_activity: Array
    truster_activity: Array

    def blocks(self, parts: int) -> list["Batch"]:
        """Blocks of equal shape whose losses sum to this batch's. Block p has the users u with u % parts == p."""
        names = ("ratings", "trust", "influence", "neighbours")
        pieces = {name: getattr(self, name).blocks(parts) for name in names}
        return [
            dataclasses.replace(self, share=self.share / parts, **{name: pieces[name][part] for name in names})
            for part in range(parts)
        ]


def make_batch(
    data: Dataset,
    *,
    offset: float = 0.0,
    stretch: float = 1.0,
    trust: sp.csr_array | None = None,
    influence: sp.csr_array | None = None,
    neighbours: sp.csr_array | None = None,
    room: Dataset | None = None,
    dtype: Any = np.float32,
) -> Batch:
    """All of `data` as one batch.

    Args:
        data: The ratings and links.
        offset, stretch: Targets are (rating - offset) / stretch.
        trust: The degrees. By default, the data's links.
        influence: By default 1 / √|T_u| on each entry of `trust`, as in trust-SVD++.
        neighbours: By default, empty.
        room: The data of which `data` is a part. Batches that are padded to one `room` share compiled code.
        dtype: float32, or float64 if JAX has it enabled.
    """
    trust = data.graph if trust is None else trust
    trustee_counts = np.diff(trust.indptr)
    truster_counts = np.bincount(trust.indices, minlength=len(data.users))
    if influence is None:
        weight = np.repeat(np.maximum(trustee_counts, 1) ** -0.5, trustee_counts)
        influence = sp.csr_array((weight, trust.indices, trust.indptr), shape=trust.shape)
    neighbours = sp.csr_array(trust.shape) if neighbours is None else neighbours
    targets = (data.rating - offset) / stretch
    activity = data.user_counts
    vectors = (
        targets.mean(),
        1,
        (data.user_means - offset) / stretch,
        activity,
        data.item_counts,
        trustee_counts,
        truster_counts,
        np.bincount(data.item, activity[data.user], len(data.items)) / np.maximum(data.item_counts, 1),
        np.bincount(trust.indices, np.repeat(activity, trustee_counts), len(activity)) / np.maximum(truster_counts, 1),
    )
    return Batch(
        SparseMatrix.from_scipy(data.matrix(targets), room=room and room.matrix(), dtype=dtype),
        *(SparseMatrix.from_scipy(graph, dtype=dtype) for graph in (trust, influence, neighbours)),
        *(np.asarray(vector, dtype) for vector in vectors),
    )


def init_params(
    batch: Batch,
    rank: int,
    tables: Sequence[str] = ("user", "item", "implicit", "trustee", "user_bias", "item_bias"),
    *,
    scale: float = 0.1,
    seed: int = 0,
) -> Params:
    """Normal tables of [users or items, rank], and zeros for names that end in `_bias`.

    The names are `user` (p), `item` (q), `implicit` (y), `trustee` (w), `user_bias` and `item_bias`.
    """
    rng = np.random.default_rng(seed)
    dtype = batch.mean.dtype
    params = {}
    for name in tables:
        rows = batch.ratings.shape[name in _ITEM_TABLES]
        params[name] = (
            np.zeros(rows, dtype) if name.endswith("_bias") else scale * rng.standard_normal((rows, rank), dtype)
        )
    return params
