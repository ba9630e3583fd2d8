"""Each part of the papers' models finds what was planted for it, and the model without that part does not."""

import numpy as np
import pytest
from conftest import rmse

import trustjax
from trustjax.recipes.tasks import LISTS
from trustjax.studies import planted_split

# Given, so that nothing is tuned and the fits of one model on one plant share their compiled code.
GIVEN = {"rank": 10, "steps": 40, "user_bias_penalty": 32, "item_bias_penalty": 4, "penalty": 0.15, "base_penalty": 0.3}
SVD = GIVEN | {"implicit_penalty": 4, "trustee_penalty": 0.06, "trust_weight": 0.05, "confidence": 1}
DLMF = trustjax.DLMF(**GIVEN, confidence=1, initialiser="random", alpha=0, mu=0)
SOTPSVD = trustjax.SoTPSVD(**SVD, indirect_weight=1)

CASES = {
    "a second hop": ("second hop", SOTPSVD, {"hops": 1}),
    "the weight of indirect trust": ("second hop", SOTPSVD, {"indirect_weight": 1e-6, "trust_weight": 0}),
    "a second hop as printed": ("second hop", SOTPSVD.replace(normalise=False), {"hops": 1}),
    "attenuation": ("third hop", SOTPSVD.replace(normalise=False, hops=3), {"attenuation": 0.1}),
    "the ensemble": ("ensemble", DLMF.replace(alpha=0.8), {"alpha": 0}),
    "the community term": ("cliques", DLMF.replace(alpha=0.2, mu=10), {"mu": 0}),
    "cliques of size 2": ("cliques", DLMF.replace(mu=10), {"clique_size": 1}),
    "trust degrees in cliques": ("cliques", DLMF.replace(mu=10), {"cliques": "plain"}),
}


@pytest.mark.parametrize("part", CASES)
def test_ratings_are_explained_by(part):
    plant, config, off = CASES[part]
    split = planted_split(plant)
    whole, without = (rmse(trustjax.fit(each, split.train), split.test) for each in (config, config.replace(**off)))
    assert whole < 0.75
    assert whole < without - 0.1


@pytest.mark.parametrize("part", ["a second hop", "the ensemble", "the community term"])
def test_lists_are_explained_by(part):
    plant, config, off = CASES[part]
    split, config = planted_split(plant, "lists"), config.replace(rank=4, base_penalty=1)
    config = config.replace(trustee_penalty=1) if config.name == "sotpsvd" else config
    whole, without = (
        LISTS.score(trustjax.fit(each, split.train).fitted.scorer, split) for each in (config, config.replace(**off))
    )
    assert whole > 0.8
    assert whole > without + 0.1


def test_pretraining_is_a_head_start():
    split, config = planted_split("ensemble"), DLMF.replace(alpha=0.8, steps=2)
    pretrained, random = (
        rmse(trustjax.fit(config.replace(initialiser=start), split.train), split.test)
        for start in ("autoencoder", "random")
    )
    assert pretrained < random - 0.05


def test_users_without_ratings_gain_from_whom_they_distrust():
    """Everyone trusts the same person, who rates nothing, and distrusts three raters of the opposite opinion."""
    rng = np.random.default_rng(0)
    side, opinion = np.resize([1, -1], 120), rng.choice([1, -1], 30)
    rows = [(user, item, 3 + side[user] * opinion[item]) for user in range(120) for item in range(30)]
    links = [(user, "host", 1) for user in range(120)]
    links += [(user, enemy, -1) for user in range(120) for enemy in rng.choice(range(1 - user % 2, 20, 2), 3, False)]
    train, test = trustjax.load_data(rows[: 30 * 60], links), trustjax.load_test(rows[30 * 60 :])
    signed, unsigned = (rmse(trustjax.fit(SOTPSVD.replace(signed=each), train), test) for each in (True, False))
    assert signed < 0.7 < 0.95 < unsigned
