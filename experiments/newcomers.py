"""Scores users who were added without retraining, beside a model that was trained with them.

A tenth of the users are left out of the first fold's training part, with their links, and then added.
"""

import sys

import numpy as np
import pyarrow as pa
from absl import flags

import trustjax
from trustjax.cli import flags as shared_flags
from trustjax.cli.inputs import read_data
from trustjax.cli.main import run
from trustjax.data.events import take
from trustjax.evaluation.text_tables import as_text_table
from trustjax.models.tasks import list_scores, relevant_items


def define(values: flags.FlagValues) -> None:
    """The flags."""
    shared_flags.data(values)
    flags.DEFINE_list("models", "trustblend,trustsvd,bias,spectral", "The models.", flag_values=values)


def _scores(model: trustjax.Model, test: trustjax.Dataset) -> dict[str, float | None]:
    relevant, totals = relevant_items(trustjax.Split(model.data, test))
    listed, rated, rmse = np.flatnonzero(totals), test.rated, None
    lists = model.fitted.lists(test.users.names.take(listed), 10).items
    if model.rater is not None:
        errors = model.predict(test.users.names.take(rated.user), test.items.names.take(rated.item)) - rated.rating
        rmse = float(np.sqrt(np.mean(errors**2)))
    return {"rmse": rmse, "ndcg": float(list_scores(lists, relevant[listed], totals[listed], 10)["ndcg"].mean())}


def act(values: flags.FlagValues) -> None:
    """Prints a row for each model."""
    train, test, _ = trustjax.k_folds(read_data(values), seed=values.seed)[0]
    late, everything = (
        np.random.default_rng(values.seed).random(len(train.users)) < 0.1,
        np.ones(len(train.items), bool),
    )
    early, test, rows = train.with_only(~late, everything), test.select(late[test.user]), []
    links = train.links and take(train.links, late[train.links.truster] | late[train.links.trustee])
    theirs = trustjax.Dataset(train.users, train.items, take(train.events, late[train.events.user]), links)
    for name in values.models:
        model = trustjax.fit(name, early, seed=values.seed)
        new = theirs if model.data.links else theirs.with_trust(None)
        ends = [new.events.user, *((new.links.truster, new.links.trustee) if new.links else ())]
        new = new.with_only(np.bincount(np.concatenate(ends), minlength=len(late)) > 0, everything)
        added = trustjax.Model(name, model.hparams, model.fitted.with_rows(new), {})
        found = {
            "added": _scores(added, test),
            "retrained": _scores(trustjax.fit(model.config, train, seed=values.seed), test),
        }
        rows.append(
            {"model": name} | {f"{score} {how}": found[how][score] for score in ("rmse", "ndcg") for how in found}
        )
    print(as_text_table(pa.Table.from_pylist(rows)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
