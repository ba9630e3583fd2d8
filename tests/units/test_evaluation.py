"""Metrics, intervals, the trust check and the report."""

import collections
import csv
import dataclasses
import re

import numpy as np
import pytest
from conftest import links, triples, write_rows

import trustjax
from trustjax.data.events import Links
from trustjax.data.splits import time_splits
from trustjax.evaluation import metrics, protocol, report
from trustjax.evaluation.significance import holm, paired_differences
from trustjax.graph.rewiring import rewired_links


def names(data):
    return [(user, item) for user, item, _ in triples(data)]


def rows_of(table, view="all"):
    return {row["model"]: row for row in table.to_pylist() if row["view"] == view}


def columns(names, rows):
    return dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))


@pytest.fixture(scope="module")
def clicks(small):
    return trustjax.load_data(interactions=names(small), trust=[link[:2] for link in links(small)])


@pytest.fixture(scope="module")
def held_out(clicks):
    """A test file that also has a new user and a new item."""
    split = trustjax.random_split(clicks)
    tested = [*names(split.test), ("newcomer", names(clicks)[0][1]), (names(clicks)[0][0], "novelty")]
    return trustjax.given_split(split.train, trustjax.load_data(interactions=tested))


@pytest.fixture(scope="module")
def dated(small):
    """Ratings and links at random times. Every tenth user comes only at the end."""
    rng = np.random.default_rng(0)
    times = np.where(small.user % 10 == 0, rng.uniform(95, 100, len(small)), rng.uniform(0, 100, len(small)))
    ratings = columns("user item rating", triples(small)) | {"time": times}
    trust = columns("truster trustee weight", links(small)) | {"time": rng.uniform(0, 100, small.graph.nnz)}
    return trustjax.load_data(ratings, trust)


@pytest.fixture
def fits(monkeypatch):
    """The config, data and options of each fit that an evaluation makes."""
    calls = []

    def fit(config, data, **options):
        calls.append((config, data, options))
        return trustjax.fit(config, data, **options)

    monkeypatch.setattr(protocol, "fit", fit)
    return calls


def plain_scores(listed, tested, top):
    """Means over every test user of NDCG, recall, precision and hit rate, from rows of user, rank and item."""
    scores = []
    for user in {user for user, _ in tested}:
        relevant = {item for who, item in tested if who == user}
        ranks = [rank for who, rank, item in listed if who == user and rank <= top and item in relevant]
        ideal = sum(1 / np.log2(rank + 2) for rank in range(min(top, len(relevant))))
        gain = sum(1 / np.log2(rank + 1) for rank in ranks)
        scores.append([gain / ideal, len(ranks) / len(relevant), len(ranks) / top, bool(ranks)])
    return dict(zip(("ndcg", "recall", "precision", "hit_rate"), np.mean(scores, axis=0), strict=True))


def recommended(model, split, top):
    table = trustjax.fit(model, split.train).recommend(split.test.users.names.take(split.test.user), top)
    return [(row["user"], row["rank"], row["item"]) for row in table.to_pylist()]


def test_worked_rating_scores():
    scores = metrics.rating_scores(np.array([1, -1, 1, 3.0]), np.array([True, True, True, False]), 4)
    assert scores == pytest.approx({"rmse": 3**0.5, "mae": 1.5, "coverage": 0.75, "f_measure": 0.75})


def test_worked_popularity_bias_and_catalogue_coverage():
    lists, counts = np.array([[0, 1], [1, -1], [-1, -1]]), np.array([6, 2, 2, 0])
    np.testing.assert_allclose(metrics.popularity_bias(lists, counts), [4 / 4.4, 2 / 4.4, np.nan])
    assert metrics.catalogue_coverage(lists, counts > 0) == pytest.approx(2 / 3)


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


def test_intervals_of_rmse_agree_with_a_bootstrap_of_users():
    rng = np.random.default_rng(0)
    squares = (rng.normal(size=(2, 300, 1)) + rng.normal(size=(2, 300, 4))) ** 2
    (found,) = paired_differences(np.repeat(np.arange(300), 4), squares[:1].reshape(1, -1), squares[1].ravel())
    draws = [np.subtract(*np.sqrt(squares[:, rng.integers(300, size=300)].mean(axis=(1, 2)))) for _ in range(2000)]
    assert found.high - found.difference == pytest.approx(1.96 * np.std(draws), rel=0.08)


def test_a_few_users_prove_nothing():
    (found,) = paired_differences(np.arange(3), np.ones((1, 3)), np.zeros(3), root=False)
    assert found.difference == 1
    assert np.isnan(found.p_value)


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
    real, meaningless = (
        trustjax.trust_check(trustjax.TrustBlend(folds=3, epochs=0), split, task="ratings", top=0)
        for split in (planted, trustjax.random_split(trustjax.synthetic_data(trust_signal=0)))
    )
    assert real.differences["verdict"].to_pylist() == ["trust helps"] * 4
    assert real.evaluation.verdict()[1].startswith("Trust helps trustblend's ratings: RMSE -0.")
    assert "trust helps" not in repr(meaningless).lower()


def test_the_trust_check_on_interactions(planted, tmp_path):
    train = trustjax.load_data(interactions=names(planted.train), trust=links(planted.train))
    split = trustjax.given_split(train, trustjax.load_test(interactions=names(planted.test)))
    check = trustjax.trust_check(trustjax.Spectral(rank=16).at_start(), split)
    assert check.differences["verdict"].to_pylist() == ["trust helps"] * 4
    page = trustjax.write_report(check.evaluation, tmp_path).read_text()
    assert page.index("Lists: spectral wins") < page.index("Trust helps spectral") < page.index("<table")
    assert "NDCG@10 against the real graph" in page


def test_the_report_and_outside_predictions(small, tmp_path):
    folds, label = trustjax.k_folds(small, 2), "=<script>$x_1$&"
    oracle = [(user, item, rating + 0.5) for user, item, rating in triples(small)[:2000]]
    models = {"mf": trustjax.BiasedMF(trials=1), "blend": trustjax.TrustBlend(folds=2, sweeps=3, epochs=0)}
    evaluation = trustjax.evaluate(models, folds, outside={label: oracle}, seeds=2)
    page = trustjax.write_report(evaluation, tmp_path / "out", baseline="mf").read_text()

    def read(name):
        return list(csv.DictReader((tmp_path / "out" / name).read_text().splitlines()))

    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(report.FILES)
    titles = re.findall(r'<img alt="([^"]+)" src="data:image/png', page)
    for words in ("RMSE against", "RMSE by", "Calibration of blend", "NDCG@10 by", "Hit rate", "Catalogue", "Learning"):
        assert any(title.startswith(words) for title in titles)
    assert page.index(evaluation.verdict()[0][:8]) < page.index("<table")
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


# Lists


def test_lists_of_several_lengths_agree_with_a_plain_count(held_out):
    evaluation = trustjax.evaluate("popular", held_out, top=(5, 20), list_users=None)
    row, listed = rows_of(evaluation.table())["popular"], recommended("popular", held_out, 20)
    for top in (5, 20):
        expected = plain_scores(listed, names(held_out.test), top)
        assert {name: row[f"{name}@{top}"] for name in expected} == pytest.approx(expected)
        shown = {item for _, rank, item in listed if rank <= top}
        assert row[f"catalogue_coverage@{top}"] == len(shown) / len({item for _, item in names(held_out.train)})
    assert row["popularity_bias@5"] > row["popularity_bias@20"]
    assert "rmse" not in row
    assert max(map(len, repr(evaluation).splitlines())) <= 100


def test_groups_part_the_users(held_out):
    evaluation = trustjax.evaluate("popular", held_out)
    counts = collections.Counter(user for user, _ in names(held_out.train))
    tested = [(user, item) for user, item in names(held_out.test) if 5 <= counts[user] < 10]
    expected = plain_scores(recommended("popular", held_out, 10), tested, 10)
    assert rows_of(evaluation.table("activity"), "5 to 9")["popular"]["ndcg"] == pytest.approx(expected["ndcg"])
    for by in ("activity", "links"):
        assert sum(evaluation.table(by)["lists"].to_pylist()) == len({user for user, _ in names(held_out.test)})
    trusters = {user for user, _, _ in links(held_out.train)}
    alone = {user for user, _ in names(held_out.test)} - trusters
    assert rows_of(evaluation.table("links"), "0")["popular"]["lists"] == len(alone)


def test_the_baseline_suits_what_is_scored(small, clicks):
    def labels(model, data, **options):
        evaluation = trustjax.evaluate(model, trustjax.random_split(data), **options)
        return list(evaluation.outcomes), evaluation.baseline, "rmse" in evaluation.table().column_names

    assert labels("moletrust", small) == (["moletrust", "bias"], "bias", True)
    assert labels("trending", small) == labels("trending", clicks) == (["trending", "popular"], "popular", False)
    assert labels(["moletrust", "trending"], small, task="lists") == (
        ["moletrust", "trending", "popular"],
        "popular",
        False,
    )


def test_rating_and_list_models_stand_side_by_side_on_both_kinds_of_data(small):
    data = trustjax.load_data(triples(small)[::2], interactions=names(small)[1::2])
    evaluation = trustjax.evaluate(["user_cf", "trending"], trustjax.k_folds(data, 2))
    rows = rows_of(evaluation.table())
    assert [rows[model]["ratings"] for model in ("user_cf", "trending", "bias")] == [
        len(small) / 2,
        None,
        len(small) / 2,
    ]
    assert rows["trending"]["ndcg"] > rows["bias"]["ndcg"]
    compared = {(row["score"], row["model"]) for row in evaluation.compare().to_pylist()}
    assert {("rmse", "user_cf"), ("recall", "trending"), ("hit_rate", "user_cf")} <= compared
    assert ("rmse", "trending") not in compared
    assert evaluation.verdict()[1].startswith("Lists: trending wins")


def test_anchors_reach_every_fit_that_has_a_graph(small, fits):
    trustjax.trust_check("moletrust", trustjax.random_split(small), top=0, anchors=["u1"])
    assert [options.get("anchors") for config, _, options in fits if config.name == "moletrust"] == [
        ["u1"],
        ["u1"],
        None,
    ]


def test_no_model_is_tuned_on_what_is_tested(clicks, fits):
    splits, validation = trustjax.k_folds(clicks, 2), trustjax.random_split(clicks, seed=1).test
    trustjax.evaluate("popular", splits, validation=validation)
    for split, (_, _, options) in zip(splits, fits, strict=True):
        assert set(names(options["validation"])) == set(names(validation)) - set(names(split.test))
    with pytest.raises(trustjax.InputError, match="also tested"):
        trustjax.evaluate("popular", splits[0], validation=splits[0].test)


# Folds with little in them


@pytest.mark.parametrize(
    ("ratings", "interactions", "folds"),
    [
        pytest.param([("a", "x", 5), ("a", "y", 1), ("b", "x", 2), ("b", "z", 1)], None, 4, id="one relevant"),
        pytest.param([("a", item, 1 + item % 5) for item in range(6)], None, 2, id="one user"),
        pytest.param([("a", "x", 5), ("b", "y", 1), ("c", "y", 2)], [("a", "z"), ("b", "x")], 5, id="no ratings"),
        pytest.param(None, [("a", "x"), ("b", "x"), ("c", "x")], 3, id="one item"),
    ],
)
def test_folds_with_nothing_to_score_are_left_out(ratings, interactions, folds, tmp_path):
    data = trustjax.load_data(ratings, interactions=interactions)
    model = "user_cf" if ratings else "popular"
    evaluation = trustjax.evaluate(model, trustjax.k_folds(data, folds))
    row = rows_of(evaluation.table())[model]
    assert row.get("ratings", 0) == len(ratings or ())
    assert 0 <= row["ndcg"] <= 1
    assert "wins" not in repr(evaluation)
    page = re.sub(r'base64,[^"]*', "", trustjax.write_report(evaluation, tmp_path).read_text())
    assert not re.search(r"\bnan\b", repr(evaluation) + page)


def test_a_test_without_a_relevant_item(tiny, tmp_path):
    split = trustjax.given_split(tiny, trustjax.load_test([("ann", "z", 1)]))
    evaluation = trustjax.evaluate("moletrust", split)
    assert "ndcg" not in evaluation.table().column_names
    assert "No list is scored" in trustjax.write_report(evaluation, tmp_path).read_text()
    with pytest.raises(trustjax.InputError, match="nothing to score"):
        trustjax.evaluate("trending", split)


# Time


def test_rolling_cut_offs(dated, fits, tmp_path):
    splits = time_splits(dated, 3)
    evaluation = trustjax.evaluate("popular", splits, task="lists", ignore_time=True)
    assert {(config.name, options["ignore_time"]) for config, _, options in fits} == {
        ("popular", True),
        ("trending", False),
    }
    newcomers = [
        {user for user, _, rating in triples(split.test) if rating >= 4} - {user for user, _ in names(split.train)}
        for split in splits
    ]
    assert rows_of(evaluation.table(), "new users")["trending"]["lists"] == sum(map(len, newcomers)) > 0
    last = trustjax.evaluate("popular", splits[-1], task="lists", ignore_time=True).table()["ndcg"]
    assert evaluation.of_fold(2).table()["ndcg"] == last
    assert "Links are cut at the same time." in evaluation.notes()
    assert "NDCG@10 over time" in trustjax.write_report(evaluation, tmp_path).read_text()


def test_the_result_says_when_links_could_not_be_cut(dated):
    split = trustjax.time_split(dated.with_trust(dated.graph))
    assert "could not be cut" in repr(trustjax.evaluate("bias", split, top=0))
    assert "could not be cut" in trustjax.trust_check("moletrust", split, top=0).evaluation.verdict()[-1]
    assert "cut" not in repr(trustjax.evaluate("bias", trustjax.random_split(dated), top=0))


def test_no_later_link_reaches_a_control(dated, fits):
    split = trustjax.time_split(dated)
    trustjax.trust_check("moletrust", split, top=0)
    real, rewired, empty = (data for config, data, _ in fits if config.name == "moletrust")
    np.testing.assert_array_equal(np.sort(rewired.links.time), np.sort(real.links.time))
    assert rewired.links.time.max() < split.cut
    assert rewired.graph.multiply(real.graph).nnz < real.graph.nnz / 2
    assert not empty.graph.nnz
    halfway = np.sort(real.links.time)[(real.graph.nnz + 1) // 2]
    for axis in (0, 1):
        degrees = [data.before(halfway).graph.astype(bool).sum(axis=axis) for data in (real, rewired)]
        np.testing.assert_array_equal(*degrees)


def test_rewiring_keeps_friendships_mutual_and_distrust_negative(small):
    entries = small.graph.tocoo()
    data = dataclasses.replace(
        small, links=Links.of(*entries.coords, np.where(entries.row % 4, 1, -1), undirected=True)
    )
    rewired = dataclasses.replace(data, links=rewired_links(data))
    for real, control in ((data.graph, rewired.graph), (data.distrust, rewired.distrust)):
        assert not (control != control.T).nnz
        np.testing.assert_array_equal(control.sum(axis=0), real.sum(axis=0))
    assert rewired.graph.multiply(data.graph).nnz < data.graph.nnz / 2


# Other programs


def test_outside_lists_score_as_a_plain_count_does(held_out):
    listed, tested = recommended("popular", held_out, 10), names(held_out.test)
    partial = [(user, 2 * rank, item) for user, rank, item in listed[:500]] + [(tested[0][0], 1, "novelty")]
    seen = [(user, item, 99) for user, item in names(held_out.train)]
    outside = {
        "partial": columns("user rank item", partial),
        "from zero": columns("user rank item", [(user, rank - 1, item) for user, rank, item in listed]),
        "scores": columns("user item score", [*seen, *((user, item, -rank) for user, rank, item in listed)]),
    }
    rows = rows_of(trustjax.evaluate([], held_out, outside=outside).table())
    expected = plain_scores(partial, tested, 10)
    assert {name: rows["partial"][name] for name in expected} == pytest.approx(expected)
    assert rows["from zero"]["ndcg"] == rows["scores"]["ndcg"] == rows["popular"]["ndcg"]


def test_outside_lists_are_never_taken_for_ratings(small):
    splits = trustjax.k_folds(small, 2)
    listed = [(*row, fold + 1) for fold, split in enumerate(splits) for row in recommended("bias", split, 10)]
    rows = rows_of(
        trustjax.evaluate("bias", splits, outside={"theirs": columns("user rank item fold", listed)}).table()
    )
    assert (rows["theirs"]["rmse"], rows["theirs"]["ndcg"]) == (None, rows["bias"]["ndcg"])

    first = [row[:3] for row in listed if row[3] == 1]
    for source, used, complaint in (
        (columns("user rank item", first), splits, "needs a column named fold"),
        ([(user, rank, int(item[1:])) for user, rank, item in first], splits[0], "name its columns"),
        ([(user, item, 438) for user, item in names(splits[0].test)], splits[0], "far from ratings"),
        (columns("user item score", triples(splits[0].test)), splits[0], "only test pairs"),
        (columns("user rank item", [(user, 1, item) for user, _, item in first]), splits[0], "same rank"),
    ):
        with pytest.raises(trustjax.InputError, match=complaint):
            trustjax.evaluate("bias", used, outside={"theirs": source})


def test_outside_files_find_ids_that_look_like_formulas(tmp_path):
    train = trustjax.load_data(interactions=[("=a", "x"), ("'=b", "x"), ("c", "@y")])
    split = trustjax.given_split(train, trustjax.load_test(interactions=[("=a", "@y"), ("'=b", "@y")]))
    trustjax.write_table(trustjax.fit("popular", train).recommend(), tmp_path / "ours.csv")
    write_rows(tmp_path / "plain.csv", [("user", "rank", "item"), ("=a", 1, "@y"), ("'=b", 1, "@y")])
    outside = {name: tmp_path / f"{name}.csv" for name in ("ours", "plain")}
    rows = rows_of(trustjax.evaluate([], split, outside=outside).table())
    assert rows["ours"]["recall"] == rows["plain"]["recall"] == 1


def test_the_verdict_and_the_latex_name_the_winner(held_out, tmp_path):
    oracle = columns("user item score", [(user, item, 1) for user, item in names(held_out.test)])
    twin = columns("user rank item", recommended("popular", held_out, 10))
    evaluation = trustjax.evaluate("popular", held_out, outside={"oracle": oracle, "twin": twin})
    popular = rows_of(evaluation.table())["popular"]["ndcg"]
    assert evaluation.verdict()[0].startswith(f"Lists: oracle wins by {1 / popular - 1:.1%}, with NDCG@10 1.0000")
    assert "no clear winner" in trustjax.evaluate("popular", held_out, outside={"twin": twin}).verdict()[0]
    trustjax.write_report(evaluation, tmp_path)
    latex = (tmp_path / "summary.tex").read_text()
    assert "Model & Recall@10 & NDCG@10" in latex
    assert [line.split()[0] for line in latex.splitlines() if "textbf" in line] == ["oracle"]
    assert (tmp_path / "folds.csv").stat().st_mode & 0o077 == 0
