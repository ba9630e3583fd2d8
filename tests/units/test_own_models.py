"""What a researcher's own model may bring: any parameters, tables on any axis, any objective, or its own loop."""

import dataclasses
import itertools
import sys
import types
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import triples

import trustjax
from trustjax import losses, sparse
from trustjax.linalg import normalised
from trustjax.recipes.tasks import LISTS, RATINGS
from trustjax.training.descent import advance

SIZES = {"users": 200, "items": 120, "ratings": 4000, "links": 1200, "communities": 4, "tail": 0.5}


def model(base=trustjax.SampledModel, fields=(), **members):
    """A subclass of `base`. Its `parts` and other hooks may be given as plain values."""
    hooks = {name: members.pop(name) for name in ("parts", "loss", "factors") if name in members}
    members |= {name: lambda self, value=value: value for name, value in hooks.items()}
    fields = [(name, object, field) for name, field in dict(fields).items()]
    members = {"name": "mine", "__module__": __name__, **members}
    return dataclasses.make_dataclass("Mine", fields, bases=(base,), namespace=members, frozen=True, kw_only=True)


def under_bpr(embedding):
    return losses.Parts(embedding, losses.sampled_bpr, strengths=losses.triple_strengths)


@pytest.fixture(scope="module")
def split():
    return trustjax.random_split(trustjax.synthetic_data(**SIZES, catalogue=True))


@pytest.fixture(scope="module")
def clicks():
    return trustjax.random_split(trustjax.synthetic_data(**SIZES, interactions=True))


def lead_over_popular(config, split):
    found, popular = (LISTS.score(trustjax.fit(each, split.train).fitted.scorer, split) for each in (config, "popular"))
    return found / popular


# Parameters


class Tower(nn.Module):
    """Holds even its tables."""

    shape: tuple[int, int]

    @nn.compact
    def __call__(self):
        user, item = (nn.Embed(rows, 8, embedding_init=nn.initializers.normal(0.1)).embedding for rows in self.shape)
        return losses.Factors(self.param("scale", nn.initializers.ones, ()) * nn.Dense(8)(user), item)


def test_parameters_may_be_a_flax_modules_alone(clicks):
    def build(self, data, run):
        return [Tower(data.shape).init(jax.random.key(run.seed))], self.batch(data)

    def embedding(params, batch, weights):
        return Tower(batch.shape).apply(params[0])

    def penalty(params, batch, weights):
        return sum(losses.l2(table, 2.0) for table in embedding(params, batch, weights)[:2])

    parts = losses.Parts(embedding, losses.sampled_bpr, (penalty,))
    assert lead_over_popular(model(parts=parts, build=build)(trials=1), clicks) > 1.15


@pytest.mark.parametrize(
    ("base", "objective"), [(trustjax.SampledModel, losses.sampled_bpr), (trustjax.FactorModel, losses.rating_error)]
)
def test_a_dense_layer_takes_small_steps_and_decays(base, objective, split):
    def embedding(params, batch, weights):
        return losses.Factors(nn.Dense(4).apply(params["used"], params["user"]), params["item"])

    def dense_params(self, key, tables, batch):
        layer = nn.Dense(4, bias_init=nn.initializers.ones).init(key, tables["user"])
        return {"used": layer, "idle": layer}

    def first_step(**fields):
        config = model(base, fields, parts=losses.Parts(embedding, objective), dense_params=dense_params)(rank=4)
        params, batch, weights = config.problem(split.train)
        descent = config.for_data(split.train).at_start().recipe().descent
        state = jax.tree.map(jnp.array, descent.first_state(params))
        after = advance(descent, None, False, state, batch, weights, 0.1, 0, 1, 1)[0][0]
        return params, jax.tree.map(np.subtract, after, params)

    start, moved = first_step()  # Adam's first step has the size of the rate
    assert np.abs(moved["user"]).max() == pytest.approx(0.1, rel=0.01)
    np.testing.assert_allclose(np.abs(moved["used"]["params"]["bias"]), 0.003, rtol=0.01)
    np.testing.assert_allclose(moved["idle"]["params"]["kernel"], -3e-4 * start["idle"]["params"]["kernel"], rtol=0.01)
    assert not moved["idle"]["params"]["bias"].any()
    _, moved = first_step(dense_step=trustjax.setting(0.5, ""), dense_penalty=trustjax.setting(0.0, ""))
    np.testing.assert_allclose(np.abs(moved["used"]["params"]["bias"]), 0.05, rtol=0.01)
    assert not moved["idle"]["params"]["kernel"].any()


# Tables and the batch


def test_a_table_has_a_row_for_each_of_its_axis(split):
    tables = {"user": "users", "item": "items", "tag": "items", "genre": "items.genre", "city_bias": "users.city"}
    params, batch, _ = model(tables=tables, parts=under_bpr(losses.plain_factors))(rank=3).problem(split.train)
    genres, cities = len(split.train.item_attributes.values["genre"].names), batch.user_attributes["city"].shape[1]
    users, items = split.train.shape
    assert [table.shape for table in params.values()] == [(users, 3), (items, 3), (items, 3), (genres, 3), (cities,)]
    same_genre = split.train.item_attributes.groups("genre").astype(float)
    rows = sparse.matmul(batch.item_attributes["genre"], np.eye(genres, dtype=np.float32))
    np.testing.assert_allclose(rows @ rows.T, (same_genre @ same_genre.T).toarray(), atol=1e-6)
    plain = trustjax.BPR().problem(split.train).batch
    assert (plain.item_attributes, plain.user_attributes, plain.histories) == ({}, {}, None)


def test_a_table_without_an_axis_is_an_error(split):
    with pytest.raises(trustjax.InputError, match="'tag' needs an axis"):
        model(tables=("user", "item", "tag"))
    with pytest.raises(trustjax.InputError, match=r"'items.colour'; choose from .*items.genre"):
        trustjax.fit(model(tables={"colour": "items.colour"}, parts=under_bpr(losses.plain_factors))(), split.train)


def test_attribute_tables_serve_users_who_have_nothing_else():
    data = trustjax.synthetic_data(**SIZES, catalogue=True, interactions=True).with_trust(None).without_times()
    split = trustjax.Split(data.select(data.user % 4 > 0), data.select(data.user % 4 == 0))

    def by_city(params, batch, weights):
        return losses.Factors(sparse.matmul(batch.user_attributes["city"], params["city"]), params["item"])

    config = model(tables={"city": "users.city", "item": "items"}, parts=under_bpr(by_city))(
        rank=8, steps=60, penalty=0.01
    )
    assert lead_over_popular(config, split) > 1.15


def test_histories_are_in_order_and_hold_no_dislike():
    rows = [("a", "z", "buy", 1), ("a", "x", "view", 2), ("a", "y", "skip", 3), ("a", "z", "buy", 4)]
    rows += [("b", "y", "buy", 9), ("b", "x", "buy", 5), ("c", "x", "skip", 1), ("d", "y", "view", 7)]
    columns = dict(zip(("user", "item", "event", "time"), map(list, zip(*rows, strict=True)), strict=True))
    options = trustjax.ReadOptions(event_kinds={"buy": "goal", "view": "interest", "skip": "dislike"})
    data = trustjax.load_data(interactions=columns, options=options)
    histories = model(reads_order=True, parts=under_bpr(losses.plain_factors))().problem(data).batch.histories
    (x, y, z), none = range(3), -1
    assert histories.last(2).tolist() == [[x, z], [x, y], [none, none], [none, y]]
    assert jax.jit(lambda each: each.last(4))(histories)[0].tolist() == [none, z, x, z]
    items, users = histories.windows(np.array([4, 7]), 3)
    assert (items.tolist(), users.tolist()) == ([[x, z, x], [y, y, none]], [[0, 0, 1], [1, 3, none]])


# Parts and weights


def propagated(params, batch, weights):
    return losses.Factors(*losses.propagate(batch.adjacency, params["user"], params["item"], weights["layers"]))


EMBEDDINGS = [losses.plain_factors, losses.trust_svd_factors, losses.dlmf_factors, propagated]
OBJECTIVES = {losses.rating_error: "ratings", losses.list_error: "lists", losses.sampled_bpr: "lists"}


@pytest.mark.parametrize(
    ("embedding", "objective"), list(itertools.product(EMBEDDINGS, OBJECTIVES)), ids=lambda each: each.__name__
)
def test_any_embedding_goes_with_any_objective(embedding, objective, split, clicks):
    fields = {name: trustjax.setting(value, "") for name, value in {"alpha": 0.1, "delta": 0.0, "layers": 1}.items()}
    mine = model(
        trustjax.FactorModel,
        fields,
        tasks=(OBJECTIVES[objective],),
        parts=losses.Parts(embedding, objective, strengths=lambda *_: {"user": 2.0, "item": 2.0}),
        graphs=lambda self, data, run: {"adjacency": normalised(data.matrix())},
    )
    if objective is losses.rating_error:  # some of these have no biases, so the mean is the one to beat
        error = RATINGS.score(trustjax.fit(mine(rank=8), split.train).fitted.scorer, split)
        assert error < 0.95 * split.test.rating.std()
    else:
        assert lead_over_popular(mine(rank=8), clicks) > 1.15


def test_an_objective_of_another_task_is_an_error_that_gives_the_cure(split):
    with pytest.raises(trustjax.InputError, match=r"needs tasks = \('lists',\)"):
        trustjax.fit(model(trustjax.FactorModel, parts=under_bpr(losses.plain_factors))(), split.train)


def test_blocks_of_a_whole_batch_estimate_the_same_bpr_loss(split):
    batch = losses.make_batch(split.train, task="lists")
    factors = losses.plain_factors(losses.init_params(batch, 3, scale=0.5), batch, {})
    whole, *parts = (jax.jit(losses.sampled_bpr)(factors, each, {}) for each in (batch, *batch.blocks(2)))
    assert sum(map(float, parts)) == pytest.approx(float(whole), rel=0.03)


def test_whole_numbers_stay_pythons_and_floats_are_traced(split):
    weights, seen = trustjax.LightGCN(layers=2).weights(), []
    read = jax.jit(lambda weights: seen.append(weights["layers"]) or sum([weights["penalty"]] * weights["layers"]))
    changes = {"penalty": 1.0}, {"penalty": 2.0}, {"penalty": 2.0, "layers": 3}
    assert ([read(weights | each) for each in changes], seen) == ([2, 4, 6], [2, 3])
    assert jax.grad(read)(weights)["penalty"] == 2
    with pytest.raises(trustjax.InputError, match=r"weights\['mix'\]"):
        weights["mix"]


def test_mistakes_in_a_declaration_are_named():
    for declare in (lambda: trustjax.setting(1, "", hihg=2), lambda: trustjax.tuned(1, (2,), "", hihg=2)):
        with pytest.raises(trustjax.InputError, match="'hihg'; choose from kind, low, high"):
            declare()

    class Undecorated(trustjax.BPR):
        mix: float = trustjax.setting(1.0, "")

    with pytest.raises(trustjax.InputError, match="needs @dataclass"):
        Undecorated()
    with pytest.raises(trustjax.InputError, match="needs a name"):
        trustjax.SampledModel()


def test_own_fields_are_tuned_first_and_in_full_and_the_rest_is_named(split):
    mine = model(trustjax.BPR, {"mix": trustjax.tuned(1.0, (0.0, 0.3, 3.0), "")})
    fitted = trustjax.fit(mine(rank=4, steps=5, trials=4), split.train)
    assert sorted(trial.settings["mix"] for trial in fitted.trials) == [0, 0.3, 1, 3]
    assert "never reached penalty;" in fitted.notes[-1]
    assert "never reached" not in "".join(trustjax.fit(mine(rank=4, steps=5, trials=6), split.train).notes)


@pytest.mark.parametrize(
    "config",
    [
        trustjax.BPR(rank=4, steps=5),
        trustjax.MHCN(rank=4, steps=2),
        trustjax.SASRec(rank=4, steps=2, blocks=1),
        trustjax.DLMF(rank=2, steps=2, layers=1, crbm_epochs=1, finetune_steps=1),
    ],
    ids=lambda config: config.name,
)
def test_the_default_generator_of_jax_changes_no_fit(config, tiny):
    usual = trustjax.fit(config.at_start(), tiny).embeddings()
    with jax.default_prng_impl("rbg"), jax.legacy_prng_key("error"):
        assert trustjax.fit(config.at_start(), tiny).embeddings().equals(usual)


# Vectors from elsewhere


def test_own_vectors_are_served_saved_and_given_new_activity(split, tmp_path):
    data, rng = split.train, np.random.default_rng(0)
    user, item, bias = (
        rng.normal(size=(len(data.users), 3)),
        rng.normal(size=(len(data.items), 3)),
        rng.normal(size=len(data.items)),
    )
    trustjax.from_vectors(data, jnp.asarray(user), item, item_bias=bias, name="mine").save(tmp_path / "model")
    loaded = trustjax.load(tmp_path / "model")
    scores = np.where(data.seen.toarray(), -np.inf, user @ item.T + bias)
    np.testing.assert_allclose(loaded.recommend(top=2)["score"], np.sort(scores)[:, :-3:-1].ravel(), atol=1e-5)
    assert loaded.name == "mine"
    assert not loaded.with_activity([("zoe", "i1", 5)]).recommend("zoe")["fallback"][0].as_py()


def test_own_factors_predict_ratings(split):
    config = trustjax.TrustSVD(rank=3)
    params, batch, _ = config.problem(split.train)
    factors, (offset, spread) = losses.trust_svd_factors(params, batch), config.rating_map(split.train)
    fitted = trustjax.from_vectors(split.train, *factors, rating_map=(offset, spread))
    expected = offset + spread * losses.predict(factors, batch.ratings)[: len(split.train)]
    users, items, _ = zip(*triples(split.train), strict=True)
    np.testing.assert_allclose(fitted.predict(users, items), expected.clip(1, 5), atol=1e-5)


# module:Class

MODULE = """
import dataclasses, trustjax

@dataclasses.dataclass(frozen=True, kw_only=True)
class Mine(trustjax.BPR):
    "A model of my own."
    name = "mine"
    mix: float = trustjax.setting(1.0, "mixes")
"""


def test_commands_take_a_class_from_the_current_folder_and_its_file_opens_without_it(command, monkeypatch):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    Path("my_models.py").write_text(MODULE)
    own = "my_models:Mine", "--hparams=rank=4,steps=5,penalty=0.01,half_life=inf,mix=2"
    assert "model: mine" in command("train", "--model", *own, "--output=model").out
    assert "mix=2" in command("train", "--model=my_models:Mine", "--hparams_from=model").out
    assert "mixes" in command("train", "--model=my_models:Mine", "--help").out
    assert "mine" in command("evaluate", "--models", *own, "--split=time").out
    for wrong, cause in (("my_models:Nope", "no attribute"), ("nope:Mine", "No module"), ("os:sep", "no subclass")):
        assert cause in command("train", f"--model={wrong}").err
    Path("my_models.py").unlink()
    del sys.modules["my_models"]
    assert len(command("recommend", "--model_file=model", "--user=u1").rows) == 10


def test_the_name_in_a_file_is_never_imported(command, tiny, monkeypatch):
    asked, module = [], types.ModuleType("named_in_a_file")
    module.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, module.__name__, module)
    dataclasses.replace(trustjax.fit("bias", tiny), name="named_in_a_file:Model").save("model")
    with pytest.raises(trustjax.InputError, match="unknown model"):
        trustjax.load("model").config  # noqa: B018
    assert "unknown model" in command("train", "--hparams_from=model").err
    assert "Model" not in asked
