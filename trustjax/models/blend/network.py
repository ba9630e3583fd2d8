"""A trained network, in NumPy, so that predicting needs no compiling."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them, on inputs that are standardised and clipped."""

    centre: np.ndarray
    spread: np.ndarray
    layers: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def standardise(self, features: np.ndarray) -> np.ndarray:
        """Clipping keeps a user unlike any in training from getting a wild answer."""
        inputs = features - self.centre
        inputs /= self.spread
        return np.clip(inputs, -5, 5, out=inputs)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """[rows, outputs] corrections to the logits."""
        values = self.standardise(features)
        for number, (kernel, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0, out=values) if number else values) @ kernel
            values += bias
        return values
