"""Declaring and checking a model's hyperparameters."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

from trustjax.errors import InputError, require, require_choice

_WORDS = {"true": True, "false": False, "auto": None, "none": None}


def setting(default: Any, help: str, *, kind: type | None = None, **facts: Any) -> Any:
    """A hyperparameter with a default.

    `facts` may hold the limits `low` (0 unless given) and `high`, or `choices`; the only `task` that uses it; and
    `lists`, its default for lists where that differs.
    """
    metadata = {"help": help, "kind": kind or type(default), **facts}
    if "lists" in facts and "grid" not in facts:  # the default waits until the task is known
        return dataclasses.field(default=None, metadata=metadata | {"ratings": default})
    return dataclasses.field(default=default, metadata=metadata)


def tuned(start: float, grid: Sequence[float], help: str, **facts: Any) -> Any:
    """A hyperparameter that, unless given, is chosen from `grid` on validation data, beginning at `start`.

    `facts` are those of `setting`, with `lists` as a pair of start and grid. With `always=True` it is tried even when
    the budget of trials is spent.
    """
    return setting(None, help, kind=type(start), start=start, grid=tuple(grid), **facts)


def half_life_setting(start: float = math.inf, grid: Sequence[float] = (0.03, 0.1, 0.3, 1.0)) -> Any:
    """The field `half_life`, which is tuned if the data has times and may be infinite."""
    help = "the age at which an event or link counts half, as a share of the time that the data spans"
    return tuned(start, grid, help, low=1e-9, high=math.inf, needs_times=True, always=True)


def search_space(field: dataclasses.Field[Any], task: str | None) -> tuple[Any, tuple[Any, ...]]:
    """Where the search for a tuned field starts, and its values in order."""
    facts = field.metadata
    start, grid = facts["lists"] if task == "lists" and "lists" in facts else (facts["start"], facts["grid"])
    return start, tuple(sorted({start, *grid}))


def checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value in the field's type, if it is within the field's limits. Text is read as the command line gives it."""
    name, kind, limits = field.name, field.metadata["kind"], field.metadata
    if "choices" in limits:
        if field.default is None and (value is None or str(value).lower() in ("auto", "none")):
            return None
        require_choice(name, value, limits["choices"])
        return value
    wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
    problem = f"{name} must be {wanted}, not {value!r}"
    if isinstance(value, str):
        try:
            value = _WORDS[value.lower()] if value.lower() in _WORDS else float(value)
        except ValueError:
            raise InputError(problem) from None
    if value is None:
        return field.default
    require(isinstance(value, numbers.Real), problem)
    require((math.isfinite(value) or value == limits.get("high")) and kind(value) == value, problem)
    low, high = limits.get("low", 0), limits.get("high", math.inf)
    require(low <= value <= high, f"{name} must be {f'from {low} to {high}' if high < math.inf else f'at least {low}'}")
    return kind(value)


def describe(field: dataclasses.Field[Any]) -> str:
    """One line of help, with the choices and the default."""
    facts = field.metadata
    choices = f" ({', '.join(facts['choices'])})" if "choices" in facts else ""
    default = "tuned" if "grid" in facts else field.default
    if "ratings" in facts:
        default = f"{facts['ratings']}; for lists {facts['lists']}"
    return f"{facts.get('help', '')}{choices}" + ("" if default is None else f" [{default}]")
