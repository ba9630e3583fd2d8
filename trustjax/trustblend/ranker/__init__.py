"""trustblend's lists, in three stages: candidates, named features, and a listwise network."""

from trustjax.trustblend.ranker.scorer import Ranker

__all__ = ["Ranker"]
