"""Named axes of saved arrays, as in `Annotated[np.ndarray, "users rank+1"]`.

`users` and `items` are the data's sizes, and any other name need only agree within one dataclass. `_` is any length.
`-> items` says that the values are rows of that axis.
Floats must be finite, unless a second annotation says "may be NaN".
"""

import dataclasses
import functools
import typing
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset

T = TypeVar("T")


class Layout(NamedTuple):
    """Each axis as a name and a number of further rows, the axis that the values index, and whether NaN is allowed."""

    axes: tuple[tuple[str, int], ...]
    indexes: str
    gaps: bool


@functools.cache
def hints(cls: Any) -> dict[str, Any]:
    """The type of each field of a dataclass."""
    found = typing.get_type_hints(cls, include_extras=True)
    return {field.name: found[field.name] for field in dataclasses.fields(cls)}


def _layout(hint: Any) -> Layout | None:
    for each in (hint, *typing.get_args(hint)):  # the annotation may stand inside `| None` or a dict
        if typing.get_origin(each) is typing.Annotated:
            text, *remarks = each.__metadata__
            shape, _, indexes = text.partition("->")
            axes = tuple((name, int(more or 0)) for name, _, more in (axis.partition("+") for axis in shape.split()))
            return Layout(axes, indexes.strip(), "may be NaN" in remarks)
    return None


def _arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _arrays(each)
    elif value is not None:
        yield value


def check(state: Any, sizes: Mapping[str, int]) -> None:
    """Raises ValueError unless the arrays in a dataclass, and in those that it holds, fit their annotations."""
    if isinstance(state, Dataset):
        sizes = {"users": len(state.users), "items": len(state.items)}
    own = dict(sizes)
    for name, hint in hints(state.__class__).items():
        layout, problem = _layout(hint), f"{type(state).__name__}.{name} does not fit the rest"
        for value in _arrays(getattr(state, name)):
            if dataclasses.is_dataclass(value):
                check(value, sizes)
            elif not _fits(value, layout, own):
                raise ValueError(problem)


def _fits(value: Any, layout: Layout | None, sizes: dict[str, int]) -> bool:
    numbers = value.data if sp.issparse(value) else value
    if isinstance(numbers, np.ndarray):
        if numbers.dtype.kind not in "biuf":
            return False
        if not (~np.isinf(numbers) if layout and layout.gaps else np.isfinite(numbers)).all():
            return False
    if layout is None:
        return True
    if len(value.shape) != len(layout.axes):
        return False
    for (name, more), length in zip(layout.axes, value.shape, strict=True):
        if name != "_" and length - more != (int(name) if name.isdigit() else sizes.setdefault(name, length - more)):
            return False
    return not layout.indexes or (
        value.dtype.kind == "i" and bool(((value >= 0) & (value < sizes[layout.indexes])).all())
    )


def with_only(state: T, kept: Mapping[str, np.ndarray]) -> T:
    """Learned state with only those rows of the axes `users` and `items` where the masks in `kept` are true."""

    def cut(value: Any, layout: Layout | None) -> Any:
        if dataclasses.is_dataclass(value):
            return with_only(value, kept)
        if isinstance(value, tuple):
            return tuple(cut(each, layout) for each in value)
        if isinstance(value, dict):
            return {name: cut(each, layout) for name, each in value.items()}
        if value is None or layout is None:
            return value
        for axis, (name, more) in enumerate(layout.axes):
            if name in kept:
                rows = np.flatnonzero(np.append(kept[name], [True] * more))
                value = value[(slice(None),) * axis + (rows,)]
        if (mask := kept.get(layout.indexes)) is not None:
            value = (np.cumsum(mask) - 1).astype(value.dtype)[value[mask[value]]]
        return value

    cls: type = type(state)
    fields = {name: cut(getattr(state, name), _layout(hint)) for name, hint in hints(cls).items()}
    return type(state)(**fields)
