"""Naming the accounts that nobody vouches for and that act together, with a reason for each."""

from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import grown, row_numbers
from trustjax.data.dataset import Dataset
from trustjax.data.ids import TEXT
from trustjax.errors import notice, require
from trustjax.graph.floods import Floods, Rules, find_floods, standing_in


def audit(data: Dataset, anchors: Any = None) -> pa.Table:
    """The accounts that nobody vouches for and that act together, as a table of user, standing, rows and reason.

    They may be fake, or honest newcomers who came for the same thing. Accounts with one reason stand together, and
    `rows` counts an account's items and trustees.

    Args:
        data: The events and links.
        anchors: The ids of users known to be real. By default, the most trusted users are taken to be.
    """
    require(isinstance(data, Dataset), "data must come from trustjax.load_data or trustjax.load_dataset")
    if (levels := standing_in(data, anchors)) is None:
        notice("Too few links vouch for anyone, so no account could be checked. Give links, or anchors.")
        levels = np.ones(len(data.users), np.float32)
    floods = find_floods(data, levels, Rules())
    users, causes = _suspects(data, floods)
    order = np.lexsort((levels[users], causes))
    users, (distinct, places) = users[order], np.unique(causes[order], return_inverse=True)
    rows = np.bincount(data.tally.user, minlength=len(levels)) + np.diff(data.graph.indptr)
    reasons = pa.array([_reason(data, floods, int(cause)) for cause in distinct], TEXT).take(places)
    return pa.table(
        {"user": data.users.names.take(users), "standing": levels[users], "rows": rows[users], "reason": reasons}
    )


def notes_on_floods(data: Dataset, floods: Floods) -> list[str]:
    """A line for the summary of a fit, if there is anything to say."""
    if not (count := len(_suspects(data, floods)[0])):
        return []
    return [f"audit: {count:,} accounts that nobody vouches for act together; `trustjax audit` lists them"]


def _suspects(data: Dataset, floods: Floods) -> tuple[np.ndarray, np.ndarray]:
    """The accounts, and the cause of each one's reason.

    A cause is minus the number of floods that it joins in lockstep. Or else it is the row of its most flooded item, or
    else the number of items plus the row of a flooded trustee.
    """
    flooded = np.concatenate([floods.items.flooded | floods.disputed, floods.trustees.flooded])
    users, causes = [np.flatnonzero(floods.lockstep)], [-floods.lockstep[floods.lockstep > 0]]
    if flooded.any():
        sizes = grown(floods.items.unvouched, len(flooded))
        on_item, on_trustee = flooded[data.tally.item], flooded[len(data.items) :][data.graph.indices]
        members = np.concatenate([data.tally.user[on_item], row_numbers(data.graph)[on_trustee]])
        targets = np.concatenate([data.tally.item[on_item], len(data.items) + data.graph.indices[on_trustee]])
        order = np.argsort(-sizes[targets], kind="stable")
        order = order[floods.standing[members[order]] < 1]
        users.append(members[order])
        causes.append(targets[order])
    distinct, first = np.unique(np.concatenate(users), return_index=True)
    return distinct, np.concatenate(causes)[first]


def _reason(data: Dataset, floods: Floods, cause: int) -> str:
    if cause < 0:
        return f"lockstep: floods {-cause:,} of the core's items, as other accounts do"
    if cause >= len(data.items):
        rule, crowds, row = "followers", floods.trustees, cause - len(data.items)
        act = f"trust the user {data.users.names[row]}"
    else:
        crowds, row = floods.items, cause
        rule, act = "flood" if crowds.of_core[row] else "group", f"have the item {data.items.names[row]}"
        if floods.disputed[row]:
            act += ", and disagree about it"
    return f"{rule}: {crowds.unvouched[row]:,.0f} unvouched and {crowds.vouched[row]:,.0f} vouched accounts {act}"
