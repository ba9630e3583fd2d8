"""How alike two items are, by the users whom they share and by their attributes."""

import dataclasses
from collections.abc import Callable
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import (
    compressed,
    entries_of_rows,
    floats,
    pair_matrix,
    rows_or_empty,
    sorted_matrix,
    take_known,
)
from trustjax.data.attributes import Attributes
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.graph import walk
from trustjax.graph.cosines import taste_cosines
from trustjax.graph.rows import strongest
from trustjax.prepared import stored
from trustjax.serving.top import Lists, Shelf, best_first

_NARROW = 50_000  # items; a shelf of fewer gets lists of its own for each token, which the leading ones could miss

# From items and a row of others for each, to a factor from 0 to 1 on their likeness by users.
type Agreement = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Likeness:
    """A mix of two cosines: of the items' users, and of their attributes. The fewer users, the more attributes count.

    Attributes:
        damping: What is added to an item's number of users in the first cosine, so that rare items count for less.
        of_attributes, half_known: The second cosine's weight, whose square is halved for an item with so many users.
        candidates: How many items each cosine proposes. No list is longer than both together.
        tokens, holders: Proposals by attributes come from so many of a query's tokens, and so many items for each.
        pairs: How many pairs of items are drawn to weigh the attributes.
    """

    data: Dataset
    damping: float = 5.0
    of_attributes: float = 0.1
    half_known: float = 2.0
    candidates: int = 512
    tokens: int = 128
    holders: int = 256
    pairs: int = 20_000
    budget: walk.Budget = walk.Budget(40_000)

    @stored
    def item_weight(self) -> Annotated[np.ndarray, "items"]:
        """What each item counts for in the cosine of users."""
        return floats(self.data.item_counts + self.damping) ** -0.5

    @stored
    def attribute_weights(self) -> Annotated[np.ndarray, "attributes"]:
        """How well each attribute tells two items of one user from two of different users. They add up to 1."""
        catalogue, (starts, items, _) = self.data.item_attributes, self.data.items_of
        if catalogue is None or not catalogue.encoders:
            return np.zeros(0, np.float32)
        weights = np.full(len(catalogue.encoders), 1e-3)
        if len(users := np.flatnonzero(np.diff(starts) > 1)):
            rng = np.random.default_rng(0)
            users = rng.choice(users, self.pairs)
            counts = starts[users + 1] - starts[users]
            first = rng.integers(counts)
            one, other = (items[starts[users] + at % counts] for at in (first, first + rng.integers(1, counts)))
            others = np.column_stack([other, np.where(np.roll(other, 1) == one, UNKNOWN, np.roll(other, 1))])
            together, apart = np.moveaxis(taste_cosines(catalogue, tokens_of(catalogue, one), others), 2, 0)
            variance = together.var(axis=1) + apart.var(axis=1) + 1e-6
            gap = together.mean(axis=1) - apart.mean(axis=1) - 2 * np.sqrt(variance / self.pairs)
            weights += np.maximum(gap, 0) / variance
        return floats(weights / weights.sum())

    def similar(self, items: np.ndarray, shelf: Shelf, count: int, agreement: Agreement | None = None) -> Lists:
        """As `Compares.similar`."""
        size, catalogue = len(self.data.items), self.data.item_attributes
        itself = pair_matrix(np.arange(len(items)), items, (len(items), size))
        choice = {"scale": self.item_weight, "barred": itself, "allowed": shelf.mask}
        found, sums = walk.step(self.data.items_of, self._users(items), size, self.candidates, self.budget, **choice)
        shared: np.ndarray | None = sums
        if catalogue is not None and catalogue.encoders:
            alike = self.with_tokens(tokens_of(catalogue, items), shelf, self.candidates // 2, itself)
            found, shared = walk.distinct(np.hstack([found, alike]), size, found.shape[1] + alike.shape[1]), None
        width = max((found != UNKNOWN).sum(axis=1).max(), 1)
        found, shared = found[:, :width], None if shared is None else shared[:, :width]
        scores = self.likeness(items, found, agreement, shared)
        return best_first(found, np.where(scores > 0, scores, -np.inf), count)

    def likeness(
        self,
        items: np.ndarray,
        others: np.ndarray,
        agreement: Agreement | None = None,
        shared: np.ndarray | None = None,
    ) -> np.ndarray:
        """As `Compares.likeness`. The numbers of `shared` users are counted unless given."""
        data, catalogue = self.data, self.data.item_attributes
        if shared is None:
            shared = walk.sums_at(data.items_of, self._users(items), len(data.items), others, self.budget)[0]
        scores = np.minimum(shared * self.item_weight[others] * self.item_weight[items, None], 1)
        if agreement is not None:
            scores *= agreement(items, np.where(scores > 0, others, UNKNOWN))
        if catalogue is None or not catalogue.encoders:
            return scores
        cosines = np.tensordot(self.attribute_weights, taste_cosines(catalogue, tokens_of(catalogue, items), others), 1)
        share = self.half_known / (take_known(data.item_counts, items) + self.half_known)
        # Of items with the same attributes, the better known come first.
        return scores + self.of_attributes * np.sqrt(share)[:, None] * cosines * (1 - self.item_weight[others])

    def with_tokens(self, tastes: walk.Reached, shelf: Shelf, count: int, barred: sp.csr_array) -> np.ndarray:
        """The shelf's items that have most of each query's weighted tokens."""
        catalogue, holders = self.catalogue, self.leading_holders
        if shelf.count < _NARROW and not shelf.is_whole:
            holders = shelf.kept(holders, lambda: self._leading(shelf.items))
        tokens = tastes.nodes
        weights = tastes.weights * catalogue.rarity[tokens] * self.attribute_weights[catalogue.attribute_of[tokens]]
        tokens, weights = best_first(tokens, np.where(tokens == UNKNOWN, -np.inf, weights), self.tokens)
        choice = {"barred": barred, "allowed": shelf.mask}
        return walk.step(
            walk.weighted(holders), walk.Reached(tokens, weights), shelf.size, count, walk.WHOLE, **choice
        ).nodes

    @stored
    def leading_holders(self) -> Annotated[sp.csr_array, "item_tokens items"] | None:
        """For each token, the items in which it weighs most, of which the better known come first."""
        return self._leading(np.arange(len(self.data.items))) if len(self.attribute_weights) else None

    def _leading(self, items: np.ndarray) -> sp.csr_array:
        own = rows_or_empty(self.catalogue.tokens, items).T.tocsr()
        holders = items[own.indices].astype(np.int32)
        weights = own.data * (1 - self.item_weight[holders])
        return strongest(compressed(weights, holders, own.indptr, len(self.data.items)), self.holders)

    @property
    def catalogue(self) -> Attributes:
        """The items' attributes, for callers that know that there are some."""
        assert self.data.item_attributes is not None
        return self.data.item_attributes

    def _users(self, items: np.ndarray) -> sp.csr_array:
        entries, counts = entries_of_rows(self.data.users_of.starts, items)
        users = self.data.users_of.columns[entries]
        return sorted_matrix(np.ones(len(users), np.float32), counts, users, len(self.data.users))


def tokens_of(catalogue: Attributes, items: np.ndarray) -> walk.Reached:
    """Each item's own tokens."""
    return walk.padded(rows_or_empty(catalogue.tokens, items))
