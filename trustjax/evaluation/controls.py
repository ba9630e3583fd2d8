"""The controls of the trust check: the same model on a rewired graph, and on none."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from trustjax.data.dataset import Dataset
from trustjax.data.events import Links
from trustjax.errors import require
from trustjax.evaluation import summary
from trustjax.evaluation.folds import ALL, COLD_USERS, UNPOPULAR_ITEMS
from trustjax.evaluation.significance import Difference
from trustjax.graph.rewiring import rewired_links
from trustjax.recipes.config import Config

if TYPE_CHECKING:
    from trustjax.evaluation.outcomes import Evaluation

REWIRED, NO_GRAPH = "rewired", "no graph"
_VERDICTS = {-1: "beats only this control", 0: "no clear difference", 1: "trust hurts"}  # by the control's lead


def labels(configs: Mapping[str, Config], train: Dataset) -> dict[str, dict[str, str]]:
    """For each model that reads trust, the label of each of its controls."""
    social = [label for label, config in configs.items() if config.needs_trust or config.reads_trust]
    require(train.trust is not None, "the trust check needs a trust file; give --trust")
    require(social, "the trust check needs a model to fit that reads trust, such as trustblend")
    return {label: {control: f"{label} ({control})" for control in (REWIRED, NO_GRAPH)} for label in social}


def graphs(train: Dataset, seed: int) -> Iterator[tuple[str, Dataset]]:
    """Only the training side's links are rewired, so none from after a cut can reach a control."""
    yield REWIRED, dataclasses.replace(train, links=rewired_links(train, seed))
    yield NO_GRAPH, dataclasses.replace(train, links=Links.of([], []))


def differences(evaluation: "Evaluation") -> pa.Table:
    """Each control's RMSE and NDCG less those with the real graph, and a verdict. Trust helps if it beats both."""
    table = pa.concat_tables(
        evaluation.compare(label, list(own.values())) for label, own in evaluation.controls.items()
    )
    is_main = pc.field("score").isin(list(summary.main_scores(evaluation)))
    table = table.filter(is_main & (pc.field("view") != UNPOPULAR_ITEMS.name))
    leads = [
        ((row["baseline"], row["score"], row["view"]), Difference.of(row).lead(row["score"]))
        for row in table.to_pylist()
    ]
    unproven = {case for case, lead in leads if lead >= 0}
    verdicts = [_VERDICTS[lead] if case in unproven else "trust helps" for case, lead in leads]
    return table.append_column("verdict", pa.array(verdicts, pa.string()))


def findings(evaluation: "Evaluation", label: str) -> Iterator[str]:
    """For each task, what holds for all users, and what holds for cold users if that differs."""
    controls = [evaluation.controls[label][name] for name in (NO_GRAPH, REWIRED)]
    for score, name in summary.main_scores(evaluation).items():
        said = None
        for view, whom in ((ALL, ""), (COLD_USERS, " for cold users")):
            if not (gaps := evaluation.differences(score, view, label, controls).values()):
                continue
            if (finding := _finding(*(-gap.lead(score) for gap in gaps))) != said:
                subject = f"{label}'s {'ratings' if score == 'rmse' else 'lists'}{whom}"
                no_graph, rewired = (f"{-gap.difference:+z.4f}" for gap in gaps)
                yield f"{finding.format(subject)}: {name} {no_graph} against no graph, {rewired} against a rewired one."
            said = finding


def _finding(over_no_graph: int, over_rewired: int) -> str:
    if over_no_graph > 0:
        return "Trust helps {}" if over_rewired > 0 else "Links help {}, but not clearly more than rewired ones"
    return "Trust hurts {}" if over_no_graph < 0 else "Trust makes no clear difference to {}"
