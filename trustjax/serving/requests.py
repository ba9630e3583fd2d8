"""From the arguments of `Model.recommend` to a checked request."""

import numbers
from typing import Any

from trustjax.data.arrays import pair_matrix
from trustjax.data.ids import UNKNOWN, Ids, as_ids
from trustjax.data.readers import DEFAULT_OPTIONS, Source, read_pairs
from trustjax.errors import require, require_choice
from trustjax.serving import shelves, variety
from trustjax.serving.answers import Request
from trustjax.serving.fitted import Users
from trustjax.serving.scorer import Explains
from trustjax.serving.shelves import Conditions, parse


def for_lists(
    model: str,
    users: Users,
    top: int,
    *,
    items: Any = None,
    exclude: Source | None = None,
    explain: bool = False,
    only: Conditions | None = None,
    shelf: str | None = None,
    interests: Conditions | None = None,
    diversity: float = 0.0,
    at_most: Conditions | None = None,
) -> Request:
    """`Model.recommend` describes the arguments."""
    fitted, data = users.fitted, users.fitted.data
    if shelf is not None:
        require_choice("shelf", shelf, shelves.NAMED)
        require(shelf != "again" or data.repeats, "--shelf=again needs a model that was trained with --repeats")
        require(shelf != "trustees" or data.links is not None, f"this {model} holds no links, so it has no trustees")
    can_explain = isinstance(fitted.ranker, Explains) or shelf == "trustees"
    require(can_explain or not explain, f"{model} gives no reasons; only trustblend can do this")
    require(isinstance(diversity, numbers.Real) and 0 <= diversity <= 1, "--diversity must be from 0 to 1")

    allowed, excluded = fitted.shelves.shelf(parse("only", only), new=shelf == "new"), None
    if items is not None:
        rows = data.items.find(as_ids(items))
        require((rows != UNKNOWN).any(), "the model knows none of the candidate items")
        allowed = allowed.only(rows)
    if exclude is not None:
        who, what = read_pairs(exclude, DEFAULT_OPTIONS, data.users, data.items, allow_empty=True)
        excluded = pair_matrix(Ids(users.names).find(who), data.items.find(what), (len(users.names), len(data.items)))
    wished = [fitted.shelves.shelf((condition,)) for condition in parse("interests", interests)]
    return Request(
        min(top, allowed.count),
        allowed,
        None if shelf == "new" else shelf,
        excluded,
        tuple(each for each in wished if each.count),
        float(diversity),
        variety.caps_of(data, parse("at_most", at_most)),
        explain,
    )
