"""trustblend's rating model: Bayesian factors give a distribution over the levels, and a network corrects it."""

from trustjax.trustblend.rater.scorer import Rater

__all__ = ["Rater"]
