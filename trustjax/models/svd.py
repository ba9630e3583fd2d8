"""Biased matrix factorisation, SVD++, TrustSVD and SoTPSVD: each adds one part to the one before."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.losses import Batch, Factors, Params, Weights, trust_svd
from trustjax.models.config import setting, tuned
from trustjax.models.factors import FactorModel, Loss
from trustjax.training.run import Run

_HELD_BACK = (0.003, 0.015, 0.06, 0.25, 1.0, 4.0, 16.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CountPenalised(FactorModel):
    """A model whose factor rows have the penalty λ₀ + λ √n."""

    penalty: float | None = tuned(0.9, (0.15, 0.4, 2.0, 4.5), "λ, the penalty that depends on a row's count")
    base_penalty: float | None = tuned(5.0, (0.3, 1.5, 12.0, 30.0, 80.0), "λ₀, the constant penalty on a factor row")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiasedMF(CountPenalised):
    """r̂ = μ + b_u + b_i + p_u·q_i (Koren, Bell and Volinsky, 2009)."""

    name: ClassVar[str] = "biased_mf"

    def loss(self) -> Loss:
        return trust_svd.trust_svd_loss

    def factors(self) -> Callable[[Params, Batch, Weights], Factors]:
        return trust_svd.trust_svd_factors

    def strengths(self) -> Callable[[Batch, Weights], Params]:
        return trust_svd.trust_svd_strengths


@dataclasses.dataclass(frozen=True, kw_only=True)
class SVDpp(BiasedMF):
    """Adds to the user's vector a vector y for each item they rated (Koren, 2008)."""

    name: ClassVar[str] = "svdpp"
    tables: ClassVar[Sequence[str]] = (*BiasedMF.tables, "implicit")

    implicit_penalty: float | None = tuned(0.25, _HELD_BACK, "the penalty on y")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustSVD(SVDpp):
    """Adds a vector w for each trustee, and fits p_u·w_v to the links (Guo, Zhang and Yorke-Smith, 2015)."""

    name: ClassVar[str] = "trustsvd"
    needs_trust: ClassVar[bool] = True
    tables: ClassVar[Sequence[str]] = (*SVDpp.tables, "trustee")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_filmtrust": {"printed": True, "penalty": 0.01, "trust_weight": 0.01},
        "paper_epinions": {"printed": True, "penalty": 0.003, "trust_weight": 0.002},
    }

    trustee_penalty: float | None = tuned(1.0, _HELD_BACK, "the penalty on w")
    trust_weight: float | None = tuned(0.3, (0.0, 0.05, 1.0, 3.0), "λ_t, the weight of the trust term")
    printed: bool = setting(False, "use SoTPSVD's Eq. 6 as printed: raw ratings and the penalty λ / √n")

    def loss(self) -> Loss:
        return trust_svd.printed_trust_svd_loss if self.printed else super().loss()

    def strengths(self) -> Callable[[Batch, Weights], Params]:
        return trust_svd.printed_strengths if self.printed else super().strengths()

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return (0.0, 1.0) if self.printed else super().rating_map(data)

    def open_fields(self) -> list[dataclasses.Field[Any]]:
        unused = ("base_penalty", "implicit_penalty", "trustee_penalty") if self.printed else ()
        return [field for field in super().open_fields() if field.name not in unused]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoTPSVD(TrustSVD):
    """TrustSVD on the propagated trust graph."""

    name: ClassVar[str] = "sotpsvd"
    structural: ClassVar[Sequence[str]] = (*TrustSVD.structural, "attenuation")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        name: {**preset, "normalise": False} for name, preset in TrustSVD.presets.items()
    }

    hops: int = setting(2, "l, how many links trust travels", low=1, high=6)
    attenuation: float = setting(0.9, "p, the share of trust that survives a hop", low=1e-9, high=1)
    keep: int = setting(20, "how many indirect trustees each user keeps")
    normalise: bool = setting(True, "split trust among a user's links, and weight Eq. 4's sum by degree")

    def build(self, data: Dataset, run: Run, room: Dataset | None) -> tuple[Params, Batch]:
        # Imported here so that the other models in this file start without Numba.
        from trustjax.graph.propagation import propagate_trust
        from trustjax.graph.rows import scale_rows

        with run.phase("trust propagation"):
            trust = propagate_trust(
                data.graph, self.hops, attenuation=self.attenuation, keep=self.keep, normalise=self.normalise
            )
        influence = scale_rows(trust, np.sqrt(trust.power(2).sum(axis=1))) if self.normalise else None
        batch = self.batch(data, room, trust=trust, influence=influence)
        return self.first_params(data, batch, run), batch
