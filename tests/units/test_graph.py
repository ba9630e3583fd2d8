"""Propagation, degrees, cliques and rewiring, against naive versions."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import random_graph
from scipy.sparse.csgraph import shortest_path

import trustjax
from trustjax import propagate_trust, trust_cliques, trust_degrees
from trustjax.data.arrays import normalise_rows
from trustjax.graph.cliques import community_weights
from trustjax.graph.degrees import path_degrees
from trustjax.graph.random_walks import expected_ratings, item_similarity, make_walker
from trustjax.graph.rewiring import rewired_links
from trustjax.graph.rows import strongest


def graph(links, size):
    return sp.csr_array((np.ones(len(links)), tuple(np.array(links, int).reshape(-1, 2).T)), shape=(size, size))


@pytest.mark.parametrize(
    ("hops", "expected"),
    [
        (1, [0, 1, 1, 0, 0, 0]),
        (2, [0, 1, 1, 0.6772, 0.4665, 0]),
        (3, [0, 1, 1, 0.6772, 0.7595, 0.6479]),
        (6, [0, 1, 1, 0.6772, 0.7595, 0.6479]),
    ],
)
def test_the_worked_propagation_example(hops, expected):
    links = [["abcdef".index(user) for user in link] for link in ["ab", "ac", "bc", "bd", "cd", "ce", "de", "df", "fa"]]
    np.testing.assert_allclose(propagate_trust(graph(links, 6), hops).toarray()[0], expected, atol=5e-5)


def naive_propagation(trust, passing, hops, p, keep):
    result = trust.copy()
    for user, direct in enumerate(trust):
        total, frontier = {}, {v: direct[v] for v in np.flatnonzero(direct)}
        for _ in range(hops - 1):
            sent = collections.Counter()
            for v, carried in frontier.items():
                for w in np.flatnonzero(passing[v]):
                    if w != user and not direct[w]:
                        sent[w] += p * carried * passing[v, w]
            frontier = dict([(w, amount) for w, amount in sent.most_common() if w not in total][:keep])
            total = collections.Counter(total) + sent
        for w, amount in collections.Counter(total).most_common(keep):
            result[user, w] = 2 / np.pi * np.arctan(amount)
    return result


@pytest.mark.parametrize(("hops", "keep", "normalise"), list(itertools.product([2, 3, 6], [None, 3], [False, True])))
def test_propagation_equals_a_naive_version(hops, keep, normalise):
    for seed in range(3):
        trust = random_graph(seed)
        passing = (normalise_rows(trust) if normalise else trust).toarray()
        got = propagate_trust(trust, hops, attenuation=0.7, keep=keep, normalise=normalise)
        np.testing.assert_allclose(
            got.toarray(), naive_propagation(trust.toarray(), passing, hops, 0.7, keep), atol=1e-5
        )


def test_distrust_goes_one_step_and_lets_no_trust_through():
    trust, distrust = graph([(0, 1), (1, 2), (2, 3), (1, 4), (5, 0)], 6), graph([(0, 2), (2, 5)], 6) * 0.5
    signed = propagate_trust(trust, 4, distrust=distrust).toarray()
    np.testing.assert_allclose(signed[0], [0, 1, -0.5, 0, 0.4665, 0], atol=5e-5)
    np.testing.assert_array_equal(signed[5], propagate_trust(trust, 4).toarray()[5])  # 0's enemy is not 5's
    assert signed[5, 3] > 0


def walk_by_recursion(ratings, trust, similarity, source, item, horizon):
    """TrustWalker's sum of returned ratings, and the chance of one, over every walk."""

    @functools.cache
    def onward(user, step):
        if user != source and ratings[user, item]:
            return np.array([ratings[user, item], 1])
        similar = similarity[item] * (ratings[user] > 0)
        stops = similar.max() / (1 + np.exp(-step / 2))
        found = stops * np.array([similar @ ratings[user] / (similar.sum() or 1), 1])
        for trustee in np.flatnonzero(trust[user]) if step < horizon else ():
            found += (1 - stops) * trust[user, trustee] / trust[user].sum() * onward(trustee, step + 1)
        return found

    total, chance = onward(source, 0)
    return total / chance if chance else np.nan


@pytest.mark.parametrize(("horizon", "walks", "within"), [(1, 5000, 0.005), (6, 5000, 0.03), (6, 200, 0.3)])
def test_trustwalker_approaches_the_expectation_over_all_walks(horizon, walks, within):
    rng = np.random.default_rng(0)
    ratings, trust = rng.uniform(1, 5, (25, 12)) * (rng.random((25, 12)) < 0.25), random_graph(0, density=0.08)
    similarity = np.zeros((12, 12))
    for i, j in itertools.permutations(range(12), 2):
        both = ratings[:, i] * ratings[:, j] > 0
        a, b = ((ratings[:, k] - ratings[:, k].sum() / np.count_nonzero(ratings[:, k]))[both] for k in (i, j))
        if both.sum() > 1:
            similarity[i, j] = max(a @ b, 0) / np.linalg.norm(a) / np.linalg.norm(b) / (1 + np.exp(-both.sum() / 2))
    found = item_similarity(sp.csr_array(ratings), 12)
    np.testing.assert_allclose(found.toarray(), similarity, atol=1e-5)

    users, items = np.indices(ratings.shape).reshape(2, -1)
    job = ratings, trust.toarray(), similarity
    expected = [walk_by_recursion(*job, user, item, horizon) for user, item in zip(users, items, strict=True)]
    got = expected_ratings(make_walker(trust, sp.csr_array(ratings), found), users, items, horizon, walks)
    assert 0.3 < np.isfinite(expected).mean() < 1
    np.testing.assert_allclose(got, expected, atol=within)


def test_strongest_equals_sorting():
    dense = random_graph(0, 60, 0.5).toarray()
    for keep in (1, 2, 7, 100):
        floor = np.sort(dense, axis=1)[:, -min(keep, 60), None]
        np.testing.assert_array_equal(strongest(sp.csr_array(dense), keep).toarray(), dense * (dense >= floor))


def test_worked_trust_degrees():
    codes = np.array([[1.0, 0], [2, 0], [0, 3], [0, 0], [-1, 0]])
    degrees = trust_degrees(graph([(0, 1), (0, 2), (0, 3), (0, 4), (4, 0), (4, 1)], 5), codes).toarray()
    np.testing.assert_allclose(degrees[0], [0, 0.5, 0.25, 0.25, 0], atol=1e-6)
    np.testing.assert_allclose(degrees[4], [0.5, 0.5, 0, 0, 0])  # all opposite, so the raw weights


@pytest.mark.parametrize("hops", [1, 2, 3, 4, None])
def test_path_degrees_are_the_best_product_on_a_shortest_path(hops):
    degrees = random_graph(1, 15, 0.18)
    dense, distance = degrees.toarray(), shortest_path(degrees, unweighted=True)
    best, expected = np.eye(15), np.zeros((15, 15))
    for length in range(1, (hops or 14) + 1):
        best = (best[:, :, None] * dense).max(axis=1)
        expected[distance == length] = best[distance == length]
    np.testing.assert_allclose(path_degrees(degrees, sp.csr_array(1 - np.eye(15)), hops).toarray(), expected, atol=1e-6)


def collectivity(dense, members):
    inside = dense[np.ix_(members, members)].sum()
    return inside / (1 + dense[members].sum() - inside)


@pytest.mark.parametrize(("n", "weighted"), list(itertools.product(range(1, 6), [True, False])))
def test_cliques_keep_the_distance_bound_and_report_their_collectivity(n, weighted):
    degrees = normalise_rows(random_graph(n, 60, 0.03))
    dense, distance = (
        degrees.toarray() if weighted else (degrees.toarray() > 0),
        shortest_path(degrees, directed=False, unweighted=True),
    )
    cliques = trust_cliques(degrees, n, weighted=weighted)
    members = [np.flatnonzero(row) for row in cliques.members.toarray()]
    assert all(distance[np.ix_(each, each)].max() <= n for each in members)
    assert len({tuple(each) for each in members}) == len(members)
    assert cliques.members.sum(axis=0).all()
    np.testing.assert_allclose(cliques.collectivity, [collectivity(dense, each) for each in members], atol=1e-5)
    assert np.log(cliques.collectivity.mean()) == pytest.approx(cliques.history.max())


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_greedy_cliques_equal_a_naive_search(n):
    degrees = random_graph(n, 20, 0.1)
    dense, distance = np.float64(degrees.toarray()), shortest_path(degrees, directed=False, unweighted=True)
    cliques = {(user,) for user in range(20)}
    for _ in range(4):
        options = [
            [
                clique,
                *(
                    tuple(sorted([*clique, v]))
                    for v in range(20)
                    if distance[v, clique].min() == 1 and distance[v, clique].max() <= n
                ),
            ]
            for clique in cliques
        ]
        cliques = {max(each, key=lambda clique: collectivity(dense, list(clique))) for each in options}
    found = trust_cliques(degrees, n, rounds=4, prob=0)
    assert found.history[-1] == pytest.approx(
        np.log(np.mean([collectivity(dense, list(clique)) for clique in cliques])), abs=1e-5
    )


def test_planted_communities_are_recovered():
    rng, community = np.random.default_rng(0), np.arange(80) // 8
    same = community[:, None] == community
    dense = (rng.random((80, 80)) < np.where(same, 0.7, 0.01)) * (1 - np.eye(80))
    found = trust_cliques(normalise_rows(sp.csr_array(dense)), rounds=7).members.toarray()
    assert {tuple(row) for row in same} <= {tuple(row) for row in found}


@pytest.mark.parametrize(
    "links",
    [[], [(0, 1), (1, 0)], [(user, 0) for user in range(1, 3000)], [(0, user) for user in range(1, 3000)]],
    ids=["isolated", "closed", "star", "fan"],
)
def test_awkward_graphs(links):
    degrees = normalise_rows(graph(links, 3000))
    cliques = trust_cliques(degrees)
    assert np.isfinite(cliques.collectivity).all()
    assert cliques.members.sum(axis=0).all()
    assert (community_weights(cliques, degrees, hops=2, keep=20).nnz > 0) == bool(links)


def test_worked_community_weights():
    degrees = graph([(0, 1), (1, 2)], 4) * 0.5
    cliques = trust_cliques(degrees, prob=1)
    np.testing.assert_allclose(community_weights(cliques, degrees).toarray()[0], [0, 2 / 3, 1 / 3, 0], atol=1e-6)
    printed = community_weights(cliques, degrees, printed=True)
    np.testing.assert_allclose(printed.toarray()[0], [0, 0.25, 0.125, 0])
    assert list(np.diff(printed.indptr) > 0) == [True, True, True, False]


def test_rewiring_keeps_every_degree():
    trust = random_graph(0, 200, 0.05, weighted=False)
    data = trustjax.load_data(interactions=sp.eye_array(trust.shape[0])).with_trust(trust)
    rewired = dataclasses.replace(data, links=rewired_links(data)).graph
    for axis in (0, 1):
        np.testing.assert_array_equal(rewired.sum(axis=axis), trust.sum(axis=axis))
    assert rewired.max() == 1
    assert not rewired.diagonal().any()
    assert rewired.multiply(trust).sum() < 0.15 * trust.nnz
