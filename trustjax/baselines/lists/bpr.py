"""Matrix factorisation under Bayesian personalised ranking (Rendle et al., 2009)."""

import dataclasses
from typing import ClassVar

from trustjax.losses import Parts, plain_factors
from trustjax.losses.sampled import sampled_bpr, triple_strengths
from trustjax.recipes.factors import SampledModel, triple_penalty


@dataclasses.dataclass(frozen=True, kw_only=True)
class BPR(SampledModel):
    """x_ui = p_u · q_i, trained to put each item that a user took up above one drawn at random."""

    name: ClassVar[str] = "bpr"

    penalty: float | None = triple_penalty(0.01)

    def parts(self) -> Parts:
        return Parts(plain_factors, sampled_bpr, strengths=triple_strengths)
