"""Reading the columns that have a role, batch by batch, so that a large file's text is never all in memory."""

import concurrent.futures

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT
from trustjax.data.readers import times, values
from trustjax.data.readers.cells import Cells, Reading, Source, check_rows
from trustjax.data.readers.columns import assign_roles
from trustjax.data.readers.formats import opened
from trustjax.data.readers.lists import one_id_a_cell
from trustjax.data.readers.tables import Table, encoded, is_list
from trustjax.errors import EmptyError, require

_ROWS_AT_ONCE = 1 << 22


def read_table(source: Source, reading: Reading) -> Table:
    """Reads a source, batch by batch, and settles its columns."""
    with opened(source, reading) as cells:
        check_has_rows(cells, reading)
        roles = assign_roles(cells, reading)
        columns: dict[str, list[pa.Array]] = {role: [] for role in roles if role not in ("clock", "month", "day")}
        encoders = {role: _Encoder() for role in columns if role not in ("time", reading.schema.number)}
        lines = []
        for batch, places in cells.read(list(roles.values())):
            lines.append(places)
            for role, part in _with_whole_time(dict(zip(roles, batch, strict=True)), cells, reading).items():
                is_flat = is_list(part.type) or not pa.types.is_nested(part.type)
                require(is_flat, f"{reading.label}: the {role} column holds records; {reading.advice}")
                if role in encoders and not is_list(part.type):
                    encoders[role].add(part)
                else:
                    columns[role].append(part)
        columns |= {role: [encoder.finish()] for role, encoder in encoders.items() if not columns[role]}
        check_rows(reading.label, rows := sum(map(len, lines)))
        return one_id_a_cell(Table(reading, cells, roles, columns, np.concatenate(lines), np.ones(rows, bool)))


def check_has_rows(cells: Cells, reading: Reading) -> None:
    """Raises `EmptyError` for a source without rows."""
    if not cells.names or not len(cells.peek(0)):
        require(not reading.left_out.total(), f"{reading.label} has no row that can be read")
        raise EmptyError(f"{reading.label} is empty: it has no rows of data")


class _Encoder:
    """Numbers a column's cells as its batches come. That is half the work of reading, so it has its own thread."""

    def __init__(self) -> None:
        self.distinct: list[pa.Array] = []
        self.waiting: list[pa.Array] = []
        self.codes: list[np.ndarray] = []
        self.thread = concurrent.futures.ThreadPoolExecutor(1)
        self.running: concurrent.futures.Future[None] | None = None

    def add(self, cells: pa.Array) -> None:
        self.waiting.append(cells)
        if sum(map(len, self.waiting)) > max([_ROWS_AT_ONCE, *map(len, self.distinct)]):
            self._wait()
            self.running, self.waiting = self.thread.submit(self._encode, self.waiting), []

    def finish(self) -> pa.DictionaryArray:
        self._wait()
        self._encode(self.waiting)
        codes, self.codes, self.waiting = np.concatenate(self.codes), [], []
        return pa.DictionaryArray.from_arrays(codes, self.distinct[0], safe=False)

    def _wait(self) -> None:
        if self.running:
            self.running.result()

    def _encode(self, parts: list[pa.Array]) -> None:
        distinct, codes = encoded(self.distinct + parts)  # the earlier cells come first, and so keep their codes
        self.codes.append(codes[sum(map(len, self.distinct)) :].copy())
        self.distinct = [distinct]


def _with_whole_time(batch: dict[str, pa.Array], cells: Cells, reading: Reading) -> dict[str, pa.Array]:
    if "time" not in batch or is_list(batch["time"].type):
        return batch
    for role, mark in (("month", "-"), ("day", "-"), ("clock", " ")):
        if role in batch:
            start, part = cells.text(batch["time"]), cells.text(batch.pop(role))
            whole = pc.binary_join_element_wise(start, part, pa.scalar(mark, TEXT))
            batch["time"] = pc.if_else(values.is_missing(start) | values.is_missing(part), start, whole)
    if batch["time"].type == TEXT:
        batch["time"] = times.typed(cells.text(batch["time"]), reading.options.time_format)
    return batch
