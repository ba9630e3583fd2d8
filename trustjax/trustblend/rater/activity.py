"""Ratings and links in the form that the factors and features read.

Every table and matrix has one more row than there are users or items. That last row stands for an unknown one, and
`UNKNOWN` (-1) selects it.
"""

import dataclasses
import functools

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import resized, row_numbers
from trustjax.data.dataset import Dataset, Profiles
from trustjax.data.graphs import Graphs
from trustjax.trustblend.rater.levels import Levels

BLOCK = 128  # rows whose variational update stays in a CPU's cache


@dataclasses.dataclass(frozen=True)
class Activity:
    """What some users did, a row each.

    Attributes:
        ratings: [rows + 1, items + 1] standardised ratings.
        row, rating, time: For each entry of `ratings`, its row, the rating as given, and its time if there are times.
        taken: [rows + 1, items + 1], 1 where the user rated or took up the item.
        trustees, trusters, distrusted: [rows + 1, users + 1] link weights.
    """

    ratings: sp.csr_array
    row: np.ndarray
    rating: np.ndarray
    time: np.ndarray | None
    taken: sp.csr_array
    trustees: sp.csr_array
    trusters: sp.csr_array
    distrusted: sp.csr_array
    links: Graphs

    @classmethod
    def of(cls, profiles: Profiles, levels: Levels, shape: tuple[int, int]) -> "Activity":
        """The activity in `profiles`. Users and items beyond `shape` count as unknown."""
        (users, items), rated, height = shape, profiles.own.rated, len(profiles.rows) + 1
        ratings = resized(rated.matrix(levels.standardise(rated.rating)), height, items + 1)
        taken = resized(profiles.own.matrix(), height, items + 1)
        links = profiles.links
        trustees, trusters, distrusted = (
            resized(each, height, users + 1) for each in (links.trustees, links.trusters, links.distrusted)
        )
        return cls(
            ratings, row_numbers(ratings), rated.rating, rated.time, taken, trustees, trusters, distrusted, links
        )

    @classmethod
    def of_everyone(cls, data: Dataset, levels: Levels) -> "Activity":
        """The activity of all users."""
        everyone = Profiles(np.arange(len(data.users)), data, data.graphs)
        return cls.of(everyone, levels, data.shape)

    @functools.cached_property
    def ties(self) -> sp.csr_array:
        """Trust in both directions."""
        return self.trustees + self.trusters

    @property
    def graphs(self) -> dict[str, sp.csr_array]:
        """By name, the users from whose ratings a user's prior learns."""
        return {"neighbours": self.ties, "distrusted": self.distrusted}


def in_blocks(matrix: sp.csr_array) -> sp.csr_array:
    """The matrix padded to whole blocks of rows and columns. Data of about the same size then shares compiled code."""
    return resized(matrix, *map(whole_blocks, matrix.shape))


def whole_blocks(count: int) -> int:
    """The next multiple of `BLOCK`."""
    return -(-count // BLOCK) * BLOCK


def with_new_rows(table: np.ndarray, count: int) -> np.ndarray:
    """A copy with `count` rows and the unknown row, in which new rows start out as unknown."""
    return table[np.minimum(np.arange(count + 1), len(table) - 1)]


def entry_counts(matrix: sp.csr_array) -> np.ndarray:
    """How many entries each row has."""
    return np.diff(matrix.indptr).astype(np.float32)
