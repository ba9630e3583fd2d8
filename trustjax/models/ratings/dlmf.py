"""DLMF: pretrained factors, a trust ensemble and a community term."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.graph.cliques import community_weights, trust_cliques
from trustjax.graph.degrees import trust_degrees
from trustjax.losses import Batch, Params, Parts, Weights, dlmf
from trustjax.losses.terms import count_strengths
from trustjax.models.factors import FactorModel
from trustjax.models.hyperparameters import setting, tuned
from trustjax.models.ratings.svd import base_penalty, count_penalty
from trustjax.pretraining import crbm
from trustjax.pretraining.initialisers import INITIALISERS, align, pretrain
from trustjax.training.run import Run

_PRINTED = {"printed": True, "penalty": 0.1, "alpha": 1.0, "delta": 1.0, "clique_size": 2}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DLMF(FactorModel):
    """Deep-learning matrix factorisation (Deng, Huang, Xu, Wu and Wu)."""

    name: ClassVar[str] = "dlmf"
    needs_trust: ClassVar[bool] = True
    structural: ClassVar[Sequence[str]] = ("clique_prob", "noise", "code_scale")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_epinions": {**_PRINTED, "mu": 10.0, "rank": 80},
        "paper_flixster": {**_PRINTED, "mu": 5.0, "rank": 70},
    }

    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty()
    alpha: float | None = tuned(0.2, (0.0, 0.6, 1.0), "α, the weight of trustees' tastes in a prediction", high=1)
    mu: float | None = tuned(1.0, (0.0, 4.0, 16.0, 64.0), "μ, the weight of the community term")
    delta: float = setting(0.0, "the weight of Δ, the gap between a user's and their trustees' mean ratings")
    printed: bool = setting(False, "use Eq. 14 and 15 as printed: ratings in [0, 1], one λ, and T / |N(u)|")
    initialiser: str = setting("autoencoder", "what gives the factors their first values", choices=INITIALISERS)
    similarity: str = setting(
        "own", "the initialiser whose codes give Eq. 10 its cosines", choices=("own", *INITIALISERS)
    )
    align: bool = setting(True, "rotate the item codes to fit the user codes")
    code_scale: float = setting(0.1, "the length of a code when it becomes a factor vector")
    layers: int = setting(2, "CRBMs in each stack; each is 1.5 times as wide as the one above", low=1, high=8)
    noise: float = setting(crbm.DEFAULTS.noise, "σ, the noise of the CRBMs")
    crbm_epochs: int = setting(10, "updates of each CRBM")
    finetune_steps: int = setting(15, "steps of fine-tuning")
    neighbours: int = setting(8, "K of the neighbourhood initialisers", low=2)
    cliques: str = setting("trust", "grow cliques by trust degrees, or from plain links", choices=("trust", "plain"))
    clique_size: int = setting(2, "n, the largest distance within a clique", low=1, high=5)
    clique_rounds: int = setting(10, "l, the rounds of TrustCliques", high=60)
    clique_prob: float = setting(0.3, "the chance that a clique grows without a gain", high=1)
    keep: int = setting(20, "how many clique mates each user keeps, the most trusted first", low=1)

    def parts(self) -> Parts:
        return dlmf.printed_dlmf_loss if self.printed else dlmf.dlmf_loss

    def strengths(self) -> Callable[[Batch, Weights], Params]:
        return _printed_stiffness if self.printed else _stiffness

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return self.unit_map(data) if self.printed else super().rating_map(data)

    def open_fields(self) -> list[dataclasses.Field[Any]]:
        return [field for field in super().open_fields() if not (self.printed and field.name == "base_penalty")]

    def build(self, data: Dataset, run: Run) -> tuple[Params, Batch]:
        users, items = self._codes(self.initialiser, data, run)
        similar = users if self.similarity in ("own", self.initialiser) else self._codes(self.similarity, data, run)[0]
        with run.phase("trust degrees"):
            degrees = trust_degrees(data.graph, similar)
        with run.phase("trust cliques"):
            options: dict[str, Any] = {"rounds": self.clique_rounds, "prob": self.clique_prob, "seed": run.seed}
            cliques = trust_cliques(degrees, self.clique_size, weighted=self.cliques == "trust", **options)
            mates = community_weights(cliques, degrees, hops=self.clique_size, keep=self.keep, printed=self.printed)
        batch = self.batch(data, influence=degrees, neighbours=mates)
        if self.align:
            rated = data.rated
            residuals = rated.matrix(rated.rating - self.biases(data).unclipped(rated.user, rated.item))
            items = align(users, items, residuals)
        scale = np.float32(self.code_scale / self.rank**0.5)
        return self.first_params(data, batch, run) | {"user": scale * users, "item": scale * items}, batch

    def _codes(self, method: str, data: Dataset, run: Run) -> Sequence[np.ndarray]:
        options = {
            "hidden": [round(self.rank * 1.5**depth) for depth in range(self.layers - 1, 0, -1)],
            "neighbours": self.neighbours,
            "epochs": self.crbm_epochs,
            "steps": self.finetune_steps,
            "settings": crbm.Settings(noise=self.noise),
        }
        return run.remember(lambda: pretrain(data, self.rank, method, run=run, **options))


def _stiffness(batch: Batch, weights: Weights) -> Params:
    return _with_community(count_strengths(batch, weights), weights)


def _printed_stiffness(batch: Batch, weights: Weights) -> Params:
    return _with_community(dlmf.printed_dlmf_strengths(batch, weights), weights)


def _with_community(strengths: Params, weights: Weights) -> Params:
    return strengths | {"user": strengths["user"] + weights["mu"]}
