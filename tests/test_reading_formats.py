"""Every format gives the clean result, and a damaged file one clear message."""

import datetime
import decimal
import gzip
import io
import pickle
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp
from conftest import links, triples
from samples import NUMBERED, NUMBERED_LINKS, NUMBERED_TEXT, NUMBERED_TRUST, lines

from trustjax import InputError, load_data
from trustjax.data.readers import packing

FRAME = pd.DataFrame(NUMBERED, columns=["user", "item", "rating"])
TABLE = pa.table(FRAME)
TEXT = lines("{},{},{}", NUMBERED).encode()
MATRIX = sp.coo_array((FRAME.rating, (FRAME.user - 1, FRAME.item - 1)))


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return written(book.save)


FILES = {
    "lines": FRAME.iloc[:, ::-1].to_json(orient="records", lines=True).encode(),
    "lines of arrays": lines("[{}, {}, {}]", NUMBERED).encode(),
    "records": FRAME.to_json(orient="records", indent=2).encode(),
    "columns": FRAME.to_json().encode(),
    "MatrixMarket": written(lambda file: scipy.io.mmwrite(file, MATRIX, comment="made by hand")),
    "MATLAB": written(lambda file: scipy.io.savemat(file, {"rating": FRAME.to_numpy(float), "note": "hi", "n": 6})),
    "sparse MATLAB": written(lambda file: scipy.io.savemat(file, {"R": MATRIX.tocsc().astype(float)})),
    "NumPy": written(lambda file: np.save(file, FRAME.to_numpy())),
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
        (workbook([(), *NUMBERED, (1, 2, "#REF!")]), "line 8: '#REF!'"),
        (written(lambda file: scipy.io.savemat(file, {"a": np.eye(3), "b": np.eye(3)})), r"2 tables \(a, b\)"),
        (FILES["lines"] + b"\n{oops\n", "line 8: not valid JSON"),
        (FILES["lines"] + b'\n{"item": 1, "rating": 2}\n', "row 8: the user is blank"),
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
    monkeypatch.setattr(packing, "MAX_ROWS", 5)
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
