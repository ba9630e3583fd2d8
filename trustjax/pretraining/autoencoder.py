"""DLMF's deep autoencoder: a stack of CRBMs, unrolled and fine-tuned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.pretraining import crbm
from trustjax.sparse import SparseMatrix, row_sums
from trustjax.training import devices
from trustjax.training.descent import Descent
from trustjax.training.loop import train
from trustjax.training.run import Run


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
    echo = module_of(params, settings).apply({"params": params}, ratings)
    squares = row_sums(ratings.with_values((echo.values - ratings.values) ** 2))  # type: ignore[union-attr]
    return jnp.sum(jnp.sqrt(jnp.where(squares > 0, squares, 1)) * (squares > 0))  # the root has no gradient at 0


def _codes(params: dict[str, Any], ratings: SparseMatrix, settings: crbm.Settings) -> Any:
    return module_of(params, settings).apply({"params": params}, ratings, method="encode")


class Pretrained(NamedTuple):
    """The [rows, code] array, the fine-tuned parameters, and the stack that they were unrolled from."""

    codes: np.ndarray
    params: dict[str, Any]
    stack: list[crbm.CRBM]


def train_autoencoder(
    ratings: sp.csr_array,
    widths: Sequence[int],
    *,
    epochs: int = 10,
    steps: int = 15,
    learning_rate: float = 0.01,
    settings: crbm.Settings = crbm.DEFAULTS,
    room: sp.csr_array | None = None,
    run: Run | None = None,
) -> Pretrained:
    """Pretrains a CRBM for each of `widths`, and fine-tunes the unrolled stack.

    Args:
        ratings: A row for each user, or for each item, with values between the asymptotes (-1 and 1).
        widths: The hidden layers; the last is the code.
        epochs: Updates of each CRBM.
        steps, learning_rate: Of fine-tuning.
        settings: Of the CRBMs.
        room: As in `SparseMatrix.from_scipy`.
        run: The seed, progress, devices and checkpoints.
    """
    run = run or Run()
    matrix = SparseMatrix.from_scipy(ratings, room=room)
    with run.phase("CRBM pretraining"):
        stack = jax.device_get(crbm.train_stack(matrix, widths, epochs=epochs, settings=settings, seed=run.seed))
    with run.phase("autoencoder fine-tuning"):
        matrix = devices.place(matrix, run.mesh)
        options = {"steps": steps, "learning_rate": learning_rate, "run": run}
        params = train(Descent(reconstruction_loss), unroll(stack), matrix, settings, **options).params
        codes = np.asarray(devices.compute_tables(_codes, run.mesh, params, matrix, settings))
    return Pretrained(codes, params, stack)
