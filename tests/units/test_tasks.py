"""Events, splits by time, and what each task validates on."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest
from conftest import links, rmse, triples

import trustjax
from trustjax.data.events import GOAL, RATING, UNRATED, Events
from trustjax.data.ids import Ids, as_ids
from trustjax.recipes.tasks import LISTS, RATINGS


def frame(rows, *names):
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def test_repeats_merge_to_the_newest_rating_the_summed_count_and_two_times():
    rows = [
        (0, 0, RATING, 2, 0, 30),
        (0, 0, GOAL, np.nan, 3, 40),
        (0, 0, RATING, 5, 0, 10),
        (0, 0, GOAL, np.nan, 1, 5),
        (1, 0, RATING, 4, 0, 1),
        (1, 0, UNRATED, np.nan, 0, 2),
    ]
    data = trustjax.Dataset(Ids(as_ids([0, 1])), Ids(as_ids(0)), Events.of(*np.transpose(rows)))
    assert np.ravel([data.user, data.item, data.rating, data.count, data.time, data.first_time]).tolist() == [
        0,
        0,
        2,
        4,
        40,
        5,
    ]
    assert data.seen.toarray().all()  # a blank rating withdrew the second pair, and still keeps it off lists


def test_parts_of_the_data_share_its_graphs_and_keep_nothing_alive():
    data = trustjax.synthetic_data(users=20, items=9, ratings=60, links=50, communities=1).without_times()
    part = trustjax.random_split(data).train
    assert part.trusters is data.trusters
    assert np.shares_memory(data.item, data.events.item)
    assert (part.with_trust(data.trusters).graph != data.trusters).nnz == 0 < (part.graph != data.trusters).nnz
    graph = weakref.ref(data.graph)
    del data, part
    assert graph() is None


def test_a_split_by_time_cuts_before_it_merges():
    ratings = [("ann", "x", 5, 1), ("bob", "x", 3, 2), ("bob", "y", 2, 3), ("ann", "x", 1, 9), ("cat", "z", 4, 9)]
    plays = [("ann", "y", 2, 4), ("ann", "y", 7, 9)]
    data = trustjax.load_data(
        frame(ratings, "user", "item", "rating", "time"),
        frame([("ann", "bob", 1), ("bob", "ann", 9)], "truster", "trustee", "time"),
        interactions=frame(plays, "user", "item", "count", "time"),
    )
    train, test, cut = trustjax.time_split(data)
    assert cut == 9
    assert triples(train.rated) == [("ann", "x", 5), ("bob", "x", 3), ("bob", "y", 2)]
    assert (train.count.sum(), links(train), "cat" in train.users) == (2, [("ann", "bob", 1)], False)
    assert triples(test) == [("cat", "z", 4)]


@pytest.mark.parametrize("task", [RATINGS, LISTS])
def test_validation_takes_the_newest_part_unless_times_are_ignored(task, small):
    newest, drawn = task.hold_out(small, 0), task.hold_out(small.without_times(), 0)
    assert newest.train.time.max() < newest.test.time.min()
    assert len(newest.test) == len(drawn.test) == len(small) // 5
    assert len(newest.test.without(drawn.test)) > len(small) // 8
    assert not trustjax.k_folds(small)[0].train.timed
    assert "newest part" in trustjax.fit("bias", small).notes[0]
    assert not trustjax.fit("bias", small, ignore_time=True).notes


@pytest.mark.parametrize("name", ["bias", "biased_mf"])
def test_validation_rows_are_scored_and_never_trained_on(name, small):
    rest, held_out, _ = trustjax.random_split(small)
    given = trustjax.load_test([*triples(held_out), ("stranger", "i1", 3), ("u1", "novelty", 3)])
    model = trustjax.fit(trustjax.registry.config_class(name)(trials=2), small.without_times(), validation=given)
    assert triples(model.data) == triples(rest)
    assert model.validation["rmse"] == pytest.approx(rmse(model, given), abs=1e-4)


def test_a_model_for_lists_is_tuned_and_stopped_on_ndcg(small):
    rest, held_out, _ = trustjax.random_split(small)
    model = trustjax.fit(trustjax.BPR(trials=2), rest, validation=held_out)
    assert model.trials[0].ndcg == model.validation["ndcg"] > 0.95 * model.curve[:, 2].max()
    assert model.validation["ndcg"] == pytest.approx(
        LISTS.score(model.fitted.scorer, trustjax.Split(rest, held_out)), abs=0.005
    )


@pytest.fixture(scope="module")
def drifting():
    return trustjax.time_split(
        trustjax.synthetic_data(users=300, items=60, ratings=8000, links=900, drift=1.5, tail=0.5)
    )


def test_a_tuned_half_life_follows_drift(drifting):
    tuned, fixed = (
        trustjax.fit(trustjax.BiasedMF(trials=1, half_life=each), drifting.train) for each in (None, np.inf)
    )
    assert tuned.hparams["half_life"] < np.inf
    assert rmse(tuned, drifting.test) < rmse(fixed, drifting.test) - 0.03
    assert trustjax.fit(trustjax.BiasedMF(trials=1), drifting.train, ignore_time=True).hparams["half_life"] == np.inf


def test_the_unit_of_time_does_not_matter(drifting):
    events = drifting.train.events
    in_days = dataclasses.replace(
        drifting.train, events=dataclasses.replace(events, time=events.time / 86_400 + 25_569)
    )
    first, second = (trustjax.fit("trending", data).recommend("stranger") for data in (drifting.train, in_days))
    assert first["item"] == second["item"]
    np.testing.assert_allclose(first["score"], second["score"])


def test_trending_beats_popularity_when_items_rise_and_fade():
    split = trustjax.time_split(trustjax.synthetic_data(interactions=True, trends=1.0))
    trending, popular = (
        LISTS.score(trustjax.fit(name, split.train).fitted.scorer, split) for name in ("trending", "popular")
    )
    assert trending > 1.5 * popular


def test_clicks_beside_ratings_inform_the_implicit_term(planted):
    cold = planted.test.select(planted.train.user_counts[planted.test.user] == 0)
    clicked, tested, _ = trustjax.random_split(cold, 0.3)
    ratings, clicks = triples(planted.train), [row[:2] for row in triples(clicked)]
    without, beside = (
        rmse(
            trustjax.fit(
                trustjax.SVDpp(implicit_penalty=0.015, trials=1), trustjax.load_data(ratings, interactions=each)
            ),
            tested,
        )
        for each in (None, clicks)
    )
    assert beside < without - 0.05


def test_a_fold_is_freed_as_soon_as_it_is_dropped(small):
    fold = trustjax.random_split(small).train
    assert fold.has_ratings and fold.graph.nnz
    gc.disable()
    try:
        held = weakref.ref(fold)
        del fold
        assert held() is None
    finally:
        gc.enable()
