"""Which column is which: by flag, else by name, else by content and order."""

import collections
import re
from collections.abc import Callable

from trustjax.data.readers import layouts, times, values
from trustjax.data.readers.cells import Cells, Reading
from trustjax.data.readers.names import (
    EVENT,
    INTERACTIONS,
    MAYBE_EVENT,
    OUTSIDE,
    event_meaning,
    event_word,
    is_other_id,
    is_row_label,
    named_columns,
    plain,
)
from trustjax.errors import InputError, require

_SOUNDS_LIKE_TIME = re.compile(r"time|date|stamp|day|(at|on|ts)$")
_NOT_THE_EVENT = re.compile(r"release|birth|publi|signup|regist|expir|delet|yelping")  # dates of the item or the user
_HOSTILE = re.compile(r"(?i)(is_?)?(distrust(s|ed)?|block(s|ed)?|foe|enemy|neg(ative)?|unfollow(ed)?|muted?)")
_NOT_A_COUNT = re.compile(r"price|cost|^(age|year|category|rank|position|lat|lon|lng|latitude|longitude)$")


def assign_roles(cells: Cells, reading: Reading) -> dict[str, int]:
    """The position of each role's column. A time that is spread out also has a `clock`, or a `month` and a `day`."""
    layouts.refuse_other_layouts(cells, reading)
    roles = _flagged_roles(cells, reading) if reading.flagged else _found_roles(cells, reading)
    if reading.schema is INTERACTIONS and "event" not in roles:
        roles |= _event_role(cells, reading, [at for at in range(len(cells.names)) if at not in roles.values()])
        is_found = "event" in roles or not reading.options.event_column or reading.events is not None
        name = reading.options.event_column
        require(is_found, f"{reading.label} has no column {name!r} to spare (--event_column); give a name or a number")
    return _with_clock(roles, cells) if "time" in roles else roles


def find_column(cells: Cells, name: str) -> int | None:
    """The position of the column that a flag names, or numbers from 1, if there is one."""
    is_number = name.isdecimal() and 1 <= int(name) <= len(cells.names)
    for spell in (str, str.casefold, plain):
        names = list(map(spell, cells.names))
        if spell(name) and spell(name) in names and not (is_number and any(map(str.isdecimal, names[:2]))):
            return names.index(spell(name))
    return int(name) - 1 if is_number else None


def _flagged_roles(cells: Cells, reading: Reading) -> dict[str, int]:
    schema, flagged = reading.schema, reading.flagged
    require(
        all(flagged[: schema.required]) and schema.required <= len(flagged) <= len(schema.roles),
        f"{schema.flag} takes the {', '.join(schema.roles)} columns in that order; {schema.required} are needed",
    )
    if reading.lists_from is not None and reading.lists_from == len(cells.names) - 1:
        flagged[1] = flagged[1].removesuffix("-")
    roles = {}
    for role, name in zip(schema.roles, flagged, strict=False):
        if (at := find_column(cells, name)) is not None:
            roles[role] = at
        advice = f"give a name or a number from 1 to {len(cells.names)}"
        require(role in roles or not name, f"{reading.label} has no column {name!r} ({schema.flag}); {advice}")
    require(len(set(roles.values())) == len(roles), f"{schema.flag} names one column twice")
    return roles


def _found_roles(cells: Cells, reading: Reading) -> dict[str, int]:
    schema, names = reading.schema, cells.names

    def check(condition: object, problem: str) -> None:
        if not condition:
            advice = f"{', or' if ';' in problem else ';'} {reading.advice}{layouts.hint(cells, reading)}"
            raise InputError(f"{reading.label}: {problem}{advice}")

    roles = {}
    for role, found in (named_columns(names, schema) if cells.has_header else {}).items():
        check(len(found) == 1, f"several columns could be the {role}")
        roles[role] = found[0]
    missing = [role for role in list(schema.roles)[: schema.required] if role not in roles]
    if schema is OUTSIDE and roles.keys() & {"rank", "score"}:
        missing = [role for role in missing if role != schema.number]
    if "time" in schema.roles:
        roles |= _spread_time(cells, roles)
    free = _free_columns(cells, roles, len(missing))

    if "time" in schema.roles:
        dated = [at for at in free if _holds_times(cells, at, may_be_id=at in free[: len(missing)] and at < 2)]
        free = [at for at in free if at not in dated]
        dated = [at for at in dated if not _NOT_THE_EVENT.search(plain(names[at]))]
        if "time" not in roles and dated:
            check(len(dated) == 1, "several columns hold times")
            roles["time"] = dated[0]

    if schema is INTERACTIONS and len(free) > len(missing):  # in `user,event`, the events are the items
        is_placed = cells.has_header or reading.options.event_column
        roles |= _event_role(cells, reading, free if is_placed else free[len(missing) :])
        free = [at for at in free if at != roles.get("event")]

    spare = free[len(missing) :]
    if schema is INTERACTIONS and spare and not cells.has_header:
        ids = [cells.sample(at) for at in free[:2]]
        check("time" in roles or not any(map(_may_be_epochs, ids)), "cannot tell ids from times")
        check(not any(map(_are_events, ids)), "the first columns hold kinds of event, where ids should be")
    if schema.number is None:
        free = free[: len(missing)]
    elif schema.required == 2 and schema.number not in roles:
        amounts = [at for at in spare if _may_be_amount(cells, at, reading)]
        # Beside named ids, an unknown number could be a sign, and distrust must never be read as trust.
        check(missing or not amounts, f"cannot tell whether column {amounts and amounts[0] + 1} is a {schema.number}")
        if len(spare) == len(amounts) == 1:
            missing.append(schema.number)
        elif schema is not INTERACTIONS:
            roles |= {f"remark {at + 1}": at for at in spare if _may_mark_distrust(cells, at)}
    elif missing == ["rating"]:
        free = [at for at in free if not is_other_id(names[at])]
    check(missing[len(free) :] != ["rating"], "found no rating column; give clicks or purchases with --interactions")
    check(len(free) >= len(missing), f"found no {missing and missing[-1]} column")
    check(not missing or len(free) == len(missing), "cannot tell which columns to read")
    roles.update(zip(missing, free, strict=False))
    return {role: roles[role] for role in [*schema.roles, *roles] if role in roles}


def _free_columns(cells: Cells, roles: dict[str, int], needed: int) -> list[int]:
    """The columns that may still get a role. The fields beside `product.id` tell of the product, not of the event."""
    names = cells.names
    records = tuple(names[at].rpartition(".")[0] + "." for at in roles.values() if names[at].endswith(".id"))
    free = [at for at in range(len(names)) if at not in roles.values() and not names[at].startswith(records)]
    free = [at for at in free if not (cells.has_header and is_row_label(names[at]))]
    while len(free) > needed and not cells.has_header and not any(cells.head(free[0])):  # a sheet from column B
        free.pop(0)
    while len(free) > needed and not cells.has_header and set(cells.head(free[-1])) <= {"", "{}"}:  # NetworkX has {}
        if len(free) == needed + 1 == 3 and not any(cells.head(free[-1])):  # weights may follow further down
            break
        free.pop()
    return free


def _spread_time(cells: Cells, roles: dict[str, int]) -> dict[str, int]:
    names, last = list(map(plain, cells.names)), len(cells.names) - 1
    if "time" not in roles and {"year", "month", "day"} <= set(names):
        return {"time": names.index("year"), "month": names.index("month"), "day": names.index("day")}
    is_bare = not cells.has_header and last > 2  # spaces split a date from its clock
    if is_bare and times.are_clocks(cells.sample(last)) and times.are_dates(cells.sample(last - 1)):
        return {"time": last - 1, "clock": last}
    return {}


def _with_clock(roles: dict[str, int], cells: Cells) -> dict[str, int]:
    names = list(map(plain, cells.names))
    if {"date", "time"} <= set(names) and names[roles["time"]] in ("date", "time"):
        date, clock = names.index("date"), names.index("time")
        if times.are_clocks(cells.sample(clock)):
            return roles | {"time": date, "clock": clock}
    return roles


def _holds_times(cells: Cells, at: int, *, may_be_id: bool) -> bool:
    sample, name = cells.sample(at), cells.names[at]
    if (may_be_id or is_other_id(name)) and not times.are_dates(sample):  # long numeric ids look like epoch times
        return False
    return times.are_times(sample, expected=not cells.has_header or bool(_SOUNDS_LIKE_TIME.search(plain(name))))


def _may_be_epochs(sample: list[str]) -> bool:
    is_varied = values.are_numbers(sample) and len(set(sample)) > max(1, 0.9 * len(sample))
    return is_varied and all(times.are_times([end], expected=False) for end in (min(sample), max(sample)))


def _event_role(cells: Cells, reading: Reading, free: list[int]) -> dict[str, int]:
    """The event column: by flag, else by name, else by words that we, the user or training gave a meaning."""
    flag, names = str(reading.options.event_column or ""), {at: plain(cells.names[at]) for at in free}
    flagged = [at for at in free if at == find_column(cells, flag)]
    words = {event_word(str(word)) for word in (*reading.options.mapping("event_kinds"), *(reading.events or ()))}
    if flag and (reading.events is None or (flagged and not flag.isdecimal())):
        found = flagged
    else:  # a test file need not have the column that training had
        named = sorted((at for at in free if names[at] in EVENT), key=lambda at: EVENT.index(names[at]))
        maybe = named or [at for at in free if names[at] in MAYBE_EVENT]
        others = [at for at in free if words and (at in flagged or not values.are_numbers(cells.sample(at)))]
        found = [at for at in maybe if _are_events(cells.sample(at))] or named
        found = found or [at for at in others if _are_events(cells.sample(at), words.__contains__)]
    return {"event": found[0]} if found else {}


def _are_events(sample: list[str], is_known: Callable[[str], object] = event_meaning) -> bool:
    """Whether cells are a few words, most of which are known as kinds of event."""
    counts = collections.Counter(sample)
    known = (count for word, count in counts.items() if is_known(event_word(word)))
    return 0 < len(counts) <= 30 and 2 * sum(known) >= len(sample)


def _may_be_amount(cells: Cells, at: int, reading: Reading) -> bool:
    sample, name = cells.sample(at), cells.names[at]
    if is_other_id(name) or (reading.schema is INTERACTIONS and _NOT_A_COUNT.search(plain(name))):
        return False
    return values.are_numbers(sample) if name else not sample or any(map(values.is_value, sample))


def _may_mark_distrust(cells: Cells, at: int) -> bool:
    sample = cells.sample(at)
    return marks_distrust(cells.names[at]) or (bool(sample) and all(map(str.isalpha, sample)))


def marks_distrust(word: str) -> bool:
    """Whether a column's name, or a word in it, says that a link is hostile."""
    return bool(_HOSTILE.fullmatch(word))
