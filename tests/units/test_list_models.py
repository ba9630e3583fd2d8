"""Each list model against a dense version of its equations, and what only these models promise."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_expit, softmax

import trustjax
from trustjax import losses
from trustjax.baselines.lists import mhcn, spectral
from trustjax.graph import motifs
from trustjax.recipes.tasks import LISTS
from trustjax.recipes.tuning import search_space
from trustjax.sparse import SparseMatrix
from trustjax.training import alternating

USERS, ITEMS = 14, 18
rng = np.random.default_rng(0)
COUNTS = np.maximum(rng.random((USERS, ITEMS)) < 0.3, np.eye(USERS, ITEMS) + np.eye(USERS, ITEMS, 4))
COUNTS = COUNTS * rng.integers(1, 9, COUNTS.shape)
X = np.sign(COUNTS)
S = (rng.random((USERS, USERS)) < 0.2) * rng.uniform(0.2, 1, (USERS, USERS)) * (1 - np.eye(USERS))
S[3], S[0, 1] = 0, 1
E = np.sign(S + S.T)


@pytest.fixture(scope="module")
def data():
    rows = [(f"u{u:02}", f"i{i:02}", int(COUNTS[u, i])) for u, i in np.argwhere(X)]
    loaded = trustjax.load_data(interactions=rows, trust=[(f"u{u:02}", f"u{v:02}", S[u, v]) for u, v in np.argwhere(S)])
    np.testing.assert_array_equal(loaded.matrix(loaded.count).toarray(), COUNTS)
    return loaded


@pytest.fixture(scope="module")
def communities():
    sizes = {"users": 300, "items": 200, "ratings": 5000, "links": 2500}
    return trustjax.synthetic_data(**sizes, communities=5, tail=0.3, interactions=True)


def scores(config, data):
    vectors = trustjax.fit(config, data).fitted.scorer
    return vectors.user @ vectors.item.T


def normalised(matrix, damping=0):
    return matrix / np.sqrt(np.outer(matrix.sum(1) + damping, matrix.sum(0) + damping))


def means(matrix):
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-9)


# Closed forms


@pytest.mark.parametrize("linked", [True, False])
def test_spectral_is_its_formula(data, linked):
    geometric_means = np.exp(np.log(np.maximum(COUNTS, 1)).sum(1, keepdims=True) / X.sum(1, keepdims=True))
    weights = np.sqrt(COUNTS / geometric_means)
    matrix = normalised(weights / weights[X > 0].mean(), 3)
    if linked:
        graph = normalised(np.maximum(S, S.T) + np.eye(USERS), 3)
        matrix = (np.eye(USERS) + 0.6 * graph) @ np.hstack([matrix, 0.8 * graph])
    u, s, vt = np.linalg.svd(matrix)
    s = s[:4] / s[0]
    hparams = {"count_power": 0.5, "damping": 3, "smoothing": 0.6, "link_weight": 0.8, "power": 3, "shrinkage": 0.5}
    found = scores(trustjax.Spectral(rank=4, rounds=300, **hparams), data if linked else data.with_trust(None))
    np.testing.assert_allclose(found, u[:, :4] * s**2 * (s - 0.5 * s[-1]) @ vt[:4, :ITEMS], atol=1e-4)


def test_spectral_tunes_itself_and_repeats_no_svd_for_a_new_gain(communities, monkeypatch):
    split = trustjax.random_split(communities)
    calls, original = [], spectral.truncated_svd
    monkeypatch.setattr(spectral, "truncated_svd", lambda *each, **named: calls.append(1) or original(*each, **named))
    tuned = trustjax.fit(trustjax.Spectral(trials=12), split.train, validation=split.test)
    assert len(calls) < len(tuned.trials)
    untuned = trustjax.fit(trustjax.Spectral().at_start(), split.train)
    assert LISTS.score(tuned.fitted.scorer, split) == pytest.approx(tuned.validation["ndcg"])
    assert tuned.validation["ndcg"] > 1.05 * LISTS.score(untuned.fitted.scorer, split)


def test_spectral_tunes_nothing_that_the_data_cannot_inform(tiny):
    searched = set(search_space(trustjax.Spectral().for_data(tiny.with_trust(None))))
    assert searched == {"shrinkage", "power", "rank", "damping"}


def test_links_give_spectral_lists_for_users_without_interactions(communities):
    cold = communities.user % 4 == 0
    split = trustjax.Split(communities.select(~cold), communities.select(cold))
    models = trustjax.Spectral(rank=8).at_start(), "popular"
    found, popular = (LISTS.score(trustjax.fit(each, split.train).fitted.scorer, split) for each in models)
    assert found > 1.5 * popular


@pytest.mark.parametrize(("rule", "growth"), [("linear", COUNTS), ("log", np.log1p(COUNTS))])
def test_ials_ends_where_exact_solves_change_nothing(data, rule, growth):
    fitted = trustjax.fit(trustjax.IALS(rank=3, penalty=2, alpha=1.5, confidence=rule, sweeps=500), data).fitted.scorer
    assert np.abs(fitted.user @ fitted.item.T).max() > 0.5
    confidence = 1 + 1.5 * growth
    for own, other, weights, targets in [
        (fitted.user, fitted.item, confidence, X),
        (fitted.item, fitted.user, confidence.T, X.T),
    ]:
        for row, c, x in zip(own, weights, targets, strict=True):
            np.testing.assert_allclose(
                row, np.linalg.solve(other.T * c @ other + 2 * np.eye(3), c * x @ other), atol=2e-3
            )


def test_ials_is_the_same_row_by_row_as_on_a_device(communities):
    pairs = communities.matrix(1 + 3 * np.log1p(communities.count))
    start = np.random.default_rng(0).normal(0, 0.1, (len(communities.items), 6)).astype(np.float32)
    by_rows = alternating.alternate_by_rows(pairs, start, 2.0, 2, alternating._STEPS)
    at_once = alternating._sweeps(SparseMatrix.from_scipy(pairs), start, 2.0, 2, None)
    np.testing.assert_allclose(by_rows[0] @ by_rows[1].T, at_once[0] @ at_once[1].T, atol=2e-3)


def test_ials_searches_for_a_penalty_relative_to_the_confidence_unless_one_is_given(data):
    config = trustjax.IALS(alpha=2, confidence="linear").for_data(data)
    assert config.replace(relative_penalty=4).objective(data)[1] == pytest.approx(4 * (1 + 2 * COUNTS[X > 0].mean()))
    assert search_space(config) and not search_space(config.replace(penalty=4))


@pytest.mark.parametrize("most", [5000, 7])
def test_ease_regresses_each_popular_item_on_the_others(data, most):
    kept, expected = np.argsort(-X.sum(0), kind="stable")[:most], np.zeros(X.shape)
    for item in kept:
        others = X[:, kept[kept != item]]
        expected[:, item] = others @ np.linalg.solve(
            others.T @ others + 3 * np.eye(len(kept) - 1), others.T @ X[:, item]
        )
    expected[~expected.any(axis=1)] = X.mean(axis=0)
    lists = trustjax.fit(trustjax.EASE(penalty=3, most_items=most), data).recommend(top=ITEMS).to_pydict()
    users, items = ([int(name[1:]) for name in lists[side]] for side in ("user", "item"))
    assert len(users) == np.sum(X == 0)
    np.testing.assert_allclose(lists["score"], expected[users, items], atol=1e-5)


# Sampled models


def dense_bpr(params):
    return params["user"], params["item"]


def dense_lightgcn(params):
    layers = [(params["user"], params["item"])]
    for _ in range(3):
        user, item = layers[-1]
        layers.append((normalised(X) @ item, normalised(X).T @ user))
    return [np.mean(side, axis=0) for side in zip(*layers, strict=True)]


def dense_diffnet(params):
    hidden = params["user"]
    for layer in range(2):
        hidden = np.maximum(np.hstack([means(S) @ hidden, hidden]) @ params["layers"][layer], 0)
    return hidden + means(X) @ params["item"], params["item"]


SHARED = X @ X.T * (1 - E)
MOTIFS = [E @ E * E, X @ X.T * E, SHARED * (SHARED > 1)]


def gated(params, table, gate):
    return table * expit(table @ params["gates"][gate] + params["offsets"][gate])


def dense_mhcn(params):
    def mix(tables):
        shares = softmax([table @ params["attention"] @ params["query"] for table in tables[:3]], axis=0)
        return np.sum(shares * tables[:3], axis=0) + tables[3] / 2

    def unit(table):
        return table / np.maximum(np.linalg.norm(table, axis=-1, keepdims=True), 1e-12)

    users, item = np.array([gated(params, params["user"], gate) for gate in range(4)]), params["item"]
    user_total, item_total = users, item
    for _ in range(2):
        channels = [means(MOTIFS[at]) @ users[at] for at in range(3)]
        users, item = np.array([*channels, normalised(X) @ item]), normalised(X).T @ mix(users)
        user_total, item_total = user_total + unit(users), item_total + unit(item)
    return mix(user_total), item_total


def dense_contrasts(params, user, key):
    rows, columns = map(np.asarray, mhcn.shuffles(jax.random.fold_in(key, 2), *user.shape))
    assert (np.sort(rows) == np.arange(USERS)).all() and (np.sort(columns) == np.arange(4)).all()
    assert (rows[0] != rows[1]).any()
    total = 0
    for at in range(3):
        own = gated(params, user, 4 + at)
        near = means(MOTIFS[at]) @ own
        for e, z, e2, z2 in zip(own, near, own[rows[0]], near[np.ix_(rows[1], columns)], strict=True):
            total -= log_expit([e @ z - e2 @ z, e2 @ z - e @ z2, (z - z2) @ near.mean(axis=0)]).sum()
    return total


SAMPLED = {
    "bpr": (trustjax.BPR(rank=4, penalty=0.05), dense_bpr),
    "lightgcn": (trustjax.LightGCN(rank=4, penalty=0.05), dense_lightgcn),
    "diffnet": (trustjax.DiffNet(rank=4, penalty=0.05), dense_diffnet),
    "mhcn": (trustjax.MHCN(rank=4, penalty=0.05, contrast=0.3), dense_mhcn),
}


def random_problem(config, data):
    params, batch, weights = config.problem(data)
    rng = np.random.default_rng(1)
    return {name: rng.normal(0, 0.7, table.shape) for name, table in params.items()}, batch, weights


@pytest.mark.parametrize("name", SAMPLED)
def test_a_sampled_models_loss_and_gradient_match_a_dense_version(name, data):
    config, embed = SAMPLED[name]
    params, batch, weights = random_problem(config, data)
    triples = np.transpose(jax.jit(losses.sample_triples)(batch)[:3])
    assert len(triples) == X.sum() and all(X[u, i] and not X[u, j] for u, i, j in triples)

    def dense_loss(params):
        user, item = embed(params)
        loss = -sum(log_expit(user[u] @ item[i] - user[u] @ item[j]) for u, i, j in triples)
        squares = [np.sum(params[side] ** 2, axis=1) for side in ("user", "item")]
        loss += 0.05 / 2 * sum(squares[0][u] + squares[1][i] + squares[1].mean() for u, i in np.argwhere(X))
        return loss + (0.3 * dense_contrasts(params, user, batch.key) if name == "mhcn" else 0)

    value, gradient = jax.jit(jax.value_and_grad(config.loss()))(params, batch, weights)
    assert value == pytest.approx(dense_loss(params), rel=1e-5)
    for table in params:
        direction = np.random.default_rng(2).normal(size=params[table].shape)
        above, below = (dense_loss(params | {table: params[table] + step * direction}) for step in (1e-6, -1e-6))
        assert np.sum(gradient[table] * direction) == pytest.approx((above - below) / 2e-6, rel=1e-3, abs=1e-3)


def test_the_blocks_samples_differ_and_estimate_the_weighted_sum_over_all_triples(data):
    confidence = sp.csr_array(np.float32(COUNTS))
    batch = losses.make_batch(data, sample_size=400_000, interactions=confidence)
    user, item, bias = rng.normal(size=(USERS, 3)), rng.normal(size=(ITEMS, 3)), rng.normal(size=ITEMS)
    x = user @ item.T + bias
    expected = -sum(COUNTS[u, i] * log_expit(x[u, i] - x[u, X[u] == 0]).mean() for u, i in np.argwhere(X))
    factors = losses.Factors(user, item, np.zeros(USERS), bias)
    parts = [jax.jit(losses.sampled_bpr)(factors, block, {}) for block in batch.blocks(2)]
    assert parts[0] != parts[1] and sum(parts) == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize("cells", [1 << 24, 3 * USERS])
@pytest.mark.parametrize("neighbours", [2, 1000])
def test_motifs_are_counted_in_blocks_and_each_user_keeps_their_strongest(cells, neighbours, monkeypatch):
    monkeypatch.setattr(motifs, "_BLOCK_CELLS", cells)
    *linked, unlinked = (graph.toarray() for graph in motifs.motif_graphs(sp.csr_array(X), sp.csr_array(S), neighbours))
    np.testing.assert_array_equal(linked, MOTIFS[:2])
    np.testing.assert_array_equal(unlinked, MOTIFS[2] * (unlinked > 0))
    np.testing.assert_array_equal(np.sort(unlinked)[:, -neighbours:], np.sort(MOTIFS[2])[:, -neighbours:])
    assert np.count_nonzero(unlinked, axis=1).max() <= neighbours


@pytest.mark.parametrize("config", [trustjax.Spectral(), trustjax.IALS(penalty=3)], ids=["spectral", "ials"])
def test_a_half_life_favours_what_came_lately(config):
    old = [(f"u{n}", item, 1, 100 + n) for n in range(12) for item in ("both", "old")]
    new = [(f"v{n}", item, 1, 1000 + n) for n in range(5) for item in ("both", "new")]
    rows = [*old, *new, ("asker", "both", 1, 1005)]
    data = trustjax.load_data(
        interactions=dict(zip(("user", "item", "count", "time"), map(list, zip(*rows, strict=True)), strict=True))
    )
    for half_life, first in ((np.inf, "old"), (0.1, "new")):
        model = trustjax.fit(dataclasses.replace(config, rank=1, half_life=half_life).at_start(), data)
        assert model.recommend("asker", 1)["item"].to_pylist() == [first]
