"""How well an item's attributes match the user's own items, their trustees', and their own attributes."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import (
    floats,
    with_values,
)
from trustjax.data.attributes import Attributes
from trustjax.graph import walk
from trustjax.graph.cosines import item_cosines, taste_cosines
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker import neighbours
from trustjax.trustblend.ranker.history import nearness
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.signal import REACH

_MOST_NAMED = 12  # attributes with features of their own; the others count only in the sums over all


@dataclasses.dataclass(frozen=True, eq=False)
class Content:
    """A taste is a weighted bag of tokens. The user's own rare items count here, and other people's do not.

    Attributes:
        named: The places of the attributes that have features of their own.
        tastes: Which of `own`, `recent`, `trustees` and `wishes` the data can give.
        renown: The mean log popularity of the other items that have each item's tokens.
        history, tokens, trustees: The most items that a taste is made from, tokens that it keeps, and trustees.
        reach: The weight of the match in the first score.
    """

    named: tuple[int, ...]
    tastes: tuple[str, ...]
    renown: Annotated[np.ndarray, "items"]
    proposals: int = 48
    history: int = 128
    tokens: int = 512
    trustees: int = 32
    budget: walk.Budget = walk.Budget(10_000)
    reach: float = 0.02

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Content | None":
        whole = index.whole
        if whole.item_attributes is None or not whole.item_attributes.tokens.nnz:
            return None
        weights = run.shared("attribute weights", whole, lambda: index.on(whole).likeness.attribute_weights)
        wishes = whole.user_attributes is not None and whole.user_attributes.wishes.nnz
        tastes = {"own": True, "recent": index.timed, "trustees": whole.graph.nnz, "wishes": wishes}
        named = np.sort(np.argsort(-weights, kind="stable")[:_MOST_NAMED]).tolist()
        return cls(tuple(named), tuple(filter(tastes.get, tastes)), np.zeros(0)).updated(index)

    def updated(self, index: Index) -> "Content":
        catalogue, counts = _catalogue(index), index.data.item_counts
        weights = index.likeness.attribute_weights[catalogue.attribute_of]
        known, logs = floats(counts > 0), np.log1p(counts, dtype=np.float32)
        tokens, squares = catalogue.tokens, with_values(catalogue.tokens, catalogue.tokens.data**2) @ weights
        total, number = (tokens @ (weights * (each @ tokens)) - squares * each for each in (logs, known))
        prior = logs.sum() / known.sum().clip(1)
        return dataclasses.replace(self, renown=floats((total + prior) / (number + 1) - prior))

    def read(self, query: Query) -> dict[str, walk.Reached]:
        index, history, tokens = query.index, query.history(self.history, rare=True), _catalogue(query.index).tokens
        liking = history.interest * (1 - history.dislike)
        items = {"own": walk.Reached(history.items, liking)}
        if "recent" in self.tastes:
            items["recent"] = walk.Reached(history.items, liking * index.fading**history.place)
        if "trustees" in self.tastes:
            people = neighbours.weighed(
                query, walk.heaviest(query.links.trustees, self.trustees, scale=index.user_weight)
            )
            items["trustees"] = walk.step(index.data.items_of, people, query.shelf.size, self.history, self.budget)
        graph = walk.weighted(tokens)
        tastes = {
            name: walk.step(graph, each, tokens.shape[1], self.tokens, walk.WHOLE) for name, each in items.items()
        }
        if "wishes" in self.tastes and query.own.user_attributes is not None:
            tastes["wishes"] = walk.padded(query.own.user_attributes.wishes)
        return {name: walk.trimmed(taste) for name, taste in tastes.items()}

    def propose(self, query: Query, tastes: dict[str, walk.Reached], count: int) -> np.ndarray:
        shares = [neighbours.as_shares(taste, 1e-6) for taste in tastes.values()]
        return query.index.likeness.with_tokens(walk.joined(shares), query.shelf, count, query.barred)

    def features(self, query: Query, tastes: dict[str, walk.Reached], items: np.ndarray) -> dict[str, Array]:
        catalogue, weights = _catalogue(query.index), query.index.likeness.attribute_weights
        history, features = query.history(self.history, rare=True), {"content_renown": self.renown[items]}
        for name, taste in tastes.items():
            cosines = taste_cosines(catalogue, taste, items)
            match = np.tensordot(weights, cosines, 1)
            features |= {f"content_{name}": np.sqrt(match), REACH: features.get(REACH, 0) + self.reach * match}
            if name != "trustees" and len(weights) > 1:
                features |= {f"content_{name}_{at}": np.sqrt(cosines[at]) for at in self.named}
        return features | nearness(
            query, "content_history", history, item_cosines(catalogue, weights, history.items, items)
        )


def _catalogue(index: Index) -> Attributes:
    assert index.data.item_attributes is not None
    return index.data.item_attributes
