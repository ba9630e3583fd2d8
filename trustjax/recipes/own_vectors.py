"""A model from vectors that were trained outside the common loop."""

from typing import Any

import numpy as np

from trustjax.data.dataset import Dataset, require_data
from trustjax.errors import require
from trustjax.losses import Factors
from trustjax.recipes.biases import Bias
from trustjax.recipes.lists import list_scorer
from trustjax.recipes.ratings import rating_scorer
from trustjax.registry import MODELS
from trustjax.serving.fitted import Fitted
from trustjax.serving.model import Model


def from_vectors(
    data: Dataset,
    user: Any,
    item: Any,
    user_bias: Any = None,
    item_bias: Any = None,
    *,
    rating_map: tuple[float, float] | None = None,
    name: str = "vectors",
) -> Model:
    """A model from vectors that you trained yourself. It is served, saved and evaluated like any other.

    The arguments after `data` are in the order of `losses.Factors`, so `from_vectors(data, *factors)` works.

    Args:
        data: What they were trained on. Row r of a table belongs to `data.users.names[r]` or `data.items.names[r]`.
        user, item: [users, rank] and [items, rank]. A score is their product, plus any biases.
        user_bias, item_bias: [users] and [items].
        rating_map: If the scores are ratings, the offset and spread such that a rating is offset + spread × score.
            By default they only rank.
        name: The model's name in tables and in its file.
    """
    require_data(data)
    require(isinstance(name, str) and name not in MODELS, "name must be text that none of trustjax's models has")
    (users, items), rank = data.shape, np.shape(user)[1] if np.ndim(user) == 2 else "rank"
    factors = Factors(_checked("user", user, (users, rank)), _checked("item", item, (items, rank)))
    if user_bias is not None or item_bias is not None:
        factors = factors._replace(
            user_bias=_checked("user_bias", np.zeros(users) if user_bias is None else user_bias, (users,)),
            item_bias=_checked("item_bias", np.zeros(items) if item_bias is None else item_bias, (items,)),
        )
    if rating_map is None:
        return Model(name, {"task": "lists"}, Fitted(data, list_scorer(factors, data)), {})
    require(np.shape(rating_map) == (2,) and rating_map[1] > 0, "rating_map is an offset and a spread above 0")
    require(data.has_ratings, "rating_map needs data with ratings")
    scorer = rating_scorer(factors, Bias().biases(data), float(rating_map[0]), float(rating_map[1]))
    return Model(name, {"task": "ratings"}, Fitted(data, scorer), {})


def _checked(name: str, values: Any, shape: tuple[Any, ...]) -> np.ndarray:
    table = np.asarray(values)
    require(table.shape == shape, f"{name} must have the shape {shape}, not {table.shape}")
    require(table.dtype.kind not in "OUS" and np.isfinite(table).all(), f"{name} must hold finite numbers")
    return table.astype(np.float32)
