"""Implicit alternating least squares (Hu, Koren and Volinsky, 2008)."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from trustjax.data.ageing import pair_weights
from trustjax.data.dataset import Dataset
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import half_life_setting, setting, tuned
from trustjax.serving.vectors import Vectors
from trustjax.training.alternating import alternate
from trustjax.training.run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class IALS(Config):
    """Minimises Σ c_ui (x_ui - p_u · q_i)² over all pairs, plus λ (‖P‖² + ‖Q‖²), by solving for P and Q in turn.

    An interaction has x = 1 and c = 1 + α · log(1 + count), or 1 + α · count. Elsewhere x = 0 and c = 1.
    A rating counts once.
    """

    name: ClassVar[str] = "ials"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)

    # The best λ grows with α, so the search is over their ratio. α goes first: raising the ratio first leads
    # to a ridge on which no change of α alone gains.
    alpha: float | None = tuned(15.0, (0.3, 1.0, 3.0, 7.0, 40.0, 100.0, 250.0), "α, how fast confidence grows")
    relative_penalty: float | None = tuned(
        3.0,
        (0.3, 1.0, 5.0, 8.0, 12.0, 20.0),
        "λ over the mean confidence",
        low=1e-3,
        when=lambda config: config.penalty is None,
    )
    penalty: float | None = setting(None, "λ itself, in place of relative_penalty", kind=float, low=1e-3)
    confidence: str = setting("log", "whether it grows with log(1 + count) or the count", choices=("log", "linear"))
    half_life: float | None = half_life_setting()
    rank: int = setting(128, "the length of a factor vector", low=1, high=1024)
    sweeps: int = setting(15, "how often both tables are solved for", low=1)

    def objective(self, data: Dataset) -> tuple[sp.csr_array, float]:
        """c for each interaction, and λ. What c has above 1 fades with age."""
        counts, recency = np.where(data.count > 0, data.count, 1), pair_weights(data, self.hparams["half_life"])
        gain = self.hparams["alpha"] * (np.log1p(counts) if self.confidence == "log" else counts)
        confidences = 1 + gain * (1 if recency is None else recency)
        return data.matrix(confidences), self.penalty or self.hparams["relative_penalty"] * float(confidences.mean())

    def learn(self, data: Dataset, run: Run) -> Vectors:
        with run.phase("training"):
            confidences, penalty = self.objective(data)
            start = 0.01 * np.random.default_rng(run.seed).standard_normal((len(data.items), self.rank), np.float32)
            start *= (data.item_counts > 0)[:, None]
            room = len(data.whole or data)
            return Vectors(data, *alternate(confidences, start, penalty, self.sweeps, room=room, mesh=run.mesh))
