"""What each file holds, and the names that their columns go by."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence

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

EVENT = """
    eventtype event eventname eventkind eventaction action actiontype behavior behaviour behaviortype behaviourtype
    feedbacktype interactiontype activitytype
""".split()
MAYBE_EVENT = ["", "type", "kind", "feedback", "interaction", "activity", "verb"]  # if it holds words that we know

# What the words in an event column mean. Past tenses, plurals and `-ing` forms are found too.
_EVENT_WORDS = {
    "goal": """
        buy bought purchase order transaction pay paid rent subscribe download install play listen
        stream watch read like love favourite favorite fav star save bookmark upvote thumbsup share
    """,
    "interest": """
        view pv pageview viewitem productview detailview detail click tap selectitem open visit browse preview cart
        addtocart addcart basket addtobasket wishlist addtowishlist checkout begincheckout
    """,
    "dislike": """
        skip hide hid hidden dislike unlike downvote thumbsdown notinterested dismiss block removefromcart removecart
        removefrombasket removefromwishlist return refund cancel
    """,
}
_MEANINGS = {word: meaning for meaning, words in _EVENT_WORDS.items() for word in words.split()}

_SUFFIXES = re.compile(r"(?<=.)(user|node|account|member)?(ids?|idx|uuid|name|key|no|number|code)?$")
_SINGULAR = {"news", "series", "species", "follows", "trusts"}
_ID_WORDS = {"id", "ids", "idx", "no", "number", "code", "key", "sku", "phone", "zip"}
_ROW_LABELS = {"", "id", "index", "unnamed0", "row", "rowid", "indexlevel0"}


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """What a file holds.

    Attributes:
        roles: The known names of each role's column. Roles stand in their order in a headerless file, ids first.
        required: How many of the roles must be there.
        number: The role that holds numbers, if any.
        flag: The flag that names the columns.
        is_lookup: Whether its ids are looked up in other data, and so may be copied from our output.
        is_catalogue: Whether it has an id and any other columns, all of which are read.
    """

    roles: Mapping[str, Sequence[str]]
    required: int
    number: str | None
    flag: str
    is_lookup: bool = False
    is_catalogue: bool = False

    @property
    def id_roles(self) -> list[str]:
        """The roles that hold ids."""
        return list(self.roles)[:2]

    @property
    def plural(self) -> str:
        """What a user has several of."""
        return "friends" if "trustee" in self.roles else "items"

    @property
    def is_list(self) -> bool:
        """Whether it has one id a line."""
        return len(self.roles) == 1 and not self.is_catalogue


_PAIR = {"user": USER, "item": _ITEM}
RATINGS = Schema({**_PAIR, "rating": _RATING, "time": TIME}, 3, "rating", "--ratings_columns")
INTERACTIONS = Schema(
    {**_PAIR, "count": COUNT + _WEAK_COUNT + _RATING, "time": TIME}, 2, "count", "--interactions_columns"
)
TRUST = Schema(
    {"truster": _TRUSTER, "trustee": _TRUSTEE, "weight": _WEIGHT, "time": TIME}, 2, "weight", "--trust_columns"
)
_OUTPUTS = {"prediction": _PREDICTION, "score": ["score"], "rank": ["rank", "position"], "fold": ["fold"]}
OUTSIDE = Schema(_PAIR | _OUTPUTS, 3, "prediction", "a header", is_lookup=True)
PAIRS = Schema(_PAIR, 2, None, "--pairs_columns", is_lookup=True)
USERS = Schema({"user": [*USER, "id"]}, 1, None, "a header", is_lookup=True)
ITEMS = Schema({"item": [*_ITEM, "id"]}, 1, None, "a header", is_lookup=True)


def catalogue(role: str, id_column: str | None) -> Schema:
    """A file of attributes of each "item" or "user". Its id may have a name that training found."""
    names = [name for name in {"item": _ITEM, "user": USER}[role] if name not in ("title", "url", "content")]
    return Schema({role: [plain(id_column or role), *names, "id"]}, 1, None, "a header", is_catalogue=True)


def plain(name: str) -> str:
    """A name's letters and digits, less a type such as RecBole's `:token` or MongoDB's `.$oid`."""
    return re.sub(r":(token|token_seq|float)$|\.\$.*|[\W_]", "", name.casefold())


@functools.lru_cache(1024)
def _forms(name: str) -> tuple[str, ...]:
    """A name as it is, as a stem, and in the singular. `User ID` and `user_2` become `user`, and so does `users`."""
    stem = _SUFFIXES.sub("", plain(re.sub(r"(?<=\w)([_ ][ab]|[_ ]?[12])$", "", name.casefold())), count=1)
    singular = _SUFFIXES.sub("", re.sub(r"s?list$|s$", "", plain(name)), count=1)
    field = name.partition(".")[2]  # as in `properties.product_id`
    return plain(name), stem, singular, *(_forms(field) if is_other_id(field) else ())


def _rank(name: str, known: Sequence[str]) -> tuple[bool, int] | None:
    """Whether only the singular or the last field is known, and how far down the list of known names it is."""
    return next(((at >= 2, known.index(form)) for at, form in enumerate(_forms(name)) if form in known), None)


def is_known(name: str, schema: Schema) -> bool:
    """Whether a name is one that we know in such a file. `u1` and `user1` are more likely ids."""
    lists = [*schema.roles.values(), *([USER] if schema is TRUST else [])]
    return len(name) > 1 and not name[-1].isdigit() and any(_rank(name, known) for known in lists)


def is_plural(name: str) -> bool:
    """Whether a name such as `friends` or `item_ids` says that a cell holds several ids."""
    word = plain(name)
    return bool(re.fullmatch(r"history|.*(list|ids)|.{2,}[^isu]s", word)) and word not in _SINGULAR


def event_word(value: str) -> str:
    """A value of an event column in one spelling: `Add to cart` is `add_to_cart`."""
    return re.sub(r"(?<=\w)[-\s]+(?=\w)|\s+|,", "_", value.strip().removesuffix(".").casefold())


def event_meaning(word: str) -> str | None:
    """Whether a word that we know, such as `Add to cart` or `skipped`, is a goal, an interest or a dislike."""
    word = plain(word)
    stem = re.sub(r"(ed|ing|e?s)$", "", word)
    forms = word, stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem)
    return next((_MEANINGS[form] for form in forms if form in _MEANINGS), None)


def is_row_label(name: str) -> bool:
    """Whether a column just numbers the rows."""
    return plain(name) in _ROW_LABELS


def is_other_id(name: str) -> bool:
    """Whether a name such as `order_id` or `InvoiceNo` says that a column's numbers are no amounts or times."""
    last_word = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.removesuffix(":token"))[-1].casefold()
    return last_word in _ID_WORDS or bool(re.fullmatch(r".{4,}id|isbn\d*", plain(name)))


def best_columns(names: Sequence[str], known: Sequence[str], *, holds_ids: bool = True) -> list[int]:
    """The columns with the best known name. `user_id` beats `user_name`, and `rating_id` is no rating."""
    ranks = {
        at: (rank, "name" in name.casefold())
        for at, name in enumerate(names)
        if (rank := _rank(name, known)) and (holds_ids or plain(name) in known)
    }
    return [at for at, rank in ranks.items() if rank == min(ranks.values())]


def named_columns(names: Sequence[str], schema: Schema) -> dict[str, list[int]]:
    """The columns that could take each role, by their names alone."""
    found = {
        role: best_columns(names, known, holds_ids=role in schema.id_roles) for role, known in schema.roles.items()
    }
    if schema is TRUST:  # a plain `user` takes whichever end of the link is left
        users = best_columns(names, USER)
        if users and all(found[role] and is_plural(names[found[role][0]]) for role in schema.id_roles):
            found["truster"] = []  # `user,followers,friends` lists each user's friends
        ends = [role for role in schema.id_roles if not found[role]]
        found.update((role, [at]) for role, at in zip(ends, users, strict=False))
    return {role: columns for role, columns in found.items() if columns}
