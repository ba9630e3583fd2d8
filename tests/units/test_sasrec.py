"""SASRec against a plain NumPy version that reads one history at a time, and how it is served."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from conftest import triples
from scipy.special import logsumexp, softmax

import trustjax
from trustjax.recipes.tasks import LISTS

SMALL = trustjax.SASRec(rank=8, heads=2, length=4, dropout=0, steps=0)


def dense_sasrec(params, history):
    """The output after the last item of a history."""
    layers = params["transformer"]["params"]

    def norm(number, rows):
        layer = layers[f"LayerNorm_{number}"]
        return (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-6) * layer[
            "scale"
        ] + layer["bias"]

    def affine(layer, rows):
        return rows @ layer["kernel"].reshape(8, 8) + layer["bias"].ravel()

    hidden = norm(0, params["item"][history] + layers["places"][: len(history)])
    for block in range(2):
        attention, inputs = layers[f"MultiHeadAttention_{block}"], norm(2 * block + 1, hidden)
        queries, keys, values = (np.hsplit(affine(attention[name], inputs), 2) for name in ("query", "key", "value"))
        heads = [
            softmax(np.where(np.tri(len(history)), query @ key.T / 2, -np.inf), axis=1) @ value
            for query, key, value in zip(queries, keys, values, strict=True)
        ]
        hidden = hidden + affine(attention["out"], np.hstack(heads))
        inner = np.maximum(affine(layers[f"Dense_{2 * block + 1}"], norm(2 * block + 2, hidden)), 0)
        hidden = hidden + affine(layers[f"Dense_{2 * block}"], inner)
    return norm(5, hidden)[-1]


@pytest.fixture(scope="module")
def problem():
    data = trustjax.synthetic_data(users=60, items=30, ratings=260, links=60, communities=2, interactions=True)
    params, batch, weights = SMALL.problem(data)
    rng = np.random.default_rng(0)
    return data, jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.5, leaf.shape)), params), batch, weights


def test_a_users_vector_follows_their_newest_items(problem):
    data, params, batch, weights = problem
    found = jax.jit(SMALL.factors())(params, batch, weights).user
    assert data.user_counts.min() == 0 and data.user_counts.max() > 4
    for user, vector in enumerate(found):
        history = data.item[data.user == user][np.argsort(data.time[data.user == user])]
        np.testing.assert_allclose(vector, dense_sasrec(params, history[-4:]) if len(history) else 0, atol=1e-4)


def test_the_loss_is_the_softmax_of_each_next_item_of_the_same_user(problem, monkeypatch):
    _, params, batch, weights = problem
    items, users, ends = batch.histories
    stops = np.array([3, ends[np.diff(ends, prepend=0) > 0][7] + 2, len(items) + 2])
    windows = batch.histories.windows(stops, 5)
    monkeypatch.setattr(trustjax.losses.Histories, "windows", lambda *_: windows)
    expected = []
    for stop in stops:
        for place in range(max(stop - 4, 1), min(stop, len(items))):
            before = [at for at in range(max(stop - 5, 0), place) if users[at] == users[place]]
            if before:
                scores = params["item"] @ dense_sasrec(params, items[before])
                expected.append(logsumexp(scores) - scores[items[place]])
    assert 4 < len(expected) < 12
    assert jax.jit(SMALL.loss())(params, batch, weights | {"negatives": 0}) == pytest.approx(
        np.mean(expected), rel=1e-4
    )
    # A sample's estimate of the sum is unbiased, so the loss from one is a little low.
    sampled = jax.jit(lambda step: SMALL.loss()(params, batch.at_step(step), weights | {"negatives": 20}))
    assert np.mean([sampled(step) for step in range(200)]) == pytest.approx(np.mean(expected), rel=0.03)


@pytest.fixture(scope="module")
def ordered():
    sizes = {"users": 300, "items": 100, "ratings": 4000, "links": 600}
    return trustjax.time_split(trustjax.synthetic_data(**sizes, interactions=True, order=0.9, tail=0.5), 0.08)


@pytest.fixture(scope="module")
def model(ordered):
    return trustjax.fit(trustjax.SASRec(rank=16, length=8, blocks=1, dropout=0.1, steps=500), ordered.train)


def test_it_learns_from_the_order(model, ordered):
    shuffled = trustjax.fit(model.config, ordered.train, ignore_time=True)
    assert LISTS.score(model.fitted.scorer, ordered) > 1.3 * LISTS.score(shuffled.fitted.scorer, ordered)
    assert "random order" in shuffled.notes[-1]


def vector(model, user):
    return next(row["vector"] for row in model.embeddings().to_pylist() if row["user"] == user)


def test_a_visitor_with_a_users_history_gets_their_vector_and_the_order_counts(model):
    data = model.data
    mine = data.user == data.users.find(trustjax.data.ids.as_ids("u1"))[0]
    history = data.items.names.take(data.item[mine][np.argsort(data.time[mine])]).to_pylist()
    assert data.connects[data.item[mine]].all()
    forward, backward = (
        model.with_activity(interactions=[("zoe", item) for item in items]) for items in (history, history[::-1])
    )
    np.testing.assert_allclose(vector(forward, "zoe"), vector(model, "u1"), atol=1e-4)
    np.testing.assert_allclose(vector(forward.merged(), "zoe"), vector(model, "u1"), atol=1e-4)
    assert np.abs(np.subtract(vector(backward, "zoe"), vector(model, "u1"))).max() > 0.1


def test_an_item_with_one_user_moves_nobody_and_is_not_raised(ordered):
    rows = [row[:2] for row in triples(ordered.train)]
    rows += [("loner", item) for item in ("i1", "secret", "other secret")] * 30
    columns = {"user": [row[0] for row in rows], "item": [row[1] for row in rows], "time": range(len(rows))}
    model = trustjax.fit(
        SMALL.replace(steps=300), trustjax.load_data(interactions=columns | {"time": list(columns["time"])})
    )

    def listed(*items):
        return model.with_activity(interactions=[("spy", item) for item in items]).recommend("spy", 5).to_pylist()

    assert listed("i1", "secret") == listed("i1") != listed("i2")
    assert listed("secret") == [row | {"fallback": False} for row in model.recommend("spy", 5).to_pylist()]
    assert not {"secret", "other secret"} & {row["item"] for row in listed("i1")}


def test_known_users_are_served_without_jax(model, tmp_path):
    model.save(tmp_path / "model")
    script = "import sys, trustjax; print(trustjax.load(sys.argv[1]).recommend('u1')['item'][0], 'jax' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True).stdout
    assert output.split() == [model.recommend("u1")["item"][0].as_py(), "False"]
