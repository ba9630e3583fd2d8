"""MHCN, the multi-channel hypergraph convolutional network (Yu et al., 2021).

The three channels are the first axis of [3, users, rank] tables. Of the seven gates, three open the channels, one the
plain table, and three the channels' self-supervised terms.
"""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import normalise_rows
from trustjax.data.dataset import Dataset
from trustjax.graph.motifs import motif_graphs
from trustjax.linalg import normalised
from trustjax.losses import Batch, Factors, Params, Parts, Weights
from trustjax.losses.params import glorot
from trustjax.losses.parts import Loss
from trustjax.losses.ranking import unit_length
from trustjax.losses.sampled import sampled_bpr, triple_strengths
from trustjax.losses.terms import penalty
from trustjax.recipes.factors import SampledModel
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.sparse import HIGHEST, Array, matmul
from trustjax.training.run import Run

_LAYERS = 2  # as in the paper
_dot = functools.partial(jnp.matmul, precision=HIGHEST)


def _gated(table: Array, gates: Array, offsets: Array) -> jax.Array:
    """P ∘ σ(P W_c + b_c) for each gate c."""
    return table * jax.nn.sigmoid(_dot(table, gates) + offsets[:, None])


def _mixed(params: Params, channels: Array, plain: Array) -> jax.Array:
    """The channels weighted for each user by a softmax of aᵀ W p_c, plus half of the plain table."""
    shares = jax.nn.softmax(_dot(channels, _dot(params["attention"], params["query"])), axis=0)
    return sum(shares * channels) + plain / 2


def _spread(batch: Batch, channels: Array) -> jax.Array:
    """H_c P_c for each channel, as one product with the three graphs along a diagonal."""
    return matmul(batch.motifs, channels.reshape(-1, channels.shape[-1])).reshape(channels.shape)


def convolved(params: Params, batch: Batch, weights: Weights) -> Factors:
    """A layer is P_c ← H_c P_c, plain ← Â Q and Q ← Âᵀ mix. Each table adds up its layers, at unit length."""
    gated = _gated(params["user"], params["gates"][:4], params["offsets"][:4])
    tables = totals = [gated[:3], gated[3], params["item"]]
    for _ in range(_LAYERS):
        channels, plain, item = tables
        mix = _mixed(params, channels, plain)
        tables = [_spread(batch, channels), matmul(batch.adjacency, item), matmul(batch.adjacency.T, mix)]
        totals = [total + unit_length(table) for total, table in zip(totals, tables, strict=True)]
    return Factors(_mixed(params, *totals[:2]), totals[2])


def shuffles(key: Array, users: int, rank: int) -> tuple[jax.Array, jax.Array]:
    """Two orders of the users and one of the columns."""
    draws = jax.random.bits(key, (2 * users + rank,))
    return jnp.argsort(draws[rank:].reshape(2, users)), jnp.argsort(draws[:rank])


def contrast(params: Params, batch: Batch, user: Array) -> jax.Array:
    """In each channel, tells a user's gated vector e and their neighbours' mean z from shuffled ones, e′ and z′."""
    rows, columns = shuffles(jax.random.fold_in(batch.key, 2), *user.shape)
    own = _gated(user, params["gates"][4:], params["offsets"][4:])
    near = _spread(batch, own)
    other, far = own[:, rows[0]], _dot(near[:, rows[1]], jnp.eye(len(columns))[:, columns])
    margins = (own - other) * near, other * near - own * far, (near - far) * near.mean(axis=1, keepdims=True)
    return jnp.sum(jax.nn.softplus(-jnp.stack([margin.sum(axis=-1) for margin in margins])))


def mhcn_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """BPR plus the weighted `contrast`. As a penalty of `Parts`, that would pass through the network a second time."""
    factors = convolved(params, batch, weights)
    loss = sampled_bpr(factors, batch, weights) + penalty(params, batch, triple_strengths(batch, weights))
    return loss + batch.share * weights["contrast"] * contrast(params, batch, factors.user)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MHCN(SampledModel):
    """Users' vectors smoothed over triangles of links, shared items with friends, and shared items with others."""

    name: ClassVar[str] = "mhcn"
    needs_trust: ClassVar[bool] = True

    # The paper's 0.01 stands beside one batch's triples. Here it stands beside all, about a hundred times as many.
    contrast: float | None = tuned(1.0, (0.0, 0.03, 0.3, 3.0), "the weight of the self-supervised terms")
    dense_step: float | None = tuned(0.1, (0.003, 0.01, 1.0), "the dense layers' step, as a share of the tables'")
    dense_penalty: float = setting(0.0, "weight decay on the gates and the attention")
    learning_rate: float = setting(0.01, "Adam's first step size", low=1e-9)
    neighbours: int = setting(100, "the most users with shared items that a user's vector takes in", low=1)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        motifs = sp.block_diag(motif_graphs(data.matrix(), data.graph, self.neighbours), format="csr")
        return {"adjacency": normalised(data.matrix()), "motifs": normalise_rows(motifs)}

    def dense_params(self, key: Array, tables: Params, batch: Batch) -> Params:
        rank = self.rank
        dense = glorot(key, gates=(7, rank, rank), attention=(rank, rank), query=(rank, 1))
        return dense | {"offsets": np.zeros((7, rank), np.float32)}

    def parts(self) -> Parts:
        return Parts(convolved, sampled_bpr, strengths=triple_strengths)

    def loss(self) -> Loss:
        return mhcn_loss
