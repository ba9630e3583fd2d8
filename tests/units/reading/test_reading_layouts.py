"""Headers, preambles, lists in cells and other layouts are read rightly, or named."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading_samples import (
    CLEAN,
    LINKS,
    NUMBERED,
    NUMBERED_LINKS,
    NUMBERED_TEXT,
    NUMBERED_TRUST,
    RATINGS,
    TAKEN,
    TRUST,
    counts,
    lines,
    links,
    triples,
)

from trustjax import InputError, ReadOptions, load_data
from trustjax.data.readers import USERS, read_ids, read_outside, read_pairs

FRAME = pd.DataFrame(RATINGS, columns=["user", "item", "rating"])
FRIENDS = [("ann", "bob", 1), ("ann", "cat", 1), ("bob", "cat", 1)]


@pytest.mark.parametrize(
    "header", ["node_1,node_2", "uid,fid", "u,v", "source_id:token,target_id:token", "wer,wen", "id1,id2", "A,B"]
)
@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_words_above_numeric_ids_are_a_header(saved, header, delimiter):
    path = saved((f"{header}\n" + lines("{},{}", NUMBERED_TRUST)).replace(",", delimiter))
    data = load_data(NUMBERED, path)
    assert (links(data), len(data.users)) == (NUMBERED_LINKS, 3)
    assert read_pairs(path)[0].to_pylist() == ["1", "2"]
    assert counts(load_data(interactions=path)) == NUMBERED_LINKS


@pytest.mark.parametrize(
    "text",
    [
        "item_id:token\tuser_id:token\trating:float\n" + lines("{1}\t{0}\t{2}"),
        "0,1,2\n" + CLEAN,
        ",0,1,2\n" + lines("{n},{},{},{}"),
        '"user" "item" "rating"\n' + lines('"{n}" "{}" "{}" {}'),
        "user,item,rating,\n" + CLEAN,
        "Movie ID User ID Rating\n" + lines("{1} {0} {2}"),
        "% item user rating\n" + lines("{1} {0} {2}"),
        "items,users,ratings\n" + lines("{1},{0},{2}"),
        lines(",{},{},{}"),
        "| user | item | rating |\n|:--|:---|---:|\n" + lines("| {} | {} | {} |"),
        "+--+---+\n| user | item | rating |\n+--+---+\n"
        + lines("| {} | {} | {} |")
        + "+---+\n6 rows in set (0.00 sec)\n",
        "Ratings from our shop, March 2024\nDo not share, copy, or sell\n" + CLEAN,
        "Bewertungen\n\nwer,was,wieviel\n" + CLEAN,
        "Who,What,Score\nuser,item,rating\n" + CLEAN,
        "3,3,6\nuser,item,rating\n" + CLEAN,
        "".join(f"Setting {at},{at}\n" for at in range(20)) + "user,item,rating\n" + CLEAN,
        "# a long licence\n" * 400 + CLEAN,
    ],
)
def test_more_headers_and_titles(saved, text):
    assert triples(load_data(saved(text))) == RATINGS


def test_a_first_row_like_the_others_is_data(saved):
    named = [("user1", "user2"), ("user2", "user3")]
    assert len(links(load_data([("user1", "x", 1), ("user2", "x", 2)], saved(lines("{},{}", named))))) == 2
    assert links(load_data(RATINGS, saved("node_1,node_2\n" + lines("{},{}", TRUST)))) == LINKS
    assert len(links(load_data(NUMBERED, saved("admin,1\n1,2\n2,3\n3,1\n")))) == 4
    assert read_pairs(saved("ann,x\n1,2\n3,4\n"), known={"ann"})[0].to_pylist() == ["ann", "1", "3"]
    assert read_ids(saved("ann\nclient\nbob\n"), USERS, ReadOptions(), ()).to_pylist() == ["ann", "client", "bob"]
    with pytest.raises(InputError, match="line 1: 'five' is no rating"):
        load_data(saved("dan,x,five\n" + CLEAN))
    with pytest.raises(InputError, match="line 2: this is a header, but line 1 is data"):
        load_data(RATINGS, saved("ann,bob\nsource,target\nbob,cat\n"))


@pytest.mark.parametrize("text", ["%x,2\n2,3\n3,1\n", "%x 2\n2 3\n3 %x\n"])
def test_an_id_that_starts_like_konects_preamble_is_data(saved, text):
    assert ("%x", "2", 1) in links(load_data(NUMBERED, saved(text)))


PREAMBLES = [
    "% asym posweighted\n",
    "% asym posweighted\n% 2 3 3\n",
    "%asym posweighted\n%2 3 3\n",
    "% sym\n% 2 3\n",
    "# 3 2\n",
    "# user trust network\n",
    "Trust network data\n",
    "User trust network\n",
    "Exported in 2024\n",
    "Who trusts whom in our shop, as of 2024.\nEach line is a link from a user to a friend\nPlease cite us\n",
    "2\n",
    "3 3 2 0\n",
]


@pytest.mark.parametrize("preamble", PREAMBLES)
@pytest.mark.parametrize("row", ["{} {} 1", "{}\t{}\t1", "{} {}", "{},{}", "{} {}\t1\t1700000000"])
def test_a_preamble_is_never_data(saved, preamble, row):
    path = saved(preamble + lines(row, NUMBERED_TRUST))
    try:
        data = load_data(NUMBERED, path)
    except InputError as error:
        assert preamble[0] not in "#%" and "skip_rows" in str(error)
        data = load_data(NUMBERED, path, ReadOptions(skip_rows=preamble.count("\n")))
    assert (links(data), len(data.users)) == (NUMBERED_LINKS, 3)


@pytest.mark.parametrize("preamble", PREAMBLES)
@pytest.mark.parametrize("header", ["user item rating\n", "item,user,rating\n"])
def test_anything_above_a_header_is_skipped(saved, preamble, header):
    rows = lines("{} {} {}" if " " in header else "{1},{0},{2}", NUMBERED)
    assert triples(load_data(saved(preamble + header + rows))) == NUMBERED_TEXT


@pytest.mark.parametrize(
    ("preamble", "rows"),
    [
        ("Ratings export\n", CLEAN),
        ("6\n", CLEAN),
        ("Ratings export,,\n", CLEAN),
        ("These are the ratings of our three users\n\n", lines("{} {} {}")),
    ],
)
def test_prose_above_data_without_a_header_names_the_lines_to_skip(saved, preamble, rows):
    path, count = saved(preamble + rows), preamble.count("\n")
    with pytest.raises(InputError, match=f"line 1: .*skip_rows={count}"):
        load_data(path)
    data = load_data(path, options=ReadOptions(skip_rows=count))
    assert triples(data) == RATINGS
    assert f"skipped {count} lines by" in data.notes[0]


def test_a_phrase_above_links_is_no_link(saved):
    with pytest.raises(InputError, match="skip_rows=1"):
        load_data(RATINGS, saved("Who trusts whom, March 2024\n" + lines("{},{}", TRUST)))


@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
def test_skip_rows_leaves_alone_another_file_that_starts_with_data(saved, header):
    ratings, trust = saved(header + CLEAN, "ratings"), saved("Our links\nas of today\n" + lines("{},{}", TRUST))
    for skip_rows in (2, "trust=2", {"trust": 2}):
        data = load_data(ratings, trust, ReadOptions(skip_rows=skip_rows))
        assert (triples(data), links(data)) == (RATINGS, LINKS)
    assert len(load_data(saved(CLEAN), options=ReadOptions(skip_rows=2))) == 4
    counted = saved("3 3 6\n" + lines("{} {} {}", NUMBERED))
    assert triples(load_data(counted, saved("1 2\n2 3\n", "trust"), ReadOptions(skip_rows=1))) == NUMBERED_TEXT
    for wrong in (-1, "two", {"friends": 1}):
        with pytest.raises(InputError, match="skip_rows takes"):
            load_data(ratings, options=ReadOptions(skip_rows=wrong))


@pytest.mark.parametrize(
    "text", ["3 3 6\n" + lines("{} {} {}"), "3 30 6\n" + lines("{} {} {}", NUMBERED), "6,3,3\n" + CLEAN]
)
def test_a_line_of_counts_as_wide_as_the_data_is_named(saved, text):
    with pytest.raises(InputError, match="line 1: this looks like a line of counts"):
        load_data(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        'user_id,friends\nann,"bob, cat"\nbob,cat\ncat,\n',
        'user_id,friends\nann,"bob, cat"\nbob,cat\ncat,None\n',
        "user,friend_ids\nann,bob;cat\nbob,cat\n",
        "user,friends\nann,bob|cat\nbob,cat\n",
        "user,friends\nann,bob cat\nbob,cat\n",
        'user,followers\ncat,"ann,bob"\nbob,ann\n',
        'user,followers,friends\nann,,"bob,cat"\nbob,ann,cat\n',
        "ann,\"['bob','cat']\"\nbob,['cat']\ncat,[]\n",
        'ann\t["bob", "cat"]\nbob\t["cat"]\n',
        "ann,['bob' 'cat']\nbob,['cat']\n",
        "ann,\"[np.str_('bob'), np.str_('cat')]\"\nbob,[np.str_('cat')]\n",
        'source,target\nann,"{bob,cat}"\nbob,{cat}\n',
        '{"user": "ann", "friends": ["bob", "cat"]}\n{"user": "bob", "friends": ["cat"]}\n',
    ],
)
def test_several_ids_in_a_cell(saved, text):
    data = load_data(RATINGS, saved(text))
    assert (links(data), len(data.users)) == (FRIENDS, 3)


def test_list_columns():
    lists = {"user": ["ann", "bob", "cat"], "friend": [["bob", "cat"], ["cat"], None]}
    chunked = pa.concat_tables([pa.table(lists).slice(0, 1), pa.table(lists).slice(1)])
    for source in (lists, pd.DataFrame(lists), chunked, {"ann": {"bob", "cat"}, "bob": ["cat"]}.items()):
        assert links(load_data(RATINGS, source)) == FRIENDS
    grouped = FRAME.groupby("user").agg(list)
    assert triples(load_data(grouped)) == triples(load_data(pa.table(grouped.reset_index()))) == RATINGS
    with pytest.raises(InputError, match="lists in a row differ"):
        load_data([("ann", ["x", "y", "z"], [1, 2])])


def test_one_id_may_hold_commas_spaces_or_brackets(saved):
    for text, trustees in {
        'user,friend\nann,"Smith, Ann"\n': ["Smith, Ann"],
        "user,friends\nann,Ann Lee\n": ["Ann Lee"],
        "ann,[deleted]\n": ["[deleted]"],
        "ann,{3F2504E0-4F89}\n": ["{3F2504E0-4F89}"],
        """ann,"['Smith, Ann', ""O'Neil"", 7]"\n""": ["7", "O'Neil", "Smith, Ann"],
    }.items():
        assert [link[1] for link in links(load_data(RATINGS, saved(text)))] == trustees
    with pytest.raises(InputError, match="line 2: 'bob, cat' lists several ids"):
        load_data(RATINGS, saved('user,following\nann,"bob, cat"\nbob,cat\ncat,ann\n'))


@pytest.mark.parametrize(
    "text",
    [
        "ann x y\nbob x z\ncat y z\n",
        "ann,x,y,z\nbob,x\ncat,y,z\n",
        "1 10 11\n2 10 12\n3 11 12\n",
        "1 10 20 30 40\n2 10 30\n3 20 30 40\n",
        "1 10 20 30\n2 10 30 40\n",
        "user,item1,item2\n1,10,20\n2,10,30\n",
    ],
)
@pytest.mark.parametrize("role", ["ratings", "interactions", "trust"])
def test_a_line_for_each_user_is_named(saved, text, role):
    with pytest.raises(InputError, match="a line for each user"):
        load_data(**{"ratings": RATINGS, role: saved(text)})


def test_a_line_for_each_user_is_read_on_request(saved):
    options = ReadOptions(interactions_columns=[1, "2-"], trust_columns="1,2-")
    trust = saved("user,friends\nann,bob,cat\nbob,cat\ncat\n", "trust")
    data = load_data(None, trust, options, interactions=saved("ann x y\nbob x z\n\ncat y z\ndan\n"))
    assert (counts(data), links(data)) == (TAKEN, FRIENDS)


def test_a_grid_is_named(saved):
    grid = FRAME.pivot(index="user", columns="item", values="rating")
    numbered = pd.DataFrame(NUMBERED).pivot(index=0, columns=1, values=2).rename_axis(index="user")
    frames = [each.iloc[:, :width].fillna(gap) for each in (grid, numbered) for width in (2, 3) for gap in (np.nan, 0)]
    files = [saved(frame.to_csv(), f"{at}.csv") for at, frame in enumerate(frames)]
    bare = saved(grid.rename_axis(index=None).to_csv())
    for source in (*frames, *files, bare, grid.to_numpy(), grid.fillna(0).to_numpy(), grid.rename_axis(index=None)):
        for role in ("ratings", "interactions"):
            with pytest.raises(InputError, match="users × items grid"):
                load_data(**{role: source})
    for trust in (saved(",ann,bob\nann,0,1\nbob,0,0\n"), np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]])):
        with pytest.raises(InputError, match="grid"):
            load_data(RATINGS, trust)


def test_ids_in_an_index_and_other_python_layouts():
    nested = {user: {item: rating for name, item, rating in RATINGS if name == user} for user, _, _ in RATINGS}
    for source in (
        FRAME.set_index("user"),
        FRAME.set_index("user", drop=False),
        FRAME.set_index(["user", "item"]),
        FRAME.set_index(["user", "item"])["rating"],
        FRAME.set_index(["user", "item"])["rating"].rename_axis([None, None]).rename(None),
        FRAME.set_axis(list("abcdef")),
        FRAME.set_axis(range(6, 0, -1)),
        FRAME.iloc[:, ::-1].to_dict("records"),
        FRAME.to_dict(),
        FRAME.to_dict("series"),
        FRAME.iloc[:, ::-1].to_records(),
        FRAME.iloc[:, ::-1].itertuples(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        csv.reader(io.StringIO(FRAME.iloc[:, ::-1].to_csv(index=False))),
        nested,
    ):
        assert triples(load_data(source)) == RATINGS
    assert counts(load_data(interactions=FRAME.groupby(["user", "item"]).size())) == TAKEN
    assert links(load_data(RATINGS, [("truster", "trustee"), *TRUST])) == LINKS
    with pytest.raises(InputError, match="index"):
        load_data(FRAME.set_index("user").rename_axis(None))
    with pytest.raises(InputError, match="a list for each user"):
        load_data(RATINGS, {"ann": ["bob", "cat"], "bob": ["cat", "ann"]})
    with pytest.raises(InputError, match="must be a path"):
        load_data(RATINGS, ["ab", "bc"])


def test_other_programs_output(saved):
    lists = read_outside(saved("user,rank,item,score\nann,1,'=x,0.5\nann,2,y,0.4\n"))
    assert (lists.kind, lists.item.to_pylist(), lists.value.tolist()) == ("rank", ["=x", "y"], [1, 2])
    assert read_outside(saved("user,item,score\n" + CLEAN)).kind == "score"
    assert read_outside(saved(CLEAN)).kind == "prediction"
    folded = read_outside(saved("fold,user,item,rating,prediction\n" + lines("{n},{},{},9,{}")))
    assert (folded.fold.tolist(), folded.value.tolist()) == ([0, 1, 2, 3, 4, 5], [5, 3, 4, 2, 1, 4])


@pytest.mark.parametrize("text", ["1\t2,3,4\n2\t3,4\n3\t1\n", "1,2 3 4\n2,3 4\n3,1\n", "a\tx,y\nb\tx\nc\ty\n"])
def test_lists_without_a_plural_header_are_named(saved, text):
    with pytest.raises(InputError, match=r"line 1: .* lists several ids"):
        load_data(interactions=saved(text))
    assert len(load_data(interactions=saved(text), options=ReadOptions(interactions_columns=[1, 2]))) == 3


@pytest.mark.parametrize(
    "text",
    [
        "user,other\n" + lines("{},{}", TRUST),
        "user_id,followed_by\n" + lines("{1},{0}", TRUST),
        "receiver,sender\n" + lines("{1},{0}", TRUST),
        lines("{} {} {{}}", TRUST),
        "source,target,type\n" + lines("{},{},friend", TRUST),
    ],
)
def test_more_trust_files(saved, text):
    assert links(load_data(RATINGS, saved(text))) == LINKS


def test_a_review_title_is_not_the_item(saved):
    assert triples(load_data(saved("user_id,title,business_id,stars\n" + lines("{},Great,{},{}")))) == RATINGS


def test_a_first_row_with_spaces_is_no_prose(saved):
    assert len(load_data(interactions=saved("Ann Lee, The Matrix\nBob,Up\n"))) == 2


def test_ids_that_could_be_names_or_comments(saved):
    log = [("ann", "news"), ("player", "games"), ("player", "news"), ("ann", "games")]
    assert len(load_data(interactions=saved(lines("{},{}", log)))) == 4
    assert triples(load_data(saved("#1,10,5\n2,10,3\n3,10,3\n")))[0] == ("#1", "10", 5)


@pytest.mark.parametrize("text", ["user item\nauth0|1 x\nauth0|2 y\n", 'ann "Love, Rosie"\nbob "Hello, Dolly"\n'])
def test_spaces_part_ids_that_hold_other_delimiters(saved, text):
    assert counts(load_data(interactions=saved(text)))[0][:2] in (("auth0|1", "x"), ("ann", "Love, Rosie"))


def test_a_plural_header_splits_no_id_that_the_file_shows_to_be_whole(saved):
    trust = saved('user,friends\nann,"auth0|1, bob"\nauth0|1,"Smith, Ann"\n"Smith, Ann",ann\n')
    assert [link[1] for link in links(load_data(RATINGS, trust))] == ["ann", "auth0|1", "bob", "Smith, Ann"]
    for header in ("users,items", "user,series", "wer,was"):
        log = saved(f'{header}\n1,"Love, Rosie"\n2,Toy Story 2\n2,Up\n')
        assert load_data(interactions=log).items.names.to_pylist() == ["Love, Rosie", "Toy Story 2", "Up"]
    assert len(load_data(interactions=saved("user,items\n2,Toy Story 2\n"))) == 1


@pytest.mark.parametrize("row", ["{kind},{0},{1},2024-06-24", "{kind} {0} {1}", "{0},{kind},{1}"])
def test_a_log_that_starts_with_the_kind_of_event_is_named(saved, row):
    text = "".join(row.format(*pair, kind=("read", "star")[at % 2]) + "\n" for at, pair in enumerate(NUMBERED))
    with pytest.raises(InputError, match=r"kinds of event.*interactions_columns"):
        load_data(interactions=saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "user,item,started,finished\n1,10,2024-01-01,2024-01-02\n2,20,2024-01-01,2024-01-03\n",
        "user,item,depth\n1,10,3\n2,20,4\n",
        "user,item,time\n1,10,1700000000\n2,20,1700000000,9\n3,20,1700000000\n",
        "1,10,2024-01-01,2024-01-02\n2,20,2024-01-01,2024-01-03\n",
    ],
)
def test_a_line_for_each_user_is_not_offered_beside_named_ids_or_times(saved, text):
    with pytest.raises(InputError) as raised:
        load_data(interactions=saved(text))
    assert "1,2-" not in str(raised.value)
