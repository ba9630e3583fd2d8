from . import losses, pretraining, sparse, studies
from .data.dataset import Dataset
from .data.public import load_dataset
from .data.readers import ReadOptions, load_data, load_test
from .data.splits import Split, given_split, k_folds, random_split, time_split, time_splits
from .data.synthetic import synthetic_data
from .data.writers import write_table
from .errors import InputError
from .evaluation.protocol import Evaluation, evaluate
from .evaluation.report import write_report
from .evaluation.trust_check import trust_check
from .graph.cliques import trust_cliques
from .graph.degrees import trust_degrees
from .graph.propagation import propagate_trust
from .graph.standing import standing
from .models.biases import Bias
from .models.blend.config import TrustBlend
from .models.factors import FactorModel
from .models.fitting import fit
from .models.hyperparameters import setting, tuned
from .models.lists.bpr import BPR
from .models.lists.diffnet import DiffNet
from .models.lists.ease import EASE
from .models.lists.ials import IALS
from .models.lists.lightgcn import LightGCN
from .models.lists.mhcn import MHCN
from .models.lists.popular import Popular, Trending
from .models.lists.sampled import SampledModel
from .models.lists.spectral import Spectral
from .models.model import Model, load
from .models.ratings.dlmf import DLMF
from .models.ratings.neighbours import ItemCF, UserCF
from .models.ratings.social import GWNMF, PMF, RSTE, BoundedMF, SocialMF, SoRec, SoReg, TrustMF
from .models.ratings.svd import BiasedMF, SoTPSVD, SVDpp, TrustSVD
from .models.ratings.walks import MoleTrust, TidalTrust, TrustWalker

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
    "Dataset",
    "DiffNet",
    "Evaluation",
    "FactorModel",
    "InputError",
    "ItemCF",
    "LightGCN",
    "Model",
    "MoleTrust",
    "Popular",
    "ReadOptions",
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
    "evaluate",
    "fit",
    "given_split",
    "k_folds",
    "load",
    "load_data",
    "load_dataset",
    "load_test",
    "losses",
    "pretraining",
    "propagate_trust",
    "random_split",
    "setting",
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
    "write_report",
    "write_table",
]
