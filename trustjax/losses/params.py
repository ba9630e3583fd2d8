"""The parameters and the weights that losses take."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np

from trustjax.errors import InputError, require, require_choice, require_count, require_numbers
from trustjax.losses.batch import Batch, Params
from trustjax.sparse import Array

# The tables that our own losses read.
_AXES = dict.fromkeys(("user", "user_bias", "trustee", "truster", "trustee_user"), "users")
_AXES |= dict.fromkeys(("item", "item_bias", "implicit", "trustee_item"), "items")


def axes_of(tables: Collection[str]) -> dict[str, str]:
    """Each table's axis. Those that our own losses read may be given by name alone."""
    require(isinstance(tables, Collection), "tables must map names to axes")
    axes = dict(tables) if isinstance(tables, Mapping) else {name: _AXES.get(name, "") for name in tables}
    for name, axis in axes.items():
        require(
            isinstance(axis, str) and axis.partition(".")[0] in ("users", "items"),
            f"the table {name!r} needs an axis, as in tables = {{{name!r}: 'items'}}; "
            "choose from users, items, users.ATTRIBUTE and items.ATTRIBUTE",
        )
    return axes


def init_params(
    batch: Batch,
    rank: int,
    tables: Collection[str] = ("user", "item", "implicit", "trustee", "user_bias", "item_bias"),
    *,
    scale: float = 0.1,
    seed: int = 0,
) -> Params:
    """Normal tables of [rows, rank]. One whose name ends in `_bias` holds a zero for each row instead.

    Args:
        batch: Gives the numbers of rows.
        rank: The length of a row.
        tables: The axis of each by its name: `users`, `items`, or an attribute's values, as in `items.genre`. The
            names alone do for `user` (p), `item` (q), `implicit` (y), `trustee` (w), `user_bias` and `item_bias`.
        scale, seed: Of the normal values.
    """
    require(isinstance(batch, Batch), "batch must come from losses.make_batch")
    require_count("rank", rank, 0)
    require_count("seed", seed, 0)
    require_numbers(scale=scale)
    sizes = dict(zip(("users", "items"), batch.shape, strict=True))
    for side, attributes in (("users", batch.user_attributes), ("items", batch.item_attributes)):
        sizes |= {f"{side}.{name}": matrix.shape[1] for name, matrix in attributes.items()}
    rng, dtype, params = np.random.default_rng(seed), batch.mean.dtype, {}
    for name, axis in axes_of(tables).items():
        require_choice("axis", axis, sizes)
        if name.endswith("_bias"):
            params[name] = np.zeros(sizes[axis], dtype)
        else:
            params[name] = scale * rng.standard_normal((sizes[axis], rank), dtype)
    return params


def glorot(key: Array, **shapes: tuple[int, ...]) -> Params:
    """First values for dense layers, whose last two axes are inputs and outputs (Glorot and Bengio, 2010).

    NumPy draws them, since JAX's initialisers take longer to compile than a small fit takes.
    """
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return {
        name: rng.standard_normal(shape, np.float32) * (2 / sum(shape[-2:])) ** 0.5 for name, shape in shapes.items()
    }


@jax.tree_util.register_pytree_node_class
class LossWeights(dict[str, Any]):
    """A dict of scalars whose whole numbers stay Python's under `jit`, so that they can count layers or give shapes."""

    static: frozenset[str] = frozenset()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "LossWeights":
        """From floats, whole numbers and booleans."""
        whole = sorted((name, value) for name, value in values.items() if isinstance(value, int))
        floats = sorted(values.keys() - dict(whole))
        return cls.tree_unflatten((floats, whole), [values[name] for name in floats])

    def __missing__(self, name: str) -> Any:
        raise InputError(f"the loss reads weights[{name!r}], so the model needs that field; it has {', '.join(self)}")

    def __or__(self, other: Any) -> Any:
        return LossWeights.of({**self, **other})

    def tree_flatten(self) -> tuple[list[Any], Any]:
        floats = tuple(sorted(self.keys() - self.static))
        return [self[name] for name in floats], (floats, tuple((name, self[name]) for name in sorted(self.static)))

    @classmethod
    def tree_unflatten(cls, names: Any, leaves: Any) -> "LossWeights":
        floats, whole = names
        weights = cls([*zip(floats, leaves, strict=True), *whole])
        weights.static = frozenset(dict(whole))
        return weights
