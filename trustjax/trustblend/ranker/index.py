"""All that the ranker derives from the training data, once. Nothing here is saved."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import Rows, rows_of
from trustjax.graph.spectral import SpectralFilter
from trustjax.trustblend.ranker.settings import Settings
from trustjax.trustblend.ranker.steps import Edges

# The values on an edge between a user and an item. A link has none.
PLAIN, PREFERENCE, RECENCY = range(3)

_CLOCK_TICKS = 4096  # a sixteenth of the shortest half-life each
_FEWEST_DECAYING = 100  # pairs in a half-life; a chart of fewer would be noise


def interest(pairs: Dataset, data: Dataset, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """How much each pair counts as a sign of interest, and as a dislike, from 0 to 1 on the scale of `data`.

    A dislike still shows where a user looks, but their dislikes together never outweigh their other items. Features
    are relative to the user, so someone with nothing but dislikes would otherwise look like a fan.
    """
    dislike = np.zeros(len(pairs))
    if data.has_ratings and data.scale[0] < data.scale[1]:
        height = (pairs.rating - data.scale[0]) / np.ptp(data.scale)
        dislike = np.nan_to_num(np.interp(height, settings.disliked, (1, 0)))
    room = np.bincount(pairs.user, 1 - dislike) / np.maximum(np.bincount(pairs.user, dislike), 1e-6)
    counted = np.minimum(room, settings.dislike_weight)[pairs.user]
    return (1 - dislike + counted * dislike).astype(np.float32), dislike


class Index:
    """The graphs that walks move on, and what is known of each user and item.

    Attributes:
        items_of, users_of, links_of, itself: Edges from users to items, from items to users, between users linked in
            either direction, and from each user to that user.
        user_weight, link_weight, nearby_weight: What a neighbour counts for: less with many items, links, or both.
        item_features: An array for each name.
        appeal, prior: An item's first score is (the walks that reach it) · `appeal` + `prior`.
        chart: All items by `prior`, which has no ties. It is the list of someone of whom nothing is known.
        spectrum: The spectral filter and its index, if there is one.
    """

    def __init__(self, data: Dataset, settings: Settings, spectral: SpectralFilter | None) -> None:
        self.data, self.settings = data, settings
        self.spectrum = Spectrum.of(spectral, settings) if spectral else None
        self._mean_rating = data.rated.rating.mean() if data.has_ratings else 0.0
        times = np.sort(data.time) if settings.half_lives and data.time is not None else np.zeros(0)
        self._ticks = times[:: -1 - len(times) // _CLOCK_TICKS][::-1]

        preference, age = self.preference(data), self.age(data.time, len(data))
        values = np.stack([np.ones(len(data)), preference, 0.5 ** (age / settings.recent)], axis=1, dtype=np.float32)
        positions = data.matrix(np.arange(len(data), dtype=np.int32))
        by_item = positions.T.tocsr()
        self.items_of, self.users_of = Edges.of(positions, values), Edges.of(by_item, values[by_item.data])
        self.links = data.graph.maximum(data.trusters)
        self.links_of, self.itself = Edges.of(self.links), Edges.of(sp.eye_array(len(data.users), format="csr"))
        self.degrees = np.diff(self.links.indptr)
        self.user_weight = (data.user_counts + settings.damping) ** -0.5
        self.item_weight = (data.item_counts + settings.damping) ** -0.5
        self.link_weight = (self.degrees + settings.damping) ** -0.5
        self.nearby_weight = self.user_weight * self.link_weight

        self.item_features = self._lasting_features(preference)
        likes, rise = self._per_item(data.liked), np.ones(len(data.items))
        if settings.half_lives:
            trends, rise = self._trends(age)
            self.item_features |= trends
        self.appeal = (likes + 0.5) / (data.item_counts + 1) * rise
        popularity = np.log1p(likes * rise)
        self.chart = np.lexsort((-data.item_counts, -popularity)).astype(np.int32)
        self.prior = settings.popularity * (1 + popularity)
        self.prior[self.chart] += np.linspace(1e-5 * settings.popularity, 0, len(self.chart))
        self.chart_in_use = self.chart[: np.count_nonzero(data.item_counts)]

    def first_score(self, items: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """The cheap score that picks candidates, orders all other items, and is what the network corrects."""
        return reach * self.appeal[items] + self.prior[items]

    @functools.cached_property
    def users_rows(self) -> Rows:
        """Each item's users."""
        return rows_of(self.data.matrix().T)

    @functools.cached_property
    def likes(self) -> sp.csr_array:
        """[items, users], true for a like."""
        return self.data.matrix(self.data.liked).T.tocsr()

    def liked(self, pairs: Dataset) -> np.ndarray:
        """Whether each pair is a like, on the training data's scale."""
        return ~(pairs.rating < self.data.liked_from) if self.data.has_ratings else np.ones(len(pairs), bool)

    def preference(self, pairs: Dataset) -> np.ndarray:
        """Each pair's standardised rating. Without one, the log of its count less that user's mean of such logs."""
        logs = np.log(np.where(pairs.count > 0, pairs.count, 1), dtype=np.float64)
        means = np.bincount(pairs.user, logs) / np.maximum(np.bincount(pairs.user, pairs.count > 0), 1)
        of_counts = (logs - means[pairs.user]).round(6)
        if not self.data.has_ratings:
            return of_counts
        return np.where(np.isnan(pairs.rating), of_counts, (pairs.rating - self._mean_rating) / self.data.spread)

    def age(self, times: np.ndarray | None, count: int) -> np.ndarray:
        """The share of all pairs that are newer than each of `count` times. So no unit or scale of time matters."""
        if times is None or not len(self._ticks):
            return np.zeros(count)
        return 1 - np.searchsorted(self._ticks, times, side="right") / len(self._ticks)

    def _per_item(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.data.item, values, len(self.data.items))

    def _lasting_features(self, preference: np.ndarray) -> dict[str, np.ndarray]:
        data, counts = self.data, self.data.item_counts
        popularity = np.log1p(counts)
        of_users = {
            "activity": np.log1p(data.user_counts),
            "links": np.log1p(self.degrees),
            "mainstream": data.matrix() @ popularity / np.maximum(data.user_counts, 1),
        }
        features = {
            "item_popularity": popularity,
            "item_liked": (self._per_item(data.liked) + 0.5) / (counts + 1),
            "item_preference": self._per_item(preference) / (counts + 3),
        }
        for name, values in of_users.items():
            features[f"item_users_{name}"] = self._per_item(values[data.user]) / np.maximum(counts, 1)
        return {name: values.astype(np.float32) for name, values in features.items()}

    def _trends(self, age: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Features of recency, and each item's present rate of take-up as a multiple of its overall rate."""
        data, counts = self.data, self.data.item_counts
        features, rates = {}, []
        for number, half_life in enumerate(self.settings.half_lives):
            weights = 0.5 ** ((age - age.min()) / max(half_life, _FEWEST_DECAYING / len(data)))
            decayed = self._per_item(weights)
            features[f"trend_{number}"] = np.log(decayed + 0.2)
            rates.append((decayed + 1) / (counts * weights.mean() + 1))
        oldest, newest = np.zeros(len(counts)), np.ones(len(counts))
        np.maximum.at(oldest, data.item, self.age(data.first_time, len(data)))
        np.minimum.at(newest, data.item, age)
        rise = np.mean(rates, axis=0)
        features |= {"trend_age": np.log(oldest + 0.005), "trend_idle": np.log(newest + 0.005), "trend": np.log(rise)}
        return {name: values.astype(np.float32) for name, values in features.items()}, rise


class Spectrum(NamedTuple):
    """A spectral filter, ready for scoring.

    Attributes:
        vectors: [items, rank] the items' vectors.
        bands: Names for the runs of leading components, the last of which is all of them.
        masks: [bands, rank], 1 inside the band.
        norms: [items, bands] the lengths of the items' vectors, which are never 0.
        weights: What each component counts for in the filter's own score.
        searched, places, columns: The items with the longest vectors, each item's place among them or `UNKNOWN`,
            and their weighted vectors as columns.
    """

    filter: SpectralFilter
    vectors: np.ndarray
    bands: tuple[str, ...]
    masks: np.ndarray
    norms: np.ndarray
    weights: np.ndarray
    searched: np.ndarray
    places: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, spectral: SpectralFilter, settings: Settings) -> "Spectrum":
        vectors, squares, rank = spectral.item, spectral.item**2, len(spectral.values)
        ends = {str(end): end for end in settings.bands if end < rank} | {"all": rank}
        masks = (np.arange(rank) < np.array([*ends.values()])[:, None]).astype(np.float32)
        norms = np.sqrt(squares @ masks.T) + np.float32(1e-6)
        # Fading the last components out scores better than cutting them off.
        weights = spectral.values - np.float32(0.9) * spectral.values[-1]
        searched = np.argsort(-(squares @ weights), kind="stable")[: settings.searched].astype(np.int32)
        places = np.full(len(vectors), UNKNOWN, np.int32)
        places[searched] = np.arange(len(searched))
        columns = np.ascontiguousarray((vectors[searched] * weights).T)
        return cls(spectral, vectors, tuple(ends), masks, norms, weights, searched, places, columns)
