"""The learned state of the ranker, and what it can do."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset, Profiles
from trustjax.errors import InputError
from trustjax.graph.spectral import SpectralFilter
from trustjax.serving.ranking import Lists
from trustjax.serving.scorer import derived
from trustjax.trustblend.networks import Network
from trustjax.trustblend.ranker.features import WALKS
from trustjax.trustblend.ranker.index import Index, interest
from trustjax.trustblend.ranker.lists import make_lists
from trustjax.trustblend.ranker.queries import some_profiles
from trustjax.trustblend.ranker.reasons import find_reasons
from trustjax.trustblend.ranker.settings import Settings
from trustjax.trustblend.ranker.similar import similar_items


@dataclasses.dataclass(frozen=True)
class Ranker:
    """A network that orders candidates, and the spectral filter behind some of its features, if it reads those."""

    settings: Settings
    filter: SpectralFilter | None
    network: Network

    def __post_init__(self) -> None:
        if len(self.network.layers[-1].bias) != 1 or not WALKS.keys() >= set(self.settings.walks):
            raise ValueError("the ranker's network must have one output, and its walks must be known")

    def index(self, data: Dataset) -> Index:
        """Built on first use."""
        return derived(self, data, "index", lambda: Index(data, self.settings, self.filter))

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        return make_lists(self.index(data), self.network, data.profiles, users, count, items, excluded)

    def reasons(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return find_reasons(self.index(data), self.network, data.profiles, users, items)

    def similar(self, data: Dataset, items: np.ndarray, count: int) -> Lists:
        return similar_items(self.index(data), items, count)

    def embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """The vectors whose dot product is the spectral filter's score."""
        index = self.index(data)
        if not index.spectrum:
            raise InputError("this trustblend model has no embeddings; train it again for lists, on enough data")
        own = data.matrix(interest(data, data, self.settings)[0])
        users = index.spectrum.filter.project(np.arange(len(data.users)), own, index.links)
        root = np.sqrt(index.spectrum.weights)
        return users * root, index.spectrum.vectors * root

    def extended(self, trained: Dataset, data: Dataset, changed: np.ndarray) -> "Ranker":
        return dataclasses.replace(self, filter=self.filter and self.filter.padded(*data.shape))

    def for_profiles(self, data: Dataset, profiles: Profiles) -> "ForProfiles":
        return ForProfiles(self, profiles)


class ForProfiles(NamedTuple):
    """A ranker whose users are positions in some profiles."""

    ranker: Ranker
    profiles: Profiles

    def top(self, data: Dataset, users: np.ndarray, count: int, items: np.ndarray, excluded: sp.csr_array) -> Lists:
        profiles_of = functools.partial(some_profiles, self.profiles)
        return make_lists(self.ranker.index(data), self.ranker.network, profiles_of, users, count, items, excluded)

    def reasons(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        profiles_of = functools.partial(some_profiles, self.profiles)
        return find_reasons(self.ranker.index(data), self.ranker.network, profiles_of, users, items)
