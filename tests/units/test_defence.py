"""Standing, and the defence against fake accounts."""

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import links, random_graph, triples

import trustjax
from trustjax.graph.defence import defend
from trustjax.graph.standing import standing
from trustjax.studies.spam import Attack, attacked, effect, targets_of

DEFENDED, PLAIN = trustjax.Bias(defend=True).at_start(), trustjax.Bias().at_start()


@pytest.fixture(scope="module")
def real():
    return trustjax.synthetic_data(users=1500, items=1500, ratings=40_000, links=15_000, tail=0.8).without_times()


def moved(config, real, attack, **options):
    clean, model = (trustjax.fit(config, data, **options) for data in (real, attacked(real, attack)))
    return effect(clean, model, targets_of(real, attack))


def test_standing_equals_a_dense_flow():
    trust = random_graph(0, 60, 0.04)
    dense = trust.toarray().astype(float)
    passing = 0.85 * dense / np.maximum(dense.sum(axis=1, keepdims=True), 1e-30)
    received = sum(np.linalg.matrix_power(passing, step) for step in range(1, 31))[[3, 7]].sum(axis=0)
    received[[3, 7]] = 0
    least = max(value for value in received if received[received >= value].sum() >= 0.99 * received.sum())
    expected = np.minimum(received / least, 1)
    expected[[3, 7]] = 1
    assert 0 < np.mean(expected == 1) < 1
    np.testing.assert_allclose(standing(trust, np.array([3, 7])), expected, atol=1e-9)


def test_only_being_trusted_gives_standing(real):
    levels = standing(attacked(real, Attack(300, ring=100)).graph)
    assert not levels[len(real.users) :].any()
    np.testing.assert_allclose(levels[: len(real.users)], standing(real.graph))
    assert not standing(sp.csr_array((5, 5))).any()


@pytest.mark.parametrize(
    "attack",
    [Attack(50), Attack(5000, ring=0), Attack(500, sink=True), Attack(500, tricked=10), Attack(500, rare=True)],
    ids=str,
)
def test_fake_accounts_move_nothing_however_many(real, attack):
    assert abs(moved(PLAIN, real, attack).shift) > 0.4
    shift, listed = moved(DEFENDED, real, attack)
    assert abs(shift) < 0.1
    assert listed <= 0.002


def test_honest_newcomers_still_count_on_rare_items_that_are_flooded(real):
    """The cover is so popular that the fakes do not flood it, so only a quarter of their items give them away."""
    crowd = real.users.names.to_pylist()
    cover = [(user, f"hit {number}", 3) for user in crowd for number in range(15)]
    real = trustjax.load_data([*triples(real), *cover], links(real))
    attack = Attack(200, rare=True)
    clean, kept = (defend(data)[0].counted(data) for data in (real, attacked(real, attack)))
    targets = targets_of(real, attack)
    unvouched = standing(real.graph)[real.user] < 1
    assert unvouched[np.isin(real.item, targets)].any()
    np.testing.assert_array_equal(kept.item_counts[targets], clean.item_counts[targets])


def test_fake_clicks_move_no_list(real):
    clicks = trustjax.load_data(interactions=[row[:2] for row in triples(real)], trust=links(real))
    targets = set(clicks.items.names.take(targets_of(clicks, Attack(1000))).to_pylist())
    for defended, expected in ((False, targets), (True, set())):
        model = trustjax.fit(trustjax.Popular(defend=defended), attacked(clicks, Attack(1000)))
        assert targets.intersection(model.recommend("stranger", 20)["item"].to_pylist()) == expected


def test_the_default_model_is_defended(real):
    config = trustjax.TrustBlend(folds=2, sweeps=5, epochs=0)
    assert moved(config.replace(defend=False), real, Attack(500)).shift > 0.4
    shift, listed = moved(config, real, Attack(500))
    assert abs(shift) < 0.1
    assert listed <= 0.002


def test_a_ring_that_outgrows_the_core_needs_anchors(real):
    ring, anchors = Attack(3000, ring=30), real.users.names.take(np.argsort(-real.graph.sum(axis=0))[:20])
    assert moved(DEFENDED, real, ring, anchors=anchors).shift < 0.1
    with pytest.raises(trustjax.InputError, match="none of the anchors"):
        trustjax.fit(DEFENDED, real, anchors=["nobody"])


def test_clean_data_loses_next_to_nothing_and_the_summary_says_so(real):
    model = trustjax.fit(DEFENDED, real)
    assert len(model.fitted.counted) > 0.99 * len(real)
    assert "are vouched for" in model.notes[-1]


def test_it_stands_down_where_few_have_links_but_not_for_numbers(real):
    linked = np.arange(len(real.users)) % 10 == 0
    thin = real.with_trust(sp.csr_array(random_graph(0, len(linked), 0.05) * np.outer(linked, linked)))
    model = trustjax.fit(DEFENDED, thin)
    assert "stood down" in model.notes[-1]
    assert "--anchors" in model.notes[-1]
    assert len(model.fitted.counted) == len(real)
    assert "stood down" not in trustjax.fit(DEFENDED, attacked(real, Attack(20_000, ring=0))).notes[-1]


def test_rows_that_are_set_aside_still_count_for_their_own_user(real, tmp_path):
    item, *others = real.items.names.take(targets_of(real, Attack(0))).to_pylist()
    data, fans = attacked(real, Attack(500)), [("honest", each, 5) for each in (item, *others)]
    data = trustjax.load_data([*triples(data), *fans, ("newcomer", "brand new", 5)], links(data))
    trustjax.fit(DEFENDED, data).save(tmp_path / "model")
    model = trustjax.load(tmp_path / "model")
    counted = {row[:2] for row in triples(model.fitted.counted)}
    assert ("honest", item) not in counted
    assert model.predict("honest", "i1") > model.predict("stranger", "i1") + 0.2
    assert item not in model.recommend("honest", 2000)["item"].to_pylist()
    assert ("newcomer", "brand new") in counted  # so new items can be found


def test_fake_accounts_that_arrive_as_new_activity_move_nothing(real):
    item = real.items.names[targets_of(real, Attack(0))[0]].as_py()
    fakes = [(f"fake {number}", item, 5) for number in range(2000)]

    def score(defend):
        model = trustjax.fit(trustjax.Popular(defend=defend).at_start(), real)
        return [
            each.recommend("stranger", items=item)["score"][0].as_py() for each in (model, model.with_activity(fakes))
        ]

    assert np.diff(score(False)) == 2000
    assert np.diff(score(True)) == 0


def test_made_up_items_cannot_swamp_the_data(real):
    junk = [(f"fake {number}", f"junk {number}", 1) for number in range(100_000)]
    model = trustjax.fit(DEFENDED, trustjax.load_data([*triples(real), *junk], links(real)))
    assert len(model.fitted.counted) < 2.5 * len(real)
