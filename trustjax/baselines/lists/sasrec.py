"""SASRec, self-attentive sequential recommendation (Kang and McAuley, 2018), trained under a softmax."""

import dataclasses
from collections.abc import Collection
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from trustjax.baselines.lists.sequences import SequenceVectors
from trustjax.compiling import jit
from trustjax.data.dataset import Dataset
from trustjax.errors import require
from trustjax.losses import Batch, Factors, Histories, Params, Weights
from trustjax.losses.parts import Embedding, Loss
from trustjax.recipes.factors import FactorModel
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.recipes.recipe import Recipe
from trustjax.sparse import Array, take
from trustjax.training.descent import InverseDecay
from trustjax.training.run import Run

_LEAST_STEPS_IN_AN_EPOCH = 32  # small data gets small batches


class Transformer(nn.Module):
    """Blocks of causal self-attention. A row of events may hold several users', and each sees only their own."""

    blocks: int
    heads: int
    length: int

    @nn.compact
    def __call__(self, vectors: Array, users: Array, dropout: Array | None = None) -> jax.Array:
        """[rows, length, rank] item vectors, and each event's user, give a user's vector after each event."""

        def dropped(values: Array) -> Array:
            if dropout is None:
                return values
            return values * jax.random.bernoulli(self.make_rng("dropout"), 1 - dropout, values.shape) / (1 - dropout)

        rank, visible = vectors.shape[-1], jnp.tril(users[:, :, None] == users[:, None, :])
        places = self.param("places", nn.initializers.normal(0.02), (self.length, rank))
        hidden = dropped(nn.LayerNorm()(vectors + take(places, visible.sum(axis=-1) - 1)))
        for _ in range(self.blocks):
            hidden += dropped(nn.MultiHeadAttention(self.heads)(nn.LayerNorm()(hidden), mask=visible[:, None]))
            hidden += dropped(nn.Dense(rank)(dropped(nn.relu(nn.Dense(rank)(nn.LayerNorm()(hidden))))))
        return nn.LayerNorm()(hidden)


def _transformer(weights: Weights) -> Transformer:
    return Transformer(weights["blocks"], weights["heads"], weights["length"])


@jax.default_matmul_precision("highest")
def next_item_loss(params: Params, batch: Batch, weights: Weights) -> jax.Array:
    """The mean of -log softmax(h · Q) for the next item, at every place of some windows on the histories.

    A window runs on from one user to the next, so no work goes on padding. With `negatives`, the softmax's sum over
    the other items is estimated from one uniform sample that all places share.
    """
    assert batch.histories is not None
    (for_windows, for_negatives, for_dropout), table = jax.random.split(batch.key, 3), jnp.asarray(params["item"])
    events, length = len(batch.histories.items), weights["length"]
    count = max(1, min(batch.sample_size, events // _LEAST_STEPS_IN_AN_EPOCH) // length)
    items, users = batch.histories.windows(jax.random.randint(for_windows, (count,), 2, events + length), length + 1)
    inputs, rngs = (table[items[:, :-1]], users[:, :-1], weights["dropout"]), {"dropout": for_dropout}
    hidden = jnp.asarray(_transformer(weights).apply(params["transformer"], *inputs, rngs=rngs))
    hidden, targets = hidden.reshape(-1, table.shape[1]), items[:, 1:].ravel()
    own = jnp.sum(hidden * table[targets], axis=1)
    if 0 < weights["negatives"] < len(table):
        drawn = jax.random.randint(for_negatives, (weights["negatives"],), 0, len(table))
        others = jax.nn.logsumexp(hidden @ table[drawn].T, axis=1, where=drawn != targets[:, None])
        total = jnp.logaddexp(own, others + np.log(len(table) / len(drawn)))
    else:
        total = jax.nn.logsumexp(hidden @ table.T, axis=1)
    has_next = ((users[:, 1:] == users[:, :-1]) & (users[:, 1:] >= 0)).ravel()
    return batch.share * jnp.sum(has_next * (total - own)) / jnp.maximum(has_next.sum(), 1)


@jax.default_matmul_precision("highest")
def _after_newest(transformer: Transformer, params: Params, table: Array, items: Array) -> jax.Array:
    """A vector for each row of `Histories.last`, or zeros for an empty one."""

    def of_user(row: Array) -> Array:
        return jnp.asarray(transformer.apply(params, jnp.asarray(table)[row][None], row[None] >= 0))[0, -1] * (
            row[-1] >= 0
        )

    return jax.lax.map(of_user, items, batch_size=64)


def sasrec_factors(params: Params, batch: Batch, weights: Weights) -> Factors:
    """A user's vector is the transformer's output after their newest item."""
    assert batch.histories is not None
    newest = batch.histories.last(weights["length"])
    return Factors(_after_newest(_transformer(weights), params["transformer"], params["item"], newest), params["item"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class SASRec(FactorModel):
    """A transformer that reads a user's newest items in order, and predicts the next."""

    name: ClassVar[str] = "sasrec"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)
    tables: ClassVar[Collection[str]] = {"item": "items"}
    reads_order: ClassVar[bool] = True

    # The defaults were chosen on the validation part of Beauty.
    dropout: float | None = tuned(0.6, (0.1, 0.3), "the share of values that training drops", high=0.9)
    learning_rate: float = setting(0.012, "Adam's first step size", low=1e-9)
    dense_step: float = setting(0.3, "the transformer's step, as a share of the item table's")
    length: int = setting(50, "how many of a user's newest events are read", low=1, high=1024)
    blocks: int = setting(2, "blocks of attention and a feed-forward layer", low=1, high=16)
    heads: int = setting(2, "heads of attention; they must divide the rank", low=1)
    negatives: int = setting(1024, "items drawn for each step's softmax; 0 takes all")
    batch_size: int = setting(4096, "the most events that a step draws", low=1)
    half_life: float = setting(np.inf, "not used, since the order tells what is old", task="ratings")

    def dense_params(self, key: Array, tables: Params, batch: Batch) -> Params:
        require(self.rank % self.heads == 0, f"heads must divide the rank, {self.rank}")
        inputs = np.zeros((1, self.length, self.rank), np.float32), np.zeros((1, self.length), np.int32)
        return {"transformer": _first_params(_transformer(self.weights()), key, *inputs)}

    def loss(self) -> Loss:
        return next_item_loss

    def factors(self) -> Embedding:
        return sasrec_factors

    def recipe(self) -> Recipe:
        changes: dict[str, Any] = {"batch_size": self.batch_size, "most_steps": 10_000, "check_every": 200}
        return dataclasses.replace(super().recipe(), schedule=InverseDecay(700), **changes)

    def learn(self, data: Dataset, run: Run) -> SequenceVectors:
        if data.events.time is None:
            run.notes.append("sasrec: the events have no times, so it reads each history in a random order")
        params, factors = self._trained(data, run)
        flat = flatten_dict(params["transformer"], sep="/")
        return SequenceVectors(data, factors.user, factors.item, flat, self.blocks, self.heads, self.length)


_first_params, _compiled = jit(Transformer.init, static_argnums=0), jit(_after_newest, static_argnums=0)


def vectors_for(model: SequenceVectors, own: Dataset) -> np.ndarray:
    """A trained model's vectors for the users of `own`."""
    newest = Histories.of(own).last(model.length)
    # Sizes are rounded up to powers of two, so that few requests compile.
    padded = np.pad(newest, ((0, (1 << (len(newest) - 1).bit_length()) - len(newest)), (0, 0)))
    transformer, params = Transformer(model.blocks, model.heads, model.length), unflatten_dict(model.params, sep="/")
    return np.asarray(_compiled(transformer, params, model.item, padded))[: len(newest)]
