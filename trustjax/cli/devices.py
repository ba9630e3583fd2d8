"""Starting JAX on the hardware that the flags name."""

import contextlib
import signal
import socket
from collections.abc import Sequence
from typing import Any

from trustjax.errors import InputError, notice, require


def choose_devices(
    kind: str | None, count: int = 1, coordinator: str | None = None, processes: int = 1, process_id: int = 0
) -> Sequence[Any]:
    """Starts JAX on the wanted hardware, joins the other processes if any, and says what will be used."""
    import jax

    require((coordinator is None) == (processes == 1), "--coordinator and --processes (2 or more) go together")
    require(process_id < processes, "--process_id must be below --processes")
    if kind == "cpu":  # or JAX would also start the accelerator, take its memory, and run what is not placed there
        jax.config.update("jax_platforms", "cpu")
    if count > 1:
        jax.config.update("jax_num_cpu_devices", count)
    if coordinator:
        _join(coordinator, processes, process_id, count)
    try:
        available = jax.devices(kind)
    except RuntimeError as error:
        if kind is None:
            raise InputError(f"JAX cannot start; --device=cpu may help: {error}") from None
        raise InputError(f"--device={kind}: JAX finds no {kind.upper()} here") from None
    by_process = [
        [device for device in available if device.process_index == process][:count] for process in range(processes)
    ]
    fewest = min(map(len, by_process))
    require(fewest == count, f"--devices={count}, but there are only {fewest}")
    notice(f"Device: {count * processes} x {available[0].device_kind} in {processes} process(es).")
    return [device for own in by_process for device in own]


def _join(coordinator: str, processes: int, process_id: int, count: int) -> None:
    import jax

    host, _, port = coordinator.rpartition(":")
    require(host and port.isdecimal(), "--coordinator takes HOST:PORT")
    if process_id == 0:
        _require_reachable(host)
    # Only process 0 writes JAX's cache. On a rerun it alone would skip compiling, where the others may wait for it.
    jax.config.update("jax_enable_compilation_cache", False)
    on_termination = signal.getsignal(signal.SIGTERM)
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        coordinator_bind_address=coordinator,  # or the coordinator would listen on every interface
        heartbeat_timeout_seconds=30,
        # Where JAX detects Slurm or MPI, it hides all but one of a host's devices from each process.
        cluster_detection_method="deactivate" if count > 1 else None,
    )
    signal.signal(signal.SIGTERM, on_termination)  # JAX's preemption service took it, and only takes note


def _require_reachable(host: str) -> None:
    """The coordinator listens on its name's address alone, and Debian gives a host's own name one on loopback."""
    with contextlib.suppress(OSError):  # JAX reports a name that it cannot find
        is_hidden = socket.gethostbyname(host) == "127.0.1.1" != host
        require(
            not is_hidden, f"{host} is 127.0.1.1 here, which no other host can reach; give --coordinator its address"
        )
