"""What is tested in a split, what training knew about it, and the views that part it."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.arrays import grown, only_entries, resized, rows_or_empty, take_known, unit_sparse_rows
from trustjax.data.dataset import COLD_BELOW, Dataset
from trustjax.data.ids import Ids
from trustjax.data.merging import merged
from trustjax.data.splits import Split
from trustjax.evaluation import metrics
from trustjax.recipes.tasks import list_scores, relevant_items

_USERS_IN_A_COSINE = 20_000  # larger data is thinned to about so many, so that dissimilarity stays cheap


class Tested(NamedTuple):
    """An entry for each test rating, or for each list.

    Attributes:
        user: The user's row in the test data.
        activity, links: The user's numbers of training items and of trustees.
        popularity: The item's number of training users. It is NaN for a list, which is about no one item.
        new_items: How many of the rated or relevant items have no training user.
    """

    user: np.ndarray
    activity: np.ndarray
    links: np.ndarray
    popularity: np.ndarray
    new_items: np.ndarray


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
NEW_ITEMS = View("new items", "new_items", low=1)  # in which only the new items are relevant
GROUPS = {field: _groups(field) for field in ("activity", "links")}


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """A split, and what is scored in it.

    Attributes:
        past: The training data with the split's recent events.
        items: The training items, and then the others. Lists hold these rows.
        rated: The test ratings that are scored. There may be none.
        list_users: The test rows of the users whose lists are scored.
        eligible: The number of users with a relevant item, from whom `list_users` were drawn.
        relevant: [list users, items], true for what each list should hold.
        left_out: Test pairs that are not scored, and so are kept out of the lists.
    """

    split: Split
    past: Dataset
    items: Ids
    rated: Dataset
    list_users: np.ndarray
    eligible: int
    relevant: sp.csr_array
    left_out: Dataset | None = None
    _scored: dict[tuple[int, int], tuple[np.ndarray, dict[str, np.ndarray]]] = dataclasses.field(default_factory=dict)

    @property
    def list_names(self) -> pa.Array:
        """The ids of `list_users`."""
        return self.split.test.users.names.take(self.list_users)

    @functools.cached_property
    def list_rows(self) -> np.ndarray:
        """`list_users` as rows of `past`."""
        return self.past.users.find(self.list_names)

    @property
    def seen(self) -> sp.csr_array:
        """The items that the list of each of `list_users` leaves out."""
        return rows_or_empty(self.past.seen, self.list_rows)

    @functools.cached_property
    def candidates(self) -> np.ndarray:
        """Whether lists are drawn from each item: from the held-out items, or else from all that training knows."""
        if self.split.new != "items":
            return grown(self.split.train.known_items, len(self.items))
        test = self.split.test
        return np.bincount(test.items.rows_in(self.items)[test.item], minlength=len(self.items)) > 0

    @functools.cached_property
    def item_counts(self) -> np.ndarray:
        """Each item's number of training users."""
        return grown(self.split.train.item_counts, len(self.items))

    @functools.cached_property
    def ratings(self) -> Tested:
        """The scored ratings."""
        popularity = self.item_counts[self.rated.items.rows_in(self.items)[self.rated.item]]
        return self._tested(self.rated.user, popularity, popularity == 0)

    @functools.cached_property
    def lists(self) -> Tested:
        """The scored lists."""
        return self._tested(self.list_users, np.full(len(self.list_users), np.nan), np.diff(self._new.indptr))

    def _tested(self, users: np.ndarray, popularity: np.ndarray, new_items: np.ndarray) -> Tested:
        train, rows = self.split.train, self.split.test.users.rows_in(self.split.train.users)[users]
        activity, links = (take_known(counts, rows) for counts in (train.user_counts, np.diff(train.graph.indptr)))
        return Tested(users, activity, links, popularity, new_items)

    @functools.cached_property
    def _new(self) -> sp.csr_array:
        return only_entries(self.relevant, self.item_counts[self.relevant.indices] == 0)

    def list_scores(self, lists: np.ndarray, length: int, view: View) -> dict[str, np.ndarray]:
        """The scores of each of the `lists`, cut to a length. The view decides only which items are relevant."""
        if (key := (id(lists), length)) not in self._scored:  # which also keeps the lists, so that their id stays
            described = {
                "popularity_bias": metrics.popularity_bias(lists[:, :length], self.item_counts),
                "dissimilarity": metrics.dissimilarity(lists[:, :length], self._item_vectors),
            }
            self._scored[key] = lists, described | _hits(lists, self.relevant, length)
        return self._scored[key][1] | (_hits(lists, self._new, length) if view == NEW_ITEMS else {})

    @functools.cached_property
    def _item_vectors(self) -> sp.csr_array:
        """The same for every model: an item's training users and its attributes, which count alike."""
        train = self.split.train
        users = np.arange(0, len(train.users), 1 + len(train.users) // _USERS_IN_A_COSINE)
        parts = [train.of_users(users).matrix().T.tocsr()]
        if train.item_attributes is not None:
            parts.append(train.item_attributes.tokens)
        vectors = unit_sparse_rows(sp.hstack([unit_sparse_rows(part) for part in parts], format="csr"))
        return resized(vectors, len(self.items), vectors.shape[1])


def _hits(lists: np.ndarray, relevant: sp.csr_array, length: int) -> dict[str, np.ndarray]:
    return list_scores(lists, relevant, np.diff(relevant.indptr).clip(1), length)


def describe_fold(
    split: Split, most_lists: int | None, seed: int, *, ratings: bool = True, left_out: Dataset | None = None
) -> Fold:
    """Draws the users whose lists are scored: all that have a relevant item, or `most_lists` of them."""
    train, test = split.train, split.test
    past = train if split.recent is None else merged(train, split.recent)
    items = past.items.extended(test.items)
    relevant, totals = relevant_items(Split(dataclasses.replace(train, items=items), test))
    eligible = np.flatnonzero(totals)
    listed = np.sort(np.random.default_rng(seed).permutation(eligible)[:most_lists])
    rated = test.rated if ratings and train.has_ratings else test.select(np.zeros(len(test), bool))
    return Fold(split, past, items, rated, listed, len(eligible), relevant[listed], left_out)
