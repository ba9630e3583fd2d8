"""The baseline `content`. The contract suite runs it too."""

import numpy as np
import pytest

import trustjax

ITEMS = {"item": list("abcdef"), "author": ["kim", "kim", "lee", "lee", "mo", "kim"], "era": ["old"] * 5 + ["new"]}


@pytest.fixture(scope="module")
def model():
    ratings = [("ann", "a", 5), ("ann", "c", 4), ("ann", "e", 1), ("bob", "e", 5), ("cat", "e", 3)]
    people = {"user": ["ann", "dan", "eve"], "author": ["mo", "lee", "lee"]}
    return trustjax.fit("content", trustjax.load_data(ratings, item_attributes=ITEMS, user_attributes=people))


def tf_idf():
    columns = [np.array(ITEMS[name])[:, None] == np.unique(ITEMS[name]) for name in ("author", "era")]
    table = np.hstack(columns)
    return dict(zip(ITEMS["item"], table * (1 + np.log(7 / (1 + table.sum(axis=0)))), strict=True))


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def scores(table, column):
    return {row[column]: row["score"] for row in table.to_pylist()}


def test_the_score_is_the_cosine_with_the_mean_of_the_liked_items(model):
    rows = tf_idf()
    expected = {item: cosine(rows["a"] + rows["c"], rows[item]) for item in "bdf"}
    assert scores(model.recommend("ann"), "item") == pytest.approx(expected, abs=1e-6)


def test_similar_items_share_attributes(model):
    rows = tf_idf()
    assert scores(model.similar("f"), "similar") == pytest.approx(
        {item: cosine(rows["f"], rows[item]) for item in "ab"}
    )


def test_a_newcomer_is_known_by_attributes_or_gets_the_popular(model):
    assert model.recommend("dan", 2)["item"].to_pylist() == ["c", "d"]
    assert model.recommend("nobody", 1)["item"].to_pylist() == ["e"]


def test_a_new_item_is_listed_at_once(model, tmp_path):
    model.with_activity(item_attributes={"item": ["g"], "author": ["mo"], "era": ["old"]}).save(tmp_path / "model")
    assert trustjax.load(tmp_path / "model").recommend("bob", 1)["item"].to_pylist() == ["g"]


def test_it_needs_a_catalogue(tiny):
    with pytest.raises(trustjax.InputError, match="item_attributes"):
        trustjax.fit("content", tiny)
