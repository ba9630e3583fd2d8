"""The CRBM, the autoencoder and the other initialisers."""

import jax
import jax.export
import numpy as np
import pytest
import scipy.sparse as sp

import trustjax
from trustjax.pretraining import (
    INITIALISERS,
    Autoencoder,
    crbm,
    extract_codes,
    pretrain,
    reconstruction_loss,
    train_autoencoder,
    unroll,
)
from trustjax.pretraining.autoencoder import MOST_UPDATES
from trustjax.pretraining.initialisers import align, visible_matrix
from trustjax.sparse import SparseMatrix

SETTINGS = crbm.Settings(noise=0.3, low=-0.5, high=1.5, weight_rate=0.2, slope_rate=0.4, least_slope=0.9)


def phi(total, slope, settings=SETTINGS):
    return settings.low + (settings.high - settings.low) / (1 + np.exp(-slope * total))


def random_machine(rng, visible, hidden):
    slopes = rng.uniform(0.9, 2, visible), rng.uniform(0.9, 2, hidden)
    return crbm.CRBM(
        *map(
            np.float32, (rng.normal(size=(visible, hidden)), rng.normal(size=visible), rng.normal(size=hidden), *slopes)
        )
    )


@pytest.mark.parametrize("sparse", [True, False])
def test_the_update_equals_equations_4_to_9_given_the_same_noise(sparse):
    rng, key = np.random.default_rng(0), jax.random.key(5)
    observed = rng.random((8, 6)) < (0.5 if sparse else 1)
    v = np.float32(rng.uniform(-0.5, 1.5, observed.shape) * observed)
    visible, machine = SparseMatrix.from_scipy(sp.csr_array(v)) if sparse else v, random_machine(rng, 6, 3)
    keys, visible_noise = jax.random.split(key, 3), np.zeros(v.shape)
    visible_noise[observed] = np.ravel(crbm.gaussian(keys[1], visible.values.shape if sparse else v.shape))[
        : observed.sum()
    ]
    first, second = (np.asarray(crbm.gaussian(each, (8, 3))) for each in keys[::2])

    w, b, c, a_v, a_h = machine
    h = phi(v @ w + c + 0.3 * first, a_h)
    v2 = phi(h @ w.T + b + 0.3 * visible_noise, a_v) * observed
    h2 = phi(v2 @ w + c + 0.3 * second, a_h)
    n = np.maximum(observed.sum(axis=0), 1)
    expected = (
        w + 0.2 * (v.T @ h - v2.T @ h2) / n[:, None],
        b + 0.2 * (v - v2).sum(axis=0) / n,
        c + 0.2 * (h - h2).mean(axis=0),
        np.maximum(a_v + 0.4 / a_v**2 * (v**2 - v2**2).sum(axis=0) / n, 0.9),
        np.maximum(a_h + 0.4 / a_h**2 * (h**2 - h2**2).mean(axis=0), 0.9),
    )
    for got, wanted in zip(jax.jit(crbm.cd_update)(machine, visible, key, SETTINGS), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_the_noise_is_standard_normal():
    noise = np.asarray(crbm.gaussian(jax.random.key(0), (333, 333)))
    moments = [noise.mean(), noise.std(), np.mean(np.abs(noise) < 1), np.mean(noise[:, 1:] * noise[:, :-1])]
    assert moments == pytest.approx([0, 1, 0.683, 0], abs=0.01)


def test_the_fine_tuning_loss_equals_a_dense_version_and_skips_empty_rows():
    rng = np.random.default_rng(0)
    v = np.float32(rng.random((7, 6)) * (rng.random((7, 6)) < 0.6))
    v[2] = 0
    stack, matrix = (
        [random_machine(rng, 6, 4), random_machine(rng, 4, 3), random_machine(rng, 3, 2)],
        SparseMatrix.from_scipy(sp.csr_array(v)),
    )
    state = v
    for machine in stack:
        state = phi(state @ machine.weights + machine.hidden_bias, machine.hidden_slope)
    for machine in stack[::-1]:
        state = phi(state @ machine.weights.T + machine.visible_bias, machine.visible_slope)
    loss, grads = jax.jit(jax.value_and_grad(reconstruction_loss))(unroll(stack), matrix, SETTINGS)
    assert loss == pytest.approx(np.sqrt((((state - v) * (v > 0)) ** 2).sum(axis=1)).sum(), rel=1e-5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(grads))
    fresh = jax.eval_shape(Autoencoder((6, 4, 3, 2)).init, jax.random.key(0), matrix)["params"]
    assert jax.tree.map(np.shape, fresh) == jax.tree.map(np.shape, unroll(stack))


@pytest.fixture(scope="module")
def groups():
    rng, group = np.random.default_rng(0), np.arange(300) % 3
    values = np.clip(rng.uniform(-0.7, 0.7, (3, 60))[group] + rng.normal(0, 0.15, (300, 60)), -1, 1)
    draw = rng.random(values.shape)
    return group, sp.csr_array(np.float32(values * (draw < 0.4))), sp.csr_array(np.float32(values * (draw > 0.9)))


def separation(codes, group):
    centres = np.stack([codes[group == each].mean(axis=0) for each in range(3)])
    return np.mean(np.linalg.norm(codes[:, None] - centres, axis=2).argmin(axis=1) == group)


def test_held_out_error_falls_in_pretraining_and_again_in_fine_tuning(groups):
    group, known, held_out = groups
    seen, unseen = SparseMatrix.from_scipy(known), SparseMatrix.from_scipy(held_out)

    def error(params):
        output = Autoencoder((60, 12, 8)).apply({"params": params}, seen, unseen)
        return np.sqrt(np.sum((output.values - unseen.values) ** 2) / held_out.nnz)

    trained = train_autoencoder(known, (12, 8), epochs=10)
    untrained, pretrained = error(unroll(crbm.train_stack(seen, (12, 8), epochs=0))), error(unroll(trained.stack))
    assert pretrained < 0.9 * untrained
    assert error(trained.params) < 0.9 * pretrained
    assert separation(trained.codes, group) > 0.95
    assert error(unroll(train_autoencoder(known, (12, 8)).stack)) < 0.9 * pretrained


def test_each_stage_trains_until_held_out_error_settles(groups):
    curves = train_autoencoder(groups[1], (12, 8)).curves
    assert list(curves) == ["CRBM 1", "CRBM 2", "fine-tuning"]
    for updates, errors in (curve.T for curve in curves.values()):
        assert 15 <= updates[-1] < MOST_UPDATES
        assert errors[-2:].min() > 0.998 * errors[:-2].min()
    assert curves["fine-tuning"][0, 1] == pytest.approx(curves["CRBM 2"][:, 1].min())  # each keeps its best state
    assert 0.14 < curves["fine-tuning"][:, 1].min() < 0.19  # the planted noise is 0.15


def test_pure_noise_is_not_learned(groups):
    noise = groups[1].copy()
    noise.data = np.float32(np.random.default_rng(0).normal(0, 0.3, noise.nnz).clip(-1, 1))
    assert min(curve[:, 1].min() for curve in train_autoencoder(noise, (12, 8)).curves.values()) > 0.27


def test_interactions_alone_give_codes_that_tell_groups_apart():
    rng, group = np.random.default_rng(0), np.arange(300) % 3
    taken = rng.random((300, 60)) < np.where(group[:, None] == group[:60], 0.5, 0.02)
    data = trustjax.load_data(interactions=np.argwhere(taken).tolist())
    visible = visible_matrix(data)
    np.testing.assert_array_equal(visible.toarray(), data.matrix().toarray())
    assert 1.5 * len(data) < visible.nnz <= 2 * len(data)
    for codes, ids in zip(pretrain(data, 8, hidden=(12,)), (data.users, data.items), strict=True):
        assert separation(codes, np.array(ids.names.to_pylist(), int) % 3) > 0.95


def test_rows_beyond_the_fullest_are_encoded_too(groups, monkeypatch):
    monkeypatch.setattr("trustjax.pretraining.initialisers._FULLEST", 50)
    assert separation(extract_codes(groups[1], 8, hidden=(12,)), groups[0]) > 0.9


@pytest.mark.parametrize("method", INITIALISERS)
def test_every_initialiser_gives_standard_codes(groups, method):
    group, known, _ = groups
    codes = extract_codes(sp.vstack([known, sp.csr_array((1, 60))], format="csr"), 8, method, hidden=(12,))
    assert codes.shape == (301, 8)
    assert not codes[-1].any()
    np.testing.assert_allclose(codes.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(codes[:-1].std(axis=0), method != "zero", atol=1e-3)
    assert (separation(codes[:-1], group) > 0.85) == (method not in ("zero", "random"))


@pytest.mark.parametrize("method", INITIALISERS[1:])
def test_every_initialiser_copes_with_six_ratings(tiny, method):
    assert np.isfinite(extract_codes(tiny.matrix(np.float32(tiny.rating / 5)), 10, method)).all()


def test_other_rows_extend_from_landmarks(groups, monkeypatch):
    monkeypatch.setattr("trustjax.pretraining.extractors._LANDMARKS", 80)
    assert separation(extract_codes(groups[1], 3, "isomap"), groups[0]) > 0.9


def test_alignment_undoes_a_rotation():
    rng = np.random.default_rng(0)
    users, items = (np.linalg.qr(rng.normal(size=(size, 3)))[0] for size in (30, 20))
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    np.testing.assert_allclose(align(users, items @ rotation, sp.csr_array(users @ items.T)), items, atol=1e-5)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_pretraining_lowers_for_accelerators_at_full_precision(groups, platform):
    matrix = SparseMatrix.from_scipy(groups[1])

    def both(key):
        stack = [crbm.cd_update(crbm.init(60, 4), matrix, key), crbm.init(4, 2)]
        return jax.grad(reconstruction_loss)(unroll(stack), matrix)

    module = jax.export.export(jax.jit(both), platforms=[platform])(np.uint32([0, 0])).mlir_module()
    products = [line for line in module.splitlines() if "dot_general" in line and "stablehlo" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
