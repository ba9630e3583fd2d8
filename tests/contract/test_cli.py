"""The `trustjax` command."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from conftest import RATINGS, TRUST, links, write_rows

import trustjax
from trustjax.registry import MODELS

DATA = "--ratings=ratings.csv", "--trust=trust.csv"
QUICK = "rank=2,trials=1,steps=5"


@pytest.fixture
def run(command):
    write_rows("ratings.csv", [("User ID", "movie", "stars"), *RATINGS, ("=dan", "x", 4), ("ann", "x", 5)])
    write_rows("trust.csv", TRUST)
    write_rows("pairs.csv", [("cat", "x"), ("new", "x"), ("ann", "z"), ("cat", "x")])
    assert command("train", *DATA, "--model=bias", "--output=bias.model").code == 0
    return command


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_train_summarises_and_predict_keeps_the_order(run):
    summary = run("train", *DATA, "--model=sotpsvd", "--hparams=rank=2,hops=3,trials=2", "--output=m").out
    for words in ("user = 'User ID'", "left out 1 repeated", "4 (3)", "rank=2", "hops=3", "validation: rmse"):
        assert words in summary
    rows = run("predict", "--model_file=m", "--pairs=pairs.csv").rows
    assert list(rows[0])[:3] == ["user", "item", "prediction"]
    assert [(row["user"], row["fallback"]) for row in rows] == [
        ("cat", "false"),
        ("new", "true"),
        ("ann", "false"),
        ("cat", "false"),
    ]
    assert float(rows[2]["prediction"]) == trustjax.load("m").predict("ann", "z")[0]
    assert python("-m", "trustjax", "recommend", "--model_file=m") == run("recommend", "--model_file=m").out
    assert "validation: none" in run("train", *DATA, "--hparams_from=m", "--output=again").out
    assert trustjax.load("again").recommend().equals(trustjax.load("m").recommend())


def test_recommend_takes_back_every_id_it_prints(run):
    rows = run("recommend", "--model_file=bias.model").rows
    assert list(rows[0])[:4] == ["user", "rank", "item", "score"]
    assert [row["user"] for row in rows] == ["'=dan", "'=dan", "ann", "bob", "cat"]
    Path("users.txt").write_text("'=dan\n")
    Path("items.txt").write_text("z\nabsent\n")
    Path("none.csv").write_text("user,item\n")
    for who in ("--user='=dan", "--user==dan", "--users=users.txt"):
        assert run("recommend", "--model_file=bias.model", who, "--exclude=none.csv").rows == rows[:2]
    chosen = run("recommend", "--model_file=bias.model", "--items=items.txt", "--exclude=pairs.csv").rows
    assert [(row["user"], row["rank"], row["item"]) for row in chosen] == [("'=dan", "1", "z")]


@pytest.mark.parametrize("output", ["lists.csv", "lists.parquet"])
def test_long_results_are_written_in_parts(run, monkeypatch, output):
    run("recommend", "--model_file=bias.model", f"--output=whole-{output}")
    asked, recommend = [], trustjax.Model.recommend
    monkeypatch.setattr("trustjax.cli.serving._ROWS_AT_ONCE", 1)
    monkeypatch.setattr(
        trustjax.Model, "recommend", lambda *call, **more: asked.append(call) or recommend(*call, **more)
    )
    run("recommend", "--model_file=bias.model", f"--output={output}")
    read = pyarrow.parquet.read_table if output.endswith("parquet") else lambda name: Path(name).read_text()
    assert read(output) == read(f"whole-{output}")
    assert [len(users) for _, users, _ in asked] == [1, 1, 1, 1]


def test_formats(run):
    flags = "recommend", "--model_file=bias.model", "--top=1"
    assert json.loads(run(*flags, "--format=jsonl").out.splitlines()[0])["user"] == "=dan"
    assert run(*flags, "--format=copy").rows[0]["user"] == "=dan"
    assert run(*flags, "--output=lists.parquet").out == ""
    assert pyarrow.parquet.read_table("lists.parquet")["user"][0].as_py() == "=dan"


def test_the_default_model_serves_new_users_with_reasons(run):
    assert "No trust file" in run("train", DATA[0], "--hparams=epochs=0").err
    assert "model: trustblend" in run("train", *DATA, "--hparams=epochs=0", "--public_activity", "--output=m").out
    before = Path("m").read_bytes()
    assert {"median", "low", "high"} < set(run("predict", "--model_file=m", "--pairs=pairs.csv").rows[0])
    rows = run(
        "recommend", "--model_file=m", "--user=eve", f"--trust={write_rows('new.csv', [('eve', 'cat')])}", "--explain"
    ).rows
    assert {row["item"] for row in rows if row["because_trusts"] == "cat"} >= {"z"}
    assert "prediction" in rows[0]
    assert Path("m").read_bytes() == before


def test_evaluate_by_folds_file_and_time(run):
    table = run(
        "evaluate", *DATA, "--models=moletrust,user_cf", "--hparams=moletrust.horizon=1,neighbours=2", "--folds=2"
    ).out
    assert all(words in table for words in ("bias", "moletrust", "rmse_sd", "ndcg@10", "cold users", "unpopular items"))
    tested = run(
        "evaluate",
        *DATA,
        "--models=popular",
        f"--test={write_rows('test.csv', [('ann', 'x', 1), ('new', 'y', 2)])}",
        "--format=csv",
    )
    assert tested.rows[0]["ratings"] == "2"
    assert "left out 1 training ratings" in tested.err
    assert "2,400 test ratings" in run("evaluate", "--dataset=synthetic", "--models=bias", "--split=time").out
    checked = run(
        "evaluate",
        *DATA,
        "--models=moletrust",
        "--folds=2",
        "--trust_check",
        "--report=out",
        "--outside=truth=ratings.csv",
    )
    assert "predicts some pair more than once" in checked.err
    checked = run("evaluate", *DATA, "--models=moletrust", "--folds=2", "--trust_check", "--report=out")
    assert "moletrust (rewired)" in checked.out
    assert "moletrust (no graph)" in Path("out/report.html").read_text()


@pytest.fixture
def log(command):
    """A timed event log, its links, and a random part of it held out."""
    data = trustjax.synthetic_data(users=60, items=40, ratings=900, links=300, interactions=True)
    names = data.users.names.take(data.user).to_pylist(), data.items.names.take(data.item).to_pylist()
    rows = list(zip(data.time.astype(int), *names, strict=True))
    write_rows("log.csv", [("a", "b", "c"), *rows])
    write_rows("held.csv", [("a", "b", "c"), *rows[::9]])
    write_rows("trust.csv", [link[:2] for link in links(data)])
    return "--interactions=log.csv", "--interactions_columns=b,c,,a", "--trust=trust.csv"


def test_an_event_log_is_learned_for_the_future_unless_times_are_ignored(command, log):
    summary = command("train", *log, "--model=sotpsvd", f"--hparams={QUICK}", "--output=m").out
    for words in ("interactions", "learned: lists", "validation: ndcg", "what comes after", "could not be cut"):
        assert words in summary
    assert "scale" not in summary
    assert "predicts no ratings" in command("predict", "--model_file=m", "--pairs=trust.csv").err
    summary = command("train", *log, "--model=popular", "--ignore_time", "--validation=held.csv", "--output=m").out
    held = len(Path("held.csv").read_text().splitlines()) - 1
    assert "times: ignored" in summary
    assert "what comes after" not in summary
    assert f"left out {held} training pairs" in summary
    assert len(trustjax.load("m").data) == len(Path("log.csv").read_text().splitlines()) - 1 - held


def test_evaluate_scores_lists_over_time_and_from_outside(command, log):
    rolled = command("evaluate", *log, "--models=popular", "--split=time", "--folds=3", "--top=5,10", "--format=csv")
    assert {"ndcg@5", "ndcg@10"} < set(rolled.rows[0])
    assert {row["model"] for row in rolled.rows} == {"popular", "trending"}
    assert "in 3 fold" in rolled.err
    command("train", *log, "--model=popular", "--validation=held.csv", "--output=m")
    command("recommend", "--model_file=m", "--output=lists.csv")
    flags = "--models=popular", "--test=held.csv", "--outside=theirs=lists.csv", "--format=csv"
    ours, theirs = [row["ndcg"] for row in command("evaluate", *log, *flags).rows if row["view"] == "all"]
    assert float(ours) == float(theirs) > 0
    assert "1 to 4" in {row["view"] for row in command("evaluate", *log, *flags, "--by=links").rows}


def test_beside_both_kinds_a_held_out_file_is_of_either(run):
    flags = "evaluate", DATA[0], "--interactions=pairs.csv", "--models=bias", "--format=csv", "--test=test.csv"
    write_rows("test.csv", [("ann", "y", 2), ("bob", "y", 5)])
    assert "rmse" in run(*flags).rows[0]
    assert "rmse" not in run(*flags, "--held_out=interactions").rows[0]
    write_rows("test.csv", [("ann", "y"), ("bob", "y")])
    assert "rmse" not in run(*flags).rows[0]


def test_similar_and_embeddings_are_the_models_own(command, log):
    command("train", *log, "--model=sotpsvd", f"--hparams={QUICK}", "--output=m")
    model = trustjax.load("m")
    Path("items.txt").write_text("i1\nabsent\n")
    similar = command("similar", "--model_file=m", "--items=items.txt", "--top=2")
    assert list(similar.rows[0]) == ["item", "rank", "similar", "score"]
    assert [row["similar"] for row in similar.rows] == model.similar("i1", 2)["similar"].to_pylist()
    assert "1 of the 2 items are unknown" in similar.err
    first = command("embeddings", "--model_file=m", "--of=items").rows[0]
    assert json.loads(first["vector"]) == pytest.approx(model.embeddings("items")["vector"][0].as_py())
    command("embeddings", "--model_file=m", "--output=users.parquet")
    assert pyarrow.parquet.read_table("users.parquet").to_pylist() == model.embeddings("users").to_pylist()
    assert [Path(name).stat().st_mode & 0o077 for name in ("m", "users.parquet")] == [0, 0]


def test_follow_leaves_out_the_trusted_and_the_distrusted(run):
    blocks = f"--distrust={write_rows('blocks.csv', [('ann', '=dan')])}"
    run("train", *DATA, blocks, "--hparams=epochs=0", "--task=lists", "--output=m")
    (followed,) = run("follow", "--model_file=m", "--user=ann").rows
    assert list(followed.items())[:3] == [("user", "ann"), ("rank", "1"), ("trustee", "cat")]
    newcomer = run("follow", "--model_file=m", "--user=eve", f"--trust={write_rows('new.csv', [('eve', 'bob')])}").rows
    assert {row["trustee"] for row in newcomer} == {"ann", "cat", "'=dan"}


def test_update_takes_in_activity_and_then_forgets(run):
    update = "update", "--model_file=bias.model", "--output=bias.model", "--ratings=new.csv", "--forget=gone.txt"
    write_rows("new.csv", [("eve", "x", 1), ("ann", "z", 2)])
    Path("gone.txt").write_text("ann\n'=dan\nnobody\n")
    summary = run(*update).out
    assert "forgot 2 users; 1 more were unknown" in summary
    assert "after: 5 ratings, 3 users" in summary
    assert trustjax.load("bias.model").data.users.names.to_pylist() == ["bob", "cat", "eve"]
    before = Path("bias.model").read_bytes()
    Path("new.csv").write_text("")
    Path("gone.txt").write_text("")
    assert "forgot 0 users" in run(*update).out
    assert Path("bias.model").read_bytes() == before


def test_a_model_written_to_standard_output_is_not_mixed_with_its_summary(run):
    arguments = sys.executable, "-m", "trustjax", "update", "--model_file=bias.model", "--ratings=ratings.csv"
    written = subprocess.run([*arguments, "--output=/dev/stdout"], capture_output=True, check=True)
    assert b"saved" in written.stderr
    assert b"saved" not in written.stdout
    Path("copy").write_bytes(written.stdout)
    assert trustjax.load("copy").name == "bias"


def test_search(run):
    out = run("train", "--dataset=synthetic", "--model=item_cf", "--search=neighbours=1/200,shrinkage=5").out
    assert "neighbours=200" in out
    assert "validation_rmse" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --ratings=absent.csv", "absent.csv"),
        ("train --ratings=", "--ratings is empty"),
        ("train --ratings=ratings.csv --model=dlmf", "needs a trust file"),
        ("train --ratings=trust.csv --trust=ratings.csv", "no rating column"),
        ("train --ratings=ratings.csv --output=no/such/folder", "does not exist"),
        ("train --ratings=ratings.csv --output=ratings.csv", "would replace the input"),
        ("train --ratings=ratings.csv --dataset=ciao", "not both"),
        ("train --ratings=ratings.csv --scale=1,4", "line 2"),
        ("train --ratings=ratings.csv --scale=low", "--scale"),
        ("train --ratings=ratings.csv --model=bias --device=tpu", "finds no TPU"),
        ("train --model=svd", "unknown model"),
        ("train --dataset=netflix", "unknown data set"),
        ("train --hparams=rank", "NAME=VALUE"),
        ("train --hparams=depth=3", "'depth'"),
        ("train --hparams_from=bias.model --model=pmf", "holds bias"),
        ("train --top=3", "top"),
        ("train ratings.csv", "unexpected argument"),
        ("predict --model_file=bias.model", "--pairs is required"),
        ("predict --model_file=ratings.csv --pairs=pairs.csv", "not a trustjax model"),
        ("recommend --model_file=bias.model --trust=trust.csv", "needs retraining"),
        ("similar --model_file=bias.model --item=x", "cannot say"),
        ("similar --model_file=bias.model --item=x --items=pairs.csv", "not both"),
        ("embeddings --model_file=bias.model --of=links", "users|items"),
        ("follow --model_file=bias.model", "holds no links"),
        ("update --model_file=bias.model --ratings=ratings.csv", "--output is required"),
        ("update --model_file=bias.model --output=new", "--forget"),
        ("update --model_file=bias.model --forget=pairs.csv --output=pairs.csv", "would replace the input"),
        ("evaluate --outside=theirs=pairs.csv --output=pairs.csv", "would replace the input"),
        ("train --interactions=pairs.csv --model=bias", "needs ratings"),
        ("train --interactions=pairs.csv --task=ratings", "needs ratings"),
        ("train --interactions=pairs.csv --ratings_columns=2,1", "needs --ratings"),
        ("train --distrust=trust.csv", "needs --ratings or --interactions"),
        ("train --task=lists --hparams=task=ratings", "different tasks"),
        ("train --ratings=ratings.csv --model=bias --checkpoint_dir=gs://bucket/run", "not a URL"),
        ("evaluate --report=gs://bucket/report", "not a URL"),
        ("evaluate --top=10,many", "--top"),
        ("evaluate --folds=1", "at least 2"),
        ("recommend --model_file=bias.model --explain", "only trustblend"),
        ("recommend --model_file=bias.model --top=0", "top"),
        ("evaluate --models=bias --hparams=pmf.rank=2", "fits none"),
        ("evaluate --test=ratings.csv --split=time", "only one of"),
        ("evaluate --baseline=pmf", "not among"),
        ("evaluate --split=last --folds=2", "one fold"),
        ("evaluate --diversity=much", "--diversity"),
        ("evaluate --model_files=a=bias.model", "needs --test"),
        ("evaluate --model_files=bias.model --test=ratings.csv", "NAME=VALUE"),
        ("evaluate --model_files=a=bias.model --test=ratings.csv --fail_if_worse", "needs --baseline"),
        ("evaluate --model_files=a=bias.model --test=ratings.csv --models=pmf", "need data to train on"),
        ("evaluate --model_files=a=bias.model,a=bias.model --test=ratings.csv", "label twice"),
    ],
)
def test_a_mistake_is_one_line(run, arguments, message):
    result = run(*arguments.split())
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err


def test_help_shows_one_commands_flags_or_one_models_hyperparameters(command):
    assert "recommend" in command("--help").out
    shown = command("train", "--help").out
    assert "--hparams_from" in shown
    assert "--pairs" not in shown
    assert all("--hparams=NAME" in command("train", f"--model={name}", "--help").out for name in MODELS)
    assert "attenuation" in command("train", "--model=sotpsvd", "--help").out


def test_help_and_serving_start_without_jax(run):
    script = "import sys; from trustjax.cli.main import main; main(sys.argv[2:]); assert sys.argv[1] not in sys.modules"
    assert "usage" in python("-c", script, "numpy", "train", "--help")
    assert "prediction" in python("-c", script, "jax", "predict", "--model_file=bias.model", "--pairs=pairs.csv")


def test_importing_changes_no_setting_and_defines_no_flag():
    script = """
import os, jax, flax.linen, optax, sklearn
from absl import flags
before = dict(jax.config.values), set(flags.FLAGS), dict(os.environ)
import trustjax
for name in trustjax.__all__: assert getattr(trustjax, name).__doc__, name
print(before == (dict(jax.config.values), set(flags.FLAGS), dict(os.environ)))
"""
    assert python("-c", script) == "True\n"
