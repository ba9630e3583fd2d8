"""The learned state of trustblend."""

import dataclasses

import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.dataset import Dataset
from trustjax.graph.rows import in_chunks
from trustjax.models.blend.evidence import Evidence, find_crowds, find_opinions
from trustjax.models.blend.levels import Levels
from trustjax.models.blend.lists import Walker
from trustjax.models.blend.network import Network
from trustjax.models.blend.posterior import Posterior
from trustjax.models.blend.reasons import find_reasons
from trustjax.models.ranking import Lists
from trustjax.models.scorer import Distribution, Prediction, derived


@dataclasses.dataclass(frozen=True)
class Blend:
    """`rater` turns the posterior and the evidence into a distribution, and `ranker` turns walks into lists."""

    levels: Levels
    posterior: Posterior
    evidence: Evidence
    rater: Network
    ranker: Network
    validation: dict[str, float]

    def distribution(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Distribution:
        opinions = derived(self, data, "opinions", lambda: find_opinions(data, self.posterior, find_crowds(data)))

        def block(start: int, stop: int) -> np.ndarray:
            features, logits = self.evidence.describe(
                self.posterior, opinions, self.levels, users[start:stop], items[start:stop]
            )
            return scipy.special.softmax((logits + self.rater(features)).astype(np.float64), axis=1)

        return Distribution(self.levels.values, np.concatenate(in_chunks(block, len(users), 1 << 14)))

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        return self._walker(data).top(self.ranker, users, count, items, excluded)

    def reasons(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return find_reasons(self._walker(data), self.ranker, users, items)

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Blend":
        posterior = self.posterior.fold_in(data, changed)
        return dataclasses.replace(
            self, posterior=posterior, evidence=self.evidence.fold_in(data, posterior, self.levels, changed)
        )

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        return Prediction(self.distribution(data, users, items).mean, np.ones(len(users), bool))

    def _walker(self, data: Dataset) -> Walker:
        return derived(self, data, "walker", lambda: Walker(data))
