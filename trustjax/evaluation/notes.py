"""What was tested, in words."""

import datetime
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from trustjax.data.arrays import holds, row_numbers
from trustjax.data.dataset import COLD_BELOW, Dataset
from trustjax.data.splits import is_target
from trustjax.evaluation.folds import Fold
from trustjax.serving.storage import VERSION

if TYPE_CHECKING:
    from trustjax.evaluation.outcomes import Evaluation

_SECONDS_SINCE_1970 = 1e8, 4e9  # 1973 to 2096


def short_name(data: Dataset) -> str:
    """The names of the data's files without their folders, since reports are passed around."""
    return " and ".join(os.path.basename(path.rstrip(os.sep)) for path in data.name.split(" and "))


def provenance(evaluation: "Evaluation") -> str:
    """The version and the seeds."""
    seeds = sorted({each.seed for runs in evaluation.outcomes.values() for each in runs})
    return f"trustjax {VERSION}, " + (f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}")


def cut_names(evaluation: "Evaluation") -> list[str]:
    """The cut-offs as dates in UTC if they look like seconds since 1970, with the time of day where that is needed."""
    cuts = [fold.split.cut or 0 for fold in evaluation.folds]
    if not all(_SECONDS_SINCE_1970[0] < cut < _SECONDS_SINCE_1970[1] for cut in cuts):
        return [f"{cut:.15g}" for cut in cuts]
    names = [f"{datetime.datetime.fromtimestamp(cut, datetime.UTC):%Y-%m-%d %H:%M:%S}" for cut in cuts]
    days = [name.split()[0] for name in names]
    return days if len(set(days)) == len(days) else names


def on_the_test(evaluation: "Evaluation") -> Iterator[str]:
    """What was held out, and which of it is scored."""
    folds, name = evaluation.folds, short_name(evaluation.folds[0].split.train)
    if all(np.isnan(runs[0].fit_seconds) for runs in evaluation.outcomes.values()):
        name = "Fitted models"
    if rated := sum(len(fold.rated) for fold in folds):
        users = sum(np.sum(fold.ratings.activity == 0) for fold in folds) / rated
        items = sum(np.sum(fold.ratings.popularity == 0) for fold in folds) / rated
        yield f"{name}: {rated:,} test ratings in {len(folds)} fold(s), all scored."
        yield f"Unseen in training: the user in {users:.1%} of them, the item in {items:.1%}."
    else:
        yield f"{name}: {sum(is_target(fold.split.test).sum() for fold in folds):,} test pairs in {len(folds)} fold(s)."
    if left_out := sum(len(fold.left_out) for fold in folds if fold.left_out is not None):
        yield f"Left out {left_out:,} further test pairs that a fitted model was trained on."
    yield from _on_the_split(evaluation)
    if evaluation.lengths:
        yield from _on_lists(evaluation)
    if folds[0].split.new != "users":
        yield f"Cold users{' and unpopular items' if rated else ''} have fewer than {COLD_BELOW} training pairs."


def _on_the_split(evaluation: "Evaluation") -> Iterator[str]:
    split = evaluation.folds[0].split
    if evaluation.by_time:
        yield f"Split by time at {', '.join(cut_names(evaluation))}. New users and items have no pair before the cut."
        if split.train.links is not None:
            yield from on_uncut_links(evaluation) or ["Links are cut at the same time."]
    if split.recent is not None:
        yield "Each user's last event is tested. The one before it is given as input, and is not trained on."
        if several := np.count_nonzero(np.bincount(split.test.user[is_target(split.test)]) > 1):
            yield f"For {several:,} users, several events share that last time, and all are tested."
        if merged := [label for label in evaluation.models if evaluation.outcomes[label][0].merged_input]:
            yield f"These can only merge input into their data, so it counts for other users too: {', '.join(merged)}."
    if split.new is not None:
        sources = {"attributes": split.train.item_attributes}
        if split.new == "users":
            sources = {"links": split.train.links, "attributes": split.train.user_attributes}  # type: ignore[dict-item]
        known = " and ".join(name for name, source in sources.items() if source is not None)
        yield f"Whole {split.new} are held out. Training knows {f'only their {known}' if known else 'nothing of them'}."


def on_uncut_links(evaluation: "Evaluation") -> list[str]:
    """A warning, if a split by time has links without dates."""
    links = evaluation.folds[-1].split.train.links
    if links is None or not evaluation.by_time:
        return []
    undated = np.ones(len(links.weight), bool) if links.time is None else np.isnan(links.time)
    if not undated.any():
        return []
    which = "The" if undated.all() else "Some"
    return [f"{which} links have no dates and could not be cut, so trust may seem to help more than it would."]


def _on_lists(evaluation: "Evaluation") -> Iterator[str]:
    folds, split = evaluation.folds, evaluation.folds[0].split
    train, test = split.train, split.test
    kinds = [f"a test rating of {train.liked_from:.3g} or more"] if train.has_ratings and test.has_ratings else []
    if goals := [word for word, meaning in train.kinds.items() if meaning == "goal"]:
        kinds.append(f"a goal ({', '.join(goals)})")
    elif not kinds or any(fold.split.test.count.any() for fold in folds):
        kinds.append("any test interaction" if kinds else "every test pair")
    listed, eligible = sum(len(fold.list_users) for fold in folds), sum(fold.eligible for fold in folds)
    if not listed:
        yield f"No list is scored, since no user has {kinds[0]}."
        return
    sizes, among = " and ".join(map(str, evaluation.lengths)), "the held-out" if split.new == "items" else "all"
    yield f"{listed:,} lists of {sizes} from {among} items; {' or '.join(kinds)} is relevant."
    if listed < eligible:
        yield f"They are drawn at random from {eligible:,}; --list_users scores more."
    if empty := sum(not len(fold.list_users) for fold in folds):
        yield f"{empty} fold(s) have no relevant item, and are left out of the lists' scores."
    if evaluation.raters:
        yield f"Tuned for ratings, and not for lists: {', '.join(evaluation.raters)}."
    if train.repeats:
        share = np.concatenate([_is_repeat(fold) for fold in folds]).mean()
        yield f"Lists may hold a user's own items, and {share:.1%} of the relevant pairs are such repeats."
        if not share:
            yield "To test repeats, split by time or by last events, or give a test file of later events."


def _is_repeat(fold: Fold) -> np.ndarray:
    own = fold.past.of_users(fold.list_rows)
    return holds(own.matrix(is_target(own)), fold.relevant.indices, row_numbers(fold.relevant))
