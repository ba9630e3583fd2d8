"""Does my trust graph help?"""

import dataclasses
from typing import Any, NamedTuple

import pyarrow as pa
import scipy.sparse as sp

from trustjax.errors import require
from trustjax.evaluation.outcomes import Evaluation
from trustjax.evaluation.protocol import Models, Splits, as_splits, evaluate, labelled
from trustjax.evaluation.text_tables import as_text_table
from trustjax.graph.rewiring import rewire


class TrustCheck(NamedTuple):
    """All outcomes, and each control's scores less those with the real graph."""

    evaluation: Evaluation
    differences: pa.Table

    def __repr__(self) -> str:
        title = "Each control less the real graph, with 95% intervals:"
        return f"{self.evaluation}\n\n{title}\n{as_text_table(self.differences)}"


def trust_check(models: Models, splits: Splits, *, seed: int = 0, **options: Any) -> TrustCheck:
    """Evaluates the models that read trust on the real graph, on a rewiring with the same degrees, and on no graph.

    Beating no graph shows that links help. Beating the rewiring shows that it matters who is linked to whom, and
    not only how many links each user has. `options` go to `evaluate`.
    """
    configs, splits = labelled(models), as_splits(splits, seed)
    social = {label: config for label, config in configs.items() if config.needs_trust or config.reads_trust}
    require(splits[0].train.trust is not None, "the trust check needs a trust file; give --trust")
    require(social, "the trust check needs a model that reads trust, such as trustblend")
    real = evaluate(configs, splits, seed=seed, **options)
    options.pop("outside", None)
    outcomes = dict(real.outcomes)
    controls = {
        "rewired": lambda links: rewire(links, seed),
        "no graph": lambda links: sp.csr_array(links.shape, dtype=links.dtype),
    }
    for name, control in controls.items():
        graphs = {id(split.train.graph): split.train.graph for split in splits}  # folds share their graph
        graphs = {key: control(links) for key, links in graphs.items()}
        changed = [split._replace(train=split.train.with_trust(graphs[id(split.train.graph)])) for split in splits]
        found = evaluate(social, changed, seed=seed, **options).outcomes
        outcomes |= {f"{label} ({name})": found[label] for label in social}
    evaluation = dataclasses.replace(real, outcomes=outcomes)
    tables = [evaluation.compare(label, [f"{label} ({name})" for name in controls]) for label in social]
    rows = [row for table in tables for row in table.to_pylist() if row["view"] != "unpopular items"]
    return TrustCheck(evaluation, pa.Table.from_pylist([row | {"verdict": _verdict(row)} for row in rows]))


def _verdict(row: dict[str, Any]) -> str:
    if row.get("p_value") is None or row["p_value"] > 0.05:
        return "no clear difference"
    return "trust helps" if (row["difference"] > 0) == (row["score"] == "rmse") else "trust hurts"
