"""Which column is which: the names we know for each kind of file, and how the rest are settled."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from trustjax.data import values
from trustjax.errors import InputError, require

_SUFFIXES = re.compile(r"(?<=.)(user|node|account|member)?(ids?|idx|uuid|name|key|no|number|code)?$")
_ROW_LABELS = {"", "id", "index", "unnamed0", "row", "rowid", "indexlevel0"}
_TIME = """
    time timestamp ts date datetime when created createdat updated updatedat ratedat since unixreviewtime
""".split()
_USER = """
    user u uid customer member reviewer rater person account client reader viewer visitor profile
""".split()
_ITEM = """
    item i iid movie film book isbn product sku asin title article song track game business venue recipe artist
""".split()
_RATING = """
    rating ratings rate r stars star score overall grade value vote bookrating starrating ratingvalue
""".split()
_COUNT = """
    count counts playcount plays clicks views purchases quantity qty frequency freq times n weight
""".split()
_PREDICTION = """
    prediction predicted pred estimate est score rating
""".split()
_TRUSTER = """
    truster trustor follower source src from requester
""".split()
_TRUSTEE = """
    trustee followee target dst dest destination to trusted trusts followed following follows friend
""".split()
_WEIGHT = """
    weight w trust trustvalue trustscore trustrating trustlevel value strength sign rating score level
""".split()


@dataclasses.dataclass(frozen=True)
class Kind:
    """A kind of file.

    Attributes:
        roles: The known names of each role's column, best first. Roles stand in their order in a headerless file.
        required: How many of the roles must be there.
        number: The role that holds numbers, if any.
        flag: The flag that names the columns.
    """

    roles: Mapping[str, Sequence[str]]
    required: int
    number: str | None
    flag: str


RATINGS = Kind({"user": _USER, "item": _ITEM, "rating": _RATING, "time": _TIME}, 3, "rating", "--ratings_columns")
TRUST = Kind(
    {"truster": _TRUSTER, "trustee": _TRUSTEE, "weight": _WEIGHT, "time": _TIME}, 2, "weight", "--trust_columns"
)
PREDICTIONS = Kind({"user": _USER, "item": _ITEM, "prediction": _PREDICTION}, 3, "prediction", "a header")
INTERACTIONS = Kind(
    {"user": _USER, "item": _ITEM, "count": _COUNT + _RATING, "time": _TIME}, 2, "count", "--interactions_columns"
)
OUTSIDE = Kind(
    {
        "user": _USER,
        "item": _ITEM,
        "prediction": [name for name in _PREDICTION if name != "score"],
        "score": ["score"],
        "rank": ["rank", "position"],
        "fold": ["fold"],
    },
    3,
    "prediction",
    "a header",
)
PAIRS = Kind({"user": _USER, "item": _ITEM}, 2, None, "--pairs_columns")
USERS = Kind({"user": [*_USER, "id"]}, 1, None, "a header")
ITEMS = Kind({"item": [*_ITEM, "id"]}, 1, None, "a header")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _stem(name: str) -> str:
    """`User ID`, `userId` and `user_id` all become `user`, and `from_user_2` becomes `from`."""
    return _SUFFIXES.sub("", _plain(re.sub(r"(?<=\w)([_ ][ab]|[_ ]?[12])$", "", name.casefold())), count=1)


def _match(name: str, known: Sequence[str]) -> int | None:
    """How far down the list of known names this one is."""
    return next((known.index(form) for form in (_plain(name), _stem(name)) if form in known), None)


def names_columns(cells: Sequence[str], kind: Kind, flagged: Sequence[str]) -> bool:
    """Whether a row holds names that we know or that the user flagged, and so is a header."""
    if names := {name.casefold() for name in flagged if name and not name.isdigit()}:
        return names <= {cell.casefold() for cell in cells}
    if any(values.is_number(cell) for cell in cells):
        return False
    known = [name for names in kind.roles.values() for name in names] + (_USER if kind is TRUST else [])
    # `user1,user2` heads a list of links, and `u1,u2` or `user1,item1` is a row of data.
    if kind is TRUST and [_plain(cell).removesuffix("id") for cell in cells[:2]] == ["user1", "user2"]:
        return True
    hits = sum(len(cell) > 1 and not cell[-1].isdigit() and _match(cell, known) is not None for cell in cells)
    return hits >= min(2, kind.required)


def assign_roles(
    names: Sequence[str] | None, columns: Sequence[pa.Array], kind: Kind, flagged: Sequence[str], source: str
) -> dict[str, int]:
    """The position of each role's column: by flag, else by name, else by content and order."""
    if flagged:
        return _flagged_roles(names, len(columns), kind, flagged, source)
    advice = f"name the {', '.join(kind.roles)} columns, in that order, with {kind.flag}"
    roles = _named_roles(names, kind, f"{source}: {{}}; {advice}") if names else {}
    free = [at for at in range(len(columns)) if at not in roles.values()]
    if names:
        free = [at for at in free if _plain(names[at]) not in _ROW_LABELS]
    missing = [role for role in list(kind.roles)[: kind.required] if role not in roles]
    if kind is OUTSIDE and roles.keys() & {"rank", "score"}:
        missing = [role for role in missing if role != "prediction"]

    if "time" in kind.roles:
        # Long numeric ids look like epoch times, so the first two columns count only if they hold dates.
        times = [at for at in free if values.holds_times(columns[at], epochs=at >= 2)]
        free = [at for at in free if at not in times]
        if "time" not in roles and times:
            require(len(times) == 1, f"{source}: several columns hold times; {advice}")
            roles["time"] = times[0]
    if kind in (TRUST, INTERACTIONS) and kind.number not in roles and len(free) > len(missing):
        if not missing:
            # An unnamed number could be a sign, and distrust must never be read as trust.
            free = [at for at in free if values.holds_numbers(columns[at])]
        elif len(free) == len(missing) + 1:
            missing.append(str(kind.number))
        require(
            missing or not free,
            f"{source}: cannot tell whether column {free and free[0] + 1} is a {kind.number}; {advice}",
        )
    if kind.number is None:
        free = free[: len(missing)]
    require(len(free) >= len(missing), f"{source}: found no {missing and missing[-1]} column; {advice}")
    require(not missing or len(free) == len(missing), f"{source}: cannot tell which columns to read; {advice}")
    roles.update(zip(missing, free, strict=False))
    return {role: roles[role] for role in kind.roles if role in roles}


def _named_roles(names: Sequence[str], kind: Kind, message: str) -> dict[str, int]:
    roles: dict[str, int] = {}
    for role, known in kind.roles.items():
        if found := _best_columns(names, known):
            require(len(found) == 1, message.format(f"several columns could be the {role}"))
            roles[role] = found[0]
    if kind is TRUST:  # a plain `user` takes whichever end of the link is left
        ends = [role for role in ("truster", "trustee") if role not in roles]
        roles.update(zip(ends, _best_columns(names, _USER), strict=False))
    return roles


def _best_columns(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """The columns with the best known name. `user_id` beats `user_name`, and `rating_id` is no rating."""
    holds_ids = known not in (_RATING, _PREDICTION, _WEIGHT, _TIME, _COUNT + _RATING)
    ranks = {
        at: (rank, "name" in name.casefold())
        for at, name in enumerate(names)
        if (rank := _match(name, known)) is not None and (holds_ids or _plain(name) in known)
    }
    return [at for at, rank in ranks.items() if rank == min(ranks.values())]


def _flagged_roles(
    names: Sequence[str] | None, width: int, kind: Kind, flagged: Sequence[str], source: str
) -> dict[str, int]:
    require(
        all(flagged[: kind.required]) and kind.required <= len(flagged) <= len(kind.roles),
        f"{kind.flag} takes the {', '.join(kind.roles)} columns in that order; the first {kind.required} are needed",
    )
    lowered = [name.casefold() for name in names or ()]
    roles = {}
    for role, name in zip(kind.roles, flagged, strict=False):
        if name.casefold() in lowered and name:
            roles[role] = lowered.index(name.casefold())
        elif name.isdigit() and 1 <= int(name) <= width:
            roles[role] = int(name) - 1
        elif name:
            raise InputError(
                f"{source} has no column {name!r} ({kind.flag}); give a name or a number from 1 to {width}"
            )
    require(len(set(roles.values())) == len(roles), f"{kind.flag} names one column twice")
    return roles
