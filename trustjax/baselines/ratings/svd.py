"""Biased matrix factorisation, SVD++ and TrustSVD: each adds one part to the one before."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.ageing import pair_weights
from trustjax.data.arrays import scale_rows
from trustjax.data.dataset import Dataset
from trustjax.losses import Batch, Params, Parts, Weights, trust_svd
from trustjax.losses.parts import Strengths
from trustjax.recipes.factors import FactorModel
from trustjax.recipes.hyperparameters import Presets, printed, tuned
from trustjax.recipes.two_tasks import RatingsOrLists, confidence, unless_printed
from trustjax.training.run import Run

_BIASED = {"user": "users", "item": "items", "user_bias": "users", "item_bias": "items"}
_HELD_BACK = (0.003, 0.015, 0.06, 0.25, 1.0, 4.0, 16.0)
_HELD_BACK_IN_LISTS = (10.0, (0.6, 2.5, 40.0))


def count_penalty() -> Any:
    """The field `penalty` of a model whose factor rows have the penalty λ₀ + λ √n."""
    return tuned(0.9, (0.15, 0.4, 2.0, 4.5), "λ, the penalty that depends on a row's count", task="ratings")


def base_penalty(for_lists: float = 10.0, **options: Any) -> Any:
    """The field `base_penalty` of such a model."""
    lists = for_lists, [for_lists * factor for factor in (0.1, 0.25, 0.45, 0.7, 1.5, 2.5)]
    return tuned(5.0, (0.3, 1.5, 12.0, 30.0, 80.0), "λ₀, the constant penalty on a factor row", lists=lists, **options)


def _implicit_penalty(**options: Any) -> Any:
    return tuned(0.25, _HELD_BACK, "the penalty on y", lists=_HELD_BACK_IN_LISTS, **options)


def unit_length_rows(matrix: sp.csr_array) -> sp.csr_array:
    """Each row over its length, which for n equal values gives Eq. 4's 1 / √n."""
    return scale_rows(matrix, np.sqrt(matrix.power(2).sum(axis=1)))


def _history(data: Dataset, half_life: float) -> dict[str, sp.csr_array]:
    """The weights of a user's items in their vector, if older ones weigh less."""
    weights = pair_weights(data, half_life)
    return {} if weights is None else {"history": unit_length_rows(data.matrix(weights))}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiasedMF(FactorModel):
    """r̂ = μ + b_u + b_i + p_u·q_i (Koren, Bell and Volinsky, 2009)."""

    name: ClassVar[str] = "biased_mf"

    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty()

    def parts(self) -> Parts:
        return trust_svd.trust_svd_loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class SVDpp(FactorModel):
    """Adds to the user's vector a vector y for each item that they rated or took up (Koren, 2008)."""

    name: ClassVar[str] = "svdpp"
    tables: ClassVar[Collection[str]] = {**_BIASED, "implicit": "items"}

    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty()
    implicit_penalty: float | None = _implicit_penalty()

    def parts(self) -> Parts:
        return trust_svd.trust_svd_loss

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        return _history(data, self.hparams["half_life"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustSVD(RatingsOrLists):
    """Adds a vector w for each trustee, and fits p_u·w_v to the links (Guo, Zhang and Yorke-Smith, 2015)."""

    name: ClassVar[str] = "trustsvd"
    tables: ClassVar[Collection[str]] = {**_BIASED, "implicit": "items", "trustee": "users"}
    presets: ClassVar[Presets] = {
        "paper_filmtrust": printed(printed=True, penalty=0.01, trust_weight=0.01),
        "paper_epinions": printed(printed=True, penalty=0.003, trust_weight=0.002),
    }

    confidence: float | None = confidence(2.2)
    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty(when=unless_printed)
    implicit_penalty: float | None = _implicit_penalty(when=unless_printed)
    trustee_penalty: float | None = tuned(
        1.0, _HELD_BACK, "the penalty on w", lists=_HELD_BACK_IN_LISTS, when=unless_printed
    )
    trust_weight: float | None = tuned(
        0.3, (0.0, 0.05, 1.0, 3.0), "λ_t, the weight of the trust term", lists=(0.1, ()), always=True
    )

    def parts(self) -> Parts:
        if self.task == "lists":
            return trust_svd.trust_svd_list_loss
        return trust_svd.printed_trust_svd_loss if self.printed else trust_svd.trust_svd_loss

    def graphs(self, data: Dataset, run: Run) -> dict[str, sp.csr_array]:
        # Eq. 4 counts every trustee alike, which would hide the age of a link.
        aged = {} if self.half_life == math.inf else {"influence": unit_length_rows(data.graph)}
        return aged | _history(data, self.hparams["half_life"])

    def strengths(self) -> Strengths | None:
        return _printed_stiffness if self.printed else super().strengths()

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return (0.0, 1.0) if self.printed else super().rating_map(data)


def _printed_stiffness(batch: Batch, weights: Weights) -> Params:
    """The printed penalty is too weak to scale the steps, yet a step of y or w moves many predictions at once."""
    shared = {"base_penalty": 0.0, "implicit_penalty": 0.25, "trustee_penalty": 0.25}
    return trust_svd.trust_svd_strengths(batch, weights | shared)
