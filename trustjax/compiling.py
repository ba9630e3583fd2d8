"""Compiled code: made quickly for small data, and dropped before there is so much that it ends the process."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

# On a CPU these add up to a tenth to the time to run. They take three fifths off the time to compile in JAX 0.10,
# and a seventh in 0.12, which has no choice of emitters.
_QUICK: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_gpu_autotune_level": 0,
}
_SMALL_BYTES = 40 << 20  # with less in its arguments, a function takes longer to compile than a fit spends in it


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for positional arguments, with less optimisation if they are small."""
    thorough = jax.jit(function, **options)
    quick = functools.cache(lambda: jax.jit(function, compiler_options=_quick_options(), **options))

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        leaves = jax.tree.leaves(arguments)
        nested = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)  # only the outermost jit takes options
        small = not nested and sum(getattr(leaf, "nbytes", 0) for leaf in leaves) < _SMALL_BYTES
        return (quick() if small else thorough)(*arguments)

    return call


@functools.cache
def _quick_options() -> dict[str, Any]:
    """Those that this version of XLA has. It refuses the others."""
    known = {}
    for name, value in _QUICK.items():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda same: same).lower(np.float32(0)).compile({name: value})
            known[name] = value
    return known


def make_room() -> None:
    """Drops all compiled code if it fills half the memory maps that Linux allows a process.

    JAX keeps every program, each with many maps, and XLA crashes when they run out. That takes about 30 fits of `dlmf`
    to data of different shapes.
    """
    with contextlib.suppress(OSError):  # other systems have no such limit
        if 2 * Path("/proc/self/maps").read_bytes().count(b"\n") > _most_maps():
            jax.clear_caches()


def _most_maps() -> int:
    return int(Path("/proc/sys/vm/max_map_count").read_text())
