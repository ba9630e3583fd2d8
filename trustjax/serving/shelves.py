"""The sets of items that a request can ask for: by attributes, new ones, trustees' and the user's own."""

import functools
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries, rows_or_empty
from trustjax.data.attributes import Attributes, Values
from trustjax.data.dataset import Dataset
from trustjax.data.ids import as_categories, as_ids, value_text
from trustjax.data.profiles import Profiles
from trustjax.errors import InputError, require, require_choice
from trustjax.prepared import once
from trustjax.serving.top import Shelf

NAMED = ("trustees", "new", "again")
# Such as "price<20", several of those, or a mapping from attributes to a value or to several.
type Conditions = str | Iterable[str] | Mapping[str, Any]

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_KEPT_SHELVES = 32
_NEWEST_SHARE = 0.1  # of the events


class Condition(NamedTuple):
    """An attribute, how it is compared, and with what."""

    name: str
    comparison: str
    value: str


def parse(flag: str, conditions: Conditions | None) -> tuple[Condition, ...]:
    """Conditions as the user wrote them. A value is only ever compared."""
    if isinstance(conditions, Mapping):
        pairs = [(name, value) for name, values in conditions.items() for value in as_ids(values).to_pylist()]
        return tuple(Condition(name, "=", value) for name, value in pairs)
    found = []
    for text in conditions if isinstance(conditions, Iterable) and not isinstance(conditions, str) else [conditions]:
        if text is None:
            continue
        if not (match := re.fullmatch(r"(?s)(.+?)(!=|<=|>=|=|<|>)(.*\S.*)", value_text(text))):
            raise InputError(f"--{flag} takes an attribute and a value, such as city=Phoenix, not {text!r}")
        found.append(Condition(*map(str.strip, match.groups())))
    return tuple(found)


class Shelves:
    """A data set's shelves. The last few that were asked for are kept."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._all = data, Shelf(len(data.items))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelves, (self._data,)

    def shelf(self, conditions: tuple[Condition, ...] = (), *, new: bool = False) -> Shelf:
        """The items that meet all conditions, of which `=` values of one attribute are alternatives."""
        return self._kept(conditions, new) if conditions or new else self._all

    @once
    def _kept(self) -> Any:
        return functools.lru_cache(_KEPT_SHELVES)(functools.partial(_filtered, self._data))


def _filtered(data: Dataset, conditions: tuple[Condition, ...], new: bool) -> Shelf:
    masks: dict[object, np.ndarray] = {"new": _new_items(data)} if new else {}
    for condition in conditions:
        key, mask = condition[:2] if condition.comparison == "=" else condition, meeting(data, condition)
        masks[key] = masks[key] | mask if key in masks else mask
    return Shelf(len(data.items), functools.reduce(np.logical_and, masks.values()))


def _new_items(data: Dataset) -> np.ndarray:
    new, older = data.known_items, data.before(data.moment(1 - _NEWEST_SHARE)) if data.timed else data
    new[older.events.item] = False
    return new


def catalogue_of(data: Dataset, name: str) -> Attributes:
    """The catalogue, if it has an attribute that can be filtered on."""
    if (catalogue := data.item_attributes) is None:
        raise InputError(f"this model has no catalogue, so it knows no {name!r}; train it with --item_attributes")
    if name not in catalogue.values and name not in catalogue.numbers:
        require(
            name not in catalogue.kinds, f"{name!r} was read as {catalogue.kinds.get(name)}, which cannot be compared"
        )
        require_choice("attribute", name, [*catalogue.values, *catalogue.numbers])
    return catalogue


def meeting(data: Dataset, condition: Condition) -> np.ndarray:
    """Whether each item meets a condition. A blank meets only `!=`."""
    name, comparison, value = condition
    catalogue = catalogue_of(data, name)
    if name in catalogue.values:
        require(comparison not in _COMPARISONS, f"{name!r} is a category, so it takes = or !=, not {comparison}")
        equal = _holders(catalogue.values[name], value)
    else:
        number = _number(catalogue.kinds[name], name, value)
        if comparison in _COMPARISONS:
            return _COMPARISONS[comparison](catalogue.numbers[name], number)
        equal = catalogue.numbers[name] == number
    return equal if comparison == "=" else ~equal


def _holders(column: Values, value: str) -> np.ndarray:
    mask = np.zeros(column.cells.shape[0], bool)
    mask[rows_or_empty(column.holders, column.names.find(as_categories(as_ids(value)))).indices] = True
    return mask


def _number(kind: str, name: str, value: str) -> float:
    from trustjax.data import readers

    if kind == "date":
        return readers.parse_date(value)
    require(readers.is_number(value), f"{name!r} is a number, so it cannot be compared with {value!r}")
    return float(value.replace(",", "."))


def liked_by(data: Dataset, people: np.ndarray) -> sp.csr_array:
    """[people, items], true for what each liked among the items that connect people."""
    theirs = data.of_users(people)
    return only_entries(theirs.matrix(theirs.liked), theirs.liked & data.connects[theirs.item])


def personal(name: str, data: Dataset, profile: Profiles) -> np.ndarray:
    """The items of one profile's shelf `trustees` or `again`."""
    if name == "trustees":
        return liked_by(data, profile.links.trustees.indices).indices
    return profile.own.item[profile.own.liked]
