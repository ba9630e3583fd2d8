"""What an event means: its kind, its order, its time, and doing it again."""

import functools

import numpy as np
import pytest
from conftest import fit_lists, is_clear_gain, listed, ndcg

import trustjax
from trustjax.registry import config_class

SIZES = {"users": 500, "items": 400, "ratings": 10_000, "links": 3000, "communities": 5, "tail": 0.6}


def planted(**options):
    return trustjax.synthetic_data(**SIZES, interactions=True, **options)


def log(rows):
    return dict(zip(("user", "item", "event"), zip(*rows, strict=True), strict=True))


# Kinds


@pytest.fixture(scope="module")
def shop():
    data = planted(kinds=True)
    held_out = data.select(data.liked & (np.random.default_rng(0).random(len(data)) < 0.2))
    return trustjax.given_split(data.without_times(), held_out)


@pytest.fixture(scope="module")
def model(shop):
    return functools.cache(lambda name: trustjax.fit(config_class(name)(task="lists", trials=1), shop.train))


def test_views_and_carts_help_to_predict_buys(shop, model):
    buys = shop.train.with_events(shop.train.per_event(shop.train.liked, False))
    assert is_clear_gain(ndcg(model("trustblend"), shop.test), ndcg(fit_lists(buys), shop.test))
    visit = model("trustblend").with_activity(
        interactions=log([("new", "i7", "view"), ("new", "i9", "view"), ("new", "i9", "cart")])
    )
    assert listed(visit, "new", 2) == ["i9", "i7"]


@pytest.mark.parametrize("name", ["trustblend", "ials", "popular"])
def test_a_skipped_item_is_in_no_more_lists_than_if_untouched(name, shop):
    base = trustjax.fit("popular", shop.train)
    item = listed(base, "someone new", 60)[-1]
    skipped = base.with_activity(interactions=log([(f"new{at}", item, "skip") for at in range(200)])).data

    def lists(data):
        fitted = trustjax.fit(config_class(name)(task="lists", trials=1), data)
        return fitted.recommend(base.users.names, 20)["item"].to_pylist().count(item)

    assert lists(skipped) <= 1.1 * lists(shop.train)


def test_a_dislike_takes_effect_on_a_model_that_never_saw_one(small):
    model = fit_lists(small, epochs=0)
    first = listed(model, "u1", 1)
    changed = model.with_activity(interactions=log([("u1", *first, "dislike")]))
    assert all(first[0] not in listed(each, "u1", 1000) for each in (changed, changed.merged()))


def test_a_reason_is_never_a_view_or_a_dislike(model):
    data = model("trustblend").data
    users, items = data.users.names.to_pylist(), data.items.names.to_pylist()
    liked = {
        (users[user], items[item]) for user, item in zip(data.user[data.liked], data.item[data.liked], strict=True)
    }
    rows = model("trustblend").recommend(users[:80], 20, explain=True).to_pylist()
    named = [(person, row["item"]) for row in rows for person in row["because_trusts"]]
    named += [(row["user"], item) for row in rows for item in row["because_rated"]]
    assert len(named) > 50 and set(named) <= liked


# Order and time


@pytest.fixture(scope="module")
def sequels():
    split = trustjax.time_split(planted(order=0.6))
    return split, fit_lists(split.train)


def test_order_helps(sequels):
    split, model = sequels
    assert is_clear_gain(ndcg(model, split.test), ndcg(fit_lists(split.train.without_times()), split.test))


def test_a_visit_is_read_in_the_order_given(sequels):
    def first(*items):
        return listed(sequels[1].with_activity(interactions=[("visitor", item) for item in items]), "visitor", 1)

    hits = [first(f"i{at + 101}", f"i{at}") == [f"i{at + 5}"] != first(f"i{at}", f"i{at + 101}") for at in range(30)]
    assert np.mean(hits) > 0.6


def test_strong_trends_beat_the_best_window_of_popularity():
    split = trustjax.time_split(planted(trends=1.0))
    windows = [
        split.train.with_events(split.train.events.time >= split.train.moment(1 - share)) for share in (0.02, 0.1, 0.3)
    ]
    seen = {
        "user": split.train.users.names.take(split.train.user),
        "item": split.train.items.names.take(split.train.item),
    }
    best = max(ndcg(trustjax.fit("popular", each), split.test, exclude=seen).mean() for each in windows)
    assert ndcg(fit_lists(split.train), split.test).mean() > best


def test_times_that_say_nothing_cost_nothing():
    split = trustjax.time_split(planted())
    assert not is_clear_gain(
        *(ndcg(fit_lists(data), split.test) for data in (split.train.without_times(), split.train))
    )


def test_a_stray_time_does_not_age_everything_else(sequels):
    _, model = sequels
    changed = model.with_activity(interactions={"user": ["u1"], "item": ["i1"], "time": ["2199-01-01"]}).merged()
    before, after = (np.array(each.recommend(model.users.names[2:], 1)["item"]) for each in (model, changed))
    assert np.mean(before == after) > 0.95


# Repeats


def test_repeats_are_learned_and_off_by_default():
    data = planted(repeats=2.0)
    cut = data.moment(0.8)
    train, test = data.before(cut), data.with_events(data.events.time >= cut)
    plain, again = fit_lists(train, epochs=0), fit_lists(train, repeats=True)
    own = set(train.items.names.take(train.item[train.user == 0]).to_pylist())
    user = train.users.names[0].as_py()
    assert not own & set(listed(plain, user, 1000)) and own & set(listed(again, user))
    assert is_clear_gain(ndcg(again, test), ndcg(fit_lists(train, repeats=True, epochs=0), test))


def test_without_times_it_says_that_repeats_cannot_be_learned(small):
    assert any("nothing to learn" in note for note in fit_lists(small.without_times(), repeats=True, epochs=0).notes)
