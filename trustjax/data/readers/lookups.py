"""Files whose ids are looked up in other data: pairs, users, items, and other programs' output."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT, as_text, escape_formulas, unescape_formulas
from trustjax.data.readers.cells import Reading, Source
from trustjax.data.readers.gathering import read_table
from trustjax.data.readers.names import OUTSIDE, PAIRS, Schema
from trustjax.data.readers.options import DEFAULT_OPTIONS, ReadOptions
from trustjax.data.readers.tables import Table
from trustjax.errors import EmptyError


class Outside(NamedTuple):
    """Another program's output. `kind` says what `value` holds: a `rank`, a `score` or a `prediction`."""

    kind: str
    user: pa.Array
    item: pa.Array
    value: np.ndarray
    fold: np.ndarray | None
    source: str


def read_pairs(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    known: Container[str] = (),
    known_items: Container[str] = (),
    *,
    allow_empty: bool = False,
) -> tuple[pa.Array, pa.Array]:
    """The users and items of a source of pairs, in its order."""
    try:
        table = read_table(source, Reading.of(source, "pairs", PAIRS, options, known=known))
    except EmptyError:
        if allow_empty:
            return as_text([]), as_text([])
        raise
    return _ids(table, "user", known), _ids(table, "item", known_items)


def read_ids(source: Source, schema: Schema, options: ReadOptions, known: Container[str]) -> pa.Array:
    """A file with one id a line."""
    (role,) = schema.roles
    return _ids(read_table(source, Reading.of(source, f"{role}s", schema, options, known=known)), role, known)


def read_outside(source: Source, known: Container[str] = (), known_items: Container[str] = ()) -> Outside:
    """Another program's lists or predictions. Ranks count before predictions, and those before scores."""
    table = read_table(source, Reading.of(source, "predictions", OUTSIDE, DEFAULT_OPTIONS))
    kind = next(kind for kind in ("rank", "prediction", "score") if kind in table.columns)
    numbers = {role: table.numbers(role) for role in (kind, "fold") if role in table.columns}
    for role in numbers.keys() & {"rank", "fold"}:
        table.check(numbers[role] % 1 != 0, role, f"the {role} {{}} is not a whole number")
    fold = numbers["fold"].astype(int) if "fold" in numbers else None
    users, items = _ids(table, "user", known), _ids(table, "item", known_items)
    return Outside(kind, users, items, numbers[kind], fold, table.reading.label)


def _ids(table: Table, role: str, known: Container[str]) -> pa.Array:
    """A column of ids, less the apostrophes that our CSV output puts before a formula."""
    encoded = table.ids(role, known)
    written = encoded.dictionary
    meant = unescape_formulas(written) if table.cells.dialect else written
    if meant is written:
        return encoded.dictionary_decode()
    is_ours = pc.all(pc.equal(escape_formulas(meant), written)).as_py()  # we would have escaped every such id
    chosen = [
        own if own in known and not (is_ours and bare in known) else bare
        for own, bare in zip(written.to_pylist(), meant.to_pylist(), strict=True)
    ]
    return pa.array(chosen, TEXT).take(encoded.indices)
