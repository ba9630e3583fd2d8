"""Where results go."""

import contextlib
import os
from collections.abc import Callable, Container, Iterable
from typing import Any

import pyarrow as pa
from absl.flags import FlagValues

from trustjax.cli.process import show
from trustjax.data.writers import write_table
from trustjax.errors import notice, require
from trustjax.files import check_writable, descriptor

_INPUT_FILES = (
    *("ratings", "interactions", "trust", "distrust", "validation", "test", "anchors"),
    *("model_file", "pairs", "users", "items", "exclude", "forget", "forget_items"),
    *("item_attributes", "user_attributes"),
)


def check_outputs(flags: FlagValues, paths: Iterable[Any], *, may_replace: Container[str] = ()) -> None:
    """Fails before any work if an output cannot be written, or would replace an input."""
    inputs = [(name, flags[name].value) for name in _INPUT_FILES if name in flags and name not in may_replace]
    for name in {"outside", "model_files"} & set(flags):
        inputs += [(name, entry.partition("=")[2].strip()) for entry in flags[name].value or ()]
    for path in filter(None, paths):
        check_writable(path)
        for name, source in inputs:
            same = source and os.path.isfile(path) and os.path.exists(source) and os.path.samefile(path, source)
            require(not same, f"writing {path} would replace the input --{name}")


def write(table: pa.Table | Iterable[pa.Table], flags: FlagValues, *, private: bool = False) -> None:
    """Writes a result to --output or to standard output."""
    with contextlib.suppress(BrokenPipeError):  # the reader, such as `head`, has seen enough
        write_table(table, flags.output, flags.format, private=private)


def summariser(flags: FlagValues) -> Callable[[str], None]:
    """How to print the summary of a saved model: to standard output, unless the model itself goes there."""
    return notice if flags.output and descriptor(flags.output) == 1 else show
