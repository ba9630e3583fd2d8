"""A model that an earlier release trains and saves scores as well in this one, and is served without JAX."""

import json
import os
import subprocess
import sys

import pytest
from conftest import ROOT, links, needs_public_data, triples, write_rows

import trustjax

COMMITS = {1: "e97ae5a", 2: "bd02fde"}  # by format
SCRIPT = """
import collections, csv, json, math, os, sys, trustjax
if not os.path.exists("model"):
    trustjax.fit("trustblend", trustjax.load_data("train.csv", "trust.csv")).save("model")
model, rows = trustjax.load("model"), list(csv.reader(open("test.csv")))
users, items, ratings = zip(*rows)
rmse = math.dist(model.predict(users, items), [*map(float, ratings)]) / len(rows) ** 0.5
liked = collections.defaultdict(set)
for user, item, rating in rows:
    if float(rating) >= float(sys.argv[1]):
        liked[user].add(item)
ideal = {user: sum(1 / math.log2(place + 2) for place in range(min(len(own), 10))) for user, own in liked.items()}
hits = [row for row in model.recommend(list(liked), 10).to_pylist() if row["item"] in liked[row["user"]]]
ndcg = sum(1 / math.log2(row["rank"] + 1) / ideal[row["user"]] for row in hits) / len(liked)
print(json.dumps({"rmse": rmse, "ndcg": ndcg, "jax": "jax" in sys.modules, "file": trustjax.__file__}))
"""


@needs_public_data
@pytest.mark.parametrize("format", COMMITS)
def test_an_old_file_keeps_its_scores(format, tmp_path):
    source = subprocess.run(["git", "archive", COMMITS[format], "trustjax"], cwd=ROOT, capture_output=True, check=False)
    if source.returncode:
        pytest.skip("this copy lacks the repository's history")
    (old := tmp_path / "old").mkdir()
    subprocess.run(["tar", "-x"], input=source.stdout, cwd=old, check=True)
    train, test, _ = trustjax.random_split(trustjax.load_dataset("filmtrust"))
    write_rows(tmp_path / "train.csv", [("user", "item", "rating"), *triples(train)])
    write_rows(tmp_path / "trust.csv", [link[:2] for link in links(train)])
    write_rows(tmp_path / "test.csv", triples(test))

    def scores(code):
        command, environment = [sys.executable, "-c", SCRIPT, str(train.liked_from)], {"PYTHONPATH": str(code)}
        found = json.loads(subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment))
        assert found["file"].startswith(str(code))
        return found

    before, after = scores(old), scores(ROOT)
    assert after["rmse"] == pytest.approx(before["rmse"], abs=0.003)
    assert after["ndcg"] == pytest.approx(before["ndcg"], rel=0.03)
    assert not after["jax"]
