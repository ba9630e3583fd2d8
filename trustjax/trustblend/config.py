"""The default model."""

import dataclasses
from typing import Any, ClassVar

from trustjax.data.dataset import Dataset
from trustjax.recipes.config import Config
from trustjax.recipes.hyperparameters import setting
from trustjax.serving.scorer import Both, Scorer
from trustjax.training.run import Run
from trustjax.trustblend.signals.content import Content
from trustjax.trustblend.signals.kinds import Kinds
from trustjax.trustblend.signals.order import Order
from trustjax.trustblend.signals.own_items import OwnItems
from trustjax.trustblend.signals.peers import Peers
from trustjax.trustblend.signals.popularity import Popularity
from trustjax.trustblend.signals.spectral_filter import SpectralFilter
from trustjax.trustblend.signals.topics import Topics
from trustjax.trustblend.signals.trends import Trends
from trustjax.trustblend.signals.trust import Trust
from trustjax.trustblend.signals.users_alike import UsersAlike


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustBlend(Config):
    """A rating model on Bayesian factors, and a ranker on a list of signals. It needs no tuning."""

    name: ClassVar[str] = "trustblend"
    tasks: ClassVar[tuple[str, ...]] = ("both", "ratings", "lists")
    reads_trust: ClassVar[bool] = True
    reads_attributes: ClassVar[bool] = True

    rank: int = setting(8, "the number of latent factors", low=0, high=16)
    sweeps: int | None = setting(
        None, "rounds of variational updates; by default 40, down to 12 on large data", kind=int, low=1
    )
    folds: int = setting(10, "each training rating is described from the other folds", low=2)
    epochs: int = setting(8, "passes over the examples of each network; 0 leaves the factors and walks alone")

    def signals(self) -> list[Any]:
        """The ranker's kinds of evidence. Each joins if the data can feed it."""
        if self.task == "ratings" or not self.epochs:  # no network is trained, so only the first score counts
            return [Popularity, UsersAlike, Trust, Content, Peers, OwnItems]
        return [Popularity, Trends, UsersAlike, Trust, SpectralFilter, Content, Topics, Peers, Order, OwnItems, Kinds]

    def learn(self, data: Dataset, run: Run) -> Scorer:
        # Imported here, so that opening a saved model's config needs no JAX.
        from trustjax.trustblend.ranker.training import learn_ranker
        from trustjax.trustblend.rater.training import learn_rater

        # The ranker is far the smaller, so it is the one to keep in memory while the other trains.
        ranker, of_lists = learn_ranker(data, run, self.signals(), 0 if self.task == "ratings" else self.epochs)
        if self.task == "lists":
            run.scores.update(of_lists)
            return ranker
        options = {name: self.hparams[name] for name in ("rank", "sweeps", "folds", "epochs")}
        rater, of_ratings = learn_rater(data, run, **options)
        run.scores.update(of_ratings | of_lists)
        return Both(rater, ranker)
