"""Latent semantic analysis of the catalogue's text, which matches items whose words differ but tend to go together."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import only_entries, unit_rows
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.vectors import ItemVectors

_RANK, _ROWS_FOR_A_TOPIC, _SAMPLED_ITEMS = 128, 4, 20_000
_MOST_CELLS = 2**26  # items and tokens times the rank: 256 MiB


@dataclasses.dataclass(frozen=True, eq=False)
class Topics:
    """An item's vector is the sum of its words' rows of `basis`, and a user's is the sum of their items'."""

    basis: Annotated[np.ndarray, "item_tokens rank"]
    topics: ItemVectors
    proposals: int = 16

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Topics | None":
        from trustjax.linalg import truncated_svd
        from trustjax.sparse import FixedMatrix

        if (catalogue := index.whole.item_attributes) is None:
            return None

        def of_catalogue() -> "Topics | None":
            is_text = np.array([each.kind == "text" for each in catalogue.encoders.values()], bool)
            sample = catalogue.tokens[:: 1 + len(catalogue.listed) // _SAMPLED_ITEMS]
            if not (words := only_entries(sample, is_text[catalogue.attribute_of[sample.indices]])).nnz:
                return None
            rank = int(
                np.clip(
                    min(min(words.shape) // _ROWS_FOR_A_TOPIC, _MOST_CELLS // sum(catalogue.tokens.shape)), 1, _RANK
                )
            )
            basis = truncated_svd(FixedMatrix.from_scipy(words), rank, rounds=2, seed=run.seed).right
            fields = {"gains": np.ones(rank, np.float32), "for_all": True, "gain": 1.0}
            return cls(basis, ItemVectors.of("topics", np.zeros(0, int), basis[:0], 0, **fields)).updated(index)

        return run.shared("topics", catalogue, of_catalogue)

    def updated(self, index: Index) -> "Topics":
        table = unit_rows(index.likeness.catalogue.tokens @ self.basis)
        return dataclasses.replace(self, topics=self.topics.with_vectors(np.arange(len(table)), table, len(table)))

    def read(self, query: Query) -> np.ndarray:
        liking = query.weights.interest * (1 - query.weights.dislike)
        return query.own.matrix(liking) @ np.asarray(self.topics.table)[:-1]

    def propose(self, query: Query, users: np.ndarray, count: int) -> np.ndarray:
        return self.topics.propose(query, users, count)

    def features(self, query: Query, users: np.ndarray, items: np.ndarray) -> dict[str, Array]:
        return self.topics.features(query, users, items)
