"""What the ratings and links say about a pair, as features for the rating network."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import row_dots
from trustjax.data.dataset import Dataset
from trustjax.graph.rows import Rows, overlaps, rows_of, with_values
from trustjax.models.blend.gaussians import Side
from trustjax.models.blend.levels import Levels
from trustjax.models.blend.likeness import alike_sums
from trustjax.models.blend.posterior import Posterior, grown, padded

_SHRINK = 3  # a mean starts as if from this many average ratings


class Opinions(NamedTuple):
    """Who is linked to whom, and how far each rating lies above what the factors expect, by user and by item."""

    crowds: tuple[Rows, ...]
    by_user: Rows
    by_item: Rows


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Counts, shares of each level and means over the other side, with a last row for unknown users or items."""

    users: np.ndarray
    items: np.ndarray

    @classmethod
    def gather(cls, data: Dataset, posterior: Posterior, levels: Levels) -> "Evidence":
        """Summarises `data`."""
        users, items = posterior.users, posterior.items
        residuals, links = _residuals(data, posterior), padded(data.graph)
        ratings = padded(data.matrix(posterior.standardise(data.rating)))
        social = np.log1p(
            [np.diff(links.indptr), np.bincount(links.indices, minlength=links.shape[0])], dtype=np.float32
        ).T
        user_traits = np.column_stack([_traits(users, ratings), social])
        item_traits = _traits(items, ratings.T.tocsr())
        of_users = _profile(residuals, levels.totals(data.rating, data.user, len(users.mean)), levels, item_traits)
        of_items = _profile(
            residuals.T.tocsr(), levels.totals(data.rating, data.item, len(items.mean)), levels, user_traits
        )
        company = [_mean_over(graph, user_traits[:, :3]) for graph in (links, links.T.tocsr())]
        return cls(
            np.column_stack([user_traits, of_users, *company]).astype(np.float32),
            np.column_stack([item_traits, of_items]).astype(np.float32),
        )

    def fold_in(self, data: Dataset, posterior: Posterior, levels: Levels, changed: np.ndarray) -> "Evidence":
        """The evidence with the `changed` users summarised again. All other rows stay as they were."""
        users = grown(self.users, len(data.users))
        users[changed] = Evidence.gather(data, posterior, levels).users[changed]
        return Evidence(users, grown(self.items, len(data.items)))

    def describe(
        self, posterior: Posterior, opinions: Opinions, levels: Levels, users: np.ndarray, items: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features of each pair, and the logits of the distribution that the factors alone give."""
        mean, doubt, noise = posterior.moments(users, items)
        affinity = row_dots(posterior.users.taste, posterior.items.taste, users, items)
        columns = [mean, np.sqrt(doubt), np.log(noise), affinity]
        for weight, total in (
            alike_sums(opinions.by_user, posterior.items.taste, users, items),
            alike_sums(opinions.by_item, posterior.users.taste, items, users),
            alike_sums(opinions.by_item, posterior.circle, items, users),
            *(overlaps(crowd, opinions.by_item, users, items).T[1:3] for crowd in opinions.crowds),
        ):
            columns += [total / (weight + 1), np.log1p(weight)]
        standard = posterior.standardise(levels.values)
        features = np.hstack([np.stack(columns, axis=1), self.users[users], self.items[items]], dtype=np.float32)
        return features, levels.logits(standard, mean, doubt + noise)


def find_crowds(data: Dataset) -> tuple[Rows, ...]:
    """Each user's trustees and trusters."""
    return (rows_of(data.graph), rows_of(data.graph.T)) if data.graph.nnz else ()


def find_opinions(data: Dataset, posterior: Posterior, crowds: tuple[Rows, ...]) -> Opinions:
    """What `Evidence.describe` looks up for each pair."""
    residuals = _residuals(data, posterior)
    return Opinions(crowds, rows_of(residuals), rows_of(residuals.T))


def _residuals(data: Dataset, posterior: Posterior) -> sp.csr_array:
    return padded(data.matrix(posterior.standardise(data.rating) - posterior.moments(data.user, data.item)[0]))


def _traits(side: Side, ratings: sp.csr_array) -> np.ndarray:
    """Each row's bias, shrunk mean and log count."""
    counts = np.diff(ratings.indptr)
    return np.column_stack([side.mean[:, -1], ratings.sum(axis=1) / (counts + _SHRINK), np.log1p(counts)]).astype(
        np.float32
    )


def _profile(residuals: sp.csr_array, totals: np.ndarray, levels: Levels, other_traits: np.ndarray) -> np.ndarray:
    """How each row uses the levels, how it strays from the factors, and what it tends to be paired with."""
    counts = np.diff(residuals.indptr)[:, None] + _SHRINK
    usage = np.log((totals / levels.shares + _SHRINK) / counts)
    strays = np.column_stack([residuals.sum(axis=1), residuals.power(2).sum(axis=1) + _SHRINK * 0.6]) / counts
    pattern = with_values(residuals, 1)
    return np.hstack([usage, strays, pattern @ other_traits / np.maximum(counts - _SHRINK, 1)])


def _mean_over(matrix: sp.csr_array, table: np.ndarray) -> np.ndarray:
    return (matrix @ table / (np.diff(matrix.indptr)[:, None] + _SHRINK)).astype(np.float32)
