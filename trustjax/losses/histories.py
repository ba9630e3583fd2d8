"""Users' items in the order of time, for models of sequences."""

from typing import NamedTuple

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.events import DISLIKE, UNRATED, meanings_of
from trustjax.data.ids import UNKNOWN
from trustjax.sparse import Array


class Histories(NamedTuple):
    """All events in one row, user after user, and each user's from the oldest to the newest. Nothing is padded.

    Attributes:
        items, users: [events] each event's item and user.
        ends: [users] the place just after each user's newest event.
    """

    items: Array
    users: Array
    ends: Array

    @classmethod
    def of(cls, data: Dataset) -> "Histories":
        """The ratings, goals and interests. Those with the same time, or with none, are shuffled."""
        events = data.events
        counted = data.per_event(np.ones(len(data), bool), False)
        counted &= ~np.isin(meanings_of(data.kinds)[events.kind], (UNRATED, DISLIKE))
        users, items = events.user[counted], events.item[counted]
        time = np.zeros(len(users)) if events.time is None else np.nan_to_num(events.time[counted], nan=-np.inf)
        # A hash of the user's items shuffles them, so that the order does not depend on who else is in the data.
        shuffled = np.sin((items + 1.0) * np.bincount(users, items + 1.0)[users])
        order = np.lexsort((shuffled, time, users))
        return cls(items[order], users[order], np.cumsum(np.bincount(users, minlength=len(data.users)), dtype=np.int32))

    def windows(self, ends: Array, length: int) -> tuple[Array, Array]:
        """The items and the users of the `length` events before each of `ends`, with -1 beyond the row of events."""
        xp = ends.__array_namespace__()  # NumPy's arrays or JAX's
        places = ends[:, None] - length + xp.arange(length)
        inside = (places >= 0) & (places < len(self.items))
        items, users = (
            xp.where(inside, xp.asarray(each)[places * inside], UNKNOWN) for each in (self.items, self.users)
        )
        return items, users

    def last(self, length: int) -> Array:
        """[users, length] each user's newest items, with the newest in the last column and -1 before the first."""
        xp, (items, users) = self.ends.__array_namespace__(), self.windows(self.ends, length)
        return xp.where(users == xp.arange(len(self.ends))[:, None], items, UNKNOWN)
