"""Does my trust graph help?"""

from typing import Any, NamedTuple

import pyarrow as pa

from trustjax.evaluation import controls
from trustjax.evaluation.arguments import Models, Splits
from trustjax.evaluation.outcomes import Evaluation
from trustjax.evaluation.protocol import evaluate


class TrustCheck(NamedTuple):
    """All outcomes, and each control's scores less those with the real graph."""

    evaluation: Evaluation
    differences: pa.Table

    def __repr__(self) -> str:
        return self.text()

    def text(self, by: str | None = None) -> str:
        """The evaluation's text, which has the differences before its verdict."""
        return self.evaluation.text(by)


def trust_check(models: Models, splits: Splits, **options: Any) -> TrustCheck:
    """Evaluates the models that read trust on the real graph, on a rewiring with the same degrees, and on no graph.

    Beating no graph shows that links help. Beating the rewiring shows that it matters who is linked to whom, and
    not only how many links each user has. `options` go to `evaluate`.
    """
    evaluation = evaluate(models, splits, controls=True, **options)
    return TrustCheck(evaluation, controls.differences(evaluation))
