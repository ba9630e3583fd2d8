"""What is known about items or users beside their events: tokens to learn from, and values to filter on."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trustjax.data.arrays import compressed, pair_matrix, rows_or_empty, take_known
from trustjax.data.ids import UNKNOWN, Ids
from trustjax.data.tokens import Encoder, members
from trustjax.prepared import once, stored

# Each column's kind and cells, as the reader gives them.
type Columns = Mapping[str, tuple[str, pa.Array]]

_OF_VALUES = ("category", "set", "label")


@dataclasses.dataclass(frozen=True, eq=False)
class Values:
    """A column of categories, or of sets of them: the distinct values, and [rows, values] which each row has."""

    names: Ids
    cells: Annotated[sp.csr_array, "rows values"]

    def __post_init__(self) -> None:
        if self.cells.shape[1] != len(self.names):
            raise ValueError("an attribute's cells do not fit its values")

    @stored
    def holders(self) -> Annotated[sp.csr_array, "values rows"]:
        """`cells` transposed."""
        return self.cells.T.tocsr()

    @classmethod
    def of(cls, cells: pa.Array) -> "Values":
        """From a column of text, or of lists of text."""
        rows, values = members(cells)
        names = Ids.collect(values)
        return cls(names, pair_matrix(rows, names.find(values), (len(cells), len(names))))

    def take(self, rows: np.ndarray) -> "Values":
        """Some rows, with only the values that they have."""
        cells = rows_or_empty(self.cells, rows)
        used, columns = np.unique(cells.indices, return_inverse=True)
        return Values(Ids(self.names.names.take(used)), compressed(cells.data, columns, cells.indptr, len(used)))

    def joined(self, other: "Values") -> "Values":
        """These rows, and then the other's."""
        names = self.names.extended(other.names)
        parts = [
            compressed(each.cells.data, each.names.rows_in(names)[each.cells.indices], each.cells.indptr, len(names))
            for each in (self, other)
        ]
        return Values(names, sp.vstack(parts, format="csr").sorted_indices())


@dataclasses.dataclass(frozen=True, eq=False)
class Attributes:
    """A row for each item, or for each user.

    Attributes:
        id_column, kinds: How the file was read, so that new rows are read alike.
        encoders: Of the columns that are learned from. Their tokens lie side by side in `tokens`.
        listed: Whether the file had each row.
        tokens: [rows, tokens] TF-IDF weights. Each attribute's part of a row has length 1, or is empty.
        wishes: For users, their columns that items have too, such as `city`, in the items' tokens.
        values, numbers: For items, the columns that can be filtered on. A blank number is NaN.
    """

    id_column: str
    kinds: dict[str, str]
    encoders: dict[str, Encoder]
    listed: Annotated[np.ndarray, "rows"]
    tokens: Annotated[sp.csr_array, "rows tokens"]
    wishes: Annotated[sp.csr_array, "rows _"]
    values: dict[str, Values]
    numbers: dict[str, Annotated[np.ndarray, "rows", "may be NaN"]]

    def __post_init__(self) -> None:
        if self.tokens.shape[1] != sum(len(encoder.codes) for encoder in self.encoders.values()):
            raise ValueError("the attributes' tokens do not fit their encoders")

    @classmethod
    def of_items(cls, id_column: str, columns: Columns, rows: int, trained: "Attributes | None" = None) -> "Attributes":
        """The rows of a catalogue. New rows of one that was `trained` on get its tokens."""
        values = {name: Values.of(cells) for name, (kind, cells) in columns.items() if kind in _OF_VALUES}
        numbers = {
            name: cells.to_numpy(zero_copy_only=False)
            for name, (kind, cells) in columns.items()
            if kind in ("number", "date")
        }
        return dataclasses.replace(cls.of_users(id_column, columns, rows, trained), values=values, numbers=numbers)

    @classmethod
    def of_users(
        cls,
        id_column: str,
        columns: Columns,
        rows: int,
        trained: "Attributes | None" = None,
        items: "Attributes | None" = None,
    ) -> "Attributes":
        """Likewise for users. Nothing filters on them, so their values are not kept."""
        kinds = {name: kind for name, (kind, _) in columns.items()}
        if trained is None:
            fitted = {name: Encoder.fit(*column) for name, column in columns.items() if column[0] != "label"}
            encoders = {name: encoder for name, (encoder, _) in fitted.items()}
            tokens = _side_by_side([part for _, part in fitted.values()], rows)
        else:
            encoders, tokens, kinds = trained.encoders, trained.encode(columns, rows), kinds | trained.kinds
        wishes = _side_by_side([], rows) if items is None else items.encode(columns, rows)
        return cls(id_column, kinds, encoders, np.ones(rows, bool), tokens, wishes, {}, {})

    def encode(self, columns: Columns, rows: int) -> sp.csr_array:
        """[rows, tokens] for those of some columns that have the name and the sort of one of these attributes."""
        parts = []
        for name, encoder in self.encoders.items():
            kind, cells = columns.get(name, ("", None))
            fits = kind == encoder.kind or (kind in _OF_VALUES and encoder.kind in _OF_VALUES)
            fits = fits and (kind != "vector" or cells.type.list_size == encoder.points.shape[1])
            parts.append(encoder(cells) if fits else sp.csr_array((rows, len(encoder.codes)), dtype=np.float32))
        return _side_by_side(parts, rows)

    @once
    def attribute_of(self) -> np.ndarray:
        """For each token, its attribute's place in `encoders`."""
        widths = [len(encoder.codes) for encoder in self.encoders.values()]
        return np.arange(len(widths), dtype=np.int32).repeat(widths)

    @once
    def rarity(self) -> np.ndarray:
        """Each token's inverse document frequency, as a share of the highest. Sharing a rare value says more."""
        weights = np.concatenate([np.zeros(0, np.float32), *(encoder.weights for encoder in self.encoders.values())])
        return weights / weights.max(initial=1)

    def groups(self, name: str) -> sp.csr_array:
        """[rows, values] which distinct values each row has, of a column that can be filtered on."""
        return self.values[name].cells if name in self.values else self._equal_numbers[name]

    @once
    def _equal_numbers(self) -> dict[str, sp.csr_array]:
        found = {}
        for name, numbers in self.numbers.items():
            values, rows = np.unique(numbers, return_inverse=True), np.arange(len(numbers))
            found[name] = pair_matrix(
                rows, np.where(np.isnan(numbers), UNKNOWN, values[1]), (len(rows), len(values[0]))
            )
        return found

    def take(self, rows: np.ndarray) -> "Attributes":
        """Some rows, which are blank for `UNKNOWN`."""
        return dataclasses.replace(
            self,
            listed=take_known(self.listed, rows, False),
            tokens=rows_or_empty(self.tokens, rows),
            wishes=rows_or_empty(self.wishes, rows),
            values={name: column.take(rows) for name, column in self.values.items()},
            numbers={name: take_known(column, rows, np.nan) for name, column in self.numbers.items()},
        )

    def placed(self, rows: np.ndarray, size: int) -> "Attributes":
        """`size` rows that are blank but for these, which go to `rows`."""
        source = np.full(size, UNKNOWN)
        source[rows] = np.arange(len(rows))
        return self.take(source)

    def replaced_by(self, new: "Attributes") -> "Attributes":
        """These rows, but for those that `new` lists. Both have the same number."""
        size = len(self.listed)
        no_values, no_numbers = Values.of(pa.nulls(size, pa.string())), np.full(size, np.nan)
        both = dataclasses.replace(
            new,
            listed=np.append(self.listed, new.listed),
            tokens=sp.vstack([self.tokens, new.tokens], format="csr"),
            wishes=sp.vstack([self.wishes, new.wishes], format="csr"),
            values={
                name: self.values.get(name, no_values).joined(new.values.get(name, no_values))
                for name in self.values | new.values
            },
            numbers={
                name: np.append(self.numbers.get(name, no_numbers), new.numbers.get(name, no_numbers))
                for name in self.numbers | new.numbers
            },
        )
        return both.take(np.arange(size) + size * new.listed)


def _side_by_side(parts: list[sp.csr_array], rows: int) -> sp.csr_array:
    return sp.hstack(parts, format="csr", dtype=np.float32) if parts else sp.csr_array((rows, 0), dtype=np.float32)
