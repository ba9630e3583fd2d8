"""Where dense work runs. It is written once, for NumPy's arrays and JAX's, and runs wherever its tables live."""

from typing import Any

import numpy as np

type Array = Any  # a NumPy or JAX array, or a tracer

_WORTH_A_DEVICE = 1 << 29  # scores; with fewer, NumPy is done before JAX has started


def product(left: Array, right: Array) -> Array:
    """`left @ right`, with all of float32's digits on an accelerator too."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left @ right
    import jax.numpy as jnp

    return jnp.matmul(left, right, precision="highest")


def accelerators(scores: int) -> list[Any]:
    """The devices for a job of so many scores: the one that `jax.default_device` names, or all but CPUs."""
    if scores < _WORTH_A_DEVICE:
        return []
    import jax

    chosen = jax.config.values["jax_default_device"]
    found = [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)
    return [device for device in found if device.platform != "cpu"]
