"""DLMF's deep autoencoder: a stack of CRBMs, unrolled and fine-tuned."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax import devices
from trustjax.compiling import jit
from trustjax.errors import require_matrices
from trustjax.pretraining import crbm
from trustjax.sparse import SparseMatrix, row_sums
from trustjax.training.descent import Descent
from trustjax.training.loop import train
from trustjax.training.run import Run

MOST_UPDATES = 200  # a bound on the time; on the public data every stage settles sooner
_HELD_OUT = 0.1


class Half(nn.Module):
    """One direction of an unrolled CRBM, with the noise off. The weights keep the CRBM's [visible, hidden] shape."""

    shape: tuple[int, int]
    encodes: bool
    settings: crbm.Settings

    @nn.compact
    def __call__(self, inputs: crbm.Visible, like: SparseMatrix | None = None) -> crbm.Visible:
        weights = self.param("weights", nn.initializers.normal(0.1), self.shape)
        bias = self.param("bias", nn.initializers.zeros, (self.shape[self.encodes],))
        slope = self.param("slope", nn.initializers.constant(2.0), (self.shape[self.encodes],))
        machine = crbm.CRBM(weights, bias, bias, slope, slope)
        return (
            crbm.encode(machine, inputs, self.settings)
            if self.encodes
            else crbm.reconstruct(machine, inputs, like, self.settings)
        )


class Autoencoder(nn.Module):
    """Encodes sparse rows through `sizes`, from the number of columns down to the code, and decodes them again."""

    sizes: tuple[int, ...]
    settings: crbm.Settings = crbm.DEFAULTS

    def setup(self) -> None:
        shapes = list(zip(self.sizes, self.sizes[1:], strict=False))
        self.encoders = [Half(shape, True, self.settings) for shape in shapes]
        self.decoders = [Half(shape, False, self.settings) for shape in shapes]

    def encode(self, ratings: SparseMatrix) -> jax.Array:
        """The [rows, code] array."""
        values: Any = ratings
        for encoder in self.encoders:
            values = encoder(values)
        return values

    def __call__(self, ratings: SparseMatrix, at: SparseMatrix | None = None) -> SparseMatrix:
        """The reconstruction at the entries of `at`, which by default are those of `ratings`."""
        values: Any = self.encode(ratings)
        for decoder in self.decoders[:0:-1]:
            values = decoder(values)
        return self.decoders[0](values, ratings if at is None else at)


def unroll(stack: Sequence[crbm.CRBM]) -> dict[str, Any]:
    """The autoencoder's parameters. Encoder and decoder start from the same weights and are then free to differ."""
    params = {}
    for depth, machine in enumerate(stack):
        params[f"encoders_{depth}"] = {
            "weights": machine.weights,
            "bias": machine.hidden_bias,
            "slope": machine.hidden_slope,
        }
        params[f"decoders_{depth}"] = {
            "weights": machine.weights,
            "bias": machine.visible_bias,
            "slope": machine.visible_slope,
        }
    return params


def module_of(params: dict[str, Any], settings: crbm.Settings = crbm.DEFAULTS) -> Autoencoder:
    """The module that fits some parameters."""
    shapes = [params[f"encoders_{depth}"]["weights"].shape for depth in range(len(params) // 2)]
    return Autoencoder((shapes[0][0], *(shape[1] for shape in shapes)), settings)


def reconstruction_loss(
    params: dict[str, Any], ratings: SparseMatrix, settings: crbm.Settings = crbm.DEFAULTS
) -> jax.Array:
    """The sum over rows of √Σ (v - v̂)² on observed entries. Empty rows add nothing."""
    output = module_of(params, settings).apply({"params": params}, ratings)
    squares = row_sums(ratings.with_values((output.values - ratings.values) ** 2))  # type: ignore[union-attr]
    return jnp.sum(jnp.sqrt(jnp.where(squares > 0, squares, 1)) * (squares > 0))  # the root has no gradient at 0


@jit
def reconstruction_error(
    params: dict[str, Any], known: SparseMatrix, held_out: SparseMatrix, settings: crbm.Settings
) -> jax.Array:
    """The root mean square error on `held_out` entries of what the `known` ones reconstruct."""
    output: Any = module_of(params, settings).apply({"params": params}, known, held_out)
    return jnp.sqrt(jnp.sum((output.values - held_out.values) ** 2) / jnp.maximum(held_out.mask.sum(), 1))


@jit
def codes_of(params: dict[str, Any], ratings: SparseMatrix, settings: crbm.Settings) -> Any:
    """The [rows, code] array."""
    return module_of(params, settings).apply({"params": params}, ratings, method="encode")


class Pretrained(NamedTuple):
    """A trained autoencoder.

    Attributes:
        codes: The [rows, code] array.
        params, stack: The fine-tuned parameters, and the CRBMs that they were unrolled from.
        curves: Rows of (update, held-out error) for each CRBM and for fine-tuning, by the stage's name.
    """

    codes: np.ndarray
    params: dict[str, Any]
    stack: list[crbm.CRBM]
    curves: dict[str, np.ndarray]


def train_autoencoder(
    ratings: sp.csr_array,
    widths: Sequence[int],
    *,
    epochs: int = MOST_UPDATES,
    steps: int = MOST_UPDATES,
    learning_rate: float = 0.002,
    settings: crbm.Settings = crbm.DEFAULTS,
    room: int = 0,
    run: Run | None = None,
) -> Pretrained:
    """Pretrains a CRBM for each of `widths`, and fine-tunes the unrolled stack.

    A tenth of the entries is held out, and each stage trains until its error on them settles. The codes are of all.

    Args:
        ratings: A row for each user, or for each item, with values between the asymptotes (-1 and 1).
        widths: The hidden layers; the last is the code.
        epochs: The most updates of each CRBM.
        steps, learning_rate: The most steps of fine-tuning, and their size.
        settings: Of the CRBMs.
        room: As in `SparseMatrix.from_scipy`.
        run: The seed, progress, devices and checkpoints.
    """
    require_matrices(ratings=ratings)
    run = run or Run()
    matrix = SparseMatrix.from_scipy(ratings, room=room)
    chosen = np.random.default_rng(run.seed).random(matrix.mask.size) < _HELD_OUT
    known, held_out = _masked(matrix, ~chosen), _masked(matrix, chosen)

    with run.phase("CRBM pretraining"):
        parts = jax.device_put((known, held_out))

        def error(stack: list[crbm.CRBM]) -> jax.Array:
            return reconstruction_error(unroll(stack), *parts, settings)

        layers = list(crbm.train_layers(parts[0], widths, epochs=epochs, error=error, settings=settings, seed=run.seed))
        stack = jax.device_get([machine for machine, _ in layers])
    with run.phase("autoencoder fine-tuning"):
        shared = devices.replicate((known, held_out), run.mesh)
        tuned = train(
            Descent(reconstruction_loss),
            unroll(stack),
            devices.place(known, run.mesh),
            settings,
            steps=steps,
            learning_rate=learning_rate,
            validate=lambda params, _: reconstruction_error(params, *shared, settings),
            check_every=crbm.CHECK_EVERY,
            patience=crbm.PATIENCE,
            run=run,
        )
        codes = np.asarray(codes_of(tuned.params, matrix, settings))
    curves = {f"CRBM {depth + 1}": curve for depth, (_, curve) in enumerate(layers)}
    return Pretrained(codes, tuned.params, stack, curves | {"fine-tuning": tuned.curve[:, ::2]})


def _masked(matrix: SparseMatrix, keep: np.ndarray) -> SparseMatrix:
    """Some of the entries, in arrays of the same shapes, so that compiled code is shared."""
    return dataclasses.replace(matrix, mask=matrix.mask & keep, values=matrix.values * keep)
