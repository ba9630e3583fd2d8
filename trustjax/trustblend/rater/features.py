"""What the network reads about a pair of user and item."""

import dataclasses
from typing import NamedTuple

import numpy as np

from trustjax.data.arrays import Rows, resized, rows_of, with_values
from trustjax.data.dataset import Profiles
from trustjax.data.graphs import Graphs
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import overlaps
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.factors import Factors, Users
from trustjax.trustblend.rater.similarity import similarity_sums
from trustjax.trustblend.rater.summaries import Columns, Summaries, Summariser

PAIRS_AT_ONCE = 1 << 13  # whose features stay in a CPU's cache


class Index(NamedTuple):
    """What is looked up about the users who are asked about, a row each, and about everyone's ratings.

    A residual is how far a rating lies above what the factors expect.
    """

    users: Users
    summary: Columns
    links: dict[str, Rows]
    own_residuals: Rows
    residuals_by_item: Rows


@dataclasses.dataclass(frozen=True)
class Describer:
    """All of the rating model but its network.

    Attributes:
        longest_scan: A user's or item's ratings are sampled if there are this many.
    """

    factors: Factors
    summariser: Summariser
    summaries: Summaries
    longest_scan: int = 256

    @classmethod
    def of(cls, everyone: Activity, factors: Factors, summariser: Summariser) -> "Describer":
        """Summarises the activity that the factors were fitted to."""
        residuals = _residuals(everyone, factors, factors.users)
        return cls(factors, summariser, summariser.summarise(everyone, residuals, factors.users, factors.items))

    def index(self, everyone: Activity) -> Index:
        """The index for asking about any user of the training data."""
        users = self.factors.users
        residuals = with_values(everyone.ratings, _residuals(everyone, self.factors, users))
        return Index(users, self.summaries.users, link_rows(everyone.links), rows_of(residuals), rows_of(residuals.T))

    def index_profiles(self, profiles: Profiles, of_everyone: Index) -> Index:
        """The index for asking about `profiles`. The time that it takes does not depend on the data's size."""
        shape = len(self.factors.users.mean) - 1, len(self.factors.items.mean) - 1
        activity = Activity.of(profiles, self.summariser.levels, shape)
        users = self.factors.solve_users(activity)
        residuals = _residuals(activity, self.factors, users)
        summary = self.summariser.summarise_users(activity, residuals, users, self.summaries)
        own_residuals = rows_of(with_values(activity.ratings, residuals))
        return Index(users, summary, link_rows(activity.links), own_residuals, of_everyone.residuals_by_item)

    def describe(self, index: Index, rows: np.ndarray, items: np.ndarray) -> tuple[Columns, np.ndarray]:
        """The features of each pair, and the logits of the distribution that the factors alone give."""
        factors, users = self.factors, index.users
        rows, items = _or_unknown(rows, len(users.mean) - 1), _or_unknown(items, len(factors.items.mean) - 1)
        mean = factors.mean(users, rows, items)
        variance, noise = factors.variances(users, rows, items, mean)
        of_user, of_item, in_graph = users.embedding[rows], factors.items.embedding[items], users.graph_embedding[rows]
        features = {"mean": mean, "uncertainty": np.sqrt(variance), "log_noise": np.log(noise)}
        features["similarity"] = np.einsum("nk,nk->n", of_user, of_item)

        by_item, scan = index.residuals_by_item, self.longest_scan
        neighbourhoods = {
            "similar_items": similarity_sums(index.own_residuals, factors.items.embedding, rows, of_item, scan),
            "similar_users": similarity_sums(by_item, factors.users.embedding, items, of_user, scan),
            "nearby_users": similarity_sums(by_item, factors.users.graph_embedding, items, in_graph, scan),
            **{name: overlaps(links, by_item, rows, items).T[1:3] for name, links in index.links.items()},
        }
        for name, (weight, total) in neighbourhoods.items():
            features |= {f"{name}_residual": total / (weight + 1), f"{name}_log_weight": np.log1p(weight)}
        features |= {f"user_{name}": column[rows] for name, column in index.summary.items()}
        features |= {f"item_{name}": column[items] for name, column in self.summaries.items.items()}
        return features, self.summariser.levels.logits(mean, variance + noise)


def link_rows(links: Graphs) -> dict[str, Rows]:
    """The users whose ratings of an item bear on a user's, with an empty row for an unknown user."""
    height, width = links.given.shape
    return {
        name: rows_of(resized(getattr(links, name), height + 1, width))
        for name in ("trustees", "trusters", "distrusted")
    }


def _residuals(activity: Activity, factors: Factors, users: Users) -> np.ndarray:
    return activity.ratings.data - factors.mean(users, activity.row, activity.ratings.indices)


def _or_unknown(rows: np.ndarray, count: int) -> np.ndarray:
    """`UNKNOWN`, and an item that only a profile has, become the last row."""
    return np.where((rows == UNKNOWN) | (rows > count), count, rows)
