"""What a request knows of its users."""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trustjax.data.graphs import Graphs
from trustjax.data.ids import UNKNOWN

if TYPE_CHECKING:
    from trustjax.data.dataset import Dataset


class Profiles(NamedTuple):
    """All that some users did, a row each.

    Attributes:
        rows: Each one's row in the model's data, or `UNKNOWN`.
        own: Their events and attributes, as a data set whose users are positions in `rows`.
        links: Their links with the model's users.
        fresh: Whether they have activity that the model's data lacks, so that no trained row stands for them.
    """

    rows: np.ndarray
    own: "Dataset"
    links: Graphs
    fresh: bool = False

    def take(self, positions: np.ndarray) -> "Profiles":
        """The profiles at some positions, which may repeat."""
        return Profiles(self.rows[positions], self.own.of_users(positions), self.links.of_users(positions), self.fresh)

    def within(self, data: "Dataset") -> "Profiles":
        """These profiles as new activity for an older data set: less the users and items that it lacks."""
        own = self.own.with_events(self.own.events.item < len(data.items))
        links = Graphs(self.links.given[:, : len(data.users)], self.links.received[:, : len(data.users)])
        rows = np.where(self.rows < len(data.users), self.rows, UNKNOWN)
        return Profiles(rows, dataclasses.replace(own, items=data.items), links, fresh=True)
