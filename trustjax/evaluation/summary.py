"""An evaluation in words: what was tested, the tables for a terminal, and the verdict."""

import datetime
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.dataset import COLD_BELOW
from trustjax.evaluation import metrics
from trustjax.evaluation.folds import ALL, COLD_USERS
from trustjax.evaluation.significance import LEVEL
from trustjax.evaluation.text_tables import as_text_table

if TYPE_CHECKING:
    from trustjax.evaluation.outcomes import Evaluation

REWIRED, NO_GRAPH = "rewired", "no graph"
GROUP_NAMES = {"activity": "the user's training items", "links": "the user's trustees"}
_SECONDS_SINCE_1970 = 1e8, 4e9  # 1973 to 2096


def cut_names(evaluation: "Evaluation") -> list[str]:
    """The cut-offs as dates in UTC if they look like seconds since 1970, with the time of day where that is needed."""
    cuts = [fold.split.cut or 0 for fold in evaluation.folds]
    if not all(_SECONDS_SINCE_1970[0] < cut < _SECONDS_SINCE_1970[1] for cut in cuts):
        return [f"{cut:.15g}" for cut in cuts]
    names = [f"{datetime.datetime.fromtimestamp(cut, datetime.UTC):%Y-%m-%d %H:%M:%S}" for cut in cuts]
    days = [name.split()[0] for name in names]
    return days if len(set(days)) == len(days) else names


def notes(evaluation: "Evaluation") -> Iterator[str]:
    """What was tested."""
    folds, train = evaluation.folds, evaluation.folds[0].split.train
    if rated := sum(len(fold.rated) for fold in folds):
        users = sum(np.sum(fold.ratings.activity == 0) for fold in folds) / rated
        items = sum(np.sum(fold.ratings.popularity == 0) for fold in folds) / rated
        yield f"{train.name}: {rated:,} test ratings in {len(folds)} fold(s), all scored."
        yield f"Unseen in training: the user in {users:.1%} of them, the item in {items:.1%}."
    else:
        yield f"{train.name}: {sum(len(fold.split.test) for fold in folds):,} test pairs in {len(folds)} fold(s)."
    if evaluation.lengths:
        yield from _list_notes(evaluation)
    yield f"Cold users{' and unpopular items' if rated else ''} have fewer than {COLD_BELOW} training pairs."
    if evaluation.by_time:
        yield f"Split by time at {', '.join(cut_names(evaluation))}. New users have no item before the cut."
        if train.links is not None:
            yield _uncut_links(evaluation) or "Links are cut at the same time."


def _list_notes(evaluation: "Evaluation") -> Iterator[str]:
    folds, (train, test, _) = evaluation.folds, evaluation.folds[0].split
    kinds = [f"a test rating of {train.liked_from:.3g} or more"] if train.has_ratings and test.has_ratings else []
    if not kinds or any(fold.split.test.count.any() for fold in folds):
        kinds.append("any test interaction" if kinds else "every test pair")
    listed, eligible = sum(len(fold.list_users) for fold in folds), sum(fold.eligible for fold in folds)
    if not listed:
        yield f"No list is scored, since no user has {kinds[0]}."
        return
    sizes = " and ".join(map(str, evaluation.lengths))
    yield f"{listed:,} lists of {sizes} from all items; {' or '.join(kinds)} is relevant."
    if listed < eligible:
        yield f"They are drawn at random from {eligible:,}; --list_users scores more."
    if empty := sum(not len(fold.list_users) for fold in folds):
        yield f"{empty} fold(s) have no relevant item, and are left out of the lists' scores."


def _uncut_links(evaluation: "Evaluation") -> str | None:
    links = evaluation.folds[-1].split.train.links
    if links is None or not evaluation.by_time:
        return None
    undated = np.ones(len(links.weight), bool) if links.time is None else np.isnan(links.time)
    if not undated.any():
        return None
    which = "The" if undated.all() else "Some"
    return f"{which} links have no dates and could not be cut, so trust may seem to help more than it would."


def sections(evaluation: "Evaluation", table: pa.Table) -> dict[str, pa.Table]:
    """A table of scores in parts that fit a page: one for ratings, and one for each length of list."""
    wanted = {"Ratings": {name: name for name in ("ratings", *metrics.RATING_SCORES)}}
    for length in evaluation.lengths:
        short = {name: f"{name}@{length}" for name in ("ndcg", "recall", "precision")}
        short |= {"hit_rate": "hit_rate", "catalogue_coverage": "catalogue", "popularity_bias": "popularity"}
        wanted[f"Lists of {length}"] = {"lists": "lists"} | {
            evaluation.column(key, length): short[key] for key in short
        }
    parts = {}
    for title, names in wanted.items():
        if (count := next(iter(names))) in table.column_names:
            shown = [name for name in ("view", "model", *names) if name in table.column_names]
            part = table.filter(table[count].is_valid()).select(shown)
            parts[title] = part.rename_columns([names.get(name, name) for name in shown])
    return parts


def tables(evaluation: "Evaluation", by: str | None) -> Iterator[str]:
    """The main scores as text."""
    shown = pc.field("model").isin(evaluation.models) | (pc.field("view") == ALL.name)  # of controls, only the total
    for title, table in sections(evaluation, evaluation.table(by).filter(shown)).items():
        yield f"{title}{f', by {GROUP_NAMES[by]}' if by else ''}\n{as_text_table(table)}"
    if evaluation.by_time and len(evaluation.folds) > 1:
        for name, table in over_time(evaluation).items():
            yield f"{name} after each cut\n{as_text_table(table)}"
    seconds = {label: np.mean([each.fit_seconds for each in evaluation.outcomes[label]]) for label in evaluation.models}
    yield "fit_seconds: " + ", ".join(f"{label} {value:.1f}" for label, value in seconds.items() if np.isfinite(value))


def main_scores(evaluation: "Evaluation") -> dict[str, str]:
    """The columns that decide each task, with their names in a sentence."""
    listed = {evaluation.column("ndcg"): f"NDCG@{evaluation.lengths[0]}"} if evaluation.lengths else {}
    return {"rmse": "RMSE"} | listed


def scores_of(table: pa.Table, score: str, view: str = ALL.name) -> dict[str, float]:
    """One score of each model that has it, from a table of scores."""
    return {row["model"]: row[score] for row in table.to_pylist() if row["view"] == view and row.get(score) is not None}


def over_time(evaluation: "Evaluation") -> dict[str, pa.Table]:
    """For each main score, a row for each model and a column for each cut-off."""
    by_fold = [evaluation.of_fold(number).table() for number in range(len(evaluation.folds))]
    cuts, found = cut_names(evaluation), {}
    for score, name in main_scores(evaluation).items():
        scores = [scores_of(table, score) for table in by_fold]
        if labels := [label for label in evaluation.models if any(label in each for each in scores)]:
            columns = [pa.array([each.get(label) for label in labels], pa.float64()) for each in scores]
            found[name] = pa.table([labels, *columns], ["model", *cuts])
    return found


def lead(row: dict[str, Any]) -> int:
    """1 if a row of `compare` shows the baseline to be clearly better, -1 if clearly worse, and else 0."""
    is_clear = row["p_value"] is not None and row["p_value"] <= LEVEL
    return int(-np.sign(row["difference"]) * metrics.direction(row["score"])) if is_clear else 0


def verdict(evaluation: "Evaluation") -> list[str]:
    """A sentence or two on each task's winner, and on each model whose trust graph was checked."""
    table, sentences = evaluation.table(), []
    for score, name in main_scores(evaluation).items():
        if scores := {label: value for label, value in scores_of(table, score).items() if label in evaluation.models}:
            sentences.append(_winner(evaluation, score, name, scores))
    for label in evaluation.controls:
        sentences += _trust_findings(evaluation, label)
    if evaluation.controls and (warning := _uncut_links(evaluation)):
        sentences.append(warning)
    return sentences


def _winner(evaluation: "Evaluation", score: str, name: str, scores: dict[str, float]) -> str:
    task, sign = "Ratings" if score == "rmse" else "Lists", metrics.direction(score)
    best, *others = sorted(scores, key=lambda label: -sign * scores[label])
    if not others:
        return f"{task}: {best} has {name} {scores[best]:.4f}, and is the only model scored."
    rows, second = evaluation.compare(best, others).to_pylist(), others[0]
    row = next(row for row in rows if (row["score"], row["view"], row["model"]) == (score, ALL.name, second))
    figures = f"{name} {scores[best]:.4f} against {scores[second]:.4f} for {second}"
    if row["low"] is None:
        return f"{task}: too few users to name a winner. {best} has {figures}."
    low, high = sorted(-sign * row[end] + 0.0 for end in ("low", "high"))
    interval = f"95% interval of the lead: {low:.4f} to {high:.4f}"
    if lead(row) < 1:
        return f"{task}: no clear winner. {best} has {figures} ({interval})."
    margin = f" by {abs(scores[best] / scores[second] - 1):.1%}" if scores[second] else ""
    return f"{task}: {best} wins{margin}, with {figures} ({interval})."


def _trust_findings(evaluation: "Evaluation", label: str) -> Iterator[str]:
    """For each task, what holds for all users, and what holds for cold users if that differs."""
    controls = [evaluation.controls[label][name] for name in (NO_GRAPH, REWIRED)]
    rows = evaluation.compare(label, controls).to_pylist()
    for score, name in main_scores(evaluation).items():
        said = None
        for view, whom in ((ALL, ""), (COLD_USERS, " for cold users")):
            if not (gaps := [row for row in rows if (row["score"], row["view"]) == (score, view.name)]):
                continue
            if (finding := _finding(*map(lead, gaps))) != said:
                subject = f"{label}'s {'ratings' if score == 'rmse' else 'lists'}{whom}"
                no_graph, rewired = (f"{-gap['difference']:+z.4f}" for gap in gaps)
                yield f"{finding.format(subject)}: {name} {no_graph} against no graph, {rewired} against a rewired one."
            said = finding


def _finding(over_no_graph: int, over_rewired: int) -> str:
    if over_no_graph > 0:
        return "Trust helps {}" if over_rewired > 0 else "Links help {}, but not clearly more than rewired ones"
    return "Trust hurts {}" if over_no_graph < 0 else "Trust makes no clear difference to {}"
