from . import losses, pretraining, spark, sparse, studies
from .baselines.lists.bpr import BPR
from .baselines.lists.content import ContentBased
from .baselines.lists.diffnet import DiffNet
from .baselines.lists.ease import EASE
from .baselines.lists.ials import IALS
from .baselines.lists.lightgcn import LightGCN
from .baselines.lists.mhcn import MHCN
from .baselines.lists.popular import Popular, Trending
from .baselines.lists.sasrec import SASRec
from .baselines.lists.spectral import Spectral
from .baselines.ratings.neighbours import ItemCF, UserCF
from .baselines.ratings.social import GWNMF, PMF, RSTE, BoundedMF, SocialMF, SoRec, SoReg, TrustMF
from .baselines.ratings.svd import BiasedMF, SVDpp, TrustSVD
from .baselines.ratings.walks import MoleTrust, TidalTrust, TrustWalker
from .data.dataset import Dataset
from .data.loading import load_data, load_test
from .data.public import load_dataset
from .data.readers import ReadOptions
from .data.splits import (
    Split,
    given_split,
    item_split,
    item_splits,
    k_folds,
    last_split,
    random_split,
    time_split,
    time_splits,
    user_split,
    user_splits,
)
from .data.synthetic import synthetic_data
from .data.writers import write_table
from .errors import InputError
from .evaluation.protocol import Evaluation, evaluate
from .evaluation.report import write_report
from .evaluation.trust_check import trust_check
from .files import updating
from .fitting import fit
from .graph.auditing import audit
from .graph.cliques import trust_cliques
from .graph.degrees import trust_degrees
from .graph.propagation import propagate_trust
from .graph.standing import standing
from .papers.dlmf import DLMF
from .papers.sotpsvd import SoTPSVD
from .recipes.biases import Bias
from .recipes.factors import FactorModel, SampledModel
from .recipes.hyperparameters import setting, tuned
from .recipes.own_vectors import from_vectors
from .serving.model import Model, load
from .trustblend.config import TrustBlend
from .trustblend.signals.model_vectors import FromModel

__all__ = [
    "BPR",
    "DLMF",
    "EASE",
    "GWNMF",
    "IALS",
    "MHCN",
    "PMF",
    "RSTE",
    "Bias",
    "BiasedMF",
    "BoundedMF",
    "ContentBased",
    "Dataset",
    "DiffNet",
    "Evaluation",
    "FactorModel",
    "FromModel",
    "InputError",
    "ItemCF",
    "LightGCN",
    "Model",
    "MoleTrust",
    "Popular",
    "ReadOptions",
    "SASRec",
    "SVDpp",
    "SampledModel",
    "SoRec",
    "SoReg",
    "SoTPSVD",
    "SocialMF",
    "Spectral",
    "Split",
    "TidalTrust",
    "Trending",
    "TrustBlend",
    "TrustMF",
    "TrustSVD",
    "TrustWalker",
    "UserCF",
    "audit",
    "evaluate",
    "fit",
    "from_vectors",
    "given_split",
    "item_split",
    "item_splits",
    "k_folds",
    "last_split",
    "load",
    "load_data",
    "load_dataset",
    "load_test",
    "losses",
    "pretraining",
    "propagate_trust",
    "random_split",
    "setting",
    "spark",
    "sparse",
    "standing",
    "studies",
    "synthetic_data",
    "time_split",
    "time_splits",
    "trust_check",
    "trust_cliques",
    "trust_degrees",
    "tuned",
    "updating",
    "user_split",
    "user_splits",
    "write_report",
    "write_table",
]
