"""The default model: its maths, and what only it can do."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import RATINGS, links, rmse, triples

import trustjax
from trustjax.data.arrays import unit_rows
from trustjax.graph.rows import rows_of
from trustjax.models.blend import gaussians, posterior, walks
from trustjax.models.blend.levels import Levels
from trustjax.models.blend.likeness import alike_sums
from trustjax.models.blend.lists import Walker
from trustjax.training.run import Run


@pytest.fixture(scope="module")
def model(planted):
    return trustjax.fit("trustblend", planted.train)


def test_a_variational_update_equals_dense_algebra(small):
    fitted = posterior.fit_posterior(small, posterior.find_circles(small, 0), rank=8, sweeps=4, seed=0)
    items, rng = fitted.items, np.random.default_rng(0)
    ratings = posterior.padded(small.matrix(small.rating - 3))
    prior, noise = rng.normal(0, 0.2, fitted.users.mean.shape), rng.uniform(0.5, 2, ratings.shape[0])
    side, _ = gaussians.infer(rows_of(ratings), items, prior, fitted.variance, 1.7, noise, fitted.users.taste)
    for user in range(10):
        precision, pull = np.diag(1 / np.float64(fitted.variance)), prior[user] / fitted.variance
        for item, rating in zip(small.item[small.user == user], small.rating[small.user == user] - 3, strict=True):
            x, weight = np.append(items.mean[item, :-1], 1), 1.7 * noise[user] * items.noise[item]
            precision += weight * (np.outer(x, x) + np.pad(items.covariance[item, :-1, :-1], (0, 1)))
            pull += weight * (x * (rating - items.mean[item, -1]) - np.append(items.covariance[item, :-1, -1], 0))
        np.testing.assert_allclose(side.covariance[user], np.linalg.inv(precision), atol=1e-5)
        np.testing.assert_allclose(side.mean[user], np.linalg.solve(precision, pull), atol=1e-4)

    p, q = (
        rng.multivariate_normal(each.mean[3], each.covariance[3], 200_000, check_valid="ignore")
        for each in (fitted.users, items)
    )
    drawn = (p[:, :-1] * q[:, :-1]).sum(axis=1) + p[:, -1] + q[:, -1]
    np.testing.assert_allclose(
        np.ravel(fitted.moments(np.array([3]), np.array([3]))[:2]), [drawn.mean(), drawn.var()], atol=5e-3
    )


def test_first_logits_have_the_asked_mean():
    levels, means = Levels.of(np.array([1, 2, 3, 4, 5, 5, 5, 5.0])), np.linspace(-1.8, 1.8, 9)
    for variance in (0.1, 0.7, 3):
        shares = np.exp(levels.logits(levels.values - 3, means, np.full(9, variance)))
        np.testing.assert_allclose(shares @ (levels.values - 3) / shares.sum(axis=1), means, atol=0.02)


def test_sums_by_likeness_equal_dense_products():
    rng = np.random.default_rng(0)
    dense, places = rng.normal(1, 1, (6, 2000)) * (rng.random((6, 2000)) < 0.05), unit_rows(rng.normal(size=(2000, 3)))
    dense[5] = rng.normal(1, 1, 2000)  # long enough to be sampled
    weights = np.maximum(places[:4] @ places.T, 0) ** 2
    rows, asked = np.indices((6, 4)).reshape(2, -1)
    got = alike_sums(rows_of(sp.csr_array(dense)), places, rows, asked).reshape(2, 6, 4)
    expected = np.array([(dense != 0) @ weights.T, dense @ weights.T])
    np.testing.assert_allclose(got[:, :5], expected[:, :5], atol=1e-3)
    np.testing.assert_allclose(got[:, 5], expected[:, 5], rtol=0.4)
    assert not alike_sums(rows_of(sp.csr_array(dense)), places, np.array([-1, 0]), np.array([0, -1])).any()


def test_walk_signals_equal_dense_products():
    data = trustjax.synthetic_data(users=40, items=30, ratings=300, links=100, tail=0.5)
    walker, users = Walker(data), np.arange(len(data.users), dtype=np.int32)
    queries = walks.Queries(users, *map(rows_of, walker.activity(users)))
    pool = np.tile(np.arange(len(data.items), dtype=np.int32), (len(users), 1))
    signals, totals = (
        np.zeros((*pool.shape, walks.CROWDS), np.float32),
        np.zeros((len(users), walks.CROWDS), np.float32),
    )
    walks.walk(walker.graph, queries, queries.rated, np.zeros(0, bool), False, pool, signals, totals)
    rated, damping = data.matrix().toarray(), (data.user_counts + 5.0) ** -0.5
    alike = rated * (data.item_counts + 1.0) ** -0.7 @ rated.T * (1 - np.eye(len(users)))
    for crowd, weights in (
        (walks.ALIKE, alike),
        (walks.TRUSTEES, data.graph.toarray()),
        (walks.TRUSTERS, data.graph.T.toarray()),
    ):
        np.testing.assert_allclose(signals[..., crowd], weights * damping @ rated, atol=1e-4)


def test_no_rating_enters_its_own_features(small):
    config, circles, levels = (
        trustjax.TrustBlend(folds=3, sweeps=5),
        posterior.find_circles(small, 0),
        Levels.of(small.rating),
    )
    changed = dataclasses.replace(
        small, rating=np.where(np.arange(len(small)) == 7, 1 if small.rating[7] > 1 else 5, small.rating)
    )
    before, after = (config.rating_examples(data, circles, levels, Run()) for data in (small, changed))
    (row,) = np.flatnonzero(before.target != after.target)
    np.testing.assert_array_equal(before.features[row], after.features[row])
    np.testing.assert_array_equal(before.logits[row], after.logits[row])
    assert (before.features != after.features).any()


def test_the_distribution_is_calibrated_and_agrees_with_the_columns(model, planted):
    users, items, ratings = zip(*triples(planted.test), strict=True)
    (levels, shares), table = model.distribution(users, items), model.predict_table(users, items).to_pydict()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(shares @ levels, table["prediction"])
    np.testing.assert_allclose(
        shares.mean(axis=0), [np.mean(np.array(ratings) == level) for level in levels], atol=0.02
    )
    assert (np.diff([table["low"], table["median"], table["high"]], axis=0) >= 0).all()
    assert 0.8 < np.mean((np.array(table["low"]) <= ratings) & (np.array(ratings) <= table["high"])) < 0.99


@pytest.mark.parametrize("kind", ["noise", "continuous", "heavy-tailed", "binary"])
def test_it_is_no_worse_than_bias_on_any_kind_of_rating_without_trust(small, kind):
    noise = np.random.default_rng(0).normal(size=len(small))
    ratings = {
        "noise": noise,
        "continuous": small.rating + 0.2 * noise,
        "heavy-tailed": np.exp(small.rating + 0.3 * noise),
        "binary": 1.0 * (small.rating > 3),
    }
    split = trustjax.random_split(
        dataclasses.replace(small, rating=ratings[kind], declared_scale=None, trust=None), 0.3
    )
    blend, bias = (rmse(trustjax.fit(name, split.train), split.test) for name in ("trustblend", "bias"))
    assert blend < 1.02 * bias


def test_six_ratings_without_trust():
    model = trustjax.fit("trustblend", trustjax.load_data(RATINGS))
    assert model.recommend("ann", explain=True)["item"].to_pylist() == ["z"]
    with pytest.raises(trustjax.InputError, match="needs retraining"):
        model.with_activity(trust=[("ann", "bob")])


def test_lists_beat_popularity(planted):
    rows = trustjax.evaluate(["trustblend", "popular"], planted).table().to_pylist()
    ndcg = {(row["model"], row["view"]): row["ndcg"] for row in rows}
    assert all(ndcg["trustblend", view] > 1.1 * ndcg["popular", view] for view in ("all", "cold users"))


def test_new_users_score_as_if_retrained(model, planted, tmp_path):
    late = set(planted.train.users.names.to_pylist()[::10])
    rows, trust = triples(planted.train), links(planted.train)
    early = trustjax.fit(
        "trustblend",
        trustjax.load_data(
            [row for row in rows if row[0] not in late], [link for link in trust if not late & set(link)]
        ),
    )
    early.save(tmp_path / "before")
    joined = early.with_activity([row for row in rows if row[0] in late], [link for link in trust if late & set(link)])
    theirs = trustjax.load_test([row for row in triples(planted.test) if row[0] in late])
    assert rmse(joined, theirs) < rmse(model, theirs) + 0.02 < rmse(early, theirs) - 0.1
    early.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_trust_alone_gives_a_personal_list(model):
    joined = model.with_activity(trust=[(f"fan{group}", f"u{group + 5 * at}") for group in (1, 2) for at in range(8)])
    for group in (1, 2):
        rows = joined.recommend(f"fan{group}").to_pylist()
        assert not rows[0]["fallback"]
        assert np.mean([int(row["item"][1:]) % 5 == group for row in rows]) >= 0.5


def test_new_activity_replaces_old_and_leaves_others_alone(model):
    first = model.recommend("u1")["item"][0].as_py()
    joined = model.with_activity([("u1", first, 1), ("u1", "brand new", 5), ("newcomer", "i3", None)])
    assert first not in joined.recommend("u1")["item"].to_pylist()
    assert joined.predict("u1", first) < model.predict("u1", first)
    assert "i3" not in joined.recommend("newcomer", 500)["item"].to_pylist()
    assert joined.predict("u2", ["i1", "unknown"]) == pytest.approx(model.predict("u2", ["i1", "unknown"]), abs=0.02)
    with pytest.raises(trustjax.InputError, match="outside the scale"):
        model.with_activity([("u1", first, 10)])


def test_removing_the_top_reason_lowers_the_score(model):
    rated, trusted, tried = {row[:2] for row in triples(model.data)}, {link[:2] for link in links(model.data)}, 0
    for row in model.recommend(["u1", "u2", "u4", "u5"], 2, explain=True).to_pylist():
        user, item = row["user"], row["item"]
        assert {(user, each) for each in row["because_rated"]} <= rated
        assert {(user, each) for each in row["because_trusts"]} <= trusted
        without = [model.with_activity(ratings=[(user, each, None)]) for each in row["because_rated"][:1]]
        without += [model.with_activity(trust=[(user, each, 0)]) for each in row["because_trusts"][:1]]
        assert all(each.recommend(user, items=item)["score"][0].as_py() < row["score"] for each in without)
        tried += len(without)
    assert tried >= 10
