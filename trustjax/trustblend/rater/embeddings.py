"""Unit vectors that place users and items by who took up what, and users in the trust graph."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import unit_rows
from trustjax.trustblend.rater.activity import Activity, entry_counts


@dataclasses.dataclass(frozen=True)
class Bases:
    """Leading singular vectors of who took up what, and of the links. They know nothing of the ratings' values."""

    items: Annotated[np.ndarray, "items+1 width"]
    users: Annotated[np.ndarray, "users+1 graph_width"]

    def embed_users(self, activity: Activity) -> tuple[np.ndarray, np.ndarray]:
        """Each user's place by their items, and by their links."""
        return unit_rows(activity.taken @ self.items), unit_rows(activity.ties @ self.users)


def embed_items(everyone: Activity, user_embedding: np.ndarray) -> np.ndarray:
    """Each item's place among its users, of whom the very active count less."""
    return unit_rows(everyone.taken.T @ (user_embedding / np.sqrt(1 + entry_counts(everyone.taken))[:, None]))
