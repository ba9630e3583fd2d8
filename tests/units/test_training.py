"""The loop, tuning and search, and that the papers' models really use trust."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import rmse

import trustjax
from trustjax.graph.rewiring import rewired_links
from trustjax.registry import config_class
from trustjax.serving.biases import solve_biases
from trustjax.training.descent import Descent
from trustjax.training.loop import train
from trustjax.training.search import Trial, coordinate_search


def bowl(params, batch, weights):
    return jnp.sum((params["x"] - batch) ** 2)


def test_the_loop_descends_and_stops_early_at_the_best_step():
    start, options = {"x": np.zeros(1, np.float32)}, {"steps": 500, "learning_rate": 0.1}
    assert train(Descent(bowl), start, np.float32(3), {}, **options).params["x"] == pytest.approx(3, abs=0.01)
    result = train(
        Descent(bowl),
        start,
        np.float32(3),
        {},
        validate=lambda params, _: 1 + abs(float(params["x"][0]) - 1),
        **options,
    )
    assert result.params["x"] == pytest.approx(1, abs=0.2)
    assert result.curve[-1, 0] == result.steps + 15
    assert start["x"] == 0


@pytest.mark.parametrize("name", ["trustsvd", "rste"])
@pytest.mark.parametrize("steps", [None, 20])
def test_a_huge_step_is_an_error_that_names_it(small, name, steps):
    with pytest.raises(trustjax.InputError, match="learning_rate"):
        trustjax.fit(config_class(name)(learning_rate=1e6, steps=steps, trials=1), small)


def test_coordinate_search_finds_a_minimum_within_its_budget():
    def validator(settings):
        return [Trial(each, {}, 1 + (each["a"] - 7) ** 2 + (each["b"] - 1) ** 2) for each in settings]

    start, grids = {"a": 3, "b": 3}, {"a": range(10), "b": range(10)}
    assert coordinate_search(validator, start, grids, 50, 0)[0].settings == {"a": 7, "b": 1}
    assert len(coordinate_search(validator, start, grids, 4, 0)) == 4


def test_biases_equal_ridge_regression(small):
    design = np.hstack([np.eye(small.shape[0])[small.user], np.eye(small.shape[1])[small.item]])
    expected = np.linalg.solve(
        design.T @ design + np.diag(np.repeat([8, 2], small.shape)), design.T @ (small.rating - small.rating.mean())
    )
    biases = solve_biases(small, 8, 2)
    np.testing.assert_allclose(np.concatenate([biases.user, biases.item]), expected, atol=2e-3)


def test_a_grid_under_vmap_equals_one_by_one(small, monkeypatch):
    found = []
    for limit in (0, 10**9):
        monkeypatch.setattr("trustjax.recipes.trials._SMALL_FOR_CPU", limit)
        model = trustjax.fit("biased_mf", small, grid={"penalty": [0.1, 1, 9], "rank": [2, 4]})
        assert model.trials[0].settings.items() <= model.hparams.items()
        found.append({(trial.settings["penalty"], trial.settings["rank"]): trial.rmse for trial in model.trials})
    assert len(found[0]) == 6
    assert found[0] == pytest.approx(found[1], abs=2e-3)


def test_given_hyperparameters_are_kept_and_refit_the_same_model(small):
    model = trustjax.fit(trustjax.TrustSVD(penalty=0.77, trials=3), small)
    again = trustjax.fit(model.config, small)
    assert model.hparams["penalty"] == 0.77
    assert (len(model.data), again.trials) == (len(small), [])
    np.testing.assert_array_equal(again.fitted.scorer.user, model.fitted.scorer.user)


@pytest.mark.parametrize(
    "hparams",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"hops": 7},
        {"penalty": -1},
        {"penalty": "nan"},
        {"printed": "maybe"},
        {"rnak": 3},
        {"preset": "x"},
    ],
)
def test_bad_hyperparameters_are_named(hparams):
    with pytest.raises(trustjax.InputError, match=next(iter(hparams))):
        trustjax.SoTPSVD.create(**hparams)


def test_settings_marked_always_are_tried_past_the_budget():
    def validator(settings):
        return [Trial(each, {}, 1 + (each["a"] - 7) ** 2 + (each["b"] - 1) ** 2) for each in settings]

    start, grids = {"a": 3, "b": 3}, {"a": range(10), "b": range(10)}
    assert coordinate_search(validator, start, grids, 2, 0)[0].settings == {"a": 4, "b": 3}
    assert coordinate_search(validator, start, grids, 2, 0, always=["b"])[0].settings == {"a": 4, "b": 1}


def test_the_loop_can_stop_when_the_loss_settles():
    result = train(
        Descent(bowl),
        {"x": np.zeros(2, np.float32)},
        np.float32([[3], [5]]),
        {},
        steps=9000,
        learning_rate=0.5,
        until_settled=True,
    )
    assert result.params["x"] == pytest.approx(4, abs=0.05)
    assert result.steps < 500


@pytest.mark.parametrize("steps", [None, 30])
def test_a_rate_at_which_no_step_helps_is_lowered(planted, steps):
    cautious, bold = (
        trustjax.fit(trustjax.BiasedMF(learning_rate=rate, steps=steps).at_start(), planted.train) for rate in (0.3, 60)
    )
    biases = trustjax.fit("bias", planted.train)
    assert rmse(bold, planted.test) < (rmse(cautious, planted.test) + rmse(biases, planted.test)) / 2
    assert "untrained" not in "".join(bold.notes)


def test_a_fit_that_ends_untrained_says_so(small):
    assert "untrained" in trustjax.fit(trustjax.BiasedMF(steps=0).at_start(), small).notes[-1]


def test_zero_factors_reduce_dlmf_to_the_biases(small):
    assert not trustjax.fit(trustjax.DLMF(initialiser="zero", steps=10, trials=1), small).fitted.scorer.user.any()


def test_gwnmf_stays_non_negative(small):
    scorer = trustjax.fit(trustjax.GWNMF(steps=40, learning_rate=0.2, trials=1), small).fitted.scorer
    assert min(scorer.user.min(), scorer.item.min()) == 0


@pytest.mark.parametrize("name", ["trustsvd", "sotpsvd", "dlmf", "trustblend"])
def test_users_without_ratings_gain_from_real_links_only(name, planted):
    cold = planted.test.select(planted.train.user_counts[planted.test.user] == 0)
    real, rewired = (
        rmse(trustjax.fit(name, data), cold)
        for data in (planted.train, dataclasses.replace(planted.train, links=rewired_links(planted.train)))
    )
    assert real < rewired - 0.1


def test_a_subclass_saves_and_opens_without_its_class(small, tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(trustjax.BiasedMF):
        name = "mine"

    model = trustjax.fit(Mine(trials=1), small)
    model.save(tmp_path / "mine")
    assert trustjax.load(tmp_path / "mine").recommend().equals(model.recommend())
