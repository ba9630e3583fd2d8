"""New activity, similar items, embeddings and threads."""

import concurrent.futures
import functools

import numpy as np
import pytest
from conftest import RATINGS, links, rmse, triples

import trustjax
from trustjax.data.ids import as_ids
from trustjax.registry import config_class
from trustjax.serving import fitted

COMMUNITIES = 5


def fit(name, data):
    return trustjax.fit(config_class(name)(trials=2), data)


@pytest.fixture(scope="module")
def split():
    data = trustjax.synthetic_data(users=1000, items=200, ratings=25_000, links=8000, communities=COMMUNITIES, tail=0.5)
    return trustjax.random_split(data)


@pytest.fixture(scope="module")
def model(split):
    return functools.cache(lambda name: fit(name, split.train))


@pytest.mark.parametrize("name", ["bias", "trustsvd", "socialmf", "bpr"])
def test_added_users_score_as_if_retrained(name, model, split):
    late = set(split.train.users.names.to_pylist()[::5])
    rows, trust = triples(split.train), links(split.train)
    early = fit(
        name,
        trustjax.load_data(
            [row for row in rows if row[0] not in late], [link for link in trust if not late & set(link)]
        ),
    )
    new_links = [link for link in trust if late & set(link)] if early.data.trust is not None else None
    added = early.with_activity([row for row in rows if row[0] in late], new_links)
    theirs = trustjax.load_test([row for row in triples(split.test) if row[0] in late])
    if early.fitted.rater is not None:
        assert rmse(added, theirs) < rmse(model(name), theirs) + 0.015 < rmse(early, theirs)
        return

    def hits(model):
        lists = model.recommend(late, 10).to_pydict()
        return len({row[:2] for row in triples(theirs)}.intersection(zip(lists["user"], lists["item"], strict=True)))

    assert hits(added) > 0.92 * hits(model(name)) > hits(early)


@pytest.mark.parametrize("name", ["trustsvd", "trustblend"])
def test_no_request_merges_a_few_users_activity(name, model, monkeypatch):
    base = model(name)
    monkeypatch.setattr(fitted.Fitted, "merged", None)
    changed = base.with_activity([("zoe", "i1", 5)]).with_activity(trust=[("zoe", "u1")])
    assert "new activity of 2 users" in repr(changed)
    assert all(
        "zoe" in table["user"].to_pylist() for table in (changed.recommend(), changed.follow(), changed.embeddings())
    )
    assert "data" not in vars(changed)


def test_a_profile_beside_the_data_equals_the_merged_one(model):
    base = model("trustsvd")
    user, item, _ = next(row for row in triples(base.data) if row[0] == "u1")
    trustee = next(link for link in links(base.data) if link[0] == "u1")[1]
    changed = base.with_activity(
        [(user, item, None), (user, "i9", 1), ("zoe", "i2", 5)],
        [(user, trustee, 0), ("zoe", "u5", 1), ("zoe", "u6", -1)],
    )
    assert changed.recent is not None

    def dense(model, name):
        (profile,) = fitted.Users(model.fitted, model.recent, as_ids(name)).in_blocks(1, lambda _, profile: profile)
        own, graphs = profile.own, [getattr(profile.links, each) for each in ("trustees", "distrusted")]
        return [each.toarray()[0, : len(base.users)] for each in (own.matrix(own.rating), own.seen, *graphs)]

    for name in "zoe", "u5", user, trustee:
        np.testing.assert_equal(dense(changed, name), dense(changed.merged(), name))
    assert dense(changed, "zoe")[3].sum() == 1
    assert item not in changed.recommend(user, 500)["item"].to_pylist()


def test_an_empty_file_changes_nothing(model, tmp_path):
    (tmp_path / "empty.csv").write_text("")
    (tmp_path / "header.csv").write_text("truster,trustee\n")
    assert model("trustsvd").with_activity(tmp_path / "empty.csv", tmp_path / "header.csv") is model("trustsvd")


@pytest.mark.parametrize("name", ["trustsvd", "trustblend"])
@pytest.mark.parametrize("more", [[], [("ann", "new", 5)]], ids=["beside the data", "merged"])
def test_the_last_link_can_be_withdrawn(name, more):
    changed = fit(name, trustjax.load_data(RATINGS, [("ann", "bob")])).with_activity(more, [("ann", "bob", 0)])
    assert changed.recommend("ann")["item"].to_pylist() == ["z"]
    assert 1 <= changed.predict("ann", "z")[0] <= 5
    assert not changed.data.graph.nnz


def test_a_new_items_ratings_count(model):
    changed = model("trustsvd").with_activity(
        [(f"u{user}", item, rating) for user in range(20) for item, rating in (("hit", 5), ("flop", 1))]
    )
    table = changed.predict_table("u99", ["hit", "flop"]).to_pydict()
    assert table["prediction"][0] > table["prediction"][1] + 2
    assert not any(table["fallback"])


def test_times_survive_saving_and_new_activity(small, tmp_path):
    (user, item, _), later = triples(small)[0], small.newest + 100
    dated = {"user": ["zoe", user], "item": ["i1", item], "rating": [5, 2], "time": [later, small.newest - 1e9]}
    trustjax.fit("bias", small).with_activity(dated).with_activity([("yan", "i1", 1)]).save(tmp_path / "model")
    data = trustjax.load(tmp_path / "model").data
    np.testing.assert_allclose(data.time, [*small.time, later, later], rtol=0, atol=1e-3)
    assert triples(data)[0] == triples(small)[0]  # an older rating replaces no newer one


@pytest.mark.parametrize("name", ["bpr", "spectral", "trustblend"])
def test_similar_items_come_from_the_items_own_group(name, model):
    rows = model(name).similar(top=3).to_pylist()
    assert np.mean([int(row["item"][1:]) % COMMUNITIES == int(row["similar"][1:]) % COMMUNITIES for row in rows]) > 0.8
    assert all(row["item"] != row["similar"] for row in rows)
    with pytest.raises(trustjax.InputError, match="does not know"):
        model(name).similar("absent")
    with pytest.raises(trustjax.InputError, match="cannot say"):
        model("bias").similar("i1")


@pytest.mark.parametrize("name", ["trustsvd", "pmf", "bpr", "spectral"])
def test_embeddings_give_the_score(name, model):
    users, items = (
        {row[of[:-1]]: row["vector"] for row in model(name).embeddings(of).to_pylist()} for of in ("users", "items")
    )
    rows = model(name).recommend(["u1", "u2"], 30).to_pylist()
    dots = [np.dot(users[row["user"]], items[row["item"]]) for row in rows]
    np.testing.assert_allclose(
        dots if model(name).fitted.rater is None else np.clip(dots, 1, 5), [row["score"] for row in rows], atol=1e-4
    )


def test_an_item_that_only_a_forgotten_user_had_goes_too():
    model = trustjax.fit("popular", trustjax.load_data([*RATINGS, ("dan", "secret", 5)]))
    assert "secret" in model.recommend("ann")["item"].to_pylist()
    assert "secret" not in model.forget("dan").data.items
    with pytest.raises(trustjax.InputError, match="no data"):
        model.forget(["ann", "bob", "cat", "dan"])


@pytest.mark.parametrize("name", ["trustsvd", "trustblend"])
def test_threads_get_the_same_answers(name, model, tmp_path):
    model(name).save(tmp_path / "model")

    def serve(model, number):
        changed = model.with_activity([(f"u{number}", "i1", 5)])
        return [
            each.to_pylist()
            for each in (changed.recommend(f"u{number}"), model.recommend(f"u{number}"), model.similar("i2"))
        ]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        together = list(pool.map(functools.partial(serve, trustjax.load(tmp_path / "model")), range(24)))
    assert together == [serve(model(name), number) for number in range(24)]


def test_new_activity_in_periods_does_not_join_dated_data(small):
    with pytest.raises(trustjax.InputError, match="period numbers"):
        trustjax.fit("bias", small).with_activity({"user": ["zoe"], "item": ["i1"], "rating": [5], "time": [3]})
