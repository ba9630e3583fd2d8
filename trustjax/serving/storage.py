"""The model file: dataclasses as a JSON manifest and arrays. It holds no pickle, so loading runs no code."""

import dataclasses
import importlib.metadata
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from trustjax.errors import InputError, require
from trustjax.files import PathLike, replacing
from trustjax.serving import archive, axes
from trustjax.serving.encoding import Builder, Flattener, decode
from trustjax.serving.fitted import Fitted

FORMAT = 3
VERSION = importlib.metadata.version("trustjax")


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
    flattener = Flattener()
    manifest = {"format": FORMAT, "written_by": VERSION, "content": flattener.encode(saved)}
    with replacing(path, private=True) as file:
        archive.write(file, manifest, flattener.arrays)


def read(path: PathLike, signals: Sequence[type] = ()) -> Saved:
    """Loads what `write` saved, in any format so far. Checksums catch damage, and the arrays must fit each other."""
    try:
        manifest, arrays = archive.read(path)
        require(
            manifest["format"] <= FORMAT,
            f"{path} has format {manifest['format']}, from a newer trustjax; this one reads up to {FORMAT}",
        )
        content = decode(manifest["content"], arrays, [])
        if manifest["format"] < FORMAT:
            from trustjax.serving.converter import converted

            content = converted(content, manifest["format"])
        saved = Builder(signals).build(Saved, content)
        axes.check(saved, saved.fitted.data)
        return saved
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError:
        raise
    except Exception as error:  # damage can surface anywhere in zipfile, json or NumPy
        raise InputError(f"{path} is not a trustjax model file, or it is cut off or damaged") from error
