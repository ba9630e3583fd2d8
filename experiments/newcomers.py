"""Scores users who were added without retraining, beside a model that was trained with them.

A tenth of the users are left out of the first fold's training part, with their links, and then added. With
--tenths, further tenths take their turn, and the scores are pooled.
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
from trustjax.evaluation.significance import paired_differences
from trustjax.evaluation.text_tables import as_text_table
from trustjax.recipes.tasks import list_scores, relevant_items


def define(values: flags.FlagValues) -> None:
    """The flags."""
    shared_flags.data(values)
    flags.DEFINE_list("models", "trustblend,trustsvd,bias,spectral", "The models.", flag_values=values)
    flags.DEFINE_integer("tenths", 1, "How many tenths of the users are scored.", 1, 10, flag_values=values)


def _scores(model: trustjax.Model, test: trustjax.Dataset) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each score, the users and their values: a squared error for each rating, and an NDCG for each list."""
    relevant, totals = relevant_items(trustjax.Split(model.data, test))
    listed, rated = np.flatnonzero(totals), test.rated
    lists = model.lists(test.users.names.take(listed), 10).items
    scores = {"ndcg": (listed, list_scores(lists, relevant[listed], totals[listed], 10)["ndcg"])}
    if model.fitted.rater is not None:
        errors = model.predict(test.users.names.take(rated.user), test.items.names.take(rated.item)) - rated.rating
        scores["rmse"] = rated.user, errors**2
    return scores


def _added(name: str, train: trustjax.Dataset, late: np.ndarray, seed: int) -> trustjax.Model:
    """The model of the other users, with the `late` ones added."""
    everything = np.ones(len(train.items), bool)
    model = trustjax.fit(name, train.with_only(~late, everything), seed=seed)
    links = (
        model.data.links and train.links and take(train.links, late[train.links.truster] | late[train.links.trustee])
    )
    new = trustjax.Dataset(train.users, train.items, take(train.events, late[train.events.user]), links)
    ends = [new.events.user, *((links.truster, links.trustee) if links else ())]
    new = new.with_only(np.bincount(np.concatenate(ends), minlength=len(late)) > 0, everything)
    return trustjax.Model(name, model.hparams, model.fitted.merged(new), {})


def act(values: flags.FlagValues) -> None:
    """Prints a row for each model and score, with the 95% interval of the difference."""
    train, test, _ = trustjax.k_folds(read_data(values), seed=values.seed)[0]
    tenth, rows = np.random.default_rng(values.seed).integers(10, size=len(train.users)), []
    for name in values.models:
        runs = []
        for number in range(values.tenths):
            added, theirs = (
                _added(name, train, tenth == number, values.seed + number),
                test.select(tenth[test.user] == number),
            )
            runs.append(
                [
                    _scores(each, theirs)
                    for each in (added, trustjax.fit(added.config, train, seed=values.seed + number))
                ]
            )
        for score in runs[0][0]:
            (users, ours), (_, retrained) = (np.hstack([each[at][score] for each in runs]) for at in (0, 1))
            (gap,) = paired_differences(users, ours[None], retrained, root=score == "rmse")
            level = retrained.mean() ** (0.5 if score == "rmse" else 1)
            rows.append(
                {"model": name, "score": score, "added": level + gap.difference, "retrained": level} | gap._asdict()
            )
    print(as_text_table(pa.Table.from_pylist(rows)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
