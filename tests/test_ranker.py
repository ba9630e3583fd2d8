"""trustblend's ranker: its maths, its lists, time, reasons, and what it must never show."""

import concurrent.futures
import dataclasses
import json
import tracemalloc

import jax
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from conftest import ROOT, links, random_graph, triples

import trustjax
from trustjax.data.arrays import rows_or_empty
from trustjax.data.events import Events, Links
from trustjax.data.ids import TEXT, UNKNOWN, Ids
from trustjax.recipes.tasks import list_scores, validation_users
from trustjax.serving import device_lists
from trustjax.training.run import Run
from trustjax.trustblend.networks import Layer, Network
from trustjax.trustblend.ranker import accelerated, examples, lists, steps, training
from trustjax.trustblend.ranker.candidates import find_candidates
from trustjax.trustblend.ranker.features import describe, of_vectors
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.lists import LEAST_OF_CANDIDATES
from trustjax.trustblend.ranker.queries import make_queries

GROUPS = 5
SIZES = {"users": 500, "items": 400, "ratings": 12_000, "links": 4000, "communities": GROUPS, "tail": 0.6}


def fit(data, **options):
    return trustjax.fit(trustjax.TrustBlend(task="lists", defend=False, **options), data)


def ndcg(model, split):
    """Of each user."""
    users, relevant, totals = validation_users(split)
    data = model.data
    lists = model.ranker.top(data, users, 10, data.all_items, rows_or_empty(data.seen, users))
    return list_scores(lists.items, relevant, totals, 10)["ndcg"]


def listed(model, user, top=10, **options):
    return model.recommend(user, top, **options)["item"].to_pylist()


def share_of_group(items, group):
    return np.mean([int(item[1:]) % GROUPS == group for item in items])


@pytest.fixture(scope="module")
def split():
    return trustjax.random_split(trustjax.synthetic_data(**SIZES))


@pytest.fixture(scope="module")
def model(split):
    return fit(split.train)


@pytest.fixture(scope="module")
def first_score(split):
    return fit(split.train, epochs=0)


# Steps


def graph_and_frontier():
    graph, start, rng = random_graph(0, 60), random_graph(1, 60)[:7], np.random.default_rng(0)
    edges = steps.Edges.of(graph, np.stack([np.ones_like(graph.data), graph.data], axis=1))
    frontier = steps.Frontier.of(start, start.data, -start.data, kinds=[1])
    return edges, frontier, np.array([(start @ (graph > 0)).toarray(), -(start @ graph).toarray()]), rng


def test_sums_at_targets_equal_dense_products():
    edges, frontier, expected, rng = graph_and_frontier()
    targets = np.array([rng.permutation(60)[:20] for _ in range(7)])
    targets[:, -3:] = UNKNOWN
    found = steps.sums_at(edges, frontier, targets, 10_000)
    np.testing.assert_allclose(found, np.take_along_axis(expected, targets[None], 2) * (targets >= 0), atol=1e-5)


@pytest.mark.parametrize("allowed", [steps.ANY, np.arange(60) % 3 == 0])
def test_a_step_keeps_the_best_that_are_allowed(allowed):
    edges, frontier, expected, rng = graph_and_frontier()
    scale, prior, barred = rng.uniform(0.5, 2, 60), rng.uniform(0, 0.5, 60), random_graph(2, 60)[:7]
    choice = steps.Choice.of(scale, prior=prior, seeds=np.arange(60), barred=barred, allowed=allowed)
    nodes, sums = steps.step(edges, frontier, choice, 9, 10_000)
    scores = (expected[0] * scale + prior) * (barred.toarray() == 0) * (not len(allowed) or allowed)
    np.testing.assert_array_equal(np.sort(nodes), np.sort(np.argsort(-scores)[:, :9]))
    np.testing.assert_allclose(sums, np.take_along_axis(expected, nodes[None], 2), atol=1e-5)


def test_hubs_are_sampled_within_the_budget_and_keep_their_weight():
    edges = steps.Edges.of(sp.csr_array(np.arange(40 * 5000).reshape(40, -1) >= 0))
    frontier = steps.Frontier.of(np.arange(40)[None], np.ones(40))
    choice = steps.Choice.of(np.ones(5000), barred=sp.csr_array((1, 5000)))
    nodes, sums = steps.step(edges, frontier, choice, 5000, 2000)
    assert 1000 < np.count_nonzero(nodes != UNKNOWN) <= 2000
    assert sums.sum() == pytest.approx(40 * 5000, rel=0.03)


# Features and loss


def dense_interest(data):
    stars = data.matrix(data.rating).toarray().astype(int)
    dislike = np.array([0, 1, 1, 1 / 3, 0, 0])[stars]
    rest = (stars > 0) - dislike
    return rest + dislike * np.minimum(rest.sum(1) / (dislike.sum(1) + 1e-9), 0.75)[:, None], dislike


def test_walk_features_and_the_first_score_equal_dense_products():
    data = trustjax.synthetic_data(users=40, items=30, ratings=300, links=100, tail=0.5, enemies=20).without_times()
    index, (users, items) = Index(data, training.settings_for(data), None), data.shape
    queries = make_queries(index, data.profiles(np.arange(users)))
    features, logits = describe(index, queries, np.tile(np.arange(items), (users, 1)))

    has, liked, trust, distrust = (
        each.toarray().astype(float) for each in (data.matrix(), data.matrix(data.liked), data.graph, data.distrust)
    )
    preference = data.matrix((data.rating - data.rating.mean()) / data.rating.std()).toarray()
    interest, dislike = dense_interest(data)
    weight, through = (has.sum(1) + 5) ** -0.5, (has.sum(0) + 1) ** -0.7
    others, trusters, ties = (
        (1 - np.eye(users)) * (distrust == 0) * weight,
        trust.T * (distrust == 0),
        trust + trust.T > 0,
    )
    groups = {
        "alike": interest * through @ has.T * others,
        "disliked": dislike * through @ has.T * others,
        "agreeing": preference * through @ preference.T * others,
        "trustees": trust * others,
        "trusters": trusters * others,
        "nearby": (trust + trusters) * (ties.sum(1) + 1.0) ** -0.7 @ ties * others * (ties.sum(1) + 5.0) ** -0.5,
        "distrusted": distrust * weight,
    }
    for name, group in groups.items():
        shares = group / (abs(group).sum(axis=1, keepdims=True) + 1e-4)
        found = {f"walk_{name}": has, f"walk_{name}_preference": preference}
        assert found.keys() & features.keys()
        for feature in found.keys() & features.keys():
            np.testing.assert_allclose(features[feature], np.arcsinh(100 * shares @ found[feature]), atol=1e-3)
    smoothing = {"alike": 0.01, "trustees": 1, "nearby": 0.01}
    walked = sum(groups[name] / (groups[name].sum(axis=1, keepdims=True) + smoothing[name]) for name in smoothing)
    first = walked @ has * (liked.sum(0) + 0.5) / (has.sum(0) + 1) + 1e-3 * (1 + np.log1p(liked.sum(0)))
    np.testing.assert_allclose(logits, np.log(first), atol=1e-4)


def test_features_of_vectors_equal_their_formulas(model):
    data, spectral = model.data, model.ranker.filter
    index, users = model.ranker.index(data), np.flatnonzero((data.user_counts > 2) & (data.user_counts < 30))[:6]
    queries = make_queries(index, data.profiles(users))
    items = find_candidates(index, queries)
    features, _ = describe(index, queries, items)
    unit = spectral.item / np.linalg.norm(spectral.item, axis=1, keepdims=True).clip(1e-9)
    for row, user in enumerate(users):
        assert len(set(items[row]) - set(data.item[data.user == user]) - {UNKNOWN}) == model.ranker.settings.candidates
        own, theirs = queries.vectors[row, :24], spectral.item[items[row], :24]
        cosines = theirs @ own / np.linalg.norm(own) / np.linalg.norm(theirs, axis=1)
        np.testing.assert_allclose(features["filter_cosine_24"][row], cosines, atol=1e-3)
        cosines = np.maximum(unit[data.item[data.user == user]] @ unit[items[row]].T, 0)
        interest, dislike = (each[user, data.item[data.user == user]] for each in dense_interest(data))
        np.testing.assert_allclose(features["history_nearest"][row], (cosines.T * interest).max(axis=1), atol=1e-3)
        for name, weights in ("history_near", interest), ("history_disliked", dislike):
            np.testing.assert_allclose(
                features[name][row], (weights @ cosines**4 / (weights.sum() + 1e-4)) ** 0.25, atol=1e-3
            )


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


def test_sampled_lists_stand_for_whole_ones(model, split):
    index, marks = model.ranker.index(model.data), validation_users(split)
    whole, sampled = (training.concatenate(examples.marked_lists(index, *marks, width, 0)) for width in (None, 40))
    assert sampled.logits.shape[1] == 40
    assert 0.99 * whole.targets.liked.sum() <= sampled.targets.liked.sum() <= whole.targets.liked.sum()
    assert np.exp(sampled.logits).sum() == pytest.approx(np.exp(whole.logits).sum(), rel=0.03)


def test_validation_data_is_scored_and_not_trained_on(model, split, monkeypatch):
    monkeypatch.setattr(training, "_ENOUGH_LISTS", 1)
    given = model.data, model.ranker.settings, model.ranker.filter
    one, other = (
        training.gather_lessons(*given, Run(validation=split.test.select(split.test.user % 2 == half)))
        for half in (0, 1)
    )
    np.testing.assert_equal(one.training, other.training)
    assert one.users + other.users == len(validation_users(split)[0])


# Lists


def test_each_stage_beats_the_one_before(model, first_score, split):
    popular = trustjax.fit("popular", split.train)
    assert ndcg(model, split).mean() > 1.05 * ndcg(first_score, split).mean() > 1.3 * ndcg(popular, split).mean()
    assert model.validation["ndcg"] > 0.5 * ndcg(model, split).mean()


@pytest.mark.parametrize("user", ["u1", "u7", "someone new"])
def test_a_list_does_not_depend_on_how_much_is_asked_for(model, user):
    whole = model.recommend(user, 10_000)
    items, scores = whole["item"].to_pylist(), whole["score"].to_numpy()
    own = {item for name, item, _ in triples(model.data) if name == user}
    assert sorted([*items, *own]) == sorted(model.data.items.names.to_pylist())
    assert (np.diff(scores) <= 0).all()
    assert np.sum(scores > LEAST_OF_CANDIDATES) == model.ranker.settings.candidates < len(items)
    assert all(model.recommend(user, top).equals(whole[:top]) for top in (1, 10, 200))
    for start in (10, 120, 250):
        assert listed(model, user, 20, exclude=[(user, item) for item in items[:start]]) == items[start : start + 20]
    some = model.recommend(user, 50, items=[*items[::-9], *own])
    assert some.drop_columns("rank").equals(whole[(len(items) - 1) % 9 :: 9].drop_columns("rank"))


def test_a_list_is_the_same_alone_among_others_and_in_threads(model):
    users = model.data.users.names.to_pylist()[:150]
    together = model.recommend(users, 5)["score"].to_numpy()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        alone = pa.concat_tables(pool.map(lambda user: model.recommend(user, 5), users))
    np.testing.assert_allclose(alone["score"], together, rtol=1e-4)


def test_one_list_takes_no_memory_that_grows_with_the_data():
    def peak(size):
        """Everyone has item 0 and trusts user 0, who has every item."""
        ids, rows, hub = Ids(pa.array(np.arange(size)).cast(TEXT)), np.arange(size), np.zeros(size, int)
        events = Events.of(np.r_[rows, hub, rows], np.r_[hub, rows, rows // 2], count=1)
        data = trustjax.Dataset(ids, ids, events, Links.of(rows, hub))
        ranker, user = training.learn_ranker(data, Run(), epochs=0)[0], np.array([7])
        request = data, user, 200, data.all_items, rows_or_empty(data.seen, user)
        ranker.top(*request)
        tracemalloc.start()
        ranker.top(*request)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200_000) < 1.5 * peak(10_000)


def fit_to_fans(source, column, own, other, **options):
    """Each user has twelve items of their own group, with the value `own`, and three of another, with `other`."""
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        for group, size, value in (user % GROUPS, 12, own), ((user + rng.integers(1, GROUPS)) % GROUPS, 3, other):
            rows += [(f"u{user}", f"i{group + GROUPS * item}", value) for item in rng.choice(40, size, replace=False)]
    table = dict(zip(("user", "item", column), zip(*rows, strict=True), strict=True))
    return fit(trustjax.load_data(**{source: table}), **options)


@pytest.mark.parametrize("epochs", [0, 8])
def test_dislikes_count(epochs):
    fitted = fit_to_fans("ratings", "rating", 5, 1, epochs=epochs)
    loves, hates = (
        listed(fitted.with_activity([("new", f"i{1 + GROUPS * item}", rating) for item in range(5)]), "new")
        for rating in (5, 1)
    )
    assert share_of_group(loves, 1) > share_of_group(hates, 1) + 0.25


def test_counts_inform_lists():
    fitted = fit_to_fans("interactions", "count", 20, 1)
    items = [f"i{group + GROUPS * item}" for group in (1, 2) for item in range(4)]
    for counts, group in ([20] * 4 + [1] * 4, 1), ([1] * 4 + [20] * 4, 2):
        newcomer = fitted.with_activity(interactions={"user": ["new"] * 8, "item": items, "count": counts})
        assert share_of_group(listed(newcomer, "new"), group) > 0.7


def test_trust_alone_gives_a_personal_list(model):
    joined = model.with_activity(trust=[(f"fan{group}", f"u{group + 5 * at}") for group in (1, 2) for at in range(8)])
    assert all(share_of_group(listed(joined, f"fan{group}"), group) >= 0.5 for group in (1, 2))


def test_added_users_score_as_if_retrained(model, split):
    rows, trust, scores = triples(split.train), links(split.train), []
    for quarter in range(4):  # one alone is too noisy to show a loss of a tenth
        late = set(split.train.users.names.to_pylist()[quarter::4])
        early = fit(
            trustjax.load_data(
                [row for row in rows if row[0] not in late], [link for link in trust if not late & set(link)]
            )
        )
        added = early.with_activity(
            [row for row in rows if row[0] in late], [link for link in trust if late & set(link)]
        )
        theirs = trustjax.load_test([row for row in triples(split.test) if row[0] in late])
        scores.append([ndcg(each, trustjax.Split(each.data, theirs)).mean() for each in (early, added, model)])
    before, after, retrained = np.mean(scores, axis=0)
    assert after > 0.9 * retrained > before


def test_lists_from_devices_equal_those_from_numpy(model, monkeypatch):
    expected, traced = model.recommend(top=20), []
    monkeypatch.setattr(lists, "_WORTH_A_DEVICE", 0)
    monkeypatch.setattr(lists, "OnHost", None)
    monkeypatch.setattr(accelerated.OnDevices, "users_at_once", 128)
    monkeypatch.setattr(
        accelerated, "of_vectors", lambda *arrays: traced.append(arrays[-1].shape) or of_vectors(*arrays)
    )
    monkeypatch.setattr(device_lists, "accelerators", lambda: jax.devices()[:1] * 2)
    found = model.recommend(top=20)
    assert set(traced) == {(128, 128)}
    assert np.mean(np.array(found["item"]) == np.array(expected["item"])) > 0.995  # rounding can tip a near tie
    assert np.quantile(np.abs(np.array(found["score"]) / np.array(expected["score"]) - 1), 0.99) < 1e-4


def test_a_profile_beside_the_data_gives_the_list_of_the_data(model):
    data, users = model.data, np.array([3, UNKNOWN, 8])
    request = 200, data.all_items, rows_or_empty(data.seen, users)
    beside = model.ranker.for_profiles(data, data.profiles(users[::-1])).top(data, np.array([2, 1, 0]), *request)
    np.testing.assert_equal(beside, model.ranker.top(data, users, *request))


def test_embeddings_give_the_filters_candidates(model):
    data, (users, items) = model.data, model.ranker.embeddings(model.data)
    scores = np.where(data.seen[:20].toarray(), -np.inf, users[:20] @ items.T)
    index = model.ranker.index(data)
    candidates = find_candidates(index, make_queries(index, data.profiles(np.arange(20))))
    assert all(set(np.argsort(-row)[:40]) <= set(found) for row, found in zip(scores, candidates, strict=True))


def test_similar_items_begin_a_longer_list_of_them(model):
    assert model.similar("i3", 5).equals(model.similar("i3", 300)[:5])


# Time


def test_strong_trends_beat_the_best_chart():
    split = trustjax.time_split(trustjax.synthetic_data(**SIZES, trends=1.0, interactions=True))
    data, (users, relevant, totals) = split.train, validation_users(split)

    def chart(share):
        counts = np.bincount(data.item, data.time >= data.moment(1 - share), len(data.items))
        lists = np.argsort(-np.where(rows_or_empty(data.seen, users).toarray(), -1, counts), axis=1)
        return list_scores(lists, relevant, totals, 10)["ndcg"].mean()

    fitted = fit(data)
    assert ndcg(fitted, split).mean() > max(map(chart, (0.01, 0.02, 0.05, 0.1, 0.2, 1)))
    general = data.items.find(pa.array(listed(fitted, "someone new"), TEXT))
    assert np.median(data.time[np.isin(data.item, general)]) > data.moment(0.75)


def test_times_that_say_nothing_cost_nothing():
    split = trustjax.time_split(trustjax.synthetic_data(**SIZES, interactions=True))
    loss = ndcg(fit(split.train.without_times()), split) - ndcg(fit(split.train), split)
    assert loss.mean() < 3 * loss.std() / len(loss) ** 0.5


def test_the_unit_of_time_does_not_matter():
    def features(data):
        index = Index(data, training.settings_for(data), None)
        queries = make_queries(index, data.profiles(np.arange(30)))
        return describe(index, queries, find_candidates(index, queries))

    data = trustjax.synthetic_data(**SIZES, trends=0.5)
    days = dataclasses.replace(data, events=dataclasses.replace(data.events, time=data.events.time / 86400 - 19000))
    assert {"trend_0", "walk_latest", "walk_trustees_recency", "user_idle"} <= features(data)[0].keys()
    np.testing.assert_equal(features(days), features(data))


def test_examples_come_from_earlier_cut_offs():
    splits = list(examples.hold_outs(trustjax.synthetic_data(**SIZES, dated_links=True), 0))
    assert len({split.cut for split in splits}) > 2
    assert all(max(s.train.time.max(), s.train.link_time.max()) < s.cut <= s.test.time.min() for s in splits)


# Reasons, and what is never shown


def test_reasons_are_true_and_do_not_change_with_top(model):
    liked = {(user, item) for user, item, rating in triples(model.data) if rating >= 4}
    trusted, tried = {link[:2] for link in links(model.data)}, [0, 0]
    for user in "u1", "u2", "u4", "u5":
        rows = model.recommend(user, 3, explain=True).to_pylist()
        assert model.recommend(user, 12, explain=True).to_pylist()[:3] == rows
        for row in rows:
            item, people, own = row["item"], row["because_trusts"], row["because_rated"]
            assert all((user, person) in trusted and (person, item) in liked for person in people)
            assert all((user, each) in liked for each in own)
            without = [model.with_activity(trust=[(user, person, 0)]) for person in people]
            without += [model.with_activity([(user, each, None)]) for each in own]
            assert all(each.recommend(user, items=item)["score"][0].as_py() < row["score"] for each in without)
            tried = np.add(tried, [len(people), len(own)])
    assert min(tried) >= 3


def test_the_general_list_has_no_reasons(model):
    rows = model.recommend("someone new", explain=True).to_pylist()
    assert not any(row["because_trusts"] or row["because_rated"] for row in rows)


PRIVATE = [("ann", "x", 5), ("ann", "secret", 5), ("bob", "x", 4), ("bob", "y", 5), ("cat", "y", 4), ("cat", "z", 5)]


@pytest.mark.parametrize(
    ("ratings", "trust"),
    [
        ([], [("new", "ann")]),
        ([], [("ann", "new")]),
        ([], [("new", "ann"), ("ann", "new")]),
        ([], [("new", "ann"), ("new", "nobody")]),
        ([("new", "made up", 5)], [("new", "ann")]),
    ],
)
def test_one_link_does_not_reveal_what_only_that_person_has(ratings, trust):
    trained = fit(trustjax.load_data([*PRIVATE, *ratings], [("bob", "cat"), *trust]), epochs=0)
    joined = fit(trustjax.load_data(PRIVATE, [("bob", "cat")]), epochs=0).with_activity(ratings or None, trust)
    for each in trained, joined:
        assert sorted(listed(each, "new", explain=True)) == ["x", "y", "z"]
        assert listed(each, "new", items=["secret"]) == []
    assert "secret" in listed(joined.with_activity(trust=[("new", "bob")]), "new")


def test_someone_distrusted_is_never_a_neighbour():
    trust = [("ann", "cat", 1), ("cat", "bob", 1), ("bob", "ann", 1), ("bob", "dan", 1), ("dan", "eve", -1)]

    def neighbours(*more):
        data = trustjax.load_data(PRIVATE, [*trust, *more])
        groups = make_queries(Index(data, training.settings_for(data), None), data.profiles(np.array([0]))).neighbours
        found = np.hstack([group.users for name, group in groups.items() if name != "distrusted"])
        return set(data.users.names.take(found[found != UNKNOWN]).to_pylist())

    assert neighbours() == {"bob", "cat", "dan"}
    assert neighbours(("ann", "bob", -1)) == {"cat"}


def test_a_format_1_file_gives_the_lists_that_it_gave():
    """The saved lists are from the code that wrote the file."""
    saved = ROOT / "tests" / "saved"
    model, before = (
        trustjax.load(saved / "1-trustblend.trustjax"),
        json.loads((saved / "1-trustblend-lists.json").read_text()),
    )

    def agreement(model):
        """NDCG, with the old list's items graded by their place."""
        gains = {user: dict(zip(items.split(), range(10, 0, -1), strict=False)) for user, items in before.items()}
        found = sum(
            gains[row["user"]].get(row["item"], 0) / np.log2(row["rank"] + 1) for row in model.recommend().to_pylist()
        )
        return found / sum(gain / np.log2(12 - gain) for each in gains.values() for gain in each.values())

    assert agreement(model) > 0.97 > agreement(fit(model.data, epochs=0))
