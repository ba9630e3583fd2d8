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
    TIME,
    TRUST,
    is_other_id,
    is_row_label,
    named_columns,
    plain,
)
from trustjax.errors import InputError, require

_SOUNDS_LIKE_TIME = re.compile(r"time|date|stamp|day|(at|on|ts)$")
_NOT_THE_EVENT = re.compile(r"release|birth|publi|signup|regist|expir|delet|yelping")  # dates of the item or the user
_HOSTILE = r"(?i)^(is_?)?(distrust(s|ed)?|block(s|ed)?|foe|enemy|neg(ative)?|unfollow(ed)?|mute[d]?)$"
_NOT_A_COUNT = re.compile(r"price|cost|^(age|year|category|rank|position|lat|lon|lng|latitude|longitude)$")


def assign_roles(cells: Cells, expected: Expected) -> dict[str, int]:
    """The position of each role's column."""
    if expected.flagged:
        return _flagged_roles(cells, expected)
    kind = expected.kind

    def check(condition: object, problem: str) -> None:
        if not condition:
            advice = f"{', or' if ';' in problem else ';'} {expected.advice}{layouts.hint(cells, expected)}"
            raise InputError(f"{expected.source}: {problem}{advice}")

    roles = {}
    for role, found in named_columns(cells.names or (), kind).items():
        check(len(found) == 1, f"several columns could be the {role}")
        roles[role] = found[0]
    missing = [role for role in list(kind.roles)[: kind.required] if role not in roles]
    if kind is OUTSIDE and roles.keys() & {"rank", "score"}:
        missing = [role for role in missing if role != kind.number]
    free = [at for at in range(len(cells.columns)) if at not in roles.values()]
    free = [at for at in free if not (cells.names and is_row_label(cells.name(at)))]
    while len(free) > len(missing) and not cells.names and not any(cells.head(free[0])):  # a sheet from column B
        free.pop(0)
    if len(free) > len(missing) and set(cells.head(free[-1])) == {"{}"}:  # NetworkX's edges without attributes
        free.pop()

    if "time" in kind.roles:
        dated = [at for at in free if _holds_times(cells, at, may_be_id=at in free[: len(missing)] and at < 2)]
        free = [at for at in free if at not in dated]
        dated = [at for at in dated if not _NOT_THE_EVENT.search(plain(cells.name(at)))]
        if "time" not in roles and dated:
            check(len(dated) == 1, "several columns hold times")
            roles["time"] = dated[0]

    spare = free[len(missing) :]
    if kind is INTERACTIONS and spare and not cells.names and "time" not in roles:
        check(not any(_may_be_epochs(cells, at) for at in free[:2]), "cannot tell ids from times")
    if kind.number is None:
        free = free[: len(missing)]
    elif kind.required == 2 and kind.number not in roles:
        amounts = [at for at in spare if _may_be_amount(cells, at, expected)]
        # Beside named ids, an unknown number could be a sign, and distrust must never be read as trust.
        check(missing or not amounts, f"cannot tell whether column {amounts and amounts[0] + 1} is a {kind.number}")
        for at in spare if kind is TRUST else ():
            check(not _marks_distrust(cells, at), f"column {at + 1} marks distrust; move those rows to --distrust")
        if len(spare) == len(amounts) == 1:
            missing.append(kind.number)
    elif missing == ["rating"]:
        free = [at for at in free if not is_other_id(cells.name(at))]
    check(missing[len(free) :] != ["rating"], "found no rating column; give clicks or purchases with --interactions")
    check(len(free) >= len(missing), f"found no {missing and missing[-1]} column")
    check(not missing or len(free) == len(missing), "cannot tell which columns to read")
    roles.update(zip(missing, free, strict=False))
    return {role: roles[role] for role in kind.roles if role in roles}


def _holds_times(cells: Cells, at: int, *, may_be_id: bool) -> bool:
    sample, name = cells.sample(at), cells.name(at)
    if not values.are_numbers(sample):
        return times.are_dates(sample)
    if may_be_id or is_other_id(name):  # long numeric ids look like epoch times
        return False
    return times.are_calendar_numbers(sample, expected=not cells.names or bool(_SOUNDS_LIKE_TIME.search(plain(name))))


def _may_be_epochs(cells: Cells, at: int) -> bool:
    sample = cells.sample(at)
    is_varied = values.are_numbers(sample) and len(set(sample)) > max(1, 0.9 * len(sample))
    return is_varied and all(times.are_calendar_numbers([end], expected=False) for end in (min(sample), max(sample)))


def _marks_distrust(cells: Cells, at: int) -> bool:
    if re.match(_HOSTILE, cells.name(at)):
        return True
    is_words = all(cell.isalpha() for cell in cells.sample(at))
    return is_words and bool(pc.any(pc.match_substring_regex(cells.text(at).unique(), _HOSTILE)).as_py())


def _may_be_amount(cells: Cells, at: int, expected: Expected) -> bool:
    sample, name = cells.sample(at), cells.name(at)
    if is_other_id(name) or (expected.kind is INTERACTIONS and _NOT_A_COUNT.search(plain(name))):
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
