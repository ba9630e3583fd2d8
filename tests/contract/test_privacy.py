"""An item with fewer than three users connects nobody, and a block holds both ways."""

import functools

import numpy as np
import pytest
from conftest import ROOT, links, listed, triples, write_rows

import trustjax
from trustjax.registry import config_class
from trustjax.serving.top import Shelf
from trustjax.trustblend.ranker.query import Query
from trustjax.trustblend.signals.trust import Trust
from trustjax.trustblend.signals.users_alike import UsersAlike

SECRETS = [f"secret{number}" for number in range(6)]


def fit(name, data, **options):
    return trustjax.fit(config_class(name)(trials=1), data, **options)


@pytest.fixture(scope="module")
def rows(small):
    return triples(small), links(small)


def with_secrets(rows, owners, **options):
    return trustjax.load_data([*rows[0], *((user, item, 5) for user in owners for item in SECRETS)], rows[1], **options)


@pytest.fixture(scope="module")
def model(rows):
    return functools.cache(lambda name: fit(name, with_secrets(rows, ["u1"])))


@pytest.mark.parametrize("timed", [False, True])
def test_who_has_a_rare_item_moves_nobody_elses_results(small, timed):
    names = [
        np.array(ids.names.to_pylist())[rows] for ids, rows in ((small.users, small.user), (small.items, small.item))
    ]
    catalogue = {"item": [*small.items.names.to_pylist(), *SECRETS]}
    catalogue["genre"] = [f"genre {at % 4}" for at in range(len(catalogue["item"]))]

    def results(*owners):
        added = len(owners) * len(SECRETS)
        log = {"user": [*names[0], *np.repeat(owners, len(SECRETS))], "item": [*names[1], *SECRETS * len(owners)]}
        if timed:
            log["time"] = [*small.time, *[np.median(small.time)] * added]
        model = fit("trustblend", trustjax.load_data(interactions=log, trust=links(small), item_attributes=catalogue))
        others = [f"u{number}" for number in range(10, 60)]
        return model.recommend(others, explain=True), model.follow(others), model.similar(), model.embeddings("items")

    for one, other in zip(results("u1", "u2"), results("u3", "u4"), strict=True):
        assert one.equals(other)


@pytest.mark.parametrize("name", ["trustblend", "ials", "spectral", "trustsvd"])
def test_similar_neither_starts_from_a_rare_item_nor_leads_to_one(name, model):
    found = model(name).similar(top=1000).to_pydict()
    assert found["item"] and not set(SECRETS) & {*found["item"], *found["similar"]}


@pytest.mark.parametrize("name", ["trustblend", "ials", "spectral", "ease", "trustsvd", "bpr", "item_cf", "user_cf"])
def test_taking_up_a_rare_item_tells_nothing_of_its_owner(name, model):
    prying = model(name).with_activity([("spy", SECRETS[0], 5)])
    plain = model(name).with_activity([("spy", "something new", 5)])
    for each in prying, prying.merged():
        found, expected = (listed(one, "spy", 30, items=[f"i{at}" for at in range(80)]) for one in (each, plain))
        assert found == expected
        if each.data.links is not None:
            assert each.follow("spy")["trustee"].equals(plain.follow("spy")["trustee"])


def test_following_someone_does_not_raise_their_secrets(model):
    follower = model("trustblend").with_activity(trust=[("spy", "u1")])
    assert not set(SECRETS) & set(listed(follower, "spy", 60))
    shelf = listed(follower, "spy", 1000, shelf="trustees")
    assert shelf and not set(SECRETS) & set(shelf)


def test_a_third_user_makes_an_item_connect(model):
    two = model("trustblend").with_activity([("u2", item, 5) for item in SECRETS]).merged()
    three = two.with_activity(interactions=[("u3", item) for item in SECRETS]).merged()
    assert not len(two.similar(SECRETS[0]))
    assert set(three.similar(SECRETS[0], 5)["similar"].to_pylist()) == set(SECRETS[1:])


@pytest.mark.parametrize("name", ["1-trustblend", "2-trustblend", "2-spectral", "1-sotpsvd"])
def test_old_files_obey_too(name):
    old = trustjax.load(ROOT / "tests" / "saved" / f"{name}.trustjax")
    old = old.with_activity(interactions=[("u1", item) for item in SECRETS])
    assert len(old.similar("i3")) and not len(old.similar(SECRETS))


def test_public_activity_lifts_the_rule_and_the_messages_name_it(command):
    write_rows("log.csv", [(f"u{user}", f"i{user + step}") for user in range(9) for step in (0, 1)])
    assert "--public_activity" in command("train", "--interactions=log.csv", "--output=private").out
    refused = command("similar", "--model_file=private", "--item=i4")
    assert not refused.rows and "--public_activity" in refused.err
    assert command("train", "--interactions=log.csv", "--output=public", "--public_activity").code == 0
    assert {row["similar"] for row in command("similar", "--model_file=public", "--item=i4").rows} == {"i3", "i5"}


# Blocks

CLUB = [(user, item, 5 - (item == "x")) for user in ("bob", "cat", "dan") for item in "xy"] + [("ann", "x", 5)]


@pytest.mark.parametrize("block", [("ann", "bob"), ("bob", "ann")])
def test_a_block_holds_both_ways(block):
    def met(**more):
        data = trustjax.load_data(CLUB, [("ann", "bob"), ("ann", "cat"), ("cat", "bob"), ("bob", "cat")], **more)
        model = fit("trustblend", data)
        (row,) = model.recommend("ann", explain=True, shelf="trustees").to_pylist()
        suggested = {(row["user"], row["trustee"]) for row in model.follow().to_pylist()}
        return "bob" in row["because_trusts"], bool({("ann", "bob"), ("bob", "ann")} & suggested)

    assert met() == (True, True)
    assert met(distrust=[block]) == (False, False)


def test_someone_blocked_is_never_a_neighbour():
    def neighbours(*blocks):
        trust = [("ann", "cat", 1), ("cat", "bob", 1), ("bob", "ann", 1), *blocks]
        model = fit("trustblend", trustjax.load_data(CLUB, trust))
        ranker, names = model.fitted.ranker, model.users.names.to_pylist()
        query = Query(ranker.index, model.data.profiles(np.array([names.index("ann")])), Shelf(len(model.items)))
        alike, linked = (signal.read(query) for signal in ranker.signals if isinstance(signal, UsersAlike | Trust))
        return {names[row] for group in (alike, *linked.values()) for row in group.nodes[0] if row >= 0}

    assert neighbours() == {"bob", "cat", "dan"}
    assert neighbours(("ann", "bob", -1)) == neighbours(("bob", "ann", -1)) == {"cat", "dan"}


def test_an_undated_block_beats_a_dated_follow_until_new_activity_replaces_it():
    follows = {"truster": ["ann", "ann"], "trustee": ["bob", "cat"], "time": ["2024-01-05", "2024-03-01"]}
    model = fit("trustblend", trustjax.load_data(CLUB, follows, distrust=[("ann", "bob")]))
    assert links(model.data) == [("ann", "cat", 1)] and model.data.distrust.nnz == 1
    assert links(model.with_activity(trust=[("ann", "bob")]).data) == [("ann", "bob", 1), ("ann", "cat", 1)]
    withdrawn = model.with_activity(trust=[("ann", "bob", 0)]).data
    assert links(withdrawn) == [("ann", "cat", 1)] and not withdrawn.distrust.nnz
