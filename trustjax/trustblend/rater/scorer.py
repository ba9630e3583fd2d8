"""The learned state of the rating model, and serving from it."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.special

from trustjax.data.arrays import Rows
from trustjax.data.dataset import Dataset, Profiles
from trustjax.prepared import once, stored
from trustjax.serving.scorer import Distribution, Prediction
from trustjax.trustblend.network import Network
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.features import PAIRS_AT_ONCE, Describer, Index, link_rows
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.recency import Clock


@dataclasses.dataclass(frozen=True, eq=False)
class Rater:
    """`describer` gives each pair features and a first distribution over the levels, which `network` corrects."""

    data: Dataset
    describer: Describer
    network: Network

    def __post_init__(self) -> None:
        if len(self.network.layers[-1].bias) != len(self.levels.values):
            raise ValueError("the rating network must have one output for each level")

    @property
    def levels(self) -> Levels:
        """The rating scale."""
        return self.describer.summariser.levels

    @once
    def _built(self) -> Index:
        return self.describer.index(Activity.of_everyone(self.data, self.levels))

    @stored
    def residuals_by_user(self) -> Annotated[Rows, "users+1 items+1"]:
        """How far each rating lies above what the factors expect."""
        return self._built.own_residuals

    @stored
    def residuals_by_item(self) -> Annotated[Rows, "items+1 users+1"]:
        """The same, transposed."""
        return self._built.residuals_by_item

    @once
    def _index(self) -> Index:
        users, links = self.describer.factors.users, link_rows(self.data.graphs)
        return Index(users, self.describer.summaries.users, links, self.residuals_by_user, self.residuals_by_item)

    def predict(self, profiles: Profiles, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The mean of each pair's distribution. Users with new activity are solved for, with all else held fixed."""
        index = self.describer.index_profiles(profiles, self._index) if profiles.fresh else self._index
        rows, shares = (
            users if profiles.fresh else profiles.rows[users],
            np.zeros((len(users), len(self.levels.values))),
        )
        for some in (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(users), PAIRS_AT_ONCE)):
            features, logits = self.describer.describe(index, rows[some], items[some])
            shares[some] = scipy.special.softmax((logits + self.network(features)).astype(np.float64), axis=1)
        distribution = Distribution(self.levels.values, shares)
        return Prediction(distribution.mean, np.ones(len(users), bool), distribution)

    def updated(self, data: Dataset, changed: np.ndarray) -> "Rater":
        """The rater for `data`, in which the `changed` users and their items are solved again. The network stays."""
        old, everyone = self.describer, Activity.of_everyone(data, self.levels)
        factors = old.factors.extended(everyone, changed, Activity.of(data.profiles(changed), self.levels, data.shape))
        summariser = old.summariser
        if summariser.clock and everyone.time is not None:  # the present has moved on
            clock = dataclasses.replace(summariser.clock, moments=Clock.of(everyone.time).moments)
            summariser = dataclasses.replace(summariser, clock=clock)
        new = dataclasses.replace(Describer.of(everyone, factors, summariser), longest_scan=old.longest_scan)
        return Rater(data, new, self.network)
