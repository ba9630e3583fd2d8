"""The learned state of the rating model, and serving from it."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.special

from trustjax.data.dataset import Dataset, Profiles
from trustjax.graph.rows import in_chunks
from trustjax.serving.scorer import Distribution, Prediction, derived
from trustjax.trustblend.networks import Network
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.features import PAIRS_AT_ONCE, Describer, Index
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.recency import Clock


@dataclasses.dataclass(frozen=True)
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

    def distribution(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Distribution:
        """The probability of each rating level for each pair."""
        return IndexedRater(self, self._index(data)).distribution(data, users, items)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The mean of each pair's distribution."""
        return IndexedRater(self, self._index(data)).predict(data, users, items)

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "IndexedRater":
        """A rater for a few users' new activity. Items and all other users stay as they are."""
        return IndexedRater(self, self.describer.index_profiles(profiles, self._index(data)))

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Rater":
        """The rater for `data`, in which the `changed` users and their items are solved again. The network stays."""
        old, everyone = self.describer, Activity.of_everyone(data, self.levels)
        factors = old.factors.extended(everyone, changed, Activity.of(data.profiles(changed), self.levels, data.shape))
        summariser = old.summariser
        if summariser.clock and everyone.time is not None:  # the present has moved on
            clock = dataclasses.replace(summariser.clock, moments=Clock.of(everyone.time).moments)
            summariser = dataclasses.replace(summariser, clock=clock)
        new = dataclasses.replace(Describer.of(everyone, factors, summariser), longest_scan=old.longest_scan)
        return Rater(new, self.network)

    def _index(self, data: Dataset) -> Index:
        return derived(self, data, "index", lambda: self.describer.index(Activity.of_everyone(data, self.levels)))


class IndexedRater(NamedTuple):
    """A rater whose users are the rows of an index."""

    rater: Rater
    rows: Index

    def distribution(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Distribution:
        """The probability of each rating level for each pair."""

        def block(start: int, stop: int) -> np.ndarray:
            features, logits = self.rater.describer.describe(self.rows, users[start:stop], items[start:stop])
            return scipy.special.softmax((logits + self.rater.network(features)).astype(np.float64), axis=1)

        return Distribution(self.rater.levels.values, np.concatenate(in_chunks(block, len(users), PAIRS_AT_ONCE)))

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> Prediction:
        """The mean of each pair's distribution."""
        return Prediction(self.distribution(data, users, items).mean, np.ones(len(users), bool))
