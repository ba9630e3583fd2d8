"""Each claim of the two papers, judged against the rivals that the paper names, and then against a plain baseline."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from trustjax.data.splits import Split
from trustjax.errors import require
from trustjax.evaluation.outcomes import Evaluation
from trustjax.recipes.tasks import TASKS
from trustjax.studies.lab import Cell, Lab, Row
from trustjax.studies.papers import DLMF_RIVALS, EXTRACTORS, SAME_DEGREES, SOTPSVD_RIVALS, paper_form
from trustjax.studies.planted import planted_split

_GREATER_LEAD = "cold users, less all"
_FEW_STEPS = {"steps": 2}  # given time, every start fits the planted data alike


class Claim(NamedTuple):
    """That `cell` beats every one of its `rivals` in a view. It is true of the planted data named `plant`."""

    text: str
    cell: Cell
    rivals: Sequence[Cell]
    plant: str
    view: str = "all"


def claims(lab: Lab, planted: bool = False) -> list[Claim]:
    """The claims in the order of their numbers. Lists have the first five."""

    def model(name: str) -> Cell:
        return Cell(name, None, lab.config(name))

    def dlmf(label: str, **changes: Any) -> Cell:
        return Cell(f"dlmf, {label}", None, lab.config("dlmf"), changes)

    def starts(*methods: str) -> list[Cell]:
        return [dlmf(each, initialiser=each, **SAME_DEGREES, **(_FEW_STEPS if planted else {})) for each in methods]

    def spread(hops: int, attenuation: float = 0.9) -> Cell:
        return Cell(f"sotpsvd, l = {hops}, p = {attenuation}", None, paper_form(lab, hops, attenuation))

    (pretrained,), cliques = starts("autoencoder"), dlmf("2-trust-cliques", mu=10)
    alone = [Cell(f"dlmf, {label}", None, lab.config("dlmf", mu=0, **more)) for label, more in _WITHOUT_CLIQUES]
    parts = [
        Claim("Propagation helps, in the paper's form", spread(2), [spread(1)], "second hop"),
        Claim("Propagation helps, in our form", model("sotpsvd"), [model("trustsvd")], "second hop"),
        Claim("The trust ensemble helps", alone[0], alone[1:], "ensemble"),
        Claim("The community term helps", model("dlmf"), [dlmf("no community term", mu=0)], "cliques"),
        Claim("Pretraining beats a random start", pretrained, starts("random"), "ensemble"),
    ]
    if lab.task == "lists":
        return parts
    of_dlmf = model("dlmf"), [model(name) for name in DLMF_RIVALS], "cliques"
    of_sotpsvd = model("sotpsvd"), [model(name) for name in SOTPSVD_RIVALS], "second hop"
    plain, smaller = dlmf("2-cliques", mu=10, cliques="plain"), dlmf("1-trust-cliques", mu=10, clique_size=1)
    return [
        *parts,
        Claim("Pretraining beats zeros, k-means and Ncut", pretrained, starts("zero", "kmeans", "ncut"), "ensemble"),
        Claim("The autoencoder beats other extractors", pretrained, starts(*EXTRACTORS), "ensemble"),
        Claim("Trust cliques beat plain cliques", cliques, [plain], "cliques"),
        Claim("Cliques of size 2 beat those of size 1", cliques, [smaller], "cliques"),
        Claim("Attenuation 0.9 beats 0.1", spread(3), [spread(3, 0.1)], "third hop"),
        Claim("DLMF beats its rivals", *of_dlmf),
        Claim("DLMF beats them for cold users", *of_dlmf, "cold users"),
        Claim("DLMF's lead is greater for cold users", *of_dlmf, _GREATER_LEAD),
        Claim("SoTPSVD beats its rivals", *of_sotpsvd),
        Claim("SoTPSVD beats them for cold users", *of_sotpsvd, "cold users"),
        Claim("SoTPSVD beats them for unpopular items", *of_sotpsvd, "unpopular items"),
    ]


_WITHOUT_CLIQUES: Sequence[tuple[str, Row]] = ("ensemble alone", {}), ("no trust", {"alpha": 0, "delta": 0})


def verdicts(lab: Lab) -> list[Row]:
    """The claims on the plan's folds."""
    splits = lab.splits()
    return [_judged(lab, number, claim, splits) for number, claim in _chosen(lab, claims(lab))]


def planted_verdicts(lab: Lab) -> list[Row]:
    """Each claim on its planted data, in place of the study's, to show what the judging can detect."""
    return [
        _judged(lab, number, claim, [planted_split(claim.plant, lab.task, lab.plan.seed)]) | {"plant": claim.plant}
        for number, claim in _chosen(lab, claims(lab, planted=True))
    ]


def list_verdicts(lab: Lab) -> list[Row]:
    """`verdicts` for lists, whether or not the data has ratings."""
    return verdicts(dataclasses.replace(lab, task="lists"))


def planted_list_verdicts(lab: Lab) -> list[Row]:
    """`planted_verdicts` for lists."""
    return planted_verdicts(dataclasses.replace(lab, task="lists"))


def _chosen(lab: Lab, every: Sequence[Claim]) -> list[tuple[int, Claim]]:
    numbers = lab.values(range(1, len(every) + 1))
    require(set(numbers) <= set(range(1, len(every) + 1)), f"the claims have the numbers 1 to {len(every)}")
    return [(number, every[number - 1]) for number in numbers]


def _judged(lab: Lab, number: int, claim: Claim, splits: Sequence[Split]) -> Row:
    baseline = lab.baseline()
    evaluation = lab.evaluation([claim.cell, *claim.rivals, baseline], splits)
    own = against(lab, evaluation, claim, claim.rivals)
    plain = {f"baseline_{name}": value for name, value in against(lab, evaluation, claim, [baseline]).items()}
    return {"number": number, "claim": claim.text, "score": lab.metric, "model": claim.cell.label, **own, **plain} | {
        "hparams": {label: [each.hparams for each in runs] for label, runs in evaluation.outcomes.items()}
    }


def against(lab: Lab, evaluation: Evaluation, claim: Claim, rivals: Sequence[Cell]) -> Row:
    """The claimed cell's score less that of the closest rival, with a 95% interval, and the verdict.

    To beat all rivals it must beat each at that level, which needs no correction (Berger, 1982).
    """
    sign, gaps = TASKS[lab.task].sign, {}
    for rival in rivals:
        rows = evaluation.compare(rival.label, [claim.cell.label]).to_pylist()
        views = {row["view"]: row for row in rows if row["score"] == lab.metric and row["low"] is not None}
        found = {view: (row["difference"], row["high"] - row["difference"]) for view, row in views.items()}
        if "cold users" in found:  # the two differences correlate, so this margin errs on the wide side
            cold, everyone = found["cold users"], found["all"]
            found[_GREATER_LEAD] = cold[0] - everyone[0], math.hypot(cold[1], everyone[1])
        if claim.view not in found:
            return {"rival": None, "difference": None, "margin": None, "verdict": "too few users"}
        gaps[rival.label] = found[claim.view]
    closest = max(gaps, key=lambda label: sign * gaps[label][0] + gaps[label][1])
    best = max(gaps, key=lambda label: sign * gaps[label][0] - gaps[label][1])
    fails = sign * gaps[best][0] > gaps[best][1]
    difference, margin = gaps[best if fails else closest]
    verdict = "fails" if fails else "holds" if sign * difference < -margin else "not shown"
    return {"rival": best if fails else closest, "difference": difference, "margin": margin, "verdict": verdict}
