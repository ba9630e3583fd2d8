"""Standing, the audit, and the defence against fake accounts."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import RATINGS, ROOT, TRUST, links, random_graph, triples, write_rows

import trustjax
from trustjax.data.ids import as_ids
from trustjax.graph import floods
from trustjax.graph.floods import Crowds, Rules
from trustjax.graph.standing import standing
from trustjax.serving import converter
from trustjax.studies.spam import Attack, attacked, audited, effect, targets_of

DEFENDED, PLAIN = trustjax.Bias(defend=True).at_start(), trustjax.Bias().at_start()
POPULAR = trustjax.Popular(defend=True).at_start()
OLD_FILE = ROOT / "tests/saved/2-defended.trustjax"


@pytest.fixture(scope="module")
def real():
    return trustjax.synthetic_data(users=1500, items=1500, ratings=40_000, links=15_000, tail=0.8).without_times()


@pytest.fixture(scope="module")
def known(real):
    """Well-known items that are rated poorly."""
    return real.items.names.take(targets_of(real, Attack(0))).to_pylist()


@pytest.fixture(scope="module")
def core(real):
    return real.users.names.filter(standing(real.graph) >= 1).to_pylist()


@pytest.fixture(scope="module")
def two_countries(real):
    """The second has users, items and links of its own, and a member who has done nothing but trust."""
    other = trustjax.synthetic_data(users=800, items=100, ratings=16_000, links=3000, seed=1)
    rows = [(f"far {user}", f"far {item}", rating) for user, item, rating in triples(other)]
    trust = [(f"far {one}", f"far {two}", 1) for one, two, _ in links(other)]
    return plus(real, rows, [*trust, ("far idler", rows[0][0], 1)])


def plus(data, rows=(), trust=()):
    return trustjax.load_data([*triples(data), *rows], [*links(data), *trust])


def crowd(count, items, rating=5, name="new"):
    return [(f"{name} {number}", item, rating) for number in range(count) for item in items]


def moved(config, real, attack, **options):
    clean, model = (trustjax.fit(config, data, **options) for data in (real, attacked(real, attack)))
    return effect(clean, model, targets_of(real, attack))


def counted(model):
    return model.fitted.ranker.data


def users_of(model, item):
    data = counted(model)
    return set(data.users.names.take(data.tally.user[data.tally.item == data.items.find(as_ids(item))[0]]).to_pylist())


def rules_named(data):
    table = trustjax.audit(data).to_pydict()
    return {user: reason.partition(":")[0] for user, reason in zip(table["user"], table["reason"], strict=True)}


def share_far(table, column="item"):
    return np.mean([name.startswith("far") for name in table[column].to_pylist()])


# Standing


def test_standing_equals_a_dense_flow():
    trust = random_graph(0, 60, 0.04).astype(float)
    dense = trust.toarray()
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


def test_a_ring_on_a_few_items_is_no_core_however_large(real):
    assert abs(moved(DEFENDED, real, Attack(3000, ring=30)).shift) < 0.1


def test_a_ring_that_outgrows_the_core_and_passes_for_it_needs_anchors(real):
    ring, anchors = Attack(3000, ring=30, scattered=5), real.users.names.take(np.argsort(-real.graph.sum(axis=0))[:20])
    assert moved(DEFENDED, real, ring).shift > 0.4
    assert abs(moved(PLAIN, real, ring, anchors=anchors).shift) < 0.1
    assert audited(real, attacked(real, ring))["named"] < 0.1
    assert audited(real, attacked(real, ring), anchors)["named"] == 1
    with pytest.raises(trustjax.InputError, match="none of the anchors"):
        trustjax.fit(DEFENDED, real, anchors=["nobody"])


# Floods and the audit


def test_the_allowance_has_its_worked_values():
    crowds = Crowds.of(np.array([10, 20, 40, 3]), np.array([900, 4.75, 9.75, 0]), Rules())
    assert crowds.ratio == 0.25
    assert crowds.allowance[3] == pytest.approx(2 * 1 + 3 * 1.25**0.5 + 3)
    assert crowds.flooded.tolist() == [True, False, False, False]
    assert crowds.of_core.tolist() == [True, True, True, False]


def test_crowds_equal_dense_counts_when_rows_come_in_parts(real, monkeypatch):
    monkeypatch.setattr(floods, "_ROWS_AT_ONCE", 999)
    levels = standing(real.graph)
    found = floods.find_floods(real, levels, Rules())
    for crowds, rows in ((found.items, real.matrix().toarray()), (found.trustees, real.graph.toarray() > 0)):
        np.testing.assert_array_equal(crowds.vouched, rows[levels >= 1].sum(axis=0))
        np.testing.assert_array_equal(crowds.unvouched, rows[levels < 1].sum(axis=0))
    np.testing.assert_array_equal(floods.count_per_user(real, found.items.of_core), real.matrix() @ found.items.of_core)


@pytest.mark.parametrize("options", [{}, {"links": 800}, {"trust_signal": 0.95}, {"interactions": True}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_the_audit_is_quiet_on_clean_data(options, seed):
    data = trustjax.synthetic_data(seed=seed, **options)
    assert len(trustjax.audit(data)) == 0
    assert not any(note.startswith("audit") for note in trustjax.fit(trustjax.Popular().at_start(), data).notes)


def test_by_default_nothing_is_set_aside_and_the_summary_tells(real):
    data = attacked(real, Attack(500))
    model = trustjax.fit(PLAIN, data)
    assert not trustjax.TrustBlend().defend
    assert len(counted(model)) == len(data)
    assert model.notes[-1].startswith("audit: 500 accounts")
    assert "audit" in model.seconds


def test_the_audit_gives_each_account_its_reason(real, known, core):
    rows = [*crowd(300, known[:3], name="a"), *crowd(300, known[3:4], name="b"), *crowd(300, ["niche"], name="c")]
    data = plus(real, rows, [(f"d {number}", core[0], 1) for number in range(300)])
    named = rules_named(data)
    for name, rule in {"a": "lockstep", "b": "flood", "c": "group", "d": "followers"}.items():
        assert {named.get(f"{name} {number}") for number in range(300)} == {rule}
    assert not named.keys() & set(core)
    assert len(named) < 1230
    (row,) = (row for row in trustjax.audit(data).to_pylist() if row["user"] == "c 7")
    reason = "group: 300 unvouched and 0 vouched accounts have the item niche"
    assert row == {"user": "c 7", "standing": 0, "rows": 1, "reason": reason}


@pytest.mark.parametrize("kind", ["like", "dislike"])
def test_a_crowd_of_the_usual_size_is_a_flood_only_if_it_disagrees(kind, real, core):
    rows = [*(row[:2] for row in triples(real)), *((user, "hit") for user in core[:400])]
    rows = [*((*row, "like") for row in rows), *crowd(80, ["hit"], kind)]
    options = trustjax.ReadOptions(event_kinds="like=goal,dislike=dislike")
    events = dict(zip(("user", "item", "event"), map(list, zip(*rows, strict=True)), strict=True))
    clicks = trustjax.load_data(interactions=events, trust=links(real), options=options)
    rated = plus(real, [*((user, "hit", 5) for user in core[:400]), *crowd(80, ["hit"], 5 if kind == "like" else 1)])
    for data in (clicks, rated):
        assert len(trustjax.audit(data)) == (80 if kind == "dislike" else 0)


def test_the_command_writes_the_table(command, real, known):
    write_rows("ratings.csv", [*triples(real), *crowd(200, known, name="=fake")])
    write_rows("trust.csv", links(real))
    write_rows("anchors.csv", [(f"=fake {number}",) for number in range(200)])
    files = "--ratings=ratings.csv", "--trust=trust.csv"
    rows = command("audit", *files).rows
    assert list(rows[0]) == ["user", "standing", "rows", "reason"]
    assert {row["user"] for row in rows} == {f"'=fake {number}" for number in range(200)}
    assert "audit: 200 accounts" in command("train", "--model=bias", *files).out
    assert not any("fake" in row["user"] for row in command("audit", *files, "--anchors=anchors.csv").rows)
    assert command("audit", *files, "--output=trust.csv").code == 1


@pytest.mark.parametrize("trust", [None, TRUST])
@pytest.mark.parametrize("anchors", [None, ["ann"]])
def test_six_rows_are_checked_with_or_without_links(trust, anchors, capsys):
    data = trustjax.load_data(RATINGS, trust)
    table = trustjax.audit(data, anchors)
    assert (len(table), table.column_names) == (0, ["user", "standing", "rows", "reason"])
    assert ("no account could be checked" in capsys.readouterr().err) == (anchors is None)
    model = trustjax.fit(DEFENDED, data, anchors=anchors)
    assert ("stood down" in model.notes[-1]) == (anchors is None)
    assert len(counted(model.with_activity([("dan", "new", 3)]))) == 7


# Lockstep


@pytest.mark.parametrize(
    "attack",
    [
        Attack(50),
        Attack(20_000, ring=0),
        Attack(500, sink=True),
        Attack(500, tricked=30),
        Attack(500, scattered=40),
        Attack(500, rare=True),
    ],
    ids=str,
)
def test_fake_accounts_in_lockstep_move_nothing_and_are_named(real, attack):
    assert abs(moved(PLAIN, real, attack).shift) > 0.4
    shift, listed = moved(DEFENDED, real, attack)
    assert abs(shift) < 0.1
    assert listed <= 0.002
    assert audited(real, attacked(real, attack)) == {"named": 1, "real_named": 0}


def test_honest_users_of_the_same_items_still_count(real):
    clean, model = (trustjax.fit(DEFENDED, data) for data in (real, attacked(real, Attack(5000))))
    assert triples(counted(model)) == triples(counted(clean))
    assert links(counted(model)) == links(counted(clean))


def test_fake_clicks_move_no_list(real):
    clicks = trustjax.load_data(interactions=[row[:2] for row in triples(real)], trust=links(real))
    targets = set(clicks.items.names.take(targets_of(clicks, Attack(1000))).to_pylist())
    for defended, expected in ((False, targets), (True, set())):
        model = trustjax.fit(trustjax.Popular(defend=defended), attacked(clicks, Attack(1000)))
        assert targets.intersection(model.recommend("stranger", 20)["item"].to_pylist()) == expected


def test_the_default_model_can_be_defended(real):
    config = trustjax.TrustBlend(folds=2, sweeps=5, epochs=0)
    assert moved(config, real, Attack(500)).shift > 0.4
    shift, listed = moved(config.replace(defend=True), real, Attack(500))
    assert abs(shift) < 0.1
    assert listed <= 0.002


def test_rows_that_are_set_aside_still_count_for_their_own_user(real, known, tmp_path):
    trustjax.fit(DEFENDED, plus(real, crowd(300, known))).save(tmp_path / "model")
    model = trustjax.load(tmp_path / "model")
    assert "new 0" not in users_of(model, known[0])
    assert model.predict("new 0", "i1") > model.predict("stranger", "i1") + 0.2
    assert known[0] not in model.recommend("new 0", 2000)["item"].to_pylist()


# Caps


def test_clean_data_loses_next_to_nothing_and_the_summary_says_so(real):
    model = trustjax.fit(DEFENDED, real)
    assert len(counted(model)) > 0.999 * len(real)
    assert "are vouched for" in model.notes[-1]


def test_a_flood_on_one_item_is_capped_and_not_erased(real, known):
    item = known[0]
    before, some, many = (trustjax.fit(DEFENDED, plus(real, crowd(count, [item]))) for count in (0, 300, 3000))
    assert 5 < len(users_of(some, item) - users_of(before, item)) < 40
    assert len(users_of(many, item)) == len(users_of(some, item))
    trusted = set(real.users.names.filter(standing(real.graph) > 0).to_pylist())
    assert users_of(before, item) & trusted <= users_of(many, item)


def test_a_flood_of_dislikes_is_capped_too(real, known):
    rows = [*((*row[:2], "play") for row in triples(real)), *crowd(1000, known[:1], "skip")]
    events = dict(zip(("user", "item", "event"), map(list, zip(*rows, strict=True)), strict=True))
    options = trustjax.ReadOptions(event_kinds="play=goal,skip=dislike")
    data = trustjax.load_data(interactions=events, trust=links(real), options=options)
    assert 5 < counted(trustjax.fit(POPULAR, data)).tally.disliked.sum() < 40


def test_bought_followers_are_capped_and_blocks_are_not(real, core):
    fakes = [f"fake {number}" for number in range(2000)]
    model = trustjax.fit(DEFENDED, plus(real, trust=[(fake, "fake star", 1) for fake in fakes]))
    assert 0 < counted(model).graph.nnz - real.graph.nnz <= 50
    assert counted(model.with_activity(distrust=[(fake, "fake star") for fake in fakes])).distrust.nnz == 2000


def test_made_up_items_cannot_swamp_the_data(real):
    junk = [(f"fake {number}", f"junk {number}", 1) for number in range(100_000)]
    assert len(counted(trustjax.fit(DEFENDED, plus(real, junk)))) < 2.5 * len(real)


# Groups


@pytest.mark.parametrize("config", [PLAIN, DEFENDED], ids=["default", "defended"])
def test_newcomers_outweigh_one_old_user_on_an_item_of_their_own(config, real, core):
    rows = [*crowd(180, ["flop"], 1, "one"), *crowd(120, ["flop"], 2, "two"), (core[0], "flop", 5)]
    assert trustjax.fit(config, plus(real, rows)).predict(core[1], "flop") < 2


def test_a_second_country_keeps_its_rows_and_is_served_from_them(two_countries, core):
    plain, model = (trustjax.fit(config, two_countries) for config in (POPULAR.replace(defend=False), POPULAR))
    assert len(counted(model)) > 0.999 * len(two_countries)
    far = [*sorted({user for user, *_ in triples(two_countries) if user.startswith("far")}), "far idler"]
    assert model.recommend(far)["item"].equals(plain.recommend(far)["item"])
    assert share_far(plain.recommend(core)) > 0.3
    mixed = model.recommend([*core, *far, "stranger"])
    assert mixed.slice(10 * len(core), 10 * len(far)).equals(model.recommend(far))
    assert share_far(mixed.slice(0, 10 * len(core))) == share_far(mixed.slice(len(mixed) - 10)) == 0


def test_only_an_unvouched_user_joins_a_group_by_taking_up_its_item(two_countries, core):
    model = trustjax.fit(POPULAR, two_countries)
    hit = model.recommend("far idler", 1)["item"][0].as_py()
    beside = model.with_activity([("newcomer", hit, 5), (core[0], hit, 5)])
    for each in (beside, beside.merged(), beside.forget(["u1000"], items=["i1"])):
        assert share_far(each.recommend("newcomer")) > 0.3
        assert share_far(each.recommend(core[0])) == 0
    assert len(model.recommend(core[0], items=[hit])) == 0


def test_a_groups_items_are_similar_only_to_each_other(real, known):
    data = plus(real, [*crowd(300, ["far one", "far two"]), *crowd(300, known[:1])])
    config = trustjax.Spectral(rank=16).at_start()
    plain, model = (trustjax.fit(config.replace(defend=defend), data) for defend in (False, True))
    assert share_far(plain.similar(known[0], 2000), "similar") > 0
    assert share_far(model.similar(known[0], 2000), "similar") == 0
    assert model.similar("far one", 1)["similar"].to_pylist() == ["far two"]


# New activity and files


def test_fake_accounts_that_arrive_as_new_activity_move_nothing(real, known):
    def score(defend):
        model = trustjax.fit(POPULAR.replace(defend=defend), real)
        models = model, model.with_activity(crowd(2000, known))
        return [each.recommend("stranger", items=known[0])["score"][0].as_py() for each in models]

    assert np.diff(score(False)) == 2000
    assert np.diff(score(True)) == 0


def test_a_flood_that_comes_in_waves_has_one_cap(real, known):
    model = trustjax.fit(POPULAR, real).with_activity(crowd(150, known[:1]))
    first = users_of(model, known[0])
    for wave in "abc":
        model = model.with_activity(crowd(150, known[:1], name=wave))
    assert users_of(model, known[0]) == first


def test_a_model_merges_by_the_thresholds_in_its_file(real, known, tmp_path):
    model = trustjax.fit(POPULAR, real)
    lenient = dataclasses.replace(model.fitted.defence, rules=Rules(spare=1000))
    dataclasses.replace(model, fitted=dataclasses.replace(model.fitted, defence=lenient)).save(tmp_path / "model")
    assert len(counted(trustjax.load(tmp_path / "model").with_activity(crowd(300, known)))) == len(real) + 1500


def test_a_file_of_format_2_keeps_what_it_set_aside_and_merges_by_todays_rules(tmp_path):
    """Of the 60 fans of its item `niche`, it counted 3. Never regenerate it."""
    trustjax.load(OLD_FILE).with_activity(crowd(200, ["other"])).save(tmp_path / "model")
    old, model = trustjax.load(OLD_FILE), trustjax.load(tmp_path / "model")
    assert model.hparams["defend"]
    assert len(users_of(old, "niche")) == 3
    assert users_of(model, "niche") == users_of(old, "niche")
    assert len(users_of(model, "other")) == 200
    assert "other" not in model.recommend("stranger")["item"].to_pylist()


def test_a_file_of_format_2_that_stood_down_is_defended_where_today_it_can_be(real, tiny):
    assert converter._defence(None, tiny) is None
    defence = converter._defence(None, real)
    assert len(defence.counted(real)) == len(real)
    assert defence.extended(real, attacked(real, Attack(100))).pairs.nnz == 2000
