"""Cosines between bags of tokens, as in `Attributes.tokens`."""

import numpy as np

from trustjax.data.arrays import Rows, rows_of
from trustjax.data.attributes import Attributes
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import indices, kernel
from trustjax.graph.walk import Reached, room


def taste_cosines(attributes: Attributes, tastes: Reached, items: np.ndarray) -> np.ndarray:
    """[attributes, queries, width]: each attribute's cosine between a query's weighted tokens and its `items`.

    Here and below, each token's part is multiplied by its `rarity`.
    """
    cosines = np.zeros((len(attributes.encoders), *items.shape), np.float32)
    tokens, scratch = rows_of(attributes.tokens, attributes.tokens.data), room(attributes.tokens.shape[1])[0]
    _taste_cosines(tokens, attributes.attribute_of, attributes.rarity, *tastes, indices(items), scratch, cosines)
    return cosines


def item_cosines(attributes: Attributes, weights: np.ndarray, items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[queries, items, others]: for each pair, the attributes' cosines times their `weights`, added up."""
    cosines = np.zeros((len(items), others.shape[1], items.shape[1]), np.float32)
    tokens, scratch = rows_of(attributes.tokens, attributes.tokens.data), room(attributes.tokens.shape[1])[0]
    lengths = (tokens.starts[items + 1] - tokens.starts[items]) * (items != UNKNOWN)
    chain = np.empty((lengths.sum(axis=1).max() + 1, 3), np.int32)
    inputs = tokens, attributes.attribute_of, attributes.rarity, weights, indices(items), indices(others)
    _item_cosines(*inputs, scratch.view(np.int32), chain, cosines)
    return cosines.swapaxes(1, 2)


@kernel
def _taste_cosines(
    tokens: Rows,
    attribute_of: np.ndarray,
    rarity: np.ndarray,
    tastes: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    dense: np.ndarray,
    cosines: np.ndarray,
) -> None:
    squares = np.empty(len(cosines), np.float32)
    for query in range(len(items)):
        for attribute in range(len(squares)):
            squares[attribute] = 1e-30
        for at, token in enumerate(tastes[query]):
            if token != UNKNOWN:
                squares[attribute_of[token]] += weights[query, at] ** 2
        for at, token in enumerate(tastes[query]):
            if token != UNKNOWN:
                dense[token] = rarity[token] * weights[query, at] / np.sqrt(squares[attribute_of[token]])
        for place, item in enumerate(items[query]):
            for entry in range(tokens.starts[item], tokens.starts[item + 1]):  # none for padding
                token = np.uint32(tokens.columns[entry])
                cosines[np.uint32(attribute_of[token]), query, place] += dense[token] * tokens.values[entry]
        for token in tastes[query]:
            dense[token] = 0


@kernel
def _item_cosines(
    tokens: Rows,
    attribute_of: np.ndarray,
    rarity: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    others: np.ndarray,
    latest: np.ndarray,
    chain: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """The entries of a query's items are chained by token: a link holds the link before, an entry and its item."""
    for query in range(len(items)):
        links = 0
        for at, item in enumerate(items[query]):
            for entry in range(tokens.starts[item], tokens.starts[item + 1]):
                links += 1
                chain[links, 0], chain[links, 1], chain[links, 2] = latest[tokens.columns[entry]], entry, at
                latest[tokens.columns[entry]] = links
        for place, other in enumerate(others[query]):
            for entry in range(tokens.starts[other], tokens.starts[other + 1]):
                token = np.uint32(tokens.columns[entry])
                link = latest[token]
                while link:
                    value = tokens.values[entry] * rarity[token] * weights[attribute_of[token]]
                    cosines[query, place, chain[link, 2]] += value * tokens.values[chain[link, 1]]
                    link = chain[link, 0]
        for link in range(1, links + 1):
            latest[tokens.columns[chain[link, 1]]] = 0
