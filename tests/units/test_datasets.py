"""Named data sets, synthetic data and splits."""

import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest
from conftest import needs_public_data, triples

import trustjax
from trustjax.data import public


@needs_public_data
@pytest.mark.parametrize(
    ("name", "ratings", "users", "links"),
    [("filmtrust", 35_494, 1642, 1853), ("epinions", 664_824, 49_289, 487_002), ("ciao", 282_619, 7375, 111_781)],
)
def test_public_sets_have_their_published_sizes(name, ratings, users, links):
    data = trustjax.load_dataset(name)
    assert (len(data), len(data.users), data.graph.nnz) == (ratings, users, links)


def test_downloads_are_checked_and_cached(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "filmtrust.zip", "w") as archive:
        archive.writestr("ratings.txt", "1 1 2\n2 1 3.5\n")
        archive.writestr("trust.txt", "1 2 1\n2 1 1\n")
    digest = hashlib.sha256((tmp_path / "filmtrust.zip").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.delenv("TRUSTJAX_DATA_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(public.FILES, "filmtrust/filmtrust.zip", (address, "0" * 64))
        with pytest.raises(trustjax.InputError, match="checksum differs"):
            trustjax.load_dataset("filmtrust")
        monkeypatch.setitem(public.FILES, "filmtrust/filmtrust.zip", (address, digest))
        downloaded = triples(trustjax.load_dataset("filmtrust"))
        server.shutdown()
    assert downloaded == triples(trustjax.load_dataset("filmtrust")) == [("1", "1", 2), ("2", "1", 3.5)]


def test_the_data_folder_is_checked_and_never_written(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUSTJAX_DATA_DIR", str(tmp_path))
    with pytest.raises(trustjax.InputError, match="does not exist"):
        trustjax.load_dataset("ciao")
    assert not list(tmp_path.iterdir())
    (tmp_path / "ciao").mkdir()
    (tmp_path / "ciao/ciao.zip").write_text("other")
    with pytest.raises(trustjax.InputError, match="checksum"):
        trustjax.load_dataset("ciao")


def test_synthetic_data_is_seeded_labelled_and_heavy_tailed():
    data = trustjax.load_dataset()
    assert "synthetic" in repr(data)
    assert len(data) == 12_000
    assert data.fingerprint == trustjax.synthetic_data().fingerprint != trustjax.synthetic_data(seed=1).fingerprint
    assert data.item_counts.max() > 8 * np.median(data.item_counts)


@pytest.mark.parametrize(("signal", "low", "high"), [(0, 0.08, 0.17), (0.85, 0.8, 0.9), (1, 1, 1)])
def test_the_dial_sets_how_many_links_stay_in_a_community(signal, low, high):
    data = trustjax.synthetic_data(trust_signal=signal)
    community = np.array([int(name[1:]) % 8 for name in data.users.names.to_pylist()])
    truster, trustee = data.graph.nonzero()
    assert low <= np.mean(community[truster] == community[trustee]) <= high


def test_folds_test_each_rating_once_whatever_the_row_order(small):
    rows = triples(small)
    folds = trustjax.k_folds(trustjax.load_data(rows), 4)
    assert sorted(row for fold in folds for row in triples(fold.test)) == rows
    assert all(not set(triples(fold.train)) & set(triples(fold.test)) for fold in folds)
    assert triples(trustjax.k_folds(trustjax.load_data(rows[::-1]), 4)[2].test) == triples(folds[2].test)


def test_a_time_split_tests_on_the_future(small, tiny):
    split = trustjax.time_split(small)
    assert split.train.time.max() < split.test.time.min()
    assert len(split.test) == pytest.approx(len(small) / 5, abs=2)
    with pytest.raises(trustjax.InputError, match="time column"):
        trustjax.time_split(tiny)


def test_a_tested_pair_leaves_training(tiny):
    split = trustjax.given_split(tiny, trustjax.load_test([("ann", "x", 1), ("new", "x", 1)]))
    assert triples(split.train) == triples(tiny)[1:]


def test_synthetic_interactions_are_the_same_pairs_with_counts():
    rated, logged = trustjax.load_dataset(), trustjax.load_dataset("synthetic_interactions")
    assert not logged.has_ratings
    assert (logged.seen != rated.seen).nnz == (logged.graph != rated.graph).nnz == 0
    assert logged.count.min() == 1
    assert logged.count[rated.rating == 5].mean() > 2 * logged.count[rated.rating == 1].mean()


def test_synthetic_items_can_rise_and_fade():
    def spread_of_times(data):
        return np.median([data.time[data.item == item].std() for item in np.flatnonzero(data.item_counts > 20)])

    assert spread_of_times(trustjax.synthetic_data(trends=1)) < spread_of_times(trustjax.synthetic_data()) / 3


def test_synthetic_ratings_can_drift():
    still, moving = trustjax.synthetic_data(), trustjax.synthetic_data(drift=1, dated_links=True)
    change, from_middle = np.abs(moving.rating - still.rating), np.abs(still.time - 1.65e9)
    assert change[from_middle > 4e7].mean() > 4 * change[from_middle < 1e7].mean() > 0
    assert still.links.time is None
    assert 0.4 < moving.before(1.65e9).graph.nnz / still.graph.nnz < 0.6


def test_synthetic_enemies_rate_unlike_friends():
    data = trustjax.synthetic_data(users=200, items=60, ratings=5000, tail=0.3, links=1000, enemies=700)
    item_means = np.bincount(data.item, data.rating) / data.item_counts
    residuals = data.matrix(data.rating - data.user_means[data.user] - item_means[data.item] + data.rating.mean())
    agreement = (residuals @ residuals.T).toarray()
    assert data.distrust.nnz == 700
    assert agreement[data.distrust.nonzero()].mean() < 0 < agreement[data.graph.nonzero()].mean()
