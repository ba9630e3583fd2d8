import itertools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse as sp
from scipy.special import log_expit, logsumexp

from trustjax.losses.graphs import drop_edges, propagate, sample_negatives, sample_pairs
from trustjax.losses.ranking import all_pairs_loss, bpr_loss, info_nce_loss, sampled_softmax_loss
from trustjax.sparse import SparseMatrix

rng = np.random.default_rng(0)
SCORES, WEIGHTS, LOG_Q = rng.normal(size=(4, 5)), rng.random((4, 5)), rng.normal(size=(4, 5))
LABELS = rng.integers(0, 3, (4, 5))
WHERE = np.array([[1, 1, 1, 1, 1], [1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], bool)
USER, ITEM = rng.normal(size=(6, 3)), rng.normal(size=(9, 3))
CONFIDENCE = (rng.random((6, 9)) < 0.4) * rng.uniform(1, 5, (6, 9))
CONFIDENCE[1], CONFIDENCE[4] = 0, 2  # a user with nothing, and one with everything
PAIRS = SparseMatrix.from_scipy(sp.csr_array(CONFIDENCE))
ROWS = np.array([1, 1, 0, 1, 1, 1], bool)
KEY = jax.random.key(0)


def slow_bpr(scores):
    pairs = itertools.product(range(4), range(5), range(5))
    return -sum(
        WEIGHTS[u, i] * log_expit(scores[u, i] - scores[u, j])
        for u, i, j in pairs
        if WHERE[u, i] and WHERE[u, j] and LABELS[u, i] > LABELS[u, j]
    )


def slow_softmax(scores):
    logits = scores - LOG_Q
    return -sum(
        WEIGHTS[u, i] * LABELS[u, i] * (logits[u, i] - logsumexp(logits[u, WHERE[u]])) for u, i in np.argwhere(WHERE)
    )


def slow_all_pairs(user):
    return np.sum(np.where(CONFIDENCE > 0, CONFIDENCE, 1) * ((CONFIDENCE > 0) - user @ ITEM.T) ** 2)


def slow_info_nce(first):
    first, second = (view[ROWS] / np.linalg.norm(view[ROWS], axis=1, keepdims=True) for view in (first, ITEM[:6]))
    return -sum(first[u] @ second[u] / 0.5 - logsumexp(second @ first[u] / 0.5) for u in range(len(first)))


LOSSES = {
    "bpr": (lambda x: bpr_loss(x, LABELS, where=WHERE, weights=WEIGHTS), slow_bpr, SCORES),
    "softmax": (
        lambda x: sampled_softmax_loss(x, LABELS, where=WHERE, weights=WEIGHTS, log_q=LOG_Q),
        slow_softmax,
        SCORES,
    ),
    "all pairs": (lambda x: all_pairs_loss(x, ITEM, PAIRS), slow_all_pairs, USER),
    "InfoNCE": (lambda x: info_nce_loss(x, ITEM[:6], temperature=0.5, where=ROWS), slow_info_nce, USER),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_and_its_gradient_match_a_slow_version_under_jit_and_vmap(name):
    fast, slow, point = LOSSES[name]
    points = np.stack([point, 1 - 2 * point])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(fast)))(points)
    nudges = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    for at, value, gradient in zip(points, values, gradients, strict=True):
        assert value == pytest.approx(slow(at), rel=1e-5)
        expected = [(slow(at + nudge) - slow(at - nudge)) / 2e-6 for nudge in nudges]
        np.testing.assert_allclose(gradient.ravel(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("loss", [bpr_loss, sampled_softmax_loss])
def test_a_worked_value_survives_huge_scores_and_padding_that_is_not_a_number(loss):
    scores = np.array([[np.log(3), 0, np.nan], [0, 1e4, np.inf], [np.nan] * 3])
    value, gradient = jax.jit(jax.value_and_grad(loss))(scores, np.array([1, 0, 1]), where=np.isfinite(scores))
    assert value == pytest.approx(np.log(4 / 3) + 1e4, rel=1e-6)
    np.testing.assert_allclose(gradient, [[-1 / 4, 1 / 4, 0], [-1, 1, 0], [0, 0, 0]], atol=1e-6)


def test_info_nce_has_a_finite_gradient_at_a_zero_row():
    assert np.isfinite(jax.jit(jax.grad(info_nce_loss))(USER * ROWS[:, None], ITEM[:6])).all()


def test_pairs_are_drawn_uniformly_and_never_from_the_padding():
    users, items, values = jax.jit(jax.vmap(lambda key: sample_pairs(key, PAIRS, 7)))(jax.random.split(KEY, 20_000))
    np.testing.assert_allclose(values, CONFIDENCE[users, items], rtol=1e-6)
    counts = np.zeros((6, 9))
    np.add.at(counts, (np.asarray(users), np.asarray(items)), 1)
    np.testing.assert_allclose(counts, (CONFIDENCE > 0) * users.size / np.count_nonzero(CONFIDENCE), rtol=0.08)


def test_negatives_are_uniform_over_the_items_that_a_user_lacks():
    users = np.repeat(np.arange(6)[:, None], 40_000, axis=1)
    items, found = map(np.asarray, jax.jit(sample_negatives)(KEY, PAIRS, users))
    assert (found == (users != 4)).all() and items.max() == 8
    for user in (0, 1, 2, 3, 5):
        lacking = CONFIDENCE[user] == 0
        np.testing.assert_allclose(np.bincount(items[user], minlength=9), lacking * 40_000 / lacking.sum(), rtol=0.08)


def test_dropping_edges_keeps_their_mean():
    dropped = jax.jit(jax.vmap(lambda key, rate: drop_edges(key, PAIRS, rate).values, (0, None)))
    keys = jax.random.split(KEY, 5000)
    values = np.asarray(dropped(keys, 0.3))
    assert np.mean(values[:, PAIRS.mask] == 0) == pytest.approx(0.3, abs=0.01)
    np.testing.assert_allclose(values.mean(axis=0), PAIRS.values, rtol=0.06)
    assert (dropped(keys, 0.0) == PAIRS.values).all() and not dropped(keys, 1.0).any()


def test_propagation_is_the_mean_of_the_adjacency_matrixs_powers():
    adjacency = np.block([[np.zeros((6, 6)), CONFIDENCE], [CONFIDENCE.T, np.zeros((9, 9))]])
    expected = np.mean([np.linalg.matrix_power(adjacency, power) for power in range(4)], axis=0) @ np.vstack(
        [USER, ITEM]
    )
    tables = jax.jit(propagate, static_argnums=3)(PAIRS, USER, ITEM, 3)
    np.testing.assert_allclose(np.vstack(tables), expected, rtol=1e-4, atol=1e-3)


def test_a_plain_optax_loop_learns_to_rank_with_them():
    graph = PAIRS.with_values(0.2 * PAIRS.mask)

    def loss(params, key):
        keys = jax.random.split(key, 3)
        user, item = propagate(drop_edges(keys[0], graph, 0.1), *params, layers=1)
        users, positives, _ = sample_pairs(keys[1], graph, 64)
        negatives, found = sample_negatives(keys[2], graph, users)
        scores = jnp.einsum("nk,nlk->nl", user[users], item[jnp.stack([positives, negatives], axis=1)])
        return bpr_loss(scores, jnp.array([1, 0]), where=found[:, None])

    optimiser = optax.adam(0.05)

    @jax.jit
    def step(params, state, number):
        updates, state = optimiser.update(jax.grad(loss)(params, jax.random.fold_in(KEY, number)), state)
        return optax.apply_updates(params, updates), state

    params = 0.1 * rng.normal(size=(6, 8)), 0.1 * rng.normal(size=(9, 8))
    state = optimiser.init(params)
    for number in range(200):
        params, state = step(params, state, number)
    user, item = jax.jit(propagate, static_argnums=3)(graph, *params, 1)
    scores = np.asarray(user) @ np.asarray(item).T
    lowest_own = np.where(CONFIDENCE > 0, scores, np.inf).min(axis=1)
    assert (lowest_own > np.where(CONFIDENCE > 0, -np.inf, scores).max(axis=1)).all()


ON_DEVICES = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from test_ranking_losses import *

mesh = Mesh(np.array(jax.devices()), ("rows",))
assert mesh.size == 2
for fast, slow, point in LOSSES.values():
    spread = jax.device_put(point, NamedSharding(mesh, PartitionSpec("rows")))
    value, gradient = jax.jit(jax.value_and_grad(fast))(spread)
    np.testing.assert_allclose(value, slow(point), rtol=1e-5)
    np.testing.assert_allclose(gradient, jax.jit(jax.grad(fast))(point), atol=1e-4)
"""


def test_the_losses_run_on_rows_that_are_spread_over_devices():
    environment = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", ON_DEVICES], env=environment, cwd=os.path.dirname(__file__), check=True)


def test_the_all_pairs_losses_of_blocks_of_users_add_up():
    loss = jax.jit(all_pairs_loss)
    parts = [loss(USER, ITEM, block, where=np.arange(6) % 2 == part) for part, block in enumerate(PAIRS.blocks(2))]
    assert sum(parts) == pytest.approx(slow_all_pairs(USER), rel=1e-5)
