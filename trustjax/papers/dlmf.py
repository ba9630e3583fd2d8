"""DLMF: pretrained factors, a trust ensemble and a community term."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.baselines.ratings.svd import base_penalty, count_penalty
from trustjax.data.dataset import Dataset
from trustjax.graph.cliques import community_weights, trust_cliques
from trustjax.graph.degrees import trust_degrees
from trustjax.losses import Batch, Params, Parts, Weights, dlmf
from trustjax.losses.parts import Strengths
from trustjax.losses.terms import count_strengths
from trustjax.pretraining import crbm
from trustjax.pretraining.autoencoder import MOST_UPDATES
from trustjax.pretraining.initialisers import INITIALISERS, align, pretrain
from trustjax.recipes.hyperparameters import Presets, printed, setting, tuned
from trustjax.recipes.ratings import unit_map
from trustjax.recipes.two_tasks import RatingsOrLists, confidence, unless_printed
from trustjax.training.run import Run

_PRINTED = printed(printed=True, penalty=0.1, alpha=1.0, delta=1.0, clique_size=2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DLMF(RatingsOrLists):
    """Deep-learning matrix factorisation (Deng, Huang, Xu, Wu and Wu)."""

    name: ClassVar[str] = "dlmf"
    structural: ClassVar[Collection[str]] = (*RatingsOrLists.structural, "clique_prob", "noise", "code_scale")
    presets: ClassVar[Presets] = {
        "paper_epinions": {**_PRINTED, "mu": 10.0, "rank": 80},
        "paper_flixster": {**_PRINTED, "mu": 5.0, "rank": 70},
    }

    confidence: float | None = confidence(1.0)
    penalty: float | None = count_penalty()
    base_penalty: float | None = base_penalty(for_lists=5.0, when=unless_printed)
    alpha: float | None = tuned(
        0.2,
        (0.0, 0.6, 1.0),
        "α, the weight of trustees' vectors in a user's",
        high=1,
        lists=(0.2, (0.0, 0.4, 0.7, 1.0)),
        always=True,
    )
    mu: float | None = tuned(1.0, (0.0, 4.0, 16.0, 64.0), "μ, the weight of the community term", always=True)
    delta: float = setting(0.0, "the weight of Δ, the gap between a user's and their trustees' mean ratings")
    initialiser: str = setting("autoencoder", "what gives the factors their first values", choices=INITIALISERS)
    similarity: str = setting(
        "own", "the initialiser whose codes give Eq. 10 its cosines", choices=("own", *INITIALISERS)
    )
    align: bool = setting(True, "rotate the item codes to fit the user codes")
    code_scale: float = setting(0.1, "the length of a code when it becomes a factor vector")
    layers: int = setting(2, "CRBMs in each stack; each is 1.5 times as wide as the one above", low=1, high=8)
    noise: float = setting(crbm.DEFAULTS.noise, "σ, the noise of the CRBMs")
    crbm_epochs: int = setting(MOST_UPDATES, "the most updates of each CRBM, which stops when held-out error settles")
    finetune_steps: int = setting(MOST_UPDATES, "the most steps of fine-tuning, which stops likewise")
    neighbours: int = setting(8, "K of the neighbourhood initialisers", low=2)
    cliques: str = setting("trust", "grow cliques by trust degrees, or from plain links", choices=("trust", "plain"))
    clique_size: int = setting(2, "n, the largest distance within a clique", low=1, high=5)
    clique_rounds: int = setting(10, "l, the rounds of TrustCliques", high=60)
    clique_prob: float = setting(0.3, "the chance that a clique grows without a gain", high=1)
    keep: int = setting(20, "how many clique mates each user keeps, the most trusted first", low=1)

    def parts(self) -> Parts:
        if self.task == "lists":
            return dlmf.dlmf_list_loss
        return dlmf.printed_dlmf_loss if self.printed else dlmf.dlmf_loss

    def strengths(self) -> Strengths:
        return _printed_stiffness if self.printed else _stiffness

    def rating_map(self, data: Dataset) -> tuple[float, float]:
        return unit_map(data) if self.printed else super().rating_map(data)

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
            items = align(users, items, self._targets(data))
        scale = np.float32(self.code_scale / self.rank**0.5)
        return self.first_params(data, batch, run) | {"user": scale * users, "item": scale * items}, batch

    def _targets(self, data: Dataset) -> sp.csr_array:
        """What the products of the factors are to explain."""
        if self.task == "lists":
            return data.matrix()
        rated = data.rated
        return rated.matrix(rated.rating - self.biases(data).unclipped(rated.user, rated.item))

    def pretraining(self) -> dict[str, Any]:
        """The autoencoder's options for `pretrain`."""
        return {
            "hidden": [round(self.rank * 1.5**depth) for depth in range(self.layers - 1, 0, -1)],
            "epochs": self.crbm_epochs,
            "steps": self.finetune_steps,
            "settings": crbm.Settings(noise=self.noise),
        }

    def _codes(self, method: str, data: Dataset, run: Run) -> Sequence[np.ndarray]:
        options = self.pretraining() | {"neighbours": self.neighbours}

        def compute() -> Sequence[np.ndarray]:
            return run.remember(lambda: pretrain(data, self.rank, method, task=self.task, run=run, **options))

        # Trials that differ only in what follows the pretraining share it.
        return run.shared(f"codes {method, self.rank, self.task, options}", data.events, compute)


def _stiffness(batch: Batch, weights: Weights) -> Params:
    return _with_community(count_strengths(batch, weights), weights)


def _printed_stiffness(batch: Batch, weights: Weights) -> Params:
    return _with_community(dlmf.printed_dlmf_strengths(batch, weights), weights)


def _with_community(strengths: Params, weights: Weights) -> Params:
    return strengths | {"user": strengths["user"] + weights["mu"]}
