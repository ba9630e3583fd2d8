"""The papers' printed settings, and the hyperparameters that the papers are about."""

import jax
import numpy as np
import pytest
import scipy.optimize
from conftest import rmse
from jax.flatten_util import ravel_pytree

import trustjax
from trustjax.recipes.tuning import search_space
from trustjax.registry import MODELS, config_class

WITH_PRESETS = [name for name in MODELS if config_class(name).presets]


def test_presets_hold_the_printed_values():
    sotpsvd, dlmf = trustjax.SoTPSVD.create("paper_epinions"), trustjax.DLMF.create("paper_flixster")
    assert (sotpsvd.penalty, sotpsvd.trust_weight, sotpsvd.attenuation, sotpsvd.normalise) == (0.003, 0.002, 0.9, False)
    assert (dlmf.penalty, dlmf.mu, dlmf.rank, dlmf.alpha, dlmf.delta) == (0.1, 5, 70, 1, 1)
    for model in map(config_class, WITH_PRESETS):
        for config in map(model.create, model.presets):
            assert set(search_space(config)) == {"user_bias_penalty", "item_bias_penalty"}


@pytest.mark.parametrize("name", [name for name in WITH_PRESETS if name != "dlmf"])
def test_a_preset_fits_its_training_ratings_far_better_than_biases(name, small):
    model = trustjax.fit(config_class(name).create("paper_epinions"), small)
    assert rmse(model, small) < 0.85 * rmse(trustjax.fit("bias", small), small)
    assert not any("untrained" in note for note in model.notes)


def test_dlmfs_preset_reaches_the_minimum_of_its_printed_objective(small):
    """Its μ = 10 holds the factors so far back that even the minimum is not much better than the biases."""
    config = trustjax.DLMF.create("paper_epinions", initialiser="random", rank=5).at_start()
    params, batch, weights = config.problem(small)
    start, unflatten = ravel_pytree(params)
    loss = jax.jit(jax.value_and_grad(lambda flat: config.loss()(unflatten(flat), batch, weights)))
    least = scipy.optimize.minimize(
        lambda flat: jax.tree.map(np.float64, loss(flat)), start, jac=True, method="L-BFGS-B"
    )
    factors = config.factors()(unflatten(least.x), batch, weights)
    exact = trustjax.from_vectors(small, *factors, rating_map=config.rating_map(small))
    found, best, biases = (
        rmse(model, small) for model in (trustjax.fit(config, small), exact, trustjax.fit("bias", small))
    )
    assert found == pytest.approx(best, rel=0.01)
    assert found < 0.95 * biases


def test_presets_are_for_ratings(small):
    with pytest.raises(trustjax.InputError, match="presets are for ratings"):
        trustjax.fit(trustjax.SoTPSVD.create("paper_epinions"), small, task="lists")


@pytest.mark.parametrize(
    ("config", "names"),
    [
        (trustjax.SoTPSVD(trials=1), {"trust_weight", "indirect_weight"}),
        (trustjax.DLMF(trials=1, initialiser="random"), {"alpha", "mu"}),
    ],
    ids=["sotpsvd", "dlmf"],
)
def test_what_a_paper_is_about_is_tried_whatever_the_budget(config, names, small):
    trials = trustjax.fit(config, small.without_times()).trials
    tried = {name: {trial.settings.get(name) for trial in trials} for name in search_space(config).keys() - {"steps"}}
    assert {name for name, values in tried.items() if len(values) > 1} == names


def test_bounded_mf_keeps_every_pair_within_the_scale(small):
    model = trustjax.fit(trustjax.BoundedMF(steps=200, penalty=0), small)
    users, items = (np.stack(model.embeddings(of)["vector"].to_numpy()) for of in ("users", "items"))
    unclipped = users @ items.T
    assert 1 - 1e-4 <= unclipped.min() < 2 < 4.5 < unclipped.max() <= 5 + 1e-4
    assert np.corrcoef(unclipped[small.user, small.item], small.rating)[0, 1] > 0.8
