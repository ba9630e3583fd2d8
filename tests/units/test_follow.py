"""Whom to follow, against dense formulas and on planted graphs."""

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import RATINGS, random_graph

import trustjax
from trustjax.data.ids import UNKNOWN, as_ids
from trustjax.serving.follow import PATHS, find_candidates, suggest_trustees


def suggested(data, name, count=10):
    rows = data.users.find(as_ids(name))
    people = suggest_trustees(data, data.profiles(rows), count)[0][0]
    return data.users.names.take(people[people != UNKNOWN]).to_pylist()


@pytest.mark.parametrize("seed", [0, 1])
def test_features_equal_their_dense_formulas(seed):
    data = trustjax.synthetic_data(users=40, items=30, ratings=200, links=80, seed=seed)
    data = data.with_trust(random_graph(seed, len(data.users), 0.08))
    trust, items = data.graph.toarray(), data.matrix().toarray() * (data.item_counts >= 3)
    either, found = np.maximum(trust, trust.T), find_candidates(data, data.profiles(np.arange(40)), 40)

    def spread(matrix, power=0.5):
        return matrix / (1 + np.count_nonzero(matrix, axis=1, keepdims=True)) ** power

    for user in range(40):
        allowed = (trust[user] == 0) & (np.arange(40) != user)
        paths = [trust[user] @ spread(trust), trust[user] @ spread(trust.T), trust[:, user] @ spread(trust)]
        paths.append(either[user] @ spread(either, 1))
        closeness = allowed * sum(paths) / np.sqrt(np.count_nonzero(either, axis=1) + 5)
        paths += [items[user] @ spread(items.T), 10 * closeness / (closeness.sum() or 1) @ spread(trust)]
        real = found.users[user] != UNKNOWN
        people, features, back = found.users[user, real], found.features[:, user, real].T, found.trusts_back[user, real]
        assert sorted(people) == list(np.flatnonzero(allowed & (either.any(axis=1) | items.any(axis=1))))
        np.testing.assert_allclose(features[:, :PATHS], np.log1p(10 * np.transpose(paths)[people]), atol=1e-5)
        given, received = trust[people] > 0, trust.T[people] > 0
        counts = np.sum([given, received, given & received, given & ~received, received & ~given], axis=2)
        np.testing.assert_allclose(features[:, PATHS : PATHS + 5], np.log1p(counts.T), atol=1e-6)
        np.testing.assert_array_equal(back, trust[people, user] > 0)
        weights = np.random.default_rng(user).standard_normal((features.shape[1], 3), np.float32)
        cases = np.stack(np.broadcast_arrays(1, back, 1 / (1 + np.count_nonzero(either[user]))), axis=1)
        if features[:, :PATHS].any():
            expected = np.sum(features @ weights * cases, axis=1)
            np.testing.assert_allclose(found.scores(weights)[user, real], expected, atol=1e-4)


def test_nobody_is_offered_themself_or_someone_they_trust_or_distrust():
    trust = [("ann", "bob"), ("bob", "cat"), ("bob", "dan"), ("cat", "ann"), ("bob", "ann")]
    assert sorted(suggested(trustjax.load_data(RATINGS, trust), "ann")) == ["cat", "dan"]
    assert suggested(trustjax.load_data(RATINGS, trust, distrust=[("ann", "cat")]), "ann") == ["dan"]


def test_someone_unknown_gets_the_most_trusted(small):
    trusters = np.diff(small.trusters.indptr)
    people = small.users.find(as_ids(suggested(small, "stranger")))
    assert list(trusters[people]) == sorted(trusters, reverse=True)[:10]


def test_without_links_shared_items_decide():
    events = [("ann", "x"), ("ann", "y"), ("bob", "z"), ("cat", "y"), ("dan", "x"), ("dan", "y")]
    events += [("bob", "x"), ("bob", "w"), ("eve", "w"), ("fay", "w")]
    assert suggested(trustjax.load_data(interactions=events), "ann", 1) == ["dan"]


def test_hidden_links_are_found_more_often_than_by_fame(planted):
    graph = planted.train.graph.tocoo()
    is_hidden = np.random.default_rng(0).random(graph.nnz) < 0.2
    shown, hidden = (sp.csr_array((graph.data * mask, graph.coords), graph.shape) for mask in (~is_hidden, is_hidden))
    shown.eliminate_zeros()
    data, users = planted.train.with_trust(shown), np.arange(graph.shape[0])
    people, scores = suggest_trustees(data, data.profiles(users), 10)
    fame = np.where(shown.toarray() + np.eye(len(users)), -1, shown.sum(axis=0))
    hits, hits_of_fame = (
        np.take_along_axis(hidden.toarray(), lists, axis=1).sum() for lists in (people, np.argsort(-fame)[:, :10])
    )
    assert hits > 1.2 * hits_of_fame
    assert (np.diff(scores) <= 0).all()


def test_a_hub_brings_a_bounded_number_of_candidates():
    everyone = np.arange(200_000)
    hub = {"truster": np.zeros_like(everyone), "trustee": everyone}
    data = trustjax.load_data(interactions={"user": everyone, "item": 0 * everyone}, trust=hub)
    rows = data.users.find(as_ids([0, 7]))
    found = np.count_nonzero(find_candidates(data, data.profiles(rows), 10).users != UNKNOWN, axis=1)
    assert found[0] == 0
    assert 10 <= found[1] < 500
