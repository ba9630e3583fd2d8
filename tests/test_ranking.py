"""Blocked top-N."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import trustjax
from trustjax.models import ranking


@pytest.mark.parametrize("digits", [0, 9], ids=["ties", "no ties"])
@pytest.mark.parametrize(("width", "count"), [(5, 5), (100, 3), (3001, 10)])
def test_blocks_equal_a_full_sort(width, count, digits, monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK_CELLS", 1)
    rng = np.random.default_rng(0)
    items = np.sort(rng.permutation(2 * width)[:width])
    scores, barred = rng.normal(size=(30, width)).round(digits), rng.random((30, 2 * width)) < 0.3
    lists = ranking.top_of_blocks(lambda block: scores[block].copy(), count, items, sp.csr_array(barred))
    for user, got in enumerate(lists.items):
        expected = [item for item in items[np.argsort(-scores[user], kind="stable")] if not barred[user, item]][:count]
        assert list(got) == expected + [-1] * (count - len(expected))


@pytest.mark.parametrize("name", ["biased_mf", "trustblend"])
def test_nothing_is_users_by_items(name):
    data = trustjax.synthetic_data(users=60_000, items=60_000, ratings=120_000, links=60_000, tail=0.5)
    config = (
        trustjax.BiasedMF(steps=2).at_start()
        if name == "biased_mf"
        else trustjax.TrustBlend(sweeps=2, folds=2, epochs=0)
    )
    tracemalloc.start()
    lists = trustjax.fit(config, data).recommend(data.users.names[:5000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 50_000
    assert peak < 500e6  # those users' scores alone would take 1 GB
