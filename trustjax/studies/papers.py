"""The figures and tables of DLMF and SoTPSVD. Each study returns rows."""

import numpy as np

from trustjax.data.dataset import COLD_BELOW
from trustjax.data.splits import random_split
from trustjax.errors import require
from trustjax.studies.lab import Cell, Lab, Row

_RANKS = tuple(range(10, 101, 10))
_SAME_DEGREES = {"similarity": "pca"}  # initialisers then differ in nothing but the factors' first values
_DLMF_RIVALS = ("user_cf", "item_cf", "tidaltrust", "moletrust", "pmf", "biased_mf", "rste", "socialmf", "gwnmf")
_SOTPSVD_RIVALS = ("pmf", "rste", "socialmf", "trustmf", "trustsvd")


def statistics(lab: Lab) -> list[Row]:
    """DLMF's Table I: the data's sizes."""
    data, raters = lab.data, np.count_nonzero(lab.data.user_counts)
    counts = {
        "users": len(data.users),
        "raters": raters,
        "items": len(data.items),
        "ratings": len(data),
        "links": data.graph.nnz,
    }
    cold = np.count_nonzero(data.user_counts < COLD_BELOW)
    return [counts | {"cold_users": cold, "percent_rated": 100 * len(data) / raters / len(data.items)}]


def dlmf_mu(lab: Lab) -> list[Row]:
    """DLMF's Fig. 3: the weight μ of the community term."""
    return lab.sweep("dlmf", "mu", (0, 1, 5, 10, 20, 50))


def dlmf_initialisers(lab: Lab) -> list[Row]:
    """DLMF's Fig. 4 and Table II: initialisers and their time, against random values."""
    methods = ("random", "zero", "kmeans", "ncut", "autoencoder")
    cells = [Cell(method, None, lab.config("dlmf"), {"initialiser": method, **_SAME_DEGREES}) for method in methods]
    return lab.compare(cells, lab.splits(), cells[0])


def dlmf_rank(lab: Lab) -> list[Row]:
    """DLMF's Fig. 5: the rank."""
    return lab.sweep("dlmf", "rank", _RANKS, initialiser="autoencoder", **_SAME_DEGREES)


def dlmf_extractors(lab: Lab) -> list[Row]:
    """DLMF's Fig. 6: feature extractors with 8 neighbours at each rank, against no pretraining."""
    rows = []
    for rank in lab.values(_RANKS)[: 1 if lab.plan.quick else None]:
        cells = [
            Cell(method, rank, lab.config("dlmf"), {"initialiser": method, "rank": rank, **_SAME_DEGREES})
            for method in ("random", "pca", "lle", "ltsa", "laplacian", "isomap", "autoencoder")
        ]
        rows += lab.compare(cells, lab.splits(), cells[0])
    return rows


def dlmf_community(lab: Lab) -> list[Row]:
    """DLMF's Fig. 7: no community term, n-cliques and n-trust-cliques, at the paper's μ = 10."""
    variants: dict[str, Row] = {
        "off": {"mu": 0},
        "n-clique": {"mu": 10, "cliques": "plain"},
        "n-trust-clique": {"mu": 10},
    }
    cells = [Cell(name, None, lab.config("dlmf"), changes) for name, changes in variants.items()]
    return lab.compare(cells, lab.splits(), cells[0])


def dlmf_clique_size(lab: Lab) -> list[Row]:
    """DLMF's Fig. 8: the clique size n, at the paper's μ = 10."""
    return lab.sweep("dlmf", "clique_size", (1, 2, 3, 4, 5), mu=10)


def dlmf_ablation(lab: Lab) -> list[Row]:
    """DLMF with each of its three parts switched off, against the whole model."""
    variants: dict[str, Row] = {
        "whole": {},
        "no pretraining": {"initialiser": "random"},
        "no ensemble": {"alpha": 0, "delta": 0},
        "no community": {"mu": 0},
    }
    cells = [Cell(name, None, lab.config("dlmf"), changes) for name, changes in variants.items()]
    return lab.compare(cells, lab.splits(), cells[0])


def dlmf_comparison(lab: Lab) -> list[Row]:
    """DLMF's Tables III and IV: all and cold-start users, by the share of each fold's training ratings used."""
    rows = []
    for share in lab.values((1, 0.5, 0.25)):
        require(0 < share <= 1, "a share of the training ratings must be above 0 and at most 1")
        splits = [
            split._replace(train=random_split(split.train, 1 - share, seed=lab.plan.seed).train) if share < 1 else split
            for split in lab.splits()
        ]
        rows += lab.against_bias(lab.configs((*_DLMF_RIVALS, "dlmf")), splits, share)
    return rows


def sotpsvd_attenuation(lab: Lab) -> list[Row]:
    """SoTPSVD's Fig. 3 and 4: the attenuation p."""
    return lab.sweep("sotpsvd", "attenuation", [tenths / 10 for tenths in range(1, 10)])


def sotpsvd_hops(lab: Lab) -> list[Row]:
    """SoTPSVD's propagation step l, against one hop, which is TrustSVD."""
    return lab.sweep("sotpsvd", "hops", (1, 2, 3, 4, 5, 6))


def sotpsvd_comparison(lab: Lab) -> list[Row]:
    """SoTPSVD's Tables 1 to 4: ten folds at ranks 5 and 10, for all users, cold users and unpopular items."""
    return [
        row
        for rank in lab.values((10, 5))[: 1 if lab.plan.quick else None]
        for row in lab.against_bias(lab.configs((*_SOTPSVD_RIVALS, "sotpsvd"), rank=rank), lab.splits(10), rank)
    ]


def all_models(lab: Lab) -> list[Row]:
    """Every model in the library, against `bias`."""
    return lab.against_bias(lab.configs(), lab.splits())
