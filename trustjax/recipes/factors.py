"""The configs of models that are a pure loss, trained by the common loop."""

import dataclasses
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import scipy.sparse as sp

from trustjax import devices, losses
from trustjax.data.ageing import with_aged_links
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.errors import require
from trustjax.losses import Batch, Factors, Params, Parts, Weights
from trustjax.losses.params import LossWeights, axes_of
from trustjax.losses.parts import Embedding, Loss, Strengths
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.hyperparameters import half_life_setting, setting, tuned
from trustjax.recipes.lists import ListRecipe
from trustjax.recipes.ratings import ByCurvature, RatingRecipe
from trustjax.recipes.recipe import Recipe
from trustjax.recipes.trials import factor_validator
from trustjax.serving.scorer import Scorer
from trustjax.sparse import Array, key_of
from trustjax.training.descent import InverseDecay
from trustjax.training.run import Run
from trustjax.training.search import Validator

_TASK_OF = {losses.rating_error: "ratings", losses.list_error: "lists", losses.sampled_bpr: "lists"}
_OF_THE_LOOP = ("trials", "defend", "steps", "learning_rate", "half_life")


class Problem(NamedTuple):
    """The three arguments of a loss."""

    params: Params
    batch: Batch
    weights: Weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class FactorModel(WithBiases):
    """A model given by its `parts`, which are pure functions, and by the `tables` and `graphs` that they read.

    A subclass gets training, tuning, lists, devices, saving and evaluation. Its numbers reach the loss in `weights`.

    Attributes:
        tables: The axis of each table of parameters: `users`, `items`, or an attribute's values, as in `items.genre`.
        structural: The float fields that `graphs` or `build` read, so that a change of one builds the batch again.
        reads_attributes, reads_order: Whether the batch holds attributes, and the users' histories in order.
    """

    tables: ClassVar[Collection[str]] = {"user": "users", "item": "items", "user_bias": "users", "item_bias": "items"}
    structural: ClassVar[Collection[str]] = ()
    reads_order: ClassVar[bool] = False

    rank: int = setting(10, "the length of a factor vector", low=1, high=1024, lists=64)
    steps: int | None = tuned(
        None,
        (),
        "gradient steps; by default, as many as `stopping` finds",
        kind=int,
        when=lambda config: config.stopping == "validation",
    )
    stopping: str = setting(
        "validation", "stop at the best validation score, or when the loss settles", choices=("validation", "settled")
    )
    learning_rate: float = setting(0.3, "Adam's step size, before each row's scaling", low=1e-9, lists=0.03)
    half_life: float | None = half_life_setting()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if set(axes_of(cls.tables).values()) - {"users", "items"}:
            cls.reads_attributes = True

    # What a subclass may define

    def parts(self) -> Parts:
        """The embedding, the objective and the penalties."""
        return Parts(losses.plain_factors, losses.rating_error)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        """Graphs for the batch, beside or in place of those that `make_batch` gives."""
        return {}

    def dense_params(self, key: Array, tables: Params, batch: Batch) -> Params:
        """First values by name for what is no table. Each may be any tree, such as a Flax module's `init` gives."""
        return {}

    def build(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        """The first parameters and the batch."""
        batch = self.batch(data, **self.graphs(data, run))
        return self.first_params(data, batch, run), batch

    def loss(self) -> Loss:
        """What is minimised."""
        return self.parts()

    def factors(self) -> Embedding:
        """The function that reduces parameters to user and item vectors."""
        return self.parts().embedding

    def strengths(self) -> Strengths | None:
        """The function that gives each row's penalty. For ratings, rows that are held back more take smaller steps."""
        return self.parts().strengths

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        """The offset and spread that turn targets into ratings. Standard scores make one default fit all scales."""
        return data.mean_rating, data.spread

    def recipe(self) -> Recipe:
        """All of the above for this config's task, with how to descend the loss and when to stop."""
        task = self.task or self.tasks[0]
        needed = _TASK_OF.get(getattr(self.loss(), "objective", None), task)  # type: ignore[arg-type]
        require(needed == task, f"{self.name}'s objective learns {needed}, so its class needs tasks = ({needed!r},)")
        common: dict[str, Any] = {
            "tables": axes_of(self.tables),
            "loss": self.loss(),
            "embedding": self.factors(),
            "attributes": self.reads_attributes,
            "histories": self.reads_order,
            "until_settled": self.stopping == "settled",
            **{name: getattr(self, name) for name in ("rank", "half_life", "learning_rate", "steps")},
        }
        if task == "lists":
            return ListRecipe(**common)
        row_steps = None if (strengths := self.strengths()) is None else ByCurvature(strengths)
        return RatingRecipe(**common, rating_map=self.rating_map, biases=self.biases, row_steps=row_steps)

    # What follows from those

    def batch(self, data: Dataset, **graphs: sp.csr_array) -> Batch:
        """The data as this model's targets, with further graphs by name."""
        return self.recipe().batch(data, graphs)

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        """The tables, and any dense parameters."""
        tables = self.recipe().first_params(data, batch, run.seed)
        return tables | self.dense_params(key_of(np.array([run.seed, 1], np.uint32)), tables, batch)

    def weights(self) -> Weights:
        """The numbers that the loss reads, with open ones at their start."""
        numbers = {name: value for name, value in self.at_start().hparams.items() if isinstance(value, int | float)}
        return LossWeights.of({name: numbers[name] for name in numbers.keys() - {*_OF_THE_LOOP, *self.structural}})

    def problem(self, data: Dataset, *, seed: int = 0) -> Problem:
        """Everything that the loss takes, for use in your own loop."""
        return self.for_data(data).at_start()._problem(data, Run(seed))

    def _problem(self, data: Dataset, run: Run) -> Problem:
        params, batch = self.build(with_aged_links(data, self.hparams["half_life"]), run)
        return Problem(params, dataclasses.replace(batch, seed=np.array([0, run.seed], np.uint32)), self.weights())

    def validator(self, split: Split, run: Run) -> Validator:
        return factor_validator(self, split, run)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return self.recipe().scorer(self._trained(data, run)[1], data)

    def _trained(self, data: Dataset, run: Run) -> tuple[Params, Factors]:
        recipe, (params, batch, weights) = self.recipe(), self._problem(data, run)
        with run.phase("training"):
            batch = devices.place(batch, run.mesh)
            (result,) = recipe.train(params, batch, [weights], run)
            factors = jax.device_get(devices.compute_tables(recipe.embedding, run.mesh, result.params, batch, weights))
        if not result.descended:
            run.notes.append(f"{self.name} is untrained: no step helped, so it predicts from its first values")
        return result.params, factors


def triple_penalty(start: float) -> float | None:
    """The field `penalty`, which `losses.triple_strengths` reads."""
    return tuned(start, (1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3), "L2 on the rows of each sampled triple")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampledModel(FactorModel):
    """A list model that draws interactions at each step. A subclass names its `parts` and `graphs`."""

    tasks: ClassVar[tuple[str, ...]] = ("lists",)
    tables: ClassVar[Collection[str]] = {"user": "users", "item": "items"}

    penalty: float | None = triple_penalty(1e-3)
    learning_rate: float = setting(0.1, "Adam's first step size", low=1e-9)
    batch_size: int = setting(65_536, "the most interactions that a step draws", low=1)

    def recipe(self) -> Recipe:
        # NDCG rises slowly for hundreds of steps, so one lucky check of few users would end training far too soon.
        changes: dict[str, Any] = {"most_steps": 1000, "check_every": 50, "patience": 6, "check_users": 8192}
        changes |= {"batch_size": self.batch_size, "schedule": InverseDecay(100)}
        return dataclasses.replace(super().recipe(), **changes)
