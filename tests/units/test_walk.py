"""The budgeted walk, and the cosines of attributes."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from conftest import random_graph

from trustjax.data.attributes import Attributes
from trustjax.data.ids import UNKNOWN
from trustjax.graph import walk
from trustjax.graph.cosines import item_cosines, taste_cosines

SIZE = 60
every_seed = pytest.mark.parametrize("seed", range(3))


def padded_rows(rng, rows, width, size=SIZE):
    nodes = np.array([rng.permutation(size)[:width] for _ in range(rows)], np.int32)
    nodes[:, -2:] = UNKNOWN
    return nodes


@every_seed
def test_sums_at_targets_equal_dense_products(seed):
    graph, start = random_graph(seed, SIZE), random_graph(seed + 9, SIZE)[:7]
    targets = padded_rows(np.random.default_rng(seed), 7, 20)
    expected = np.array([(start @ (graph > 0)).toarray(), (start @ graph).toarray()])
    expected = np.take_along_axis(expected, targets[None], 2) * (targets != UNKNOWN)
    for frontier in start, walk.padded(start):
        found = walk.sums_at(walk.weighted(graph), frontier, SIZE, targets, walk.Budget())
        np.testing.assert_allclose(found, expected, atol=1e-5)


@every_seed
@pytest.mark.parametrize("allowed", [walk.ANY, np.arange(SIZE) % 3 == 0])
def test_a_step_keeps_the_best_that_are_allowed(seed, allowed):
    graph, start, barred = (random_graph(seed + each, SIZE) for each in (0, 9, 18))
    scale = np.random.default_rng(seed).uniform(0.5, 2, SIZE).astype(np.float32)
    choice = {"scale": scale, "barred": barred, "allowed": allowed}
    nodes, weights = walk.step(walk.weighted(graph), start, SIZE, 9, walk.Budget(), **choice)
    sums = (start @ graph).toarray()
    scores = sums * scale * (barred.toarray() == 0) * (not len(allowed) or allowed)
    best = np.argsort(-scores)[:, :9]
    np.testing.assert_array_equal(nodes, np.where(np.take_along_axis(scores, best, 1) > 0, best, UNKNOWN))
    np.testing.assert_allclose(weights, np.take_along_axis(sums, nodes, 1) * (nodes != UNKNOWN), atol=1e-5)


def test_hubs_are_sampled_within_the_budget_and_keep_their_weight():
    graph = walk.unweighted(sp.csr_array(np.ones((40, 5000), bool)))
    frontier = walk.Reached(np.arange(40, dtype=np.int32)[None], np.ones((1, 40)))
    nodes, weights = walk.step(graph, frontier, 5000, 5000, walk.Budget(2000))
    assert 1000 < np.count_nonzero(nodes != UNKNOWN) <= 2000
    assert weights.sum() == pytest.approx(40 * 5000, rel=0.03)


def test_distinct_keeps_the_first_of_each():
    found = walk.distinct(np.array([[3, UNKNOWN, 3, 1, 4, 1, 5], [2, 2, 2, 2, 2, 2, 0]]), 6, 3)
    assert found.tolist() == [[3, 1, 4], [2, 0, UNKNOWN]]
    barred = sp.csr_array(np.arange(6)[None] == 3)
    assert walk.distinct(np.array([[3, 1, 4, 5]]), 6, 2, barred=barred, allowed=np.arange(6) > 1).tolist() == [[4, 5]]


@every_seed
def test_cosines_of_attributes_equal_dense_ones(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "tags": ("set", pa.array([sorted(set(rng.choice(list("abcdefgh"), 3))) for _ in range(SIZE)])),
        "year": ("number", pa.array(rng.normal(size=SIZE), mask=rng.random(SIZE) < 0.2)),
    }
    catalogue = Attributes.of_items("item", columns, SIZE)
    dense, parts = catalogue.tokens.toarray(), catalogue.attribute_of == np.arange(2)[:, None]
    dense = np.vstack([dense, np.zeros(dense.shape[1])])  # for padding
    items, others, weights = padded_rows(rng, 4, 6), padded_rows(rng, 4, 12), np.float32([0.7, 0.3])
    expected = np.einsum("qit,qot,t->qio", dense[items], dense[others], catalogue.rarity * (weights @ parts))
    np.testing.assert_allclose(item_cosines(catalogue, weights, items, others), expected, atol=1e-5)

    tastes = dense[items].sum(axis=1).astype(np.float32)
    unit = tastes * parts[:, None] / np.linalg.norm(tastes * parts[:, None], axis=2, keepdims=True).clip(1e-9)
    expected = np.einsum("aqt,qot,t->aqo", unit, dense[others], catalogue.rarity)
    np.testing.assert_allclose(taste_cosines(catalogue, walk.padded(sp.csr_array(tastes)), others), expected, atol=1e-5)
