"""The recipe for ratings: scaled targets, a start from the solved biases, and stopping by RMSE."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.compiling import jit
from trustjax.data.ageing import pair_weights
from trustjax.data.arrays import take_known
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.devices import replicate
from trustjax.losses import Batch, Factors, Params, Weights, make_batch
from trustjax.losses.parts import Strengths
from trustjax.recipes.recipe import Recipe, near_best
from trustjax.serving.biases import Biases
from trustjax.serving.fold_in import rating_from
from trustjax.serving.tables import Tables
from trustjax.sparse import Array

_FLAT = 2.5e-4  # the most of the validation RMSE, as a share, that stopping sooner may give up


@dataclasses.dataclass(frozen=True, kw_only=True)
class RatingRecipe(Recipe):
    """A rating is offset + spread × the model's prediction, which passes through the logistic function if `logistic`.

    Attributes:
        rating_map: Gives that offset and spread for some data.
        biases: Solves the biases, which start the model's own and stand in where it has no prediction.
    """

    rating_map: Callable[[Dataset], tuple[float, float]]
    biases: Callable[[Dataset], Biases]
    logistic: bool = False

    def batch(self, data: Dataset, graphs: Mapping[str, sp.csr_array]) -> Batch:
        if (by_age := pair_weights(data.rated, self.half_life)) is not None:
            graphs = {"confidence": data.rated.matrix(by_age), **graphs}
        (offset, spread), wanted = self.rating_map(data), {"attributes": self.attributes, "histories": self.histories}
        return make_batch(data, task="ratings", offset=offset, stretch=spread, **wanted, **graphs)

    def first_params(self, data: Dataset, batch: Batch, seed: int) -> Params:
        params = super().first_params(data, batch, seed)
        if "user_bias" in params:
            biases, spread = self.biases(data), self.rating_map(data)[1]
            params["user_bias"] = ((biases.user + biases.mean - data.mean_rating) / spread).astype(np.float32)
            params["item_bias"] = (biases.item / spread).astype(np.float32)
        return params

    def check(self, split: Split, mesh: Any) -> Callable[[Factors], jax.Array]:
        train, test = split.train.rated, split.test.rated
        users, items = test.rows_in(train)
        rated = np.stack([take_known(train.user_counts, users), take_known(train.item_counts, items)]) > 0
        ratings = np.array([test.rating, self.biases(split.train).unclipped(users, items)], np.float32)
        held_out, rating_map = replicate(_HeldOut(users, items, *rated, *ratings), mesh), self.rating_map(split.train)
        return lambda factors: _rmse(factors, held_out, rating_map, split.train.scale, self.logistic)

    def chosen(self, curve: np.ndarray, noise: float) -> np.ndarray:
        """The first after the start that is as good as the best. In RMSE's long flat tail, steps only cost time."""
        good = near_best(curve, min(noise, _FLAT))
        return next((row for row in good if row[0] > 0), good[0])

    def scorer(self, factors: Factors, data: Dataset) -> Tables:
        return rating_scorer(factors, self.biases(data), *self.rating_map(data), self.logistic)


def rating_scorer(factors: Factors, biases: Biases, offset: float, spread: float, logistic: bool = False) -> Tables:
    """Serves some factors. Unless they have biases of their own, `biases` stand in for unrated users and items."""
    data = biases.data
    if factors.user_bias is not None and factors.item_bias is not None:
        user_bias, item_bias = (spread * bias.astype(np.float64) for bias in (factors.user_bias, factors.item_bias))
        biases = Biases(data, biases.mean, offset - biases.mean + user_bias, item_bias)
    # An item without ratings keeps some of its random start, which says nothing about it.
    rated = data.rated.user_counts > 0, data.rated.item_counts > 0
    item = factors.item * rated[1][:, None]
    return Tables(factors.user, item, biases, factors.user_bias is not None, logistic, offset, spread, *rated)


def unit_map(data: Dataset) -> tuple[float, float]:
    """The `rating_map` that puts targets in [0, 1]."""
    return data.scale[0], float(np.ptp(data.scale)) or 1.0


@dataclasses.dataclass(frozen=True)
class ByCurvature:
    """Steps of 1 / √curvature. With one size for all rows, the stiff ones would swing about while others crawl."""

    strengths: Strengths

    def __call__(self, params: Params, batch: Batch, weights: Weights) -> Params:
        from_data = {
            "user": 0.1 * batch.user_counts,
            "item": 0.1 * batch.item_counts,
            "user_bias": 30 * (1 + batch.user_counts),  # the biases start out solved
            "item_bias": 30 * (1 + batch.item_counts),
        }
        held = self.strengths(batch, weights)
        return {name: jnp.power(1 + from_data.get(name, 0) + held[name], -0.5) for name in held}


class _HeldOut(NamedTuple):
    """Pairs, whether training has ratings of their users and items, their ratings, and what the biases predict."""

    user: Array
    item: Array
    user_rated: Array
    item_rated: Array
    rating: Array
    fallback: Array


@functools.partial(jit, static_argnums=4)
def _rmse(factors: Factors, held_out: _HeldOut, rating_map: Array, scale: Array, logistic: bool) -> jax.Array:
    """Of what `Tables` would predict."""
    user, item, user_rated, item_rated, rating, fallback = held_out
    own = jnp.sum(factors.user[user] * factors.item[item], axis=1)
    covered = user_rated & item_rated
    if factors.user_bias is not None and factors.item_bias is not None:
        own, covered = factors.user_bias[user] + item_rated * (own + factors.item_bias[item]), user >= 0
    predicted = rating_from(own, rating_map[0], rating_map[1], logistic)
    return jnp.sqrt(jnp.mean((jnp.clip(jnp.where(covered, predicted, fallback), *scale) - rating) ** 2))
