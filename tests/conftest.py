import collections
import contextlib
import csv
import dataclasses
import io
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp

import trustjax
from trustjax.cli.main import main

RATINGS = [("ann", "x", 5), ("ann", "y", 3), ("bob", "x", 4), ("bob", "z", 2), ("cat", "y", 1), ("cat", "z", 4)]
TRUST = [("ann", "bob"), ("bob", "cat")]
ROOT = Path(__file__).parent.parent

needs_public_data = pytest.mark.skipif(not os.environ.get("TRUSTJAX_DATA_DIR"), reason="TRUSTJAX_DATA_DIR is not set")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Commands that the tests start share a compilation cache, which is not the user's."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("compiled"))


@pytest.fixture(scope="session")
def tiny():
    return trustjax.load_data(RATINGS, TRUST)


@pytest.fixture(scope="session")
def small():
    return trustjax.synthetic_data(users=150, items=80, ratings=2500, links=900, communities=4)


@pytest.fixture(scope="session")
def planted():
    """A split in which a third of the users have no training rating, so only trust can tell their taste."""
    data = trustjax.synthetic_data(users=900, items=200, ratings=20_000, links=7000, communities=5, tail=0.5, seed=3)
    held_out = (data.user % 3 == 0) | (np.random.default_rng(0).random(len(data)) < 0.1)
    return trustjax.Split(data.select(~held_out), data.select(held_out))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def command(capsys, tmp_path):
    """Runs `trustjax ...` in this process, in an empty folder."""

    def run(*arguments):
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Finished(code, *capsys.readouterr())

    with contextlib.chdir(tmp_path):
        yield run


def triples(data):
    names = data.users.names.take(data.user).to_pylist(), data.items.names.take(data.item).to_pylist()
    return list(zip(*names, data.rating.tolist(), strict=True))


def with_ratings(data, ratings):
    """The same pairs, none of which repeats, with other ratings on whatever scale."""
    events = dataclasses.replace(data.events, rating=data.events.rating.copy())
    events.rating[~np.isnan(events.rating)] = ratings
    return dataclasses.replace(data, events=events, declared_scale=None)


def links(data):
    entries, names = data.graph.tocoo(), data.users.names.to_pylist()
    return sorted(
        (names[u], names[v], round(float(t), 6)) for u, v, t in zip(*entries.coords, entries.data, strict=True)
    )


def write_rows(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def random_graph(seed, size=25, density=0.12, weighted=True):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.2, 1, (size, size)) if weighted else np.ones((size, size))
    return sp.csr_array(np.float32(weights * (rng.random((size, size)) < density) * (1 - np.eye(size))))


def listed(model, user, top=10, **options):
    return model.recommend(user, top, **options)["item"].to_pylist()


def fit_lists(data, epochs=8, **options):
    """trustblend's ranker alone."""
    return trustjax.fit(trustjax.TrustBlend(task="lists", epochs=epochs), data, **options)


def ndcg(model, test, **options):
    """NDCG@10 of each user who liked something in `test`."""
    wanted = collections.defaultdict(set)
    for (user, item, _), liked in zip(triples(test), test.liked, strict=True):
        if liked:
            wanted[user].add(item)
    gains = dict.fromkeys(wanted, 0.0)
    for row in model.recommend(list(wanted), 10, **options).select(["user", "item", "rank"]).to_pylist():
        gains[row["user"]] += (row["item"] in wanted[row["user"]]) / np.log2(row["rank"] + 1)
    return np.array([gains[user] / (1 / np.log2(np.arange(2, 12))[: len(wanted[user])]).sum() for user in wanted])


def is_clear_gain(after, before):
    """Whether paired scores rose by over three standard errors."""
    return np.mean(after - before) > 3 * np.std(after - before) / len(after) ** 0.5


def rmse(model, test):
    users, items, ratings = zip(*triples(test), strict=True)
    return np.sqrt(np.mean((model.predict(users, items) - ratings) ** 2))
