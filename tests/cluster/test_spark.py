"""On a local cluster with two executors, Spark gives the commands' results. `.ci/spark` runs this."""

import os
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest
from conftest import write_rows

import trustjax
from trustjax import spark

sql = pytest.importorskip("pyspark.sql")

USERS, ITEMS = [f"u{number}" for number in range(60)] + ["new"], [f"i{number}" for number in range(60)] + ["new"]


@pytest.fixture(scope="module")
def session():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, SPARK_SCALA_VERSION="2.13")
    os.environ["SPARK_HOME"] = os.path.dirname(os.path.dirname(sql.__file__))
    settings = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": False}
    settings |= {"spark.sql.shuffle.partitions": 6, "spark.sql.adaptive.enabled": False}
    with sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as started:
        yield started


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    data = trustjax.synthetic_data(users=150, items=80, ratings=2500, links=900, catalogue=True)
    trustjax.fit("trustblend", data, output=path)
    return path


@pytest.mark.parametrize(
    ("name", "ids", "options", "flags"),
    [
        ("recommend", {"user": USERS}, {}, ["--users=ids.csv"]),
        (
            "recommend",
            {"user": USERS * 2},
            {"top": 3, "only": "genre=jazz", "explain": True},
            ["--users=ids.csv", "--top=3", "--only=genre=jazz", "--explain"],
        ),
        ("similar", {"item": ITEMS}, {}, ["--items=ids.csv"]),
        ("similar", {"item": ["i1", "new", "newer", "newest"]}, {}, ["--items=ids.csv"]),
        ("follow", {"user": USERS}, {}, ["--users=ids.csv"]),
        ("predict", {"user": USERS, "item": ITEMS[::-1]}, {}, ["--pairs=ids.csv"]),
    ],
)
def test_results_equal_the_commands(name, ids, options, flags, session, path, command):
    write_rows("ids.csv", [ids, *zip(*ids.values(), strict=True)])
    assert command(name, f"--model_file={path}", *flags, "--output=expected.parquet").code == 0
    expected = pyarrow.parquet.read_table("expected.parquet")
    found = getattr(spark, name)(session.createDataFrame(pa.table(ids)).repartition(4), path, **options).toArrow()
    assert found.column_names == expected.column_names
    order = [(column, "ascending") for column in found.column_names[:2]]
    for ours, theirs in zip(found.sort_by(order).columns, expected.sort_by(order).columns, strict=True):
        wanted = pytest.approx(theirs.to_pylist(), rel=1e-4) if pa.types.is_floating(ours.type) else theirs.to_pylist()
        assert ours.to_pylist() == wanted
    assert len(found)


def test_each_worker_loads_the_model_once(session, path):
    def loads(batches):
        counts = trustjax.spark._loaded.cache_info()
        for batch in batches:
            yield pa.record_batch({"worker": [os.getpid()], "loads": [counts.misses], "rows": [len(batch)]})

    users = session.createDataFrame(pa.table({"user": USERS}))
    assert spark.recommend(users, path).count() == spark.recommend(users, path).count()
    rows = session.range(8, numPartitions=8).mapInArrow(loads, "worker long, loads long, rows long").collect()
    assert len({row.worker for row in rows}) >= 2
    assert {row.loads for row in rows} == {1}


def test_a_mistake_shows_before_the_job_and_a_replaced_file_stops_it(session, path, tiny, small, tmp_path):
    users = session.createDataFrame(pa.table({"user": USERS}))
    with pytest.raises(trustjax.InputError, match="no column 'item'"):
        spark.predict(users, path)
    with pytest.raises(trustjax.InputError, match="colour"):
        spark.recommend(users, path, only="colour=red")
    trustjax.fit("popular", tiny, output=tmp_path / "model")
    lists = spark.recommend(users, tmp_path / "model")
    trustjax.fit("popular", small, output=tmp_path / "model")
    with pytest.raises(Exception, match="was replaced"):
        lists.collect()
