"""Limiting what unvouched accounts can do together. A row that is set aside still counts for its own user's results."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, holds, pair_matrix, row_numbers, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.events import take
from trustjax.data.profiles import Profiles
from trustjax.graph.floods import Floods, Rules, count_per_user, find_floods
from trustjax.prepared import once


@dataclasses.dataclass(frozen=True)
class Defence:
    """What does not count for everyone.

    Attributes:
        standing: Of each user.
        pairs, links: The rows that are set aside.
        group_items: Whether each item is one that the core hardly has, and whose unvouched users it does not bear out.
        in_group: Whether each user is unvouched and has such an item.
        rules: The thresholds, by which new rows are merged too.
    """

    standing: Annotated[np.ndarray, "users"]
    pairs: Annotated[sp.csr_array, "users items"]
    links: Annotated[sp.csr_array, "users users"]
    group_items: Annotated[np.ndarray, "items"]
    in_group: Annotated[np.ndarray, "users"]
    rules: Rules

    @once
    def concerned(self) -> np.ndarray:
        """Whether each user has a row that is set aside."""
        return np.diff(self.pairs.indptr + self.links.indptr) > 0

    def counted(self, data: Dataset) -> Dataset:
        """`data` less what is set aside, with all ids."""
        events, links = data.events, data.links
        events = take(events, ~_among(self.pairs, events.user, events.item))
        links = links and take(links, ~_among(self.links, links.truster, links.trustee))
        return dataclasses.replace(data, events=events, links=links, declared_scale=data.fixed_scale)

    def extended(self, trained: Dataset, data: Dataset) -> "Defence":
        """The defence of `data`, which adds rows to `trained`. Old rows stay as they are. Newcomers are unvouched."""
        floods = find_floods(data, grown(self.standing, len(data.users)), self.rules)
        return defend(data, floods, (self, trained))

    def summary(self, data: Dataset) -> str:
        """A line on how much of `data` is vouched for, and on what is limited."""
        vouched = self.standing >= 1
        return (
            f"defence: {vouched.mean():.0%} of the users, with {vouched[data.user].mean():.0%} of the data, are "
            f"vouched for; {self.pairs.nnz:,} pairs and {self.links.nnz:,} links count for their own users only, and "
            f"{self.group_items.sum():,} items are kept out of the core's lists"
        )

    def sees_group_items(self, profiles: Profiles) -> np.ndarray:
        """Whether each profile is unvouched, and has a group's item or trusts someone who is in a group."""
        own = profiles.own
        ties = np.bincount(own.user, self.group_items[own.item], len(profiles.rows))
        trustees = profiles.links.trustees
        ties = ties + np.bincount(row_numbers(trustees), self.in_group[trustees.indices], len(ties))
        return (ties > 0) & (take_known(self.standing, profiles.rows) < 1)


def defend(data: Dataset, floods: Floods, earlier: tuple[Defence, Dataset] | None = None) -> Defence:
    """Applies the rules to the floods of some data, or only to the rows that an `earlier` defence's data lacks."""
    rules, items, unvouched = floods.items.rules, floods.items, floods.standing < 1
    pairs, links = _Rows(data.tally.user, data.tally.item), _Rows(row_numbers(data.graph), data.graph.indices)
    if earlier is not None:
        defence, trained = earlier
        pairs.settle(pair_matrix(trained.tally.user, trained.tally.item, trained.shape), defence.pairs)
        links.settle(trained.graph, defence.links)

    # Lockstep: such accounts lose their rows on the core's items, and all of their rows if those were most.
    lockstep, every_item = floods.lockstep > 0, np.ones(len(data.items), bool)
    whole = lockstep & (count_per_user(data, items.of_core) > rules.whole * count_per_user(data, every_item))
    pairs.set_aside(whole[pairs.users] | (lockstep[pairs.users] & items.of_core[pairs.targets]))
    links.set_aside(whole[links.users])

    # Caps: on the core's items, on each user's trusters, and in all on items that accounts could make up without end.
    pairs.cap(pairs.targets, np.where(items.of_core, items.allowance, np.inf), floods.standing)
    links.cap(links.targets, floods.trustees.flood_line, floods.standing)
    is_lone = (items.vouched + items.unvouched < Dataset.fewest_users).astype(np.int8)
    usual_rows = (1 + items.ratio) * max(items.vouched.sum(), rules.fewest_in_flood)
    pairs.cap(is_lone[pairs.targets], np.array([np.inf, rules.lone_rows * usual_rows]), floods.standing)

    # Groups: what is left on other items counts, but a crowd of unvouched users cannot list them for the core.
    crowds = np.bincount(pairs.targets[unvouched[pairs.users] & ~pairs.aside], minlength=len(data.items))
    group_items = ~items.of_core & ((crowds > items.allowance) | floods.disputed)
    in_group = unvouched & (count_per_user(data, group_items) > 0)
    aside = pairs.matrix(data.shape), links.matrix(data.graph.shape)
    return Defence(floods.standing, *aside, group_items, in_group, rules)


class _Rows:
    """Rows from users to items or to trustees, while it is being decided which to set aside."""

    def __init__(self, users: np.ndarray, targets: np.ndarray) -> None:
        self.users, self.targets = users, targets
        self.aside, self.settled = np.zeros((2, len(users)), bool)

    def settle(self, known: sp.csr_array, aside: sp.csr_array) -> None:
        """The `known` rows were decided earlier."""
        self.settled, self.aside = (_among(each, self.users, self.targets) for each in (known, aside))

    def set_aside(self, rows: np.ndarray) -> None:
        self.aside |= rows & ~self.settled

    def cap(self, keys: np.ndarray, limits: np.ndarray, levels: np.ndarray) -> None:
        """Leaves at most a limit of the unvouched rows with each key: settled ones, then those of most standing."""
        counting = (levels < 1)[self.users] & ~self.aside
        over = np.bincount(keys[counting], minlength=len(limits)) > limits
        rows = np.flatnonzero(counting & over[keys])
        users = self.users[rows]
        by_lot = np.random.default_rng(0).permutation(len(levels))[users]  # an attacker chooses the ids
        rows = rows[np.lexsort((by_lot, -levels[users], ~self.settled[rows], keys[rows]))]
        place = 1 + np.arange(len(rows)) - np.searchsorted(keys[rows], keys[rows])
        self.aside[rows] = (place > limits[keys[rows]]) & ~self.settled[rows]

    def matrix(self, shape: tuple[int, int]) -> sp.csr_array:
        return pair_matrix(self.users[self.aside], self.targets[self.aside], shape)


def _among(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`holds`, which is slow on many pairs, for only those whose row has any entry."""
    found = (np.append(np.diff(matrix.indptr), 0) > 0).take(rows, mode="clip")
    found[found] = holds(matrix, columns[found], rows[found])
    return found
