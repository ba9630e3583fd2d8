"""The recipe for lists: weighted interactions, and stopping by NDCG."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse as sp

from trustjax.compiling import jit
from trustjax.data.ageing import pair_weights
from trustjax.data.arrays import rows_or_empty, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.devices import replicate
from trustjax.losses import Batch, Factors, make_batch
from trustjax.recipes.recipe import Recipe, near_best
from trustjax.recipes.tasks import VALIDATION_TOP, validation_users
from trustjax.serving.vectors import Vectors
from trustjax.sparse import Array
from trustjax.training.descent import ADAM, Schedule, no_decay

_ITEMS, _BLOCK = 16_384, 256  # a check ranks only the most popular items, for a block of users at a time


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListRecipe(Recipe):
    """A score is the product of two vectors, plus any bias of the item.

    Attributes:
        disliked_weight: The weight of a pair whose rating is too low to count as liked.
        batch_size: The most interactions that a step draws, or 0 if it takes them all.
        check_users: How many users a check ranks for. More take longer, and their NDCG is less noisy.
    """

    direction: optax.GradientTransformation = ADAM
    schedule: Schedule = no_decay
    disliked_weight: float = 1.0
    batch_size: int = 0
    check_users: int = 2048

    def batch(self, data: Dataset, graphs: Mapping[str, sp.csr_array]) -> Batch:
        weights = np.where(data.rating < data.liked_from, self.disliked_weight, 1.0)
        if (by_age := pair_weights(data, self.half_life)) is not None:
            weights *= by_age
        size = min(self.batch_size, len(data if data.whole is None else data.whole))
        wanted = {"attributes": self.attributes, "histories": self.histories}
        graphs = {"interactions": data.matrix(weights), **graphs}
        return make_batch(data, task="lists", sample_size=size, **wanted, **graphs)

    def check(self, split: Split, mesh: Any) -> Callable[[Factors], jax.Array]:
        train, (users, relevant, totals) = split.train, validation_users(split, self.check_users)
        items = np.argsort(-train.item_counts, kind="stable")[:_ITEMS]
        known = take_known(train.active_users, users, False)
        seen = rows_or_empty(train.seen, users)
        marks = relevant[:, items].astype(np.int8).toarray() - 2 * seen[:, items].astype(np.int8).toarray()
        discounts = 1 / np.log2(np.arange(VALIDATION_TOP, dtype=np.float32) + 2)
        ideal = np.cumsum(discounts)[np.minimum(totals, VALIDATION_TOP) - 1]
        weights = (known / ideal / max(known.sum(), 1)).astype(np.float32)
        held_out = replicate((items, discounts, [_in_blocks(each) for each in (users, marks, weights)]), mesh)
        return lambda factors: _minus_ndcg(factors, *held_out)

    def chosen(self, curve: np.ndarray, noise: float) -> np.ndarray:
        """The last that is as good as the best, noise aside, since NDCG may well be rising still."""
        return near_best(curve, noise)[-1]

    def scorer(self, factors: Factors, data: Dataset) -> Vectors:
        return list_scorer(factors, data)


def list_scorer(factors: Factors, data: Dataset) -> Vectors:
    """Serves some factors. A user of whom the data says nothing still has a random vector, which is dropped."""
    known = data.active_users if data.user_attributes is None else data.active_users | data.user_attributes.listed
    user, item = factors.user, factors.item
    if factors.item_bias is not None:
        user, item = np.column_stack([user, np.ones_like(user[:, 0])]), np.column_stack([item, factors.item_bias])
    return Vectors(data, user * known[:, None], item)


def _in_blocks(array: np.ndarray) -> np.ndarray:
    padding = [(0, -len(array) % _BLOCK if len(array) else _BLOCK)] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, padding).reshape(-1, _BLOCK, *array.shape[1:])


@jit
def _minus_ndcg(factors: Factors, items: Array, discounts: Array, blocks: list[Array]) -> jax.Array:
    """A mark is 1 for a relevant item, and negative for one that is left out of the list."""
    columns, bias = factors.item[items].T, 0 if factors.item_bias is None else factors.item_bias[items]

    def gain(block: list[Array]) -> jax.Array:
        users, marks, weights = block
        scores = jnp.where(marks < 0, -jnp.inf, factors.user[users] @ columns + bias)
        best = jax.lax.top_k(scores, min(len(discounts), len(items)))[1]
        hits = jnp.take_along_axis(marks, best, axis=1) > 0
        return jnp.sum(weights[:, None] * hits * discounts[: best.shape[1]])

    return -jnp.sum(jax.lax.map(gain, blocks))
