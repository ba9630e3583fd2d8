"""What the people who share the user's attributes have. It serves a newcomer who has nothing else."""

import dataclasses
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries, row_numbers, with_values
from trustjax.data.ids import UNKNOWN
from trustjax.graph import walk
from trustjax.threads import in_chunks
from trustjax.training.run import Run
from trustjax.trustblend.network import Array, squashed
from trustjax.trustblend.ranker import neighbours
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.signal import REACH

_TOKENS_AT_ONCE = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Peers:
    """For each of the users' tokens, the items that its holders have most.

    Attributes:
        shares: [tokens, items] the share of a token's holders that has the item. A token with few holders has none,
            since it would give them away.
        named: How many attributes have features of their own.
        kept, budget: How many items a token keeps, and how many pairs are read to find them.
        smoothing, gain, reach: What is added to a token's holders; as for `UsersAlike`; the weight in the first score.
    """

    shares: Annotated[sp.csr_array, "_ items"]
    proposals: int = 24
    named: int = 8
    kept: int = 1024
    budget: walk.Budget = walk.Budget(200_000)
    smoothing: float = 5.0
    gain: float = 100.0
    reach: float = 0.1

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Peers | None":
        people = index.whole.user_attributes
        return cls(sp.csr_array((0, 0))).updated(index) if people is not None and people.tokens.nnz else None

    def updated(self, index: Index) -> "Peers":
        data, active = index.data, np.diff(index.data.items_of.starts) > 0
        assert data.user_attributes is not None
        tokens = data.user_attributes.tokens
        holders = only_entries(tokens, active[row_numbers(tokens)]).T.tocsr()
        enough = np.diff(holders.indptr) >= data.fewest_users
        scale = enough / (holders.sum(axis=1) + self.smoothing)
        holders = with_values(holders, holders.data * scale[row_numbers(holders)])

        def block(start: int, stop: int) -> sp.csr_array:
            found = walk.step(data.items_of, holders[start:stop], len(data.items), self.kept, self.budget)
            return walk.as_matrix(found, len(data.items))

        return dataclasses.replace(self, shares=sp.vstack(in_chunks(block, len(enough), _TOKENS_AT_ONCE), format="csr"))

    def read(self, query: Query) -> list[walk.Reached]:
        """The user's tokens, by attribute. The last part has those of all attributes that are not named."""
        people = query.own.user_attributes
        assert people is not None and people.tokens.shape[1] == self.shares.shape[0]
        tokens, weights = walk.padded(people.tokens)
        parts = people.attribute_of[tokens].clip(0, self.named)
        count = min(len(people.encoders), self.named + 1)
        own = [walk.Reached(np.where(parts == at, tokens, UNKNOWN), weights * (parts == at)) for at in range(count)]
        return [neighbours.as_shares(each, 1e-6) for each in own]

    def propose(self, query: Query, parts: list[walk.Reached], count: int) -> np.ndarray:
        choice = {"scale": query.index.quality, "barred": query.barred, "allowed": query.shelf.mask}
        return walk.step(
            walk.weighted(self.shares), walk.joined(parts), query.shelf.size, count, self.budget, **choice
        ).nodes

    def features(self, query: Query, parts: list[walk.Reached], items: np.ndarray) -> dict[str, Array]:
        shares = [
            walk.sums_at(walk.weighted(self.shares), part, query.shelf.size, items, self.budget)[1] for part in parts
        ]
        features = {f"peers_{at}": squashed(self.gain * share) for at, share in enumerate(shares)}
        return features | {REACH: self.reach * np.mean(shares, axis=0)}
