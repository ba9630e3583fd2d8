"""The figures and tables of DLMF and SoTPSVD. Each study returns rows."""

import dataclasses
from typing import Any

import numpy as np

from trustjax.baselines.lists.content import has_tokens
from trustjax.data.dataset import COLD_BELOW
from trustjax.data.splits import Split, random_split
from trustjax.errors import require
from trustjax.fitting import fit
from trustjax.pretraining.initialisers import autoencode, visible_matrix
from trustjax.recipes.config import Config
from trustjax.recipes.tasks import RATINGS
from trustjax.registry import DEFAULT_MODEL, MODELS, config_class
from trustjax.studies.lab import Cell, Lab, Row
from trustjax.training.run import Run

_RANKS = tuple(range(10, 101, 10))
SAME_DEGREES = {"similarity": "pca"}  # initialisers then differ in nothing but the factors' first values
EXTRACTORS = ("pca", "lle", "ltsa", "laplacian", "isomap")
# DLMF describes its BMF as basic matrix factorisation but cites Bounded MF, so both run.
DLMF_RIVALS = ("user_cf", "item_cf", "tidaltrust", "moletrust", "pmf", "bounded_mf", "rste", "socialmf", "gwnmf")
SOTPSVD_RIVALS = ("pmf", "rste", "socialmf", "trustmf")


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


def dlmf_pretraining(lab: Lab) -> list[Row]:
    """The held-out reconstruction error of each CRBM and of fine-tuning, for the users' and the items' autoencoder."""
    config: Any = lab.config("dlmf").for_data(lab.data)
    matrix, rows = visible_matrix(lab.data, lab.task, lab.plan.seed), []
    for side, visible in (("users", matrix), ("items", matrix.T.tocsr())):
        options = config.pretraining()
        trained = autoencode(visible, (*options.pop("hidden"), config.rank), run=Run(lab.plan.seed), **options)
        rows += [
            {"series": f"{side}, {stage}", "x": int(update), "error": float(error), "hparams": [config.hparams]}
            for stage, curve in trained.curves.items()
            for update, error in curve
        ]
    return rows


def dlmf_initialisers(lab: Lab) -> list[Row]:
    """DLMF's Fig. 4 and Table II: initialisers and their time, against random values."""
    methods = ("random", "zero", "kmeans", "ncut", "autoencoder")
    cells = [Cell(method, None, lab.config("dlmf"), {"initialiser": method, **SAME_DEGREES}) for method in methods]
    return lab.against_first(cells)


def dlmf_rank(lab: Lab) -> list[Row]:
    """DLMF's Fig. 5: the rank."""
    return lab.sweep("dlmf", "rank", _RANKS, initialiser="autoencoder", **SAME_DEGREES)


def dlmf_extractors(lab: Lab) -> list[Row]:
    """DLMF's Fig. 6: feature extractors with 8 neighbours at each rank, against no pretraining."""
    rows = []
    for rank in lab.values(_RANKS)[: 1 if lab.plan.quick else None]:
        cells = [
            Cell(method, rank, lab.config("dlmf"), {"initialiser": method, "rank": rank, **SAME_DEGREES})
            for method in ("random", *EXTRACTORS, "autoencoder")
        ]
        rows += lab.against_first(cells)
    return rows


def dlmf_community(lab: Lab) -> list[Row]:
    """DLMF's Fig. 7: no community term, n-cliques and n-trust-cliques, at the paper's μ = 10."""
    variants: dict[str, Row] = {
        "off": {"mu": 0},
        "n-clique": {"mu": 10, "cliques": "plain"},
        "n-trust-clique": {"mu": 10},
    }
    cells = [Cell(name, None, lab.config("dlmf"), changes) for name, changes in variants.items()]
    return lab.against_first(cells)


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
    return lab.against_first(cells)


def dlmf_comparison(lab: Lab) -> list[Row]:
    """DLMF's Tables III and IV: all and cold-start users, by the share of each fold's training ratings used."""
    rows = []
    for share in lab.values((1, 0.5, 0.25))[: 1 if lab.plan.quick else None]:
        require(0 < share <= 1, "a share of the training ratings must be above 0 and at most 1")
        splits = [
            split._replace(train=random_split(split.train, 1 - share, seed=lab.plan.seed).train) if share < 1 else split
            for split in lab.splits()
        ]
        configs = lab.configs((*DLMF_RIVALS, "trustwalker", "biased_mf", "dlmf"))
        rows += lab.against_rivals("dlmf", configs, splits, share)
    return rows


def paper_form(lab: Lab, hops: int, attenuation: float = 0.9) -> Config:
    """SoTPSVD with Algorithm 1 and Eq. 4 as printed. It is tuned anew on each propagated graph."""
    return lab.config("sotpsvd", normalise=False, hops=hops, attenuation=attenuation)


def sotpsvd_attenuation(lab: Lab) -> list[Row]:
    """SoTPSVD's Fig. 3 and 4: the attenuation p. It takes three hops, since at two p cannot change who is kept."""
    values = lab.values([tenths / 10 for tenths in range(1, 10)])
    return lab.against_first([Cell("attenuation", p, paper_form(lab, 3, p)) for p in values])


def sotpsvd_hops(lab: Lab) -> list[Row]:
    """SoTPSVD's propagation step l, against one hop, which is TrustSVD."""
    return lab.against_first([Cell("hops", hops, paper_form(lab, hops)) for hops in lab.values(range(1, 7))])


def sotpsvd_comparison(lab: Lab) -> list[Row]:
    """SoTPSVD's Tables 1 to 4: ten folds at ranks 5 and 10, for all users, cold users and unpopular items."""
    return [
        row
        for rank in lab.values((10, 5))[: 1 if lab.plan.quick else None]
        for row in lab.against_rivals(
            "sotpsvd", lab.configs((*SOTPSVD_RIVALS, "trustsvd", "sotpsvd"), rank=rank), lab.splits(10), rank
        )
    ]


def all_models(lab: Lab) -> list[Row]:
    """Every model in the library that learns the task, against the baseline."""
    names = [name for name in MODELS if lab.task in config_class(name).tasks]
    if not has_tokens(lab.data):
        names = [name for name in names if name != "content"]
    return lab.against_rivals(DEFAULT_MODEL, lab.configs(names), lab.splits())


def presets(lab: Lab) -> list[Row]:
    """How well each preset, or each of the plan's name, fits the first fold's training and test ratings."""
    split = lab.splits()[0]

    def scores(config: Config, prefix: str = "") -> Row:
        scorer = fit(config, split.train, seed=lab.plan.seed).fitted.scorer
        sides = {"training": Split(split.train, split.train), "test": split}
        return {f"{prefix}{name}_rmse": RATINGS.score(scorer, side) for name, side in sides.items()}

    of_bias, rows = scores(lab.config("bias"), "bias_"), []
    for name in MODELS:
        for preset in config_class(name).presets:
            if lab.plan.settings in ("tuned", preset):
                config = dataclasses.replace(lab, plan=dataclasses.replace(lab.plan, settings=preset)).config(name)
                rows.append({"model": f"{name}, {preset}", **scores(config), **of_bias, "hparams": [config.hparams]})
    return rows
