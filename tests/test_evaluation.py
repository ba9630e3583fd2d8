"""Metrics, intervals, the trust check and the report."""

import csv

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import triples

import trustjax
from trustjax.evaluation import metrics, report
from trustjax.evaluation.significance import holm, paired_differences


def test_worked_rating_scores():
    scores = metrics.rating_scores(np.array([1, -1, 1, 3.0]), np.array([True, True, True, False]), 4)
    assert scores == pytest.approx({"rmse": 3**0.5, "mae": 1.5, "coverage": 0.75, "f_measure": 0.75})


def test_worked_list_scores():
    relevant = sp.csr_array(np.array([[0, 1, 1, 0], [1, 0, 0, 0]], bool))
    scores = metrics.list_scores(np.array([[0, 1, 2], [-1, -1, -1]]), relevant, np.array([4, 1]), 3)
    gain = 1 / np.log2(3) + 1 / 2
    for name, expected in {"ndcg": gain / (1 + gain), "precision": 2 / 3, "recall": 0.5}.items():
        np.testing.assert_allclose(scores[name], [expected, 0])


def test_worked_distribution_scores():
    scores = metrics.distribution_scores(np.array([1.0, 2]), np.tile([0.25, 0.75], (4, 1)), np.array([1, 1, 2, 2]))
    assert scores == pytest.approx({"log_loss": -np.log(0.25 * 0.75) / 2, "calibration_gap": 0.25})


def test_worked_holm_correction():
    adjusted, divisors = holm(np.array([0.04, 0.001, 0.03]))
    np.testing.assert_allclose(adjusted, [0.06, 0.003, 0.06])
    assert list(divisors) == [2, 3, 2]


def test_intervals_count_users_and_not_ratings():
    gaps = np.random.default_rng(0).normal(0.1, 1, 400)
    (found,) = paired_differences(
        np.repeat(np.arange(400), 25), np.repeat(gaps, 25)[None], np.zeros(10_000), root=False
    )
    assert found.difference == pytest.approx(gaps.mean())
    assert found.high - found.difference == pytest.approx(1.96 * gaps.std() / 20, rel=0.1)


def test_every_test_rating_is_scored_and_bias_is_there(tiny):
    test = trustjax.load_test([("ann", "z", 4), ("new", "x", 5), ("bob", "new", 5), ("new", "new", 1)])
    evaluation = trustjax.evaluate("moletrust", trustjax.given_split(tiny, test))
    rows = {row["model"]: row for row in evaluation.table().to_pylist() if row["view"] == "all"}
    assert [(row["ratings"], row["coverage"]) for row in (rows["bias"], rows["moletrust"])] == [(4, 1), (4, 0.25)]
    errors = trustjax.fit("bias", tiny).predict(*list(zip(*triples(test), strict=True))[:2]) - test.rating
    assert rows["bias"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert rows["bias"]["recall"] == pytest.approx(2 / 3)  # bob's relevant item is unknown, and still counts
    assert "the user in 50.0% of them, the item in 50.0%" in repr(evaluation)


def test_the_trust_check_tells_a_real_graph_from_a_meaningless_one(planted):
    def verdicts(split):
        rows = trustjax.trust_check(trustjax.TrustBlend(folds=3), split, top=0).differences.to_pylist()
        return [row["verdict"] for row in rows]

    assert verdicts(planted) == ["trust helps"] * 4
    assert "trust helps" not in verdicts(trustjax.random_split(trustjax.synthetic_data(trust_signal=0)))


def test_the_report_and_outside_predictions(small, tmp_path):
    folds, label = trustjax.k_folds(small, 2), "=<script>$x_1$&"
    oracle = [(user, item, rating + 0.5) for user, item, rating in triples(small)[:2000]]
    models = {"mf": trustjax.BiasedMF(trials=1), "blend": trustjax.TrustBlend(folds=2, sweeps=3, epochs=0)}
    evaluation = trustjax.evaluate(models, folds, outside={label: oracle}, seeds=2)
    page = trustjax.write_report(evaluation, tmp_path / "out", baseline="mf").read_text()

    def read(name):
        return list(csv.DictReader((tmp_path / "out" / name).read_text().splitlines()))

    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(report.FILES)
    assert page.count("data:image/png") == 7
    assert "<script" not in page
    assert "http" not in page.replace("base64,", "\n#").split("\n#")[0]
    (row,) = [row for row in read("table.csv") if (row["model"], row["view"]) == ("'" + label, "all")]
    assert float(row["coverage"]) == pytest.approx(0.8)
    assert r"\$x\_1\$\&" in (tmp_path / "out/table.tex").read_text()
    assert [
        (row["user"], row["item"], float(row["rating"])) for row in read("folds.csv") if row["fold"] == "2"
    ] == triples(folds[1].test)
    assert len(read("predictions.csv")) == 4 * 2 * len(small)
    assert {row["baseline"] for row in read("differences.csv")} == {"mf"}
