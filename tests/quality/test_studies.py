"""The studies in quick mode and on planted data, and the binaries."""

import csv
import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, with_ratings

import trustjax
from trustjax.evaluation.folds import describe_fold
from trustjax.evaluation.outcomes import Evaluation, Outcome
from trustjax.studies import STUDIES, Plan, cells, lab, planted_split, run_study, verdict_tables, verdicts


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_writes_its_results(name, small, output):
    table = run_study(name, small, output, Plan(quick=True))
    assert len(list(csv.DictReader((output / name / "results.csv").read_text().splitlines()))) == len(table) > 0
    facts = json.loads((output / name / "run.json").read_text())
    assert facts["plan"]["seed"] == 0
    assert "jax" in facts["versions"]
    assert bool(facts["hparams"]) == (name != "statistics")
    assert bool(list((output / name).glob("*.png"))) == (not name.endswith(("statistics", "verdicts", "presets")))
    if name == "spam":
        shift = dict(zip(table["series"].to_pylist(), table["shift"].to_pylist(), strict=True))
        assert shift["bias undefended, raise"] > 0.3 > abs(shift["bias, raise"])


@pytest.mark.parametrize(("task", "metric"), [("ratings", "rmse"), ("lists", "ndcg")])
def test_a_sweep_reports_the_scores_of_models_tuned_at_each_value(task, metric, tmp_path):
    data = planted_split("second hop", task).train
    rows = run_study("sotpsvd_hops", data, tmp_path, Plan(use_folds=1, values=[1, 2])).to_pylist()
    configs = {hops: trustjax.SoTPSVD(normalise=False, hops=int(hops)) for hops in "12"}
    expected = trustjax.evaluate(configs, trustjax.k_folds(data)[0], top=20).table()[metric].to_pylist()[:2]
    assert [row[metric] for row in rows[:2]] == pytest.approx(expected)
    assert rows[1]["low"] < rows[1]["difference"] == pytest.approx(expected[1] - expected[0])


def test_verdicts_find_a_planted_effect_and_none_where_there_is_none(tiny, tmp_path, monkeypatch):
    (found,) = run_study("planted_verdicts", tiny, tmp_path / "planted", Plan(values=[1])).to_pylist()
    assert (found["verdict"], found["baseline_verdict"], found["plant"]) == ("holds", "holds", "second hop")
    assert found["difference"] < -0.2 < -found["margin"] < 0

    split = planted_split("second hop")
    no_paths = split.train.graph.multiply(split.train.user_counts[:, None] > 0).tocsr()
    monkeypatch.setattr(lab.Lab, "splits", lambda self: [split._replace(train=split.train.with_trust(no_paths))])
    (none,) = run_study("verdicts", split.train, tmp_path / "cut", Plan(values=[1])).to_pylist()
    assert none["verdict"] == "not shown"

    page = verdict_tables(tmp_path)
    assert f"| not shown: {none['difference']:+z.4f}".replace("-", "−") in page
    assert f"| holds: −{-found['difference']:.4f} ± {found['margin']:.4f} |" in page
    assert "- planted, of 1 claims: holds 1." in page


@pytest.mark.parametrize(
    ("errors", "view", "verdict", "rival"),
    [
        ({"far": (2, 2), "near": (1.5, 1.5)}, "all", "holds", "near"),
        ({"far": (2, 2), "equal": (1, 1)}, "all", "not shown", "equal"),
        ({"equal": (1, 1), "better": (0.5, 0.5)}, "all", "fails", "better"),
        ({"mixed": (2, 0.1)}, "cold users", "holds", "mixed"),
        ({"mixed": (4, 1)}, "cold users, less all", "holds", "mixed"),
        ({"mixed": (1, 4)}, "cold users, less all", "fails", "mixed"),
        ({"far": (2, 2)}, "new users", "too few users", None),
    ],
)
def test_a_claim_holds_only_against_every_rival(errors, view, verdict, rival, planted, tmp_path):
    """Each model's errors are the same noise, times one factor for cold users and another for the rest."""
    fold = describe_fold(planted, 0, 0)
    noise, cold = np.random.default_rng(0).normal(size=len(fold.rated)), fold.ratings.activity < 5
    outcomes = {
        label: [Outcome(fold.rated.rating + noise * np.where(cold, *factors), np.ones(len(noise), bool))]
        for label, factors in ({"own": (1, 1)} | errors).items()
    }
    own, *rivals = (lab.Cell(label, None, None) for label in outcomes)
    claim, bench = verdicts.Claim("", own, rivals, "", view), lab.Lab(planted.train, Plan(), tmp_path, "ratings")
    row = verdicts.against(bench, Evaluation([fold], outcomes, 0), claim, rivals)
    assert (row["verdict"], row["rival"]) == (verdict, rival)


def test_finished_cells_are_reused_only_while_nothing_changes(small, tmp_path, monkeypatch):
    fits, fit_and_score = [], lab.fit_and_score
    monkeypatch.setattr(
        lab, "fit_and_score", lambda *arguments, **options: fits.append(1) or fit_and_score(*arguments, **options)
    )

    def new_fits(data=small, **plan):
        fits.clear()
        run_study("sotpsvd_attenuation", data, tmp_path, Plan(**{"quick": True, "values": [0.5], **plan}))
        return len(fits)

    assert (new_fits(), new_fits(), new_fits(values=[0.5, 0.6])) == (1, 0, 1)
    assert new_fits(with_ratings(small, small.rating[::-1])) == new_fits(seed=1) == 1
    assert new_fits(settings="paper_epinions") == 1
    assert (
        json.loads((tmp_path / "sotpsvd_attenuation/run.json").read_text())["hparams"]["attenuation 0.5"][0]["penalty"]
        == 0.003
    )
    monkeypatch.setitem(cells.versions(), "source", "edited")
    assert new_fits() == 1


def test_your_own_model_joins_a_comparison(small, output):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(trustjax.Bias):
        name = "mine"

    assert "mine" in run_study("all_models", small, output, Plan(quick=True, models=[Mine()]))["series"].to_pylist()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Extended(trustjax.PMF):
    name = "extended"


def test_a_comparison_gives_each_model_its_rival_and_a_latex_table(small, output, tmp_path):
    data = dataclasses.replace(small, name=str(tmp_path / "stars.csv"))
    plan = Plan(quick=True, values=[5], models=[Extended(trials=1, steps=10)])
    table = run_study("sotpsvd_comparison", data, output, plan).to_pylist()
    rows = {row["model"]: row for row in table if row["view"] == "all"}
    best = min(
        (label for label in rows if label not in ("sotpsvd 5", "extended 5", "bias 5")),
        key=lambda label: rows[label]["rmse"],
    )
    for model, rival in (("sotpsvd 5", best), ("extended 5", "pmf 5")):
        assert rows[model]["rival"] == rival
        assert rows[model]["rival_difference"] == pytest.approx(rows[model]["rmse"] - rows[rival]["rmse"], abs=1e-9)
    assert rows["extended 5"]["rmse"] == pytest.approx(rows["pmf 5"]["rmse"])  # since it is given the same rank
    latex = (output / "sotpsvd_comparison/summary.tex").read_text()
    assert latex.count("\nGain &") == latex.count("begin{tabular}") == len({row["view"] for row in table})
    assert str(tmp_path) not in (output / "sotpsvd_comparison/run.json").read_text()


def test_a_class_of_your_own_goes_by_module_and_name(command):
    own = f"{__name__}:Extended"
    assert Plan(models=[own]).models == [Extended()]
    flags = (
        f"--models={own},pmf",
        f"--hparams=trials=1,steps=10,{own}.rank=2,pmf.rank=2,extended.penalty=1,pmf.penalty=1",
    )
    rows = command("evaluate", *flags, f"--baseline={own}", "--split=time", "--top=0", "--format=csv").rows
    assert [row["model"] for row in rows[:2]] == ["extended", "pmf"]
    assert rows[0]["rmse"] == rows[1]["rmse"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("dlmf.py --studies=statistics", "percent_rated"),
        ("sotpsvd.py --studies=sotpsvd_hops --quick", "hops 2"),
        ("verdicts.py --help", "planted_verdicts"),
        ("verdict_tables.py --help", "--results"),
        ("compare.py --help", "--settings"),
        ("spam.py --help", "--quick"),
        ("benchmark.py --contenders=bias,bias:given --ranks=2", "one step at rank 2"),
        ("blend_ablation.py", "linked users' residuals"),
        ("signals.py --help", "--ablation"),
        ("speed.py --help", "new_items"),
        ("large.py --help", "--catalogue"),
        ("scaling.py --shapes=tiny --models=popular", "new activity and a list"),
    ],
)
def test_binaries(arguments, words, tmp_path):
    script, *flags = arguments.split()
    done = subprocess.run(
        [sys.executable, ROOT / "experiments" / script, *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert words in done.stdout
