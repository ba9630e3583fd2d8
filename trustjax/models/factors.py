"""The base of every model that is a pure loss trained by the common loop."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.losses import Batch, Factors, Params, Weights, init_params, make_batch
from trustjax.models.biases import Biases
from trustjax.models.config import Searched, setting
from trustjax.models.scorer import Scorer, validation_rmse
from trustjax.models.tables import Tables
from trustjax.training import devices
from trustjax.training.loop import Objective, train, train_together
from trustjax.training.run import Run
from trustjax.training.search import Trial, Validator

Loss = Callable[[Params, Batch, Weights], jax.Array]

_MOST_STEPS = 300
_SWEEP_BYTES = 1 << 30  # for the settings that train together
_SMALL_FOR_CPU = 2000  # ratings; above this a CPU runs settings faster one by one


class Problem(NamedTuple):
    """The three arguments of a loss."""

    params: Params
    batch: Batch
    weights: Weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class FactorModel(Searched):
    """A model given by `loss` and `factors`, two pure functions of `(params, batch, weights)`.

    A subclass gets training, tuning, lists, saving and evaluation. Each of its float hyperparameters reaches the
    loss in `weights`, unless it is named in `structural`, which marks those that `build` reads instead.
    """

    tables: ClassVar[Sequence[str]] = ("user", "item", "user_bias", "item_bias")
    logistic: ClassVar[bool] = False
    structural: ClassVar[Sequence[str]] = ("learning_rate",)

    rank: int = setting(10, "the length of a factor vector", low=1, high=1024)
    steps: int | None = setting(None, "full-batch steps; by default, as many as validate best", kind=int)
    learning_rate: float = setting(0.3, "Adam's step size, before each row's scaling", low=1e-9)

    def loss(self) -> Loss:
        """The objective."""
        raise NotImplementedError

    def factors(self) -> Callable[[Params, Batch, Weights], Factors]:
        """The function that reduces parameters to user and item vectors."""
        raise NotImplementedError

    def strengths(self) -> Callable[[Batch, Weights], Params] | None:
        """The function that gives each row's penalty. Rows that are held back more take smaller steps."""
        return None

    def objective(self) -> Objective:
        """The loss and how to descend it."""
        strengths = self.strengths()
        return Objective(self.loss(), step_sizes=strengths and _step_sizes(strengths))

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        """The offset and stretch that turn targets into ratings. Standard scores make one default fit all scales."""
        return float(data.rating.mean()), data.spread

    @staticmethod
    def unit_map(data: Dataset) -> tuple[float, float]:
        """The `rating_map` that puts targets in [0, 1]."""
        return data.scale[0], float(np.ptp(data.scale)) or 1.0

    def build(self, data: Dataset, run: Run, room: Dataset | None) -> tuple[Params, Batch]:
        """The first parameters and the batch."""
        batch = self.batch(data, room)
        return self.first_params(data, batch, run), batch

    def batch(self, data: Dataset, room: Dataset | None, **graphs: Any) -> Batch:
        """The ratings as this model's targets, with the graphs that `make_batch` takes."""
        offset, stretch = self.rating_map(data)
        return make_batch(data, offset=offset, stretch=stretch, room=room, **graphs)

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        """Small random tables, and the solved biases."""
        params = init_params(batch, self.rank, self.tables, scale=0.02, seed=run.seed)
        if "user_bias" in params:
            biases, stretch = self.biases(data), self.rating_map(data)[1]
            params |= {
                "user_bias": (biases.user / stretch).astype(np.float32),
                "item_bias": (biases.item / stretch).astype(np.float32),
            }
        return params

    def weights(self) -> Weights:
        """The float hyperparameters, with open ones at their start."""
        hparams = self.at_start().hparams
        return {name: value for name, value in hparams.items() if type(value) is float and name not in self.structural}

    def problem(self, data: Dataset, *, seed: int = 0) -> Problem:
        """Everything that the loss takes, for use in your own loop."""
        return Problem(*self.at_start().build(data, Run(seed), None), self.weights())

    @property
    def needs_validation(self) -> bool:
        return self.steps is None or super().needs_validation

    def validator(self, split: Split, run: Run) -> Validator:
        @functools.lru_cache(maxsize=1)
        def prepared(config: FactorModel) -> tuple[Params, Batch, Biases]:
            # Padded to the whole data, so that the final fit needs no compiling.
            params, batch = config.build(split.train, run, split.train.whole)
            return params, devices.place(batch, run.mesh), config.biases(split.train)

        def try_together(shared: FactorModel, group: Sequence[dict[str, Any]]) -> list[Trial]:
            params, batch, biases = prepared(shared)
            results = train_together(
                shared.objective(),
                params,
                batch,
                [self.replace(**settings).weights() for settings in group],
                steps=_MOST_STEPS if shared.steps is None else shared.steps,
                learning_rate=shared.learning_rate,
                validate=lambda *point: validation_rmse(shared._scorer(split.train, biases, batch, run, *point), split),
                patience=3 if shared.steps is None else shared.steps + 1,
                run=run,
            )
            # The last step that is as good as the best, noise aside: the fit is then nearer to rest.
            slack = 1 + (self.tolerance(split) if shared.steps is None else np.inf)
            curves = [result.curve for result in results]
            ends = [curve[curve[:, 2] / slack <= curve[:, 2].min()][-1] for curve in curves]
            return [
                Trial({**each, "steps": int(end[0])}, end[2], curve)
                for each, end, curve in zip(group, ends, curves, strict=True)
            ]

        def validate(settings: Sequence[dict[str, Any]]) -> list[Trial]:
            groups: dict[FactorModel, list[dict[str, Any]]] = {}
            for each in settings:
                structure = {name: value for name, value in each.items() if name not in self.weights()}
                groups.setdefault(self.replace(**structure).at_start(), []).append(each)
            trials = []
            for shared, group in groups.items():
                size = _together(*prepared(shared)[:2], len(group), run)
                for start in range(0, len(group), size):
                    part = group[start : start + size]
                    trials += try_together(shared, part + part[-1:] * (size - len(part)))[: len(part)]
            return trials

        return validate

    def learn(self, data: Dataset, run: Run) -> Scorer:
        params, batch = self.build(data, run, None)
        with run.phase("training"):
            batch, weights = devices.place(batch, run.mesh), self.weights()
            options = {"steps": self.steps, "learning_rate": self.learning_rate, "run": run}
            params = train(self.objective(), params, batch, weights, **options).params
            return self._scorer(data, self.biases(data), batch, run, params, weights)

    def _scorer(
        self, data: Dataset, fallback: Biases, batch: Batch, run: Run, params: Params, weights: Weights
    ) -> Tables:
        factors = jax.device_get(devices.compute_tables(self.factors(), run.mesh, params, batch, weights))
        offset, stretch = self.rating_map(data)
        biases = fallback
        if factors.user_bias is not None:
            mean = fallback.mean
            biases = Biases(
                mean,
                offset - mean + stretch * factors.user_bias.astype(np.float64),
                stretch * factors.item_bias.astype(np.float64),
            )
        # An item without ratings keeps some of its random start, which says nothing about it.
        item = factors.item * (data.item_counts > 0)[:, None]
        return Tables(factors.user, item, biases, factors.user_bias is not None, self.logistic, offset, stretch)


@functools.cache
def _step_sizes(strengths: Callable[[Batch, Weights], Params]) -> Callable[[Params, Batch, Weights], Params]:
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


def _together(params: Params, batch: Batch, settings: int, run: Run) -> int:
    """How many settings to train at once under `vmap`."""
    entries = batch.ratings.rows.size + batch.trust.rows.size
    if run.mesh is not None or (jax.default_backend() == "cpu" and entries > _SMALL_FOR_CPU):
        return 1
    each = 6 * sum(table.nbytes for table in params.values()) + 4 * entries * (4 + params["user"].shape[1])
    return int(np.clip(_SWEEP_BYTES // each, 1, settings))
