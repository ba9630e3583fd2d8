"""LightGCN (He et al., 2020)."""

import dataclasses
from typing import ClassVar

import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.linalg import normalised
from trustjax.losses import Batch, Factors, Params, Parts, Weights
from trustjax.losses.graphs import propagate
from trustjax.losses.sampled import sampled_bpr, triple_strengths
from trustjax.recipes.factors import SampledModel
from trustjax.recipes.hyperparameters import setting
from trustjax.training.run import Run


def propagated(params: Params, batch: Batch, weights: Weights) -> Factors:
    """The mean of layers 0 to `layers`, where a layer is (P, Q) ← (Â Q, Âᵀ P)."""
    return Factors(*propagate(batch.adjacency, params["user"], params["item"], weights["layers"]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class LightGCN(SampledModel):
    """Users' and items' vectors smoothed over the graph of interactions, under BPR. It reads no links."""

    name: ClassVar[str] = "lightgcn"

    learning_rate: float = setting(0.15, "Adam's first step size", low=1e-9)
    layers: int = setting(3, "how often vectors pass between users and items", high=16)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        return {"adjacency": normalised(data.matrix())}

    def parts(self) -> Parts:
        return Parts(propagated, sampled_bpr, strengths=triple_strengths)
