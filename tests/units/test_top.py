"""Blocked top-N."""

import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse as sp

import trustjax
from trustjax.serving import answers, placement, top


def sorted_out(scores, allowed, barred, count):
    lists = [
        [item for item in np.argsort(-row, kind="stable") if allowed[item] and not own[item]]
        for row, own in zip(scores, barred, strict=True)
    ]
    return [(each + [-1] * count)[:count] for each in lists]


SIZES = pytest.mark.parametrize(("width", "count"), [(9, 9), (200, 3), (6001, 10), (6001, 40)])


@SIZES
@pytest.mark.parametrize("digits", [0, 9], ids=["ties", "no ties"])
@pytest.mark.parametrize("place", [np.asarray, jax.device_put], ids=["numpy", "jax"])
def test_the_best_products_equal_a_full_sort(width, count, digits, place, monkeypatch):
    monkeypatch.setattr(top, "_CELLS", 31 * 500)
    rng = np.random.default_rng(0)
    left, right = (
        np.float32(each.round(digits)) for each in (2 * rng.normal(size=(31, 3)), rng.standard_t(2, (width, 3)))
    )
    allowed, barred = rng.random(width) < 0.6, rng.random((31, width)) < 0.3
    request = top.Shelf(width, allowed), count, sp.csr_array(barred)
    lists = top.best_products(left, place(right), top.ByLength.of(right), *request)
    assert lists.items.tolist() == sorted_out(left @ right.T, allowed, barred, count)


def test_short_vectors_are_never_scored(monkeypatch):
    rng, scored = np.random.default_rng(0), []
    right = np.float32(rng.normal(size=(50_000, 8)) / np.arange(1, 50_001)[:, None])
    monkeypatch.setattr(top, "product", lambda left, right: scored.append(right.shape[1]) or left @ right)
    left, nothing = np.float32(rng.normal(size=(20, 8))), sp.csr_array((20, 50_000))
    top.best_products(left, right, top.ByLength.of(right), top.Shelf(50_000), 10, nothing)
    assert sum(scored) < 5000


@SIZES
def test_one_order_for_all_equals_a_full_sort(width, count):
    rng = np.random.default_rng(1)
    scores, allowed, barred = rng.normal(size=width).round(1), rng.random(width) < 0.6, rng.random((31, width)) < 0.3
    lists = top.same_for_all(scores, top.descending(scores), top.Shelf(width, allowed), count, sp.csr_array(barred))
    assert lists.items.tolist() == sorted_out([scores] * 31, allowed, barred, count)


@pytest.mark.parametrize(
    "config",
    [trustjax.Spectral(rank=8), trustjax.BiasedMF(steps=5), trustjax.TrustBlend(task="lists", epochs=1)],
    ids=["vectors", "tables", "ranker"],
)
def test_a_model_gives_the_same_scores_from_devices(config, small, monkeypatch):
    model = trustjax.fit(config.at_start(), small)
    expected, products = (model.recommend(), model.similar()), []
    monkeypatch.setattr(answers, "accelerators", lambda scores: jax.devices()[:1] * 2)
    monkeypatch.setattr(jax.numpy, "matmul", lambda left, right, precision: products.append(precision) or left @ right)
    for ask, table in zip((model.recommend, model.similar), expected, strict=True):
        products.clear()
        np.testing.assert_allclose(ask()["score"], table["score"], atol=1e-5)
        assert set(products) == {"highest"}


def test_a_chosen_cpu_keeps_lists_off_the_accelerators():
    with jax.default_device(jax.devices("cpu")[0]):
        assert placement.accelerators(2**40) == []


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
