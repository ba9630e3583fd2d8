"""Dataclasses as JSON and arrays, and back. Only the types that are listed, and those that they hold, are built."""

import dataclasses
import math
import pkgutil
import typing
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.arrays import Rows
from trustjax.data.dataset import Dataset
from trustjax.data.events import Events, Links, compacted, constant, is_constant
from trustjax.data.ids import Ids
from trustjax.errors import require
from trustjax.registry import SAVED_TYPES
from trustjax.serving import axes

_TAGS = {f"trustjax.{name}": tag for tag, name in SAVED_TYPES.items()}
_UNSAVED = {"name": "training data", "notes": (), "whole": None}  # of a data set


class Flattener:
    """Equal arrays are written once, and so is a set of ids or a dataclass that stands in several places."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._members: dict[object, list[int]] = {}
        self._objects: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, Rows):
            return {"rows": self.encode(tuple(value))}
        if isinstance(value, sp.csr_array):
            return {"csr": self.encode((value.data, value.indices, value.indptr, value.shape))}
        if isinstance(value, tuple | list):
            return [self.encode(each) for each in value]
        if isinstance(value, dict):
            return {"dict": {name: self.encode(each) for name, each in value.items()}}
        if isinstance(value, Ids) or dataclasses.is_dataclass(value):
            if id(value) in self._objects:
                return {"same": self._objects[id(value)][0]}
            body = {"text": self.encode(value.to_arrays())} if isinstance(value, Ids) else self._dataclass(value)
            self._objects[id(value)] = len(self._objects), value
            return body
        value = value.item() if isinstance(value, np.generic) else value
        return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    def _array(self, array: np.ndarray) -> Any:
        if is_constant(array):
            return {"constant": [self._array(array[:1].copy()), len(array)]}
        array = np.ascontiguousarray(array)
        alike = self._members.setdefault((array.shape, array.dtype, zlib.crc32(array.data)), [])
        number = next((each for each in alike if _same_bytes(self.arrays[each], array)), len(self.arrays))
        if number == len(self.arrays):
            alike.append(number)
            self.arrays.append(array)
        return {"array": number}

    def _dataclass(self, value: Any) -> Any:
        cls = type(value)
        is_ours = cls.__module__.startswith("trustjax.")
        require(is_ours or hasattr(value, "features"), f"{cls.__name__} is no scorer that a file can hold")
        tag = _TAGS.get(f"{cls.__module__}:{cls.__name__}", "fields") if is_ours else f"own {cls.__name__}"
        fields = {name: getattr(value, name) for name in axes.hints(cls)}
        if cls is Dataset:
            fields |= _UNSAVED
        if cls in (Events, Links):
            fields = {name: each if each is None else compacted(each) for name, each in fields.items()}
        return {tag: {name: self.encode(each) for name, each in fields.items()}}


def _same_bytes(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}"))


def decode(value: Any, arrays: dict[int, np.ndarray], objects: list[Any]) -> Any:
    """Plain data. A dataclass becomes a dict, whose `type` is its tag if it has one."""
    if isinstance(value, list):
        return tuple(decode(each, arrays, objects) for each in value)
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    if tag in ("array", "same", "float", "ids"):
        leaves: dict[str, Any] = {
            "array": arrays.__getitem__,
            "same": objects.__getitem__,
            "float": float,
            "ids": _listed_ids,
        }
        return leaves[tag](body)
    if isinstance(body, dict):
        found = {name: decode(each, arrays, objects) for name, each in body.items()}
        if tag == "dict":
            return found
        objects.append(found if tag == "fields" else found | {"type": tag})
        return objects[-1]
    parts = decode(body, arrays, objects)
    if tag == "text":
        objects.append(Ids.from_arrays(*parts))
        return objects[-1]
    if tag == "constant":
        return constant(parts[0].item(), parts[1], parts[0].dtype)
    return Rows(*parts) if tag == "rows" else sp.csr_array(parts[:3], shape=parts[3])


def _listed_ids(names: list[str]) -> Ids:
    """As older formats hold them."""
    return Ids.from_arrays(*Ids(pa.array(names, pa.string())).to_arrays())


class Builder:
    """Plain data as the dataclasses that a type hint, or else a tag, calls for."""

    def __init__(self, signals: Sequence[type] = ()) -> None:
        self._own, self._built = {f"own {cls.__name__}": cls for cls in signals}, dict[int, Any]()

    def build(self, hint: Any, value: Any) -> Any:
        options = [each for each in (hint, *typing.get_args(hint)) if each not in (Ellipsis, type(None))]
        if type(value) is tuple:
            inner = [each for option in options for each in (option, *typing.get_args(option))]
            return tuple(self.build(next(filter(dataclasses.is_dataclass, inner), Any), each) for each in value)
        if not isinstance(value, dict):
            return value
        if typing.get_origin(hint) is dict:
            return {name: self.build(options[-1], each) for name, each in value.items()}
        if id(value) not in self._built:
            cls: Any = (
                self._class(value["type"]) if "type" in value else next(filter(dataclasses.is_dataclass, options))
            )
            parts = {name: self.build(axes.hints(cls)[name], each) for name, each in value.items() if name != "type"}
            fields = {field.name: parts.pop(field.name) for field in dataclasses.fields(cls) if field.name in parts}
            self._built[id(value)] = cls(**fields)
            vars(self._built[id(value)]).update(parts)  # the stored properties
        return self._built[id(value)]

    def _class(self, tag: str) -> Any:
        if not tag.startswith("own "):
            return pkgutil.resolve_name(f"trustjax.{SAVED_TYPES[tag]}")
        name = tag.removeprefix("own ")
        require(tag in self._own, f"this model has a signal of your own; open it with load(path, signals=[{name}])")
        return self._own[tag]
