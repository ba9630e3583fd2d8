"""User and item biases: a model of their own, and what other rating models start from or fall back on."""

import dataclasses
import math
from typing import Annotated, Any, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.ageing import pair_weights
from trustjax.data.arrays import grown, take_known
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.splits import Split
from trustjax.models.config import Config
from trustjax.models.fold_in import RatingRule, RatingSolver
from trustjax.models.hyperparameters import tuned
from trustjax.models.ranking import Lists, same_order_for_all
from trustjax.models.scorer import Prediction, derived, within_scale
from trustjax.training.run import Run

_STARTS = {"user": 6.0, "item": 3.0}
_PENALTIES = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0, 64.0, 256.0)


@dataclasses.dataclass(frozen=True)
class Biases:
    """r̂_ui = mean + user_u + item_i. An unknown user or item has no bias."""

    mean: float
    user: Annotated[np.ndarray, "users"]
    item: Annotated[np.ndarray, "items"]

    def unclipped(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """r̂, which may lie outside the scale."""
        return self.mean + take_known(self.user, users) + take_known(self.item, items)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        return Prediction(within_scale(data, self.unclipped(users, items)), np.ones(len(users), bool))

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        lists = same_order_for_all(self.item, count, items, excluded)
        ratings = within_scale(data, self.mean + take_known(self.user, users)[:, None] + lists.scores)
        return lists._replace(scores=ratings)

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "Biases":
        def solver() -> RatingSolver:
            no_factors = np.zeros((len(self.user), 0), np.float32), np.zeros((len(self.item), 0), np.float32)
            return RatingSolver(RatingRule(*no_factors, self.user, self.mean + self.item, 1.0), data)

        return dataclasses.replace(self, user=derived(self, data, "solver", solver)(profiles)[1])

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Biases":
        user, item = grown(self.user, len(data.users)), grown(self.item, len(data.items))
        user[changed] = self.for_profiles(trained, data.profiles(changed).within(trained)).user
        rated, new = data.rated, grown(trained.rated.item_counts, len(data.items)) == 0
        residuals = np.bincount(rated.item, rated.rating - self.mean - user[rated.user], len(item))
        item[new] = (residuals / (rated.item_counts + _STARTS["item"]))[new]
        return Biases(self.mean, user, item)


def solve_biases(data: Dataset, user_penalty: float, item_penalty: float, weights: np.ndarray | None = None) -> Biases:
    """Minimises Σ weight (r - r̂)² + user_penalty Σ b_u² + item_penalty Σ b_i² by alternating exact solves."""
    data = data.rated
    weights = np.ones(len(data)) if weights is None else weights
    mean = float(np.average(data.rating, weights=weights))
    centred, rated = data.matrix(weights * (data.rating - mean)), data.matrix(weights)
    user_sums, item_sums = centred.sum(axis=1), centred.sum(axis=0)
    user_totals = np.maximum(rated.sum(axis=1) + user_penalty, 1e-9)
    item_totals = np.maximum(rated.sum(axis=0) + item_penalty, 1e-9)
    user = np.zeros(len(data.users))
    for _ in range(100):
        item = (item_sums - rated.T @ user) / item_totals
        previous, user = user, (user_sums - rated @ item) / user_totals
        if np.abs(user - previous).max() <= 1e-4 * np.ptp(data.scale):
            break
    return Biases(mean, user, item)


def _penalty(side: str) -> Any:
    return tuned(_STARTS[side], _PENALTIES, f"shrinks {side} biases, as a count of average ratings", task="ratings")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithBiases(Config):
    """The settings of a model that starts from biases or falls back on them. `fit` tunes these first, with `Bias`."""

    user_bias_penalty: float | None = _penalty("user")
    item_bias_penalty: float | None = _penalty("item")

    def biases(self, data: Dataset) -> Biases:
        """The solved biases. If the model has a `half_life`, older ratings weigh less."""
        chosen = self.at_start().hparams
        weights = pair_weights(data.rated, chosen.get("half_life", math.inf))
        return solve_biases(data, chosen["user_bias_penalty"], chosen["item_bias_penalty"], weights)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bias(WithBiases):
    """The global mean plus a penalised bias for each user and item."""

    name: ClassVar[str] = "bias"

    def budget(self, data: Dataset) -> int:
        return self.trials or 20  # a solve is cheap at any size

    def tolerance(self, split: Split) -> float:
        return 1e-5  # and exact, so that small gains are real

    def learn(self, data: Dataset, run: Run) -> Biases:
        return self.biases(data)
