"""The kinds of file, and the names that their columns go by."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence

from trustjax.data.readers.values import is_number

# Each list has its best name first.
USER = """
    user u uid customer member reviewer rater person account client reader viewer visitor profile
    listener player buyer shopper subscriber student learner session
""".split()
_ITEM = """
    item i iid movie film book isbn product sku asin parentasin article song track game business venue recipe
    video episode anime course app listing post news title show podcast album artist page url content stock
    restaurant hotel place poi location beer wine joke history
""".split()
_RATING = """
    rating ratings rate r stars star score overall grade value vote bookrating starrating ratingvalue
    userrating reviewscore reviewrating reviewoverall
""".split()
COUNT = """
    count counts playcount plays listens listencount clicks clickcount views viewcount visits purchases purchasecount
    quantity qty frequency freq cnt
""".split()
_WEAK_COUNT = "times n weight strength confidence label click clicked liked purchased".split()
_PREDICTION = "prediction predicted pred estimate est predictedrating rating".split()
TIME = """
    time timestamp ts date datetime when created createdat updated updatedat ratedat since unixreviewtime
    unixtime epoch period timeperiod timestep
""".split()
_TRUSTER = "truster trustor follower source src from requester sender followedby trustedby distruster blocker".split()
_TRUSTEE = """
    trustee followee target dst dest destination to trusted trusts followed following follows friend
    receiver recipient addressee leader distrustee distrusted blocked
""".split()
_WEIGHT = "weight w trust trustvalue trustscore trustrating trustlevel value strength sign rating score level".split()

_SUFFIXES = re.compile(r"(?<=.)(user|node|account|member)?(ids?|idx|uuid|name|key|no|number|code)?$")
_SINGULAR = {"news", "series", "species", "follows", "trusts"}
_ID_WORDS = {"id", "ids", "idx", "no", "number", "code", "key", "sku", "phone", "zip"}
_ROW_LABELS = {"", "id", "index", "unnamed0", "row", "rowid", "indexlevel0"}


@dataclasses.dataclass(frozen=True, eq=False)
class Kind:
    """A kind of file.

    Attributes:
        roles: The known names of each role's column. Roles stand in their order in a headerless file, ids first.
        required: How many of the roles must be there.
        number: The role that holds numbers, if any.
        flag: The flag that names the columns.
        is_lookup: Whether its ids are looked up in other data, and so may be copied from our output.
    """

    roles: Mapping[str, Sequence[str]]
    required: int
    number: str | None
    flag: str
    is_lookup: bool = False

    @property
    def id_roles(self) -> list[str]:
        """The roles that hold ids."""
        return list(self.roles)[:2]


_PAIR = {"user": USER, "item": _ITEM}
RATINGS = Kind({**_PAIR, "rating": _RATING, "time": TIME}, 3, "rating", "--ratings_columns")
INTERACTIONS = Kind(
    {**_PAIR, "count": COUNT + _WEAK_COUNT + _RATING, "time": TIME}, 2, "count", "--interactions_columns"
)
TRUST = Kind(
    {"truster": _TRUSTER, "trustee": _TRUSTEE, "weight": _WEIGHT, "time": TIME}, 2, "weight", "--trust_columns"
)
_OUTPUTS = {"prediction": _PREDICTION, "score": ["score"], "rank": ["rank", "position"], "fold": ["fold"]}
OUTSIDE = Kind(_PAIR | _OUTPUTS, 3, "prediction", "a header", is_lookup=True)
PAIRS = Kind(_PAIR, 2, None, "--pairs_columns", is_lookup=True)
USERS = Kind({"user": [*USER, "id"]}, 1, None, "a header", is_lookup=True)
ITEMS = Kind({"item": [*_ITEM, "id"]}, 1, None, "a header", is_lookup=True)


def plain(name: str) -> str:
    """A name's letters and digits, less a type such as RecBole's `:token`."""
    return re.sub(r":(token|token_seq|float)$|[\W_]", "", name.casefold())


@functools.lru_cache(1024)
def _forms(name: str) -> tuple[str, str, str]:
    """A name as it is, as a stem, and in the singular. `User ID` and `user_2` become `user`, and so does `users`."""
    stem = _SUFFIXES.sub("", plain(re.sub(r"(?<=\w)([_ ][ab]|[_ ]?[12])$", "", name.casefold())), count=1)
    return plain(name), stem, _SUFFIXES.sub("", re.sub(r"s?list$|s$", "", plain(name)), count=1)


def _rank(name: str, known: Sequence[str]) -> tuple[bool, int] | None:
    """Whether only the singular is known, and how far down the list of known names it is."""
    return next(((at == 2, known.index(form)) for at, form in enumerate(_forms(name)) if form in known), None)


def is_known(name: str, kind: Kind) -> bool:
    """Whether a name is one that we know in such a file. `u1` and `user1` are more likely ids."""
    lists = [*kind.roles.values(), *([USER] if kind is TRUST else [])]
    return len(name) > 1 and not name[-1].isdigit() and any(_rank(name, known) for known in lists)


def is_plural(name: str) -> bool:
    """Whether a name such as `friends` or `item_ids` says that a cell holds several ids."""
    word = plain(name)
    return bool(re.fullmatch(r"history|.*(list|ids)|.{2,}[^isu]s", word)) and word not in _SINGULAR


def is_row_label(name: str) -> bool:
    """Whether a column just numbers the rows."""
    return plain(name) in _ROW_LABELS


def is_other_id(name: str) -> bool:
    """Whether a name such as `order_id` or `InvoiceNo` says that a column's numbers are no amounts or times."""
    last_word = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.removesuffix(":token"))[-1].casefold()
    return last_word in _ID_WORDS or bool(re.fullmatch(r".{4,}id|isbn\d*", plain(name)))


def names_columns(cells: Sequence[str], kind: Kind, flagged: Sequence[str]) -> bool:
    """Whether a row holds names that we know or that the user flagged, and so is a header."""
    if wanted := {name.casefold() for name in flagged if name and not name.rstrip("-").isdigit()}:
        return wanted <= {cell.casefold() for cell in cells}
    return not any(map(is_number, cells)) and sum(is_known(cell, kind) for cell in cells) >= min(2, kind.required)


def best_columns(names: Sequence[str], known: Sequence[str], *, holds_ids: bool = True) -> list[int]:
    """The columns with the best known name. `user_id` beats `user_name`, and `rating_id` is no rating."""
    ranks = {
        at: (rank, "name" in name.casefold())
        for at, name in enumerate(names)
        if (rank := _rank(name, known)) and (holds_ids or plain(name) in known)
    }
    return [at for at, rank in ranks.items() if rank == min(ranks.values())]


def named_columns(names: Sequence[str], kind: Kind) -> dict[str, list[int]]:
    """The columns that could take each role, by their names alone."""
    found = {role: best_columns(names, known, holds_ids=role in kind.id_roles) for role, known in kind.roles.items()}
    if kind is TRUST:  # a plain `user` takes whichever end of the link is left
        users = best_columns(names, USER)
        if users and all(found[role] and is_plural(names[found[role][0]]) for role in kind.id_roles):
            found["truster"] = []  # `user,followers,friends` lists each user's friends
        ends = [role for role in kind.id_roles if not found[role]]
        found.update((role, [at]) for role, at in zip(ends, users, strict=False))
    return {role: columns for role, columns in found.items() if columns}
