"""Each public loss equals its dense version, has the right gradient, and works under JAX's transformations."""

import dataclasses

import dense_losses
import jax
import jax.export
import numpy as np
import optax
import pyarrow as pa
import pytest
from conftest import random_graph

import trustjax
from trustjax import losses
from trustjax.training.descent import advance

CONFIGS = [
    trustjax.BiasedMF(),
    trustjax.SVDpp(),
    trustjax.TrustSVD(),
    trustjax.SoTPSVD(normalise=False),
    trustjax.SoTPSVD.create("paper_filmtrust"),
    trustjax.DLMF(initialiser="random", delta=0.7),
    trustjax.DLMF.create("paper_epinions", initialiser="random"),
    *(model() for model in (trustjax.PMF, trustjax.RSTE, trustjax.SocialMF, trustjax.SoRec, trustjax.SoReg)),
    trustjax.GWNMF(),
    trustjax.TrustMF(),
    trustjax.BoundedMF(),
    trustjax.SoTPSVD(task="lists", normalise=False, trust_weight=0.4),
    trustjax.DLMF(task="lists", initialiser="random"),
]


@pytest.fixture
def float64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def problem(config, dtype=np.float32):
    data = trustjax.synthetic_data(users=14, items=9, ratings=45, links=30, raters=12, communities=2, tail=0.5)
    data = data.with_trust(random_graph(0, len(data.users), 0.15))
    params, batch, weights = config.replace(rank=2).problem(data)
    rng = np.random.default_rng(1)
    params = {name: rng.normal(0, 0.5, table.shape).astype(dtype) for name, table in params.items()}
    return params, jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, batch), weights


def loss_name(config):
    return next(name for name in losses.__all__ if getattr(losses, name) is config.loss())


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: f"{config.name}-{loss_name(config)}")
def test_loss_and_gradient_equal_the_dense_version_and_blocks_add_up(config, float64):
    params, batch, weights = problem(config, np.float64)
    reference, facts = getattr(dense_losses, loss_name(config)), dense_losses.facts(batch)
    value_and_grad = jax.jit(jax.value_and_grad(config.loss()))
    value, grads = value_and_grad(params, batch, weights)
    assert value.dtype == np.float64
    assert value == pytest.approx(reference(params, facts, weights), rel=1e-6)
    for name, table in params.items():
        for index in np.ndindex(table.shape):
            step = np.zeros_like(table)
            step[index] = 1e-5
            above, below = (reference(params | {name: table + sign * step}, facts, weights) for sign in (1, -1))
            assert np.asarray(grads[name])[index] == pytest.approx((above - below) / 2e-5, abs=1e-4)

    parts = [value_and_grad(params, block, weights) for block in batch.blocks(3)]
    total = jax.tree.map(lambda *terms: sum(map(np.asarray, terms)), *parts)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-9), total, (value, grads))


@pytest.mark.parametrize(
    "config", [trustjax.TrustSVD(), trustjax.DLMF(initialiser="random")], ids=lambda config: config.name
)
def test_hessian_and_vmap(config):
    params, batch, weights = problem(config)

    def of_users(table):
        return config.loss()(params | {"user": table}, batch, weights)

    table, gradient = params["user"], jax.jit(jax.grad(of_users))
    direction = np.float32(np.random.default_rng(2).normal(size=table.shape))
    expected = gradient(table + direction) - gradient(table)  # the loss is quadratic in this table
    np.testing.assert_allclose(np.tensordot(jax.jit(jax.hessian(of_users))(table), direction), expected, atol=1e-3)
    twice = jax.jit(jax.grad(lambda table: (jax.grad(of_users)(table) * direction).sum()))
    np.testing.assert_allclose(twice(table), expected, atol=1e-3)

    tables = np.stack([table, direction])
    np.testing.assert_allclose(
        jax.jit(jax.vmap(jax.grad(of_users)))(tables), [gradient(each) for each in tables], atol=1e-4
    )
    by_penalty = jax.jit(lambda penalty: config.loss()(params, batch, weights | {"penalty": penalty}))
    np.testing.assert_allclose(
        jax.vmap(by_penalty)(np.float32([0.1, 2])), [by_penalty(0.1), by_penalty(2.0)], rtol=1e-5
    )


def test_a_worked_prediction():
    data = trustjax.load_data([("a", "x", 4), ("a", "y", 2)], [("a", "b")])
    batch = losses.make_batch(data)
    column = {"user": [1, 0], "item": [2, 3], "implicit": [1, 1], "trustee": [0, 0.5]}
    params = {name: np.float32(values)[:, None] for name, values in column.items()}
    params |= {"user_bias": np.float32([0.1, 0]), "item_bias": np.float32([0.2, -0.2])}
    vector = 1 + 2 / 2**0.5 + 0.5
    predicted = losses.predict(losses.trust_svd_factors(params, batch), batch.ratings)[:2]
    np.testing.assert_allclose(predicted, [3.3 + 2 * vector, 2.9 + 3 * vector], rtol=1e-6)


def test_indirect_trustees_get_their_own_weight_and_distrusted_users_a_negative_one():
    links = [("a", "b", 1), ("a", "c", 1), ("a", "f", -1), ("b", "d", 1), ("b", "f", 1), ("c", "e", 1), ("f", "g", 1)]
    data = trustjax.load_data([(user, "x", 2 + (user > "c")) for user in "abcdefg"], links)
    batch = trustjax.SoTPSVD(indirect_weight=0.5).problem(data).batch
    indirect = np.arctan([0.45, 0.9])
    expected = [0, 3**-0.5, 3**-0.5, *(0.5 * indirect / np.linalg.norm(indirect)), -(3**-0.5), 0]
    np.testing.assert_allclose(dense_losses.dense(batch.influence)[0][0], expected, atol=1e-6)
    np.testing.assert_allclose(
        dense_losses.dense(batch.trust)[0][0], [0, 1, 1, *(2 / np.pi * indirect), -1, 0], atol=1e-6
    )


@pytest.mark.parametrize(
    "config",
    [
        trustjax.TrustSVD(),
        trustjax.SoTPSVD(),
        trustjax.SoTPSVD(normalise=False, task="lists"),
        trustjax.DLMF(initialiser="zero"),
    ],
    ids=lambda config: config.name,
)
def test_old_links_and_items_weigh_less_in_a_users_vector(config):
    ratings = {"user": list("aabcbc"), "item": list("xyxxyy"), "rating": [3, 4] * 3, "time": [0, 100, 0, 30, 60, 100]}
    trust = {"truster": ["a", "a"], "trustee": ["b", "c"], "time": [0, 100]}
    data = trustjax.load_data(pa.table(ratings), pa.table(trust))

    def old_over_new(half_life, table, rows):
        chosen = config.replace(half_life=half_life, rank=2)
        params, batch, weights = chosen.problem(data)
        params = {name: np.zeros_like(each) for name, each in params.items()}
        params[table][rows] = np.eye(2)
        old, new = chosen.for_data(data).factors()(params, batch, weights).user[0]
        return old / new

    sums = [("user", [1, 2])] if config.name == "dlmf" else [("trustee", [1, 2]), ("implicit", [0, 1])]
    for table, rows in sums:
        assert old_over_new(np.inf, table, rows) == pytest.approx(1)
        assert old_over_new(0.5, table, rows) < 0.4


def test_a_disliked_pair_weighs_less_in_a_list(tiny):
    pairs = trustjax.TrustSVD(task="lists").problem(tiny).batch.interactions
    np.testing.assert_allclose(pairs.values[:6], np.where(tiny.rating >= 4, 1, 0.3))


def test_a_strangers_optax_loop(small):
    batch = losses.make_batch(small)
    params, weights, optimizer = losses.init_params(batch, 3), trustjax.TrustSVD().weights(), optax.adam(0.02)

    @jax.jit
    def step(params, state):
        loss, grads = jax.value_and_grad(losses.trust_svd_loss)(params, batch, weights)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, loss

    state, seen = optimizer.init(params), []
    for _ in range(30):
        params, state, loss = step(params, state)
        seen.append(loss)
    assert seen[-1] < 0.8 * seen[0]


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    "config", [trustjax.SoTPSVD(), trustjax.DLMF(initialiser="random")], ids=lambda config: config.name
)
def test_steps_lower_for_accelerators(config, platform):
    params, batch, weights = problem(config)
    objective = config.at_start().recipe().descent
    state, (leaves, structure) = (params, objective.direction.init(params)), jax.tree.flatten(batch)
    step = jax.jit(
        lambda *leaves: advance(objective, None, False, state, structure.unflatten(leaves), weights, 0.1, 0, 5, 5)[1]
    )
    exported = jax.export.export(step, platforms=[platform])(*leaves)
    assert exported.platforms == (platform,)
    assert "scatter" in exported.mlir_module()
    assert "callback" not in exported.mlir_module()


def test_tuning_and_the_final_fit_trace_the_loss_once(small):
    traces = []

    def counted(params, batch, weights):
        traces.append(1)
        return losses.trust_svd_loss(params, batch, weights)

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Counted(trustjax.TrustSVD):
        def loss(self):
            return counted

    assert len(trustjax.fit(Counted(trials=5, trust_weight=0.3), small.without_times()).trials) == 5
    assert len(traces) == 1
