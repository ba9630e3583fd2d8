"""How a factor model is trained. `RatingRecipe` and `ListRecipe` add what depends on the task."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.losses import Batch, Factors, Params, Weights, init_params
from trustjax.losses.parts import Embedding, Loss
from trustjax.serving.scorer import Scorer
from trustjax.training.descent import FULL_BATCH_ADAM, Descent, Schedule, StepSize, slow_decay
from trustjax.training.loop import Result, train_together
from trustjax.training.run import Run

type RowSteps = Callable[[Params, Batch, Weights], Params]

_STEPS_IN_A_CALL = 25  # when nothing is checked; each call allocates its buffers anew
_DENSE_STEP, _DENSE_PENALTY = 0.03, 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(abc.ABC):
    """All that the training loop needs to know about a model, for one task.

    Attributes:
        tables: The axis of each table of parameters, by the table's name.
        rank: The length of their rows.
        loss, embedding: What is minimised, and what reduces the parameters to user and item vectors.
        half_life: The age at which a pair counts half.
        attributes, histories: Whether the batch holds these.
        learning_rate, direction, schedule, project: As in `Descent`.
        row_steps: Gives some tables a factor on the step, as one number or one for each row.
        steps: How many steps to take. If None, `until_settled` or validation data decides.
        most_steps, check_every, patience: Validation ends after `patience` checks without a gain, or at `most_steps`.
    """

    tables: Mapping[str, str]
    rank: int
    loss: Loss
    embedding: Embedding
    half_life: float
    attributes: bool
    histories: bool
    learning_rate: float
    direction: optax.GradientTransformation = FULL_BATCH_ADAM
    schedule: Schedule = slow_decay
    project: Callable[[Params], Params] | None = None
    row_steps: RowSteps | None = None
    steps: int | None
    until_settled: bool
    most_steps: int = 300
    check_every: int = 5
    patience: int = 3

    @abc.abstractmethod
    def batch(self, data: Dataset, graphs: Mapping[str, sp.csr_array]) -> Batch:
        """The data as the task's targets, with further graphs by name."""

    @abc.abstractmethod
    def check(self, split: Split, mesh: Any) -> Callable[[Factors], jax.Array]:
        """A compiled function that gives the error of some factors on held-out pairs, so it stays on the device."""

    @abc.abstractmethod
    def chosen(self, curve: np.ndarray, noise: float) -> np.ndarray:
        """The row of (step, loss, error) to stop at. Errors differ by chance by about the share `noise`."""

    @abc.abstractmethod
    def scorer(self, factors: Factors, data: Dataset) -> Scorer:
        """What serves the trained factors."""

    def first_params(self, data: Dataset, batch: Batch, seed: int) -> Params:
        """Small random tables."""
        return init_params(batch, self.rank, self.tables, scale=0.02, seed=seed)

    @property
    def descent(self) -> Descent:
        """The loss and how to descend it."""
        sizes = _StepSizes(tuple(self.tables), self.row_steps)
        return Descent(self.loss, self.direction, self.schedule, Batch.at_step, sizes, self.project)

    @property
    def stops_early(self) -> bool:
        """Whether validation data is to choose the number of steps."""
        return self.steps is None and not self.until_settled

    def train(
        self, params: Params, batch: Batch, weights: Sequence[Weights], run: Run, validate: Any = None
    ) -> list[Result]:
        """Trains once for each of some `weights`. `validate` is for a recipe that `stops_early`."""
        length: dict[str, Any]
        if self.steps is not None:
            length = {"steps": self.steps, "check_every": _STEPS_IN_A_CALL}
        elif self.until_settled:
            length = {"steps": 10 * self.most_steps, "check_every": _STEPS_IN_A_CALL, "until_settled": True}
        else:
            length = {"steps": self.most_steps, "check_every": self.check_every, "validate": validate}
        options: dict[str, Any] = {"learning_rate": self.learning_rate, "patience": self.patience, "lower_rate": True}
        return train_together(self.descent, params, batch, weights, run=run, **options, **length)


def near_best(curve: np.ndarray, share: float) -> np.ndarray:
    """The rows of a curve whose error is within some share of the lowest."""
    lowest = np.nanmin(curve[:, 2])
    return curve[curve[:, 2] <= lowest + share * abs(lowest)]


@dataclasses.dataclass(frozen=True)
class _StepSizes:
    """A step of a dense layer moves every score at once, so it is a small share of a table's, with weight decay.

    A table is one that the model names, or any other array with a row for each user or item, such as Flax's `Embed`.
    """

    tables: tuple[str, ...]
    row_steps: RowSteps | None

    def __call__(self, params: Params, batch: Batch, weights: Weights) -> Any:
        rows = self.row_steps(params, batch, weights) if self.row_steps else {}

        def of_leaf(path: Any, leaf: jax.Array) -> StepSize:
            name = getattr(path[0], "key", None) if path else None
            if name in self.tables or (leaf.ndim and len(leaf) in batch.shape):
                return StepSize(rows.get(name, 1))  # type: ignore[arg-type]
            decay = weights.get("dense_penalty", _DENSE_PENALTY) if leaf.ndim > 1 else None  # none on offsets
            return StepSize(weights.get("dense_step", _DENSE_STEP), decay)

        return jax.tree.map_with_path(of_leaf, params)
