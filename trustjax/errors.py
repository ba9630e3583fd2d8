"""What the user is told: notices, and the error that a mistake raises."""

import contextlib
import importlib
import numbers
import re
import sys
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad data, a bad setting or a bad model file. The message is one line that names the cause.

    It is written with the command line's flags, and Python shows the arguments of the same names.
    """

    @property
    def with_flags(self) -> str:
        """The message for the command line."""
        return super().__str__()

    def __str__(self) -> str:
        return re.sub(r"(?<![^\s(`])--(?=[a-z][a-z_]+\b)", "", self.with_flags)


class EmptyError(InputError):
    """A file or table without any row of data."""


def notice(text: str) -> None:
    """Writes a line to standard error. If that is closed, full or has lost its reader, the work goes on without it."""
    if sys.stderr is not None:  # or `print` would write among the results
        with contextlib.suppress(OSError, ValueError):
            print(text, file=sys.stderr, flush=True)


def require(condition: object, message: str) -> None:
    """Raises `InputError` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Raises `InputError`, listing the choices, unless `value` is one of them."""
    choices = list(choices)
    require(value in choices, f"unknown {name} {value!r}; choose from {', '.join(map(str, choices))}")


def require_count(name: str, value: object, least: int) -> None:
    """Raises `InputError` unless `value` is a whole number, and at least `least`."""
    fits = isinstance(value, numbers.Integral) and int(value) >= least
    require(fits, f"{name} must be a whole number, and at least {least}, not {value!r:.60}")


def require_numbers(**values: object) -> None:
    """Raises `InputError` unless each of some arguments is a number."""
    for name, value in values.items():
        require(isinstance(value, numbers.Real), f"{name} must be a number, not {value!r:.60}")


def require_matrices(**values: object) -> None:
    """Raises `InputError` unless each of some arguments is a sparse matrix or a 2-D array."""
    for name, value in values.items():
        require(getattr(value, "ndim", 0) == 2, f"{name} must be a matrix, not {value!r:.60}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'{module} is missing; in the trustjax checkout, run: pip install ".[{extra}]"') from error
