"""The LaTeX table, and what a report records."""

import dataclasses
import importlib.metadata
import re
import shutil
import subprocess

import numpy as np
import pytest
from conftest import triples, write_rows

import trustjax
from trustjax.evaluation import plots
from trustjax.evaluation.folds import describe_fold
from trustjax.evaluation.outcomes import Evaluation, Outcome

AWKWARD = r"[my_model] & 100% #1 {$^~\}*"


@pytest.fixture(scope="module")
def scaled(planted):
    """Each model's errors are the same noise times a factor, but for one whose noise is its own."""
    fold = describe_fold(planted, 0, 0)
    noise = np.random.default_rng(0).normal(size=len(fold.rated))
    errors = {"weak": 1.2 * noise, "strong": noise, AWKWARD: 0.9 * noise, "worse": 1.1 * noise, "same": noise[::-1]}
    outcomes = {label: [Outcome(fold.rated.rating + own, np.ones(len(noise), bool))] for label, own in errors.items()}
    return Evaluation([fold], outcomes, 0, "weak", ours=[AWKWARD, "worse", "same"])


def rmse_cells(latex):
    return {line.split(" & ")[0]: line.split(" & ")[1] for line in latex.splitlines() if " & " in line}


def test_gains_are_over_the_best_baseline_and_marked_if_significant(scaled):
    cells = rmse_cells(scaled.latex())
    better, worse, same = [cell for label, cell in cells.items() if label.startswith("Gain of")]
    assert re.fullmatch(r"\$\+10\.0\\%\$.*pm\$0\.\d\\%.*\^\*.*", better)
    assert re.fullmatch(r"\$-10\.0\\%\$.*dagger.*", worse)
    assert same.startswith("$+0.0")
    assert "^" not in same
    assert [label for label, cell in cells.items() if "underline" in cell] == ["strong"]
    assert [label for label, cell in cells.items() if "textbf" in cell] == [list(cells)[3]]
    margin = float(re.search(r"pm\$([\d.]+)", cells["strong"])[1])
    assert margin == pytest.approx(1.96 / np.sqrt(2 * len(scaled.folds[0].rated)), rel=0.15)  # of normal errors' RMSE
    assert rmse_cells(scaled.latex("weak"))["Gain"].startswith("$-33.3")


def test_a_model_from_outside_the_library_is_ours(small):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(trustjax.Bias):
        name = "mine"

    split = trustjax.random_split(small)
    assert trustjax.evaluate(["moletrust", Mine()], split, top=0).ours == ["mine"]
    assert trustjax.evaluate(["bias", "moletrust", "popular"], split, top=0).ours == ["moletrust"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_tables_compile(scaled, small, tmp_path):
    trustjax.write_report(scaled, tmp_path / "ratings")
    lists = trustjax.evaluate({AWKWARD: "trending", "b": "bias"}, trustjax.time_split(small), top=(5, 10))
    trustjax.write_report(lists, tmp_path / "lists")
    inputs = "\n\n".join(rf"\input{{{path.relative_to(tmp_path)}}}" for path in tmp_path.glob("*/*.tex"))
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}")
    arguments = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("summary.tex") == 2


def test_a_report_has_the_seed_and_version_and_no_folder(command, small, tmp_path):
    ratings = write_rows(tmp_path / "stars.csv", triples(small))
    flags = f"--ratings={ratings}", "--models=popular", "--folds=2", "--seed=7", f"--report={tmp_path / 'out'}"
    assert command("evaluate", *flags).code == 0
    texts = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert not [name for name, text in texts.items() if str(tmp_path) in text]
    assert "stars.csv" in texts["report.html"]
    for name in ("report.html", "summary.tex"):
        assert f"trustjax {importlib.metadata.version('trustjax')}, seed 7" in texts[name]


def test_a_handful_of_users_is_neither_bold_nor_plotted(small, tmp_path, monkeypatch):
    """Eight users are cold. That is enough for an interval, and they have more than 20 test ratings."""
    cold, split = small.user < 8, trustjax.random_split(small)
    warm = split.train.user_counts[small.user] >= 5
    held = cold | small.also_in(split.test) & warm
    evaluation = trustjax.evaluate("moletrust", trustjax.Split(small.select(~held), small.select(held)))
    ticks, line_plot = [], plots.line_plot
    monkeypatch.setattr(
        plots, "line_plot", lambda lines, *a, **k: ticks.append(str(lines)) or line_plot(lines, *a, **k)
    )
    page = trustjax.write_report(evaluation, tmp_path).read_text()
    rows = re.findall(r"<tr.*?</tr>", page, re.DOTALL)
    for view, is_bold in (("all", True), ("cold users", False), ("10 to 19", True)):
        own = [row for row in rows if f">{view}<" in row]
        assert own
        assert any("<b>" in row for row in own) == is_bold
    assert "against bias: all" in page
    assert "against bias: cold users" not in page
    by_activity = next(each for each in ticks if "10–19" in each)
    assert "'0\\n" not in by_activity
    assert not [line for line in (tmp_path / "table.tex").read_text().splitlines() if "cold" in line and "bf" in line]
    assert "textbf" not in evaluation.latex(view="cold users")
