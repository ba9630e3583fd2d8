"""The default model."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np
import scipy.special

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, each_fold
from trustjax.graph.rows import one_blas_thread
from trustjax.models.blend.evidence import Evidence, find_crowds, find_opinions
from trustjax.models.blend.learning import Examples, learn_network, level_loss, match_level_shares, take_up_loss
from trustjax.models.blend.levels import Levels
from trustjax.models.blend.lists import marked_pools
from trustjax.models.blend.network import Network
from trustjax.models.blend.posterior import Circles, Posterior, find_circles, fit_posterior
from trustjax.models.blend.scorer import Blend
from trustjax.models.config import Config
from trustjax.models.hyperparameters import setting
from trustjax.models.scorer import Scorer
from trustjax.training.run import Run

_ENOUGH_RATINGS = 400_000  # for the rating network; further folds add time and no accuracy
_MANY_RATINGS = 300_000  # so many bear twice the passes before they overfit
_ENOUGH_USERS = 30_000  # for the list network


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustBlend(Config):
    """Bayesian factors, rating evidence and trust evidence, blended by a small network. It needs no tuning."""

    name: ClassVar[str] = "trustblend"
    tasks: ClassVar[tuple[str, ...]] = ("both", "ratings", "lists")
    reads_trust: ClassVar[bool] = True

    rank: int = setting(8, "the number of latent factors", low=0, high=16)
    sweeps: int | None = setting(
        None, "rounds of variational updates; by default 40, down to 12 on large data", kind=int, low=1
    )
    folds: int = setting(10, "each training rating is described from the other folds", low=2)
    epochs: int = setting(8, "passes over the examples of each network; 0 leaves the factors and walks alone")

    def learn(self, data: Dataset, run: Run) -> Scorer:
        levels = Levels.of(data.rating)
        with run.phase("factors"), one_blas_thread():
            circles = find_circles(data, run.seed)
            posterior = self._posterior(data, circles, run)
        with run.phase("describing each rating from the others"), one_blas_thread():
            examples = self.rating_examples(data, circles, levels, run)
        with run.phase("rating network"):
            rater, held_out = self.learn_rater(examples, posterior.standardise(levels.values), run)
        del examples
        with run.phase("list network"):
            ranker, _ = learn_network(take_up_loss, self.list_examples(data, run), {}, self.epochs, run)
        evidence = Evidence.gather(data, posterior, levels)
        return Blend(levels, posterior, evidence, rater, ranker, _scores(rater, held_out, levels))

    def learn_rater(self, examples: Examples, standard: np.ndarray, run: Run) -> tuple[Network, Examples]:
        """The rating network for the `standard` levels, and the examples that it did not learn from."""
        epochs = self.epochs * (2 if len(examples.target) >= _MANY_RATINGS else 1)
        rater, held_out = learn_network(level_loss, examples, {"levels": standard}, epochs, run)
        return match_level_shares(rater, examples) if epochs else rater, held_out

    def _posterior(self, data: Dataset, circles: Circles, run: Run) -> Posterior:
        return fit_posterior(data, circles, rank=self.rank, sweeps=self.sweeps or _sweeps(data), seed=run.seed)

    def rating_examples(self, data: Dataset, circles: Circles, levels: Levels, run: Run) -> Examples:
        """Each fold's ratings as a model of the other folds sees them, so no rating enters its own features."""
        crowds = find_crowds(data)

        def describe(split: Split) -> list[np.ndarray]:
            posterior = self._posterior(split.train, circles, run)
            opinions = find_opinions(split.train, posterior, crowds)
            evidence = Evidence.gather(split.train, posterior, levels)
            features, logits = evidence.describe(posterior, opinions, levels, split.test.user, split.test.item)
            return [
                features,
                logits,
                levels.positions(split.test.rating).astype(np.float32),
                np.ones(len(logits), np.float32),
            ]

        parts, rows = [], 0
        for split in each_fold(data, self.folds, run.seed):
            parts.append(run.remember(functools.partial(describe, split)))
            if (rows := rows + len(split.test)) >= _ENOUGH_RATINGS:
                break
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))

    def list_examples(self, data: Dataset, run: Run) -> Examples:
        """Pools made without a fifth of the ratings, marked by the likes in that fifth."""
        parts, wanted = [], _ENOUGH_USERS
        for split in each_fold(data, 5, run.seed):
            parts.append(marked_pools(split, data.liked_from, wanted, run.seed))
            if (wanted := wanted - int(np.count_nonzero(split.test.user_counts))) <= 0:
                break
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _sweeps(data: Dataset) -> int:
    """Late sweeps gain little, and are worth their time only where a sweep is cheap."""
    return int(np.clip(4_000_000 // len(data), 12, 40))


def _scores(rater: Network, held_out: Examples, levels: Levels) -> dict[str, float]:
    mean = scipy.special.softmax(held_out.logits + rater(held_out.features), axis=1) @ levels.values
    ratings = np.interp(held_out.target, np.arange(len(levels.values)), levels.values)
    return {"rmse": float(np.sqrt(np.mean((mean - ratings) ** 2)))}
