"""What all signals share: the graph of who has what, how much each pair counts, and the first score."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import Rows, compressed, floats
from trustjax.data.dataset import Dataset
from trustjax.prepared import once, stored
from trustjax.serving.likeness import Likeness

_DIGITS = 5  # so that equal counts give a preference of exactly 0


class Weights(NamedTuple):
    """For each pair: how much it counts as interest and as a dislike, from 0 to 1, and the user's preference."""

    interest: np.ndarray
    dislike: np.ndarray
    preference: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    """The data, ready for walks.

    Attributes:
        edge_values: What is known of each pair beside that it exists: its `preference`, `recency` or being a `goal`.
        hub_power: A walk through an item or a user with n edges carries (n + 1) to the minus this power.
        damping: What is added to a neighbour's number of items or links before dividing by its root.
        disliked: A rating is a full dislike up to the first of these shares of its scale, and none from the second.
        dislike_weight: The most that such a rating counts as a sign of interest.
        recent: The age at which an event counts half as a sign of present interest.
        fading: What an item counts for beside the next one in the user's history.
        half_lives, fewest_decaying: The ages at which popularity fades, each raised to span that many pairs.
        popularity: The weight of popularity in the first score.
    """

    likeness: Likeness
    edge_values: tuple[str, ...]
    hub_power: float = 0.7
    damping: float = 5.0
    disliked: tuple[float, ...] = (0.3, 0.6)
    dislike_weight: float = 0.75
    recent: float = 0.05
    fading: float = 0.6
    half_lives: tuple[float, ...] = (0.004, 0.016, 0.06, 0.25)
    fewest_decaying: int = 100
    popularity: float = 1e-3

    @classmethod
    def of(cls, data: Dataset) -> "Index":
        """With the edges' values that can say something on this data."""
        shared = data.connects[data.item]
        counts, goals = data.count[shared], data.pairs.goals[shared]
        useful = {
            "preference": data.has_ratings or (counts != counts[:1]).any(),
            "recency": data.timed,
            "goal": (goals < counts).any(),
        }
        return cls(Likeness(data), tuple(name for name, is_useful in useful.items() if is_useful))

    def on(self, data: Dataset) -> "Index":
        """The same constants on other data."""
        return dataclasses.replace(self, likeness=dataclasses.replace(self.likeness, data=data))

    @property
    def data(self) -> Dataset:
        """The data that walks move on."""
        return self.likeness.data

    @property
    def whole(self) -> Dataset:
        """The training data, of which a hold-out's `data` is a part."""
        return self.data if self.data.whole is None else self.data.whole

    @property
    def timed(self) -> bool:
        """Whether times are learned from."""
        return "recency" in self.edge_values

    # Pairs

    def weights(self, own: Dataset, counted: np.ndarray) -> Weights:
        """For the pairs of any users, of which only those where `counted` is true bear on the others.

        A low rating still shows where a user looks, but such ratings together never outweigh their other items.
        A preference is a standardised rating, or else the log of a count less that user's mean of such logs.
        """
        data, pairs = self.data, own.pairs
        if "preference" not in self.edge_values:
            return Weights(np.ones(len(counted), np.float32), *np.zeros((2, len(counted)), np.float32))

        def per_user(values: np.ndarray) -> np.ndarray:
            return np.bincount(pairs.user, values * counted).astype(np.float32)

        logs = np.log(np.where(pairs.count > 0, pairs.count, 1))
        preference = (logs - (per_user(logs) / per_user(pairs.count > 0).clip(1))[pairs.user]).round(_DIGITS)
        if not data.has_ratings or data.scale[0] == data.scale[1]:
            return Weights(np.ones_like(logs), np.zeros_like(logs), preference)
        height = (pairs.rating - data.scale[0]) / (data.scale[1] - data.scale[0])
        dislike = np.where(np.isnan(height), 0, np.interp(height, self.disliked, (1, 0)))
        room = (per_user(1 - dislike) / per_user(dislike).clip(1e-6)).clip(0, self.dislike_weight)
        preference = np.where(np.isnan(height), preference, (pairs.rating - data.mean_rating) / data.spread)
        return Weights(*floats([1 - dislike + room[pairs.user] * dislike, dislike, preference]))

    def age(self, own: Dataset) -> np.ndarray:
        """Each pair's age, or 0 without times."""
        if not self.timed or own.events.time is None:
            return np.zeros(len(own.item), np.float32)
        return own.age if own is self.data else self.data.clock.age(own.time)

    @stored
    def items_of(self) -> Annotated[Rows, "users items"]:
        """`Dataset.items_of`, with the `edge_values`."""
        data, shared = self.data, self.data.connects[self.data.item]
        sources = {
            "preference": lambda: self.weights(data, shared).preference,
            "recency": lambda: np.exp2(self.age(data) / np.float32(-self.recent)),
            "goal": lambda: data.liked,
        }
        values = np.empty((len(data.items_of.columns), len(self.edge_values)), np.float32)
        for column, name in zip(values.T, self.edge_values, strict=True):
            column[:] = sources[name]()[shared]
        return data.items_of._replace(values=values)

    def matrix(self, values: np.ndarray) -> sp.csr_array:
        """[users, items] with a value for each edge of `items_of`."""
        return compressed(values, self.data.items_of.columns, self.data.items_of.starts, len(self.data.items))

    @stored
    def user_weight(self) -> Annotated[np.ndarray, "users"]:
        """What a neighbour counts for: someone with many items says less about each."""
        return floats(np.diff(self.data.items_of.starts) + self.damping) ** -0.5

    # The first score

    def first_score(self, items: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """The cheap score that the network corrects, from how strongly the signals reach each item."""
        return reach * self.quality[items] + self.prior[items]

    @once
    def likes(self) -> np.ndarray:
        """How many users like each item."""
        return np.bincount(self.data.item[self.data.liked], minlength=len(self.data.items))

    @once
    def decayed(self) -> tuple[np.ndarray, np.ndarray]:
        """[half-lives, items] fading popularity, and each item's present rate as a multiple of its overall rate."""
        data, age, counts, rates = self.data, self.age(self.data), [], []
        for half_life in self.half_lives:
            weights = np.exp2((age.min(initial=1) - age) / np.float32(max(half_life, self.fewest_decaying / len(data))))
            counts.append(np.bincount(data.item, weights, len(data.items)))
            rates.append((counts[-1] + 1) / (data.item_counts * weights.mean(dtype=float) + 1))
        return np.array(counts), np.mean(rates, axis=0)

    @once
    def _rise(self) -> np.ndarray | float:
        return self.decayed[1] if self.timed else 1.0

    @once
    def _welcome(self) -> np.ndarray:
        """Only this reads dislikes, and the network never sees it, so a dislike can only lower an item."""
        tally = self.data.tally
        dislikes = np.bincount(tally.item[tally.disliked], minlength=len(self.likes))
        return (self.likes + 1) / (self.likes + dislikes + 1)

    @stored
    def quality(self) -> Annotated[np.ndarray, "items"]:
        """The share of each item's users who like it, times how much it is rising."""
        return floats((self.likes + 0.5) / (self.data.item_counts + 1) * self._rise * self._welcome)

    @stored
    def prior(self) -> Annotated[np.ndarray, "items"]:
        """The first score of an item that nothing reaches."""
        return floats(self.popularity * (1 + np.log1p(self.likes * self._rise)) * self._welcome)

    @stored
    def general(self) -> Annotated[np.ndarray, "items -> items"]:
        """All items by `prior`: the list of someone of whom nothing is known."""
        return np.lexsort((-self.data.item_counts, -self.prior)).astype(np.int32)
