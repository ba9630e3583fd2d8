"""The network of the rater and the ranker, which runs on NumPy arrays too, so that serving needs no compiling."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np

from trustjax.errors import InputError

Array = Any  # a JAX or NumPy array, or a tracer
# Arrays by name, which broadcast against each other.
Features = Mapping[str, Array]


@dataclasses.dataclass(frozen=True)
class Layer:
    """values @ kernel + bias."""

    kernel: Annotated[np.ndarray, "inputs outputs"]
    bias: Annotated[np.ndarray, "outputs"]


def forward(layers: Iterable[Layer], values: Array) -> Array:
    """Dense layers with ReLU between them, on NumPy's arrays or JAX's."""
    for number, layer in enumerate(layers):
        values = (values.clip(0, np.inf) if number else values) @ layer.kernel  # thrice as fast as NumPy's `maximum`
        values += layer.bias
    return values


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
        return outputs.reshape(*inputs.shape[:-1], outputs.shape[1])

    def inputs(self, features: Features) -> np.ndarray:
        """[..., names] standardised features."""
        shape = np.broadcast_shapes(*{values.shape for values in features.values()})
        raw = np.empty((len(self.names), *shape), np.float32)
        for row, values in zip(raw, self.read(features), strict=True):
            row[...] = values
        return self.standardised(np.moveaxis(raw, 0, -1))

    def read(self, features: Features) -> list[Array]:
        """The features in the order of `names`."""
        if unknown := [name for name in self.names if name not in features]:
            raise InputError(f"the model file is damaged: its network reads an unknown feature, {unknown[0]!r}")
        return [features[name] for name in self.names]

    def standardised(self, raw: Array) -> Array:
        """Inputs from [..., names] features. A NumPy array is overwritten."""
        raw -= self.centre
        raw /= self.spread
        return raw.clip(-self.limit, self.limit)

    @classmethod
    def zero(cls, outputs: int) -> "Network":
        """The network that reads nothing and corrects nothing."""
        nothing = np.zeros(0, np.float32)
        return cls((), nothing, nothing, (Layer(np.zeros((0, outputs), np.float32), np.zeros(outputs, np.float32)),))
