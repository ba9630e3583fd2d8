"""The models by name. Each is imported when it is asked for, so a command loads only what it needs."""

import pkgutil
from typing import TYPE_CHECKING

from trustjax.errors import require_choice

if TYPE_CHECKING:
    from trustjax.models.config import Config

DEFAULT_MODEL = "trustblend"
MODELS = {
    "trustblend": "blend.config:TrustBlend",
    "sotpsvd": "ratings.svd:SoTPSVD",
    "dlmf": "ratings.dlmf:DLMF",
    "trustsvd": "ratings.svd:TrustSVD",
    "svdpp": "ratings.svd:SVDpp",
    "biased_mf": "ratings.svd:BiasedMF",
    "pmf": "ratings.social:PMF",
    "bounded_mf": "ratings.social:BoundedMF",
    "rste": "ratings.social:RSTE",
    "socialmf": "ratings.social:SocialMF",
    "trustmf": "ratings.social:TrustMF",
    "sorec": "ratings.social:SoRec",
    "soreg": "ratings.social:SoReg",
    "gwnmf": "ratings.social:GWNMF",
    "user_cf": "ratings.neighbours:UserCF",
    "item_cf": "ratings.neighbours:ItemCF",
    "tidaltrust": "ratings.walks:TidalTrust",
    "moletrust": "ratings.walks:MoleTrust",
    "trustwalker": "ratings.walks:TrustWalker",
    "spectral": "lists.spectral:Spectral",
    "ials": "lists.ials:IALS",
    "ease": "lists.ease:EASE",
    "bpr": "lists.bpr:BPR",
    "lightgcn": "lists.lightgcn:LightGCN",
    "diffnet": "lists.diffnet:DiffNet",
    "mhcn": "lists.mhcn:MHCN",
    "bias": "biases:Bias",
    "popular": "lists.popular:Popular",
    "trending": "lists.popular:Trending",
}
# The scorers that a file can name. These tags, and the field names of the types and of what they hold, are the format.
SCORERS = {
    "both": "scorer:Both",
    "biases": "biases:Biases",
    "tables": "tables:Tables",
    "vectors": "vectors:Vectors",
    "chart": "lists.popular:Chart",
    "nearest_users": "ratings.neighbours:NearestUsers",
    "nearest_items": "ratings.neighbours:NearestItems",
    "walks": "ratings.walks:Walks",
    "random_walks": "ratings.walks:RandomWalks",
    "item_weights": "lists.ease:ItemWeights",
    "rater": "blend.rater:Rater",
    "ranker": "blend.ranker:Ranker",
}


def config_class(name: str) -> type["Config"]:
    """The config of a named model."""
    require_choice("model", name, MODELS)
    return pkgutil.resolve_name(f"trustjax.models.{MODELS[name]}")


def as_config(model: "Config | str") -> "Config":
    """A config as it is, or a named model's defaults."""
    return config_class(model)() if isinstance(model, str) else model
