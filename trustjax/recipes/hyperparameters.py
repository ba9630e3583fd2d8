"""Declaring and checking a model's hyperparameters."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from trustjax.data.dataset import Dataset
from trustjax.errors import InputError, require, require_choice

type Presets = Mapping[str, Mapping[str, Any]]

_WORDS = {"true": True, "false": False, "auto": None, "none": None}


@dataclasses.dataclass(frozen=True)
class Hyperparameter:
    """What `setting` or `tuned` says about a field of a config. Both take the attributes from `kind` on as keywords.

    Attributes:
        default: Its value unless one is given or chosen. A search begins here.
        help: A line on what it does.
        grid: The other values to try, or None if it is not tuned.
        kind: Its type, if that is not the default's.
        low, high, choices: The values that it may have.
        lists: For the task `lists`, another default or, if it is tuned, another pair of start and grid.
        task: The only task that uses it.
        when: Says whether a config uses it, given the other hyperparameters.
        needs: Says whether some data has what it takes to tune it.
        always: Whether it is tried even when the budget of trials is spent.
    """

    default: Any
    help: str
    grid: Sequence[Any] | None
    kind: type
    low: float = 0
    high: float = math.inf
    choices: Sequence[Any] | None = None
    lists: Any = None
    task: str | None = None
    when: Callable[[Any], object] = lambda config: True
    needs: Callable[[Dataset], object] = lambda data: True
    always: bool = False

    def for_task(self, task: str) -> "Hyperparameter":
        """With the default and the grid of a task."""
        if task != "lists" or self.lists is None:
            return self
        default, grid = (self.lists, None) if self.grid is None else self.lists
        return dataclasses.replace(self, default=default, grid=grid)

    def checked(self, name: str, value: Any) -> Any:
        """The value in its type, or None for `auto`. Text is read as the command line gives it."""
        if self.choices:
            if value is None or (self.default is None and str(value).lower() in ("auto", "none")):
                return None
            require_choice(name, value, self.choices)
            return value
        if self.kind not in (bool, int, float):
            return value
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[self.kind]
        problem = f"{name} must be {wanted}, not {value!r}"
        if isinstance(value, str):
            try:
                value = _WORDS[value.lower()] if value.lower() in _WORDS else float(value)
            except ValueError:
                raise InputError(problem) from None
        if value is None:
            return None
        require(isinstance(value, numbers.Real), problem)
        is_declared = value in (self.default, *(self.grid or ()))  # as an infinite half-life is
        require((math.isfinite(value) or is_declared) and self.kind(value) == value, problem)
        limits = f"from {self.low} to {self.high}" if self.high < math.inf else f"at least {self.low}"
        require(self.low <= value <= self.high, f"{name} must be {limits}")
        return self.kind(value)

    def describe(self) -> str:
        """One line of help, with the choices and the default."""
        text = f"{self.help} ({', '.join(map(str, self.choices))})" if self.choices else self.help
        if self.default is None:
            return text
        if self.grid is not None:
            return f"{text} [tuned]"
        return f"{text} [{self.default}]" if self.lists is None else f"{text} [{self.default}; for lists {self.lists}]"


def setting(default: Any, help: str, **options: Any) -> Any:
    """A hyperparameter with a default. `options`, such as the limits `low` and `high`, are `Hyperparameter`'s."""
    return _field(default, help, None, options)


def tuned(start: Any, grid: Sequence[Any], help: str, **options: Any) -> Any:
    """A hyperparameter that, unless given, is chosen from `grid` on validation data, beginning at `start`."""
    require(isinstance(grid, Iterable) and not isinstance(grid, str), f"a grid is a list of values, not {grid!r}")
    return _field(start, help, tuple(grid), options)


def _field(default: Any, help: str, grid: Sequence[Any] | None, options: dict[str, Any]) -> Any:
    for name in options:
        require_choice(
            "option of a hyperparameter", name, [each.name for each in dataclasses.fields(Hyperparameter)[3:]]
        )
    declared = Hyperparameter(default, help, grid, **{"kind": type(default), **options})
    waits = grid is not None or declared.lists is not None  # for the search, or until the task is known
    return dataclasses.field(default=None if waits else default, metadata={"hyperparameter": declared})


def hyperparameters_of(config: Any) -> dict[str, Hyperparameter]:
    """Those of a config or of its class, less any plain dataclass field."""
    fields = dataclasses.fields(config)
    return {field.name: field.metadata["hyperparameter"] for field in fields if "hyperparameter" in field.metadata}


def half_life_setting(start: float = math.inf, grid: Sequence[float] = (0.03, 0.1, 0.3, 1.0)) -> Any:
    """The field `half_life`, which is tuned if the data has times and may be infinite."""
    help = "the age at which an event or link counts half, as a share of the time that the data spans"
    return tuned(start, grid, help, low=1e-9, needs=lambda data: data.timed, always=True)


def printed(**values: Any) -> dict[str, Any]:
    """A preset of a paper's values. It trains on all ratings alike until the loss settles, even if it overfits."""
    return {"stopping": "settled", "half_life": math.inf, **values}
