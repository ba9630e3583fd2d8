"""From flags to the library's arguments."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from absl.flags import FlagValues

from trustjax.data import values as cells
from trustjax.data.dataset import Dataset
from trustjax.data.public import load_dataset
from trustjax.data.readers import ReadOptions, load_data
from trustjax.errors import InputError, require
from trustjax.files import check_writable

_INPUT_FILES = ("ratings", "trust", "test", "pairs", "users", "items", "exclude", "model_file")


def notice(text: str) -> None:
    """Tells the user something on standard error."""
    print(text, file=sys.stderr)


def read_options(flags: FlagValues) -> ReadOptions:
    """The flags that say how to read files."""
    given: dict[str, Any] = {
        name: flags[name].value for name in ReadOptions.__dataclass_fields__ if name in flags and flags[name].value
    }
    if "scale" in given:
        require(all(map(cells.is_number, given["scale"])), "--scale takes LOWEST,HIGHEST, such as 1,5")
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


def choose_devices(
    kind: str | None, count: int = 1, coordinator: str | None = None, processes: int = 1, process_id: int = 0
) -> Sequence[Any]:
    """Starts JAX on the wanted hardware, joins the other processes if any, and says what will be used."""
    import jax

    require((coordinator is None) == (processes == 1), "--coordinator and --processes (2 or more) go together")
    require(process_id < processes, "--process_id must be below --processes")
    if count > 1:
        jax.config.update("jax_num_cpu_devices", count)
    if coordinator:
        # Without a bind address, the coordinator would listen on every interface.
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator, heartbeat_timeout_seconds=30
        )
    try:
        available = jax.devices(kind)
    except RuntimeError:
        raise InputError(
            f"--device={kind}: JAX finds no {str(kind).upper()} here, only {jax.default_backend()}"
        ) from None
    by_process = [
        [device for device in available if device.process_index == process][:count] for process in range(processes)
    ]
    require(
        all(len(own) == count for own in by_process),
        f"--devices={count}, but there are only {len(by_process[process_id])}",
    )
    if kind:
        jax.config.update("jax_default_device", by_process[process_id][0])
    notice(f"Device: {count * processes} x {available[0].device_kind} in {processes} process(es).")
    return [device for own in by_process for device in own]
