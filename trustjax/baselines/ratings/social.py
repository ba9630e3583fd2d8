"""The factor models that the two papers compare against. They have no biases, so unseen ids fall back on `bias`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
import scipy.special

from trustjax.data.arrays import normalise_rows, with_values
from trustjax.data.dataset import Dataset
from trustjax.graph.similarity import nearest_rows, pearson
from trustjax.losses import Batch, Params, Parts, Weights, init_params, social
from trustjax.losses.parts import Embedding, Loss
from trustjax.recipes.factors import FactorModel
from trustjax.recipes.hyperparameters import setting, tuned
from trustjax.recipes.presets import Presets, printed
from trustjax.training.descent import Descent
from trustjax.training.run import Run


def _penalty(start: float, help: str = "λ, the penalty on every table") -> Any:
    return tuned(start, (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0), help)


def _graph_weight(help: str = "λ_t, the weight of the trust term") -> Any:
    return tuned(0.1, (0.0, 0.003, 0.02, 0.5, 2.0, 10.0), help, always=True)


def _learning_rate(default: float) -> Any:
    """Models that pass through the logistic function, whose slope is at most 1/4, need the larger steps."""
    return setting(default, "Adam's step size, before each row's scaling", low=1e-9)


def _on_both(**values: float) -> Presets:
    return {"paper_filmtrust": printed(**values), "paper_epinions": printed(**values)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _WithoutBiases(FactorModel):
    """Fits ratings mapped to [0, 1], from first predictions near their mean."""

    tables: ClassVar[Sequence[str]] = ("user", "item")

    def descent(self) -> Descent:
        return Descent(self.loss(), step_sizes=_by_evidence)

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return self.unit_map(data)

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        """Random tables around a common vector."""
        mean = float(np.clip(batch.mean, 0.02, 0.98))
        product = scipy.special.logit(mean) if self.logistic else mean
        of_user = max(abs(product), 0.5) ** 0.5
        return {
            name: table + np.float32((product / of_user if name.endswith("item") else of_user) / self.rank**0.5)
            for name, table in super().first_params(data, batch, run).items()
        }


def _by_evidence(params: Params, batch: Batch, weights: Weights) -> Params:
    """Rows with few ratings move slowly, as they would under SGD, so that stopping early shrinks them to the mean."""
    counts = {name: batch.item_counts if name.endswith("item") else batch.user_counts for name in params}
    return {name: (count + 1) / (count + 6) for name, count in counts.items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PMF(_WithoutBiases):
    """r̂ = p_u·q_i (Salakhutdinov and Mnih, 2007)."""

    name: ClassVar[str] = "pmf"
    presets: ClassVar[Presets] = _on_both(penalty=0.01)

    learning_rate: float = _learning_rate(0.02)
    penalty: float | None = _penalty(0.01)

    def parts(self) -> Parts:
        return social.pmf_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoundedMF(_WithoutBiases):
    """r̂ = p_u·q_i, within the scale for every pair, rated or not (Kannan, Ishteva and Park, 2014).

    Their coordinate descent visits all pairs. Here p_u lies on the simplex and q_i within the scale, so the bound holds
    by construction.
    """

    name: ClassVar[str] = "bounded_mf"

    learning_rate: float = _learning_rate(0.3)
    penalty: float | None = _penalty(0.003)

    def parts(self) -> Parts:
        return social.bounded_mf_loss

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        return init_params(batch, self.rank, self.tables, seed=run.seed)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RSTE(_WithoutBiases):
    """The social trust ensemble (STE): a rating mixes the user's vector with their trustees' (Ma et al., 2009)."""

    name: ClassVar[str] = "rste"
    needs_trust: ClassVar[bool] = True
    logistic: ClassVar[bool] = True
    presets: ClassVar[Presets] = {
        f"paper_{name}": printed(penalty=0.001, alpha=alpha)
        for name, alpha in (("filmtrust", 1.0), ("epinions", 0.4), ("flixster", 0.4))
    }

    learning_rate: float = _learning_rate(0.06)
    penalty: float | None = _penalty(0.01)
    alpha: float | None = tuned(0.4, (0.2, 0.7, 1.0), "α, the weight of the user's own vector", high=1, always=True)

    def parts(self) -> Parts:
        return social.rste_loss

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        return {"influence": normalise_rows(data.graph)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SocialMF(_WithoutBiases):
    """Pulls each user's vector toward the mean of their trustees' (Jamali and Ester, 2010)."""

    name: ClassVar[str] = "socialmf"
    needs_trust: ClassVar[bool] = True
    logistic: ClassVar[bool] = True
    presets: ClassVar[Presets] = _on_both(penalty=0.001, trust_weight=1.0)

    learning_rate: float = _learning_rate(0.06)
    penalty: float | None = _penalty(0.01)
    trust_weight: float | None = _graph_weight()

    def parts(self) -> Parts:
        return social.socialmf_loss

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        return {"influence": normalise_rows(data.graph)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoRec(_WithoutBiases):
    """Factorises ratings and links with shared user vectors (Ma et al., 2008)."""

    name: ClassVar[str] = "sorec"
    needs_trust: ClassVar[bool] = True
    logistic: ClassVar[bool] = True
    tables: ClassVar[Sequence[str]] = ("user", "item", "trustee")

    learning_rate: float = _learning_rate(0.06)
    penalty: float | None = _penalty(0.01)
    trust_weight: float | None = _graph_weight()

    def parts(self) -> Parts:
        return social.sorec_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustMF(_WithoutBiases):
    """The mean of a truster model and a trustee model (Yang et al., 2013)."""

    name: ClassVar[str] = "trustmf"
    needs_trust: ClassVar[bool] = True
    logistic: ClassVar[bool] = True
    tables: ClassVar[Sequence[str]] = ("user", "item", "trustee", "truster", "trustee_user", "trustee_item")
    presets: ClassVar[Presets] = _on_both(penalty=0.001, trust_weight=1.0)

    learning_rate: float = _learning_rate(0.06)
    penalty: float | None = _penalty(0.001, "λ, the penalty for each rating or link of a row")
    trust_weight: float | None = _graph_weight()

    def loss(self) -> Loss:
        return social.trustmf_loss

    def factors(self) -> Embedding:
        return social.trustmf_factors


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoReg(_WithoutBiases):
    """Pulls linked users together, the more so the more alike they rate (Ma et al., 2011)."""

    name: ClassVar[str] = "soreg"
    needs_trust: ClassVar[bool] = True

    learning_rate: float = _learning_rate(0.02)
    penalty: float | None = _penalty(0.01)
    trust_weight: float | None = _graph_weight("β, the weight of the trust term")

    def parts(self) -> Parts:
        return social.soreg_loss

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        similarity = (1 + pearson(data.rated.matrix(data.rated.rating), data.graph).data) / 2
        return {"trust": with_values(data.graph, similarity * (data.graph.data if self.half_life != np.inf else 1))}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GWNMF(_WithoutBiases):
    """Non-negative factors that are smooth over the trust graph and over similar items (Gu, Zhou and Ding, 2010)."""

    name: ClassVar[str] = "gwnmf"
    needs_trust: ClassVar[bool] = True

    learning_rate: float = _learning_rate(0.02)
    penalty: float | None = _penalty(0.01)
    trust_weight: float | None = _graph_weight()
    item_weight: float | None = _graph_weight("the weight of the item graph")
    neighbours: int = setting(10, "similar items linked to each item", low=1)

    def parts(self) -> Parts:
        return social.gwnmf_loss

    def descent(self) -> Descent:
        return super().descent()._replace(project=_non_negative)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        by_item = data.rated.matrix(data.rated.rating).T.tocsr()
        return {"neighbours": nearest_rows(by_item, self.neighbours, shrinkage=10)}

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        return {name: np.abs(table) for name, table in super().first_params(data, batch, run).items()}


def _non_negative(params: Params) -> Params:
    return jax.tree.map(lambda table: jnp.maximum(table, 0), params)
