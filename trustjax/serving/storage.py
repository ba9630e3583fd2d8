"""The model file: a zip of `.npy` arrays and one JSON manifest. It holds no pickle, so loading runs no code."""

import dataclasses
import importlib.metadata
import json
import math
import pkgutil
import typing
import zipfile
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.ids import TEXT, Ids
from trustjax.errors import InputError, require
from trustjax.files import PathLike, replacing
from trustjax.registry import SCORERS
from trustjax.serving import axes
from trustjax.serving.fitted import Fitted

FORMAT = 2
VERSION = importlib.metadata.version("trustjax")

_TAGS = {name.partition(":")[2]: tag for tag, name in SCORERS.items()}
_MANIFEST = "trustjax.json"


@dataclasses.dataclass(frozen=True)
class Saved:
    """What a file holds of a `Model`."""

    name: str
    hparams: dict[str, Any]
    fitted: Fitted
    validation: dict[str, float]
    curve: Annotated[np.ndarray, "checks 3", "may be NaN"] | None


def write(path: PathLike, saved: Saved) -> None:
    """Saves atomically. Equal content gives equal bytes."""
    data = dataclasses.replace(saved.fitted.data, name="training data", notes=(), whole=None)
    saved = dataclasses.replace(saved, fitted=dataclasses.replace(saved.fitted, data=data))
    arrays: list[np.ndarray] = []
    manifest = {"format": FORMAT, "written_by": VERSION, "content": _encode(saved, arrays)}
    with replacing(path, private=True) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: PathLike) -> Saved:
    """Loads what `write` saved, in any format so far. Checksums catch damage, and the arrays must fit each other."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Nothing is compressed, so a small file cannot unpack to a huge one.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise zipfile.BadZipFile
            manifest = json.loads(archive.read(_MANIFEST))
            require(
                manifest["format"] <= FORMAT,
                f"{path} has format {manifest['format']}, from a newer trustjax; this one reads up to {FORMAT}",
            )
            content = _decode(manifest["content"], archive)
        if manifest["format"] == 1:
            from trustjax.serving.migration import from_format_1

            content = from_format_1(content)
        saved = _built(Saved, content)
        _check(saved)
        return saved
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError:
        raise
    except Exception as error:  # damage can surface anywhere in zipfile, json or NumPy
        raise InputError(f"{path} is not a trustjax model file, or it is cut off or damaged") from error


def _check(saved: Saved) -> None:
    data, recent = saved.fitted.data, saved.fitted.recent
    axes.check(saved, {"users": len(data.users), "items": len(data.items)})
    for each in (data, recent):
        if each is not None and not each.is_consistent():
            raise ValueError("ids repeat, or rows are out of order")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Ids):
        return {"ids": value.names.to_pylist()}
    if isinstance(value, sp.csr_array):
        return {"csr": _encode((value.data, value.indices, value.indptr, value.shape), arrays)}
    if isinstance(value, tuple | list):
        return [_encode(each, arrays) for each in value]
    if isinstance(value, dict):
        return {"dict": {name: _encode(each, arrays) for name, each in value.items()}}
    if dataclasses.is_dataclass(value):
        tag = _TAGS.get(type(value).__name__, "dict") if value.__module__.startswith("trustjax.") else "dict"
        require(tag != "dict" or not hasattr(value, "top"), f"{type(value).__name__} is no scorer that a file can hold")
        return {tag: {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}}
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    """Plain data. A tagged type becomes a dict whose `type` is the tag."""
    if isinstance(value, list):
        return tuple(_decode(each, archive) for each in value)
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    if tag == "array":
        with archive.open(f"{body}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reaching the end is what verifies the checksum
                raise zipfile.BadZipFile
            return array
    if tag == "float":
        return float(body)
    if tag == "ids":
        return Ids(pa.array(body, TEXT))
    if tag == "csr":
        *parts, shape = _decode(body, archive)
        matrix = sp.csr_array(tuple(parts), shape=shape)
        matrix.check_format()
        return matrix
    fields = {name: _decode(each, archive) for name, each in body.items()}
    return fields if tag == "dict" else fields | {"type": tag}


def _built(hint: Any, value: Any) -> Any:
    """Plain data as the dataclasses that a type hint, or else a scorer's tag, calls for."""
    options = [each for each in (hint, *typing.get_args(hint)) if each not in (Ellipsis, type(None))]
    if isinstance(value, tuple):
        inner = [each for option in options for each in (option, *typing.get_args(option))]
        return tuple(_built(next(filter(dataclasses.is_dataclass, inner), Any), each) for each in value)
    if not isinstance(value, dict):
        return value
    if typing.get_origin(hint) is dict:
        return {name: _built(options[-1], each) for name, each in value.items()}
    if "type" in value:
        cls = pkgutil.resolve_name(f"trustjax.{SCORERS[value['type']]}")
    else:
        cls = next(filter(dataclasses.is_dataclass, options))
    return cls(**{name: _built(axes.hints(cls)[name], each) for name, each in value.items() if name != "type"})
