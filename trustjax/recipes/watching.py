"""Each task's validation error as a compiled function of a model's factors, so that a check stays on the device."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trustjax.compiling import jit
from trustjax.data.arrays import rows_or_empty, take_known
from trustjax.data.splits import Split
from trustjax.devices import replicate
from trustjax.losses import Factors
from trustjax.recipes.tasks import VALIDATION_TOP, validation_users
from trustjax.serving.biases import Biases
from trustjax.serving.fold_in import rating_from
from trustjax.sparse import Array

# A check of lists ranks this many users' most popular items, so that it costs about as much as a few steps.
_USERS, _ITEMS, _BLOCK = 2048, 16_384, 256


class _Ratings(NamedTuple):
    """Held-out pairs. `rated` says whether training has ratings of the user, and of the item."""

    user: Array
    item: Array
    rated: Array
    known_user: Array
    rating: Array
    fallback: Array


def rating_check(
    split: Split, fallback: Biases, rating_map: tuple[float, float], logistic: bool, mesh: Any
) -> Callable[[Factors], jax.Array]:
    """The RMSE of what `Tables` would predict from some factors."""
    train, test = split.train.rated, split.test.rated
    users, items = test.rows_in(train)
    rated = np.stack([take_known(train.user_counts, users), take_known(train.item_counts, items)]) > 0
    ratings = np.array([test.rating, fallback.unclipped(users, items)], np.float32)
    held_out = replicate(_Ratings(users, items, rated, users >= 0, *ratings), mesh)
    return lambda factors: _rmse(factors, held_out, rating_map, split.train.scale, logistic)


@functools.partial(jit, static_argnums=4)
def _rmse(factors: Factors, held_out: _Ratings, rating_map: Array, scale: Array, logistic: bool) -> jax.Array:
    user, item, (user_rated, item_rated), known_user, rating, fallback = held_out
    own = jnp.sum(factors.user[user] * factors.item[item], axis=1)
    covered = user_rated & item_rated
    if factors.user_bias is not None and factors.item_bias is not None:
        own, covered = factors.user_bias[user] + item_rated * (own + factors.item_bias[item]), known_user
    predicted = rating_from(own, rating_map[0], rating_map[1], logistic)
    return jnp.sqrt(jnp.mean((jnp.clip(jnp.where(covered, predicted, fallback), *scale) - rating) ** 2))


def list_check(split: Split, mesh: Any) -> Callable[[Factors], jax.Array]:
    """Minus the NDCG of the lists that some factors give, for the users whom training knows."""
    train, (users, relevant, totals) = split.train, validation_users(split, _USERS)
    items = np.argsort(-train.item_counts, kind="stable")[:_ITEMS]
    known = take_known(train.active_users, users, False)
    seen = rows_or_empty(train.seen, users)
    marks = relevant[:, items].astype(np.int8).toarray() - 2 * seen[:, items].astype(np.int8).toarray()
    discounts = 1 / np.log2(np.arange(VALIDATION_TOP, dtype=np.float32) + 2)
    ideal = np.cumsum(discounts)[np.minimum(totals, VALIDATION_TOP) - 1]
    weights = (known / ideal / max(known.sum(), 1)).astype(np.float32)

    def in_blocks(array: np.ndarray) -> np.ndarray:
        padding = [(0, _BLOCK - 1 - (len(array) - 1) % _BLOCK if len(array) else _BLOCK)] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, padding).reshape(-1, _BLOCK, *array.shape[1:])

    held_out = replicate((items, discounts, [in_blocks(each) for each in (users, marks, weights)]), mesh)
    return lambda factors: _minus_ndcg(factors, *held_out)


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
