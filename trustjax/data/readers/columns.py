"""Which column is which: by flag, else by name, else by content and order."""

import dataclasses
import re

import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.ids import TEXT
from trustjax.data.readers import layouts, times, values
from trustjax.data.readers.cells import Cells
from trustjax.data.readers.headers import Expected
from trustjax.data.readers.names import (
    INTERACTIONS,
    OUTSIDE,
    RATINGS,
    TIME,
    is_other_id,
    is_row_label,
    named_columns,
    plain,
)
from trustjax.errors import InputError, require

_SOUNDS_LIKE_TIME = re.compile(r"time|date|stamp|day|(at|on|ts)$")
_NOT_THE_EVENT = re.compile(r"release|birth|publi|signup|regist|expir|yelping")  # dates of the item or the user
_NOT_A_COUNT = re.compile(r"price|cost|^(age|year|category|rank|position|lat|lon|lng|latitude|longitude)$")


def assign_roles(cells: Cells, expected: Expected) -> dict[str, int]:
    """The position of each role's column."""
    if expected.flagged:
        return _flagged_roles(cells, expected)
    kind, names = expected.kind, cells.names

    def unless(condition: object, problem: str) -> None:
        if not condition:
            raise InputError(f"{expected.source}: {problem}; {expected.advice}{layouts.hint(cells, expected)}")

    roles = {}
    for role, found in named_columns(names or (), kind).items():
        unless(len(found) == 1, f"several columns could be the {role}")
        roles[role] = found[0]
    missing = [role for role in list(kind.roles)[: kind.required] if role not in roles]
    if kind is OUTSIDE and roles.keys() & {"rank", "score"}:
        missing = [role for role in missing if role != kind.number]
    free = [
        at for at in range(len(cells.columns)) if at not in roles.values() and not (names and is_row_label(names[at]))
    ]
    while len(free) > len(missing) and not names and _is_empty(cells, free[0]):  # a sheet that starts in column B
        free.pop(0)

    if "time" in kind.roles:
        dated = [at for at in free if _holds_times(cells, at, may_be_id=at in free[: len(missing)] and at < 2)]
        free = [at for at in free if at not in dated]
        dated = [at for at in dated if not (names and _NOT_THE_EVENT.search(plain(names[at])))]
        if "time" not in roles and dated:
            unless(len(dated) == 1, "several columns hold times")
            roles["time"] = dated[0]
    if kind.number is None:
        free = free[: len(missing)]
    elif kind.required == 2 and kind.number not in roles and len(free) > len(missing):
        amounts = [at for at in free[len(missing) :] if _may_be_amount(cells, at, expected)]
        if not missing and amounts:  # an unnamed number could be a sign, and distrust must never be read as trust
            unless(False, f"cannot tell whether column {amounts[0] + 1} is a {kind.number}")
        if amounts == free[len(missing) :] == free[-1:]:
            missing.append(kind.number)
    if kind is RATINGS and missing[len(free) :] == ["rating"]:
        unless(False, "found no rating column, so give clicks or purchases with --interactions")
    unless(len(free) >= len(missing), f"found no {missing and missing[-1]} column")
    unless(not missing or len(free) == len(missing), "cannot tell which columns to read")
    roles.update(zip(missing, free, strict=False))
    return {role: roles[role] for role in kind.roles if role in roles}


def _is_empty(cells: Cells, at: int) -> bool:
    return not any(cells.head(at))


def _holds_times(cells: Cells, at: int, *, may_be_id: bool) -> bool:
    sample = cells.sample(at)
    if not values.are_numbers(sample):
        return times.are_dates(sample)
    name = plain(cells.names[at]) if cells.names else "time"
    if may_be_id or is_other_id(name):  # long numeric ids look like epoch times
        return False
    return times.are_calendar_numbers(sample, expected=bool(_SOUNDS_LIKE_TIME.search(name)))


def _may_be_amount(cells: Cells, at: int, expected: Expected) -> bool:
    name, sample = plain(cells.names[at]) if cells.names else "", cells.sample(at)
    if is_other_id(name) or (expected.kind is INTERACTIONS and _NOT_A_COUNT.search(name)):
        return False
    return values.are_numbers(sample) if name else not sample or any(map(values.is_value, sample))


def _flagged_roles(cells: Cells, expected: Expected) -> dict[str, int]:
    kind, flagged, width = expected.kind, expected.flagged, len(cells.columns)
    require(
        all(flagged[: kind.required]) and kind.required <= len(flagged) <= len(kind.roles),
        f"{kind.flag} takes the {', '.join(kind.roles)} columns in that order; the first {kind.required} are needed",
    )
    lowered = [name.casefold() for name in cells.names or ()]
    roles = {}
    for role, name in zip(kind.roles, flagged, strict=False):
        if name.casefold() in lowered and name and not (name.isdecimal() and any(map(str.isdecimal, lowered[:2]))):
            roles[role] = lowered.index(name.casefold())
        elif name.isdecimal() and 1 <= int(name) <= width:
            roles[role] = int(name) - 1
        elif name:
            raise InputError(
                f"{expected.source} has no column {name!r} ({kind.flag}); give a name or a number from 1 to {width}"
            )
    require(len(set(roles.values())) == len(roles), f"{kind.flag} names one column twice")
    return roles


def with_whole_times(cells: Cells, expected: Expected) -> Cells:
    """Joins a time that is spread over columns: a date and a clock, or a year, a month and a day."""
    if "time" not in expected.kind.roles:
        return cells
    names, columns = list(cells.names or ()), list(cells.columns)
    plains, is_bare = list(map(plain, names)), not names and not expected.flagged and len(columns) > 3

    def joined(places: list[int], separator: str) -> pa.Array:
        parts = [cells.text(at) for at in places]
        whole = pc.binary_join_element_wise(*parts, pa.scalar(separator, TEXT))
        return pc.if_else(pc.equal(parts[0], ""), parts[0], pc.utf8_rtrim_whitespace(whole))

    if {"year", "month", "day"} <= set(plains) and set(TIME).isdisjoint(plains) and not expected.flagged:
        year, month, day = places = [plains.index(part) for part in ("year", "month", "day")]
        columns[year], names[year], names[month], names[day] = joined(places, "-"), "date", "", ""
    elif {"date", "time"} <= set(plains) and times.are_clocks(cells.sample(plains.index("time"))):
        date, clock = places = [plains.index("date"), plains.index("time")]
        columns[date] = columns[clock] = joined(places, " ")
    elif is_bare and times.are_clocks(cells.sample(-1)) and times.are_dates(cells.sample(-2)):  # as spaces split them
        columns[-2:] = [joined([-2, -1], " ")]
    return dataclasses.replace(cells, names=names or None, columns=columns)
