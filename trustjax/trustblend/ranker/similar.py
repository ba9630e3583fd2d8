"""Items like a given one: those that share its users, and lie near it in the spectral filter."""

import numpy as np

from trustjax.data.arrays import entries_of_rows, pair_matrix, sorted_matrix
from trustjax.data.ids import UNKNOWN
from trustjax.graph.rows import in_chunks
from trustjax.serving.ranking import Lists, best_first, join
from trustjax.trustblend.ranker.features import IN_CACHE
from trustjax.trustblend.ranker.index import Index, Spectrum
from trustjax.trustblend.ranker.lists import USERS_AT_ONCE
from trustjax.trustblend.ranker.steps import Choice, Frontier, step

_CANDIDATES = 512  # a list is never longer, so that it does not depend on how much of it is asked for


def similar_items(index: Index, items: np.ndarray, count: int) -> Lists:
    """As `Compares.similar`. The score is the damped cosine of the items' users, times that of their vectors."""
    data, spectrum = index.data, index.spectrum

    def block(start: int, stop: int) -> Lists:
        some = items[start:stop]
        edges, counts = entries_of_rows(index.users_of.starts, some)
        users = sorted_matrix(np.ones(len(edges)), counts, index.users_of.ends[edges], len(data.users))
        itself = pair_matrix(np.arange(len(some)), some, (len(some), len(data.items)))
        choice = Choice.of(index.item_weight, barred=itself)
        found, (shared,) = step(
            index.items_of, Frontier.of(users, users.data), choice, _CANDIDATES, index.settings.wide_budget
        )
        scores = np.minimum(shared * index.item_weight[found] * index.item_weight[some, None], 1)
        if spectrum:
            scores *= ((1 + _mean_cosines(spectrum, some, found)) / 2) ** 4
        best = best_first(found, np.where(found == UNKNOWN, -np.inf, scores), count)
        padding = (0, 0), (0, count - best.items.shape[1])
        return Lists(
            np.pad(best.items, padding, constant_values=UNKNOWN), np.pad(best.scores, padding, constant_values=-np.inf)
        )

    return join(in_chunks(block, len(items), USERS_AT_ONCE))


def _mean_cosines(spectrum: Spectrum, items: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Over the filter's bands, between each item and those found for it. Padding, which comes last, is skipped."""
    own = spectrum.vectors[items, None] * spectrum.masks / spectrum.norms[items, :, None]
    cosines, counts = (
        np.zeros((len(items), len(spectrum.bands), found.shape[1]), np.float32),
        (found != UNKNOWN).sum(axis=1),
    )
    for rows in np.array_split(np.argsort(counts), -(-len(items) // IN_CACHE)):
        theirs = found[rows, : counts[rows].max()]
        dots = own[rows] @ spectrum.vectors.take(theirs, axis=0).mT
        cosines[rows, :, : theirs.shape[1]] = dots / spectrum.norms.take(theirs, axis=0).mT
    return cosines.mean(axis=1)
