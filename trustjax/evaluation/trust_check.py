"""Does my trust graph help?"""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from trustjax.evaluation import summary
from trustjax.evaluation.folds import UNPOPULAR_ITEMS
from trustjax.evaluation.outcomes import Evaluation
from trustjax.evaluation.protocol import Models, Splits, evaluate
from trustjax.evaluation.text_tables import as_text_table

_VERDICTS = {1: "beats only this control", 0: "no clear difference", -1: "trust hurts"}


class TrustCheck(NamedTuple):
    """All outcomes, and each control's scores less those with the real graph."""

    evaluation: Evaluation
    differences: pa.Table

    def __repr__(self) -> str:
        return self.text()

    def text(self, by: str | None = None) -> str:
        """The evaluation's text, with the differences before its verdict."""
        *tables, verdict = self.evaluation.text(by).split("\n\n")
        differences = as_text_table(self.differences.drop_columns("baseline"))
        return "\n\n".join([*tables, f"Each control less the real graph, with 95% intervals\n{differences}", verdict])


def trust_check(models: Models, splits: Splits, **options: Any) -> TrustCheck:
    """Evaluates the models that read trust on the real graph, on a rewiring with the same degrees, and on no graph.

    Beating no graph shows that links help. Beating the rewiring shows that it matters who is linked to whom, and
    not only how many links each user has. `options` go to `evaluate`.
    """
    evaluation = evaluate(models, splits, controls=True, **options)
    return TrustCheck(evaluation, control_differences(evaluation))


def control_differences(evaluation: Evaluation) -> pa.Table:
    """Each control's RMSE and NDCG less those with the real graph, and a verdict. Trust helps if it beats both."""
    table = pa.concat_tables(
        evaluation.compare(label, list(own.values())) for label, own in evaluation.controls.items()
    )
    is_main = pc.field("score").isin(list(summary.main_scores(evaluation)))
    table = table.filter(is_main & (pc.field("view") != UNPOPULAR_ITEMS.name))
    leads = [((row["baseline"], row["score"], row["view"]), summary.lead(row)) for row in table.to_pylist()]
    unproven = {case for case, lead in leads if lead < 1}
    verdicts = [_VERDICTS[lead] if case in unproven else "trust helps" for case, lead in leads]
    return table.append_column("verdict", pa.array(verdicts, pa.string()))
