"""The factor models that the two papers compare against. They have no biases, so unseen ids fall back on `bias`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from trustjax.data.dataset import Dataset
from trustjax.graph.rows import normalise_rows, with_values
from trustjax.graph.similarity import nearest_rows, pearson
from trustjax.losses import Batch, Factors, Params, Parts, Weights, social
from trustjax.losses.parts import Loss
from trustjax.models.factors import FactorModel
from trustjax.models.hyperparameters import setting, tuned
from trustjax.training.descent import Descent
from trustjax.training.run import Run

_PENALTIES = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_TRUST_WEIGHTS = (0.0, 0.003, 0.02, 0.1, 0.5, 2.0, 10.0)


def _presets(**printed: float) -> dict[str, dict[str, float]]:
    return {"paper_filmtrust": printed, "paper_epinions": printed}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PMF(FactorModel):
    """r̂ = p_u·q_i, on ratings mapped to [0, 1]."""

    name: ClassVar[str] = "pmf"
    tables: ClassVar[Sequence[str]] = ("user", "item")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = _presets(penalty=0.01)

    learning_rate: float = setting(0.02, "Adam's step size, before each row's scaling", low=1e-9)
    penalty: float | None = tuned(0.01, _PENALTIES, "λ, the penalty on every table")

    def parts(self) -> Parts:
        return social.pmf_loss

    def descent(self) -> Descent:
        return Descent(self.loss(), step_sizes=_by_evidence)

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return self.unit_map(data)

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        """Random tables around a common vector, so that every first prediction is near the mean."""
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
class _Social(PMF):
    needs_trust: ClassVar[bool] = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def graphs(self, data: Dataset, run: Run) -> dict[str, Any]:
        return {"influence": normalise_rows(data.graph)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Logistic(_Social):
    logistic: ClassVar[bool] = True

    learning_rate: float = setting(0.06, "Adam's step size, before each row's scaling", low=1e-9)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RSTE(_Logistic):
    """The social trust ensemble (STE): a rating mixes the user's taste with their trustees'."""

    name: ClassVar[str] = "rste"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        f"paper_{name}": {"penalty": 0.001, "alpha": alpha}
        for name, alpha in (("filmtrust", 1.0), ("epinions", 0.4), ("flixster", 0.4))
    }

    alpha: float | None = tuned(0.4, (0.2, 0.7, 1.0), "α, the weight of the user's own taste", high=1)

    def parts(self) -> Parts:
        return social.rste_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class SocialMF(_Logistic):
    """Pulls each user's vector toward the mean of their trustees'."""

    name: ClassVar[str] = "socialmf"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = _presets(penalty=0.001, trust_weight=1.0)

    trust_weight: float | None = tuned(0.1, _TRUST_WEIGHTS, "λ_t, the weight of the trust term")

    def parts(self) -> Parts:
        return social.socialmf_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoRec(SocialMF):
    """Factorises ratings and links with shared user vectors."""

    name: ClassVar[str] = "sorec"
    tables: ClassVar[Sequence[str]] = ("user", "item", "trustee")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def parts(self) -> Parts:
        return social.sorec_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustMF(SocialMF):
    """The mean of a truster model and a trustee model."""

    name: ClassVar[str] = "trustmf"
    tables: ClassVar[Sequence[str]] = ("user", "item", "trustee", "truster", "trustee_user", "trustee_item")

    penalty: float | None = tuned(0.001, _PENALTIES, "λ, the penalty for each rating or link of a row")

    def loss(self) -> Loss:
        return social.trustmf_loss

    def factors(self) -> Callable[[Params, Batch, Weights], Factors]:
        return social.trustmf_factors


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoReg(_Social):
    """Pulls linked users together, the more so the more alike they rate."""

    name: ClassVar[str] = "soreg"

    trust_weight: float | None = tuned(0.1, _TRUST_WEIGHTS, "β, the weight of the trust term")

    def parts(self) -> Parts:
        return social.soreg_loss

    def graphs(self, data: Dataset, run: Run) -> dict[str, Any]:
        return {
            "trust": with_values(data.graph, (1 + pearson(data.rated.matrix(data.rated.rating), data.graph).data) / 2)
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class GWNMF(SoReg):
    """Non-negative factors that are smooth over the trust graph and over a graph of similar items."""

    name: ClassVar[str] = "gwnmf"

    item_weight: float | None = tuned(0.1, _TRUST_WEIGHTS, "the weight of the item graph")
    neighbours: int = setting(10, "similar items linked to each item", low=1)

    def parts(self) -> Parts:
        return social.gwnmf_loss

    def descent(self) -> Descent:
        return super().descent()._replace(project=_non_negative)

    def graphs(self, data: Dataset, run: Run) -> dict[str, Any]:
        return {
            "neighbours": nearest_rows(data.rated.matrix(data.rated.rating).T.tocsr(), self.neighbours, shrinkage=10)
        }

    def first_params(self, data: Dataset, batch: Batch, run: Run) -> Params:
        return {name: np.abs(table) for name, table in super().first_params(data, batch, run).items()}


def _non_negative(params: Params) -> Params:
    return jax.tree.map(lambda table: jnp.maximum(table, 0), params)
