"""The scorer of `sasrec`. It is apart from the model, so that known users are served without JAX."""

import dataclasses
from collections.abc import Callable

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.serving.vectors import Vectors


@dataclasses.dataclass(frozen=True)
class SequenceVectors(Vectors):
    """Vectors, with the parameters and sizes of the transformer that makes one for a user with new activity."""

    params: dict[str, np.ndarray]
    blocks: int
    heads: int
    length: int

    @property
    def _solver(self) -> Callable[[Profiles], np.ndarray]:  # type: ignore[override]
        return self._transformed

    def _transformed(self, profiles: Profiles) -> np.ndarray:
        """An item that connects nobody is not read, since its vector would give away what its users did next."""
        own = profiles.own.with_events(self.data.connects[profiles.own.events.item])
        if not len(own):
            return np.zeros((len(profiles.rows), self.item.shape[1]), np.float32)
        from trustjax.baselines.lists.sasrec import vectors_for

        return vectors_for(self, own)

    def updated(self, data: Dataset, changed: np.ndarray) -> "SequenceVectors":
        vectors = super().updated(data, changed)
        return dataclasses.replace(self, data=data, user=vectors.user, item=vectors.item)
