"""The models by name. Each is imported when it is asked for, so a command loads only what it needs."""

import pkgutil
from typing import TYPE_CHECKING

from trustjax.errors import InputError, require, require_choice

if TYPE_CHECKING:
    from trustjax.recipes.config import Config

DEFAULT_MODEL = "trustblend"
MODELS = {
    "trustblend": "trustblend.config:TrustBlend",
    "sotpsvd": "papers.sotpsvd:SoTPSVD",
    "dlmf": "papers.dlmf:DLMF",
    "trustsvd": "baselines.ratings.svd:TrustSVD",
    "svdpp": "baselines.ratings.svd:SVDpp",
    "biased_mf": "baselines.ratings.svd:BiasedMF",
    "pmf": "baselines.ratings.social:PMF",
    "bounded_mf": "baselines.ratings.social:BoundedMF",
    "rste": "baselines.ratings.social:RSTE",
    "socialmf": "baselines.ratings.social:SocialMF",
    "trustmf": "baselines.ratings.social:TrustMF",
    "sorec": "baselines.ratings.social:SoRec",
    "soreg": "baselines.ratings.social:SoReg",
    "gwnmf": "baselines.ratings.social:GWNMF",
    "user_cf": "baselines.ratings.neighbours:UserCF",
    "item_cf": "baselines.ratings.neighbours:ItemCF",
    "tidaltrust": "baselines.ratings.walks:TidalTrust",
    "moletrust": "baselines.ratings.walks:MoleTrust",
    "trustwalker": "baselines.ratings.walks:TrustWalker",
    "spectral": "baselines.lists.spectral:Spectral",
    "ials": "baselines.lists.ials:IALS",
    "ease": "baselines.lists.ease:EASE",
    "bpr": "baselines.lists.bpr:BPR",
    "lightgcn": "baselines.lists.lightgcn:LightGCN",
    "diffnet": "baselines.lists.diffnet:DiffNet",
    "mhcn": "baselines.lists.mhcn:MHCN",
    "content": "baselines.lists.content:ContentBased",
    "sasrec": "baselines.lists.sasrec:SASRec",
    "bias": "recipes.biases:Bias",
    "popular": "baselines.lists.popular:Popular",
    "trending": "baselines.lists.popular:Trending",
}
# The scorers and signals that a file can name. The format is these tags and the fields of what they hold.
SAVED_TYPES = {
    "both": "serving.scorer:Both",
    "biases": "serving.biases:Biases",
    "tables": "serving.tables:Tables",
    "vectors": "serving.vectors:Vectors",
    "sequence_vectors": "baselines.lists.sequences:SequenceVectors",
    "item_scores": "baselines.lists.popular:ItemScores",
    "nearest_users": "baselines.ratings.neighbours:NearestUsers",
    "nearest_items": "baselines.ratings.neighbours:NearestItems",
    "walks": "baselines.ratings.walks:Walks",
    "random_walks": "baselines.ratings.walks:RandomWalks",
    "item_weights": "baselines.lists.ease:ItemWeights",
    "mean_rows": "baselines.lists.content:MeanRows",
    "rater": "trustblend.rater.scorer:Rater",
    "ranker": "trustblend.ranker.ranker:Ranker",
    "popularity": "trustblend.signals.popularity:Popularity",
    "trends": "trustblend.signals.trends:Trends",
    "users_alike": "trustblend.signals.users_alike:UsersAlike",
    "trust": "trustblend.signals.trust:Trust",
    "spectral_filter": "trustblend.signals.spectral_filter:SpectralFilter",
    "model_vectors": "trustblend.signals.model_vectors:ModelVectors",
    "content": "trustblend.signals.content:Content",
    "topics": "trustblend.signals.topics:Topics",
    "peers": "trustblend.signals.peers:Peers",
    "order": "trustblend.signals.order:Order",
    "kinds": "trustblend.signals.kinds:Kinds",
    "own_items": "trustblend.signals.own_items:OwnItems",
}


def config_class(name: str) -> type["Config"]:
    """The config of one of our models, or of the caller's own as `module:Class`, which is imported."""
    if not (isinstance(name, str) and ":" in name):
        return built_in_class(name)
    from trustjax.recipes.config import Config

    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the model {name}: {error}") from error
    require(isinstance(found, type) and issubclass(found, Config), f"{name} is no subclass of one of trustjax's models")
    return found


def built_in_class(name: str) -> type["Config"]:
    """The config of one of our models. A name from a model file comes here, so that no file has anything imported."""
    require_choice("model", name, MODELS)
    return pkgutil.resolve_name(f"trustjax.{MODELS[name]}")


def as_config(model: "Config | str") -> "Config":
    """A config as it is, or a named model's defaults."""
    from trustjax.recipes.config import Config

    if isinstance(model, str):
        return config_class(model)()
    require(isinstance(model, Config), f"a model is a name or a config, such as trustjax.BPR(), not {model!r:.60}")
    return model
