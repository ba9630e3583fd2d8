"""Pure losses, each `loss(params, batch, weights) -> scalar`, and the parts that they are composed of.

`params` holds the tables from `init_params`, `batch` comes from `make_batch`, and `weights` is a dict of
scalars. A model's `problem(data)` builds all three. The losses work under `jit`, `grad`, `hessian` and `vmap`,
and the losses of `batch.blocks(n)` sum to the loss of `batch`. The ranking losses take plain arrays of scores.
"""

from trustjax.losses.all_pairs import list_error
from trustjax.losses.batch import Batch, Params, Weights, make_batch
from trustjax.losses.dlmf import dlmf_factors, dlmf_list_loss, dlmf_loss, printed_dlmf_loss
from trustjax.losses.graphs import drop_edges, propagate, sample_negatives, sample_pairs
from trustjax.losses.histories import Histories
from trustjax.losses.params import init_params
from trustjax.losses.parts import Parts
from trustjax.losses.ranking import all_pairs_loss, bpr_loss, info_nce_loss, sampled_softmax_loss, unit_length
from trustjax.losses.sampled import sample_triples, sampled_bpr, triple_strengths
from trustjax.losses.social import (
    bounded_mf_loss,
    gwnmf_loss,
    pmf_loss,
    rste_loss,
    socialmf_loss,
    sorec_loss,
    soreg_loss,
    trustmf_loss,
)
from trustjax.losses.terms import (
    Factors,
    l2,
    link_distance,
    neighbourhood_distance,
    plain_factors,
    predict,
    rating_error,
    squared_error,
)
from trustjax.losses.trust_svd import printed_trust_svd_loss, trust_svd_factors, trust_svd_list_loss, trust_svd_loss

__all__ = [
    "Batch",
    "Factors",
    "Histories",
    "Params",
    "Parts",
    "Weights",
    "all_pairs_loss",
    "bounded_mf_loss",
    "bpr_loss",
    "dlmf_factors",
    "dlmf_list_loss",
    "dlmf_loss",
    "drop_edges",
    "gwnmf_loss",
    "info_nce_loss",
    "init_params",
    "l2",
    "link_distance",
    "list_error",
    "make_batch",
    "neighbourhood_distance",
    "plain_factors",
    "pmf_loss",
    "predict",
    "printed_dlmf_loss",
    "printed_trust_svd_loss",
    "propagate",
    "rating_error",
    "rste_loss",
    "sample_negatives",
    "sample_pairs",
    "sample_triples",
    "sampled_bpr",
    "sampled_softmax_loss",
    "socialmf_loss",
    "sorec_loss",
    "soreg_loss",
    "squared_error",
    "triple_strengths",
    "trust_svd_factors",
    "trust_svd_list_loss",
    "trust_svd_loss",
    "trustmf_loss",
    "unit_length",
]
