"""A closed-form filter on the graphs of interactions and links: one truncated SVD, and no gradient steps."""

import dataclasses
import functools
from typing import Any, ClassVar

import numpy as np

from trustjax.data.ageing import pair_weights, with_aged_links
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.graph.filtering import spectral_matrix
from trustjax.linalg import SVD, truncated_svd
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import half_life_setting, setting, tuned
from trustjax.recipes.tasks import LISTS
from trustjax.serving.vectors import Vectors
from trustjax.training.run import Run
from trustjax.training.search import Trial, Validator


def _has_counts(data: Dataset) -> bool:
    return not np.isin(data.count, (0, 1)).all()


def _has_links(data: Dataset) -> bool:
    return data.graph.nnz > 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spectral(Config):
    """Scores are the item columns of U g(Σ) Vᵀ, where U Σ Vᵀ ≈ (I + smoothing · G) [N(X), link_weight · G].

    X holds the interactions, G = N(S + I) the links in both directions, and N divides by the roots of damped degrees.
    The gain is g(σ) = σ^(power - 1) · (σ - shrinkage · the least σ that is kept).
    """

    name: ClassVar[str] = "spectral"
    tasks: ClassVar[tuple[str, ...]] = ("lists",)
    reads_trust: ClassVar[bool] = True

    # The search starts from values that did well on the validation parts of the three benchmark splits and Last.fm.
    count_power: float | None = tuned(
        0.25, (0.0, 0.5, 1.0), "a pair weighs its count to this power", high=1, needs=_has_counts
    )
    shrinkage: float | None = tuned(0.9, (0.0,), "fades out the last components; 0 cuts them off sharply", high=0.99)
    power: float | None = tuned(1.5, (1.0, 2.0, 3.0, 5.0), "favours the leading components", low=1, high=16)
    rank: int | None = tuned(128, (4, 8, 16, 32, 64, 256), "how many singular vectors are kept", low=1, high=1024)
    smoothing: float | None = tuned(
        0.7, (0.0, 0.3, 1.5), "how much of linked users' rows each row takes in", high=100, needs=_has_links
    )
    damping: float | None = tuned(15.0, (1.0, 5.0, 50.0, 150.0), "added to each degree, so that rare rows weigh less")
    link_weight: float | None = tuned(
        0.4, (0.1, 1.0), "the weight of the links' columns beside the items'", high=100, needs=_has_links
    )
    half_life: float | None = half_life_setting()
    rounds: int = setting(4, "rounds of subspace iteration", low=1)

    def learn(self, data: Dataset, run: Run) -> Vectors:
        with run.phase("training"):
            return self._filtered(self._decomposed(data, run), data)

    def validator(self, split: Split, run: Run) -> Validator:
        decomposed = functools.lru_cache(maxsize=2)(lambda config: config._decomposed(split.train, run))

        def trial(settings: dict[str, Any]) -> Trial:
            config = self.replace(**settings).at_start()
            svd = decomposed(config.replace(power=1, shrinkage=0))  # these two need no new SVD
            return LISTS.trial(settings, LISTS.score(config._filtered(svd, split.train), split))

        return lambda settings: [trial(each) for each in settings]

    def _decomposed(self, data: Dataset, run: Run) -> SVD:
        hparams, whole = self.hparams, data if data.whole is None else data.whole
        recency = pair_weights(data, hparams["half_life"])
        weights = relative_counts(data) ** hparams["count_power"] * (1 if recency is None else recency)
        aged = with_aged_links(data, hparams["half_life"])
        matrix = spectral_matrix(
            data.matrix(weights / weights.mean()),  # a mean of 1 lets `damping` keep its meaning
            aged.graphs.ties,
            **{name: hparams[name] for name in ("smoothing", "damping", "link_weight")},
            room=(len(whole), 2 * whole.graph.nnz),
        )
        return truncated_svd(matrix, hparams["rank"], rounds=self.rounds, seed=run.seed, mesh=run.mesh)

    def _filtered(self, svd: SVD, data: Dataset) -> Vectors:
        values = svd.values / svd.values[0]
        # Users and items each take the root of the gain, so that similar items are judged by it too.
        roots = np.sqrt(values ** (self.hparams["power"] - 1) * (values - self.hparams["shrinkage"] * values[-1]))
        return Vectors(data, svd.left * roots * data.active_users[:, None], svd.right[: len(data.items)] * roots)


def relative_counts(data: Dataset) -> np.ndarray:
    """Each pair's count over its user's geometric mean, so that busy users weigh no more. A rating counts once."""
    logs = np.log(np.where(data.count > 0, data.count, 1))
    return np.exp(logs - (np.bincount(data.user, logs, len(data.users)) / np.maximum(data.user_counts, 1))[data.user])
