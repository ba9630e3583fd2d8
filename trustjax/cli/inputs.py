"""From flags to the library's arguments."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from absl.flags import FlagValues

from trustjax.data.dataset import Dataset
from trustjax.data.loading import load_data, load_test
from trustjax.data.public import load_dataset
from trustjax.data.readers import USERS, ReadOptions, is_number, read_ids
from trustjax.errors import InputError, notice, require
from trustjax.fitting import usable_data
from trustjax.recipes.config import Config

_FILE_FLAGS = """
    ratings interactions trust distrust item_attributes user_attributes test validation
    anchors pairs exclude users items forget forget_items
""".split()


def read_options(flags: FlagValues) -> ReadOptions:
    """The flags that say how to read files."""
    given: dict[str, Any] = {
        name: flags[name].value for name in ReadOptions.__dataclass_fields__ if name in flags and flags[name].value
    }
    if "scale" in given:
        require(all(map(is_number, given["scale"])), "--scale takes LOWEST,HIGHEST, such as 1,5")
        given["scale"] = tuple(map(float, given["scale"]))
    options, files = ReadOptions(**given), [name for name in _FILE_FLAGS if name in flags and flags[name].value]
    return options.for_several_files() if len(files) > 1 else options


def data_files(flags: FlagValues) -> dict[str, Any]:
    """The files of events and links that were given, by the names that `load_data` and `with_activity` take."""
    names = "ratings", "interactions", "trust", "distrust", "item_attributes", "user_attributes"
    return {name: flags[name].value for name in names if flags[name].value}


def read_data(flags: FlagValues) -> Dataset:
    """The data that the files, or --dataset, name."""
    files, options = data_files(flags), read_options(flags)
    holds_out = any(name in flags and flags[name].value for name in ("test", "validation"))
    if flags.ratings or flags.interactions:
        require(not flags.dataset, "give files or --dataset, not both")
        for kind in ("ratings", "interactions"):  # or the wrong columns would be read in silence
            is_used = kind in files or not flags[f"{kind}_columns"].value or (holds_out and flags.ratings)
            require(is_used, f"--{kind}_columns needs --{kind}")
        return load_data(**files, options=options)
    require(not files, f"--{next(iter(files), '')} needs --ratings or --interactions")
    require(options == ReadOptions() or holds_out, "flags for reading files need --ratings or --interactions")
    if not flags.dataset:
        notice("No --ratings, --interactions or --dataset: using synthetic data.")
    return load_dataset(flags.dataset or "synthetic")


def read_data_for(flags: FlagValues, configs: Sequence[Config]) -> Dataset:
    """`read_data`, checked against the models before anything is fitted."""
    data = read_data(flags)
    for config in configs:
        usable_data(config, data)
        if data.trust is None and config.reads_trust:
            notice(f"No trust file: {config.name} learns without links.")
    return data


def read_held_out(flags: FlagValues, name: str, data: Dataset) -> Dataset | None:
    """The file of --test or --validation, if any. It holds what `data` holds: ratings, interactions or either."""
    if not (path := flags[name].value):
        return None
    options = read_options(flags)
    if (flags.held_out or ("ratings" if data.has_ratings else "interactions")) == "ratings":
        try:
            return load_test(path, options)
        except InputError as error:
            if flags.held_out or not data.count.any() or "no rating column" not in str(error):
                raise
    return load_test(interactions=path, options=options, kinds=data.kinds)


def read_anchors(flags: FlagValues, data: Dataset) -> pa.Array | None:
    """The users in --anchors, if it was given."""
    if not flags.anchors:
        return None
    return read_ids(flags.anchors, USERS, read_options(flags), data.users)


def assignments(flag: str, lists: Iterable[str]) -> dict[str, str]:
    """Comma-separated NAME=VALUE entries."""
    entries = [entry.partition("=") for text in lists for entry in text.split(",") if entry.strip()]
    for name, equals, _ in entries:
        require(equals, f"--{flag} takes NAME=VALUE entries, not {name!r}")
    return {name.strip(): value.strip() for name, _, value in entries}
