"""The rating model, as it is saved and served."""

import dataclasses

import numpy as np
import scipy.special

from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.serving.scorer import Distribution, Prediction
from trustjax.trustblend.network import Network
from trustjax.trustblend.rater.features import PAIRS_AT_ONCE, Describer
from trustjax.trustblend.rater.levels import Levels


@dataclasses.dataclass(frozen=True, eq=False)
class Rater:
    """`describer` gives each pair features and a first distribution over the levels, which `network` corrects."""

    describer: Describer
    network: Network

    def __post_init__(self) -> None:
        if len(self.network.layers[-1].bias) != len(self.levels.values):
            raise ValueError("the rating network must have one output for each level")

    @property
    def levels(self) -> Levels:
        """The rating scale."""
        return self.describer.summariser.levels

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The mean of each pair's distribution. Users with new activity are solved for, with all else held fixed."""
        if profiles.fresh:
            askers, rows = self.describer.solved(profiles), users
        else:
            askers, rows = self.describer.everyone, profiles.rows[users]
        shares = np.zeros((len(users), len(self.levels.values)))
        for some in (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(users), PAIRS_AT_ONCE)):
            features, logits = self.describer.describe(askers, rows[some], items[some])
            shares[some] = scipy.special.softmax((logits + self.network(features)).astype(np.float64), axis=1)
        distribution = Distribution(self.levels.values, shares)
        return Prediction(distribution.mean, np.ones(len(users), bool), distribution)

    def updated(self, data: Dataset, changed: np.ndarray) -> "Rater":
        """The rater for `data`, in which the `changed` users have new activity. The priors and the network stay."""
        return Rater(self.describer.updated(data, changed), self.network)
