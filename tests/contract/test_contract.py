"""What every model promises."""

import dataclasses
import functools

import numpy as np
import pytest
from conftest import RATINGS, TRUST, links, rmse, triples, with_ratings

import trustjax
from trustjax.data.events import RATING, Events, Links, joined
from trustjax.data.ids import Ids, as_ids
from trustjax.data.loading import with_attributes
from trustjax.data.readers import AttributeRows
from trustjax.recipes.tuning import search_space
from trustjax.registry import MODELS, config_class

RATERS = [name for name in MODELS if "ratings" in config_class(name).tasks]
RANKERS = [name for name in MODELS if "lists" in config_class(name).tasks]
# Models without factors, or whose noise outweighs them on so little data, need not beat the biases.
NO_BETTER_THAN_BIAS = {"bias", "popular", "user_cf", "item_cf", "tidaltrust", "moletrust", "trustwalker"}
NO_BETTER_THAN_BIAS |= {"trustmf"}  # it averages two models whose axes need not agree
every_model, every_rater, every_ranker = (pytest.mark.parametrize("name", names) for names in (MODELS, RATERS, RANKERS))


def quick(name, **hparams):
    if name == "sasrec":  # a smaller transformer compiles sooner, and suits so little data
        hparams = {"rank": 16, "blocks": 1, "length": 20} | hparams
    return config_class(name).create(**{"trials": 2, **hparams})


def quickest(name):
    """For tests of what goes into a fit, which need no good one."""
    few = {"trials": 1, "folds": 2, "sweeps": 3, "epochs": 1}
    if name in ("bpr", "lightgcn", "diffnet", "mhcn", "sasrec"):
        few |= {"rank": 8, "steps": 10}
    return quick(name, **{key: value for key, value in few.items() if key in config_class(name).describe()})


@pytest.fixture(autouse=True)
def catalogue_for_content(monkeypatch):
    """`content` needs a catalogue, so it gets one in which each item's genre is its community."""
    fit = trustjax.fit

    def with_catalogue(config, data, **options):
        if getattr(config, "name", None) == "content":
            items = data.items.names.sort()
            genres = [f"genre {int(item[1:]) % 4 if item[1:].isdecimal() else 0}" for item in items.to_pylist()]
            data = with_attributes(
                data, AttributeRows(items, "item", (), {"genre": ("category", as_ids(genres))}), None
            )
        return fit(config, data, **options)

    monkeypatch.setattr(trustjax, "fit", with_catalogue)


@pytest.fixture(scope="module")
def split():
    data = trustjax.synthetic_data(users=240, items=80, ratings=5000, links=1500, communities=4, tail=0.6)
    split = trustjax.random_split(data)
    trust = [*links(data), ("only_trusts", "u1", 1)]
    return trustjax.Split(trustjax.load_data([*triples(split.train), ("u1", "never_rated", None)], trust), split.test)


@pytest.fixture(scope="module")
def fitted(split):
    return functools.cache(lambda name: trustjax.fit(quick(name), split.train))


@pytest.fixture(scope="module")
def clicks(split):
    def pairs(data):
        return [row[:2] for row in triples(data)]

    train = trustjax.load_data(interactions=pairs(split.train), trust=links(split.train))
    return trustjax.Split(train, trustjax.load_test(interactions=pairs(split.test)))


@every_model
def test_it_fits_six_ratings(name):
    model = trustjax.fit(quickest(name), trustjax.load_data([*RATINGS, ("cat", "x", "")], TRUST))
    lists = model.recommend(top=10)
    assert list(zip(lists["user"].to_pylist(), lists["item"].to_pylist(), strict=True)) == [("ann", "z"), ("bob", "y")]
    if name in RATERS:
        predicted = model.predict(["ann", "bob", "new", "ann", "new"], ["z", "y", "x", "new", "new"])
        assert ((predicted >= 1) & (predicted <= 5)).all()
        assert ((predicted[2:] > 1.5) & (predicted[2:] < 4.9)).all()


@every_rater
def test_it_learns_ratings(name, fitted, split):
    users, items, ratings = zip(*triples(split.test), strict=True)
    assert np.corrcoef(fitted(name).predict(users, items), ratings)[0, 1] > 0.3
    if name != "tidaltrust":  # it often returns a single rater's rating, whose noise outweighs what it knows
        assert rmse(fitted(name), split.test) < split.test.rating.std()
    if name not in NO_BETTER_THAN_BIAS:
        assert rmse(fitted(name), split.test) < rmse(fitted("bias"), split.test) - 0.03


@every_ranker
def test_it_learns_lists_from_clicks(name, clicks):
    model, popular = (
        trustjax.fit(each, clicks.train)
        for each in (quick(name, trials=8 if name in ("dlmf", "trustsvd", "ials") else 2), "popular")
    )
    relevant = {row[:2] for row in triples(clicks.test)}

    def hits(model):
        lists = model.recommend(top=5).to_pydict()
        return len(relevant.intersection(zip(lists["user"], lists["item"], strict=True)))

    if name in ("popular", "trending"):  # without times, both list by the number of users
        assert model.recommend("new", 5)["score"].to_pylist() == sorted(clicks.train.item_counts)[:-6:-1]
    elif name == "sasrec":  # it learns from order, as its own tests show, and these clicks have none
        assert hits(model) > 0.9 * hits(popular)
    else:
        assert hits(model) > 1.1 * hits(popular)
    with pytest.raises(trustjax.InputError, match="from interactions alone"):
        model.predict("u1", "i1")


@every_rater
def test_unknown_ids_are_marked_fallbacks(name, fitted, split):
    table = fitted(name).predict_table(["new", "u1", "new", "u1"], ["i1", "new", "new", "never_rated"]).to_pydict()
    assert all(table["fallback"])
    assert table["prediction"][2] == pytest.approx(split.train.rating.mean(), abs=0.35)
    assert 1 < fitted(name).predict("only_trusts", "i1")[0] <= 5


@every_model
def test_lists_are_ranked_unrated_and_distinct(name, fitted, split):
    model, rated = fitted(name), {(user, item) for user, item, _ in triples(split.train)} | {("u1", "never_rated")}
    rows = model.recommend(["u1", "u2", "new", "only_trusts"], 7).to_pylist()
    assert [row["rank"] for row in rows] == list(range(1, 8)) * 4
    assert len({(row["user"], row["item"]) for row in rows} - rated) == 28
    for start in range(0, 28, 7):
        scores, user = [row["score"] for row in rows[start : start + 7]], rows[start]["user"]
        assert scores == sorted(scores, reverse=True)
        if name in RATERS and name not in ("popular", "trustblend"):
            unrated = [item for item in model.data.items.names.to_pylist() if (user, item) not in rated]
            np.testing.assert_allclose(scores, np.sort(model.predict(user, unrated))[:-8:-1], atol=1e-5)


@every_model
def test_candidates_exclusions_and_pages(name, fitted):
    model = fitted(name)
    first = model.recommend("u2", 20)["item"].to_pylist()
    got = model.recommend(
        "u2",
        10,
        items=[first[15], first[0], "absent", first[9], first[3]],
        exclude=[("u2", first[9]), ("u1", first[0])],
    )
    order = sorted if name == "trustblend" else list  # which ranks each shelf afresh
    assert order(got["item"].to_pylist()) == order([first[0], first[3], first[15]])
    assert model.recommend("u2", 10)["item"].to_pylist() == first[:10]
    assert model.recommend("u2", 10, exclude=[("u2", item) for item in first[:10]])["item"].to_pylist() == first[10:]


@every_model
def test_a_saved_model_is_the_same_model(name, fitted, split, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = trustjax.load(tmp_path / "model")
    users, items, _ = zip(*triples(split.test), strict=True)
    assert name not in RATERS or loaded.predict_table(users, items).equals(model.predict_table(users, items))
    assert loaded.recommend().equals(model.recommend())
    assert loaded.config == model.config
    assert not search_space(loaded.config)


@every_model
def test_row_order_and_held_out_ratings_change_nothing(name, small, tmp_path):
    rows, trust = triples(small), links(small)
    first = trustjax.random_split(trustjax.load_data(rows, trust))
    held_out = set(triples(first.test))
    changed = [(*row[:2], 6 - row[2]) if row in held_out else row for row in rows]
    second = trustjax.random_split(trustjax.load_data(changed[::-1], trust[::-1]))
    for path, split in (("a", first), ("b", second)):
        trustjax.fit(quickest(name), split.train, seed=1).save(tmp_path / path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@every_model
def test_events_and_links_after_the_cut_change_nothing(name, small, tmp_path):
    rng = np.random.default_rng(0)
    dated = dataclasses.replace(small.links, time=rng.uniform(*small.clock.ticks[[0, -1]], len(small.links.weight)))
    data = dataclasses.replace(small, links=dated)
    first = trustjax.time_split(data)
    # As many late events as before, but among them old pairs rated again, a new user and a new item.
    past, late, (users, items) = data.before(first.cut), len(first.test), data.shape
    pairs = np.append(past.user[: late - 9], [users] * 9), np.append(past.item[: late - 9], [items, *range(8)])
    times = np.sort(data.events.time)[-late:]
    other = dataclasses.replace(
        data,
        users=data.users.extended(Ids(as_ids("a newcomer"))),
        items=data.items.extended(Ids(as_ids("a novelty"))),
        events=joined(past.events, Events.of(*pairs, RATING, rng.integers(1, 6, late), time=times)),
        links=joined(past.links, Links.of(past.links.truster[:late], past.links.trustee[:late], 0, times)),
    )
    for path, split in (("a", first), ("b", trustjax.time_split(other))):
        trustjax.fit(quickest(name), split.train).save(tmp_path / path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@every_rater
def test_defaults_fit_any_scale(name, fitted, split):
    train, test = (with_ratings(data, 1000 * data.rating - 7000) for data in (split.train, split.test))
    model = trustjax.fit(quick(name), train)
    assert rmse(model, test) / 1000 == pytest.approx(rmse(fitted(name), split.test), abs=0.02)


@every_model
def test_it_says_when_it_needs_trust_or_ratings(name, clicks):
    config = config_class(name)()
    if config.needs_trust:
        with pytest.raises(trustjax.InputError, match="needs a trust file"):
            trustjax.fit(config, trustjax.load_data(RATINGS))
    with pytest.raises(trustjax.InputError, match=r"needs ratings|task cannot be"):
        trustjax.fit(config, clicks.train, task="ratings")


@every_model
@pytest.mark.parametrize("item", ["i2", "brand new"], ids=["beside the data", "merged"])
def test_it_takes_in_new_activity(name, item, fitted, tmp_path):
    model = fitted(name)
    best = model.recommend("u2", 1)["item"][0].as_py()
    changed = model.with_activity([("new", "i1", 5), ("new", item, 5), ("u2", best, 1)])
    rows = changed.recommend(["new", "u3", "u2"], 500).to_pylist()
    assert not any(row["fallback"] for row in rows)
    assert not {(row["user"], row["item"]) for row in rows} & {("new", "i1"), ("new", item), ("u2", best)}
    assert "new" in changed.data.users
    assert "new" not in model.data.users
    if name in RATERS and name != "tidaltrust":  # which ignores one's own ratings
        opposite = model.with_activity([("new", "i1", 1), ("new", item, 1), ("u2", best, 1)])
        assert changed.predict("new", "i1") > opposite.predict("new", "i1") + 0.2
    changed.save(tmp_path / "model")
    loaded = trustjax.load(tmp_path / "model")
    assert loaded.recent is None
    assert loaded.recommend().equals(changed.merged().recommend())


@every_model
def test_it_forgets_a_user(name, fitted, tmp_path):
    model = fitted(name)
    model.forget(["u7", "only_trusts", "absent"]).save(tmp_path / "model")
    rest = trustjax.load(tmp_path / "model")
    assert b'"u7"' not in (tmp_path / "model").read_bytes()
    assert triples(rest.data) == [row for row in triples(model.data) if row[0] != "u7"]
    assert links(rest.data) == [link for link in links(model.data) if not {"u7", "only_trusts"} & set(link)]
    assert rest.recommend("u7")["fallback"][0].as_py()
    before, after = (each.recommend(["u8", "u99"], 10).to_pydict() for each in (model, rest))
    assert (
        len(set(zip(before["user"], before["item"], strict=True)) & set(zip(after["user"], after["item"], strict=True)))
        >= 15
    )
