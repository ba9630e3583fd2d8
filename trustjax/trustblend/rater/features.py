"""What the network reads about a pair of user and item."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np

from trustjax.data.arrays import Rows, rows_of, rows_or_empty, with_values
from trustjax.data.attributes import Attributes
from trustjax.data.clock import Clock
from trustjax.data.dataset import Dataset
from trustjax.data.graphs import Graphs
from trustjax.data.profiles import Profiles
from trustjax.graph.cosines import taste_cosines
from trustjax.graph.walk import padded
from trustjax.prepared import once, stored
from trustjax.trustblend.rater.activity import Activity, entry_counts
from trustjax.trustblend.rater.posterior import Posterior, UserFactors, expected_ratings, write_rows
from trustjax.trustblend.rater.similarity import sums_by_attributes, sums_by_embedding, sums_by_links
from trustjax.trustblend.rater.summaries import Columns, Summariser

PAIRS_AT_ONCE = 1 << 13  # whose features stay in a CPU's cache


class Askers(NamedTuple):
    """What is looked up about the users whose ratings are predicted, a row each."""

    factors: UserFactors
    summaries: Columns
    residuals: Rows
    links: Graphs
    attributes: Attributes | None


@dataclasses.dataclass(frozen=True, eq=False)
class Describer:
    """All of the rating model but its network.

    Attributes:
        longest_scan: A user's or item's ratings are sampled if there are this many.
        shrinkage: The mean residual of a neighbourhood starts as if from this much weight without any.
    """

    data: Dataset
    posterior: Posterior
    summariser: Summariser
    longest_scan: int = 256
    shrinkage: float = 1.0

    def __post_init__(self) -> None:
        priors = self.posterior.user_prior, self.posterior.item_prior
        for prior, attributes in zip(priors, (self.data.user_attributes, self.data.item_attributes), strict=True):
            weights = prior.regression.get("attributes")
            if weights is not None and (attributes is None or len(weights) != attributes.tokens.shape[1]):
                raise ValueError("the rating priors do not fit the attributes")

    @stored
    def clock(self) -> Clock:
        """What gives a rating its age."""
        return self.data.rated.clock

    @stored
    def user_summaries(self) -> dict[str, Annotated[np.ndarray, "users+1"]]:
        """The features of each user."""
        return self.prepared[0].summaries

    @stored
    def user_residuals(self) -> Annotated[Rows, "users+1 items+1"]:
        """How far each user's ratings lie above what the factors expect."""
        return self.prepared[0].residuals

    @stored
    def item_summaries(self) -> dict[str, Annotated[np.ndarray, "items+1"]]:
        """The features of each item."""
        return self.prepared[1]

    @stored
    def item_residuals(self) -> Annotated[Rows, "items+1 users+1"]:
        """How far each item's ratings lie above what the factors expect."""
        return self.prepared[2]

    @once
    def prepared(self) -> tuple[Askers, Columns, Rows]:
        """The four tables above, which share most of their work."""
        users, items = self.posterior.users, self.posterior.items
        everyone = Activity.of_everyone(self.data, self.summariser.levels)
        residuals = everyone.ratings.data - expected_ratings(users.mean, items.mean, everyone.row, everyone.item)
        of_items = self.summariser.of_ratings(everyone, everyone.item, residuals, items.mean[:, -1], self.clock)
        askers = self._askers(everyone, users, residuals, of_items)
        of_items |= self.summariser.of_raters(everyone, askers.summaries)
        return askers, of_items, rows_of(with_values(everyone.ratings, residuals).T)

    @property
    def everyone(self) -> Askers:
        """The users of `data`."""
        data = self.data
        return Askers(self.posterior.users, self.user_summaries, self.user_residuals, data.graphs, data.user_attributes)

    def solved(self, profiles: Profiles) -> Askers:
        """The users of `profiles`, with all else held fixed, in a time that does not depend on the data's size."""
        activity = Activity.of(self.data, profiles, self.summariser.levels)
        users = self.posterior.solve_users(activity)
        expected = expected_ratings(users.mean, self.posterior.items.mean, activity.row, activity.item)
        return self._askers(activity, users, activity.ratings.data - expected, self.item_summaries)

    def _askers(self, activity: Activity, users: UserFactors, residuals: np.ndarray, of_items: Columns) -> Askers:
        """A user's residual on an item that connects nobody is taken again, from the item's attributes alone."""
        rare, residuals = np.flatnonzero(activity.rare), residuals.copy()
        unrated = self.posterior.unrated_means(self.data, activity.item[rare])
        expected = expected_ratings(users.mean, unrated, activity.row[rare], np.arange(len(rare)))
        residuals[rare] = activity.ratings.data[rare] - expected
        summaries = self.summariser.of_ratings(activity, activity.row, residuals, users.mean[:, -1], self.clock)
        summaries |= self.summariser.of_own_items(activity, of_items)
        profiles = activity.profiles
        return Askers(
            users, summaries, rows_of(activity.ratings, residuals), profiles.links, profiles.own.user_attributes
        )

    def describe(self, askers: Askers, rows: np.ndarray, items: np.ndarray) -> tuple[Columns, np.ndarray]:
        """The features of each pair, and the logits that the factors alone give. Either side may be `UNKNOWN`."""
        posterior, users = self.posterior, askers.factors
        user, item = rows % len(users.mean), items % len(posterior.items.mean)  # `UNKNOWN` becomes the last row
        mean = expected_ratings(users.mean, posterior.items.mean, user, item)
        variance, noise = posterior.variances(users, user, item, mean)
        features = {"mean": mean, "log_noise": np.log(noise)}
        features |= {f"user_{name}": column[user] for name, column in askers.summaries.items()}
        features |= {f"item_{name}": column[item] for name, column in self.item_summaries.items()}

        own, others, scan = askers.residuals, self.item_residuals, self.longest_scan
        of_items, of_users, trust = posterior.items.embedding, posterior.users, askers.links
        neighbourhoods = {
            "similar_items": sums_by_embedding(own, user, of_items, of_items[item], scan, self.data.connects),
            "similar_users": sums_by_embedding(others, item, of_users.embedding, users.embedding[user], scan),
            "nearby_users": sums_by_embedding(
                others, item, of_users.graph_embedding, users.graph_embedding[user], scan
            ),
            "trustees": sums_by_links(others, item, trust.trustees, rows),
            "trusters": sums_by_links(others, item, trust.trusters, rows),
        }
        if (catalogue := self.data.item_attributes) and "attributes" in posterior.item_prior.regression:
            sums = sums_by_attributes(own, user, catalogue, items, scan)
            neighbourhoods |= {f"same_{name}": each for name, each in zip(catalogue.encoders, sums, strict=True)}
            features["unrated_bias"] = posterior.unrated_means(self.data, items)[:, -1]
            features |= _wished(askers.attributes, rows, catalogue, items)
        for name, (weight, total) in neighbourhoods.items():
            features |= {f"{name}_residual": total / (weight + self.shrinkage), f"{name}_log_weight": np.log1p(weight)}
        return features, self.summariser.levels.logits(mean, variance + noise)

    def updated(self, data: Dataset, changed: np.ndarray) -> "Describer":
        """For other `data`. The `changed` users, their items, and items with other attributes are solved again."""
        levels, old_items = self.summariser.levels, data.items.rows_in(self.data.items)
        posterior = self.posterior.with_rows(data.users.rows_in(self.data.users), old_items)
        theirs = Activity.of(data, data.profiles(changed), levels)
        items = np.union1d(theirs.taken.indices, _with_other_tokens(self.data, data, old_items))
        write_rows(posterior.users, changed, posterior.solve_users(theirs))
        write_rows(posterior.items, items, posterior.solve_items(Activity.of_everyone(data, levels), items))
        write_rows(posterior.users, changed, posterior.solve_users(theirs))  # now they know new items, and each other
        return dataclasses.replace(self, data=data, posterior=posterior)


def _wished(users: Attributes | None, rows: np.ndarray, catalogue: Attributes, items: np.ndarray) -> Columns:
    """For each pair, the cosines between the user's and the item's attributes of the same name, such as `city`."""
    if users is None or not users.wishes.shape[1]:
        return {}
    cosines = taste_cosines(catalogue, padded(rows_or_empty(users.wishes, rows)), items[:, None])
    return {f"wished_{name}": each[:, 0] for name, each in zip(catalogue.encoders, cosines, strict=True)}


def _with_other_tokens(old: Dataset, new: Dataset, old_items: np.ndarray) -> np.ndarray:
    """The items of `new` whose attributes differ from those of their rows in `old`."""
    before, after = old.item_attributes, new.item_attributes
    if before is None or after is None or before is after:
        return np.zeros(0, np.int32)
    return np.flatnonzero(entry_counts(rows_or_empty(before.tokens, old_items) != after.tokens))
