"""Other programs: the folds for them to train on, and their predictions or lists as outcomes beside ours."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import holds, pair_keys, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.events import GOAL, take
from trustjax.data.ids import UNKNOWN, Ids
from trustjax.data.readers import Outside, Source, read_outside
from trustjax.data.splits import Split
from trustjax.errors import require
from trustjax.evaluation.folds import Fold
from trustjax.evaluation.outcomes import Outcome

_HOW_TO_GIVE_LISTS = "for lists, name its columns user,rank,item or user,item,score"


def fold_table(splits: Sequence[Split]) -> pa.Table:
    """Each rating and event with the fold that holds it out, from 1. Fold 0 is for those that none does.

    A split's recent events are marked as `input`. The times are left out if training may not see them.
    """
    first, timed = splits[0], splits[0].train.events.time is not None
    tests = [_rows(split.test, timed, fold=number) for number, split in enumerate(splits, 1)]
    rest = [_rows(first.train, timed, fold=0)]
    if first.cut is None and len(splits) > 1:
        keys = ["user", "item", "event"]
        others = pa.concat_tables(test.select(keys) for test in tests[1:])
        rest = [rest[0].join(others, keys, join_type="left anti").sort_by([(key, "ascending") for key in keys])]
    if first.recent is not None:
        rest.append(_rows(first.recent, timed, fold=0, input=True))
    table = pa.concat_tables([*rest, *tests], promote_options="default")
    if not any(side.kinds for side in (first.train, first.test)):
        table = table.drop_columns("event")
    return table.select([name for name in table.column_names if table[name].null_count < len(table)])


def _rows(data: Dataset, timed: bool, **marks: int) -> pa.Table:
    """Each pair's newest rating, and then the interactions as they were recorded."""
    rated, logged = data.rated, take(data.events, data.events.kind >= GOAL)
    blank = np.full(len(rated.user), np.nan)
    columns = {
        "user": data.users.names.take(np.append(rated.user, logged.user)),
        "item": data.items.names.take(np.append(rated.item, logged.item)),
        "rating": np.append(rated.rating, np.full(len(logged.user), np.nan)),
        **{name: np.full(len(blank) + len(logged.user), value) for name, value in marks.items()},
        "count": np.append(blank, logged.count),
        "event": pa.array(["", *data.kinds]).take(np.append(np.zeros(len(blank), int), logged.kind - GOAL)),
    }
    if timed and rated.time is not None and logged.time is not None:
        columns["time"] = np.append(rated.time, logged.time)
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


def like_run(outside: Outcome, baseline: Outcome) -> Outcome:
    """An outside result as one of the baseline's runs, whose predictions fill its gaps."""
    if outside.prediction is not None and baseline.prediction is not None:
        filled = np.where(np.isnan(outside.prediction), baseline.prediction, outside.prediction)
        outside = dataclasses.replace(outside, prediction=filled)
    return dataclasses.replace(outside, fold=baseline.fold, seed=baseline.seed)


def read_beside(source: Source, splits: Sequence[Split]) -> Outside:
    """Reads another program's output. The splits' ids tell an apostrophe in an id from a spreadsheet's escape."""
    sides = [side for split in splits for side in (split.train, split.test)]
    users, items = (Ids.collect(*(getattr(side, kind).names for side in sides)) for kind in ("users", "items"))
    return read_outside(source, users, items)


def outside_outcomes(given: Outside, folds: list[Fold], length: int) -> list[Outcome]:
    """An outcome for each fold. A rating that was not predicted is NaN."""
    if given.fold is not None:
        require(
            given.fold.min() >= 1 and given.fold.max() <= len(folds),
            f"{given.source}: the column fold must hold numbers from 1 to {len(folds)}",
        )
    parts = [_of_fold(given, number + 1) for number in range(len(folds))]
    if given.kind == "prediction":
        is_rated = any(len(fold.rated) for fold in folds)
        require(is_rated, f"{given.source} seems to predict ratings, and none is scored; {_HOW_TO_GIVE_LISTS}")
        outcomes = [_predictions(part, fold) for part, fold in zip(parts, folds, strict=True)]
        predicted = np.concatenate([each.prediction[each.covered] for each in outcomes])  # type: ignore[index]
        require(len(predicted), f"the predictions in {given.source} match no test pair; {_HOW_TO_GIVE_LISTS}")
        low, high = folds[0].split.train.scale
        require(
            np.mean(abs(given.value - (low + high) / 2) <= (high - low or 1)) > 0.5,
            f"most values in {given.source} are far from ratings of {low:g} to {high:g}; {_HOW_TO_GIVE_LISTS}",
        )
        return outcomes
    require(length, f"{given.source} holds lists, and with --top=0 none is scored")
    require(
        given.fold is not None or len(folds) == 1,
        f"{given.source} needs a column named fold, since each of the {len(folds)} folds has lists of its own",
    )
    lists = [_lists(part, fold, length) for part, fold in zip(parts, folds, strict=True)]
    require(
        any((each != UNKNOWN).any() for each in lists), f"{given.source} has no list of known items for a test user"
    )
    return [Outcome(lists=each) for each in lists]


def _of_fold(given: Outside, number: int) -> Outside:
    if given.fold is None:
        return given
    mask = given.fold == number
    return given._replace(user=given.user.filter(mask), item=given.item.filter(mask), value=given.value[mask])


def _own_keys(given: Outside) -> tuple[Ids, Ids, np.ndarray]:
    users, items = Ids.collect(given.user), Ids.collect(given.item)
    keys = pair_keys(users.find(given.user), items.find(given.item))
    verb = "predicts" if given.kind == "prediction" else "lists"
    require(len(np.unique(keys)) == len(keys), f"{given.source} {verb} some pair more than once")
    return users, items, keys


def _values_of_test_ratings(given: Outside, fold: Fold) -> np.ndarray:
    (users, items, keys), test = _own_keys(given), fold.rated
    wanted = pair_keys(users.find(test.users.names)[test.user], items.find(test.items.names)[test.item])
    order = np.argsort(keys)
    at = np.append(order, len(keys))[np.searchsorted(keys[order], wanted)]
    return np.where(np.append(keys, UNKNOWN)[at] == wanted, np.append(given.value, np.nan)[at], np.nan)


def _predictions(given: Outside, fold: Fold) -> Outcome:
    prediction = _values_of_test_ratings(given, fold)
    return Outcome(prediction, ~np.isnan(prediction))


def _lists(given: Outside, fold: Fold, length: int) -> np.ndarray:
    """Ranks stand as they are written. Scores are put in order, less the items that our own lists could not hold."""
    tested = np.count_nonzero(~np.isnan(_values_of_test_ratings(given, fold)))
    require(
        given.kind == "rank" or not 0 < tested == len(given.value),
        f"{given.source} scores only test pairs, which makes no fair list; for ratings, name the column prediction",
    )
    who = Ids(fold.list_names).find(given.user)
    kept = (who != UNKNOWN) & ~np.isnan(given.value)
    who, items, values = who[kept], fold.items.find(given.item)[kept], given.value[kept]
    if given.kind == "rank":
        require((values >= 0).all(), f"{given.source}: ranks must count from 1 or from 0")
        place = np.minimum(values - min(np.nanmin(given.value, initial=1), 1), length).astype(np.int32)
        places = pair_keys(who, place)[place < length]
        require(len(np.unique(places)) == len(places), f"{given.source} gives two items of one user the same rank")
    else:
        fresh = ~holds(fold.seen, items, who)
        if fold.split.new == "items":
            fresh &= take_known(fold.candidates, items, False)
        order = np.flatnonzero(fresh)[np.lexsort((items[fresh], -values[fresh], who[fresh]))]
        who, items = who[order], items[order]
        place = np.arange(len(who)) - np.searchsorted(who, who)
    lists = np.full((len(fold.list_users), length), UNKNOWN, np.int32)
    lists[who[place < length], place[place < length]] = items[place < length]
    return lists
