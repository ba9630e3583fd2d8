"""The continuous restricted Boltzmann machine: Eq. 4 to 9 of DLMF.

Visible data is a dense [rows, visible] array or a `SparseMatrix`, whose absent entries are missing and not zero.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from trustjax.compiling import jit
from trustjax.sparse import HIGHEST, Array, SparseMatrix, key_of, matmul, pair_dots, per_row, row_sums, take

type Visible = Array | SparseMatrix


class CRBM(NamedTuple):
    """[visible, hidden] weights, and a bias and a slope for each unit of both layers."""

    weights: Array
    visible_bias: Array
    hidden_bias: Array
    visible_slope: Array
    hidden_slope: Array


class Settings(NamedTuple):
    """The noise σ, the asymptotes θ_L and θ_H, the step sizes η_w and η_a, and a floor for the slopes."""

    noise: float = 0.1
    low: float = -1.0
    high: float = 1.0
    weight_rate: float = 0.3
    slope_rate: float = 0.1
    least_slope: float = 0.2


DEFAULTS = Settings()
CHECK_EVERY, PATIENCE = 5, 2  # updates between checks of held-out error, and checks without a gain before stopping
_SETTLED = 1e-3  # the noise of the units moves that error by about this share between checks
_NORMAL_LEVELS = scipy.special.ndtri((np.arange(256) + 0.5) / 256).astype(np.float32)


def init(visible: int, hidden: int, *, scale: float = 0.1, seed: int = 0) -> CRBM:
    """Small random weights, no biases, and slopes of 2, at which the default units start out as tanh."""
    weights = scale * np.random.default_rng(seed).standard_normal((visible, hidden), np.float32)
    return CRBM(weights, *(np.full(size, value, np.float32) for value in (0, 2) for size in (visible, hidden)))


def gaussian(key: Array, shape: tuple[int, ...]) -> jax.Array:
    """N(0, 1) noise on 256 equally likely levels. Exact normals cost four times the bits, and most of an update."""
    size = math.prod(shape)
    levels = jax.lax.bitcast_convert_type(jax.random.bits(key, (-(-size // 4),), jnp.uint32), jnp.uint8)
    return take(_NORMAL_LEVELS, levels.reshape(-1)[:size].reshape(shape).astype(jnp.int32))


def activate(total: Array, slope: Array, settings: Settings = DEFAULTS, key: Array | None = None) -> jax.Array:
    """Eq. 4 to 6: θ_L + (θ_H - θ_L) / (1 + exp(-a (total + σ N(0, 1)))). Without a key there is no noise."""
    if key is not None:
        total = total + settings.noise * gaussian(key, total.shape)
    return settings.low + (settings.high - settings.low) * jax.nn.sigmoid(slope * total)


def project(visible: Visible, table: Array) -> jax.Array:
    """`visible @ table`."""
    return (
        matmul(visible, table) if isinstance(visible, SparseMatrix) else jnp.matmul(visible, table, precision=HIGHEST)
    )


def encode(crbm: CRBM, visible: Visible, settings: Settings = DEFAULTS, key: Array | None = None) -> jax.Array:
    """Eq. 4: the [rows, hidden] states."""
    return activate(project(visible, crbm.weights) + crbm.hidden_bias, crbm.hidden_slope, settings, key)


def reconstruct(
    crbm: CRBM, hidden: Array, like: Visible, settings: Settings = DEFAULTS, key: Array | None = None
) -> Visible:
    """Eq. 7: visible states, at the entries of `like` if that is sparse."""
    if not isinstance(like, SparseMatrix):
        return activate(project(hidden, crbm.weights.T) + crbm.visible_bias, crbm.visible_slope, settings, key)
    total = pair_dots(like, hidden, crbm.weights) + take(crbm.visible_bias, like.columns)
    return like.with_values(activate(total, take(crbm.visible_slope, like.columns), settings, key))


def _column_sums(visible: Visible, power: int) -> jax.Array:
    if isinstance(visible, SparseMatrix):
        return row_sums(visible.with_values(visible.values**power).T)
    return jnp.sum(visible**power, axis=0)


def cd_update(crbm: CRBM, visible: Visible, key: Array, settings: Settings = DEFAULTS) -> CRBM:
    """One step of contrastive divergence: Δw = η_w ⟨v h - v' h'⟩ (Eq. 8) and Δa = η_a ⟨s² - s'²⟩ / a² (Eq. 9).

    A visible unit's means run over the rows in which it is observed. The key splits in three, for h, v' and h'.
    """
    first, second, third = jax.random.split(key, 3)
    hidden = encode(crbm, visible, settings, first)
    visible_again = reconstruct(crbm, hidden, visible, settings, second)
    hidden_again = encode(crbm, visible_again, settings, third)
    observed = jnp.maximum(_column_sums(visible, 0), 1)

    def visible_change(power: int) -> jax.Array:
        return (_column_sums(visible, power) - _column_sums(visible_again, power)) / observed

    def hidden_change(power: int) -> jax.Array:
        return jnp.mean(hidden**power - hidden_again**power, axis=0)

    def moved(slope: Array, change: Array) -> jax.Array:
        return jnp.maximum(slope + settings.slope_rate * change / slope**2, settings.least_slope)

    correlation = project(visible.T, hidden) - project(visible_again.T, hidden_again)
    return CRBM(
        crbm.weights + per_row(settings.weight_rate / observed, correlation) * correlation,
        crbm.visible_bias + settings.weight_rate * visible_change(1),
        crbm.hidden_bias + settings.weight_rate * hidden_change(1),
        moved(crbm.visible_slope, visible_change(2)),
        moved(crbm.hidden_slope, hidden_change(2)),
    )


_encoded = jit(encode)


@jit
def _updated(crbm: CRBM, visible: Visible, key: Array, start: int, stop: int, settings: Settings) -> CRBM:
    return jax.lax.fori_loop(
        start, stop, lambda epoch, crbm: cd_update(crbm, visible, jax.random.fold_in(key, epoch), settings), crbm
    )


def train_layers(
    visible: Visible,
    widths: Sequence[int],
    *,
    epochs: int,
    error: Callable[[list[CRBM]], Array] | None = None,
    settings: Settings = DEFAULTS,
    seed: int = 0,
) -> Iterator[tuple[CRBM, np.ndarray]]:
    """Greedy stacking: each machine learns from the noiseless hidden states of the one below.

    Each takes `epochs` full-batch updates. Given the `error` of a stack on held-out entries, it stops once that has
    settled, and keeps its best state. It comes with rows of (update, error).
    """
    stack: list[CRBM] = []
    for depth, width in enumerate(widths):
        visible = _encoded(stack[-1], visible, settings) if stack else visible
        machine, key = _first_machine(visible, width, seed + depth), key_of(np.array([depth, seed], np.uint32))
        best, curve, done = machine, list[tuple[int, float]](), 0
        for stop in (*range(0, epochs, CHECK_EVERY), epochs):
            machine, done = _updated(machine, visible, key, done, stop, settings), stop
            curve.append((done, float(error([*stack, machine])) if error else np.nan))
            errors = np.array(curve)[:, 1]
            if error is None or errors.argmin() == len(errors) - 1:
                best = machine
            # The start sets no record, since first updates often lose ground.
            if errors[-PATIENCE:].min() >= (1 - _SETTLED) * errors[1:-PATIENCE].min(initial=np.inf):
                break
        stack.append(best)
        yield best, np.array(curve)


def train_stack(
    visible: Visible, widths: Sequence[int], *, epochs: int = 10, settings: Settings = DEFAULTS, seed: int = 0
) -> list[CRBM]:
    """The machines of `train_layers`, after exactly `epochs` updates each."""
    return [machine for machine, _ in train_layers(visible, widths, epochs=epochs, settings=settings, seed=seed)]


def _first_machine(visible: Visible, width: int, seed: int) -> CRBM:
    """Weights at which the hidden units start out unsaturated."""
    rows, inputs = visible.shape
    if not isinstance(visible, SparseMatrix):
        return init(inputs, width, scale=max(inputs, width) ** -0.5, seed=seed)
    return init(inputs, width, scale=0.3 * max(float(np.sum(visible.mask)) / rows, width) ** -0.5, seed=seed)
