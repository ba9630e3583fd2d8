"""Users' files and tables, as checked rows.

A source passes through these steps:

    packing, formats         a path -> a stream, and its format
    text, objects            text, or a table with types -> `Cells`; `dialects` and `headers` serve text
    columns, gathering       `Cells` -> a `Table` of the columns that have a role, by the words in `names`
    entries, lookups         a `Table` -> ids, with `values`, `scales` and `times` for the other columns
    attributes               `Cells` -> a row for each item or user, with `attribute_values` for each column

`kinds` reads an event column, `lists` several ids in a cell, and `layouts` names what only looks like rows of pairs.
"""

from trustjax.data.readers.attribute_values import parse_date
from trustjax.data.readers.attributes import ATTRIBUTE_KINDS, AttributeRows, read_attributes
from trustjax.data.readers.cells import Source
from trustjax.data.readers.entries import Entries, read_events, read_interactions, read_links, read_ratings
from trustjax.data.readers.kinds import MEANINGS
from trustjax.data.readers.lookups import Outside, read_ids, read_outside, read_pairs
from trustjax.data.readers.names import ITEMS, USERS
from trustjax.data.readers.options import DEFAULT_OPTIONS, ReadOptions
from trustjax.data.readers.times import check_same_clock
from trustjax.data.readers.values import is_number

__all__ = [
    "ATTRIBUTE_KINDS",
    "DEFAULT_OPTIONS",
    "ITEMS",
    "MEANINGS",
    "USERS",
    "AttributeRows",
    "Entries",
    "Outside",
    "ReadOptions",
    "Source",
    "check_same_clock",
    "is_number",
    "parse_date",
    "read_attributes",
    "read_events",
    "read_ids",
    "read_interactions",
    "read_links",
    "read_outside",
    "read_pairs",
    "read_ratings",
]
