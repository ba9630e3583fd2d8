"""Blocked top-N."""

import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse as sp

import trustjax
from trustjax.serving import device_lists, ranking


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


@pytest.fixture
def on_devices(monkeypatch):
    """Sends every job to JAX's first device twice over, whatever it is, and gives the calls that reached it."""
    best, calls = device_lists._best, []
    monkeypatch.setattr(ranking, "_WORTH_A_DEVICE", 0)
    monkeypatch.setattr(device_lists, "_BLOCK_CELLS", 20_000)
    monkeypatch.setattr(device_lists, "accelerators", lambda: jax.devices()[:1] * 2)
    monkeypatch.setattr(device_lists, "_best", lambda *arguments: calls.append(None) or best(*arguments))
    return calls


@pytest.mark.parametrize(("width", "count"), [(5, 5), (100, 3), (3001, 10), (3001, 40)])
def test_lists_from_devices_equal_a_full_sort_even_among_ties(width, count, on_devices):
    rng = np.random.default_rng(0)
    items, barred = np.sort(rng.permutation(2 * width)[:width]), rng.random((31, 2 * width)) < 0.3
    left, right = (np.float32(rng.integers(-2, 3, shape)) for shape in ((31, 3), (3, width)))
    lists = ranking.top_of_products(left, right, count, items, sp.csr_array(barred))
    assert len(on_devices) >= 2
    for got, scores, own in zip(lists.items, left @ right, barred, strict=True):
        expected = [item for item in items[np.argsort(-scores, kind="stable")] if not own[item]][:count]
        assert list(got) == expected + [-1] * (count - len(expected))


@pytest.mark.parametrize("config", [trustjax.Spectral(rank=8), trustjax.BiasedMF(steps=5)], ids=["vectors", "tables"])
def test_a_model_gives_the_same_scores_from_devices(config, small, request):
    model = trustjax.fit(config.at_start(), small)
    expected, calls = (model.recommend(), model.similar()), request.getfixturevalue("on_devices")
    for ask, table in zip((model.recommend, model.similar), expected, strict=True):
        calls.clear()
        np.testing.assert_allclose(ask()["score"], table["score"], atol=1e-5)
        assert calls


def test_a_chosen_cpu_keeps_lists_off_the_accelerators():
    with jax.default_device(jax.devices("cpu")[0]):
        assert device_lists.accelerators() == []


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
