"""The models by name. Each is imported when it is asked for, so a command loads only what it needs."""

import pkgutil
from typing import TYPE_CHECKING

from trustjax.errors import require_choice

if TYPE_CHECKING:
    from trustjax.models.config import Config

DEFAULT_MODEL = "trustblend"
MODELS = {
    "trustblend": "blend.config:TrustBlend",
    "sotpsvd": "svd:SoTPSVD",
    "dlmf": "dlmf:DLMF",
    "trustsvd": "svd:TrustSVD",
    "svdpp": "svd:SVDpp",
    "biased_mf": "svd:BiasedMF",
    "pmf": "social:PMF",
    "rste": "social:RSTE",
    "socialmf": "social:SocialMF",
    "trustmf": "social:TrustMF",
    "sorec": "social:SoRec",
    "soreg": "social:SoReg",
    "gwnmf": "social:GWNMF",
    "user_cf": "neighbours:UserCF",
    "item_cf": "neighbours:ItemCF",
    "tidaltrust": "neighbours:TidalTrust",
    "moletrust": "neighbours:MoleTrust",
    "bias": "config:Bias",
    "popular": "config:Popular",
}


def config_class(name: str) -> type["Config"]:
    """The config of a named model."""
    require_choice("model", name, MODELS)
    return pkgutil.resolve_name(f"trustjax.models.{MODELS[name]}")


def as_config(model: "Config | str") -> "Config":
    """A config as it is, or a named model's defaults."""
    return config_class(model)() if isinstance(model, str) else model
