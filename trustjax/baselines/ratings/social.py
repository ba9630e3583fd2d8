"""The factor models that the two papers compare against. They have no biases, so unseen ids fall back on `bias`."""

import dataclasses
from collections.abc import Collection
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
from trustjax.recipes.hyperparameters import Presets, printed, setting, tuned
from trustjax.recipes.ratings import unit_map
from trustjax.recipes.recipe import Recipe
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

    tables: ClassVar[Collection[str]] = {"user": "users", "item": "items"}
    logistic: ClassVar[bool] = False  # whether the objective passes predictions through the logistic function

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return unit_map(data)

    def recipe(self) -> Recipe:
        changes: dict[str, Any] = {"logistic": self.logistic, "row_steps": _by_evidence}
        return dataclasses.replace(super().recipe(), **changes)

    def build(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        """Random tables around a common vector."""
        params, batch = super().build(data, run)
        mean = float(np.clip(batch.mean, 0.02, 0.98))
        product = scipy.special.logit(mean) if self.logistic else mean
        of_user = max(abs(product), 0.5) ** 0.5
        for name, axis in self.recipe().tables.items():
            params[name] += np.float32({"users": of_user, "items": product / of_user}.get(axis, 0) / self.rank**0.5)
        return params, batch


def _by_evidence(params: Params, batch: Batch, weights: Weights) -> Params:
    """Rows with few ratings move slowly, as they would under SGD, so that stopping early shrinks them to the mean."""
    user, item = ((counts + 1) / (counts + 6) for counts in (batch.user_counts, batch.item_counts))
    return {"user": user, "trustee": user, "truster": user, "trustee_user": user, "item": item, "trustee_item": item}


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

    def build(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        params, batch = super().build(data, run)
        return params | init_params(batch, self.rank, self.tables, seed=run.seed), batch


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
    tables: ClassVar[Collection[str]] = {"user": "users", "item": "items", "trustee": "users"}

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
    tables: ClassVar[Collection[str]] = {
        "user": "users",
        "item": "items",
        "trustee": "users",
        "truster": "users",
        "trustee_user": "users",
        "trustee_item": "items",
    }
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

    def recipe(self) -> Recipe:
        return dataclasses.replace(super().recipe(), project=_non_negative)

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        by_item = data.rated.matrix(data.rated.rating).T.tocsr()
        return {"neighbours": nearest_rows(by_item, self.neighbours, shrinkage=10)}

    def build(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        params, batch = super().build(data, run)
        return jax.tree.map(np.abs, params), batch


def _non_negative(params: Params) -> Params:
    return jax.tree.map(lambda table: jnp.maximum(table, 0), params)
