"""What the words in an event column mean."""

import numpy as np
import pandas as pd
import pytest
from reading_samples import RATINGS, TAKEN, lines, lines_in, rows_of

from trustjax import InputError, ReadOptions
from trustjax.data.readers import read_events


def log(*words, name="event"):
    return {"user": [f"u{at % 7}" for at in range(len(words))], "item": list(range(len(words))), name: list(words)}


def read(source, known=None, ratings=None, **options):
    return read_events(ratings, source, ReadOptions(**options), known=known)


def words(entries):
    names = list(entries.kinds)
    return [names[at] if at >= 0 else at for at in np.broadcast_to(entries.kind, len(entries.value))]


@pytest.mark.parametrize("name", ["event", "Event Type", "action", "behavior_type", "feedbackType", "type"])
def test_known_words_need_no_flag(saved, name):
    frame = pd.DataFrame(log("Buy", "view", "Add to cart", "add_to_cart", "skipped", "VIEW", name=name))
    meanings = {"add_to_cart": "interest", "buy": "goal", "skipped": "dislike", "view": "interest"}
    for source in (frame, frame.astype("category"), saved(frame.iloc[:, ::-1].to_csv(index=False))):
        entries = read(source)
        assert list(entries.kinds.items()) == list(meanings.items())
        assert words(entries) == ["buy", "view", "add_to_cart", "add_to_cart", "skipped", "view"]
        assert entries.notes[-1].startswith("kinds of event: add_to_cart = interest (2), view = interest (2), buy = ")


@pytest.mark.parametrize(
    ("meaning", "known"),
    [
        ("goal", "purchase Ordered transaction plays listening watched read liked favourite save"),
        ("interest", "pv page_view clicked cart addToCart view_item"),
        ("dislike", "skip hide disliked remove_from_cart returned refund thumbs-down"),
    ],
)
def test_the_words_that_are_known(meaning, known):
    assert set(read(log(*known.split()), known={}).kinds.values()) == {meaning}


def test_an_unknown_word_is_listed_with_the_flag_to_complete():
    with pytest.raises(InputError, match=r"'login' \(2\), 'buy' \(1\); complete .*event_kinds=login=\?,buy=goal"):
        read(log("buy", "login", "login"))
    assert read(log("zap", "zap")).kinds == {"zap": "goal"}
    assert read(log("zap", "zap")).kind == 0


@pytest.mark.parametrize(
    "given", ["Login=ignore, 2=interest,refund=goal", {"login": "ignore", 2: "interest", "refund": "goal"}]
)
def test_given_meanings_overrule_and_ignored_rows_need_no_item(saved, given):
    text = "user,item,event\nann,x,buy\nann,,login\nzoe,w,login\nbob,y,2\n"
    entries = read(saved(text), event_kinds=given)
    assert entries.kinds == {"2": "interest", "buy": "goal", "login": "ignore", "refund": "goal"}
    assert (words(entries), entries.first.dictionary.to_pylist()) == (["buy", "2"], ["ann", "bob"])
    assert "left out 2 rows of an ignored kind" in entries.notes and lines_in(entries.notes[:2]) == 5


def test_a_star_stands_for_all_other_values_and_pools_the_rare_ones():
    entries = read(log("buy", "view", "", "zap"), event_kinds="buy=goal,*=dislike")
    assert entries.kinds == {"*": "dislike", "buy": "goal", "view": "dislike", "zap": "dislike"}
    assert words(entries) == ["buy", "view", "*", "zap"]
    many = ["buy", "zap", "zap", *(f"w{at}" for at in range(40_000))]
    forward, backward = (read(log(*each), event_kinds="buy=goal,*=interest") for each in (many, many[::-1]))
    assert forward.kinds == backward.kinds and len(forward.kinds) == 32
    assert words(forward)[:3] == many[:3] and words(forward)[-1] == "*"
    with pytest.raises(InputError, match="and 39,990 more") as raised:
        read(log(*many))
    assert len(str(raised.value)) < 600


def test_interests_are_goals_only_where_there_is_hardly_any_other():
    views = ["view"] * 150
    assert read(log(*views, "buy", "skip")).kinds == {"buy": "goal", "skip": "dislike", "view": "goal"}
    assert "words for interest are goals too" in read(log(*views)).notes[-1]
    for entries in (
        read(log(*views, "buy", "buy")),
        read(log(*views), ratings=RATINGS),
        read(log(*views), event_kinds="view=interest"),
        read(log(*views), known={}),
    ):
        assert entries.kinds["view"] == "interest"


def test_what_training_settled_rules_new_rows():
    known = {"view": "goal", "zap": "dislike"}
    assert read(log("view", "zap", "cart"), known).kinds == {"cart": "interest", **known}
    assert read(log("zap", name="what"), known).kinds == {"zap": "dislike"}
    assert read(log("pow"), known, event_kinds="pow=goal,zap=dislike").kinds["pow"] == "goal"
    assert not len(read(log("cart"), known | {"*": "ignore"}).value)
    with pytest.raises(InputError, match="unknown, among 'pow'"):
        read(log("pow"), known)
    with pytest.raises(InputError, match="view=interest, but training settled on view=goal"):
        read(log("zap"), known, event_kinds="view=interest")


def test_rows_without_an_event_column_and_ratings_have_their_own_marks():
    assert (read(TAKEN).kind, read(None, ratings=RATINGS).kind, read(log("", None)).kind) == (-1, -2, -1)
    assert words(read(TAKEN[:1], ratings=RATINGS[:2])) == [-2, -2, -1]
    assert words(read(log("view", "buy"), ratings=RATINGS[:2])) == [-2, -2, "view", "buy"]
    for column in ("what", 1):  # a test file need not have the column that training had
        assert read(TAKEN, {"zap": "goal"}, event_column=column, event_kinds="zap=goal").kind == -1


def test_a_return_may_have_a_negative_quantity_and_a_view_none():
    source = log("buy", "return", "view", "skip", "buy") | {"quantity": [2, -3, 0, 0, 0]}
    assert read(source).count.tolist() == [2, 3, 1, 1]
    with pytest.raises(InputError, match="row 1: the count '-2' is negative"):
        read(source | {"quantity": [-2, -3, 0, 0, 0]})


def test_the_event_column_is_found_by_flag_or_by_its_words(saved):
    first = saved(lines("skip,{},{},2024-06-24"))
    for options in ({"event_column": 1}, {"interactions_columns": "2,3,,4"}):
        entries = read(first, **options)
        assert (rows_of(entries), entries.kinds) == (TAKEN, {"skip": "dislike"})
    assert read([("ann", "x", "skip")]).kinds == read(saved("ann,x,skip,2\n", "a")).kinds == {"skip": "dislike"}
    assert read(log(1, 4, name="step"), event_column="step", event_kinds="1=interest,4=goal").kind.tolist() == [0, 1]


def test_other_columns_are_no_event_column(saved):
    assert rows_of(read(saved("user,event\n" + lines("{},{}")))) == TAKEN
    for name, cells in {"event_id": ["e1", "e2"], "category": ["watches", "toys"], "type": ["tv", "film"]}.items():
        assert read(log(*cells, name=name)).kind == -1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (log("buy", ""), {}, "row 2: the kind of event is blank.*skip_bad_rows"),
        (log("buy"), {"event_kinds": "buy=good"}, "unknown meaning in .*event_kinds 'good'"),
        (log("buy"), {"event_kinds": "buy"}, "event_kinds takes NAME=VALUE"),
        (log("buy"), {"event_column": "what"}, "no column 'what'"),
        (TAKEN, {"event_kinds": "buy=goal"}, "name it with .*event_column"),
    ],
)
def test_faults_are_named(source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)
