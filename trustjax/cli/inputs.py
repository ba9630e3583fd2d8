"""From flags to the library's arguments."""

import os
from collections.abc import Iterable
from typing import Any

from absl.flags import FlagValues

from trustjax.data.dataset import Dataset
from trustjax.data.public import load_dataset
from trustjax.data.readers import ReadOptions, is_number, load_data
from trustjax.errors import notice, require
from trustjax.files import check_writable

_INPUT_FILES = ("ratings", "trust", "test", "pairs", "users", "items", "exclude", "model_file")


def read_options(flags: FlagValues) -> ReadOptions:
    """The flags that say how to read files."""
    given: dict[str, Any] = {
        name: flags[name].value for name in ReadOptions.__dataclass_fields__ if name in flags and flags[name].value
    }
    if "scale" in given:
        require(all(map(is_number, given["scale"])), "--scale takes LOWEST,HIGHEST, such as 1,5")
        given["scale"] = tuple(map(float, given["scale"]))
    return ReadOptions(**given)


def read_data(flags: FlagValues) -> Dataset:
    """The data that --ratings and --trust, or --dataset, name."""
    if flags.ratings:
        require(not flags.dataset, "give --ratings or --dataset, not both")
        return load_data(flags.ratings, flags.trust, read_options(flags))
    require(not flags.trust, "--trust needs --ratings")
    require(
        read_options(flags) == ReadOptions() or ("test" in flags and flags.test),
        "flags for reading files need --ratings",
    )
    if not flags.dataset:
        notice("No --ratings or --dataset: using synthetic data.")
    return load_dataset(flags.dataset or "synthetic")


def assignments(flag: str, lists: Iterable[str]) -> dict[str, str]:
    """Comma-separated NAME=VALUE entries."""
    entries = [entry.partition("=") for text in lists for entry in text.split(",") if entry.strip()]
    for name, equals, _ in entries:
        require(equals, f"--{flag} takes NAME=VALUE entries, not {name!r}")
    return {name.strip(): value.strip() for name, _, value in entries}


def check_outputs(flags: FlagValues, paths: Iterable[Any]) -> None:
    """Fails before any work if an output cannot be written, or would replace an input."""
    for path in filter(None, paths):
        check_writable(path)
        for name in _INPUT_FILES:
            source = flags[name].value if name in flags else None
            same = source and os.path.isfile(path) and os.path.exists(source) and os.path.samefile(path, source)
            require(not same, f"writing {path} would replace the input --{name}")
