"""The first stage: a few items for each user, from walks, the spectral filter and the general list.

They depend on the user alone, never on what a request asks for or leaves out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import holds, row_numbers
from trustjax.data.ids import UNKNOWN
from trustjax.serving.ranking import Lists, best_first
from trustjax.trustblend.ranker.index import Index, Spectrum
from trustjax.trustblend.ranker.queries import Queries
from trustjax.trustblend.ranker.steps import ANY, Choice, Frontier, step


def search_filter(spectrum: Spectrum, users: np.ndarray, barred: sp.csr_array, count: int) -> tuple[np.ndarray, ...]:
    """The filter's highest scores for some users' vectors, and their items' places among those that are searched."""
    scores, rows, places = users @ spectrum.columns, row_numbers(barred), spectrum.places[barred.indices]
    scores[rows[places != UNKNOWN], places[places != UNKNOWN]] = 0
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    return np.take_along_axis(scores, best, axis=1), best


def find_candidates(index: Index, queries: Queries, search: Callable[..., Any] = search_filter) -> np.ndarray:
    """[queries, candidates] distinct items, padded with `UNKNOWN`."""
    settings, barred = index.settings, queries.barred
    width = min(settings.candidates, len(index.chart))
    depth = np.diff(barred.indptr).max()
    chart = np.tile(index.chart_in_use[: settings.from_chart + depth], (barred.shape[0], 1))
    sources = [_first(chart, ~holds(barred, chart), settings.from_chart)]
    if spectrum := index.spectrum:
        scores, places = search(spectrum, queries.vectors, barred, min(settings.from_filter, len(spectrum.searched)))
        sources.append(np.where(scores > 0, spectrum.searched.take(places, mode="clip"), UNKNOWN))
    proposed = np.hstack([*sources, by_first_score(index, queries, width, barred, index.chart_in_use).items])
    return _first(proposed, ~_repeats(proposed), width)


def by_first_score(
    index: Index, queries: Queries, count: int, barred: sp.csr_array, chart: np.ndarray, allowed: np.ndarray = ANY
) -> Lists:
    """The best items by the first score, among those that walks reach and those of `chart`, in `index.chart`'s order.

    An item that no walk reaches scores by the chart alone, so looking at its head is enough.
    """
    groups = [group for group in queries.neighbours.values() if group.first.any()] or [queries.neighbours["alike"]]
    users = np.hstack([np.where(group.first > 0, group.users, UNKNOWN) for group in groups])
    frontier = Frontier.of(users, np.hstack([group.first for group in groups]))
    seeds = chart[: count + np.diff(barred.indptr).max()]
    choice = Choice.of(index.appeal, prior=index.prior, seeds=seeds, barred=barred, allowed=allowed)
    items, (reach,) = step(index.items_of, frontier, choice, count, index.settings.budget)
    return best_first(items, np.where(items == UNKNOWN, -np.inf, index.first_score(items, reach)), count)


def _repeats(items: np.ndarray) -> np.ndarray:
    """Whether each entry has occurred earlier in its row."""
    keys = np.sort(items * np.int64(items.shape[1]) + np.arange(items.shape[1]), axis=1)
    values, places = np.divmod(keys, items.shape[1])
    repeats = np.zeros(items.shape, bool)
    np.put_along_axis(repeats, places[:, 1:], values[:, 1:] == values[:, :-1], axis=1)
    return repeats


def _first(items: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
    """Each row's first `count` items that are wanted."""
    items = np.where(wanted, items, UNKNOWN)
    return np.take_along_axis(items, np.argsort(items == UNKNOWN, axis=1, kind="stable")[:, :count], axis=1)
