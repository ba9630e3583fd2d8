"""The pytrees that losses take, and their builders."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.data.attributes import Attributes
from trustjax.data.dataset import Dataset, require_data
from trustjax.errors import require, require_choice, require_count, require_matrices, require_numbers
from trustjax.losses.histories import Histories
from trustjax.sparse import Array, SparseMatrix, key_of

type Params = dict[str, Any]  # tables, and any trees of further arrays
type Weights = dict[str, Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """A block of users with their named graphs, and their share of the penalties.

    Rows and counts always refer to the whole data set, so a block needs no table of its own.

    Attributes:
        graphs: Sparse matrices, each also an attribute. `make_batch` describes the usual ones.
        mean: The mean target, μ.
        share: The part of each parameter penalty that this block pays.
        owned: 1 for each user of this block, else 0.
        user_means: Each user's mean target.
        user_counts, item_counts: |I_u| and |U_i|, over the pairs that are fitted.
        user_interactions, item_interactions: The same over all pairs, rated or not.
        trustee_counts, truster_counts: |T_u| and |F_v|.
        rater_activity, truster_activity: The mean |I_u| over each item's users and each user's trusters.
        seed: The two uint32s of `key`.
        user_attributes, item_attributes: If asked for, a [users or items, values] matrix by each attribute's name. A
            row has length 1, or is empty, and rarer values weigh more in it.
        histories: If asked for, the users' items in order.
        sample_size: How many pairs an objective should draw, or 0 if the batch is used whole.
    """

    graphs: dict[str, SparseMatrix]
    mean: Array
    share: Array
    owned: Array
    user_means: Array
    user_counts: Array
    item_counts: Array
    user_interactions: Array
    item_interactions: Array
    trustee_counts: Array
    truster_counts: Array
    rater_activity: Array
    truster_activity: Array
    seed: Array
    user_attributes: dict[str, SparseMatrix]
    item_attributes: dict[str, SparseMatrix]
    histories: Histories | None
    sample_size: int = dataclasses.field(default=0, metadata={"static": True})

    def __getattr__(self, name: str) -> SparseMatrix:
        graphs = vars(self).get("graphs", {})
        if name == "interactions" and name not in graphs:  # the rated pairs are all there is
            return self.ratings.with_values(jnp.ones_like(self.ratings.values))
        if name not in graphs:
            raise AttributeError(f"the batch has no graph {name!r}, only {', '.join(graphs)}")
        return graphs[name]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.user_counts), len(self.item_counts)

    @property
    def key(self) -> jax.Array:
        """A PRNG key for drawing negatives or dropping edges. The loop makes it new at each step."""
        return key_of(self.seed)

    def at_step(self, step: Array) -> "Batch":
        """The batch with a key of its own for each step."""
        return dataclasses.replace(self, seed=jax.random.key_data(jax.random.fold_in(self.key, step)))

    def blocks(self, parts: int) -> list["Batch"]:
        """Blocks of equal shape whose losses sum to this batch's. Block p has the users u with u % parts == p.

        A sampled batch shares out its draws instead, and each block keeps the whole graphs to propagate over.
        """
        pieces = {
            name: [graph] * parts if self.sample_size else graph.blocks(parts) for name, graph in self.graphs.items()
        }
        return [
            dataclasses.replace(
                self,
                graphs={name: each[part] for name, each in pieces.items()},
                share=self.share / parts,
                owned=self.owned * (np.arange(self.shape[0]) % parts == part),
                seed=np.asarray(self.seed) + np.array([part, 0], np.uint32),
                sample_size=-(-self.sample_size // parts),
            )
            for part in range(parts)
        ]


def make_batch(
    data: Dataset,
    *,
    task: str | None = None,
    offset: float = 0.0,
    stretch: float = 1.0,
    attributes: bool = False,
    histories: bool = False,
    sample_size: int = 0,
    seed: int = 0,
    dtype: Any = np.float32,
    **graphs: sp.csr_array | None,
) -> Batch:
    """All of `data` as one batch.

    Args:
        data: The events and links.
        task: `ratings` or `lists`. By default, ratings if the data has any.
        offset, stretch: Targets are (rating - offset) / stretch.
        attributes, histories: Whether the batch is to hold these.
        sample_size, seed: For objectives that draw pairs.
        dtype: float32, or float64 if JAX has it enabled.
        **graphs: Further graphs under any name, or replacements for these:
            ratings: [users, items] targets, for the task `ratings`.
            interactions: [users, items], 1 for each pair, rated or not.
            trust: [users, users] degrees t_uv, the targets of a trust term. By default, the links.
            influence: [users, users] weights with which a user's vector takes in others'. By default 1 / √|T_u| on
                each entry of `trust`, as in trust-SVD++.
            confidence: Absent unless given. The weight of each rating's error, on the pattern of `ratings`.
    """
    require_data(data)
    require_choice("task", task or "ratings", ("ratings", "lists"))
    require_numbers(offset=offset, stretch=stretch)
    require_count("sample_size", sample_size, 0)
    require_count("seed", seed, 0)
    require(dtype in (np.float32, np.float64, "float32", "float64"), "dtype must be float32 or float64")
    given = {name: graph for name, graph in graphs.items() if graph is not None}
    require_matrices(**given)
    trust = given.get("trust", data.graph)
    trustee_counts = np.diff(trust.indptr)
    truster_counts = np.bincount(trust.indices, minlength=len(data.users))
    weight = np.repeat(np.maximum(trustee_counts, 1) ** -0.5, trustee_counts)
    usual = {"trust": trust, "influence": sp.csr_array((weight, trust.indices, trust.indptr), shape=trust.shape)}

    fitted, mean, user_means = data, 0.0, np.zeros(len(data.users))
    if data.has_ratings and task != "lists":
        fitted = data.rated
        usual["ratings"] = fitted.matrix((fitted.rating - offset) / stretch)
        mean, user_means = usual["ratings"].data.mean(), (data.user_means - offset) / stretch
    if fitted is not data or "ratings" not in usual:
        usual["interactions"] = data.matrix()

    activity = fitted.user_counts
    vectors = {
        "mean": mean,
        "share": 1,
        "owned": np.ones(len(activity)),
        "user_means": user_means,
        "user_counts": activity,
        "item_counts": fitted.item_counts,
        "user_interactions": data.user_counts,
        "item_interactions": data.item_counts,
        "trustee_counts": trustee_counts,
        "truster_counts": truster_counts,
        "rater_activity": np.bincount(data.item, activity[data.user], len(data.items))
        / np.maximum(data.item_counts, 1),
        "truster_activity": np.bincount(trust.indices, np.repeat(activity, trustee_counts), len(activity))
        / np.maximum(truster_counts, 1),
    }
    arrays: dict[str, Any] = {name: np.asarray(vector, dtype) for name, vector in vectors.items()}
    padded = _padded(usual | given, (data, fitted), dtype)
    return Batch(
        padded,
        seed=np.array([0, seed], np.uint32),
        user_attributes=_by_attribute(data.user_attributes, dtype) if attributes else {},
        item_attributes=_by_attribute(data.item_attributes, dtype) if attributes else {},
        histories=Histories.of(data) if histories else None,
        sample_size=sample_size,
        **arrays,
    )


def _by_attribute(attributes: Attributes | None, dtype: Any) -> dict[str, SparseMatrix]:
    if attributes is None:
        return {}
    columns = {name: attributes.tokens[:, attributes.attribute_of == at] for at, name in enumerate(attributes.encoders)}
    return {name: SparseMatrix.from_scipy(matrix, dtype=dtype) for name, matrix in columns.items() if matrix.nnz}


def _padded(graphs: Mapping[str, sp.csr_array], cuts: Sequence[Dataset], dtype: Any) -> dict[str, SparseMatrix]:
    """Converts each pattern once. One that a validation split cut down is padded to the size of the whole."""
    wholes = [
        (pattern(cut), pattern(cut.whole))
        for cut in cuts
        if cut.whole is not None
        for pattern in (Dataset.matrix, lambda data: data.graph)
    ]
    converted: dict[str, SparseMatrix] = {}
    for name, graph in graphs.items():
        graph = sp.csr_array(graph)
        if twins := [done for other, done in converted.items() if _same_pattern(graph, sp.csr_array(graphs[other]))]:
            values = np.pad(graph.data.astype(dtype), (0, twins[0].values.size - graph.nnz))
            converted[name] = dataclasses.replace(twins[0], values=values)
        else:
            room = next((whole.nnz for part, whole in wholes if _same_pattern(graph, part)), 0)
            converted[name] = SparseMatrix.from_scipy(graph, room=room, dtype=dtype)
    return converted


def _same_pattern(left: sp.csr_array, right: sp.csr_array) -> bool:
    return (
        left.shape == right.shape
        and np.array_equal(left.indptr, right.indptr)
        and np.array_equal(left.indices, right.indices)
    )
