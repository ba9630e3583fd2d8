"""Every format gives the clean result, and a damaged file one clear message."""

import datetime
import decimal
import gzip
import io
import json
import os
import pickle
import threading
import uuid
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp
from reading_samples import (
    NUMBERED,
    NUMBERED_LINKS,
    NUMBERED_TEXT,
    NUMBERED_TRUST,
    lines,
    links,
    rows_of,
    triples,
    workbook,
    written,
)

from trustjax import InputError, ReadOptions, load_data
from trustjax.data.readers import cells, read_events

FRAME = pd.DataFrame(NUMBERED, columns=["user", "item", "rating"])
TABLE = pa.table(FRAME)
TEXT = lines("{},{},{}", NUMBERED).encode()
MATRIX = sp.coo_array((FRAME.rating, (FRAME.user - 1, FRAME.item - 1)))


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def streamed(file):
    with pa.ipc.new_stream(file, TABLE.schema) as writer:
        writer.write(TABLE)


FILES = {
    "lines": FRAME.iloc[:, ::-1].to_json(orient="records", lines=True).encode(),
    "lines of arrays": lines("[{}, {}, {}]", NUMBERED).encode(),
    "records": FRAME.to_json(orient="records", indent=2).encode(),
    "columns": FRAME.to_json().encode(),
    "MatrixMarket": written(lambda file: scipy.io.mmwrite(file, MATRIX, comment="made by hand")),
    "MATLAB": written(lambda file: scipy.io.savemat(file, {"rating": FRAME.to_numpy(float), "note": "hi", "n": 6})),
    "sparse MATLAB": written(lambda file: scipy.io.savemat(file, {"R": MATRIX.tocsc().astype(float)})),
    "NumPy": written(lambda file: np.save(file, FRAME.to_numpy())),
    "Arrow stream": written(streamed),
    "gzipped Parquet": gzip.compress(written(FRAME.to_parquet)),
    "Feather": written(FRAME.to_feather),
    "Parquet with an index": written(FRAME.set_index(["user", "item"]).to_parquet),
    "zip": zipped(**{"data/ratings.csv": TEXT, "__MACOSX/data/._ratings.csv": b"x"}),
    "zip of gzip": zipped(a=gzip.compress(TEXT)),
    "zstd": pa.compress(TEXT, "zstd", asbytes=True),
    "workbook": workbook([("item", "user", "stars"), *((item, user, float(stars)) for user, item, stars in NUMBERED)]),
    "bare workbook": workbook(NUMBERED),
    "titled workbook": workbook([("Ratings",), (), *((None, *row) for row in [("user", "item", "rating"), *NUMBERED])]),
}


@pytest.mark.parametrize("name", FILES)
def test_formats_equal_the_clean_file_whatever_their_name(saved, name):
    assert triples(load_data(saved(FILES[name], "data.gz"))) == NUMBERED_TEXT


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"lines of arrays"}))
def test_a_cut_off_file_is_refused(saved, name):
    with pytest.raises(InputError):
        load_data(saved(FILES[name][: len(FILES[name]) * 4 // 5 - 3]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(a=TEXT, b=TEXT), "holds 2 files"),
        (workbook(NUMBERED, NUMBERED), "has 2 sheets"),
        (workbook([(), *NUMBERED, (1, 2, "#REF!")]), "row 8: '#REF!'"),
        (written(lambda file: scipy.io.savemat(file, {"a": np.eye(3), "b": np.eye(3)})), r"2 tables \(a, b\)"),
        (FILES["lines"] + b"\n{oops\n", "line 8: not valid JSON"),
        (FILES["lines"] + b'\n{"item": 1, "rating": 2}\n', "line 8: the user is blank"),
        (pickle.dumps(NUMBERED), "pickle"),
        (written(lambda file: np.save(file, FRAME.to_numpy(object))), "NumPy"),
        (b"<!DOCTYPE html>\n<html>", "web page"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        load_data(saved(content))


def test_json_carries_ids_untouched(saved):
    rows = [("2024-01-31", "'@x", 1), ("2024-02-01", str(2**70 + 1), 2)]
    text = f'{{"user": "2024-01-31", "item": "\'@x", "r": 1}}\n{{"user": "2024-02-01", "item": {2**70 + 1}, "r": 2}}'
    assert triples(load_data(saved(text))) == rows


def test_a_symmetric_pattern_holds_both_ways(saved):
    text = "%%MatrixMarket matrix coordinate pattern {}\n% links\n3 3 2\n{}"
    assert links(load_data(NUMBERED, saved(text.format("general", lines("{} {}", NUMBERED_TRUST))))) == NUMBERED_LINKS
    assert len(links(load_data(NUMBERED, saved(text.format("symmetric", "2 1\n3 2\n"))))) == 4


def test_a_workbook_keeps_its_dates(saved):
    data = load_data(saved(workbook([(*row, datetime.datetime(2024, 1, 31, 10)) for row in NUMBERED])))
    assert set(data.time) == {1706695200}


def test_a_folder_of_parquet_parts(tmp_path, monkeypatch):
    for folder in ("parts", "empty"):
        (tmp_path / folder).mkdir()
    pq.write_table(TABLE[:2], tmp_path / "parts/part-0.parquet")
    pq.write_table(pa.table(FRAME[2:].astype({"rating": float})), tmp_path / "parts/part-1.parquet")
    (tmp_path / "parts/_SUCCESS").touch()
    assert triples(load_data(tmp_path / "parts")) == NUMBERED_TEXT
    pq.write_to_dataset(pa.table({"user": ["007", "7"], "item": [1, 1], "rating": [1, 2]}), tmp_path / "hive", ["user"])
    assert triples(load_data(tmp_path / "hive")) == [("007", "1", 1), ("7", "1", 2)]
    with pytest.raises(InputError, match="is a folder"):
        load_data(tmp_path / "empty")
    monkeypatch.setattr(cells, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="over the limit"):
        load_data(tmp_path / "parts")


def test_arrow_batches_and_streams():
    for source in (TABLE.to_batches()[0], TABLE.to_reader(2)):
        assert triples(load_data(source)) == NUMBERED_TEXT


def test_unused_columns_are_not_touched(tmp_path):
    extras = {
        "photo": pa.array([b"\xff\xd8"] * 6),
        "event": pa.array([b"\xff" * 16] * 6, pa.binary(16)),
        "embedding": pa.array(np.ones(6, np.float16)),
        "meta": pa.array([{"a": b"\xff"}] * 6),
    }
    table = pa.table(TABLE.to_pydict() | extras)
    pq.write_table(table, tmp_path / "a")
    for source in (tmp_path / "a", table, table.to_pandas()):
        assert triples(load_data(source)) == NUMBERED_TEXT


def test_decimal_and_uuid_ids():
    users = [decimal.Decimal(f"{user}.00") for user in FRAME.user]
    for column in (users, pa.array(users)):
        assert triples(load_data(TABLE.to_pydict() | {"user": column})) == NUMBERED_TEXT
    name = uuid.UUID("3f2504e0-4f89-11d3-9a0c-0305e82c3301")
    table = pa.table(
        {"user": pa.array([name.bytes] * 2, pa.binary(16)), "item": [1, 2], "rating": np.float16([1, 2.5])}
    )
    assert triples(load_data(table)) == [(str(name), "1", 1), (str(name), "2", 2.5)]


@pytest.mark.parametrize("name", ["Parquet with an index", "zip of gzip", "workbook", "lines"])
def test_a_pipe_is_read_as_a_file_is(tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[FILES[name]], daemon=True).start()
    assert triples(load_data(pipe)) == NUMBERED_TEXT


NESTED = [
    {"user_id": user, "product": {"id": item, "price": 3, "added": "2020-01-01"}, "rating": rating}
    for user, item, rating in NUMBERED
]


def test_nested_fields_have_dotted_names(saved):
    table = pa.Table.from_pylist(NESTED)
    files = saved("\n".join(map(json.dumps, NESTED))), saved(written(lambda file: pq.write_table(table, file)), "a")
    for source in (*files, NESTED, table, pd.DataFrame(NESTED), table.to_pandas(types_mapper=pd.ArrowDtype)):
        data = load_data(source)
        assert (triples(data), data.time) == (NUMBERED_TEXT, None)
        assert "item = 'product.id'" in data.notes[0]
        log = read_events(None, source, ReadOptions(interactions_columns=["user_id", "product.id", "product.price"]))
        assert rows_of(log) == [(user, item, 3) for user, item, _ in NUMBERED_TEXT]


def test_records_as_mongodb_and_trackers_write_them(saved):
    mongo = [
        {"_id": {"$oid": f"a{at}"}, "user": {"$oid": user}, "item": {"$oid": item}, "stars": {"$numberInt": str(stars)}}
        | {"created_at": {"$date": "2024-01-31T10:00:00Z"}}
        for at, (user, item, stars) in enumerate(NUMBERED_TEXT)
    ]
    path = saved("\n".join(map(json.dumps, mongo)))
    for columns in ((), ("user", "item.$oid", "stars", "created_at")):
        data = load_data(path, options=ReadOptions(ratings_columns=columns))
        assert (triples(data), set(data.time)) == (NUMBERED_TEXT, {1706695200})
    tracked = [{"userId": "u1", "properties": {"name": "Cup", "product_id": "p1"}}]
    assert rows_of(read_events(None, tracked, ReadOptions())) == [("u1", "p1", 1)]


def test_a_record_is_never_split_into_ids():
    for item in ({"colour": "red", "size": "S"}, [{"id": "p1"}, {"id": "p2"}]):
        with pytest.raises(InputError, match=r"interactions_columns|lists of records"):
            load_data(interactions=[{"user": "ann", "product": item}])


def test_a_sheet_is_chosen_by_name(saved):
    path = saved(workbook(Stars=[("user", "item", "rating"), *NUMBERED], Friends=NUMBERED_TRUST))
    with pytest.raises(InputError, match=r"2 sheets \(Stars, Friends\); choose one with sheet"):
        load_data(path)
    with pytest.raises(InputError, match=r"no sheet 'Orders'.*it has Stars, Friends"):
        load_data(path, options=ReadOptions(sheet="Orders"))
    for trust, sheet in [(path, "ratings=Stars,trust=Friends"), (saved(workbook(NUMBERED_TRUST), "one"), "stars")]:
        data = load_data(path, trust, ReadOptions(sheet=sheet))
        assert (triples(data), links(data)) == (NUMBERED_TEXT, NUMBERED_LINKS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("#N/A", 10, 3), "the user '#N/A' is a spreadsheet's error"),
        ((4, "#REF!", 3), "the item '#REF!' is a spreadsheet's error"),
        (("=A2", 10, 3), "the user is a formula without a value"),
        ((4, 10, "=1+2"), "'#UNCALCULATED!' is no rating"),
        ((4, 1234567890123456, 3), "the item .* was rounded"),
    ],
)
def test_a_workbooks_faulty_cell_is_named_only_in_a_column_that_is_used(saved, row, message):
    rows = [("user", "item", "rating", "note"), *((*each, note) for each in NUMBERED for note in ["=A1"])]
    assert triples(load_data(saved(workbook([*rows[:-1], (*NUMBERED[-1], "#N/A")])))) == NUMBERED_TEXT
    with pytest.raises(InputError, match=f"row 8: {message}"):
        load_data(saved(workbook([*rows, row])))


def test_a_workbook_keeps_ids_of_15_digits_and_long_ones_as_text(saved):
    rows = [("123456789012345", "1234567890123456789", 1), ('say "hi"', '"', 2)]
    assert triples(load_data(saved(workbook([(123456789012345, *rows[0][1:]), rows[1]])))) == rows


def test_ids_too_large_for_their_floats_are_refused(saved):
    frame = pd.DataFrame({"user": [7.0, 2.0**53 + 2], "item": [1, 2], "rating": [1, 2]})
    files = saved(written(frame.to_parquet)), saved(frame.assign(user=[7, 1.2345678901234567e18]).to_csv(), "a.csv")
    small = frame.assign(user=np.float32([7, 2**24 + 2]))
    for source in (*files, frame, frame.to_numpy(), small, [("ann", 1, 1), (1e17, 2, 2)]):
        with pytest.raises(InputError, match=r"the user .* was rounded"):
            load_data(source)
    assert triples(load_data(frame.assign(user=[7.0, 2.0**53 - 1])))[1][0] == str(2**53 - 1)
    assert triples(load_data(frame.assign(user=[7, 2**63 - 1])))[1][0] == str(2**63 - 1)


def test_a_delta_lake_folder_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pq.write_table(TABLE, tmp_path / "part-0.parquet")
    with pytest.raises(InputError, match=r"Delta Lake.*export it"):
        load_data(tmp_path)


def test_a_lazy_frame_is_collected():
    class LazyFrame:  # what Polars offers
        def collect_schema(self):
            return TABLE.schema

        def collect(self):
            return TABLE.cast(pa.schema({"user": pa.string(), "item": pa.string(), "rating": pa.float32()}))

    assert triples(load_data(LazyFrame())) == NUMBERED_TEXT


def test_nan_in_a_typed_column_is_a_blank_rating(saved):
    table = pa.concat_tables([TABLE, pa.table({"user": [1], "item": [30], "rating": [0]})])
    for kind in (np.float64, np.float32):
        blank = table.set_column(2, "rating", pa.array(kind([*FRAME.rating, np.nan])))
        for source in (blank, blank.to_pylist(), saved("\n".join(map(json.dumps, blank.to_pylist())))):
            data = load_data(source)
            assert triples(data) == NUMBERED_TEXT
            assert "left out 1 unrated rows" in data.notes


def test_a_float32_rating_is_the_decimal_that_was_meant():
    table = {"user": [1, 2], "item": [1, 2], "rating": np.float32([0.1, 4.1])}
    assert load_data(table, options=ReadOptions(scale=(0.1, 4.1))).rating.tolist() == [0.1, 4.1]
