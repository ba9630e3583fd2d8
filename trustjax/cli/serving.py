"""The commands that use a saved model. They import JAX only for `--device`, or for very many lists."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
from absl.flags import FlagValues

from trustjax.cli.devices import choose_devices
from trustjax.cli.inputs import data_files, read_options
from trustjax.cli.outputs import check_outputs, summariser, write
from trustjax.data.ids import UNKNOWN, Ids, as_ids, unescape_formulas
from trustjax.data.readers import ITEMS, USERS, read_ids, read_pairs
from trustjax.errors import EmptyError, notice, require
from trustjax.serving.model import Model, load


def predict(flags: FlagValues) -> None:
    """Writes a prediction for each pair."""
    require(flags.pairs, "--pairs is required")
    model = _model(flags)
    pairs = read_pairs(flags.pairs, read_options(flags), _users(model), model.fitted.data.items)
    _write_with_fallbacks(model.predict_table(*pairs), flags)


def recommend(flags: FlagValues) -> None:
    """Writes each user's list."""
    model = _model(flags)
    users, items = _users(model), model.fitted.data.items
    options: dict[str, Any] = {"explain": flags.explain}
    if flags.items:
        options["items"] = read_ids(flags.items, ITEMS, read_options(flags), items)
        _count_unknown(options["items"], items, "candidate items")
    if flags.exclude:
        pairs = read_pairs(flags.exclude, read_options(flags), users, items, allow_empty=True)
        options["exclude"] = dict(zip(("user", "item"), pairs, strict=True))
    _write_with_fallbacks(model.recommend(_asked(flags, "user", users), flags.top, **options), flags)


def similar(flags: FlagValues) -> None:
    """Writes the items most like each item."""
    model = _model(flags)
    items = _asked(flags, "item", model.fitted.data.items)
    table = model.similar(items, flags.top)
    if items is not None:
        _count_unknown(items, model.fitted.data.items, "items")
    write(table, flags)


def follow(flags: FlagValues) -> None:
    """Writes the people whom each user is likely to trust."""
    model = _model(flags)
    write(model.follow(_asked(flags, "user", _users(model)), flags.top), flags)


def embeddings(flags: FlagValues) -> None:
    """Writes a vector for each user or item."""
    write(_model(flags).embeddings(flags.of), flags, private=flags.of == "users")


def update(flags: FlagValues) -> None:
    """Saves a model with new activity, or without some users."""
    require(flags.output, "--output is required; it may be the --model_file")
    require(data_files(flags) or flags.forget, "give --ratings, --interactions, --trust, --distrust or --forget")
    check_outputs(flags, [flags.output], may_replace=["model_file"])
    before = _saved_model(flags)
    model = _with_activity(before, flags)
    lines = [f"model: {model.name}", f"before: {_sizes(before)}"]
    if flags.forget:  # last, so that new rows cannot bring a user back
        users, known = as_ids([]), model.data.users
        with contextlib.suppress(EmptyError):
            users = read_ids(flags.forget, USERS, read_options(flags), known).unique()
        found = int(np.count_nonzero(known.find(users) != UNKNOWN))
        lines.append(f"forgot {found:,} users" + f"; {len(users) - found:,} more were unknown" * (len(users) > found))
        model = model.forget(users) if found else model
    model.save(flags.output)
    summariser(flags)("\n".join([*lines, f"after: {_sizes(model)}", f"saved: {flags.output}"]))


def _model(flags: FlagValues) -> Model:
    check_outputs(flags, [flags.output])
    if "device" in flags and flags.device:
        choose_devices(flags.device)
    return _with_activity(_saved_model(flags), flags)


def _saved_model(flags: FlagValues) -> Model:
    require(flags.model_file, "--model_file is required")
    return load(flags.model_file)


def _with_activity(model: Model, flags: FlagValues) -> Model:
    files = data_files(flags)
    return model.with_activity(**files, options=read_options(flags)) if files else model


def _users(model: Model) -> Ids:
    """All users' ids, without the cost of merging new activity."""
    users, recent = model.fitted.data.users, model.fitted.recent
    return users if recent is None else users.extended(recent.users)


def _asked(flags: FlagValues, kind: str, known: Ids) -> pa.Array | None:
    """The ids in --user or --users, or in --item or --items. An id that we printed with an escape finds its own."""
    names, path = flags[kind].value, flags[f"{kind}s"].value
    require(not (names and path), f"give --{kind} or --{kind}s, not both")
    if path:
        return read_ids(path, USERS if kind == "user" else ITEMS, read_options(flags), known)
    if names:
        return as_ids([name if name in known else unescape_formulas(as_ids(name))[0].as_py() for name in names])
    return None


def _count_unknown(names: pa.Array, known: Ids, what: str) -> None:
    if unknown := np.count_nonzero(known.find(names) == UNKNOWN):
        notice(f"{unknown:,} of the {len(names):,} {what} are unknown to the model, and are left out.")


def _write_with_fallbacks(table: pa.Table, flags: FlagValues) -> None:
    write(table, flags)
    if count := np.count_nonzero(table["fallback"]):
        notice(f"{count:,} of {len(table):,} rows are fallbacks: the model knows too little about the user or item.")


def _sizes(model: Model) -> str:
    return repr(model.data).rpartition(": ")[2]
