"""The commands that use a saved model. They import JAX only for `--device`, or for very many lists."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl.flags import FlagValues

from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import data_files, read_options
from trustjax.cli.outputs import check_outputs, summariser, write
from trustjax.data.ids import UNKNOWN, Ids, as_ids, unescape_formulas
from trustjax.data.readers import ITEMS, USERS, read_ids, read_pairs
from trustjax.errors import EmptyError, notice, require
from trustjax.files import updating
from trustjax.serving.model import Model, load

_ROWS_AT_ONCE = 1 << 21  # of a result, which is written as it is made


def predict(flags: FlagValues) -> None:
    """Writes a prediction for each pair."""
    require(flags.pairs, "--pairs is required")
    model = _model(flags)
    users, items = read_pairs(flags.pairs, read_options(flags), model.users, model.items)
    parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(users), _ROWS_AT_ONCE))
    _write_with_fallbacks((model.predict_table(users[part], items[part]) for part in parts), flags)


def recommend(flags: FlagValues) -> None:
    """Writes each user's list."""
    require(flags.user or flags.users or not flags.interests, "--interests needs --user")
    model = _model(flags)
    options: dict[str, Any] = {
        name: flags[name].value for name in ("explain", "only", "shelf", "interests", "diversity", "at_most")
    }
    if flags.items:
        options["items"] = read_ids(flags.items, ITEMS, read_options(flags), model.items)
        _count_unknown(options["items"], model.items, "candidate items")
    if flags.exclude:
        pairs = read_pairs(flags.exclude, read_options(flags), model.users, model.items, allow_empty=True)
        options["exclude"] = dict(zip(("user", "item"), pairs, strict=True))
    users, top = _asked(flags, "user", model.users), min(flags.top, len(model.items))
    _write_with_fallbacks((_in_parts(lambda some: model.recommend(some, top, **options), users, top)), flags)


def similar(flags: FlagValues) -> None:
    """Writes the items most like each item."""
    model = _model(flags)
    asked, data, answered = _asked(flags, "item", model.items), model.fitted.ranker.data, []
    rows = model.items.find(asked)
    require((rows != UNKNOWN).any(), f"the model does not know the item {asked[0].as_py()!r}")
    _count_unknown(asked, model.items, "items")

    def part(items: pa.Array) -> pa.Table:
        table = model.similar(items, flags.top, only=flags.only)
        answered.append(model.items.find(pc.unique(table["item"])))
        return table

    write(_in_parts(part, asked.filter(rows != UNKNOWN), min(flags.top, len(model.items))), flags)
    if rare := np.count_nonzero(~data.connects[np.setdiff1d(rows, np.concatenate([[UNKNOWN], *answered]))]):
        notice(
            f"{rare:,} of the {len(asked):,} items have no rows: with fewer than {data.fewest_users} users, "
            "what is like them would show what those users did. If that is no secret, train with --public_activity."
        )


def follow(flags: FlagValues) -> None:
    """Writes the people whom each user is likely to trust."""
    model = _model(flags)
    users, top = _asked(flags, "user", model.users), min(flags.top, len(model.users))
    write(_in_parts(lambda some: model.follow(some, top), users, top), flags)


def embeddings(flags: FlagValues) -> None:
    """Writes a vector for each user or item."""
    write(_model(flags).embeddings(flags.of), flags, private=flags.of == "users")


def update(flags: FlagValues) -> None:
    """Saves a model with new activity, or without some users or items."""
    require(flags.output, "--output is required; it may be the --model_file")
    require(flags.model_file, "--model_file is required")
    changes = data_files(flags) or flags.forget or flags.forget_items
    require(changes, "give new activity, such as --interactions, or give --forget or --forget_items")
    check_outputs(flags, [flags.output], may_replace=["model_file"])
    in_place = os.path.realpath(flags.output) == os.path.realpath(flags.model_file)
    with updating(flags.output) if in_place else contextlib.nullcontext():
        before = load(flags.model_file)
        model = _with_activity(before, flags).merged()
        # Last, so that new rows cannot bring anyone back.
        users, on_users = _to_forget(flags.forget, USERS, model.users, flags)
        items, on_items = _to_forget(flags.forget_items, ITEMS, model.items, flags)
        if len(users) or len(items):
            model = model.forget(users, items=items)
        model.save(flags.output)
    lines = [f"model: {model.name}", f"before: {_sizes(before)}", *on_users, *on_items, f"after: {_sizes(model)}"]
    summariser(flags)("\n".join([*lines, f"saved: {flags.output}"]))


def _to_forget(path: str | None, kind: Any, known: Ids, flags: FlagValues) -> tuple[pa.Array, list[str]]:
    """The known ids in a file, if one is given, and a line on them."""
    names = as_ids([])
    if not path:
        return names, []
    with contextlib.suppress(EmptyError):
        names = read_ids(path, kind, read_options(flags), known).unique()
    found = names.filter(known.find(names) != UNKNOWN)
    line = f"forgot {len(found):,} {'users' if kind is USERS else 'items'}"
    return found, [f"{line}; {len(names) - len(found):,} more were unknown" if len(found) < len(names) else line]


def _model(flags: FlagValues) -> Model:
    require(flags.model_file, "--model_file is required")
    check_outputs(flags, [flags.output])
    if "device" in flags and flags.device:
        choose_devices(flags.device)
    return _with_activity(load(flags.model_file), flags)


def _with_activity(model: Model, flags: FlagValues) -> Model:
    files = data_files(flags)
    return model.with_activity(**files, options=read_options(flags)) if files else model


def _asked(flags: FlagValues, kind: str, known: Ids) -> pa.Array:
    """The distinct ids in --user or --users, or in --item or --items, or else all. An escaped id finds its own."""
    names, path = flags[kind].value, flags[f"{kind}s"].value
    require(not (names and path), f"give --{kind} or --{kind}s, not both")
    if path:
        return as_ids(read_ids(path, USERS if kind == "user" else ITEMS, read_options(flags), known)).unique()
    if names:
        return as_ids(
            [name if name in known else unescape_formulas(as_ids(name))[0].as_py() for name in names]
        ).unique()
    return known.names


def _in_parts(answer: Callable[[pa.Array], pa.Table], ids: pa.Array, top: int) -> Iterator[pa.Table]:
    size = max(_ROWS_AT_ONCE // top, 1)
    return (answer(ids[start : start + size]) for start in range(0, len(ids), size))


def _count_unknown(names: pa.Array, known: Ids, what: str) -> None:
    if unknown := np.count_nonzero(known.find(names) == UNKNOWN):
        notice(f"{unknown:,} of the {len(names):,} {what} are unknown to the model, and are left out.")


def _write_with_fallbacks(tables: Iterator[pa.Table], flags: FlagValues) -> None:
    counts = np.zeros(2, int)

    def counted(table: pa.Table) -> pa.Table:
        counts[:] += np.count_nonzero(table["fallback"]), len(table)
        return table

    write(map(counted, tables), flags)
    if counts[0]:
        notice("{:,} of {:,} rows are fallbacks: the model knows too little about the user or item.".format(*counts))


def _sizes(model: Model) -> str:
    return repr(model.data).rpartition(": ")[2]
