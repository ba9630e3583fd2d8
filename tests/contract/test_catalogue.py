"""Attributes of items and users: what each kind of column adds, and new rows without retraining."""

import functools

import numpy as np
import pyarrow as pa
import pytest
from conftest import fit_lists, is_clear_gain, listed, ndcg, triples

import trustjax

GROUPS, ITEMS, USERS = 5, 300, 400
NEW = [f"i{at}" for at in range(ITEMS - 50, ITEMS)]
GROUP_OF = np.arange(ITEMS) % GROUPS
RNG = np.random.default_rng(0)
COLUMNS = {
    "category": [f"genre {group}" for group in GROUP_OF],
    "set": [[f"tag {group}", f"tag {RNG.integers(10, 20)}"] for group in GROUP_OF],
    "number": np.exp(3 * GROUP_OF + RNG.normal(size=ITEMS)),
    "date": [f"{1950 + 10 * group + RNG.integers(9)}-0{RNG.integers(1, 9)}-11" for group in GROUP_OF],
    "text": [f"the long story number {at} of the word{group} people" for at, group in enumerate(GROUP_OF)],
    "vector": (RNG.normal(size=(GROUPS, 8))[GROUP_OF] + RNG.normal(0, 0.3, (ITEMS, 8))).tolist(),
}


def catalogue(**columns):
    return pa.table({"item": [f"i{at}" for at in range(ITEMS)], **columns})


def own_share(model, users, **options):
    rows = model.recommend(users, 5, **options).to_pylist()
    return np.mean([int(row["user"][1:]) % GROUPS == int(row["item"][1:]) % GROUPS for row in rows])


@pytest.fixture(scope="module")
def log():
    """Four in five of a user's items are of their own group. No one has the newest items."""
    rng = np.random.default_rng(1)
    users = np.arange(USERS).repeat(12)
    groups = np.where(rng.random(len(users)) < 0.8, users, rng.integers(GROUPS, size=len(users))) % GROUPS
    items = groups + GROUPS * ((ITEMS - 50) // GROUPS * rng.random(len(users)) ** 2).astype(int)
    return [(f"u{user}", f"i{item}") for user, item in zip(users, items, strict=True)]


@pytest.fixture(scope="module")
def model(log):
    people = {
        "user": [f"u{at}" for at in range(USERS + 50)],
        "team": [f"team {at % GROUPS}" for at in range(USERS + 50)],
    }
    trust = [(f"u{at}", f"u{(at + GROUPS * step) % USERS}") for at in range(USERS) for step in (1, 2, 3)]

    @functools.cache
    def fit(kind, users=False):
        attributes = {"item_attributes": catalogue(trait=COLUMNS[kind]), "user_attributes": people if users else None}
        return fit_lists(trustjax.load_data(interactions=log, trust=trust, **attributes))

    return fit


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_of_column_finds_new_items(kind, model):
    assert model(kind).data.item_attributes.kinds == {"trait": kind}
    assert own_share(model(kind), [f"u{at}" for at in range(100)], items=NEW) > 0.75
    rows = model(kind).similar(NEW, 5).to_pylist()
    assert np.mean([int(row["item"][1:]) % GROUPS == int(row["similar"][1:]) % GROUPS for row in rows]) > 0.75


def test_a_newcomer_is_served_by_their_attributes(model):
    newcomers = [f"u{at}" for at in range(USERS, USERS + 50)]
    assert own_share(model("category", users=True), newcomers) > 0.75 > 0.4 > own_share(model("category"), newcomers)
    changed = model("category", users=True).with_activity(user_attributes={"user": ["u9001"], "team": ["team 1"]})
    assert own_share(changed, "u9001") > 0.75


def test_an_attribute_that_users_share_with_items_is_matched(log):
    people = {"user": [f"u{at}" for at in range(USERS + 50)], "genre": (COLUMNS["category"] * 2)[: USERS + 50]}
    data = trustjax.load_data(
        interactions=log, item_attributes=catalogue(genre=COLUMNS["category"]), user_attributes=people
    )
    assert own_share(fit_lists(data), people["user"][USERS:], items=NEW) > 0.75


def test_trustees_tastes_carry_to_new_items(model):
    joined = model("category").with_activity(trust=[("u9002", f"u{2 + GROUPS * at}") for at in range(4)])
    assert own_share(joined, "u9002", items=NEW) > 0.75


def test_a_new_row_is_in_lists_at_once_and_replaces_an_older_one(model, tmp_path):
    rows = {"item": ["fresh", "i251", "odd"], "trait": ["genre 3", "genre 3", "never seen"]}
    model("category").with_activity(item_attributes=rows).save(tmp_path / "model")
    changed = trustjax.load(tmp_path / "model")
    assert set(listed(changed, "u3", 2, items=["fresh", "i251", "odd", "i256", "i257"])) == {"fresh", "i251"}
    assert listed(changed, "u3", only="trait=never seen") == ["odd"]
    assert np.any(changed.embeddings("items").to_pylist()[ITEMS]["vector"])


def test_a_vector_of_another_length_is_refused(model):
    with pytest.raises(trustjax.InputError, match="8 numbers"):
        model("vector").with_activity(item_attributes={"item": ["fresh"], "trait": [[0.5, 1.5]]})


def test_a_users_own_rare_item_counts_and_can_be_a_reason(model):
    changed = model("category").with_activity(interactions=[("u9004", "i254"), ("u9004", "i259")]).merged()
    assert own_share(changed, "u9004", items=NEW) > 0.75
    reasons = changed.with_activity(interactions=[("u9009", "i254")]).recommend("u9009", 3, items=NEW, explain=True)
    assert ["i254"] in reasons["because_rated"].to_pylist()


def test_forgetting_drops_a_users_attributes_and_keeps_the_catalogue(model):
    whole = model("category", users=True)
    changed = whole.with_activity(interactions=[("u1", "i299")]).forget("u1")
    assert changed.data.user_attributes.listed.sum() == USERS + 49 and len(changed.items) == ITEMS
    assert changed.recommend("u1")["fallback"][0].as_py()
    without = whole.forget(items=["i0", "i299"])
    assert set(listed(without, "someone new", ITEMS)) == set(listed(whole, "someone new", ITEMS)) - {"i0", "i299"}


def test_attributes_help_on_sparse_data_and_noise_costs_little():
    sizes = {"users": 3000, "items": 3000, "ratings": 24_000, "links": 10, "communities": 16}
    data = trustjax.synthetic_data(**sizes, tail=0.5, interactions=True)
    split, rng = trustjax.random_split(data.without_times()), np.random.default_rng(0)
    rows, items = [row[:2] for row in triples(split.train)], data.items.names.to_pylist()
    genres = np.array([f"genre {int(item[1:]) % 16}" for item in items])
    plain, helped, noisy = (
        ndcg(fit_lists(trustjax.load_data(interactions=rows, item_attributes=each)), split.test)
        for each in (None, {"item": items, "genre": genres}, {"item": items, "genre": rng.permutation(genres)})
    )
    assert is_clear_gain(helped, plain) and not is_clear_gain(plain, noisy)
