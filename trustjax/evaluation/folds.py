"""What is tested in a split, what training knew about it, and the views that part it."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import rows_or_empty, take_known
from trustjax.data.dataset import COLD_BELOW, Dataset
from trustjax.data.splits import Split
from trustjax.recipes.tasks import relevant_items


class Tested(NamedTuple):
    """An entry for each test rating, or for each list.

    Attributes:
        user: The user's row in the test data.
        activity, links: The user's numbers of training items and of trustees.
        popularity: The item's number of training users. It is NaN for a list, which is about no one item.
    """

    user: np.ndarray
    activity: np.ndarray
    links: np.ndarray
    popularity: np.ndarray


class View(NamedTuple):
    """The ratings and lists for which one count of `Tested` is at least `low` and below `high`."""

    name: str
    field: str = "activity"
    low: float = 0
    high: float = np.inf

    def mask(self, tested: Tested) -> np.ndarray:
        """Which entries are in the view."""
        counts = getattr(tested, self.field)
        return (self.low <= counts) & (counts < self.high)


def _groups(field: str) -> list[View]:
    edges = (0, 1, 5, 10, 20, 50, 100)
    bounded = [
        View(f"{low} to {high - 1}" if low else "0", field, low, high) for low, high in itertools.pairwise(edges)
    ]
    return [*bounded, View(f"{edges[-1]}+", field, edges[-1])]


ALL = View("all")
COLD_USERS = View("cold users", high=COLD_BELOW)
NEW_USERS = View("new users", high=1)
UNPOPULAR_ITEMS = View("unpopular items", "popularity", high=COLD_BELOW)
GROUPS = {field: _groups(field) for field in ("activity", "links")}


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """A split, and what is scored in it.

    Attributes:
        rated: The test ratings that are scored. There may be none.
        list_users: The test rows of the users whose lists are scored.
        eligible: The number of users with a relevant item, from whom `list_users` were drawn.
        catalogue: The training data, whose item rows go on with the test's new items. Lists hold these rows.
        relevant, totals: For each of `list_users`, the relevant items and their number.
    """

    split: Split
    rated: Dataset
    list_users: np.ndarray
    eligible: int
    catalogue: Dataset
    relevant: sp.csr_array
    totals: np.ndarray

    @functools.cached_property
    def list_rows(self) -> np.ndarray:
        """`list_users` as rows of the training data."""
        return self.split.train.users.find(self.split.test.users.names)[self.list_users]

    @property
    def seen(self) -> sp.csr_array:
        """The training items of each of `list_users`, which their lists leave out."""
        return rows_or_empty(self.split.train.seen, self.list_rows)

    @functools.cached_property
    def ratings(self) -> Tested:
        """The scored ratings."""
        users, items = self.rated.rows_in(self.split.train)
        return self._tested(self.rated.user, users, take_known(self.split.train.item_counts, items))

    @functools.cached_property
    def lists(self) -> Tested:
        """The scored lists."""
        return self._tested(self.list_users, self.list_rows, np.full(len(self.list_users), np.nan))

    def _tested(self, users: np.ndarray, rows: np.ndarray, popularity: np.ndarray) -> Tested:
        train = self.split.train
        activity, links = (take_known(counts, rows) for counts in (train.user_counts, np.diff(train.graph.indptr)))
        return Tested(users, activity, links, popularity)


def describe_fold(split: Split, most_lists: int | None, seed: int, *, ratings: bool = True) -> Fold:
    """Draws the users whose lists are scored: all that have a relevant item, or `most_lists` of them."""
    train, test = split.train, split.test
    catalogue = dataclasses.replace(train, items=train.items.extended(test.items))
    relevant, totals = relevant_items(Split(catalogue, test))
    eligible = np.flatnonzero(totals)
    listed = np.sort(np.random.default_rng(seed).permutation(eligible)[:most_lists])
    rated = test.rated if ratings and train.has_ratings else test.select(np.zeros(len(test), bool))
    return Fold(split, rated, listed, len(eligible), catalogue, relevant[listed], totals[listed])
