"""Early stopping. Its state stays on the device, so that the host need not wait at each check."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trustjax.compiling import jit
from trustjax.sparse import Array

_REAL_GAIN = 1e-4  # a smaller share of the error is noise, even between two steps of one run


class BestSoFar(NamedTuple):
    """The best parameters so far and their error, the error at the last real gain, and the checks since then."""

    params: Any
    lowest: Array
    record: Array
    waited: Array


def before_any_check(params: Any) -> BestSoFar:
    """The state before any check."""
    return BestSoFar(params, np.float32(np.inf), np.float32(np.inf), np.int32(0))


@jit
def after_check(seen: BestSoFar, params: Any, error: Array, step: Array, patience: Array) -> BestSoFar:
    """The state after one more check. Once `patience` checks have brought no gain, nothing changes any more."""
    live, error = seen.waited < patience, jnp.float32(error)
    better = live & (error < seen.lowest)
    # The start sets no record, since first steps often lose ground.
    gained = live & (step > 0) & (error + _REAL_GAIN * jnp.abs(error) < seen.record)
    return BestSoFar(
        jax.tree.map(lambda new, old: jnp.where(better, new, old), params, seen.params),
        jnp.where(better, error, seen.lowest),
        jnp.where(gained, error, seen.record),
        jnp.where(gained | (step == 0), 0, seen.waited + 1),
    )


@jit
def unless_stopped(waited: list[Array], patience: Array, start: Array, stop: Array) -> jax.Array:
    """`stop` while any setting still gains, else `start`: steps that were queued too soon then cost nothing."""
    return jnp.where(jnp.min(jnp.stack(waited)) < patience, stop, start)
