"""Each signal's features against dense formulas, and what the ranker learns from."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp

import trustjax
from trustjax.data.ids import UNKNOWN, as_ids
from trustjax.recipes.tasks import validation_users
from trustjax.serving.top import Shelf
from trustjax.training.run import Run
from trustjax.trustblend.network import Layer, Network
from trustjax.trustblend.ranker import examples, training
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.ranker.regression import predicted
from trustjax.trustblend.training import concatenate

SIZES = {"users": 60, "items": 40, "ratings": 600, "links": 200, "tail": 0.5}


def ranker_on(data, signals=None):
    return training.fitted(Index.of(data), signals or trustjax.TrustBlend().signals(), Run())


def described(data, signals=None):
    """The features and the first score's log, for every user and item."""
    ranker, (users, items) = ranker_on(data, signals), data.shape
    query = Query(ranker.index, data.profiles(np.arange(users)), Shelf(items))
    return ranker.describe(query, ranker.read(query), np.tile(np.arange(items, dtype=np.int32), (users, 1)))


def only(*names):
    return [signal for signal in trustjax.TrustBlend().signals() if signal.__name__ in names]


def public(rows, columns=("user", "item", "time"), **more):
    table = dict(zip(columns, zip(*rows, strict=True), strict=True))
    return dataclasses.replace(trustjax.load_data(interactions=table, **more), fewest_users=1)


def at(data, values, user, item):
    return np.broadcast_to(values, data.shape)[data.users.find(as_ids(user))[0], data.items.find(as_ids(item))[0]]


def dense_interest(data):
    stars = data.matrix(data.rating).toarray().astype(int) * data.connects
    dislike = np.array([0, 1, 1, 1 / 3, 0, 0])[stars]
    rest = (stars > 0) - dislike
    return rest + dislike * np.minimum(rest.sum(1) / (dislike.sum(1) + 1e-9), 0.75)[:, None], dislike


@pytest.mark.parametrize("seed", range(2))
def test_walks_and_the_first_score_equal_dense_products(seed):
    data = trustjax.synthetic_data(**SIZES | {"items": 120}, enemies=20, seed=seed).without_times()
    assert not data.connects.all()
    features, logits = described(data, only("UsersAlike", "Trust"))

    everything, liked, trust, distrust = (
        each.toarray().astype(float) for each in (data.matrix(), data.matrix(data.liked), data.graph, data.distrust)
    )
    has, ties = everything * data.connects, trust + trust.T > 0
    preference = data.matrix((data.rating - data.rating.mean()) / data.rating.std()).toarray() * data.connects
    others = (1 - np.eye(len(has))) * (distrust + distrust.T == 0) * (has.sum(1) + 5) ** -0.5
    groups = {
        "alike": dense_interest(data)[0] * (has.sum(0) + 1) ** -0.7 @ has.T * others,
        "trustees": trust * others,
        "trusters": trust.T * others,
        "nearby": np.maximum(trust, trust.T)
        * (ties.sum(1) + 1.0) ** -0.7
        @ ties
        * others
        * (ties.sum(1) + 5.0) ** -0.5,
    }
    for name, group in groups.items():
        shares = group / (group.sum(axis=1, keepdims=True) + 1e-4)
        for feature, values in (f"walk_{name}", has), (f"walk_{name}_preference", preference):
            np.testing.assert_allclose(features[feature], np.arcsinh(100 * shares @ values), atol=1e-3)
    smoothing = {"alike": 0.01, "trustees": 1, "nearby": 0.01}
    walked = sum(groups[name] / (groups[name].sum(axis=1, keepdims=True) + smoothing[name]) for name in smoothing)
    first = walked @ has * (liked.sum(0) + 0.5) / (everything.sum(0) + 1) + 1e-3 * (1 + np.log1p(liked.sum(0)))
    np.testing.assert_allclose(logits, np.log(first), atol=1e-4)


def test_features_of_vectors_equal_their_formulas():
    data = trustjax.synthetic_data(**SIZES).without_times()
    (spectral,), (features, _) = ranker_on(data, only("SpectralFilter")).signals, described(data)
    users = spectral.read(Query(Index.of(data), data.profiles(np.arange(len(data.users))), Shelf(len(data.items))))
    items = spectral.item_vectors()

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    np.testing.assert_allclose(features["filter_cosine_8"], unit(users[:, :8]) @ unit(items[:, :8]).T, atol=1e-3)
    np.testing.assert_allclose(features["filter_score_all"], np.arcsinh(100 * unit(users) @ items.T), atol=1e-3)
    powers = np.maximum(unit(items) @ unit(items).T, 0) ** 4
    for name, weights in zip(("near", "disliked"), dense_interest(data), strict=True):
        expected = (weights @ powers / (weights.sum(axis=1, keepdims=True) + 1e-4)) ** 0.25
        np.testing.assert_allclose(features[f"filter_history_{name}"], expected, atol=1e-3)


def test_the_regression_reaches_the_ridge_solution():
    rng = np.random.default_rng(0)
    inputs, targets = np.float32(rng.random((50, 12)) < 0.3), np.float32(rng.normal(size=(30, 70)))
    expected = inputs @ np.linalg.solve(inputs[:30].T @ inputs[:30] + 2 * np.eye(12), inputs[:30].T @ targets)
    np.testing.assert_allclose(predicted(sp.csr_array(inputs), np.arange(30), targets, 2.0, 12), expected, atol=1e-3)


def test_order_has_its_worked_counts():
    histories = {"ann": "abc", "bob": "ab", "cat": "ca"}
    data = public([(user, item, time) for user, items in histories.items() for time, item in enumerate(items)])
    features, _ = described(data, only("Order"))
    # Cat's last item is a, which has three events. It came right before b twice, two before c, and right after c.
    expected = {("next", "b"): 2, ("next", "c"): 0, ("after", "c"): 0.6, ("near", "c"): 1.6}
    for (kind, item), count in expected.items():
        found = at(data, features[f"order_last_{kind}"], "cat", item)
        assert found == pytest.approx(np.arcsinh(100 * count / (3 + 5)), abs=1e-3)


def test_kinds_have_their_worked_rates():
    rows = [("ann", "x", "view"), ("ann", "x", "view"), ("bob", "x", "view"), ("bob", "x", "buy"), ("bob", "y", "view")]
    data = public([*rows, ("cat", "x", "skip")], ("user", "item", "event"))
    features, _ = described(data, only("Kinds"))
    (view,) = set(data.events.kind[data.events.user == data.users.find(as_ids("ann"))])
    assert at(data, features[f"kind_{view}_own"], "ann", "x") == pytest.approx(np.log(3))
    assert at(data, features[f"kind_{view}_item_rate"], "ann", "x") == pytest.approx(np.log((1 + 5 / 3) / 7), abs=1e-3)
    assert at(data, features[f"kind_{view}_user_rate"], "ann", "y") == pytest.approx(np.log((5 / 3) / 6), abs=1e-3)


def test_own_counts_fade_with_later_moments():
    data = dataclasses.replace(public([("ann", item, time) for time, item in enumerate("xyxzz")]), repeats=True)
    features, _ = described(data, only("OwnItems"))
    assert at(data, features["own_count"], "ann", "x") == pytest.approx(np.log(3))
    assert at(data, features["own_faded_1"], "ann", "x") ** 2 == pytest.approx((1 / 4 + 1 / 16) / (2 - 1 / 16))


def test_peers_need_three_holders():
    people = {"user": ["ann", "bob", "cat", "dan", "eve", "fay"], "team": ["red"] * 4 + ["blue"] * 2}
    rows = [("ann", "x"), ("bob", "x"), ("cat", "y"), *((user, "z") for user in ("dan", "eve", "fay"))]
    data = public([*rows, ("eve", "y"), ("fay", "y"), ("eve", "x")], ("user", "item"), user_attributes=people)
    data = dataclasses.replace(data, fewest_users=3)
    found = described(data, only("Peers"))[0]["peers_0"]
    assert at(data, found, "dan", "x") == pytest.approx(np.arcsinh(100 * 2 / (4 + 5)), abs=1e-3)
    assert at(data, found, "fay", "x") == 0


def test_the_unit_of_time_does_not_matter():
    data = trustjax.synthetic_data(**SIZES, trends=0.5)
    days = dataclasses.replace(data, events=dataclasses.replace(data.events, time=data.events.time / 86400 - 19000))
    assert {"trend_0", "order_last_next", "walk_trustees_recency", "user_idle"} <= described(data)[0].keys()
    np.testing.assert_equal(described(days), described(data))


@pytest.mark.parametrize("allowed", [np.arange(400) % 2 == 0, np.arange(400) % 9 == 0])
def test_every_signal_proposes_from_the_shelf(allowed):
    options = {"interactions": True, "kinds": True, "catalogue": True, "items": 400, "users": 300, "ratings": 9000}
    data = trustjax.synthetic_data(**options)
    ranker = ranker_on(data)
    query = Query(ranker.index, data.profiles(np.arange(50)), Shelf(400, allowed))
    assert len(ranker.signals) == len(trustjax.TrustBlend().signals())
    for signal in (each for each in ranker.signals if each.proposals):
        items = signal.propose(query, signal.read(query), 20)
        users, places = np.nonzero(items != UNKNOWN)
        assert len(users) > 50 and allowed[items[users, places]].all(), type(signal)
        assert not query.barred.toarray()[users, items[users, places]].any(), type(signal)


# Learning


def test_the_listwise_loss_has_its_worked_value():
    logits = np.log([[1.0, 3, 4], [2, 1, 1]])[..., None]
    targets = examples.Targets(np.array([[1, 0, 1], [0, 1, 0]], bool), np.array([4.0, 1]))
    assert training.listwise_loss(logits, targets, None) == pytest.approx((np.log(8 * 2) / 2 + np.log(4)) / 2)


def test_a_network_reads_features_by_name():
    layer = Layer(np.float32([[1], [10]]), np.float32([0.5]))
    network = Network(("b", "a"), np.float32([1, 0]), np.float32([2, 1]), (layer,))
    features = {"a": np.array([[1.0], [99]]), "unused": np.zeros((2, 1)), "b": np.array([[3.0, 5]])}
    np.testing.assert_allclose(network(features)[..., 0], [[11.5, 12.5], [51.5, 52.5]])
    with pytest.raises(ValueError, match="do not fit"):
        dataclasses.replace(network, layers=(layer, layer))


def test_sampled_lists_stand_for_whole_ones():
    split = trustjax.random_split(trustjax.synthetic_data())
    given = ranker_on(split.train, only("Popularity", "UsersAlike", "Trust")), *validation_users(split)[:2]
    shelf = Shelf(len(split.train.items))
    whole, sampled = (concatenate(examples.marked_lists(*given, shelf, width)) for width in (given[0].width, 40))
    assert sampled.logits.shape[1] == 40 < whole.logits.shape[1]
    assert 0.99 * whole.targets.liked.sum() <= sampled.targets.liked.sum() <= whole.targets.liked.sum()
    assert np.exp(sampled.logits).sum() == pytest.approx(np.exp(whole.logits).sum(), rel=0.03)


def test_no_event_after_a_cut_informs_an_example():
    data = trustjax.synthetic_data(**SIZES, dated_links=True, interactions=True, kinds=True, repeats=1.0)
    held = list(examples.hold_outs(dataclasses.replace(data, repeats=True), 0))
    assert len({len(each.train.events.user) for each in held}) > 2
    for train, relevant, _ in held:
        last = max(train.events.time.max(), train.links.time.max())
        assert len(train.events.user) == np.count_nonzero(data.events.time <= last)
        assert (data.matrix(data.time)[relevant.nonzero()] > last).all()


def test_without_times_whole_items_and_users_are_held_out():
    data = trustjax.synthetic_data(catalogue=True).without_times()
    train, relevant, hidden = next(examples.hold_outs(data, 0))
    assert hidden.any() and not train.item_counts[hidden].any() and relevant[:, hidden].nnz
    assert np.any((np.diff(train.items_of.starts) == 0) & (np.diff(relevant.indptr) > 5))
    assert not (train.seen * relevant).nnz
