"""First values for the factor tables: DLMF's CRBMs and deep autoencoder, and the methods that it compares."""

from trustjax.pretraining import crbm
from trustjax.pretraining.autoencoder import Autoencoder, reconstruction_loss, train_autoencoder, unroll
from trustjax.pretraining.initialisers import INITIALISERS, extract_codes, pretrain

__all__ = [
    "INITIALISERS",
    "Autoencoder",
    "crbm",
    "extract_codes",
    "pretrain",
    "reconstruction_loss",
    "train_autoencoder",
    "unroll",
]
