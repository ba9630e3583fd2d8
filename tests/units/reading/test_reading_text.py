"""Files as users really save them give the clean result, or one clear message."""

import bz2
import datetime
import gzip
import io
import tarfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse as sp
from reading_samples import (
    CLEAN,
    LINKS,
    RATINGS,
    TRUST,
    lines,
    links,
    triples,
)

from trustjax import InputError, ReadOptions, load_data
from trustjax.data.readers import USERS, cells, packing, read_ids, read_pairs


@pytest.mark.parametrize(
    "text",
    [
        *(lines(delimiter.join(["{}"] * 3)) for delimiter in (",", "\t", "|", ";", "::", " ", "   ", ", ", " | ")),
        lines("{};{};{},0"),
        lines("  {}  {} {} "),
        lines('"{}","{}","{}"'),
        lines('"{}", "{}", {}'),
        lines('"{}"  "{}"  {}'),
        lines("{},{},{},"),
        "user,item,rating\n" + lines("{},{},{},"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        f"```csv\n{CLEAN}```\n",
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        "# made by hand\n# three, more, words\n" + CLEAN + "# the end\n",
        "# some three words\n" + lines("{} {} {}") + "# two words\n",
        "# item,user,rating\n" + lines("{1},{0},{2}"),
        "# user item rating\n" + lines("{} {} {}"),
        "user,item,rating\n" + CLEAN + "(6 rows)\n",
        " user | item | rating\n------+------+-------\n" + lines(" {} | {} | {}") + "(6 rows)\n\n",
        "Ratings export\n\nuserId,movieId,rating\n" + CLEAN,
        "Ratings, March 2024\nuserId,movieId,rating\n" + CLEAN,
        "Ratings export,,\n,,\nuser,item,rating\n" + CLEAN,
        "sep=;\nuser;item;rating\n" + lines("{};{};{}"),
        "STARS,ISBN,User ID\n" + lines("{2},{1},{0}"),
        "wer,was,wieviel\n" + CLEAN,
        ",user,book,rating\n" + lines("{n},{},{},{}"),
        "rating_id,user_name,user_id,title,movie_id,rating\n" + lines("{n},N{n},{0},T{n},{1},{2}"),
        "user,item,rating,review\n" + lines('{},{},{},"good,\nor ""bad"""'),
        "user,item,rating\n" + lines("{},{},{}", RATINGS[:3]) + "user,item,rating\n" + lines("{},{},{}", RATINGS[3:]),
        lines("{},{},{},170000000{n}"),
        lines("{},{},170000000{n},{}"),
        lines("2024-01-1{n} 10:00:00,{},{},{}"),
    ],
)
def test_text_variants_equal_the_clean_file(saved, text):
    assert triples(load_data(saved(text))) == RATINGS


def test_packed_files_and_parquet(saved, tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        tar.add(saved(CLEAN), "ratings.txt")
    pyarrow.parquet.write_table(
        pa.table(dict(zip(("user", "item", "stars"), zip(*RATINGS, strict=True), strict=True))), tmp_path / "r.pq"
    )
    packed = {
        "a.csv.gz": gzip.compress(CLEAN.encode()),
        "b.bz2": bz2.compress(CLEAN.encode()),
        "c.txt.bz2": archive.getvalue(),
    }
    for path in [tmp_path / "r.pq", *(saved(content, name) for name, content in packed.items())]:
        assert triples(load_data(path)) == RATINGS


def test_python_tables():
    frame = pd.DataFrame(RATINGS, columns=["user", "item", "rating"])
    for source in (
        frame,
        frame.iloc[:, ::-1],
        frame.astype({"user": "category"}),
        pd.DataFrame(RATINGS),
        frame.to_dict("list"),
    ):
        assert triples(load_data(source, pd.DataFrame(TRUST))) == RATINGS
    data = load_data(sp.csr_array([[5, 0], [2, 3.5]]), sp.csr_array([[False, True], [False, False]]))
    assert (triples(data), links(data)) == ([("0", "0", 5), ("1", "0", 2), ("1", "1", 3.5)], [("0", "1", 1)])


def test_one_and_one_point_zero_are_one_id():
    data = load_data([(1, "a", 1), (1.0, "b", 2), ("1", "c", 3)], np.array([[1.0, 1e15]]))
    assert data.users.names.to_pylist() == ["1", "1000000000000000"]


def test_ids_are_text_as_written(saved):
    rows = [
        ("#tag", "NA", 1),
        ("007", "1e3", 2),
        ("7", "1.0", 3),
        ("auth0|1", "a b", 4),
        ("user", "item", 5),
        ("李", "é", 1),
    ]
    assert triples(load_data(saved(lines("{},{},{}", rows)))) == rows


@pytest.mark.parametrize(
    "text",
    [
        lines("{} {}", TRUST),
        lines(" {} {} 1", TRUST),
        lines("{},{},5", TRUST),
        lines("{},{},1700000000", TRUST),
        "id,followee_id,follower_id,created_at\n" + lines("{n},{1},{0},2024-01-0{n}".replace("0{n}", "1{n}"), TRUST),
        "to,from\n" + lines("{1},{0}", TRUST),
        "user_id,follower_id\n" + lines("{1},{0}", TRUST),
        "user_id,trusted_user_id,note\n" + lines("{},{},hi", TRUST),
        "user1,user2\n" + lines("{},{}", TRUST),
        "Who trusts whom, 2024\nsource,target\n" + lines("{},{}", TRUST),
        "# Directed graph\n# FromNodeId\tToNodeId\n" + lines("{}\t{}", TRUST),
        "# links\n" + lines("{} {}", TRUST),
    ],
)
def test_trust_variants_equal_the_clean_file(saved, text):
    assert links(load_data(RATINGS, saved(text))) == LINKS


def test_weights_distrust_and_trust_only_users():
    trust = [
        ("ann", "bob", 10),
        ("ann", "ann", 99),
        ("bob", "cat", -5),
        ("cat", "ann", 0),
        ("dan", "ann", 2),
        ("dan", "ann", 5),
    ]
    data = load_data(RATINGS, trust)
    assert links(data) == [("ann", "bob", 1), ("dan", "ann", 0.5)]
    notes = "\n".join(data.notes)
    assert all(
        words in notes for words in ("1 repeated links", "1 self-trust", "1 links with a zero", "1 links of distrust")
    )
    assert len(links(load_data(RATINGS, TRUST, ReadOptions(undirected=True)))) == 4


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("1700000001", "999999999"),
        ("2024-02-01", "2024-01-31"),
        ("2024-01-01T10:00:00Z", "2024-01-01 11:00:00+02"),
        ("01/02/2024", "31/01/2024"),
        ("02/01/2024", "01/31/2024"),
        ("1 Feb 2024", "31 Jan 2024"),
    ],
)
def test_the_newest_repeat_counts(saved, newer, older):
    data = load_data(saved(f"a,x,5,{newer}\na,x,1,{older}\nb,x,2,{older}\n"))
    assert triples(data) == [("a", "x", 5), ("b", "x", 2)]
    assert "left out 1 repeated ratings" in data.notes


def test_without_times_the_last_repeat_counts():
    assert triples(load_data([*RATINGS, ("ann", "x", 2)]))[0] == ("ann", "x", 2)


def test_times_from_python():
    rows = [
        ("a", "x", 5, datetime.datetime(2024, 2, 1)),
        ("a", "x", 1, datetime.datetime(2024, 1, 1)),
        ("b", "x", 2, None),
    ]
    for source in (rows, pd.DataFrame(rows, columns=["user", "item", "rating", "when"])):
        assert triples(load_data(source))[0] == ("a", "x", 5)


@pytest.mark.parametrize("mark", ["", "\\N", "NULL", "NA", "0", "0.0"])
def test_unrated_rows_are_counted_and_not_fitted(saved, mark):
    data = load_data(saved(f"ann,z,{mark}\n" + CLEAN), options=ReadOptions(unrated=[0]))
    assert triples(data) == RATINGS
    assert data.seen[0, 2]
    assert "left out 1 unrated rows" in data.notes


def test_flags_settle_what_the_file_cannot(saved):
    assert triples(load_data(saved(lines("{2},9,{0},{1}")), options=ReadOptions(ratings_columns=[3, 4, 1]))) == RATINGS
    assert (
        triples(
            load_data(saved("c,a,b\n" + lines("{2},{0},{1}")), options=ReadOptions(ratings_columns=["a", "b", "c"]))
        )
        == RATINGS
    )
    assert (
        links(load_data(RATINGS, saved("b,a\n" + lines("{1},{0}", TRUST)), ReadOptions(trust_columns=["a", "b"])))
        == LINKS
    )
    assert (
        triples(load_data(saved("é,x,1\nb,x,2".encode("cp1252")), options=ReadOptions(encoding="cp1252")))[1][0] == "é"
    )
    dated = saved("a,x,5,01/02/2024\na,x,1,02/01/2024\nb,x,2,02/01/2024")
    assert triples(load_data(dated, options=ReadOptions(time_format="%d/%m/%Y")))[0] == ("a", "x", 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,rating\n", "is empty"),
        ("user,item,rating", "is empty"),
        ("# c\n\n" + CLEAN + "dan,x\n", "line 9: expected 3 columns, found 2"),
        ("dan,x\n" + CLEAN, "line 1: expected 3"),
        (CLEAN + "dan,x,4,5\n", "line 7: expected 3"),
        ("\n# c\n" + CLEAN + "\n,x,3\n", "line 10: the user is blank"),
        ('user,item,rating,review\na,x,1,"two\nlines"\nb,x,five,ok\n', "line 4: 'five'"),
        (CLEAN + "Total,,19\n", "line 7: 'Total' looks like a total"),
        (CLEAN + "dan,x,inf\n", "line 7: 'inf'"),
        ("dan,x,nan\n" + CLEAN, "line 1: 'nan'"),
        (CLEAN + 'dan,"x,3\n' + CLEAN, "line 7"),
        ("a;x;1,500\nb;x;2.5\n", "line 1: '1,500' has a comma"),
        (lines("{},{},{},7"), "ratings_columns"),
        (lines("{},{}"), "no rating column"),
        ("user,item,timestamp\n" + lines("{},{},170000000{n}"), "no rating column"),
        (lines("{},{},{},01/02/2024"), "time_format"),
        (lines("{},{},1"), "swapped"),
        ("é,x,1\nb,x,2".encode("cp1252"), "encoding"),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.encode("utf-16-le"), "encoding"),
        (CLEAN + "d" * 1001 + ",x,1\n", "line 7: the user is over 1000"),
        (b"PAR1\x15\x00", "not a whole Parquet"),
    ],
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        load_data(saved(content))


def test_more_faults_are_named(saved, tmp_path):
    cases = {
        "line 1: the rating '5' is outside": (saved(CLEAN), None, ReadOptions(scale=(1, 4))),
        "shares no user": (RATINGS, [("p", "q")]),
        "trust_columns": (RATINGS, saved("source,target,polarity\nann,bob,-1\n", "t.csv")),
        "No such file": (tmp_path / "absent.csv",),
        "cannot read": (saved(gzip.compress(CLEAN.encode())[:-9], "cut.gz"),),
        "row 2: the user is blank": (pd.DataFrame({"user": [1, None], "item": [1, 2], "rating": [1, 2]}),),
    }
    for message, arguments in cases.items():
        with pytest.raises(InputError, match=message):
            load_data(*arguments)


@pytest.mark.parametrize(("module", "limit"), [(packing, "MAX_BYTES"), (cells, "MAX_ROWS")])
def test_limits_apply_to_the_unpacked_file(saved, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1000)
    with pytest.raises(InputError, match="over the limit of 1,000"):
        load_data(saved(gzip.compress(CLEAN.encode() * 1000), "bomb.gz"))


def test_a_line_that_is_too_long_or_too_wide_is_refused(saved):
    for text, limit in {"a" * 2**26: "characters", "a," * 100_001: "100,000 columns"}.items():
        with pytest.raises(InputError, match=f"over the limit of .*{limit}"):
            load_data(saved(text))


def test_pairs_and_id_lists(saved):
    for text in ("u1,i1\nu2,i2\n", "item,user,rating\ni1,u1,\ni2,u2,\n", "u1 i1 hello\nu2 i2 there\n"):
        assert [side.to_pylist() for side in read_pairs(saved(text))] == [["u1", "u2"], ["i1", "i2"]]
    for text in ("Li, Wei\n007\n", 'user_id\n"Li, Wei"\n\n 007\n(2 rows)\n', 'age,user\n3,"Li, Wei"\n4,007\n'):
        assert read_ids(saved(text), USERS, ReadOptions(), ()).to_pylist() == ["Li, Wei", "007"]
    assert read_ids(saved("user\n# 1\n"), USERS, ReadOptions(), {"user", "# 1"}).to_pylist() == ["user", "# 1"]


@pytest.mark.parametrize("padding", ["", " "])
@pytest.mark.parametrize("delimiter", [",", ";", "|", "\t", "::", " "])
def test_a_quoted_id_keeps_its_inside(saved, delimiter, padding):
    rows = [(f'Li{delimiter} "Wei"', f"a{delimiter}b", 1), ('"', f'12"{delimiter}  "x', 2), ("ann", "y", 3)]
    quoted = [['"' + str(cell).replace('"', '""') + '"' for cell in row] for row in rows]
    assert triples(load_data(saved("\n".join((delimiter + padding).join(row) for row in quoted)))) == sorted(rows)
