"""How well an item's attributes match the user's own items, their trustees', and their own attributes."""

import dataclasses
from typing import Annotated

import numpy as np

from trustjax.data.arrays import floats
from trustjax.graph import walk
from trustjax.graph.cosines import item_cosines, taste_cosines
from trustjax.training.run import Run
from trustjax.trustblend.network import Array
from trustjax.trustblend.ranker import neighbours
from trustjax.trustblend.ranker.history import nearness
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.regression import predicted, weighted_tokens
from trustjax.trustblend.ranker.signal import REACH

_MOST_NAMED = 12  # attributes with features of their own; the others count only in the sums over all


@dataclasses.dataclass(frozen=True, eq=False)
class Content:
    """A taste is a weighted bag of tokens. The user's own rare items count here, and other people's do not.

    Attributes:
        named: The places of the attributes that have features of their own.
        tastes: Which of `own`, `recent`, `trustees` and `wishes` the data can give, and their weights in proposals.
        items: How common each item's tokens are, and its log popularity as a ridge regression on them predicts it.
        penalty, steps: Of that regression.
        history, tokens, trustees: The most items that a taste is made from, tokens that it keeps, and trustees.
        reach: The weight of the match in the first score.
    """

    named: tuple[int, ...]
    tastes: dict[str, float]
    items: dict[str, Annotated[np.ndarray, "items"]]
    proposals: int = 48
    history: int = 128
    tokens: int = 512
    trustees: int = 32
    budget: walk.Budget = walk.Budget(10_000)
    reach: float = 0.02
    penalty: float = 1.0
    steps: int = 10

    @classmethod
    def fit(cls, index: Index, run: Run) -> "Content | None":
        whole = index.whole
        if whole.item_attributes is None or not whole.item_attributes.tokens.nnz:
            return None
        weights = run.shared("attribute weights", whole, lambda: index.on(whole).likeness.attribute_weights)
        tastes = {"own": 1.0}
        if index.timed:
            tastes["recent"] = 1.0
        if whole.graph.nnz:
            tastes["trustees"] = 0.3
        if whole.user_attributes is not None and whole.user_attributes.wishes.nnz:
            tastes["wishes"] = 1.0
        named = np.sort(np.argsort(-weights, kind="stable")[:_MOST_NAMED]).tolist()
        return cls(tuple(named), tastes, {}).updated(index)

    def updated(self, index: Index) -> "Content":
        catalogue, counts = index.likeness.catalogue, index.data.item_counts
        known, holders = np.flatnonzero(counts), floats(counts > 0) @ catalogue.tokens
        logs = np.log1p(counts[known, None], dtype=np.float32)
        renown = predicted(weighted_tokens(index), known, logs - logs.mean(), self.penalty, self.steps)
        features = {"content_renown": renown[:, 0]}
        for at in self.named:
            features[f"content_common_{at}"] = np.log1p(catalogue.tokens @ (holders * (catalogue.attribute_of == at)))
        return dataclasses.replace(self, items={name: floats(values) for name, values in features.items()})

    def read(self, query: Query) -> dict[str, walk.Reached]:
        index, history, tokens = (
            query.index,
            query.history(self.history, rare=True),
            query.index.likeness.catalogue.tokens,
        )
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
        tastes = {name: taste._replace(weights=np.sqrt(taste.weights)) for name, taste in tastes.items()}
        if "wishes" in self.tastes and query.own.user_attributes is not None:
            tastes["wishes"] = walk.padded(query.own.user_attributes.wishes)
        return {name: walk.trimmed(taste) for name, taste in tastes.items()}

    def propose(self, query: Query, tastes: dict[str, walk.Reached], count: int) -> np.ndarray:
        shares = [neighbours.as_shares(taste, 1e-6).times(self.tastes[name]) for name, taste in tastes.items()]
        return query.index.likeness.with_tokens(walk.joined(shares), query.shelf, count, query.barred)

    def features(self, query: Query, tastes: dict[str, walk.Reached], items: np.ndarray) -> dict[str, Array]:
        catalogue, weights = query.index.likeness.catalogue, query.index.likeness.attribute_weights
        history = query.history(self.history, rare=True)
        features = {name: values.take(items) for name, values in self.items.items()}
        for name, taste in tastes.items():
            cosines = taste_cosines(catalogue, taste, items)
            match = np.tensordot(weights, cosines, 1)
            features |= {f"content_{name}": np.sqrt(match), REACH: features.get(REACH, 0) + self.reach * match}
            if name != "trustees" and len(weights) > 1:
                features |= {f"content_{name}_{at}": np.sqrt(cosines[at]) for at in self.named}
        return features | nearness(
            query, "content_history", history, item_cosines(catalogue, weights, history.items, items)
        )
