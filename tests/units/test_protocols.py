"""What `evaluate` scores on new items, last events, kinds of event and repeats, and the variety of lists."""

import collections
import csv
import dataclasses
import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from test_evaluation import columns, fits, names, plain_scores, rows_of  # noqa: F401
from test_splits import events, log

import trustjax
from trustjax import InputError
from trustjax.evaluation import metrics

SIZES = {"users": 150, "items": 80, "ratings": 2500, "links": 900, "communities": 4}


@pytest.fixture(scope="module")
def described():
    return trustjax.synthetic_data(**SIZES, interactions=True, catalogue=True)


@pytest.fixture(scope="module")
def shop():
    return trustjax.synthetic_data(**SIZES, interactions=True, catalogue=True, kinds=True)


def listed(model, users, top=10, **options):
    return [(row["user"], row["rank"], row["item"]) for row in model.recommend(users, top, **options).to_pylist()]


def assert_scores(evaluation, label, lists, tested, view="all"):
    row, expected = rows_of(evaluation.table(), view)[label], plain_scores(lists, tested, 10)
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert row["lists"] == len({user for user, _ in tested})
    assert row["ndcg"] > 0


def test_held_out_items_are_ranked_among_themselves(described):
    split = trustjax.item_split(described)
    evaluation, tested = trustjax.evaluate([], split), names(split.test)
    lists = listed(trustjax.fit("content", split.train), None, items={item for _, item in tested})
    assert_scores(evaluation, "content", lists, tested)
    assert rows_of(evaluation.table())["popular"]["catalogue_coverage"] == 10 / 16
    assert evaluation.verdict()[0].startswith("Lists: content wins")


def test_content_stands_beside_the_splits_with_new_items_or_users(described):
    def labels(split, data=described):
        return trustjax.evaluate([], getattr(trustjax, split)(data)).models

    assert labels("item_split") == labels("user_split") == ["popular", "content"]
    assert labels("time_split") == ["popular", "trending", "content"]
    assert labels("random_split") == labels("item_split", dataclasses.replace(described, item_attributes=None))


def test_the_view_of_new_items_counts_only_them(small):
    data = trustjax.synthetic_data(**SIZES, catalogue=True)
    late = (data.events.item % 5 == 0) & (data.events.time < data.moment(0.85))
    split = trustjax.time_split(data.with_events(~late))
    evaluation, old = trustjax.evaluate("bias", split), {item for _, item in names(split.train)}
    rated = [(*pair, rating) for pair, rating in zip(names(split.test), split.test.rating, strict=True)]
    users, items, ratings = zip(*(row for row in rated if row[1] not in old), strict=True)
    errors = trustjax.fit("bias", split.train).predict(users, items) - ratings
    assert rows_of(evaluation.table(), "new items")["bias"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    liked = [row[:2] for row in rated if row[1] not in old and row[2] >= 4]
    assert_scores(evaluation, "content", listed(trustjax.fit("content", split.train), set(users)), liked, "new items")
    gaps = {(row["score"], row["view"], row["model"]): row["difference"] for row in evaluation.compare().to_pylist()}
    new = rows_of(evaluation.table(), "new items")
    assert gaps["ndcg", "new items", "content"] == pytest.approx(new["content"]["ndcg"] - new["bias"]["ndcg"])


def test_the_event_before_the_last_is_input_for_its_own_user_alone(described, fits):  # noqa: F811
    split, config = trustjax.last_split(described), trustjax.EASE(penalty=30.0)
    evaluation, model = trustjax.evaluate(config, split), trustjax.fit(config, split.train)
    assert len(split.recent) > 100  # more than `with_activity` would keep unmerged
    assert not set(names(fits[0][1])) & set(names(split.recent))
    lists = [
        row
        for user, item in names(split.recent)
        for row in listed(model.with_activity(interactions=[(user, item)] if item in model.items else None), user)
    ]
    assert_scores(evaluation, "ease", lists, names(split.test))
    without = trustjax.evaluate(config, trustjax.Split(split.train, split.test))
    assert rows_of(without.table())["ease"]["ndcg"] != rows_of(evaluation.table())["ease"]["ndcg"]


def test_a_model_that_must_merge_its_input_says_so(small):
    evaluation = trustjax.evaluate(trustjax.UserCF(trials=1), trustjax.last_split(small))
    assert any(note.endswith("other users too: user_cf.") for note in evaluation.notes())
    (fold,), (outcome,) = evaluation.folds, evaluation.outcomes["user_cf"]
    lists = zip(fold.list_names.to_pylist(), outcome.lists, strict=True)
    shown = {(user, item) for user, row in lists for item in fold.items.names.take(row[row >= 0]).to_pylist()}
    assert not shown & set(names(fold.split.recent))


@pytest.mark.parametrize("name", ["random_split", "time_split", "last_split", "item_split", "user_split"])
def test_only_goals_are_scored_and_folds_csv_lets_another_program_do_the_same(name, shop, tmp_path):
    splits = {"random_split": trustjax.k_folds, "item_split": trustjax.item_splits}
    splits = splits[name](shop, 2) if name in splits else [getattr(trustjax, name)(shop)]
    evaluation = trustjax.evaluate("content", splits)
    trustjax.write_report(evaluation, tmp_path)
    rows, theirs = list(csv.DictReader((tmp_path / "folds.csv").read_text().splitlines())), []
    for number, split in enumerate(splits, 1):
        others = [row for row in rows if row["fold"] != str(number)]
        trained = sorted((row["user"], row["item"], row["event"]) for row in others if not row.get("input"))
        assert trained == [row[:3] for row in events(split.train)]
        bought = {row[:2] for row in events(split.test) if row[2] == "buy"}
        bought -= {row[:2] for row in events(split.test) if row[2] == "skip"}
        assert evaluation.folds[number - 1].relevant.nnz == len(bought)
        # A program that lists what each user viewed, and tries to list what they bought, finds only the former.
        known = {(row["user"], row["item"]): 1 for row in others if row["event"] == "view"}
        known |= {(row["user"], row["item"]): 2 for row in others if row["event"] in ("buy", "skip")}
        theirs += [(*pair, score, number) for pair, score in known.items()]
    if name in ("random_split", "last_split"):
        outside = {"viewed": columns("user item score fold", theirs)}
        assert rows_of(trustjax.evaluate([], splits, outside=outside).table())["viewed"]["recall"] > 0.6
    assert "a goal (buy) is relevant" in repr(evaluation)


def test_outside_scores_are_ranked_among_the_held_out_items(described):
    split = trustjax.item_split(described)
    every = trustjax.fit("content", split.train).recommend(top=80).to_pylist()
    outside = {"theirs": columns("user item score", [(row["user"], row["item"], -row["rank"]) for row in every])}
    rows = rows_of(trustjax.evaluate([], split, outside=outside).table())
    assert rows["theirs"]["ndcg"] == pytest.approx(rows["content"]["ndcg"])


def test_repeats_are_targets_only_if_asked_for(command):
    rows = events(trustjax.synthetic_data(**SIZES, interactions=True, repeats=2))
    data = log([(user, item, time) for user, item, _, time in rows], "user item time")
    split = trustjax.time_split(data, repeats=True)
    evaluation, later = trustjax.evaluate("popular", split), {row[:2] for row in rows if row[3] >= split.cut}
    lists = listed(trustjax.fit("popular", data.before(split.cut), repeats=True), {user for user, _ in later})
    assert_scores(evaluation, "popular", lists, later)
    share = len(later & set(names(split.train))) / len(later)
    assert f"{share:.1%} of the relevant pairs are such repeats" in repr(evaluation)
    assert "repeats" not in repr(trustjax.evaluate("popular", trustjax.time_split(data)))
    assert "To test repeats" in repr(trustjax.evaluate("popular", data, repeats=True))
    for model, options in (("popular", {"repeats": True}), (trustjax.fit("popular", split.train), {})):
        with pytest.raises(InputError, match="made without them"):
            trustjax.evaluate(model, trustjax.time_split(data), **options)
    trustjax.write_table(trustjax.evaluation.outside.fold_table([split]).drop_columns("fold"), "plays.csv")
    found = command(
        "evaluate", "--interactions=plays.csv", "--models=popular", "--split=time", "--repeats", "--format=csv"
    )
    assert float(found.rows[0]["ndcg"]) == pytest.approx(rows_of(evaluation.table())["popular"]["ndcg"])


def test_worked_dissimilarity():
    vectors = sp.csr_array(np.array([[1, 0], [1, 0], [0.6, 0.8], [0, 0]], np.float32))
    lists = np.array([[0, 1, -1], [0, 1, 2], [0, 3, -1], [2, -1, -1]])
    np.testing.assert_allclose(metrics.dissimilarity(lists, vectors), [0, 1 - 2.2 / 3, 1, np.nan], atol=1e-6)


def test_one_fit_gives_the_curve_of_variety(described, fits, tmp_path):  # noqa: F811
    split, config = trustjax.random_split(described), trustjax.EASE(penalty=30.0)
    evaluation = trustjax.evaluate(config, split, diversity=(0, 0.7), at_most="genre=5")
    assert [config.name for config, _, _ in fits] == ["ease", "popular"]
    curve = [row for row in evaluation.diversity_table().to_pylist() if (row["view"], row["model"]) == ("all", "ease")]
    assert [row["diversity"] for row in curve] == [0, 0.7]
    assert curve[0]["dissimilarity"] < curve[1]["dissimilarity"]

    train, tested = split.train, names(split.test)
    parts = train.matrix().T.toarray(), train.item_attributes.tokens.toarray()
    table = np.hstack([part / np.linalg.norm(part, axis=1, keepdims=True).clip(1e-9) for part in parts])
    vector = dict(zip(train.items.names.to_pylist(), table / np.linalg.norm(table, axis=1)[:, None], strict=True))
    for row in curve:
        users, by_user = {user for user, _ in tested}, collections.defaultdict(list)
        lists = listed(trustjax.fit(config, train), users, diversity=row["diversity"], at_most="genre=5")
        for user, _, item in lists:
            by_user[user].append(vector[item])
        means = [np.mean([one @ other for one, other in itertools.combinations(own, 2)]) for own in by_user.values()]
        assert row["dissimilarity"] == pytest.approx(1 - np.mean(means), abs=1e-5)
        assert row["ndcg"] == pytest.approx(plain_scores(lists, tested, 10)["ndcg"])
    assert 'alt="Dissimilarity and accuracy"' in trustjax.write_report(evaluation, tmp_path).read_text()


@pytest.mark.parametrize("flag", ["--split=items", "--split=users --folds=2", "--split=last", "--diversity=0,0.5"])
def test_the_command_gives_what_python_does(flag, command):
    data = trustjax.load_dataset("synthetic_interactions")
    splits, diversity = {
        "--split=items": (trustjax.item_split(data, seed=1), 0),
        "--split=users --folds=2": (trustjax.user_splits(data, 2, seed=1), 0),
        "--split=last": (trustjax.last_split(data), 0),
        "--diversity=0,0.5": (trustjax.k_folds(data, seed=1), (0, 0.5)),
    }[flag]
    expected = trustjax.evaluate("popular", splits, diversity=diversity, seed=1).diversity_table()["ndcg"]
    flags = "--dataset=synthetic_interactions", "--models=popular", "--seed=1", "--format=csv", *flag.split()
    assert [float(row["ndcg"]) for row in command("evaluate", *flags).rows] == pytest.approx(expected.to_pylist())


@pytest.mark.parametrize(
    "call",
    [
        *("evaluate(3, split)", "evaluate(trustjax.Bias, split)", "evaluate({1: 'bias'}, split)"),
        *("evaluate('bias', 'ratings.csv')", "evaluate('bias', tuple(split))", "evaluate(split, 'bias')"),
        *(f"evaluate('bias', split, {each})" for each in ("top='10'", "top=2.5", "top=[]", "seeds=0", "seed=None")),
        *(f"evaluate('bias', split, {each})" for each in ("list_users='all'", "diversity=2", "at_most='genre=1'")),
        *(f"evaluate('bias', split, {each})" for each in ("validation='v.csv'", "outside='o.csv'", "sede=1")),
        *("evaluate('bias', split, baseline=['bias'])", "trust_check('moletrust', None)", "write_report(split, 'out')"),
        *("write_report(done, 3)", "write_report(done, 'out', baseline='x')", "write_report(done, 'out', ours='x')"),
        *("studies.run_study('statistics', 'r.csv', 'out')", "studies.run_study('statistics', split.train, 'out', 3)"),
        *("studies.Plan(models=[3])", "studies.Plan(values=['a'])", "studies.Plan(use_folds='2')"),
    ],
)
def test_a_wrong_argument_is_an_input_error(call, tiny, command):
    split = trustjax.random_split(tiny)
    done = trustjax.evaluate(trustjax.Bias(trials=1), split) if "done" in call else None
    with pytest.raises(InputError):
        eval(f"trustjax.{call}", {"trustjax": trustjax, "split": split, "done": done})
