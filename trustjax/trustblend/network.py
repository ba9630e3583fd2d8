"""The network of the rater and the ranker, which runs on NumPy arrays too, so that serving needs no compiling."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Annotated

import numpy as np

from trustjax.errors import InputError
from trustjax.serving.placement import Array, product

# Arrays by name, which broadcast against each other.
type Features = Mapping[str, Array]


@dataclasses.dataclass(frozen=True)
class Layer:
    """values @ kernel + bias."""

    kernel: Annotated[np.ndarray, "inputs outputs", "dense"]
    bias: Annotated[np.ndarray, "outputs"]


def forward(layers: Iterable[Layer], values: Array) -> Array:
    """Dense layers with ReLU between them, on NumPy's arrays or JAX's."""
    for number, layer in enumerate(layers):
        values = product(values.clip(0, np.inf) if number else values, layer.kernel)  # thrice as fast as `maximum`
        values += layer.bias
    return values


def squashed(values: Array) -> Array:
    """The inverse hyperbolic sine, a log that takes zero and negative numbers. NumPy's own takes over twice as long."""
    xp = values.__array_namespace__()
    return xp.copysign(xp.log(abs(values) + xp.sqrt(values * values + 1)), values)


@dataclasses.dataclass(frozen=True)
class Network:
    """`forward`, on named features that are standardised and clipped.

    Attributes:
        names: The features that it reads. Others are ignored, so a new feature does not disturb a saved network.
        centre, spread: Each feature's mean and standard deviation in training.
        layers: The weights.
        limit: Where standardised features are clipped, so that a user unlike any in training gets no wild answer.
    """

    names: tuple[str, ...]
    centre: Annotated[np.ndarray, "features"]
    spread: Annotated[np.ndarray, "features"]
    layers: tuple[Layer, ...]
    limit: float = 5.0

    def __post_init__(self) -> None:
        widths = [len(self.names), *(len(layer.bias) for layer in self.layers)]
        if not self.layers or [layer.kernel.shape for layer in self.layers] != list(itertools.pairwise(widths)):
            raise ValueError("the network's layers do not fit each other")
        if not len(self.names) == len(self.centre) == np.count_nonzero(self.spread > 0):
            raise ValueError("each of the network's features needs a centre and a positive spread")

    def __call__(self, features: Features) -> np.ndarray:
        """[..., outputs] corrections to the logits."""
        inputs = self.inputs(features)
        outputs = forward(self.layers, inputs.reshape(math.prod(inputs.shape[:-1]), len(self.names)))
        return np.asarray(outputs).reshape(*inputs.shape[:-1], outputs.shape[1])

    def inputs(self, features: Features) -> Array:
        """[..., names] standardised features, where the weights live."""
        if unknown := [name for name in self.names if name not in features]:
            raise InputError(f"the model file is damaged: its network reads an unknown feature, {unknown[0]!r}")
        xp, shape = (
            self.layers[0].kernel.__array_namespace__(),
            np.broadcast_shapes(*{each.shape for each in features.values()}),
        )
        rows = [features[name] for name in self.names]
        rows = [row if row.shape == shape else xp.broadcast_to(row, shape) for row in rows]
        raw = xp.moveaxis(xp.asarray(rows, np.float32).reshape(len(rows), *shape), 0, -1)
        raw -= self.centre
        raw /= self.spread
        return raw.clip(-self.limit, self.limit)

    @classmethod
    def zero(cls, outputs: int) -> "Network":
        """The network that reads nothing and corrects nothing."""
        nothing = np.zeros(0, np.float32)
        return cls((), nothing, nothing, (Layer(np.zeros((0, outputs), np.float32), np.zeros(outputs, np.float32)),))
