"""What the models that learn from sampled triples share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.losses import Batch, Params, Weights
from trustjax.recipes.factors import FactorModel
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.sparse import Array
from trustjax.training.descent import Descent

# Chosen on the validation parts of Yelp and Last.fm.
_HALVED_AFTER = 100  # steps; large steps find the shape soon, and smaller ones then average out the sampling


def triple_penalty(start: float) -> float | None:
    """The field `penalty`, which `losses.triple_strengths` reads."""
    return tuned(start, (1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3), "L2 on the rows of each sampled triple")


def dense_step_setting(start: float) -> float | None:
    """The field `dense_step`, for a model that has parameters beside its `tables`."""
    return tuned(start, (0.003, 0.01, 0.1, 1.0), "the dense layers' step, as a share of the learning rate")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampledModel(FactorModel):
    """A list model that draws interactions at each step. A subclass names its `parts` and `graphs`."""

    tasks: ClassVar[tuple[str, ...]] = ("lists",)
    tables: ClassVar[Sequence[str]] = ("user", "item")
    most_steps: ClassVar[int] = 1000
    check_every: ClassVar[int] = 25

    penalty: float | None = triple_penalty(1e-3)
    learning_rate: float = setting(0.1, "Adam's first step size", low=1e-9)
    batch_size: int = setting(65_536, "the most interactions that a step draws", low=1)

    def sample_size(self, data: Dataset) -> int:
        return min(self.batch_size, len(data if data.whole is None else data.whole))

    def descent(self) -> Descent:
        return super().descent()._replace(schedule=_schedule, step_sizes=_step_sizes(tuple(self.tables)))


def _schedule(step: Array, total: Array) -> Array:
    """It ignores the total, so the final fit retraces the run that validation stopped."""
    return 1 / (1 + step / _HALVED_AFTER)


@functools.cache
def _step_sizes(tables: tuple[str, ...]) -> Callable[[Params, Batch, Weights], Params]:
    """A dense layer moves every user at once, so a model may give it a smaller step than the tables'."""
    return lambda params, batch, weights: {name: weights.get("dense_step", 1) for name in params if name not in tables}


def glorot(seed: int, **shapes: tuple[int, ...]) -> Params:
    """First values for dense layers, whose last two axes are inputs and outputs (Glorot and Bengio, 2010)."""
    rng = np.random.default_rng([seed, 1])
    return {
        name: rng.standard_normal(shape, np.float32) * (2 / sum(shape[-2:])) ** 0.5 for name, shape in shapes.items()
    }
