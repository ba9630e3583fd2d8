"""Ids are text as written, and every one that we print is found again."""

import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse as sp
from reading_samples import CLEAN, NUMBERED, NUMBERED_TRUST, RATINGS, TRUST, lines, links, rows_of, triples

from trustjax import InputError, ReadOptions, load_data, load_test, write_table
from trustjax.data.ids import as_ids
from trustjax.data.readers import USERS, read_events, read_ids, read_pairs


@pytest.mark.parametrize("seed", range(30))
def test_any_id_survives_writing_and_reading(tmp_path, seed):
    rng = np.random.default_rng(seed)
    marks = [*"ab1,;|\"'=+-@<>#:.é李 \t", "::"]
    names = sorted({"".join(rng.choice(marks, rng.integers(1, 6))).strip() for _ in range(30)} - {""})
    rows = [(name, names[-at], float(at % 5)) for at, name in enumerate(names)]
    table = pa.table(dict(zip(("user", "item", "rating"), zip(*rows, strict=True), strict=True)))
    for name in ("out.csv", "out.parquet"):
        write_table(table, tmp_path / name)
        assert list(zip(*(side.to_pylist() for side in read_pairs(tmp_path / name, known=names)), strict=True)) == [
            row[:2] for row in rows
        ]
    write_table(table, tmp_path / "data.csv", "copy")
    assert triples(load_data(tmp_path / "data.csv")) == triples(load_data(tmp_path / "out.parquet")) == rows


def test_formulas_are_escaped_only_in_csv(tmp_path):
    table = pa.table({"user": ["=1+1", "-5", "+3.5", "@a", "'=b", "'c"]})
    write_table(table, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == ["user", "'=1+1", "-5", "+3.5", "'@a", "''=b", "'c"]
    write_table(table, tmp_path / "b.csv", "copy")
    assert list(csv.DictReader((tmp_path / "b.csv").read_text().splitlines())) == table.to_pylist()
    write_table(table, tmp_path / "c.jsonl")
    assert (tmp_path / "c.jsonl").read_text().startswith('{"user": "=1+1"}\n')


def test_a_carriage_return_is_quoted_for_copy(tmp_path):
    table = pa.table({"user": ["a\rb", "\\."], "rank": [1, 2]})
    write_table(table, tmp_path / "a.csv", "copy")
    assert (tmp_path / "a.csv").read_bytes() == b'user,rank\n"a\rb",1\n"\\.",2\n'


def test_ids_are_not_limited_to_two_gibibytes():
    assert load_data(RATINGS).users.names.type == read_pairs(TRUST)[0].type == pa.large_string()


def test_a_data_file_keeps_its_apostrophes(saved):
    assert triples(load_data(saved("a,@x,1\na,'@x,2\n"))) == [("a", "'@x", 2), ("a", "@x", 1)]


@pytest.mark.parametrize(
    ("written", "known", "meant"),
    [
        (["'@x", "''@x"], {"@x", "'@x"}, ["@x", "'@x"]),  # our own output
        (["'@x", "@x"], {"@x", "'@x"}, ["'@x", "@x"]),  # the user's own ids
        (["'@x"], {"'@x"}, ["'@x"]),
        (["'@x", "=y"], {"@x", "=y"}, ["@x", "=y"]),
    ],
)
def test_lookups_find_printed_ids_and_written_ones(saved, written, known, meant):
    assert read_ids(saved("\n".join(written)), USERS, ReadOptions(), known).to_pylist() == meant
    pairs = saved("".join(f"ann,{item}\n" for item in written))
    assert read_pairs(pairs, known_items=known)[1].to_pylist() == meant


@pytest.mark.parametrize("form", ["{}.0", "{}.00", "{:.18e}"])
@pytest.mark.parametrize("in_training", [False, True])
def test_ids_saved_as_floats_find_their_integers(saved, form, in_training):
    ours, theirs = (form, "{}") if in_training else ("{}", form)

    def as_floats(form, rows, name):
        return saved("".join(",".join([*map(form.format, row[:2]), *map(str, row[2:])]) + "\n" for row in rows), name)

    train, other = as_floats(ours, NUMBERED, "train"), as_floats(theirs, NUMBERED, "other")
    data = load_data(
        train, as_floats(theirs, NUMBERED_TRUST, "trust"), interactions=as_floats(theirs, [(1, 30)], "log")
    )
    assert (data.shape, len(data), data.graph.nnz) == ((3, 3), 7, 2)
    assert load_test(other).also_in(data).all()
    users, items = read_pairs(other)
    assert (data.users.find(users).tolist(), data.items.find(items).tolist()) == (
        [0, 0, 1, 1, 2, 2],
        [0, 1, 0, 2, 1, 2],
    )


def test_one_column_may_hold_both_spellings(saved):
    data = load_data(saved("a,1,1\na,1.0,2\n"))
    assert data.items.find(pa.array(["1.0", "1", "01"])).tolist() == [1, 0, -1]
    assert "'1.0' is also written without decimals" in data.notes[-1]


def test_ids_that_a_spreadsheet_rounded_are_refused(saved):
    with pytest.raises(InputError, match=r"line 2: the item '9.78045E\+12' was rounded"):
        load_data(saved("a,x,1\na,9.78045E+12,2\n"))


def test_printed_ids_with_line_breaks_are_accepted_back(tmp_path):
    names = ["a\nb", "c\rd", "\\N"]
    write_table(pa.table({"user": names, "item": names}), tmp_path / "out.csv")
    assert [side.to_pylist() for side in read_pairs(tmp_path / "out.csv", ReadOptions(), names, names)] == [names] * 2


def test_pairs_from_a_sparse_matrix():
    assert [side.to_pylist() for side in read_pairs(sp.csr_array([[0, 1], [0, 0]]))] == [["0"], ["1"]]


def test_a_vector_is_one_cell(tmp_path):
    write_table(pa.table({"vector": pa.array([[0.1, -2]], pa.list_(pa.float32(), 2))}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == 'vector\n"[0.1,-2]"\n'


@pytest.mark.parametrize("guest", ["NULL", "NA", "None", "nan", "undefined", "(not set)", "null", "NaN"])
def test_a_word_for_blank_is_never_one_shared_user(saved, guest):
    rows = [(guest, "x", 1), (guest, "y", 2)]
    path = saved("user,item,rating\n" + CLEAN + lines("{},{},{}", rows))
    with pytest.raises(InputError, match=r"line 8: the user .* stands for a blank.*skip_bad_rows"):
        load_data(path)
    data = load_data(path, options=ReadOptions(skip_bad_rows=True))
    assert (triples(data), len(data.users)) == (RATINGS, 3)
    assert "left out 2 rows with no user" in data.notes
    for source in (rows, pa.table(list(zip(*rows, strict=True)), list("abc")), saved(lines('"{}",{},{}', rows))):
        assert triples(load_data(source)) == rows


def test_a_quoted_na_is_a_user_beside_guests_as_r_writes_them(saved):
    path = saved('"user","item"\n"NA","x"\nNA,"y"\nNA,"z"\n')
    assert rows_of(read_events(None, path, ReadOptions(skip_bad_rows=True))) == [("NA", "x", 1)]


def test_a_word_for_blank_is_an_item_only_on_a_few_rows(saved):
    assert len(load_data(interactions=saved("ann,None\nbob,None\n"))) == 2
    with pytest.raises(InputError, match="the item 'NULL' stands for a blank"):
        load_data(interactions=saved("".join(f"u{at},NULL\nu{at},x\n" for at in range(20))))


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_a_no_break_space_is_a_space_and_parts_no_id(saved, delimiter):
    rows = [("Ann\xa0Lee", "x", 1), ('"Ann Lee"', "Toy\u202fStory", 2), ("cat\xa0", "x", 3)]
    data = load_data(saved(lines(delimiter.join(["{}"] * 3), rows)), [("Ann\xa0Lee", "cat")])
    assert triples(data) == [("Ann Lee", "Toy Story", 2), ("Ann Lee", "x", 1), ("cat", "x", 3)]
    assert links(data) == [("Ann Lee", "cat", 1)]


def test_a_typed_id_keeps_its_no_break_space_unless_it_is_also_written_without():
    data = load_data([("a\xa0b", "x\xa0y", 1), ("a b", "z", 2)])
    assert triples(data) == [("a b", "x\xa0y", 1), ("a b", "z", 2)]
    assert data.items.find(as_ids("x y")) == [0]


def test_a_rounded_float_is_refused_as_an_id_to_look_up():
    assert as_ids([1.0, 2.0**53 - 1]).to_pylist() == ["1", str(2**53 - 1)]
    with pytest.raises(InputError, match="was rounded"):
        as_ids(np.array([1e18]))
