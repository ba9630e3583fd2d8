"""What all models' settings have in common."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.errors import InputError, require, require_choice
from trustjax.models.biases import Biases, Popularity, solve_biases
from trustjax.models.scorer import Scorer, validation_rmse
from trustjax.training.run import Run
from trustjax.training.search import Trial, Validator, noise_level

_BIAS_PENALTIES = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0, 64.0, 256.0)
_WORDS = {"true": True, "false": False, "auto": None, "none": None}


def setting(default: Any, help: str, *, kind: type | None = None, **limits: Any) -> Any:
    """A hyperparameter with a default. `limits` are `low` (0 unless given) and `high`, or `choices`."""
    return dataclasses.field(default=default, metadata={"help": help, "kind": kind or type(default), **limits})


def tuned(start: float, grid: Sequence[float], help: str, **limits: Any) -> Any:
    """A hyperparameter that, unless given, is chosen from `grid` on validation ratings, beginning at `start`."""
    return setting(None, help, kind=type(start), start=start, grid=tuple(sorted({start, *grid})), **limits)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A model's hyperparameters. Those left as None are chosen on validation ratings."""

    name: ClassVar[str]
    needs_trust: ClassVar[bool] = False
    reads_trust: ClassVar[bool] = False  # uses links if there are any
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.metadata:
                object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def create(cls, preset: str | None = None, **hparams: Any) -> Self:
        """A config from a preset and further hyperparameters, which may be given as text."""
        for name in hparams:
            require_choice(f"{cls.name} hyperparameter", name, [field.name for field in dataclasses.fields(cls)])
        if preset is not None:
            require(cls.presets, f"{cls.name} has no presets")
            require_choice(f"{cls.name} preset", preset, cls.presets)
        return cls(**{**(cls.presets[preset] if preset else {}), **hparams})

    @classmethod
    def describe(cls) -> dict[str, str]:
        """A line on each hyperparameter, and on the presets."""
        lines = {}
        for field in dataclasses.fields(cls):
            choices = f" ({', '.join(field.metadata['choices'])})" if "choices" in field.metadata else ""
            default = "tuned" if "grid" in field.metadata else field.default
            lines[field.name] = f"{field.metadata.get('help', '')}{choices}" + (
                "" if default is None else f" [{default}]"
            )
        return lines | (
            {"preset": f"the settings that a paper prints ({', '.join(cls.presets)})"} if cls.presets else {}
        )

    def replace(self, **hparams: Any) -> Self:
        """A copy with some hyperparameters changed."""
        return self.create(**{**self.hparams, **hparams})

    @property
    def hparams(self) -> dict[str, Any]:
        """All hyperparameters by name."""
        return dataclasses.asdict(self)

    def open_fields(self) -> list[dataclasses.Field[Any]]:
        """The hyperparameters that are still to be tuned, in the order in which they are searched."""
        return [
            field
            for field in dataclasses.fields(self)
            if "grid" in field.metadata and getattr(self, field.name) is None
        ]

    def at_start(self) -> Self:
        """A copy with every open hyperparameter at the value where its search begins."""
        return self.replace(**{field.name: field.metadata["start"] for field in self.open_fields()})

    @property
    def needs_validation(self) -> bool:
        """Whether anything is left to choose on validation ratings."""
        return bool(self.open_fields())

    def budget(self, data: Dataset) -> int:
        """How many settings the search may try."""
        return 1

    def tolerance(self, split: Split) -> float:
        """The share of the validation error that a change of settings must gain."""
        return 1e-5

    def validator(self, split: Split, run: Run) -> Validator:
        """A function that scores settings on `split`."""

        def trial(settings: dict[str, Any]) -> Trial:
            return Trial(settings, validation_rmse(self.replace(**settings).at_start().learn(split.train, run), split))

        return lambda settings: [trial(each) for each in settings]

    def learn(self, data: Dataset, run: Run) -> Scorer:
        """Fits all of `data`. No hyperparameter is open any more."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bias(Config):
    """The global mean plus a penalised bias for each user and item. Other models start from it or fall back on it."""

    name: ClassVar[str] = "bias"

    user_bias_penalty: float | None = tuned(6.0, _BIAS_PENALTIES, "shrinks user biases, as a count of average ratings")
    item_bias_penalty: float | None = tuned(3.0, _BIAS_PENALTIES, "shrinks item biases, as a count of average ratings")

    def biases(self, data: Dataset) -> Biases:
        """The solved biases."""
        start = self.at_start().hparams
        return solve_biases(data, start["user_bias_penalty"], start["item_bias_penalty"])

    def budget(self, data: Dataset) -> int:
        return 20

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return self.biases(data)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Popular(Bias):
    """Lists the most rated items, and predicts ratings as `bias` does."""

    name: ClassVar[str] = "popular"

    def learn(self, data: Dataset, run: Run) -> Scorer:
        return Popularity(**vars(self.biases(data)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Searched(Bias):
    """A model with hyperparameters of its own to tune. All such models get the same budget."""

    trials: int | None = setting(
        None, "settings that tuning may try; by default 30, fewer on large data", kind=int, low=1
    )

    def budget(self, data: Dataset) -> int:
        return self.trials or min(30, max(8, 3_000_000 // len(data)))

    def tolerance(self, split: Split) -> float:
        return noise_level(len(split.test))


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value in the field's type, if it is within the field's limits."""
    name, kind, limits = field.name, field.metadata["kind"], field.metadata
    if "choices" in limits:
        require_choice(name, value, limits["choices"])
        return value
    problem = (
        f"{name} must be { ({bool: 'true or false', int: 'a whole number'}.get(kind, 'a number')) }, not {value!r}"
    )
    if isinstance(value, str):
        try:
            value = _WORDS[value.lower()] if value.lower() in _WORDS else float(value)
        except ValueError:
            raise InputError(problem) from None
    if value is None:
        return field.default
    require(isinstance(value, numbers.Real) and math.isfinite(value) and kind(value) == value, problem)
    low, high = limits.get("low", 0), limits.get("high", math.inf)
    require(
        low <= value <= high, f"{name} must be {f'from {low} to {high}' if 'high' in limits else f'at least {low}'}"
    )
    return kind(value)
