"""What each split holds out, and that nothing held out reaches training."""

import collections

import numpy as np
import pytest

import trustjax
from trustjax import InputError


def log(rows, names="user item event time", **more):
    columns = dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))
    return trustjax.load_data(interactions=columns, **more)


def events(data):
    """Rows of user, item, word and time."""
    found, words = data.events, ["rating", "blank", "goal", *data.kinds]
    times = [None] * len(found.user) if found.time is None else found.time.tolist()
    users, items = data.users.names.take(found.user).to_pylist(), data.items.names.take(found.item).to_pylist()
    return sorted(zip(users, items, [words[kind] for kind in found.kind], times, strict=True))


def undated(data):
    return [row[:3] for row in events(data)]


def random_log(seed, size=400):
    rng = np.random.default_rng(seed)
    words = rng.choice(["view", "cart", "buy", "skip"], size, p=[0.4, 0.1, 0.45, 0.05])
    return [(f"u{rng.integers(40)}", f"i{rng.integers(25)}", str(word), int(rng.integers(1, 30))) for word in words]


CATALOGUE = {"item": [f"i{item}" for item in range(32)], "genre": [f"genre {item % 3}" for item in range(32)]}
PEOPLE = {"user": [f"u{user}" for user in range(45)], "city": [f"city {user % 3}" for user in range(45)]}
DESCRIBED = {"item_attributes": CATALOGUE, "user_attributes": PEOPLE, "trust": [("u1", "u2"), ("u2", "u3")]}


def test_random_folds_test_each_goal_once_and_keep_only_the_views_that_led_to_it():
    data = log(random_log(0), **DESCRIBED)
    splits, rows = trustjax.k_folds(data, 4), events(data)
    bought = {(user, item) for user, item, word, _ in rows if word == "buy"}
    skips = collections.Counter(row[:2] for row in rows if row[2] == "skip")
    buys = collections.Counter(row[:2] for row in rows if row[2] == "buy")
    tested = [{row[:2] for row in events(split.test)} for split in splits]
    assert sorted(pair for pairs in tested for pair in pairs) == sorted(p for p in bought if buys[p] > skips[p])
    assert np.ptp([len(pairs) for pairs in tested]) <= 1
    for split, pairs in zip(splits, tested, strict=True):
        first = {pair: min(row[3] for row in rows if row[:3] == (*pair, "buy")) for pair in pairs}
        led_to_it = [row[:3] for row in rows if row[:2] in pairs and row[2] == "view" and row[3] <= first[row[:2]]]
        assert (
            [row for row in undated(split.train) if row[:2] in pairs and row[2] in ("view", "buy")] == led_to_it != []
        )
        assert split.train.item_attributes is data.item_attributes


@pytest.mark.parametrize(("kind", "column"), [("item", 1), ("user", 0)])
def test_whole_items_and_users_leave_no_event_and_are_each_tested_once(kind, column):
    data = log(random_log(1), **DESCRIBED)
    splits = getattr(trustjax, f"{kind}_splits")(data, 3)
    held = [{row[column] for row in events(split.test)} for split in splits]
    assert sum(map(len, held)) == len(set.union(*held)) >= len({row[column] for row in events(data)}) - 2
    for split, names in zip(splits, held, strict=True):
        train, _, cut = split
        assert undated(train) == [row for row in undated(data) if row[column] not in names]
        assert (cut, train.events.time, train.graph.nnz) == (None, None, 2)
        ids, attributes = getattr(train, f"{kind}s"), getattr(train, f"{kind}_attributes")
        assert all(name in ids for name in names)
        of = {name: attributes.tokens[[row]].indices.item() for row, name in enumerate(ids.names.to_pylist())}
        assert len({(int(name[1:]) % 3, token) for name, token in of.items()}) == 3
    one = getattr(trustjax, f"{kind}_split")
    assert len({row[column] for row in events(one(data).test)}) == round(sum(map(len, held)) / 5)
    assert events(one(data).test) != events(one(data, seed=1).test)


def test_no_held_out_item_wins_a_tie_by_its_id():
    data = log([(f"u{user}", f"i{item:03}", "buy", 1) for item in range(200) for user in range(2)])
    split = trustjax.item_split(data)
    held = sorted({row[1] for row in events(split.test)})
    assert trustjax.fit("popular", split.train).recommend("u0", 10)["item"].to_pylist() != held[:10]


@pytest.mark.parametrize("name", ["item_split", "user_split", "time_split", "last_split"])
def test_held_out_events_change_nothing_in_training(name):
    """The other side of each held-out event changes: to an id with only attributes, or to one that nobody has seen."""
    rows = [(user, item, "buy", time) for user, item, _, time in random_log(2)]
    first = getattr(trustjax, name)(log(rows, **DESCRIBED), repeats=True)
    held = set(events(first.test)) | set(events(first.recent or first.test))

    def changed(number, user, item, *rest):
        if name == "item_split":
            return (["u41", "a stranger"][number % 2], item, *rest)
        return (user, ["i27", "i31", "a novelty"][number % 3], *rest)

    other = [changed(number, *row) if row in held else row for number, row in enumerate(rows)]
    second = getattr(trustjax, name)(log(other[::-1], **DESCRIBED), repeats=True)
    assert events(second.test) != events(first.test)
    assert second.train.fingerprint == first.train.fingerprint


def test_a_split_by_time_trains_on_what_its_own_files_would_give():
    rows = [*random_log(3), ("u1", "i28", "buy", 29), ("u43", "i1", "buy", 29)]
    train, _, cut = trustjax.time_split(log(rows, **DESCRIBED))
    assert train.fingerprint == log([row for row in rows if row[3] < cut], **DESCRIBED).fingerprint
    assert "i28" in trustjax.fit("content", train).recommend("u1", 50)["item"].to_pylist()


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_last_split_agrees_with_a_plain_loop(seed, repeats):
    rows = [row for row in random_log(seed) if row[2] != "skip"]
    train, recent, test = [], [], []
    for user in {row[0] for row in rows}:
        own = [row for row in rows if row[0] == user]
        buys = [row for row in own if row[2] == "buy"]
        first = {item: min(row[3] for row in buys if row[1] == item) for _, item, _, _ in buys}
        moments = sorted({row[3] for row in buys} if repeats else set(first.values()))
        before, last = moments[-2:] if len(moments) > 2 else (99, 99)
        train += [row for row in own if row[3] < before]
        recent += [row for row in own if before <= row[3] < last]
        test += [row for row in own if row[3] == last and (repeats or first.get(row[1], last) >= last)]
    split = trustjax.last_split(log(rows), repeats=repeats)
    assert [events(side) for side in (split.train, split.recent, split.test)] == list(
        map(sorted, (train, recent, test))
    )
    assert len(tuple(split)) == 3


def test_the_last_split_keeps_ties_together_and_short_histories_in_training():
    histories = {"one": [1], "two": [1, 2], "basket": [5, 5, 5], "three": [1, 2, 3], "tied": [1, 2, 2, 3, 3]}
    rows = [(user, f"i{at}", time) for user, times in histories.items() for at, time in enumerate(times)]
    split = trustjax.last_split(log(rows, "user item time"))
    assert [row[:2] for row in events(split.test)] == [("three", "i2"), ("tied", "i3"), ("tied", "i4")]
    assert [row[:2] for row in events(split.recent)] == [("three", "i1"), ("tied", "i1"), ("tied", "i2")]
    assert "For 1 users, several events share" in repr(trustjax.evaluate("popular", split))
    with pytest.raises(InputError, match="three times"):
        trustjax.last_split(log(rows[:6], "user item time"))
    with pytest.raises(InputError, match="needs a time column"):
        trustjax.last_split(log([row[:2] for row in rows], "user item"))


def test_a_test_file_takes_only_its_goals_out_of_training():
    train = log([("a", "x", "view"), ("a", "x", "buy"), ("a", "y", "buy"), ("b", "x", "view")], "user item event")
    test = log([("a", "x", "buy"), ("a", "y", "view"), ("b", "x", "view")], "user item event")
    assert undated(trustjax.given_split(train, test).train) == [
        ("a", "x", "view"),
        ("a", "y", "buy"),
        ("b", "x", "view"),
    ]


def test_with_repeats_a_test_file_takes_out_only_its_own_events_and_ratings():
    rows = [("a", "x", "play", time) for time in (1, 2, 8, 9)] + [("b", "x", "play", 3)]
    split = trustjax.given_split(log(rows), log(rows[2:4]), repeats=True)
    assert events(split.train) == [*rows[:2], rows[4]]
    ratings = [("a", "x", 5), ("b", "x", 3), ("b", "y", 1)]
    split = trustjax.given_split(trustjax.load_data(ratings), trustjax.load_test(ratings[:1]), repeats=True)
    assert [row[0] for row in events(split.train)] == ["b", "b"]


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}('log.csv')" for name in ("k_folds", "random_split", "time_split", "last_split", "item_split")),
        *("k_folds(data, 2.5)", "k_folds(data, seed=-1)", "random_split(data, '0.2')", "time_splits(data, '2')"),
        *("time_split(data, 'half')", "user_splits(data, 1)", "user_split(data, 2)", "given_split(data, 'test.csv')"),
    ],
)
def test_a_wrong_argument_is_an_input_error(call, small):
    with pytest.raises(InputError):
        eval(f"trustjax.{call}", {"trustjax": trustjax, "data": small})
