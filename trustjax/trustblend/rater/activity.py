"""Ratings, links and attributes in the form that the factors and features read.

Every table and matrix has one more row than there are users or items. That last row stands for an unknown one, and
`UNKNOWN` (-1) selects it.
"""

import dataclasses

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries, resized, row_numbers
from trustjax.data.attributes import Attributes
from trustjax.data.dataset import Dataset
from trustjax.data.profiles import Profiles
from trustjax.prepared import once
from trustjax.trustblend.rater.levels import Levels


@dataclasses.dataclass(frozen=True)
class Activity:
    """What some users did, a row each.

    Attributes:
        data: The model's data, which has the items' attributes and says which items connect people.
        profiles: The users.
        ratings: [rows + 1, items + 1] standardised ratings.
        row, item: Of each entry of `ratings`.
    """

    data: Dataset
    profiles: Profiles
    ratings: sp.csr_array
    row: np.ndarray
    item: np.ndarray

    @classmethod
    def of(cls, data: Dataset, profiles: Profiles, levels: Levels) -> "Activity":
        """The activity in some profiles, in a time that does not depend on the data's size."""
        rated = profiles.own.rated
        ratings = resized(rated.matrix(levels.standardise(rated.rating)), len(profiles.rows) + 1, len(data.items) + 1)
        return cls(data, profiles, ratings, row_numbers(ratings), ratings.indices)

    @classmethod
    def of_everyone(cls, data: Dataset, levels: Levels) -> "Activity":
        """The activity of all users."""
        return cls.of(data, Profiles(np.arange(len(data.users)), data, data.graphs), levels)

    @once
    def rare(self) -> np.ndarray:
        """Whether each rating's item connects nobody. To its user it is then an item that nobody else has."""
        return ~self.data.connects[self.item]

    @once
    def taken(self) -> sp.csr_array:
        """1 where the user rated or took up the item. A dislike is neither."""
        return resized(self.profiles.own.matrix(), *self.ratings.shape)

    @property
    def shared(self) -> sp.csr_array:
        """`taken`, for the items that connect people."""
        return only_entries(self.taken, self.data.connects[self.taken.indices])

    @once
    def ties(self) -> sp.csr_array:
        """[rows + 1, users + 1] trust in both directions."""
        return self._padded(self.profiles.links.trustees + self.profiles.links.trusters)

    @property
    def graphs(self) -> dict[str, sp.csr_array]:
        """By name, the users from whose ratings a user's prior learns."""
        return {"neighbours": self.ties, "distrusted": self._padded(self.profiles.links.distrusted)}

    def _padded(self, links: sp.csr_array) -> sp.csr_array:
        return resized(links, self.ratings.shape[0], len(self.data.users) + 1)


def tokens_of(attributes: Attributes | None) -> sp.csr_array | None:
    """[rows + 1, tokens], or None if there is no attribute to learn from."""
    if attributes is None or not attributes.tokens.shape[1]:
        return None
    return resized(attributes.tokens, len(attributes.listed) + 1, attributes.tokens.shape[1])


def entry_counts(matrix: sp.csr_array) -> np.ndarray:
    """How many entries each row has."""
    return np.diff(matrix.indptr).astype(np.float32)
