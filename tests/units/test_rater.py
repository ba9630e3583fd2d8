"""trustblend's rating model: its maths, what it may not see, and what it learns."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from conftest import RATINGS, links, rmse, triples, with_ratings

import trustjax
from trustjax.data.arrays import rows_of, unit_rows
from trustjax.data.clock import Clock
from trustjax.data.events import GOAL, Events, joined, take
from trustjax.data.ids import as_ids
from trustjax.data.splits import cut_at
from trustjax.studies.spam import Attack, attacked
from trustjax.training.run import Run
from trustjax.trustblend.network import Network
from trustjax.trustblend.rater import gaussians
from trustjax.trustblend.rater.activity import Activity
from trustjax.trustblend.rater.examples import Fitter
from trustjax.trustblend.rater.levels import Levels
from trustjax.trustblend.rater.posterior import expected_ratings
from trustjax.trustblend.rater.scorer import Rater
from trustjax.trustblend.rater.similarity import sums_by_attributes, sums_by_embedding
from trustjax.trustblend.rater.summaries import Summariser
from trustjax.trustblend.rater.training import learn_rater

PLANTED = {"users": 900, "items": 200, "ratings": 20_000, "links": 7000, "communities": 5, "tail": 0.5, "seed": 3}


def learn(data, run=None, **options):
    return learn_rater(data, run or Run(), **{"rank": 8, "sweeps": None, "folds": 10, "epochs": 8} | options)[0]


def predicted(rater, users, items, fresh=False):
    profiles = rater.describer.data.profiles(np.asarray(users, np.int32))._replace(fresh=fresh)
    return rater.predict(profiles, np.arange(len(users)), np.asarray(items))


def error(rater, train, test):
    return np.sqrt(np.mean((predicted(rater, *test.rows_in(train)).rating - test.rating) ** 2))


def examples_of(data, folds=4):
    return Fitter(data, Run(), rank=8, sweeps=8, folds=folds).examples(Run())


def with_a_third_cold(data):
    held_out = (data.user % 3 == 0) | (np.random.default_rng(0).random(len(data)) < 0.1)
    return data.select(~held_out).without_times(), data.select(held_out)


@pytest.fixture(scope="module")
def model(planted):
    return trustjax.fit("trustblend", planted.train, task="ratings")


@pytest.fixture(scope="module")
def fitted(small):
    """A rater without a network, and the activity that it was fitted to."""
    rater = learn(small.without_times(), folds=2, epochs=0)
    return rater, Activity.of_everyone(small, rater.levels)


# The maths


def unpacked(side, row):
    return side.covariance[row][gaussians.packing(side.mean.shape[1])].astype(np.float64)


@pytest.mark.parametrize("library", ["numpy", "jax"])
def test_a_variational_update_equals_dense_algebra(fitted, library):
    items, rng = fitted[0].describer.posterior.items, np.random.default_rng(0)
    ratings, rated = (
        rng.normal(size=(10, len(items.mean))),
        rng.random((10, len(items.mean))) < np.arange(10)[:, None] / 20,
    )
    prior, variance, noise = rng.normal(0, 0.2, (10, 9)), rng.uniform(0.05, 0.3, 9), rng.uniform(0.5, 2, 10)
    table = items.noise[:, None] * gaussians.second_moments(np, items.mean, items.covariance)
    sums = gaussians.Sums(
        rated @ table, rated * ratings @ table[:, -10:], rated * ratings**2 @ items.noise, rated.sum(1)
    )
    arguments = sums, prior, variance, 1.7, noise, 25.0
    if library == "jax":
        got = jax.jit(gaussians.update, static_argnums=0)(gaussians.Backend(jax.numpy, jax.lax.fori_loop), *arguments)
    else:
        got = gaussians.update(gaussians.NUMPY, *arguments)
    got = gaussians.Gaussians(*map(np.asarray, got))

    for user in range(10):
        gram, pull, squares = np.zeros((9, 9)), np.zeros(9), 0
        for item in np.flatnonzero(rated[user]):
            x, y, spread = (
                np.append(items.mean[item, :-1], 1),
                ratings[user, item] - items.mean[item, -1],
                unpacked(items, item),
            )
            gram += items.noise[item] * (np.outer(x, x) + np.pad(spread[:-1, :-1], (0, 1)))
            pull += items.noise[item] * (x * y - np.append(spread[:-1, -1], 0))
            squares += items.noise[item] * (y**2 + spread[-1, -1])
        covariance = np.linalg.inv(np.diag(1 / variance) + 1.7 * noise[user] * gram)
        own_mean = 1.7 * noise[user] * covariance @ pull
        mean = own_mean + covariance @ (prior[user] / variance)
        squares += np.sum(gram * (covariance + np.outer(mean, mean))) - 2 * mean @ pull
        np.testing.assert_allclose(unpacked(got, user), covariance, atol=1e-5)
        np.testing.assert_allclose([got.mean[user], got.own_mean[user]], [mean, own_mean], atol=1e-4)
        np.testing.assert_allclose(got.certainty[user], 1 - np.diag(covariance) / variance, atol=1e-4)
        assert got.noise[user] == pytest.approx((25 + rated[user].sum()) / (25 + 1.7 * squares), rel=1e-3)


def test_a_row_with_a_million_ratings_gets_its_small_covariance():
    rng = np.random.default_rng(0)
    moments = gaussians.second_moments(np, rng.normal(0, 0.3, (1000, 9)), np.zeros((1000, 45))).mean(axis=0)
    sums = gaussians.Sums(*(np.float32([1e6 * each]) for each in (moments, 0.1 * moments[-10:], 1, 1)))
    arguments = sums, np.zeros((1, 9), np.float32), np.full(9, 0.1, np.float32), 1.0, np.ones(1, np.float32), 25.0
    inputs = [*range(8), 9]
    exact = np.linalg.inv(1e6 * moments[gaussians.packing(10)][np.ix_(inputs, inputs)] + 10 * np.eye(9))
    np.testing.assert_allclose(unpacked(gaussians.update(gaussians.NUMPY, *arguments), 0), exact, atol=1e-9)


def test_thousands_of_identical_accounts_do_not_break_the_fit(small):
    data = attacked(small.without_times(), Attack(5000))
    assert 1 < predicted(learn(data, folds=2, epochs=0), [0], [0]).rating[0] < 5


def test_a_ratings_moments_equal_those_of_draws(fitted):
    factors, rng, row = fitted[0].describer.posterior, np.random.default_rng(0), np.array([3])
    p, q = (
        rng.multivariate_normal(side.mean[3], unpacked(side, 3), 200_000) for side in (factors.users, factors.items)
    )
    drawn = (p[:, :-1] * q[:, :-1]).sum(axis=1) + p[:, -1] + q[:, -1]
    mean = expected_ratings(factors.users.mean, factors.items.mean, row, row)
    variance, _ = factors.variances(factors.users, row, row, mean)
    np.testing.assert_allclose([*mean, *variance], [drawn.mean(), drawn.var()], atol=5e-3)


def test_a_user_without_ratings_gets_what_solving_for_them_gives(model):
    factors, idle = model.fitted.rater.describer.posterior, np.append(model.data.user_counts == 0, True)
    solved = factors.solve_users(Activity.of_everyone(model.data, model.fitted.rater.levels))
    assert factors.users.mean[idle].std(axis=0).max() > 0.05
    for name, table in vars(factors.users).items():  # solving in float32 misses a certainty of 0 by about 4e-5
        np.testing.assert_allclose(table[idle], getattr(solved, name)[idle], atol=2e-4, err_msg=name)


def test_first_logits_have_the_asked_mean():
    levels = dataclasses.replace(Levels.of(np.array([1, 2, 3, 4, 5, 5, 5, 5.0])), centre=3, spread=1)
    means = np.linspace(-1.8, 1.8, 9)
    for variance in (0.1, 0.7, 3):
        shares = np.exp(levels.logits(means, np.full(9, variance)))
        np.testing.assert_allclose(shares @ (levels.values - 3) / shares.sum(axis=1), means, atol=0.02)


def test_sums_by_similarity_equal_dense_products():
    rng = np.random.default_rng(0)
    dense, places = rng.normal(1, 1, (6, 2000)) * (rng.random((6, 2000)) < 0.05), unit_rows(rng.normal(size=(2000, 3)))
    dense[5] = rng.normal(1, 1, 2000)  # long enough to be sampled
    weights = np.maximum(places[:4] @ places.T, 0) ** 2
    rows, asked = np.indices((6, 4)).reshape(2, -1)
    got = sums_by_embedding(rows_of(sp.csr_array(dense)), rows, places, places[asked], 256).reshape(2, 6, 4)
    expected = np.array([(dense != 0) @ weights.T, dense @ weights.T])
    np.testing.assert_allclose(got[:, :5], expected[:, :5], atol=1e-3)
    np.testing.assert_allclose(got[:, 5], expected[:, 5], rtol=0.4)


def test_sums_by_attributes_equal_dense_products():
    data = trustjax.synthetic_data(users=30, items=40, ratings=300, links=30, catalogue=True)
    catalogue, values = data.item_attributes, data.matrix(data.rating)
    users, items = np.indices(data.shape).reshape(2, -1)
    got = sums_by_attributes(rows_of(values), users, catalogue, items, 256)
    for number, sums in enumerate(got):
        tokens = catalogue.tokens.toarray()[:, catalogue.attribute_of == number]
        expected = np.array([data.matrix().toarray(), values.toarray()]) @ tokens @ tokens.T
        np.testing.assert_allclose(sums.reshape(expected.shape), expected, atol=1e-3)


def test_features_equal_their_definitions(small):
    rater = learn(dataclasses.replace(small.without_times(), fewest_users=1), folds=2, epochs=0)
    describer, graph = rater.describer, small.graph.toarray()
    users, items = np.indices(small.shape).reshape(2, -1)
    features, _ = describer.describe(describer.everyone, users, items)
    got = {name: column.reshape(small.shape) for name, column in features.items()}
    rated, ratings = small.matrix().toarray(), small.matrix(rater.levels.standardise(small.rating)).toarray()
    residuals, counts = rated * (ratings - got["mean"]), rated.sum(axis=1, keepdims=True)
    fives = (small.matrix(small.rating).toarray() == 5).sum(axis=1, keepdims=True)
    expected = {
        "trustees_residual": graph @ residuals / (graph @ rated + 1),
        "trusters_log_weight": np.log1p(graph.T @ rated),
        "user_mean": ratings.sum(axis=1, keepdims=True) / (counts + 3),
        "user_use_of_level_4": np.log((fives / rater.levels.shares[4] + 3) / (counts + 3)),
        "user_items_bias": (rated * got["item_bias"]).sum(axis=1, keepdims=True) / np.maximum(counts, 1),
        "item_residual": residuals.sum(axis=0) / (rated.sum(axis=0) + 3),
        "item_raters_log_count": (rated * np.log1p(counts)).sum(axis=0) / rated.sum(axis=0),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(got[name], np.broadcast_to(values, small.shape), atol=1e-4, err_msg=name)


# What the examples may not see


@pytest.mark.parametrize("timed", [False, True])
def test_no_rating_enters_its_own_features(small, timed):
    data = small if timed else small.without_times()
    # Two ratings change places, so that the scale's mean and shares stay as they were.
    first = np.argmax(small.time)
    second = np.argmax(np.where(small.rating != small.rating[first], small.time, 0))
    if not timed:
        fold = np.random.default_rng(0).permutation(len(data)) % 4
        second = np.flatnonzero((fold == fold[first]) & (small.rating != small.rating[first]))[0]
    swapped = data.rating.copy()
    swapped[[first, second]] = swapped[[second, first]]
    before, after = examples_of(data), examples_of(with_ratings(data, swapped))
    rows = np.flatnonzero((before.targets.shares != after.targets.shares).any(axis=1))
    assert len(rows) >= 2
    np.testing.assert_allclose(before.logits[rows], after.logits[rows], atol=1e-6)
    for name, column in before.features.items():
        np.testing.assert_allclose(column[rows], after.features[name][rows], atol=1e-6, err_msg=name)
    # Other folds learn from them, but nothing precedes a cut-off that is as new as they are.
    assert (np.abs(before.logits - after.logits).max() > 1e-3) != timed


def test_examples_come_after_their_cut_off_and_know_only_the_links_before_it(small):
    when = np.where(small.links.truster % 2, small.time.max(), small.time.min())
    examples = examples_of(dataclasses.replace(small, links=dataclasses.replace(small.links, time=when)))
    times = small.matrix(small.time).toarray()[examples.targets.user, examples.targets.item]
    assert times.min() >= small.moment(0.25) > small.time.min()
    trustees, late = examples.features["trustees_log_weight"], examples.targets.user % 2 == 1
    assert not trustees[late].any()
    assert trustees[~late].mean() > 0.1


def test_given_validation_ratings_are_scored_and_never_learned(small):
    train, test, _ = trustjax.random_split(small)
    options = {"rank": 8, "sweeps": None, "folds": 4, "epochs": 4}
    rater, scores = learn_rater(train, Run(validation=test), **options)
    assert scores["rmse"] == pytest.approx(error(rater, train, test))
    other, _ = learn_rater(train, Run(validation=with_ratings(test, 6 - test.rating)), **options)
    np.testing.assert_array_equal(rater.describer.posterior.users.mean, other.describer.posterior.users.mean)


# What it learns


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
    data = dataclasses.replace(with_ratings(small, ratings[kind]), declared_scale=None, links=None)
    train, test, _ = trustjax.random_split(data, 0.3)
    assert error(learn(train), train, test) < 1.02 * rmse(trustjax.fit("bias", train), test)


def test_six_ratings_without_trust():
    data = trustjax.load_data(RATINGS)
    ratings = predicted(learn(data), [0, 0, -1], [0, 1, -1]).rating
    assert 5 > ratings[0] > ratings[1] > 1
    assert ratings[2] == pytest.approx(data.rating.mean(), abs=0.5)


def test_the_network_learns_a_habit_that_the_factors_miss(planted):
    """Half of the users give only ones and fives."""
    train, test = (
        with_ratings(part, np.where(part.user % 2, np.where(part.rating > 3, 5, 1), part.rating)).without_times()
        for part in (planted.train, planted.test)
    )
    rater, asked = learn(train), test.select((test.user % 2 == 1) & (test.user % 3 > 0))
    with_network, without = (
        predicted(each, asked.user, asked.item).distribution.probabilities[:, 1:-1].sum(axis=1).mean()
        for each in (rater, Rater(rater.describer, Network.zero(5)))
    )
    assert with_network < 0.1 < 0.3 < without


def test_trust_tells_the_ratings_of_users_who_have_none(model, planted):
    cold, train = planted.test.select(planted.test.user % 3 == 0), planted.train.without_times()
    shuffled = np.random.default_rng(0).permutation(len(train.users))
    rewired = train.with_trust(train.graph[shuffled][:, shuffled])
    assert rmse(model, cold) < error(learn(rewired), rewired, cold) - 0.1


def test_distrust_alone_tells_them_too():
    train, test = with_a_third_cold(trustjax.synthetic_data(**PLANTED, enemies=7000))
    train, cold = (
        dataclasses.replace(train, links=take(train.links, train.links.weight < 0)),
        test.select(test.user % 3 == 0),
    )
    rater, without_links = learn(train), dataclasses.replace(train, links=None)
    ignorant = rater.updated(without_links, np.arange(len(train.users)))
    assert error(rater, train, cold) < error(ignorant, without_links, cold) - 0.1


def test_interactions_without_ratings_tell_them_too(planted):
    train, cold = planted.train.without_times().with_trust(None), planted.test.select(planted.test.user % 3 == 0)
    # Every user also took up, without rating them, ten items of their own community.
    user_groups, item_groups = (
        [int(name[1:]) % 5 for name in ids.names.to_pylist()] for ids in (train.users, train.items)
    )
    chances = np.equal.outer(user_groups, item_groups) * np.random.default_rng(0).random(train.shape)
    both = dataclasses.replace(train, events=joined(train.events, Events.of(*np.nonzero(chances > 0.75), GOAL)))
    assert error(learn(both), both, cold) < error(learn(train), train, cold) - 0.1


# Attributes


def test_an_items_attributes_tell_its_ratings_before_it_has_any():
    rng = np.random.default_rng(0)
    genre, taste = rng.integers(4, size=400), rng.normal(0, 0.6, (300, 4))
    user, item = np.nonzero(rng.random((300, 400)) < 0.1)
    rating = (
        3 + np.array([-0.9, -0.3, 0.3, 0.9])[genre[item]] + taste[user, genre[item]] + rng.normal(0, 0.3, len(user))
    )
    rows, new = {"user": user, "item": item, "rating": rating.round().clip(1, 5)}, item >= 340
    train, test = ({name: column[part] for name, column in rows.items()} for part in (~new, new))
    catalogue = {"item": np.arange(400), "genre": np.array(["jazz", "folk", "rock", "soul"])[genre]}
    model = trustjax.fit("trustblend", trustjax.load_data(train, item_attributes=catalogue), task="ratings")
    errors = model.predict(test["user"], test["item"]) - test["rating"]
    genre_means = np.bincount(genre[test["item"]], test["rating"]) / np.bincount(genre[test["item"]])
    assert np.sqrt(np.mean(errors**2)) < np.std(test["rating"] - genre_means[genre[test["item"]]]) - 0.1


def test_a_users_attributes_tell_their_ratings_before_they_have_any():
    data = trustjax.synthetic_data(**PLANTED, catalogue=True).with_trust(None)
    train, test = with_a_third_cold(dataclasses.replace(data, item_attributes=None))
    cold, plain = test.select(test.user % 3 == 0), dataclasses.replace(train, user_attributes=None)
    assert error(learn(train), train, cold) < error(learn(plain), plain, cold) - 0.03


# Time


def test_decayed_means_by_hand():
    data = trustjax.load_data(RATINGS)
    data = dataclasses.replace(data, events=dataclasses.replace(data.events, time=np.array([1, 8, 3, 3, 5, 9.0])))
    levels, clock = Levels.of(data.rating), Clock(np.array([2, 4, 6, 8.0]))
    everyone, summariser = Activity.of_everyone(data, levels), Summariser(levels, True, 3, 1, recent=0.5, latest=0.25)
    got = summariser.of_ratings(everyone, everyone.row, np.array([1, 2, 3, 4, 5, 6.0]), np.zeros(4), clock)
    np.testing.assert_allclose(got["recent_residual"][[0, 2, 3]], [2.25 / 2.25, 8.5 / 2.5, 0])
    np.testing.assert_allclose(got["latest_residual"][1], 7 / 3)


def test_times_help_when_ratings_drift():
    data = trustjax.synthetic_data(**PLANTED, drift=1.0)
    train, test, _ = cut_at(data, data.moment(0.6), data.moment(0.75))
    assert error(learn(train), train, test) < error(learn(train.without_times()), train, test) - 0.05


def test_times_that_say_nothing_do_no_harm_and_their_unit_is_irrelevant(planted):
    (train, test, _), rater = planted, learn(planted.train)
    assert "user_recent_residual" in rater.network.names
    assert error(rater, train, test) < error(learn(train.without_times()), train, test) + 0.005
    in_weeks = dataclasses.replace(
        train, events=dataclasses.replace(train.events, time=train.events.time / 604_800 - 9)
    )
    assert error(learn(in_weeks), in_weeks, test) == error(rater, train, test)


# New activity


def test_solving_a_known_user_again_gives_what_training_gave(fitted, small):
    rater, rows = fitted[0], np.array([5, -1, 17, 2], np.int32)
    positions, items = np.indices((4, len(small.items))).reshape(2, -1)
    again = predicted(rater, rows[positions], items, fresh=True).rating
    np.testing.assert_allclose(again, predicted(rater, rows[positions], items).rating, atol=0.05)


def test_new_users_score_as_if_retrained(model, planted, tmp_path):
    late = set(planted.train.users.names.to_pylist()[::10])
    rows, trust = triples(planted.train), links(planted.train)
    known = trustjax.load_data(
        [row for row in rows if row[0] not in late], [link for link in trust if not late & set(link)]
    )
    early = trustjax.fit("trustblend", known, task="ratings")
    early.save(tmp_path / "before")
    joined = early.with_activity([row for row in rows if row[0] in late], [link for link in trust if late & set(link)])
    theirs = trustjax.load_test([row for row in triples(planted.test) if row[0] in late])
    assert rmse(joined, theirs) < rmse(model, theirs) + 0.02 < rmse(early, theirs) - 0.1
    joined.save(tmp_path / "joined")
    assert rmse(trustjax.load(tmp_path / "joined"), theirs) < rmse(model, theirs) + 0.02
    early.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_new_activity_replaces_old_and_leaves_others_alone(model):
    assert model.with_activity([("u1", "i7", 1)]).predict("u1", "i7") < model.predict("u1", "i7")
    joined = model.with_activity([("u1", "i7", 1), ("u1", "brand new", 5), ("newcomer", "i3", None)])
    assert joined.predict("u2", ["i1", "unknown"]) == pytest.approx(model.predict("u2", ["i1", "unknown"]), abs=0.02)
    with pytest.raises(trustjax.InputError, match="outside the scale"):
        model.with_activity([("u1", "i7", 10)])


def test_a_new_items_ratings_count(model):
    joined = model.with_activity([(f"u{user}", *each) for user in range(1, 21) for each in (("good", 5), ("bad", 1))])
    good, unknown, bad = joined.predict("u31", ["good", "unknown", "bad"])
    assert good - 0.7 > unknown > bad + 0.7


def test_profiles_and_merging_agree_and_new_ratings_are_the_newest(model):
    joined = model.with_activity([("u1", f"i{item}", 1) for item in range(8)])
    items = [f"i{item}" for item in range(8, 40)]
    merged = joined.with_activity([("someone", "a new item", 3)])
    assert np.mean(joined.predict("u1", items)) < np.mean(model.predict("u1", items)) - 0.1
    assert merged.predict("u1", items) == pytest.approx(joined.predict("u1", items), abs=0.1)
    assert merged.data.clock.age(merged.data.time[merged.data.user == merged.users.find(as_ids("u1"))]).min() < 0.001


def test_withdrawing_the_last_link_is_like_never_having_one(fitted, small):
    rater, data = (
        fitted[0],
        dataclasses.replace(
            small, links=joined(small.links, dataclasses.replace(small.links, weight=0 * small.links.weight))
        ),
    )
    assert not data.graph.nnz
    everyone, without = np.arange(len(small.users)), small.with_trust(None)
    withdrawn, never = (
        predicted(rater.updated(each, everyone), small.user, small.item).rating for each in (data, without)
    )
    np.testing.assert_array_equal(withdrawn, never)
    assert np.abs(withdrawn - predicted(rater, small.user, small.item).rating).max() > 0.05


def test_a_forgotten_user_leaves_every_table(model, tmp_path):
    model.forget(["u1"]).save(tmp_path / "model")
    left, users = trustjax.load(tmp_path / "model"), model.fitted.rater.describer.posterior.users
    row = model.data.users.names.to_pylist().index("u1")
    assert left.predict("u1", "i3") == pytest.approx(left.predict("nobody", "i3"))
    assert left.predict("u2", "i3") == pytest.approx(model.predict("u2", "i3"), abs=0.05)
    assert users.mean[row].tobytes() not in (tmp_path / "model").read_bytes()
