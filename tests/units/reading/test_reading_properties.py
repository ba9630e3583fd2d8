"""Random tables are read back exactly, and damaged text loses no line in silence."""

import csv
import io
import re

import numpy as np
import pyarrow as pa
import pytest
from reading_samples import RATINGS, lines, lines_in, rows_of

from trustjax import InputError, ReadOptions
from trustjax.data.readers import formats, gathering, objects, read_events

OPTIONS = ReadOptions(scale=(0, 5))
LENIENT = ReadOptions(scale=(0, 5), skip_bad_rows=True)
MARKS = [*"abc019,;|\"'=+-@<>#%:.()\\é李 \t", "::", "NA", "user", "---"]
PROSE = [*(mark for mark in MARKS if not mark.isdigit()), "\n", "\r\n", "good ", "no1"]  # so no line of it is a row


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that cells, quotes and dictionaries cross from one block to the next."""
    monkeypatch.setattr(formats, "BLOCK", 1500)
    monkeypatch.setattr(gathering, "_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(objects, "_BATCH_ROWS", 16)


def random_table(rng):
    def words(marks, most):
        return "".join(rng.choice(marks, rng.integers(1, most)))

    def ids():
        awkward = [words(MARKS, 7).strip() or "x" for _ in range(12)]
        return [name for name in awkward if name != "NA"] if rng.random() < 0.7 else list(map(str, range(12)))

    users, items, size = ids(), ids(), rng.integers(1, 150)
    return {
        "user": rng.choice(users, size).tolist(),
        "item": rng.choice(items, size).tolist(),
        "rating": (rng.integers(0, 11, size) / 2).tolist(),
        "review": [words(PROSE, 30) for _ in range(size)],
    }


def as_text(table, rng, *, header):
    delimiter = rng.choice([",", ";", "\t", "|", " ", "::"])
    names = list(rng.permutation(list(table))) if header else list(table)[:3]
    quote_all, end = rng.random() < 0.3, rng.choice(["\n", "\r\n", "\r"])

    def cell(value):
        text = str(value).replace(".", ",") if delimiter == ";" and isinstance(value, float) else str(value)
        is_awkward = any(mark in text for mark in f'"\r\n{delimiter}') or (
            delimiter == " " and re.search("\t|^[#%]", text)
        )
        return '"' + text.replace('"', '""') + '"' if quote_all or is_awkward else text

    rows = [names] * header + list(zip(*(table[name] for name in names), strict=True))
    text = end.join(delimiter.join(map(cell, row)) for row in rows)
    return rng.choice(["", "\ufeff"]) + text + rng.choice(["", end])


def expected(table):
    return list(zip(table["user"], table["item"], table["rating"], strict=True))


@pytest.mark.parametrize("seed", range(60))
def test_a_table_with_a_known_header_is_read_back_exactly(saved, seed):
    table = random_table(rng := np.random.default_rng(seed))
    for source in (saved(as_text(table, rng, header=True)), table, pa.table(table)):
        assert rows_of(read_events(source, None, OPTIONS)) == expected(table)


@pytest.mark.parametrize("seed", range(40))
def test_a_table_without_a_header_is_read_back_exactly_or_refused(saved, seed):
    table = random_table(rng := np.random.default_rng(seed))
    try:
        found = rows_of(read_events(saved(as_text(table, rng, header=False)), None, OPTIONS))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert found == expected(table)


@pytest.mark.parametrize("seed", range(100))
def test_damaged_text_gives_no_traceback_and_loses_no_line(saved, seed):
    rng = np.random.default_rng(seed)
    header = "user,item,rating,date\n" if seed % 2 else ""
    text = list(header + lines("{},{},{},2024-01-1{n}") * rng.integers(1, 25))
    for _ in range(rng.integers(1, 12)):
        text[rng.integers(len(text))] = rng.choice(["", *'"",;\t\n\n #%-1e:/'])
    text = "".join(text[: rng.integers(1, 3000)])
    for options in (OPTIONS, LENIENT):
        try:
            entries = read_events(saved(text), None, options)
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert lines_in(entries.notes) == len(text.splitlines())
            assert f"read {len(entries.value):,} rows" in entries.notes[0]


def test_every_line_is_counted_by_its_cause(saved):
    rows = lines('{},{},{},"good,\nor bad"', RATINGS[:2]) + "\n# so far\nuser,item,rating,review\n,x,1,\n"
    text = f"Export\n\nuser,item,rating,review\n{rows}" + lines("{},{},{},", RATINGS[2:]) + "(6 rows)\n"
    notes = read_events(saved(text), None, LENIENT).notes
    assert "read 6 rows" in notes[0] and notes[1:] == ("left out 1 rows with no user",)
    assert set(notes[0].partition("; skipped ")[2].split(", ")) == {
        *("1 header", "2 lines above the data", "2 lines inside quoted cells", "1 blank lines"),
        *("1 comments", "1 repeated headers", "1 rules and footers"),
    }


def reviews(layout, delimiter, **odd):
    rows = [(f"u{at % 50}", f"i{at}", 1 + at % 5) for at in range(1000)]
    texts = [odd.get(f"at{at}", "fine") for at in range(len(rows))]
    text = "".join(layout.format(*row, review) + "\n" for row, review in zip(rows, texts, strict=True))
    return rows, (layout.format("user", "item", "rating", "review") + "\n" + text).replace(",", delimiter)


LAYOUTS = ["{},{},{},{}", "{0},{3},{1},{2}", "{3},{0},{1},{2}"]


@pytest.mark.parametrize("delimiter", ["\t", ",", "::"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("later", ["fine", 'a 12" pan', '"Wow" she said', '"Quoted"'])
@pytest.mark.parametrize("at", [0, 200])
def test_a_quote_that_nothing_closes_is_text(saved, delimiter, layout, later, at):
    rows, text = reviews(layout, delimiter, at600=later, **{f"at{at}": '"Great buy'})
    assert rows_of(read_events(saved(text), None, OPTIONS)) == rows


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("at", "later"), [(0, 1), (0, 999), (200, 201), (200, 600)])
def test_a_quote_that_would_take_in_rows_is_named(saved, delimiter, layout, at, later):
    rows, text = reviews(layout, delimiter, **{f"at{at}": '"Great buy', f"at{later}": 'it is 12"'})
    with pytest.raises(InputError, match=f"line {at + 2}: a quote opens here"):
        read_events(saved(text), None, OPTIONS)
    entries = read_events(saved(text), None, LENIENT)
    assert rows_of(entries) == rows[:at] + rows[at + 1 :]
    assert lines_in(entries.notes) == 1001


def test_a_review_of_several_lines_is_one_cell_even_without_numbers(saved):
    rows = [("user", "item", "review"), *((user, item, "Good.\nWell, yes, quite") for user, item, _ in RATINGS)]
    csv.writer(text := io.StringIO()).writerows(rows)
    assert len(read_events(None, saved(text.getvalue()), OPTIONS).value) == 6


@pytest.mark.parametrize("review", [r'"She said \"wow\", twice"', r'"C:\"', '""', '"a ""b"", c"'])
def test_quotes_inside_a_cell_may_be_doubled_or_escaped(saved, review):
    text = "user,item,review,rating\n" + lines("{},{},REVIEW,{}").replace("REVIEW", review)
    assert rows_of(read_events(saved(text), None, OPTIONS)) == RATINGS


def test_a_quote_inside_an_id_is_kept(saved):
    assert (
        rows_of(read_events(None, saved('ann\t"Weird Al" Yankovic\nbob\t12"\n'), OPTIONS))[0][1]
        == '"Weird Al" Yankovic'
    )


def test_batches_share_one_dictionary_and_constants_take_no_memory(saved):
    rows = [(f"u{at % 31}", str(at % 70), 1.0) for at in range(600)]
    for source in (saved(lines("{},{}", rows)), pa.table(list(zip(*rows, strict=True))[:2], ["user", "item"])):
        entries = read_events(None, source, OPTIONS)
        assert rows_of(entries) == rows
        assert (len(entries.first.dictionary), entries.first.indices.type) == (31, pa.int32())
        assert (entries.value.strides, entries.count) == ((0,), 1)


def test_the_order_of_day_and_month_is_settled_by_any_block(saved):
    text = "user,item,time\n" + "ann,x,2024-01-05\n" * 200 + "ann,x,01/02/2024\n" * 200 + "ann,x,31/01/2024\n"
    days = (read_events(None, saved(text), OPTIONS).time - 1704067200) / 86400
    assert np.unique(days).tolist() == [4, 30, 31]
