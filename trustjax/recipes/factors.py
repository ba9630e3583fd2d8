"""The base of every model that is a pure loss trained by the common loop."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.data.ageing import pair_weights, with_aged_links
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.losses import Batch, Factors, Params, Parts, Weights, init_params, make_batch, plain_factors, rating_error
from trustjax.losses.parts import Embedding, Loss, Strengths
from trustjax.recipes.biases import WithBiases
from trustjax.recipes.hyperparameters import half_life_setting, setting
from trustjax.recipes.trials import factor_validator
from trustjax.serving.biases import Biases
from trustjax.serving.scorer import Scorer
from trustjax.serving.tables import Tables
from trustjax.serving.vectors import Vectors
from trustjax.training.descent import ADAM, Descent, no_decay
from trustjax.training.loop import train
from trustjax.training.run import Run
from trustjax.training.search import Validator

_STEPS_IN_A_CALL = 25  # when nothing is checked; each call allocates its buffers anew


class Problem(NamedTuple):
    """The three arguments of a loss."""

    params: Params
    batch: Batch
    weights: Weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class FactorModel(WithBiases):
    """A model given by its `parts`, which are pure functions, and by the `graphs` that they read.

    A subclass gets training, tuning, lists, devices, saving and evaluation. Each of its float hyperparameters reaches
    the loss in `weights`, unless it is named in `structural`, which marks those that `graphs` or `build` read instead.
    """

    tables: ClassVar[Sequence[str]] = ("user", "item", "user_bias", "item_bias")
    structural: ClassVar[Sequence[str]] = ()
    logistic: ClassVar[bool] = False  # whether the objective passes predictions through the logistic function
    most_steps: ClassVar[int] = 300
    check_every: ClassVar[int] = 5

    rank: int = setting(10, "the length of a factor vector", low=1, high=1024, lists=64)
    steps: int | None = setting(None, "gradient steps; by default, as many as `stopping` finds", kind=int)
    stopping: str = setting(
        "validation", "stop at the best validation score, or when the loss settles", choices=("validation", "settled")
    )
    learning_rate: float = setting(0.3, "Adam's step size, before each row's scaling", low=1e-9, lists=0.03)
    half_life: float | None = half_life_setting()

    # What a subclass names

    def parts(self) -> Parts:
        """The embedding, the objective and the penalties."""
        return Parts(plain_factors, rating_error)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        """Graphs for the batch, beside or in place of those that `make_batch` gives."""
        return {}

    def sample_size(self, data: Dataset) -> int:
        """How many interactions the objective draws at each step, or 0 if it takes the whole batch."""
        return 0

    def build(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        """The first parameters and the batch."""
        batch = self.batch(data, **self.graphs(data, run))
        return self.first_params(data, batch, run), batch

    # What follows from those

    def loss(self) -> Loss:
        """What is minimised."""
        return self.parts()

    def factors(self) -> Embedding:
        """The function that reduces parameters to user and item vectors."""
        return self.parts().embedding

    def strengths(self) -> Strengths | None:
        """The function that gives each row's penalty. Rows that are held back more take smaller steps."""
        return self.parts().strengths

    def descent(self) -> Descent:
        """The loss and how to descend it."""
        if self.task == "lists" or self.tasks[0] == "lists":
            return Descent(self.loss(), ADAM, no_decay, Batch.at_step)
        strengths = self.strengths()
        return Descent(self.loss(), draw=Batch.at_step, step_sizes=strengths and _step_sizes(strengths))

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        """The offset and spread that turn targets into ratings. Standard scores make one default fit all scales."""
        return float(data.rated.rating.mean()), data.spread

    @staticmethod
    def unit_map(data: Dataset) -> tuple[float, float]:
        """The `rating_map` that puts targets in [0, 1]."""
        return data.scale[0], float(np.ptp(data.scale)) or 1.0

    def batch(self, data: Dataset, **graphs: Any) -> Batch:
        """The data as this model's targets, with further graphs by name. Older pairs weigh less, by `half_life`."""
        pairs = self.aim.targets(data)
        weights = pair_weights(pairs, self.hparams["half_life"])
        if weights is not None:
            graphs.setdefault("interactions" if self.task == "lists" else "confidence", pairs.matrix(weights))
        offset, spread = (0.0, 1.0) if self.task == "lists" else self.rating_map(data)
        return make_batch(
            data, task=self.task, offset=offset, stretch=spread, sample_size=self.sample_size(data), **graphs
        )

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        """Small random tables and, for ratings, the solved biases."""
        params = init_params(batch, self.rank, self.tables, scale=0.02, seed=run.seed)
        if "user_bias" in params and self.task != "lists":
            biases, spread = self.biases(data), self.rating_map(data)[1]
            params["user_bias"] = ((biases.user + biases.mean - data.rated.rating.mean()) / spread).astype(np.float32)
            params["item_bias"] = (biases.item / spread).astype(np.float32)
        return params

    def weights(self) -> Weights:
        """The float hyperparameters that the loss reads, with open ones at their start."""
        structural = {"learning_rate", "half_life", *self.structural}
        hparams = self.at_start().hparams
        return {name: value for name, value in hparams.items() if type(value) is float and name not in structural}

    def start(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        """`build`, on links that have aged, and with a key from the seed."""
        params, batch = self.build(with_aged_links(data, self.hparams["half_life"]), run)
        return params, dataclasses.replace(batch, key=np.array([0, run.seed], np.uint32))

    def problem(self, data: Dataset, *, seed: int = 0) -> Problem:
        """Everything that the loss takes, for use in your own loop."""
        config = self.for_data(data).at_start()
        return Problem(*config.start(data, Run(seed)), config.weights())

    # Fitting

    @property
    def stops_early(self) -> bool:
        """Whether validation data is to choose the number of steps."""
        return self.steps is None and self.stopping == "validation"

    @property
    def needs_validation(self) -> bool:
        return self.stops_early or super().needs_validation

    def duration(self) -> dict[str, Any]:
        """The loop's options for how far and how fast to go."""
        options = {"learning_rate": self.learning_rate, "lower_rate": True}
        if self.stops_early:
            return options | {"steps": self.most_steps, "check_every": self.check_every}
        options |= {"check_every": _STEPS_IN_A_CALL}
        return options | (
            {"steps": 10 * self.most_steps, "until_settled": True} if self.steps is None else {"steps": self.steps}
        )

    def validator(self, split: Split, run: Run) -> Validator:
        return factor_validator(self, split, run)

    def learn(self, data: Dataset, run: Run) -> Scorer:
        params, batch = self.start(data, run)
        with run.phase("training"):
            batch, weights = devices.place(batch, run.mesh), self.weights()
            result = train(self.descent(), params, batch, weights, run=run, **self.duration())
            factors = jax.device_get(devices.compute_tables(self.factors(), run.mesh, result.params, batch, weights))
        if not result.descended:
            run.notes.append(f"{self.name} is untrained: no step helped, so it predicts from its first values")
        return _vectors(factors, data) if self.task == "lists" else self._tables(factors, data)

    def _tables(self, factors: Factors, data: Dataset) -> Tables:
        (offset, spread), biases = self.rating_map(data), self.biases(data)
        if factors.user_bias is not None and factors.item_bias is not None:
            user_bias, item_bias = (spread * bias.astype(np.float64) for bias in (factors.user_bias, factors.item_bias))
            biases = Biases(data, biases.mean, offset - biases.mean + user_bias, item_bias)
        # An item without ratings keeps some of its random start, which says nothing about it.
        rated = data.rated.user_counts > 0, data.rated.item_counts > 0
        item = factors.item * rated[1][:, None]
        return Tables(factors.user, item, biases, factors.user_bias is not None, self.logistic, offset, spread, *rated)


def _vectors(factors: Factors, data: Dataset) -> Vectors:
    user, item = factors.user, factors.item
    if factors.item_bias is not None:
        user, item = np.column_stack([user, np.ones_like(user[:, 0])]), np.column_stack([item, factors.item_bias])
    return Vectors(data, user * data.active_users[:, None], item)


@functools.cache
def _step_sizes(strengths: Strengths) -> Callable[[Params, Batch, Weights], Params]:
    """Steps of 1 / √curvature. With one size for all rows, the stiff ones would swing about while others crawl."""

    def step_sizes(params: Params, batch: Batch, weights: Weights) -> Params:
        from_data = {
            "user": 0.1 * batch.user_counts,
            "item": 0.1 * batch.item_counts,
            "user_bias": 30 * (1 + batch.user_counts),  # the biases start out solved
            "item_bias": 30 * (1 + batch.item_counts),
        }
        return {
            name: jnp.power(1 + from_data.get(name, 0) + held, -0.5) for name, held in strengths(batch, weights).items()
        }

    return step_sizes
