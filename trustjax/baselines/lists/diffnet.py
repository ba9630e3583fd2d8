"""DiffNet (Wu et al., 2019), without side features."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import scipy.sparse as sp

from trustjax.data.arrays import normalise_rows
from trustjax.data.dataset import Dataset
from trustjax.losses import Batch, Factors, Params, Parts, Weights
from trustjax.losses.params import glorot
from trustjax.losses.sampled import sampled_bpr, triple_strengths
from trustjax.recipes.factors import SampledModel, triple_penalty
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.sparse import HIGHEST, Array, matmul
from trustjax.training.run import Run


def diffused(params: Params, batch: Batch, weights: Weights) -> Factors:
    """h_u ← ReLU(W [Σ_v a_uv h_v, h_u]) for each layer's W, from h = p. The mean q of the user's items is added."""
    hidden = params["user"]
    for layer in params["layers"]:
        inputs = jnp.hstack([matmul(batch.trustee_means, hidden), hidden])
        hidden = jax.nn.relu(jnp.matmul(inputs, layer, precision=HIGHEST))
    return Factors(hidden + matmul(batch.item_means, params["item"]), params["item"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffNet(SampledModel):
    """Users' vectors diffused along their links by a small network, under BPR."""

    name: ClassVar[str] = "diffnet"
    needs_trust: ClassVar[bool] = True

    penalty: float | None = triple_penalty(0.01)
    dense_step: float | None = tuned(0.01, (0.003, 0.1, 1.0), "the dense layers' step, as a share of the tables'")
    learning_rate: float = setting(0.02, "Adam's first step size", low=1e-9)
    layers: int = setting(2, "how many links a user's influence crosses", high=16)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        return {"trustee_means": normalise_rows(data.graph), "item_means": normalise_rows(data.matrix())}

    def dense_params(self, key: Array, tables: Params, batch: Batch) -> Params:
        return glorot(key, layers=(self.layers, 2 * self.rank, self.rank))

    def parts(self) -> Parts:
        return Parts(diffused, sampled_bpr, strengths=triple_strengths)
