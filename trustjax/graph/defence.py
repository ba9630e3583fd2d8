"""Bounding what unvouched accounts can do together, by setting aside their rows wherever they flood an item or user.

Most unvouched users are honest, so their rows count as long as vouched users bear them out: in number and, for
ratings, in value. Rows that are set aside still count for their own user's results.
"""

import dataclasses
import functools
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown, holds, pair_matrix
from trustjax.data.dataset import Dataset
from trustjax.data.events import take
from trustjax.graph.standing import standing

# These were set on clean training data, so that about one pair in a hundred or fewer is set aside.
_THINNEST = 3.0  # unvouched pairs for each vouched one; past this, the vouched are no sample of the rest
_FEWEST_VOUCHED = 30  # users; fewer make no core
_FLOOD = 3.0  # times the allowance; below this, rows are only thinned to it
_DISAGREEMENT = 5.0  # standard errors; honest newcomers differ too, and 3.5 cost cold users 0.0006 on validation
_TO_BE_FOUND = 3  # pairs that an item keeps when no vouched user has it


@dataclasses.dataclass(frozen=True)
class Defence:
    """Each user's standing, and the pairs and links that count for their own user alone."""

    standing: Annotated[np.ndarray, "users"]
    pairs: Annotated[sp.csr_array, "users items"]
    links: Annotated[sp.csr_array, "users users"]

    def counted(self, data: Dataset) -> Dataset:
        """`data` less what is set aside, with all ids."""
        events, links = data.events, data.links
        events = take(events, ~holds(self.pairs, events.item, events.user))
        links = links and take(links, ~holds(self.links, links.trustee, links.truster))
        return dataclasses.replace(data, events=events, links=links, declared_scale=data.fixed_scale)

    @functools.cached_property
    def concerned(self) -> np.ndarray:
        """Whether each user has a row that is set aside."""
        return np.diff(self.pairs.indptr + self.links.indptr) > 0

    def extended(self, trained: Dataset, data: Dataset) -> "Defence":
        """The defence of `data`, which adds rows to `trained`. What counted still does; newcomers have no standing."""
        new, counted = _set_aside(data, grown(self.standing, len(data.users))), self.counted(trained)

        def less(aside: sp.csr_array, kept: sp.csr_array) -> sp.csr_array:
            rows, columns = aside.nonzero()
            fresh = ~holds(kept, columns, rows)
            return pair_matrix(rows[fresh], columns[fresh], aside.shape)

        return Defence(new.standing, less(new.pairs, counted.matrix()), less(new.links, counted.graph))


def defend(data: Dataset, anchors: np.ndarray | None = None) -> tuple[Defence | None, str]:
    """The defence of some data, and a line that says how much is vouched for. Without `anchors` it may stand down."""
    levels = standing(data.graph, anchors) if data.graph.nnz or anchors is not None else np.zeros(len(data.users))
    vouched = levels >= 1
    shares = f"{vouched.mean():.0%} of the users, with {vouched[data.user].mean():.0%} of the data, are vouched for"
    if anchors is None and (vouched.sum() < _FEWEST_VOUCHED or _usual_ratio(data.item, vouched[data.user]) > _THINNEST):
        return (
            None,
            f"defence: stood down, as too few links vouch for anyone ({shares}); name real users with --anchors",
        )
    defence = _set_aside(data, levels.astype(np.float32))
    aside = (
        f"{defence.pairs.nnz:,} pairs and {defence.links.nnz:,} links of the others count for their own results only"
    )
    return defence, f"defence: {shares}; {aside}"


def _set_aside(data: Dataset, levels: np.ndarray) -> Defence:
    links, vouched = data.graph.tocoo(), levels >= 1
    # An account that mostly joins floods goes whole, so that honest users' rows on the same items can stay.
    flooded = _excess(data.user, data.item, levels)[0] | _disagreeing(data, np.ones(len(data), bool), vouched)
    joins = np.isin(data.item, data.item[flooded])
    floods = np.bincount(data.user, joins, len(levels))
    # A fake that someone was tricked into trusting looks just like the others, and a real user hardly ever does.
    rest = (floods < np.where(vouched, 8, 3)) | (floods < np.where(vouched, 0.8, 0.5) * data.user_counts)
    # Popular items as cover hide none of this: hardly anyone honest has three little-known items that are flooded.
    little_known = np.bincount(data.item, vouched[data.user])[data.item] < _FEWEST_VOUCHED
    rest &= vouched | (np.bincount(data.user, joins & little_known, len(levels)) < 3)
    pairs, of_links = rest[data.user], rest[links.row]
    pairs[pairs] = ~_excess(data.user[pairs], data.item[pairs], levels)[1]
    pairs &= ~_disagreeing(data, pairs, vouched)
    of_links[of_links] = ~_excess(links.row[of_links], links.col[of_links], levels)[1]
    return Defence(
        levels,
        pair_matrix(data.user[~pairs], data.item[~pairs], data.shape),
        pair_matrix(links.row[~of_links], links.col[~of_links], links.shape),
    )


def _usual_ratio(targets: np.ndarray, vouched: np.ndarray) -> float:
    """Unvouched rows for each vouched one, at the target of a typical vouched row. Floods of a few cannot move it."""
    sure, total = np.bincount(targets, vouched), np.bincount(targets)
    known = sure >= min(5, sure.max(initial=0))
    if not sure.any():
        return np.inf
    ratios = ((total - sure + 0.25) / np.maximum(sure, 1))[known]
    return float(np.quantile(ratios, 0.5, weights=sure[known], method="inverted_cdf"))


def _excess(users: np.ndarray, targets: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows from users to items or trustees: which are part of a flood, and which are to be set aside."""
    vouched = levels[users] >= 1
    if vouched.all():
        return ~vouched, ~vouched
    ratio = min(_usual_ratio(targets, vouched), 10 * _THINNEST)
    sure, others = np.bincount(targets, vouched), np.bincount(targets, ~vouched)
    expected = ratio * (sure + 1)
    allowance = 2 * expected + 3 * expected**0.5 + 3
    is_flooded = others > _FLOOD * allowance
    allowance[is_flooded] = np.where(sure[is_flooded] > 0, 0, _TO_BE_FOUND)

    rows = np.flatnonzero(~vouched)
    rows = rows[np.lexsort((_shuffled(users[rows]), -levels[users[rows]]))]  # those with most standing first
    by_target = rows[np.argsort(targets[rows], kind="stable")]
    place = np.arange(len(rows)) - (np.cumsum(others) - others)[targets[by_target]]
    aside = np.zeros(len(users), bool)
    aside[by_target] = place >= allowance[targets[by_target]]
    # Accounts could also make up items or each other without end, so their total is bounded too.
    aside[rows[~aside[rows]][int((2 * ratio + 1) * sure.sum()) + 100 :]] = True
    return is_flooded[targets] & ~vouched, aside


def _disagreeing(data: Dataset, counts: np.ndarray, vouched: np.ndarray) -> np.ndarray:
    """The unvouched ratings of items on which those that still count stray too far from the vouched ones."""
    rated = ~np.isnan(data.rating)
    sure, others = rated & vouched[data.user], rated & ~vouched[data.user]
    if not sure.any():
        return np.zeros(len(data), bool)
    scores = (data.rating - data.rating[sure].mean()) / (data.rating[sure].std() or 1)

    def mean_and_variance(rows: np.ndarray, prior: float) -> tuple[np.ndarray, np.ndarray]:
        count = np.bincount(data.item[rows], minlength=len(data.items)) + prior
        return np.bincount(data.item[rows], scores[rows], len(data.items)) / count, 1 / count

    # One rating at the overall mean stands in where the vouched say nothing.
    (theirs, spread), (ours, noise) = mean_and_variance(others & counts, 1e-9), mean_and_variance(sure, 1)
    return others & (np.abs(theirs - ours) > _DISAGREEMENT * np.sqrt(spread + noise))[data.item]


def _shuffled(users: np.ndarray) -> np.ndarray:
    """An order of users that has nothing to do with their ids, which an attacker chooses."""
    return np.random.default_rng(0).permutation(users.max() + 1)[users]
