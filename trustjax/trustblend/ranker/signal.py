"""What a signal is."""

from typing import Any, Protocol, Self

import numpy as np

from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query

# The name of a feature that is not for the network: a signal's part of the first score, which the network corrects.
REACH = "reach"


class Signal(Protocol):
    """One kind of evidence for lists: a frozen dataclass, whose fields are all that shapes it and are saved with it.

    It must not tell who has an item that connects nobody. `Index` and `Query.shared` leave those out.
    A signal that holds tables of users or items also has `updated(index)`, which returns it for changed data.
    """

    @property
    def proposals(self) -> int:
        """How many candidates it may propose. With none, it needs no `propose`."""

    @classmethod
    def fit(cls, index: Index, run: Run) -> Self | None:
        """The signal for `index.data`, or None if `index.whole`, of which that may be a part, cannot feed it."""

    def read(self, query: Query) -> Any:
        """What it finds out about the query's users, such as their neighbours. The next two get that as `found`."""

    def propose(self, query: Query, found: Any, count: int) -> np.ndarray:
        """[users, at most count] items of `query.shelf`, best first, padded with `UNKNOWN`.

        Any that are off the shelf, or in the user's row of `query.barred`, are dropped.
        """

    def features(self, query: Query, found: Any, items: np.ndarray) -> dict[str, Array]:
        """Arrays by name, which broadcast to the [users, width] candidates."""
