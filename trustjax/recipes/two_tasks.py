"""What lets a paper's model learn lists too: the same user vectors, without biases, under the all-pairs loss."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from trustjax.data.ageing import pair_weights
from trustjax.data.dataset import Dataset
from trustjax.errors import require
from trustjax.losses import Batch, Params, Weights
from trustjax.recipes.factors import FactorModel
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.training.descent import Descent
from trustjax.training.run import Run

# The defaults for lists, here and in the models, were chosen on validation data from Epinions, Yelp and Douban.
_LIST_STEPS = {"steps": 40, "check_every": 10}
_PAIRS_IN_TRIALS = 1_600_000  # a trial for lists, at rank 64, costs about five for ratings


def confidence(start: float) -> Any:
    """The field `confidence` of `list_error`."""
    grid = [start * 2.0**power for power in range(-3, 4)]
    return tuned(start, grid, "scales the weight of an observed pair against the others", low=1e-9, task="lists")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RatingsOrLists(FactorModel):
    """A factor model whose `parts` depend on its task, and which has a printed form for ratings."""

    tasks: ClassVar[tuple[str, ...]] = ("ratings", "lists")
    needs_trust: ClassVar[bool] = True
    structural: ClassVar[Sequence[str]] = ("disliked_weight",)

    learning_rate: float = setting(0.3, "Adam's step size, before each row's scaling", low=1e-9, lists=0.05)
    disliked_weight: float = setting(
        0.3, "the weight of a pair whose rating is too low to count as liked", task="lists"
    )
    printed: bool = setting(False, "use the paper's objective for ratings as it is printed")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not (self.printed and self.task == "lists"), f"{self.name}'s printed form and presets are for ratings")

    def batch(self, data: Dataset, **graphs: Any) -> Batch:
        if self.task == "lists":
            by_age = pair_weights(data, self.hparams["half_life"])
            weights = np.where(data.rating < data.liked_from, self.disliked_weight, 1) * (
                1 if by_age is None else by_age
            )
            graphs.setdefault("interactions", data.matrix(weights))
        return super().batch(data, **graphs)

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        params = super().first_params(data, batch, run)
        return {name: table for name, table in params.items() if self.task != "lists" or not name.endswith("_bias")}

    def descent(self) -> Descent:
        return Descent(self.loss(), step_sizes=_list_step_sizes) if self.task == "lists" else super().descent()

    def duration(self) -> dict[str, Any]:
        return super().duration() | (_LIST_STEPS if self.task == "lists" and self.stops_early else {})

    def budget(self, data: Dataset) -> int:
        if self.task != "lists":
            return super().budget(data)
        return self.trials or min(30, max(3, _PAIRS_IN_TRIALS // len(data)))


def _list_step_sizes(params: Params, batch: Batch, weights: Weights) -> Params:
    """A popular item ends up with a longer vector. A step of y or w moves many users at once."""
    return {"item": 0.3 * (1 + batch.item_counts) ** 0.25, "implicit": 0.2, "trustee": 0.2}
