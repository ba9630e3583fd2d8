"""Lists, similar items, people to follow and predictions for a Spark DataFrame of ids. It needs the extra `spark`.

Each function gives the table of `Model`'s method, as a DataFrame. The driver and every worker must be able to read the
model file at the same path.
"""

import functools
import os
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from trustjax.data.ids import UNKNOWN, as_ids
from trustjax.errors import import_extra, require
from trustjax.files import PathLike
from trustjax.serving.model import Model, load

type DataFrame = Any  # PySpark's


def recommend(users: DataFrame, model_file: PathLike, top: int = 10, **options: Any) -> DataFrame:
    """A list for each distinct id in the column `user`. `options` are those of `Model.recommend`."""
    return _answered(_columns(users, "user").distinct(), model_file, Model.recommend, top=top, **options)


def similar(items: DataFrame, model_file: PathLike, top: int = 10, **options: Any) -> DataFrame:
    """The items most like each distinct id in the column `item`. Unknown ones have no rows."""
    return _answered(_columns(items, "item").distinct(), model_file, _similar_to_known, top=top, **options)


def follow(users: DataFrame, model_file: PathLike, top: int = 10) -> DataFrame:
    """People to follow, for each distinct id in the column `user`."""
    return _answered(_columns(users, "user").distinct(), model_file, Model.follow, top=top)


def predict(pairs: DataFrame, model_file: PathLike) -> DataFrame:
    """A predicted rating for each row of the columns `user` and `item`."""
    return _answered(_columns(pairs, "user", "item"), model_file, Model.predict_table)


def _columns(frame: DataFrame, *names: str) -> DataFrame:
    require(hasattr(frame, "mapInArrow"), f"a Spark DataFrame is needed, not {frame!r:.60}")
    for name in names:
        require(name in frame.columns, f"the DataFrame has no column {name!r}; rename one with withColumnRenamed")
    return frame.select(*names)


def _answered(ids: DataFrame, model_file: PathLike, call: Callable[..., pa.Table], **options: Any) -> DataFrame:
    """The driver makes one small request first, which checks the options and gives the result's columns."""
    model, path = load(model_file), os.path.abspath(model_file)
    version = _checksums(path)
    sample = call(model, *(getattr(model, f"{name}s").names[:1] for name in ids.columns), **options)
    types = import_extra("pyspark.sql.pandas.types", "spark")
    schema = types.from_arrow_schema(sample.schema)
    arrow_schema = types.to_arrow_schema(schema)

    def answer(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            yield from call(_loaded(path, version), *batch.columns, **options).cast(arrow_schema).to_batches()

    return ids.mapInArrow(answer, schema)


@functools.lru_cache(1)
def _loaded(path: str, version: tuple[int, ...]) -> Model:
    """Once in each worker. No result may mix the answers of two models."""
    model = load(path)
    require(_checksums(path) == version, f"{path} was replaced after the job was set up; run it again")
    return model


def _checksums(path: str) -> tuple[int, ...]:
    with zipfile.ZipFile(path) as archive:
        return tuple(member.CRC for member in archive.infolist())


def _similar_to_known(model: Model, items: pa.Array, **options: Any) -> pa.Table:
    """A batch may well hold only unknown items, which is an error in `Model.similar`."""
    if (model.items.find(as_ids(items)) == UNKNOWN).all():
        return model.similar(model.items.names[:1], **options)[:0]
    return model.similar(items, **options)
