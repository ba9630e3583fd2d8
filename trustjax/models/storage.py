"""The model file: a zip of `.npy` arrays and one JSON manifest. It holds no pickle, so loading runs no code."""

import dataclasses
import importlib.metadata
import json
import pkgutil
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.ids import Ids
from trustjax.errors import InputError, require
from trustjax.files import PathLike, replacing

FORMAT = 1
VERSION = importlib.metadata.version("trustjax")

# The only types that a file can name. These tags and the types' field names are part of the format.
_TYPES = {
    "dataset": "data.dataset:Dataset",
    "events": "data.events:Events",
    "links": "data.events:Links",
    "biases": "models.biases:Biases",
    "popularity": "models.biases:Popularity",
    "tables": "models.tables:Tables",
    "nearest": "models.neighbours:Nearest",
    "walks": "models.neighbours:Walks",
    "blend": "models.blend.scorer:Blend",
    "posterior": "models.blend.posterior:Posterior",
    "side": "models.blend.gaussians:Side",
    "evidence": "models.blend.evidence:Evidence",
    "levels": "models.blend.levels:Levels",
    "network": "models.blend.network:Network",
}
_MANIFEST = "trustjax.json"


def write(path: PathLike, content: dict[str, Any]) -> None:
    """Saves `content` atomically. Equal content gives equal bytes."""
    arrays: list[np.ndarray] = []
    manifest = {"format": FORMAT, "written_by": VERSION, "content": _encode(content, arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: PathLike) -> dict[str, Any]:
    """Loads what `write` saved. The zip's checksums catch damage."""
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
            return _decode(manifest["content"], archive)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # damage can surface anywhere in zipfile, json or NumPy
        raise InputError(f"{path} is not a trustjax model file, or it is cut off or damaged") from error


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
        (tag,) = [
            tag for tag, name in _TYPES.items() if f"trustjax.{name}" == f"{value.__module__}:{type(value).__name__}"
        ]
        return {tag: {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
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
    if tag == "ids":
        return Ids(pa.array(body, pa.string()))
    if tag == "csr":
        *parts, shape = _decode(body, archive)
        matrix = sp.csr_array(tuple(parts), shape=shape)
        matrix.check_format()
        return matrix
    fields = {name: _decode(each, archive) for name, each in body.items()}
    return fields if tag == "dict" else pkgutil.resolve_name(f"trustjax.{_TYPES[tag]}")(**fields)
