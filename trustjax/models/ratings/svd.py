"""Biased matrix factorisation, SVD++, TrustSVD and SoTPSVD: each adds one part to the one before."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.losses import Parts, printed_trust_svd_loss, trust_svd_loss
from trustjax.models.factors import FactorModel
from trustjax.models.hyperparameters import setting, tuned
from trustjax.training.run import Run

_HELD_BACK = (0.003, 0.015, 0.06, 0.25, 1.0, 4.0, 16.0)


def count_penalty() -> Any:
    """The field `penalty` of a model whose factor rows have the penalty λ₀ + λ √n."""
    return tuned(0.9, (0.15, 0.4, 2.0, 4.5), "λ, the penalty that depends on a row's count")


def base_penalty() -> Any:
    """The field `base_penalty` of such a model."""
    return tuned(5.0, (0.3, 1.5, 12.0, 30.0, 80.0), "λ₀, the constant penalty on a factor row")


def _implicit_penalty() -> Any:
    return tuned(0.25, _HELD_BACK, "the penalty on y")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiasedMF(FactorModel):
    """r̂ = μ + b_u + b_i + p_u·q_i (Koren, Bell and Volinsky, 2009)."""

    name: ClassVar[str] = "biased_mf"

    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty()

    def parts(self) -> Parts:
        return trust_svd_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class SVDpp(FactorModel):
    """Adds to the user's vector a vector y for each item that they rated or took up (Koren, 2008)."""

    name: ClassVar[str] = "svdpp"
    tables: ClassVar[Sequence[str]] = (*FactorModel.tables, "implicit")

    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty()
    implicit_penalty: float | None = _implicit_penalty()

    def parts(self) -> Parts:
        return trust_svd_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustSVD(FactorModel):
    """Adds a vector w for each trustee, and fits p_u·w_v to the links (Guo, Zhang and Yorke-Smith, 2015)."""

    name: ClassVar[str] = "trustsvd"
    needs_trust: ClassVar[bool] = True
    tables: ClassVar[Sequence[str]] = (*SVDpp.tables, "trustee")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_filmtrust": {"printed": True, "penalty": 0.01, "trust_weight": 0.01},
        "paper_epinions": {"printed": True, "penalty": 0.003, "trust_weight": 0.002},
    }

    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty()
    implicit_penalty: float | None = _implicit_penalty()
    trustee_penalty: float | None = tuned(1.0, _HELD_BACK, "the penalty on w")
    trust_weight: float | None = tuned(0.3, (0.0, 0.05, 1.0, 3.0), "λ_t, the weight of the trust term")
    printed: bool = setting(False, "use SoTPSVD's Eq. 6 as printed: raw ratings and the penalty λ / √n")

    def parts(self) -> Parts:
        return printed_trust_svd_loss if self.printed else trust_svd_loss

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return (0.0, 1.0) if self.printed else super().rating_map(data)

    def open_fields(self) -> list[dataclasses.Field[Any]]:
        unused = ("base_penalty", "implicit_penalty", "trustee_penalty") if self.printed else ()
        return [field for field in super().open_fields() if field.name not in unused]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoTPSVD(TrustSVD):
    """TrustSVD on the propagated trust graph."""

    name: ClassVar[str] = "sotpsvd"
    structural: ClassVar[Sequence[str]] = ("attenuation",)
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        name: {**preset, "normalise": False} for name, preset in TrustSVD.presets.items()
    }

    hops: int = setting(2, "l, how many links trust travels", low=1, high=6)
    attenuation: float = setting(0.9, "p, the share of trust that survives a hop", low=1e-9, high=1)
    keep: int = setting(20, "how many indirect trustees each user keeps")
    normalise: bool = setting(True, "split trust among a user's links, and weight Eq. 4's sum by degree")

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        # Imported here so that the other models in this file start without Numba.
        from trustjax.graph.propagation import propagate_trust
        from trustjax.graph.rows import scale_rows

        with run.phase("trust propagation"):
            trust = propagate_trust(
                data.graph, self.hops, attenuation=self.attenuation, keep=self.keep, normalise=self.normalise
            )
        if not self.normalise:
            return {"trust": trust}
        return {"trust": trust, "influence": scale_rows(trust, np.sqrt(trust.power(2).sum(axis=1)))}
