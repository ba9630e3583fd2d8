"""Scoring fitted models, and the gate that keeps a bad one from being published."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from conftest import triples, write_rows
from test_evaluation import names, rows_of
from test_splits import log

import trustjax
from trustjax import InputError
from trustjax.evaluation.folds import describe_fold
from trustjax.evaluation.outcomes import Evaluation, Outcome


@pytest.fixture(scope="module")
def split():
    return trustjax.time_split(trustjax.synthetic_data())


def test_a_fitted_model_scores_as_its_config_does_under_any_label(split):
    config = trustjax.ItemCF(trials=1)
    rows = rows_of(trustjax.evaluate({"mine": trustjax.fit(config, split.train), "fresh": config}, split).table())
    assert rows["mine"] == rows["fresh"] | {"model": "mine", "fit_seconds": None}


def test_models_that_know_other_items_are_scored_on_the_same_pairs(split):
    rows = triples(split.train)
    models = {
        "whole": trustjax.fit("popular", trustjax.load_data(rows)),
        "part": trustjax.fit("popular", trustjax.load_data([row for row in rows if row[1] > "i2" and row[0] > "u2"])),
    }
    first, second = (rows_of(trustjax.evaluate(models, split.test, baseline=label).table()) for label in models)
    assert list(first) == ["whole", "part"]
    for label, model in models.items():
        alone = rows_of(trustjax.evaluate(model, split.test).table())["popular"]
        for score in ("rmse", "ndcg", "ratings", "lists"):
            assert first[label][score] == second[label][score] == alone[score]


def test_pairs_that_any_model_was_trained_on_are_left_out_for_all(split):
    train, test = triples(split.train), triples(split.test)
    models = {
        label: trustjax.fit("popular", trustjax.load_data(train + more))
        for label, more in (("honest", []), ("peeking", test[::2]))
    }
    for tested in (split.test, split):
        evaluation = trustjax.evaluate(models, tested)
        (fold,) = evaluation.folds
        assert triples(fold.rated) == test[1::2]
        assert f"Left out {len(test[::2]):,} further test pairs" in repr(evaluation)
        # Nor does the honest model lose a place by listing one.
        lists = zip(fold.list_names.to_pylist(), evaluation.outcomes["honest"][0].lists, strict=True)
        shown = {(user, item) for user, row in lists for item in fold.items.names.take(row).to_pylist()}
        assert not shown & {row[:2] for row in test[::2]}
    for tested in (split.train, trustjax.k_folds(split.train)):
        with pytest.raises(InputError, match="no test pair is left"):
            trustjax.evaluate(models, tested)


@pytest.mark.parametrize(
    ("repeats", "timed", "scored"),
    [(False, True, ["new", "viewed"]), (True, True, ["again", "new", "viewed"]), (True, False, ["new", "viewed"])],
)
def test_a_view_is_no_training_on_a_buy_and_a_later_repeat_is_new(repeats, timed, scored):
    past = [
        ("ann", "viewed", "view", 1),
        ("ann", "again", "buy", 2),
        ("ann", "same", "buy", 7),
        ("bob", "new", "buy", 3),
    ]
    later = [("ann", item, "buy", 7) for item in ("viewed", "again", "same", "new")] + [("bob", "same", "view", 8)]
    models = {"a": trustjax.fit("popular", log(past)), "b": trustjax.fit("popular", log(past), repeats=repeats)}
    (fold,) = trustjax.evaluate(models, log(later) if timed else log(later).without_times(), baseline="a").folds
    assert sorted(fold.items.names.take(fold.relevant.indices).to_pylist()) == scored


def test_a_model_fitted_on_a_split_with_undated_repeats_loses_none():
    rows = [("ann", "x"), ("ann", "x"), ("bob", "y")]
    split = trustjax.given_split(log(rows, "user item"), log(rows[:1], "user item"), repeats=True)
    assert names(trustjax.evaluate(trustjax.fit("popular", split.train), split).folds[0].split.test) == rows[:1]
    with pytest.raises(InputError, match="no test pair is left"):
        trustjax.evaluate(trustjax.fit("popular", log([*rows, rows[0]], "user item"), repeats=True), split)


@pytest.mark.parametrize(("factor", "fails"), [(0.9, False), (1.009, False), (1.011, True)])
def test_rmse_may_rise_by_one_percent(factor, fails, split):
    fold = describe_fold(split, 0, 0)
    noise = np.random.default_rng(0).normal(size=len(fold.rated))
    outcomes = {
        label: [Outcome(fold.rated.rating + noise * own, np.ones(len(noise), bool))]
        for label, own in (("new", factor), ("old", 1))
    }
    assert bool(Evaluation([fold], outcomes, 0, "old").shortfalls()) == fails


@pytest.mark.parametrize(("users", "emptied", "fails"), [(400, 19, False), (400, 21, True), (20, 2, False)])
def test_ndcg_may_fall_by_five_percent_or_within_the_interval(users, emptied, fails, split):
    fold = describe_fold(split, users, 0, ratings=False)
    perfect = fold.relevant.indices[fold.relevant.indptr[:-1], None]
    worse = np.where(np.arange(users)[:, None] < emptied, -1, perfect)
    evaluation = Evaluation([fold], {"new": [Outcome(lists=worse)], "old": [Outcome(lists=perfect)]}, 1, "old")
    assert bool(evaluation.shortfalls()) == fails
    assert not dataclasses.replace(evaluation, added=["new"]).shortfalls()


def test_lists_are_not_judged_if_both_models_learned_only_ratings(split):
    models = {name: trustjax.fit(name, split.train) for name in ("bias", "popular")}  # which predict the same ratings
    evaluation = trustjax.evaluate(models, split.test, baseline="popular")
    assert evaluation.raters == ["bias"]
    assert [sentence.split()[0] for sentence in evaluation.shortfalls() if "NDCG" in sentence] == ["bias"]
    assert not dataclasses.replace(evaluation, raters=["bias", "popular"]).shortfalls()


def test_the_gate_stops_a_twentieth_of_the_export_and_passes_another_seed(command, split):
    rows = [("user", "item"), *names(split.train)]
    write_rows("whole.csv", rows)
    write_rows("cut.csv", rows[: len(rows) // 20])
    write_rows("newest.csv", [("user", "item"), *names(split.test)])
    for output, source, seed in (("yesterday", "whole", 0), ("reseeded", "whole", 1), ("cut", "cut", 0)):
        flags = "--model=ials", "--hparams=rank=8,trials=1", f"--seed={seed}", f"--output={output}"
        assert command("train", f"--interactions={source}.csv", *flags).code == 0

    def flags(tonight, test="newest.csv"):
        files = f"--model_files=tonight={tonight},yesterday=yesterday"
        return "evaluate", files, f"--test={test}", "--baseline=yesterday", "--fail_if_worse"

    stopped = command(*flags("cut"))
    assert stopped.code == 3
    assert "Failed: tonight is" in stopped.err
    assert command(*flags("cut")[:-1]).code == 0
    refused = command(*flags("cut", "whole.csv"))
    assert (refused.code, refused.err.count("\n")) == (1, 1)
    assert "would replace the input" in command(*flags("cut"), "--output=yesterday").err
    script = "import sys; from trustjax.cli.main import main; main(sys.argv[1:]); assert 'jax' not in sys.modules"
    passed = subprocess.run([sys.executable, "-c", script, *flags("reseeded")], capture_output=True, text=True)
    assert passed.returncode == 0, passed.stderr
    assert "Passed" in passed.stdout
    beside = command(*flags("reseeded"), "--interactions=whole.csv", "--format=csv")
    assert {row["model"] for row in beside.rows} == {"tonight", "yesterday", "popular"}
