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
from trustjax.models.blend.posterior import Posterior, grown, padded

_SHRINK = 3  # a mean starts as if from this many average ratings


class Opinions(NamedTuple):
    """Who is linked to whom, and how far each rating lies above what the biases expect, by item."""

    crowds: tuple[Rows, ...]
    residuals: Rows


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Summaries of each user and item, with a last row for unknown ones.

    Attributes:
        users, items: Counts, shares of each level, and means over the other side.
        user_leanings: Toward which tastes of item the user rates higher than expected.
        item_leanings: From which tastes and circles of user the item gets more than expected.
    """

    users: np.ndarray
    items: np.ndarray
    user_leanings: np.ndarray
    item_leanings: np.ndarray

    @classmethod
    def gather(cls, data: Dataset, posterior: Posterior, levels: Levels) -> "Evidence":
        """Summarises `data`."""
        users, items = posterior.users, posterior.items
        residuals, links = _residuals(data, posterior), padded(data.links)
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
            _mean_over(residuals, items.taste),
            _mean_over(residuals.T.tocsr(), np.hstack([users.taste, posterior.circle])),
        )

    def fold_in(self, data: Dataset, posterior: Posterior, levels: Levels, changed: np.ndarray) -> "Evidence":
        """The evidence with the `changed` users summarised again. All other rows stay as they were."""
        fresh = Evidence.gather(data, posterior, levels)
        users, leanings = grown(self.users, len(data.users)), grown(self.user_leanings, len(data.users))
        users[changed], leanings[changed] = fresh.users[changed], fresh.user_leanings[changed]
        return Evidence(users, grown(self.items, len(data.items)), leanings, grown(self.item_leanings, len(data.items)))

    def describe(
        self, posterior: Posterior, opinions: Opinions, levels: Levels, users: np.ndarray, items: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features of each pair, and the logits of the distribution that the factors alone give."""
        mean, doubt, noise = posterior.moments(users, items)
        tastes = posterior.users.taste.shape[1]
        columns = [
            mean,
            np.sqrt(doubt),
            np.log(noise),
            row_dots(posterior.users.taste, posterior.items.taste, users, items),
            row_dots(self.user_leanings, posterior.items.taste, users, items),
            row_dots(posterior.users.taste, self.item_leanings[:, :tastes], users, items),
            row_dots(posterior.circle, self.item_leanings[:, tastes:], users, items),
        ]
        for crowd in opinions.crowds:
            _, weight, total, *_ = overlaps(crowd, opinions.residuals, users, items).T
            columns += [total / (weight + 1), np.log1p(weight)]
        standard = posterior.standardise(levels.values)
        features = np.hstack([np.stack(columns, axis=1), self.users[users], self.items[items]], dtype=np.float32)
        return features, levels.logits(standard, mean, doubt + noise)


def find_crowds(data: Dataset) -> tuple[Rows, ...]:
    """Each user's trustees and trusters."""
    return (rows_of(data.links), rows_of(data.links.T)) if data.links.nnz else ()


def find_opinions(data: Dataset, posterior: Posterior, crowds: tuple[Rows, ...]) -> Opinions:
    """What `Evidence.describe` looks up for each pair."""
    return Opinions(crowds, rows_of(_residuals(data, posterior).T))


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
