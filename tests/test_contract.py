"""What every model promises."""

import dataclasses
import functools

import numpy as np
import pytest
from conftest import RATINGS, TRUST, links, rmse, triples

import trustjax
from trustjax.models.registry import MODELS, config_class

pytestmark = pytest.mark.parametrize("name", MODELS)


def quick(name):
    config = config_class(name)
    return config.create(trials=3) if "trials" in config.describe() else config()


@pytest.fixture(scope="module")
def split(small):
    split = trustjax.random_split(small)
    trust = [*links(small), ("only_trusts", "u1", 1)]
    return trustjax.Split(trustjax.load_data([*triples(split.train), ("u1", "never_rated", None)], trust), split.test)


@pytest.fixture(scope="module")
def fitted(split):
    return functools.cache(lambda name: trustjax.fit(quick(name), split.train))


def test_it_fits_six_ratings(name):
    model = trustjax.fit(quick(name), trustjax.load_data([*RATINGS, ("cat", "x", "")], TRUST))
    predicted = model.predict(["ann", "bob", "new", "ann", "new"], ["z", "y", "x", "new", "new"])
    assert ((predicted >= 1) & (predicted <= 5)).all()
    assert ((predicted[2:] > 1.5) & (predicted[2:] < 4.9)).all()
    lists = model.recommend(top=10)
    assert list(zip(lists["user"].to_pylist(), lists["item"].to_pylist(), strict=True)) == [("ann", "z"), ("bob", "y")]


def test_it_learns(name, fitted, split):
    users, items, ratings = zip(*triples(split.test), strict=True)
    assert np.corrcoef(fitted(name).predict(users, items), ratings)[0, 1] > 0.3
    if name != "tidaltrust":  # it often returns a single rater's rating, whose noise outweighs what it knows
        assert rmse(fitted(name), split.test) < split.test.rating.std()


def test_unknown_ids_are_marked_fallbacks(name, fitted, split):
    table = fitted(name).predict_table(["new", "u1", "new", "u1"], ["i1", "new", "new", "never_rated"]).to_pydict()
    assert all(table["fallback"])
    assert table["prediction"][2] == pytest.approx(split.train.rating.mean(), abs=0.35)
    assert 1 < fitted(name).predict("only_trusts", "i1")[0] <= 5


def test_lists_are_ranked_unrated_and_distinct(name, fitted, split):
    model, rated = fitted(name), {(user, item) for user, item, _ in triples(split.train)} | {("u1", "never_rated")}
    rows = model.recommend(["u1", "u2", "new", "only_trusts"], 7).to_pylist()
    assert [row["rank"] for row in rows] == list(range(1, 8)) * 4
    assert len({(row["user"], row["item"]) for row in rows} - rated) == 28
    for start in range(0, 28, 7):
        scores, user = [row["score"] for row in rows[start : start + 7]], rows[start]["user"]
        assert scores == sorted(scores, reverse=True)
        if name not in ("popular", "trustblend"):
            unrated = [item for item in model.data.items.names.to_pylist() if (user, item) not in rated]
            np.testing.assert_allclose(scores, np.sort(model.predict(user, unrated))[:-8:-1], atol=1e-5)


def test_candidates_and_exclusions(name, fitted):
    model = fitted(name)
    first = model.recommend("u2", 20)["item"].to_pylist()
    got = model.recommend(
        "u2",
        10,
        items=[first[15], first[0], "absent", first[9], first[3]],
        exclude=[("u2", first[9]), ("u1", first[0])],
    )
    assert got["item"].to_pylist() == [first[0], first[3], first[15]]


def test_a_saved_model_is_the_same_model(name, fitted, split, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = trustjax.load(tmp_path / "model")
    users, items, _ = zip(*triples(split.test), strict=True)
    assert loaded.predict_table(users, items).equals(model.predict_table(users, items))
    assert loaded.recommend().equals(model.recommend())
    assert loaded.config == model.config
    assert not loaded.config.needs_validation


def test_row_order_and_held_out_ratings_change_nothing(name, small, tmp_path):
    rows, trust = triples(small), links(small)
    first = trustjax.random_split(trustjax.load_data(rows, trust))
    held_out = set(triples(first.test))
    changed = [(*row[:2], 99) if row in held_out else row for row in rows]
    second = trustjax.random_split(trustjax.load_data(changed[::-1], trust[::-1]))
    for path, split in (("a", first), ("b", second)):
        trustjax.fit(quick(name), split.train, seed=1).save(tmp_path / path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_defaults_fit_any_scale(name, fitted, split):
    def stretched(data):
        return dataclasses.replace(data, rating=1000 * data.rating - 7000, declared_scale=None)

    model = trustjax.fit(quick(name), stretched(split.train))
    assert rmse(model, stretched(split.test)) / 1000 == pytest.approx(rmse(fitted(name), split.test), abs=0.02)


def test_it_says_when_it_needs_trust_or_retraining(name, fitted):
    if config_class(name).needs_trust:
        with pytest.raises(trustjax.InputError, match="needs a trust file"):
            trustjax.fit(name, trustjax.load_data(RATINGS))
    if name == "trustblend":
        assert "new" in fitted(name).with_activity([("new", "i1", 5)]).data.users
    else:
        with pytest.raises(trustjax.InputError, match="needs retraining"):
            fitted(name).with_activity([("new", "i1", 5)])
