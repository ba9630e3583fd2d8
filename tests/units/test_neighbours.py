"""The memory-based baselines against naive versions."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import needs_public_data, random_graph
from scipy.sparse.csgraph import shortest_path

import trustjax
from trustjax.graph.similarity import nearest_rows, pearson


@pytest.fixture(params=[0, 1, 2])
def data(request):
    data = trustjax.synthetic_data(users=30, items=20, ratings=170, links=60, raters=27, tail=0.5, seed=request.param)
    noisy = [
        (user, item, rating + 0.01 * np.sin(at))
        for at, (user, item, rating) in enumerate(zip(data.user, data.item, data.rating, strict=True))
    ]
    data = trustjax.load_data(noisy, [(user, user + 1) for user in range(29)])
    return data.with_trust(random_graph(request.param, len(data.users), 0.09, weighted=request.param > 0))


def table(data):
    ratings = np.full(data.shape, np.nan)
    ratings[data.user, data.item] = data.rating
    return ratings


def row_means(ratings):
    return np.array([np.nanmean(row if np.isfinite(row).any() else ratings) for row in ratings])


def check(config, data, expected):
    model = trustjax.fit(config, data)
    users, items = np.indices(data.shape).reshape(2, -1)
    got, covered, _ = model.fitted.scorer.predict(model.data.profiles(users), np.arange(len(users)), items)
    np.testing.assert_array_equal(covered, np.isfinite(expected).ravel())
    assert 0 < covered.mean() < 1
    alone = [
        model.fitted.scorer.predict(model.data.profiles(users[[at]]), [0], items[[at]]).rating[0]
        for at in range(len(users))
    ]
    np.testing.assert_allclose(alone, got, atol=1e-6)  # a search from both ends runs differently for one pair
    np.testing.assert_allclose(got[covered], np.clip(expected.ravel()[covered], *data.scale), atol=1e-4)
    np.testing.assert_allclose(
        got[~covered], trustjax.fit("bias", data).fitted.scorer.unclipped(users, items).clip(*data.scale)[~covered]
    )


def correlation(a, b):
    both = np.isfinite(a * b)
    norm = np.linalg.norm(a[both]) * np.linalg.norm(b[both])
    return (a[both] @ b[both] / norm if norm else 0), both.sum()


@pytest.mark.parametrize("model", [trustjax.UserCF, trustjax.ItemCF])
def test_nearest_neighbours(data, model):
    ratings = table(data).T if model is trustjax.ItemCF else table(data)
    means, expected = row_means(ratings), np.full(ratings.shape, np.nan)
    deviations = ratings - means[:, None]
    for row, own in enumerate(deviations):
        similar = np.array(
            [value * max(n - 1, 0) / (n + 4) for value, n in (correlation(own, other) for other in deviations)]
        )
        similar[row] = 0
        nearest = [other for other in np.argsort(-similar)[:4] if similar[other] > 0]
        for column in range(len(own)):
            if raters := [other for other in nearest if np.isfinite(ratings[other, column])]:
                expected[row, column] = means[row] + np.average(deviations[raters, column], weights=similar[raters])
    check(model(neighbours=4, shrinkage=5), data, expected.T if model is trustjax.ItemCF else expected)


@pytest.mark.parametrize("hubs", [1, 3])
def test_hubs_offer_few_candidates_and_leave_similarities_exact(hubs):
    rng = np.random.default_rng(hubs)
    present = rng.random((150, 200)) < 0.02
    present[:, :hubs] = rng.random((150, hubs)) < 0.95
    ratings = np.where(present, rng.uniform(1, 5, present.shape), np.nan)
    deviations, hub = ratings - row_means(ratings)[:, None], present[:, hubs:].sum(axis=0).max()
    pairs = np.array([[correlation(own, other) for other in deviations] for own in deviations])
    expected = pairs[..., 0].clip(0) * (pairs[..., 1] - 1).clip(0) / (pairs[..., 1] + 4) * (1 - np.eye(150))

    found = nearest_rows(sp.csr_array(np.nan_to_num(ratings)), 150, shrinkage=5, hub=hub).toarray()
    share_only_hubs = ~(present[:, hubs:] @ present[:, hubs:].T)
    missed = share_only_hubs & (found == 0) & (hubs > 1)
    np.testing.assert_allclose(found[~missed], expected[~missed], atol=1e-5)
    assert ((found > 0) & share_only_hubs).sum(axis=1).max() <= hub * hubs
    assert (found > 0)[share_only_hubs].any() == (hubs > 1)


def test_pearson_on_links(data):
    deviations = table(data) - row_means(table(data))[:, None]
    expected = [correlation(deviations[u], deviations[v])[0] for u, v in zip(*data.graph.nonzero(), strict=True)]
    np.testing.assert_allclose(pearson(data.matrix(data.rating), data.graph).data, expected, atol=1e-4)


def test_moletrust(data):
    ratings, links, expected = table(data), data.graph.toarray(), np.full(data.shape, np.nan)
    means = row_means(ratings)
    for user in range(len(links)):
        trust, level = {user: 1.0}, [user]
        for _ in range(3):
            passers = [v for v in level if trust[v] >= 0.6]
            level = [w for w in range(len(links)) if w not in trust and links[passers, w].any()]
            for w in level:
                before = [v for v in passers if links[v, w]]
                trust[w] = np.average(links[before, w], weights=[trust[v] for v in before])
        for item in range(data.shape[1]):
            if raters := [v for v in trust if v != user and np.isfinite(ratings[v, item])]:
                expected[user, item] = means[user] + np.average(
                    ratings[raters, item] - means[raters], weights=[trust[v] for v in raters]
                )
    check(trustjax.MoleTrust(), data, expected)


def test_tidaltrust(data):
    ratings, links, expected = table(data), data.graph.toarray(), np.full(data.shape, np.nan)
    distance = shortest_path(data.graph, unweighted=True)

    def steps(user, sink):
        return [v for v in np.flatnonzero(links[user]) if distance[v, sink] == distance[user, sink] - 1]

    @functools.cache
    def strength(user, sink):
        return 1 if user == sink else max(min(links[user, v], strength(v, sink)) for v in steps(user, sink))

    def inferred(user, sink, floor):
        if links[user, sink]:
            return links[user, sink]
        onward = [v for v in steps(user, sink) if min(links[user, v], strength(v, sink)) >= floor]
        return np.average([inferred(v, sink, floor) for v in onward], weights=links[user, onward])

    for user, item in np.ndindex(data.shape):
        raters = [v for v in np.flatnonzero(np.isfinite(ratings[:, item])) if 0 < distance[user, v] <= 4]
        if nearest := [v for v in raters if distance[user, v] == distance[user, raters].min()]:
            expected[user, item] = np.average(
                ratings[nearest, item], weights=[inferred(user, v, strength(user, v)) for v in nearest]
            )
    check(trustjax.TidalTrust(horizon=4), data, expected)


@needs_public_data
@pytest.mark.parametrize(("horizon", "published"), [(1, 21.20), (2, 27.96), (3, 30.38)])
def test_moletrust_has_the_published_leave_one_out_coverage(horizon, published):
    data = trustjax.load_dataset("filmtrust")
    scorer = trustjax.fit(trustjax.MoleTrust(horizon=horizon), data).fitted.scorer
    assert (
        round(100 * scorer.predict(data.profiles(np.arange(len(data.users))), data.user, data.item).covered.mean(), 2)
        == published
    )
