"""Event logs, distrust and times."""

import datetime
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading_samples import (
    CLEAN,
    LINKS,
    RATINGS,
    TAKEN,
    TRUST,
    counts,
    lines,
    lines_in,
    links,
    triples,
    workbook,
)

from trustjax import InputError, ReadOptions, load_data, load_test
from trustjax.data.readers import read_events, read_links

TEN_O_CLOCK = 1706695200  # on 31 January 2024, in UTC


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lines("{},{}"), TAKEN),
        (lines("{} {} 170000000{n}"), TAKEN),
        (lines("{},{},4530{n}.5"), TAKEN),
        ("timestamp,visitorid,event,itemid,transactionid\n" + lines("170000000{n},{0},view,{1},{n}"), TAKEN),
        ("order_id,customer,product,price\n" + lines("170000000{n},{},{},{}"), TAKEN),
        (CLEAN, RATINGS),
        (lines("{},{},{},2024-01-1{n}"), RATINGS),
        ("userID\tartistID\tweight\n" + lines("{}\t{}\t{}"), RATINGS),
        ("InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID\n" + lines("{n},{1},{2},2024-01-01,{0}"), RATINGS),
        ("user,item,clicked\nann,z,false\n" + lines("{},{},true"), TAKEN),
        ('user,items\nann,"x,y"\nbob,"x,z"\ncat,"y,z"\n', TAKEN),
        ('user,item,plays\nann,x,"1,234"\nann,y,7\nann,z,\n', [("ann", "x", 1234), ("ann", "y", 7), ("ann", "z", 1)]),
    ],
)
def test_event_logs(saved, text, expected):
    data = load_data(interactions=saved(text))
    assert counts(data) == counts(load_test(interactions=saved(text))) == expected
    assert not data.has_ratings


def test_repeats_add_up_and_keep_their_first_and_last_times(saved):
    data = load_data(interactions=saved("user,item,count,time\na,x,2,7\na,x,1,3\na,y,0,4\nb,x,1,5\na,x,4,5\n"))
    assert counts(data) == [("a", "x", 7), ("b", "x", 1)]
    assert (data.first_time.tolist(), data.time.tolist(), data.shape) == ([3, 5], [7, 5], (2, 1))
    assert data.notes[1:3] == ("left out 1 rows with a count of 0", "added up 2 repeated interactions")


def test_interactions_beside_ratings():
    data = load_data(RATINGS, TRUST, interactions=[("ann", "x"), ("dan", "w")])
    assert triples(data.rated) == RATINGS
    assert [row for row in counts(data) if row[2]] == [("ann", "x", 1), ("dan", "w", 1)]
    assert len(data) == 7


def test_faults_in_an_event_log_are_named(saved):
    unclear = saved("user,item,depth\n" + CLEAN, "unclear")
    cases = {
        "interactions_columns": unclear,
        "line 2: the count '-1' is negative": saved("a,x,1\na,y,-1\n"),
        "every count is 0": [("a", "x", 0)],
        "is empty": [],
        "cannot tell ids from times": [(1511544070, 1, 22), (1511561733, 1, 23)],
        "give ratings or interactions": None,
    }
    for message, source in cases.items():
        with pytest.raises(InputError, match=message):
            load_data(interactions=source)
    assert (
        counts(load_data(None, None, ReadOptions(interactions_columns=[1, 2, "depth"]), interactions=unclear))
        == RATINGS
    )


@pytest.mark.parametrize("text", ["", "\n", "user,{},rating\n", "[]"])
def test_an_empty_file_of_new_activity_has_no_rows(saved, text):
    events, trust = saved(text.format("item")), saved(text.format("friend"), "trust")
    assert not len(read_events(events, events, ReadOptions(), allow_empty=True).value)
    assert not len(read_links(trust, ReadOptions(), distrust=trust, allow_empty=True).value)


def test_distrust_is_never_trust():
    weighted = [(*link, 10) for link in TRUST]
    for data in (
        load_data(RATINGS, [*weighted, ("cat", "ann", -10)]),
        load_data(RATINGS, weighted, distrust=[("cat", "ann")]),
        load_data(RATINGS, weighted, distrust=[("cat", "ann", 10)]),
        load_data(RATINGS, [*TRUST, ("cat", "ann")], distrust=[("cat", "ann", -1)]),
    ):
        assert links(data) == LINKS
        assert data.distrust.toarray().tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0]]
        assert "read 1 links of distrust" in data.notes
    alone = load_data(RATINGS, distrust=TRUST)
    assert (alone.trust, alone.distrust.nnz) == (None, 2)


def read_times(saved, *cells, header="time", **options):
    text = f"user,item,{header}\n" + "".join(f'a,{at:03},"{cell}"\n' for at, cell in enumerate(cells))
    return read_events(None, saved(text), ReadOptions(**options)).time.tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 02:00:00 -0800",
        "2024-01-31 02:00:00.000 -08:00",
        "2024-01-31 12:00:00 GMT+0200",
        "2024-01-31 15:30 UTC+5:30",
        "Wed Jan 31 2024 12:00:00 GMT+0200 (Eastern European Standard Time)",
        "Wed, 31 Jan 2024 05:00:00 EST",
        "Wed Jan 31 10:00:00 +0000 2024",
        "2024-01-31 02:00:00 -0800 PST",
        "2024-01-31 10:00:00 UTC",
        "1/31/2024 5:00 AM EST",
        "January 31st, 2024 10:00",
        "31.01.2024 10:00",
        "2024/1/31 10:00",
        "1706695200",
        "1706695200000",
        "1706695200000000",
        "1.7066952e+18",
        "45322.416666666664",
        "20240131100000",
        "31-Jan-24 10:00",
        "31 Jan 2024 10:00\u202fAM",
        "1/31/24 12:00 PM +02:00",
        "2024-01-31T10:00:00.000000000Z",
    ],
)
@pytest.mark.parametrize("header", ["time", "played"])
def test_each_form_of_time_is_the_right_instant(saved, cell, header):
    header = "played_at" if header == "played" and cell.startswith("45") else header
    assert read_times(saved, cell, header=header) == [TEN_O_CLOCK]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["31/01/2024", "2024/01/02", "03/01/2024"], [31, 2, 3]),
        (["31/01/2024", "2024-01-02 12:00 AM"], [31, 2]),
        (["01/31/24", "01/02/24"], [31, 2]),
        ([f"24/01/{day:02}" for day in range(1, 32)], range(1, 32)),
        ([f"{day:02}/01/24" for day in range(1, 32)], range(1, 32)),
        (["20240131", "20240102"], [31, 2]),
        (["1706659200", "1704153600000"], [31, 2]),
        (["1706659200", "2024-01-02", "1704240000000", "4 Jan 2024"], [31, 2, 3, 4]),
    ],
)
def test_a_column_settles_its_dates(saved, cells, days):
    assert read_times(saved, *cells) == [1704067200 + 86400 * (day - 1) for day in days]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["24/01/15", "23/02/16"], "time_format, such as %d/%m/%y or %y/%m/%d"),
        (["31/01/2024", "01/31/2024"], "time_format"),
        (["31/01/24", "30/01/24"], "could be read in several ways"),  # whether or not 2031 lies ahead
        (["2024-01-31 10:00 IST"], "unclear zone 'IST'"),
        (["10:00:00"], "is not a time"),
        (["31 Jan"], "is not a time"),
        (["2024-01-31", "1700"], "line 3: '1700' is not a time"),
    ],
)
def test_an_unclear_time_is_named(saved, cells, message):
    with pytest.raises(InputError, match=message):
        read_times(saved, *cells)


def test_a_format_settles_dates_and_leaves_other_files_alone(saved):
    for cell in ("24/01/31 10", "2024-01-31T10:00:00", TEN_O_CLOCK):
        assert read_times(saved, cell, time_format="%y/%m/%d %H") == [TEN_O_CLOCK]


def test_periods_and_relative_clocks_keep_their_order(saved):
    assert read_times(saved, 3, 11, 40_000, header="period") == [3, 11, 40_000]
    assert (np.diff(read_times(saved, *10 ** np.arange(16))) > 0).all()
    with pytest.raises(InputError, match="dates and others are period numbers"):
        load_data(saved(lines("{},{},{},2024-01-01")), {"from": ["ann"], "to": ["bob"], "time": [3]})


@pytest.mark.parametrize(
    "text",
    [
        "user,item,date,time\na,x,2024-01-31,10:00:00\na,y,2024-02-01,09:00:00\n",
        "a x 2024-01-31 10:00:00\na y 2024-02-01 09:00:00\n",
    ],
)
def test_a_date_and_a_clock_are_one_time(saved, text):
    assert load_data(interactions=saved(text)).time.tolist() == [TEN_O_CLOCK, TEN_O_CLOCK + 23 * 3600]


def test_a_year_a_month_and_a_day_are_one_time(saved):
    data = load_data(interactions=saved("userID\tartistID\ttagID\tday\tmonth\tyear\n2\t52\t13\t31\t1\t2024\n"))
    assert data.time.tolist() == [TEN_O_CLOCK - 36_000]


@pytest.mark.parametrize(
    ("name", "cell"), [("review_id", "170000000{n}"), ("budget", "5000000{n}"), ("release_date", "199{n}-01-01")]
)
def test_other_large_numbers_and_dates_are_not_the_time(saved, name, cell):
    assert load_data(saved(f"user,item,rating,{name}\n" + lines("{},{},{}," + cell))).time is None


def test_periods_of_links_are_not_taken_for_weights():
    events = {"user": ["ann", "bob"], "item": ["x", "x"], "period": [1, 2]}
    dated = [("ann", "bob", 1), ("bob", "cat", 2)]
    with pytest.raises(InputError, match="a weight or a period"):
        load_data(trust=dated, interactions=events)
    data = load_data(None, dated, ReadOptions(trust_columns=[1, 2, "", 3]), interactions=events)
    assert (links(data), data.links.time.tolist()) == (LINKS, [1, 2])


@pytest.mark.parametrize(
    "text", ["source,target,type\nann,bob,trust\nbob,cat,distrust\n", "user,friend,is_blocked\nann,bob,true\n"]
)
def test_distrust_in_words_is_not_read_as_trust(saved, text):
    with pytest.raises(InputError, match="column 3 marks distrust"):
        load_data(RATINGS, saved(text))


@pytest.mark.parametrize(("year", "meant"), [("68", 2068), ("69", 1969), ("74", 1974), ("24", 2024)])
def test_a_year_of_two_digits_does_not_depend_on_today(saved, year, meant):
    moment = datetime.datetime(meant, 1, 31, tzinfo=datetime.UTC).timestamp()
    assert read_times(saved, f"31 Jan {year}") == read_times(saved, f"1/31/{year}") == [moment]


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        ("31.01.24 05:00 EST", "%d.%m.%y %H:%M %Z"),
        ("31.01.24 10:00 UTC", "%d.%m.%y %H:%M %Z"),
        ("Wed JAN 31 11:00 CET 2024", "%a %b %d %H:%M %Z %Y"),
        ("31.01.24 02:00 -0800 PST", "%d.%m.%y %H:%M %z %Z"),
        ("310120241000", "%d%m%Y%H%M"),
    ],
)
def test_a_format_may_name_the_zone(saved, cell, form):
    assert read_times(saved, cell, time_format=form) == [TEN_O_CLOCK]


def test_typed_times_are_the_right_instant():
    moment = datetime.datetime(2024, 1, 31, 5, tzinfo=zoneinfo.ZoneInfo("America/New_York"))
    columns = [pa.array([moment], pa.timestamp(unit, "Asia/Tokyo")) for unit in ("s", "ms", "us", "ns")]
    for time in (*columns, [moment], pd.Series([moment]), np.array(["2024-01-31T10"], "M8[s]"), [TEN_O_CLOCK * 10**9]):
        assert read_events(None, {"user": [1], "item": [2], "time": time}, ReadOptions()).time == [TEN_O_CLOCK]
    mixed = [(1, 2, datetime.date(2024, 1, 31)), (1, 3, moment), (1, 4, None)]
    np.testing.assert_equal(read_events(None, mixed, ReadOptions()).time, [TEN_O_CLOCK - 36_000, TEN_O_CLOCK, np.nan])


@pytest.mark.parametrize("usual", [TEN_O_CLOCK, TEN_O_CLOCK * 1000, 45322 + 10 / 24, 20240131100000])
def test_a_stray_zero_does_not_change_the_unit_of_the_other_times(saved, usual):
    *others, stray = read_times(saved, *[usual] * 20, 0)
    assert set(others) == {TEN_O_CLOCK} and stray <= 0


def test_faulty_rows_are_left_out_and_counted_on_request(saved):
    faulty = [",x,1,", "dan,,1,", "dan,x,-2,", "dan,x,many,", "dan,x,1,soon", "dan,x", "\\N,x,1,", "Total,x,19,"]
    for row in faulty:
        with pytest.raises(InputError, match=r"line 8: .*skip_bad_rows"):
            load_data(interactions=saved("user,item,quantity,time\n" + lines("{},{},{},2024-01-01") + row))
    text = "user,item,quantity,time\n" + lines("{},{},{},2024-01-01") + "\n".join(faulty)
    data = load_data(interactions=saved(text), options=ReadOptions(skip_bad_rows=True))
    assert (counts(data), data.shape) == (RATINGS, (3, 3))
    assert {"left out 2 rows with no user", "left out 1 rows with a negative count"} < set(data.notes)
    assert lines_in([note for note in data.notes if "read" in note or "left out" in note]) == 15


def test_skipping_bad_rows_hides_no_fault_of_a_whole_column(saved):
    for text in ("a,x,1,10:00\nb,x,2,11:00\n", "a;x;1,5;5\nb;x;2.5;6\n"):
        with pytest.raises(InputError, match=r"time_format|has a comma"):
            load_data(saved(text), options=ReadOptions(ratings_columns=[1, 2, 3, 4], skip_bad_rows=True))


def test_the_flags_reach_the_readers(command, saved):
    path = saved(workbook(Notes=[("hi",)], Log=[("Our log",), *TAKEN, (None, "x", 1)]))
    flags = "--sheet=Log", "--skip_rows=1", "--skip_bad_rows"
    done = command("train", f"--interactions={path}", "--model=popular", "--output=model", *flags)
    assert done.code == 0, done.err
    assert "read 6 rows" in done.out + done.err and "left out 1 rows with no user" in done.out + done.err
