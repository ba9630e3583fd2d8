"""Filters, named shelves, interests, diversity and caps, on any model."""

import collections
import functools

import numpy as np
import pytest
from conftest import links, listed, triples, write_rows

import trustjax
from trustjax.registry import config_class

ITEMS = 240
CATALOGUE = [
    {
        "item": f"i{at}",
        "city": None if at % 7 == 0 else ["New York", "Mesa", "=1+1", "a<b"][at % 4],
        "tags": [tag for tag, step in (("red", 2), ("old", 3)) if at % step == 0],
        "price": None if at % 11 == 0 else at / 4 + 0.5,
        "added": f"2024-{1 + at % 12:02}-15",
        "sale": at % 5 == 0,
        "author": f"author {at % 4 * 3 + at // 80}",
    }
    for at in range(ITEMS)
]
every_model = pytest.mark.parametrize("name", ["trustblend", "ials", "popular", "trustsvd"])


@pytest.fixture(scope="module")
def model():
    data = trustjax.synthetic_data(users=200, items=ITEMS - 20, ratings=4000, links=1200, communities=4)
    data = trustjax.load_data(triples(data), links(data), item_attributes=CATALOGUE)
    return functools.cache(lambda name: trustjax.fit(config_class(name)(trials=1), data))


def cells(items, column):
    return [CATALOGUE[int(item[1:])][column] for item in items]


@pytest.mark.parametrize(
    ("only", "holds"),
    [
        ("city=New York", lambda row: row["city"] == "New York"),
        ("city==1+1", lambda row: row["city"] == "=1+1"),
        ("city=a<b", lambda row: row["city"] == "a<b"),
        ("city!=Mesa", lambda row: row["city"] != "Mesa"),
        (
            ["city=Mesa", "city=New York", "tags=old"],
            lambda row: row["city"] in ("Mesa", "New York") and "old" in row["tags"],
        ),
        (["price>=3", "price<20"], lambda row: 3 <= (row["price"] or 0) < 20),
        ("price!=1", lambda row: row["price"] != 1),
        ("added>2024-10-15", lambda row: row["added"] > "2024-10-15"),
        ("sale=True", lambda row: row["sale"]),
        ({"sale": False, "city": ["Mesa"]}, lambda row: not row["sale"] and row["city"] == "Mesa"),
        ("city=__import__('os')", lambda row: False),
    ],
)
def test_a_filter_allows_exactly_the_items_that_meet_it(only, holds, model):
    expected = {row["item"] for row in CATALOGUE if holds(row)}
    assert set(listed(model("trustblend"), "someone new", ITEMS, only=only)) == expected
    assert set(model("ials").similar("i1", ITEMS, only=only)["similar"].to_pylist()) <= expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": "town=Mesa"}, "town"),
        ({"only": "city<Mesa"}, "category"),
        ({"only": "price<cheap"}, "number"),
        ({"only": "Mesa"}, "only"),
        ({"shelf": "again"}, "repeats"),
        ({"shelf": "old"}, "shelf"),
        ({"diversity": 2}, "diversity"),
        ({"at_most": "author=0"}, "at_most"),
    ],
)
def test_a_wrong_request_names_its_cause(options, message, model):
    with pytest.raises(trustjax.InputError, match=message) as error:
        model("ials").recommend("u1", **options)
    assert "--" not in str(error.value)


@every_model
@pytest.mark.parametrize(
    "options",
    [{"only": "tags=red"}, {"diversity": 0.5}, {"at_most": "author=8"}, {"interests": ["city=Mesa", "tags=old"]}],
    ids=str,
)
def test_pages_follow_on_and_a_short_list_begins_a_long_one(name, options, model):
    items = listed(model(name), "u1", 70, **options)
    assert len(set(items)) == 70 and listed(model(name), "u1", 7, **options) == items[:7]
    assert listed(model(name), "u1", 30, exclude=[("u1", item) for item in items[:40]], **options) == items[40:]


@every_model
def test_a_given_list_is_ranked_as_the_same_shelf(name, model):
    mesa = [row["item"] for row in CATALOGUE if row["city"] == "Mesa"]
    assert model(name).recommend(items=mesa[::-1]).equals(model(name).recommend(only="city=Mesa"))


@pytest.mark.parametrize("name", ["trustblend", "trustsvd"])
def test_the_shelf_of_trustees_names_them(name, model):
    data = model(name).data
    trustees = {trustee for truster, trustee, _ in links(data) if truster == "u1"}
    counts, liked = collections.Counter(item for _, item, _ in triples(data)), collections.defaultdict(set)
    for user, item, rating in triples(data):
        if user in trustees and rating >= 4 and counts[item] >= 3 and "red" in cells([item], "tags")[0]:
            liked[item].add(user)
    rows = model(name).recommend("u1", ITEMS, shelf="trustees", only="tags=red", explain=True).to_pylist()
    assert {row["item"] for row in rows} == liked.keys() - {item for user, item, _ in triples(data) if user == "u1"}
    assert rows and all(set() < set(row["because_trusts"]) <= liked[row["item"]] for row in rows)


@every_model
def test_the_new_shelf_holds_the_items_without_events(name, model):
    expected = {row["item"] for row in CATALOGUE} - {item for _, item, _ in triples(model(name).data)}
    assert set(listed(model(name), "u1", ITEMS, shelf="new")) == expected != set()


def test_with_times_the_new_shelf_holds_recent_items_and_again_the_users_own():
    log = [(f"u{at % 5}", "fresh" if at > 94 else f"i{at % 6 + at % 5}", at) for at in range(100)]
    data = trustjax.load_data(interactions=dict(zip(("user", "item", "time"), zip(*log, strict=True), strict=True)))
    model = trustjax.fit("popular", data, repeats=True)
    assert listed(model, "someone new", shelf="new") == ["fresh"]
    assert set(listed(model, "u1", 20, shelf="again")) == {item for user, item, _ in log if user == "u1"}


@every_model
def test_each_interest_is_in_a_newcomers_list(name, model):
    rows = model(name).recommend("visitor", 4, interests=["author=author 2", "author=author 11", "city=Nowhere"])
    assert set(cells(rows["item"].to_pylist(), "author")) == {"author 2", "author 11"}
    assert not any(rows["fallback"].to_pylist())


@every_model
def test_a_cap_keeps_the_first_of_each_value(name, model):
    plain, seen = listed(model(name), "u1", ITEMS), collections.Counter()
    expected = [
        item
        for item, city in zip(plain, cells(plain, "city"), strict=True)
        if not seen.update([city]) and (city is None or seen[city] <= 2)
    ]
    assert listed(model(name), "u1", 12, at_most="city=2") == expected[:12]


@pytest.mark.parametrize("name", ["trustblend", "ials"])
def test_diversity_brings_in_other_communities(name, model):
    def communities(diversity):
        lists = np.array(model(name).recommend(diversity=diversity)["item"].to_pylist()).reshape(-1, 10)
        return np.mean([len({int(item[1:]) % 4 for item in row}) for row in lists])

    assert model(name).recommend(diversity=0).equals(model(name).recommend())
    assert communities(0) < communities(0.4) < communities(0.9)


def test_the_commands_take_the_same_requests(model, command):
    model("trustblend").save("model")
    flags = "--only=tags=red", "--only=price<50", "--diversity=0.3", "--at_most=author=2", "--interests=city=New York"
    options = {"only": ["tags=red", "price<50"], "diversity": 0.3, "at_most": "author=2", "interests": "city=New York"}
    rows = command("recommend", "--model_file=model", "--user=u1", *flags).rows
    assert [row["item"] for row in rows] == listed(model("trustblend"), "u1", **options)
    assert command("recommend", "--model_file=model", "--only=city=Nowhere").rows == []
    write_rows("gone.csv", [("item",), ("i0",), ("i239",)])
    assert command("update", "--model_file=model", "--output=model", "--forget_items=gone.csv").code == 0
    assert len(command("embeddings", "--model_file=model", "--of=items").rows) == ITEMS - 2
