"""The audit and the defence on public data, with simulated newcomers and fake accounts."""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import links, needs_public_data, rmse, triples

import trustjax
from trustjax.studies.spam import Attack, attacked, audited, effect, targets_of

pytestmark = needs_public_data


@pytest.fixture(scope="module")
def films():
    return trustjax.random_split(trustjax.load_dataset("filmtrust"))


@pytest.fixture(scope="module")
def lastfm():
    folder = Path(os.environ["TRUSTJAX_DATA_DIR"], "lastfm")
    if not folder.is_dir():
        pytest.skip("TRUSTJAX_DATA_DIR has no folder lastfm")
    return trustjax.load_data(interactions=folder / "user_artists.dat.gz", trust=folder / "user_friends.dat.gz")


@pytest.mark.parametrize("name", ["filmtrust", "ciao", "epinions"])
def test_the_audit_is_quiet_on_clean_ratings(name):
    data = trustjax.load_dataset(name)
    for each in (data, *(split.train for split in trustjax.k_folds(data))):
        assert len(trustjax.audit(each)) == 0


def test_the_audit_is_quiet_on_lastfm(lastfm):
    assert len(trustjax.audit(lastfm)) == 0


def test_a_second_country_keeps_its_recall(films, lastfm):
    events = [row[:2] for row in triples(lastfm)] + [(f"f{user}", f"f{item}") for user, item, _ in triples(films.train)]
    trust = links(lastfm) + [(f"f{one}", f"f{two}", weight) for one, two, weight in links(films.train)]
    data = trustjax.load_data(interactions=events, trust=trust)
    wanted = {(f"f{user}", f"f{item}") for user, item, _ in triples(films.test)}

    def hits(defend):
        model = trustjax.fit(trustjax.Spectral(rank=32, defend=defend).at_start(), data)
        table = model.recommend(sorted({user for user, _ in wanted})).to_pydict()
        return len(wanted.intersection(zip(table["user"], table["item"], strict=True)))

    assert hits(True) > 0.95 * hits(False) > 0.2 * len(wanted)


@pytest.mark.parametrize("items_each", [1, 20])
def test_a_ring_that_outnumbers_filmtrusts_core_costs_it_nothing(items_each, films):
    fakes, rng = [f"fake {number}" for number in range(268)], np.random.default_rng(0)
    items = rng.choice(films.train.items.names.to_pylist(), items_each, replace=False).tolist()
    data = trustjax.load_data(
        [*triples(films.train), *((fake, item, 4) for fake in fakes for item in items)],
        [*links(films.train), *((fake, fakes[at - back], 1) for at, fake in enumerate(fakes) for back in (1, 2, 3))],
    )
    plain, defended = (rmse(trustjax.fit(trustjax.Bias(defend=on), data), films.test) for on in (False, True))
    assert defended < 1.01 * plain
    assert set(fakes) <= set(trustjax.audit(data)["user"].to_pylist())


@pytest.mark.parametrize("name", ["ciao", "epinions"])
def test_attacks_on_well_known_items_move_little_and_are_named(name):
    data, config = trustjax.load_dataset(name), trustjax.Bias(defend=True).at_start()
    clean = trustjax.fit(config, data)
    for attack in (Attack(500), Attack(5000), Attack(500, tricked=10), Attack(500, tricked=100)):
        mixed = attacked(data, attack)
        assert abs(effect(clean, trustjax.fit(config, mixed), targets_of(data, attack)).shift) <= 0.1
        assert audited(data, mixed)["named"] >= 0.9
