"""Files of items and users: which column is the id, and what kind each other column is."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_samples import lines_in, workbook, written

from trustjax import InputError, ReadOptions, write_table
from trustjax.data.ids import Ids, as_ids
from trustjax.data.readers import parse_date, read_attributes

SIZE = 40
NAMES = [f"i{at:02}" for at in range(SIZE)]
IDS = Ids.collect(as_ids(NAMES))
NEW_YEAR = 1704067200


def read(source, ids=IDS, role="item", *, id_column=None, kinds=None, **options):
    return read_attributes(source, role, ReadOptions(**options), ids, id_column=id_column, kinds=kinds)


def plainly(rows):
    return {name: (kind, values.to_pylist()) for name, (kind, values) in rows.columns.items()}


def cycled(*values):
    return [values[at % len(values)] for at in range(SIZE)]


def each(template):
    return [template.format(at) for at in range(SIZE)]


# A column's name, its cells, its kind, and its first values.
COLUMNS = [
    ("city", cycled("New York", "Portland, OR", None), "category", ["New York", "Portland, OR", None]),
    ("author", ["Ann Lee"] * 4 + each("Writer No {}")[4:], "category", ["Ann Lee"]),
    ("vegan", cycled(True, False, None), "category", ["true", "false", None]),
    ("is_open", cycled(1, 0), "category", ["1", "0"]),
    ("author_id", cycled(7, None, 12), "category", ["7", None, "12"]),
    ("postcode", cycled(85001, 85002), "category", ["85001", "85002"]),
    ("area", cycled("00501", "85002"), "category", ["00501", "85002"]),
    ("genres", cycled("Drama|Crime", "Drama", None), "set", [["Crime", "Drama"], ["Drama"], []]),
    ("tag", cycled("3|1|3", "2"), "set", [["1", "3"], ["2"]]),
    ("categories", cycled("Thai Food, Bars", "Bars"), "set", [["Bars", "Thai Food"], ["Bars"]]),
    ("genre_ids", cycled("1,2", "3"), "set", [["1", "2"], ["3"]]),
    ("cast", cycled(["Lee, Ann", "Bob"], []), "set", [["Bob", "Lee, Ann"], []]),
    ("shelves", cycled([4, 5], [6, 4]), "set", [["4", "5"], ["4", "6"]]),
    ("price", cycled(9.5, None, 1e6), "number", [9.5, None, 1e6]),
    ("amount_paid", cycled(3, 0), "number", [3, 0]),
    ("cost", cycled("$1,299.00", "$5.50"), "number", [1299, 5.5]),
    ("preis", cycled("1\xa0299,50 €", "4\xa0000"), "number", [1299.5, 4000]),
    ("prix", cycled("1.299,50", "3,5"), "number", [1299.5, 3.5]),
    ("sold", cycled("7", "1,299"), "number", [7, 1299]),
    ("stars", cycled("4,5", "3"), "number", [4.5, 3]),
    ("pages", ["unknown", *map(str, range(1, SIZE))], "number", [None, 1]),
    ("added", cycled(datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 2), None), "date", [NEW_YEAR]),
    ("released", cycled("2024", "31 Jan 2024", "1969-12-31"), "date", [NEW_YEAR, NEW_YEAR + 30 * 86400, -86400]),
    ("title", ["Up", "Love | Death", *each("Film{}")[2:]], "text", ["Up", "Love | Death"]),
    ("headline", each("Story {}, or a | tale"), "text", ["Story 0, or a | tale"]),
    ("name", each("千と千尋{}"), "text", ["千と千尋0"]),
    ("description", cycled("A red jumper", "A blue one"), "text", ["A red jumper"]),
    ("details", each("It is good, and cheap.\nWe have sold {}, or so."), "text", []),
    ("embedding", cycled([0.5, -2.0], None, [0, 1e-3]), "vector", [[0.5, -2], None, [0, np.float32(1e-3)]]),
    ("image", cycled("https://example.org/a.png", "https://example.org/b.png"), "label", ["https://example.org/a.png"]),
    ("country", cycled("US", None), "label", ["US", None]),
    ("slug", each("film-{}"), "label", ["film-0"]),
    ("empty", cycled(None), "label", [None]),
]
RECORDS = [{"item": NAMES[at]} | {name: cells[at] for name, cells, _, _ in COLUMNS} for at in range(SIZE)]
FRAME = pd.DataFrame(RECORDS)
SOURCES = {
    "records": lambda saved: RECORDS,
    "a record for each id": lambda saved: {each["item"]: dict(list(each.items())[1:]) for each in RECORDS},
    "DataFrame": lambda saved: FRAME.set_index("item"),
    "CSV": lambda saved: saved(FRAME.to_csv()),
    "TSV with a title": lambda saved: saved("Our items\n\n" + FRAME.iloc[:, ::-1].to_csv(sep="\t", index=False)),
    "JSON Lines": lambda saved: saved("\n".join(json.dumps(each, default=str) for each in RECORDS)),
    "Parquet": lambda saved: saved(written(lambda file: pq.write_table(pa.Table.from_pylist(RECORDS), file))),
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_column_is_read_as_its_kind(saved, source):
    rows = read(SOURCES[source](saved))
    found = plainly(rows)
    assert (rows.ids.to_pylist(), rows.id_column, len(found)) == (NAMES, "item", len(COLUMNS))
    for name, _, kind, first in COLUMNS:
        assert (name, found[name][0], found[name][1][: len(first)]) == (name, kind, first)
    assert "item attribute 'pages': a number; 1 other values count as blank" in rows.notes
    assert rows.columns["embedding"][1].type == pa.list_(pa.float32(), 2)


def test_new_activity_is_read_as_training_was_and_one_row_is_enough(saved):
    trained = read(FRAME)
    kinds = {name: kind for name, (kind, _) in trained.columns.items()}
    expected = {name: (kind, values[1:2]) for name, (kind, values) in plainly(trained).items() if name != "embedding"}
    row = FRAME[1:2].assign(item="new", unseen="x").rename(columns=str.upper)
    for source in (row, saved(row.to_csv(index=False))):
        new = read(source, id_column="item", kinds=kinds)
        assert (new.ids.to_pylist(), plainly(new)) == (["new"], expected)
    assert list(read([{"item": "new", "price": 3}], id_column="item", kinds=kinds).columns) == ["price"]
    for empty in ([], saved(""), saved("item,price\n", "header")):
        assert not len(read(empty, id_column="item", kinds=kinds).ids)


@pytest.mark.parametrize(
    ("kind", "cell"), [("number", "cheap"), ("number", "inf"), ("date", "soon"), ("date", "5"), ("vector", "[1 x]")]
)
def test_a_value_that_does_not_fit_a_settled_kind_is_named(saved, kind, cell):
    fitting = {"number": "3", "date": "2024-01-01", "vector": "[1 2]"}[kind]
    path = saved(f"item,a\ni00,{fitting}\ni01,\ni02,{cell}\n")
    for arguments in ({"kinds": {"a": kind}, "id_column": "item"}, {"attribute_kinds": f"a={kind}"}):
        with pytest.raises(InputError, match=f"line 4: .* in 'a' is not a {kind}"):
            read(path, **arguments)
        rows = read(path, **arguments, skip_bad_rows=True)
        assert (rows.ids.to_pylist(), lines_in(rows.notes)) == (["i00", "i01"], 4)


def test_a_flag_overrules_the_kind():
    given = "City=text,price=category,title=ignore,slug=category,cost=set,age=number"
    for attribute_kinds in (given, dict(entry.split("=") for entry in given.split(","))):
        rows = read(FRAME, attribute_kinds=attribute_kinds)
        found = plainly(rows)
        assert (found["city"][0], found["slug"][0], "title" in found) == ("text", "category", False)
        assert (found["price"][1][:3], found["cost"][1][0]) == (["9.5", None, "1000000"], ["$1", "299"])
        assert rows.unmatched == ("age",)
    with pytest.raises(InputError, match=r"unknown kind in .*attribute_kinds 'words'"):
        read(FRAME, attribute_kinds="title=words")
    with pytest.raises(InputError, match="title=set, but training read it as text"):
        read(FRAME, id_column="item", kinds={"title": "text"}, attribute_kinds="title=set")


@pytest.mark.parametrize("seed", range(3))
def test_several_rows_for_an_id_in_any_order(seed):
    rows = [
        ("i00", "jazz", "A film", "US", 1, "2024-01-02", "Quite good really"),
        ("i00", "blues", "A film", "US", 4, "2024-01-01", "Bad one"),
        ("i01", "jazz", "Another", "US", None, None, None),
        ("i02", None, "A third", "UK", 7, "2024-01-01", None),
    ]
    frame = pd.DataFrame(rows, columns=["item", "genre", "title", "country", "price", "added", "review"])
    assert plainly(read(frame.sample(frac=1, random_state=seed))) == {
        "genre": ("set", [["blues", "jazz"], ["jazz"], []]),
        "title": ("text", ["A film", "Another", "A third"]),
        "country": ("category", ["US", "US", "UK"]),
        "price": ("number", [2.5, None, 7]),
        "added": ("date", [NEW_YEAR, None, NEW_YEAR]),
        "review": ("text", ["Bad one\nQuite good really", None, None]),
    }


def test_of_several_rows_for_a_settled_category_the_last_counts():
    rows = [{"item": "new", "city": city} for city in ("Rome", "Oslo", "Pisa", None)]
    assert plainly(read(rows, id_column="item", kinds={"city": "category"})) == {"city": ("category", ["Pisa"])}


def test_the_id_is_the_column_that_shares_most_values(saved):
    numbers = Ids.collect(as_ids(range(SIZE)))
    table = {"id": range(30, 70), "year": cycled(1, 2), "ref": [float(at) for at in reversed(range(SIZE))]}
    assert read(table, numbers).id_column == "ref"
    assert read({"artist_id": cycled(*range(25)), "id": range(SIZE)}, numbers).id_column == "id"
    half = pd.DataFrame({"ref": range(10, 50), "colour": cycled("red", "blue")})
    assert read(saved(half.to_csv()), numbers).id_column == "ref"  # and not the row numbers
    assert read({"age": cycled(20, 30), "who": NAMES}, role="user").id_column == "who"
    with pytest.raises(InputError, match="shares no item with the events"):
        read({"item": range(100, 140), "year": cycled(1, 2)}, numbers)
    with pytest.raises(InputError, match="no column 'ref', which held the items in training"):
        read({"colour": ["red"]}, id_column="ref", kinds={})
    with pytest.raises(InputError, match="line 3: the item is blank"):
        read(saved("item,colour\ni00,red\n,red\n"))


@pytest.mark.parametrize("first", ["i00", "i99"])
def test_a_header_of_any_words_or_none(saved, first):
    rows = [(first, "Book", "Drama|Crime"), ("i01", "Film", "Drama"), ("i02", "Film", "Crime")]
    text = "".join("::".join(row) + "\n" for row in rows)
    for source in (saved(text), rows):
        found = read(source)
        assert (len(found.ids), found.id_column, list(found.columns)) == (3, "column1", ["column2", "column3"])
    for source in (saved("Katalog\nNr::Art::Genres\n" + text), saved(workbook([("Nr", "Art", "Genres"), *rows]), "a")):
        found = read(source)
        assert (len(found.ids), found.id_column, list(found.columns)) == (3, "Nr", ["Art", "Genres"])
    assert read(saved("item,0,1\ni00,0.5,1\ni01,2,3\n")).columns.keys() == {"0", "1"}
    assert read(saved("item\ni00\nToy Story\n")).ids.to_pylist() == ["Toy Story", "i00"]


def test_a_total_is_no_item(saved):
    with pytest.raises(InputError, match="line 4: 'Total' looks like a total row"):
        read(saved("item,price\ni00,1\ni01,2\nTotal,3\n"))


def test_nested_fields_are_attributes_and_images_are_not():
    records = [
        {"business_id": name, "attributes": {"WiFi": wifi} if wifi else None, "photo": b"\xff", "staff": [{"a": 1}]}
        for name, wifi in zip(NAMES, cycled(None, "free", "no"), strict=True)
    ]
    for source in (records, pa.Table.from_pylist(records)):
        assert plainly(read(source)) == {"attributes.WiFi": ("category", cycled(None, "free", "no"))}


def test_a_bare_na_is_blank_and_a_quoted_one_is_a_value(saved):
    rows = read(saved('item,region\ni00,"NA"\ni01,NA\ni02,EU\ni03,EU\n'))
    assert plainly(rows) == {"region": ("category", ["NA", None, "EU", "EU"])}


def test_vectors_as_we_numpy_and_pandas_write_them(saved, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(SIZE, 30)).astype(np.float32)
    frame = pd.DataFrame({"item": NAMES, "v": list(matrix)})
    write_table(pa.table({"item": NAMES, "v": pa.FixedSizeListArray.from_arrays(matrix.ravel(), 30)}), tmp_path / "a")
    for source in (frame, {"item": NAMES, "v": matrix}, tmp_path / "a", saved(frame.to_csv(index=False))):
        kind, vectors = read(source).columns["v"]
        assert kind == "vector"
        np.testing.assert_allclose(vectors.to_pylist(), matrix, atol=1e-6)
    with pytest.raises(InputError, match=r"row 2: .* is not a vector like the others"):
        read(frame.assign(v=[matrix[0], matrix[1, :5], *matrix[2:]]))


def test_huge_cells_are_cut(saved):
    huge = {"item": NAMES[:2], "text": ["word " * 200_000, "a b"], "tags": ["|".join(map(str, range(10**5))), "1"]}
    found = plainly(read(saved(pd.DataFrame(huge).to_csv(index=False))))
    assert (len(found["text"][1][0]), len(found["tags"][1][0])) == (20_000, 1000)


def test_dates_for_filters():
    assert parse_date("2024") == parse_date("2024-01") == parse_date("1 Jan 2024 01:00 +0100") == NEW_YEAR
    for text in ("soon", "5", "", "01/02/2024"):
        with pytest.raises(InputError):
            parse_date(text)
