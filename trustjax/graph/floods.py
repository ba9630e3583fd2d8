"""Finding accounts that nobody vouches for and that act together. The audit lists them, and the defence limits them.

The vouched users, or the core, are taken as a sample of the real ones. So their number on an item says how many others
to expect there, and their ratings what those others would say.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trustjax.data.arrays import row_numbers
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN, as_ids
from trustjax.errors import require
from trustjax.graph.standing import presumed_anchors, standing

_FEWEST_VOUCHED = 30  # users; fewer make no core
_FEWEST_ITEMS = 100  # that a core's members have between them; a ring that pushes a few items has fewer
_SAMPLE = 1000  # members whose items are counted for that
_ROWS_AT_ONCE = 1 << 21
_UNVOUCHED, _VOUCHED, _LEFT_OUT = range(3)


@dataclasses.dataclass(frozen=True)
class Rules:
    """The thresholds, which are saved with a model. They were set so that clean public data has no flood.

    Attributes:
        core_item: An item with this many vouched users is the core's. The core hardly has any other.
        slack, deviations, spare: An item's allowance of unvouched users is `slack` times the expected number, plus
            `deviations` standard deviations, plus `spare`.
        flood, fewest_in_flood: A flood is over `flood` times the allowance, and at least `fewest_in_flood` accounts.
        fewest_followers: The same least number for a user's trusters. It is larger, since friends trust each other.
        standard_errors, least_gap: An item's unvouched users are a flood too if their mean opinion lies that many
            standard errors from the core's, and `least_gap` standard deviations.
        lockstep: The fewest floods of the core's items that accounts in lockstep join.
        whole: An account in lockstep goes whole if over this share of its items are the core's.
        copy_items, copy_share, common: A vouched account is in lockstep only as a copy of unvouched ones. It has at
            least `copy_items` items that the share `common` of those have, and they are `copy_share` of its own.
        lone_rows: Unvouched rows on items that connect nobody count up to this many times all the rows that the
            core's would lead one to expect.
    """

    core_item: int = 10
    slack: float = 2.0
    deviations: float = 3.0
    spare: float = 3.0
    flood: float = 3.0
    fewest_in_flood: int = 20
    fewest_followers: int = 50
    standard_errors: float = 6.0
    least_gap: float = 0.75
    lockstep: int = 3
    whole: float = 0.5
    copy_items: int = 8
    copy_share: float = 0.8
    common: float = 0.1
    lone_rows: float = 1.0


class Crowds(NamedTuple):
    """The numbers of vouched and of unvouched users on each item, or of each user's trusters.

    `ratio` is the usual number of unvouched ones for each vouched one.
    """

    vouched: np.ndarray
    unvouched: np.ndarray
    ratio: float
    rules: Rules

    @classmethod
    def of(cls, vouched: np.ndarray, unvouched: np.ndarray, rules: Rules) -> "Crowds":
        """The ratio is a median over the core's rows, so more accounts on the same few items cannot raise it."""
        known = vouched >= np.clip(vouched.max(initial=0), 1, rules.core_item)
        if not known.any():
            return cls(vouched, unvouched, np.inf, rules)
        ratios = (unvouched[known] + 0.25) / vouched[known]
        return cls(
            vouched, unvouched, float(np.quantile(ratios, 0.5, weights=vouched[known], method="inverted_cdf")), rules
        )

    @property
    def of_core(self) -> np.ndarray:
        """Whether each item is the core's."""
        return self.vouched >= self.rules.core_item

    @property
    def allowance(self) -> np.ndarray:
        """How many unvouched users the vouched ones bear out. By chance alone, their number is negative binomial."""
        rules, expected = self.rules, self.ratio * (self.vouched + 1)
        return rules.slack * expected + rules.deviations * np.sqrt(expected * (1 + self.ratio)) + rules.spare

    @property
    def flood_line(self) -> np.ndarray:
        """The number of unvouched users from which they are a flood."""
        return np.maximum(self.rules.flood * self.allowance, self.rules.fewest_in_flood)

    @property
    def flooded(self) -> np.ndarray:
        """Whether the unvouched users are a flood by their number."""
        return self.unvouched >= self.flood_line


class Floods(NamedTuple):
    """Who acts together.

    Attributes:
        standing: Of each user.
        lockstep: For each account in lockstep, how many floods of the core's items it joins. For the others, 0.
        items, trustees: The crowds that are left without those accounts.
        disputed: Whether the unvouched users who are left on each item are a flood by their opinions.
    """

    standing: np.ndarray
    lockstep: np.ndarray
    items: Crowds
    trustees: Crowds
    disputed: np.ndarray


def standing_in(data: Dataset, anchors: Any = None) -> np.ndarray | None:
    """Each user's standing, given the ids of any anchors. It is None if there are none, and too few are vouched for."""
    if anchors is not None:
        rows = data.users.find(as_ids(anchors))
        require((rows != UNKNOWN).any(), "the data has none of the anchors")
        return standing(data.graph, rows[rows != UNKNOWN]).astype(np.float32)

    def is_plausible(members: np.ndarray) -> bool:
        items = data.of_users(members[:: 1 + len(members) // _SAMPLE]).events.item
        return len(members) >= _FEWEST_VOUCHED and len(np.unique(items)) >= min(_FEWEST_ITEMS, len(data.items) / 2)

    levels = standing(data.graph, presumed_anchors(data.graph, is_plausible)).astype(np.float32)
    return levels if np.count_nonzero(levels >= 1) >= _FEWEST_VOUCHED else None


def find_floods(data: Dataset, levels: np.ndarray, rules: Rules) -> Floods:
    """The floods in some data, given each user's standing. Any event counts, and so does a dislike."""
    sides = np.where(levels >= 1, _VOUCHED, _UNVOUCHED).astype(np.int8)
    items, disputed = _on_items(data, sides, rules)
    lockstep = _lockstep(data, sides, items, items.of_core & (items.flooded | disputed))
    if lockstep.any():  # without them, honest users of the same items are no flood
        sides[lockstep > 0] = _LEFT_OUT
        items, disputed = _on_items(data, sides, rules)
    return Floods(levels, lockstep, items, _on_trustees(data, sides, items), disputed)


def _on_items(data: Dataset, sides: np.ndarray, rules: Rules) -> tuple[Crowds, np.ndarray]:
    """Each item's crowd, and whether its unvouched users rate or dislike it unlike the core."""
    pairs = data.tally

    def sums(values: np.ndarray | None = None) -> np.ndarray:
        return _sums(pairs.user, pairs.item, len(data.items), sides, values)

    counts = sums()
    disputed = np.zeros(len(data.items), bool)
    if data.has_ratings:
        rated = ~np.isnan(pairs.rating)
        disputed |= _differ(sums(pairs.rating), counts if rated.all() else sums(rated), data.spread, rules)
    if pairs.disliked.any():
        disputed |= _differ(sums(pairs.disliked), counts, 0.5, rules)  # no share has a larger standard deviation
    return Crowds.of(counts[_VOUCHED], counts[_UNVOUCHED], rules), disputed


def _on_trustees(data: Dataset, sides: np.ndarray, items: Crowds) -> Crowds:
    """Whom the core trusts is vouched for, so its links alone would understate how many unvouched users there are."""
    counts = _sums(row_numbers(data.graph), data.graph.indices, len(sides), sides)
    rules = dataclasses.replace(items.rules, fewest_in_flood=items.rules.fewest_followers)
    crowds = Crowds.of(counts[_VOUCHED], counts[_UNVOUCHED], rules)
    return crowds._replace(ratio=max(crowds.ratio, items.ratio))


def _differ(totals: np.ndarray, counts: np.ndarray, deviation: float, rules: Rules) -> np.ndarray:
    """Whether enough unvouched users of each item have a mean that is clearly, and far, from the vouched ones'."""
    weights = 1 / np.maximum(counts, 1e-9)
    gap = np.abs(totals[_UNVOUCHED] * weights[_UNVOUCHED] - totals[_VOUCHED] * weights[_VOUCHED]) / deviation
    chance = rules.standard_errors * np.sqrt(weights[_UNVOUCHED] + weights[_VOUCHED])
    return (counts[_UNVOUCHED] >= rules.fewest_in_flood) & (gap > np.maximum(chance, rules.least_gap))


def _lockstep(data: Dataset, sides: np.ndarray, items: Crowds, flooded: np.ndarray) -> np.ndarray:
    """`Floods.lockstep`.

    Honest users have flooded items too, above all popular ones that serve as cover. But then so do vouched users. So
    accounts are classed by their numbers of floods and of items, and each class has an allowance, as an item does.
    """
    rules, pairs, vouched = items.rules, data.tally, sides == _VOUCHED
    if np.count_nonzero(flooded) < rules.lockstep:
        return np.zeros(len(sides), np.int64)
    sizes, joined = (count_per_user(data, marked) for marked in (np.ones(len(flooded), bool), flooded))
    magnitude = np.frexp(sizes)[1] // 2  # sizes within a factor of four
    classes = np.unique(joined * 32 + magnitude, return_inverse=True)[1]
    crowds = items._replace(vouched=np.bincount(classes, vouched), unvouched=np.bincount(classes, ~vouched))
    suspect = (joined >= rules.lockstep) & (crowds.unvouched > crowds.allowance)[classes]

    # A fake that someone was tricked into trusting has the same items as the others, and a real user hardly ever does.
    sure = suspect & ~vouched
    holders = np.bincount(pairs.item[sure[pairs.user]], minlength=len(flooded))
    copied = count_per_user(data, holders > rules.common * sure.sum())
    is_copy = copied >= np.maximum(rules.copy_items, rules.copy_share * sizes)
    return np.where(sure | (suspect & is_copy), joined, 0)


def count_per_user(data: Dataset, marked: np.ndarray) -> np.ndarray:
    """With how many of the items where a mask is true each user has any event."""
    pairs, counts = data.tally, np.zeros(len(data.users), np.int64)
    for part in _parts(len(pairs.user)):
        counts += np.bincount(pairs.user[part][marked[pairs.item[part]]], minlength=len(counts))
    return counts


def _sums(
    users: np.ndarray, targets: np.ndarray, size: int, sides: np.ndarray, values: np.ndarray | None = None
) -> np.ndarray:
    """[sides, targets] the number of rows from users to items or trustees, or the sum of their values less NaN."""
    sums = np.zeros(3 * size)
    for part in _parts(len(users)):
        weights = None if values is None else np.where(np.isnan(values[part]), 0, values[part])
        sums += np.bincount(3 * targets[part] + sides.take(users[part]), weights, len(sums))
    return sums.reshape(size, 3).T


def _parts(rows: int) -> Iterator[slice]:
    """Every fit looks for floods, so it must need little memory beside the data's."""
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE))
