"""Named axes of saved arrays, as in `Annotated[np.ndarray, "users rank+1"]`.

`users`, `items` and `kinds` are the data's sizes, and any other name need only agree within one dataclass. `_` is any
length. `-> items` says that the values are rows of that axis. Further annotations may say "may be NaN", without which
floats must be finite, and "dense", for a table that an accelerator can hold.
"""

import copy
import dataclasses
import functools
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows
from trustjax.data.dataset import Dataset
from trustjax.data.events import FIRST_WORD, is_constant
from trustjax.prepared import once, stored


class Layout(NamedTuple):
    """Each axis as a name and a number of further rows, the axis that the values index likewise, and any remarks."""

    axes: tuple[tuple[str, int], ...] = ()
    indexes: tuple[str, int] | None = None
    remarks: tuple[str, ...] = ()


def hints(cls: Any) -> dict[str, Any]:
    """The type of each field of a dataclass, and then of each `stored` property."""
    return _hints(cls)


@functools.cache
def _hints(cls: Any) -> dict[str, Any]:
    found = typing.get_type_hints(cls, include_extras=True)
    fields = {field.name: found[field.name] for field in dataclasses.fields(cls)}
    properties = {name: each.build for name, each in vars(cls).items() if isinstance(each, stored)}
    return fields | {
        name: typing.get_type_hints(each, include_extras=True)["return"] for name, each in properties.items()
    }


def _layout(hint: Any) -> Layout:
    for each in (hint, *typing.get_args(hint)):  # the annotation may stand inside `| None` or a dict
        if typing.get_origin(each) is typing.Annotated:
            text, *remarks = each.__metadata__
            shape, _, indexes = text.partition("->")
            return Layout(tuple(map(_axis, shape.split())), _axis(indexes) if indexes else None, tuple(remarks))
    return Layout()


def _axis(text: str) -> tuple[str, int]:
    name, _, more = text.strip().partition("+")
    return name, int(more or 0)


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list, dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif value is not None:
        yield value


def check(state: Any, data: Dataset) -> None:
    """Raises ValueError unless all arrays in a tree of dataclasses fit their annotations and the data's sizes."""
    shared = {"users": len(data.users), "items": len(data.items), "kinds": FIRST_WORD + len(data.kinds)}
    shared["attributes"] = len(data.item_attributes.encoders) if data.item_attributes else 0
    shared["item_tokens"] = data.item_attributes.tokens.shape[1] if data.item_attributes else 0
    seen: set[int] = set()

    def visit(node: Any) -> None:
        sizes = dict(shared)
        if isinstance(node, Dataset):
            sizes["events"] = len(node.events.user)
            _check_parts(node, data.shape)
        for name, hint in hints(type(node)).items():
            for value in _leaves(vars(node).get(name)):
                if not dataclasses.is_dataclass(value):
                    if not _fits(value, _layout(hint), sizes):
                        raise ValueError(f"{type(node).__name__}.{name} does not fit the rest")
                elif id(value) not in seen:
                    seen.add(id(value))
                    visit(value)

    visit(state)


def _check_parts(data: Dataset, shape: tuple[int, int]) -> None:
    users, items = data.user_attributes, data.item_attributes
    rows = tuple(len(each.listed) if each else size for each, size in zip((users, items), shape, strict=True))
    if not data.shape == rows == shape:
        raise ValueError("the data's sizes differ")
    if users and users.wishes.shape[1] not in (0, items.tokens.shape[1] if items else 0):
        raise ValueError("the users' attributes do not fit the items'")
    if not (data.events.is_sorted and (data.links is None or data.links.is_sorted)):
        raise ValueError("the rows are out of order")
    starts, counts = data.event_starts, data.item_counts
    if (np.diff(starts) < 0).any() or counts.min(initial=0) < 0 or counts.sum() > starts[-1]:
        raise ValueError("the counts do not fit the events")


def _fits(value: Any, layout: Layout, sizes: dict[str, int]) -> bool:
    if isinstance(value, Rows) or sp.issparse(value):
        starts, columns, numbers = value if isinstance(value, Rows) else (value.indptr, value.indices, value.data)
        shape = (
            (len(starts) - 1, sizes[layout.axes[1][0]] + layout.axes[1][1]) if isinstance(value, Rows) else value.shape
        )
        rising = starts[0] == 0 and starts[-1] == len(columns) == len(numbers) and (np.diff(starts) >= 0).all()
        if not (rising and _is_below(starts, len(columns) + 1) and _is_below(columns, shape[1])):
            return False
    elif isinstance(value, np.ndarray):
        numbers, shape = value, value.shape
    else:
        return not layout.axes
    if not _is_finite(numbers, gaps="may be NaN" in layout.remarks) or len(shape) != len(layout.axes or shape):
        return False
    for (name, more), length in zip(layout.axes, shape, strict=False):
        if name != "_" and length - more != (int(name) if name.isdigit() else sizes.setdefault(name, length - more)):
            return False
    return layout.indexes is None or _is_below(numbers, sizes[layout.indexes[0]] + layout.indexes[1])


def _is_finite(numbers: np.ndarray, *, gaps: bool) -> bool:
    if numbers.dtype.kind != "f" or not numbers.size:
        return numbers.dtype.kind in "biuf"
    numbers = numbers[:1] if is_constant(numbers) else numbers
    ends = np.array([end.reduce(numbers, None) for end in ((np.fmin, np.fmax) if gaps else (np.minimum, np.maximum))])
    return not np.isinf(ends).any() if gaps else bool(np.isfinite(ends).all())


def _is_below(rows: np.ndarray, limit: int) -> bool:
    """Seen without a sign, a negative number is too large."""
    return rows.dtype.kind == "i" and (not rows.size or rows.view(f"u{rows.itemsize}").max() < limit)


def _mapped[T](state: T, change: Callable[[Any, Callable[[Any], Any]], Any]) -> T:
    """`change(node, again)` for each dataclass of a tree, once. It calls `again` on the values that it holds."""
    done: dict[int, Any] = {}

    def again(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(again, value))
        if type(value) is dict:
            return {name: again(each) for name, each in value.items()}
        if dataclasses.is_dataclass(value) and id(value) not in done:
            done[id(value)] = change(value, again)
        return done.get(id(value), value)

    return again(state)


def with_only[T](state: T, users: np.ndarray, items: np.ndarray) -> T:
    """A tree of dataclasses with only those users and items where the masks are true."""

    def change(node: Any, again: Callable[[Any], Any]) -> Any:
        if isinstance(node, Dataset):
            return dataclasses.replace(node.with_only(users, items), declared_scale=node.fixed_scale)
        layouts = {field.name: _layout(hints(type(node))[field.name]) for field in dataclasses.fields(node)}
        masks = {"users": users, "items": items}
        for name, layout in layouts.items():  # an axis that lists some users or items shrinks with them
            if layout.indexes and layout.indexes[0] in masks:
                masks[layout.axes[0][0]] = masks[layout.indexes[0]][getattr(node, name)]
        fields = {name: _cut(again(getattr(node, name)), layout, masks) for name, layout in layouts.items()}
        return type(node)(**fields)

    return _mapped(state, change)


def _cut(value: Any, layout: Layout, masks: dict[str, np.ndarray]) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each, layout, masks) for name, each in value.items()}
    if value is None or isinstance(value, Rows):  # the second comes from the data, and `updated` makes it again
        return value
    for axis, (name, more) in enumerate(layout.axes):
        if name in masks:
            value = value[(slice(None),) * axis + (np.flatnonzero(np.append(masks[name], [True] * more)),)]
    if layout.indexes and layout.indexes[0] in masks:
        value = (np.cumsum(masks[layout.indexes[0]]) - 1).astype(value.dtype)[value]
    return value


def placed[T](state: T, device: Any) -> T:
    """A tree of dataclasses whose dense tables live on a JAX device."""
    import jax

    def change(node: Any, again: Callable[[Any], Any]) -> Any:
        if isinstance(node, Dataset):
            return node
        moved = copy.copy(node)
        for name in list(vars(moved)):
            if type(getattr(type(node), name, None)) is once:  # it would be of the host's tables
                del vars(moved)[name]
        for name, hint in hints(type(node)).items():
            value = getattr(node, name)
            vars(moved)[name] = jax.device_put(value, device) if "dense" in _layout(hint).remarks else again(value)
        return moved

    return _mapped(state, change)
