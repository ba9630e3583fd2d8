"""The last stage, which any model's lists can pass through: more varied lists, and caps on items that share a value."""

import collections
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN
from trustjax.errors import require
from trustjax.serving.shelves import Condition, catalogue_of
from trustjax.serving.top import Lists

WINDOW = 50  # items are reordered within runs of so many, so that a short list begins a long one

# [items, values] which values each item has, and how many entries of a list may share one.
type Cap = tuple[sp.csr_array, int]


def diversified(
    lists: Lists, likeness: Callable[[np.ndarray, np.ndarray], np.ndarray], diversity: float, count: int
) -> Lists:
    """Maximal marginal relevance (Carbonell and Goldstein, 1998), for the first `count` places.

    Each place goes to the item with the highest (1 - diversity) · relevance - diversity · likeness to an earlier one.
    Models' scores have no common scale. So relevance falls from 1 with the log of the rank, and likeness is a share
    of the most that the earlier item has with any in the window.
    """
    rows, order = np.arange(len(lists.items)), []
    for start in range(0, count, WINDOW):
        items = lists.items[:, start : start + WINDOW]
        relevance = (1 - diversity + 1e-6) * (1 - np.log1p(np.arange(items.shape[1])) / np.log(WINDOW))
        relevance, alike = np.where(items == UNKNOWN, -1e9, relevance), np.zeros(items.shape)
        for _ in range(min(count - start, items.shape[1])):
            chosen = (relevance - diversity * alike).argmax(axis=1)
            order.append(start + chosen)
            relevance[rows, chosen] = -np.inf
            found = likeness(items[rows, chosen], items) * (relevance > -1e9)
            alike = np.maximum(alike, found / np.maximum(found.max(axis=1, keepdims=True), 1e-9))
    return Lists(*(array[rows[:, None], np.column_stack(order)] for array in lists))


def caps_of(data: Dataset, conditions: tuple[Condition, ...]) -> tuple[Cap, ...]:
    """The caps that conditions such as `author=2` name."""
    caps = []
    for name, comparison, most in conditions:
        valid = comparison == "=" and most.isdecimal() and int(most) > 0
        require(
            valid, f"--at_most takes an attribute and a count from 1, such as author=2, not {name}{comparison}{most}"
        )
        caps.append((catalogue_of(data, name).groups(name), int(most)))
    return tuple(caps)


def within_caps(lists: Lists, caps: tuple[Cap, ...], count: int) -> np.ndarray:
    """Whether each entry is among the first `count` that break no cap. A blank value has none."""
    kept = np.zeros(lists.items.shape, bool)
    for row, items in enumerate(lists.items):
        used, found = collections.Counter[tuple[int, int]](), 0
        for place, item in enumerate(items[items != UNKNOWN].tolist()):
            own = [
                (number, value)
                for number, (cells, _) in enumerate(caps)
                for value in cells.indices[cells.indptr[item] : cells.indptr[item + 1]].tolist()
            ]
            if all(used[key] < caps[key[0]][1] for key in own):
                used.update(own)
                kept[row, place], found = True, found + 1
                if found == count:
                    break
    return kept
