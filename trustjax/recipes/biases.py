"""The model `bias`, and the config of the rating models that start from its biases or fall back on them."""

import dataclasses
import math
from typing import Any, ClassVar

from trustjax.data.ageing import pair_weights
from trustjax.data.dataset import Dataset
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import tuned
from trustjax.serving.biases import Biases, solve_biases
from trustjax.training.run import Run

_STARTS = {"user": 6.0, "item": 3.0}
_PENALTIES = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0, 64.0, 256.0)


def _penalty(side: str) -> Any:
    return tuned(_STARTS[side], _PENALTIES, f"shrinks {side} biases, as a count of average ratings", task="ratings")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithBiases(Config):
    """The config of a model that starts from biases or falls back on them."""

    user_bias_penalty: float | None = _penalty("user")
    item_bias_penalty: float | None = _penalty("item")

    def biases(self, data: Dataset) -> Biases:
        """The solved biases. If the model has a `half_life`, older ratings weigh less."""
        chosen = self.at_start().hparams
        weights = pair_weights(data.rated, chosen.get("half_life", math.inf))
        return solve_biases(data, chosen["user_bias_penalty"], chosen["item_bias_penalty"], weights)

    def tuned_first(self) -> Config | None:
        if self.task != "ratings":
            return None
        return Bias(task="ratings", user_bias_penalty=self.user_bias_penalty, item_bias_penalty=self.item_bias_penalty)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bias(WithBiases):
    """The global mean plus a penalised bias for each user and item."""

    name: ClassVar[str] = "bias"
    least_gain: ClassVar[float] = 1e-5  # a solve is exact, so small gains are real

    def budget(self, data: Dataset) -> int:
        return 20  # a solve is cheap at any size

    def tuned_first(self) -> None:
        return None

    def learn(self, data: Dataset, run: Run) -> Biases:
        return self.biases(data)
