"""What lets a paper's model learn lists too: the same user vectors, without biases, under the all-pairs loss."""

import dataclasses
from collections.abc import Collection
from typing import Any, ClassVar

from trustjax.data.dataset import Dataset
from trustjax.errors import require
from trustjax.losses import Batch, Params, Weights
from trustjax.recipes.factors import FactorModel
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.recipes.lists import ListRecipe
from trustjax.recipes.recipe import Recipe
from trustjax.training.descent import FULL_BATCH_ADAM, slow_decay

# The defaults for lists, here and in the models, were chosen on validation data from Epinions, Yelp and Douban.
_PAIRS_IN_TRIALS = 1_600_000  # a trial for lists, at rank 64, costs about five for ratings


def confidence(start: float) -> Any:
    """The field `confidence` of `list_error`."""
    grid = [start * 2.0**power for power in range(-3, 4)]
    return tuned(start, grid, "scales the weight of an observed pair against the others", low=1e-9, task="lists")


def unless_printed(config: Any) -> bool:
    """The `when` of a penalty that a paper's printed objective lacks."""
    return not config.printed


@dataclasses.dataclass(frozen=True, kw_only=True)
class RatingsOrLists(FactorModel):
    """A factor model whose `parts` depend on its task, and which has a printed form for ratings."""

    tasks: ClassVar[tuple[str, ...]] = ("ratings", "lists")
    needs_trust: ClassVar[bool] = True
    structural: ClassVar[Collection[str]] = ("disliked_weight",)

    learning_rate: float = setting(0.3, "Adam's step size, before each row's scaling", low=1e-9, lists=0.05)
    disliked_weight: float = setting(
        0.3, "the weight of a pair whose rating is too low to count as liked", task="lists"
    )
    printed: bool = setting(False, "use the paper's objective for ratings as it is printed")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not (self.printed and self.task == "lists"), f"{self.name}'s printed form and presets are for ratings")

    def recipe(self) -> Recipe:
        if not isinstance(recipe := super().recipe(), ListRecipe):
            return recipe
        return dataclasses.replace(
            recipe,
            tables={name: axis for name, axis in recipe.tables.items() if not name.endswith("_bias")},
            disliked_weight=self.disliked_weight,
            direction=FULL_BATCH_ADAM,
            schedule=slow_decay,
            row_steps=_list_steps,
            most_steps=40,
            check_every=10,
        )

    def budget(self, data: Dataset) -> int:
        return min(30, max(3, _PAIRS_IN_TRIALS // len(data))) if self.task == "lists" else super().budget(data)


def _list_steps(params: Params, batch: Batch, weights: Weights) -> Params:
    """A popular item ends up with a longer vector. A step of y or w moves many users at once."""
    return {"item": 0.3 * (1 + batch.item_counts) ** 0.25, "implicit": 0.2, "trustee": 0.2}
