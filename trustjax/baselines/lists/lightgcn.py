"""LightGCN (He et al., 2020)."""

import dataclasses
from typing import ClassVar

import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.linalg import normalised
from trustjax.losses import Batch, Factors, Params, Parts, Weights
from trustjax.losses.graphs import propagate
from trustjax.losses.sampled import sampled_bpr, triple_strengths
from trustjax.recipes.hyperparameters import setting
from trustjax.recipes.sampled import SampledModel
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True)
class Propagated:
    """The embedding: the mean of layers 0 to `layers`, where a layer is (P, Q) ← (Â Q, Âᵀ P)."""

    layers: int

    def __call__(self, params: Params, batch: Batch, weights: Weights) -> Factors:
        return Factors(*propagate(batch.adjacency, params["user"], params["item"], self.layers))


@dataclasses.dataclass(frozen=True, kw_only=True)
class LightGCN(SampledModel):
    """Users' and items' vectors smoothed over the graph of interactions, under BPR. It reads no links."""

    name: ClassVar[str] = "lightgcn"

    layers: int = setting(3, "how often vectors pass between users and items", high=16)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        return {"adjacency": normalised(data.matrix())}

    def parts(self) -> Parts:
        return Parts(Propagated(self.layers), sampled_bpr, strengths=triple_strengths)
