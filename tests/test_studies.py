"""The studies in quick mode, and the binaries."""

import csv
import dataclasses
import json
import subprocess
import sys

import pytest
from conftest import ROOT

import trustjax
from trustjax.studies import STUDIES, Plan, cells, lab, run_study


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
    assert bool(facts["hparams"]) == bool(list((output / name).glob("*.png"))) == (name != "statistics")
    if name == "spam":
        shift = dict(zip(table["series"].to_pylist(), table["shift"].to_pylist(), strict=True))
        assert shift["bias"] > 0.3 > abs(shift["tidaltrust"])


def test_finished_cells_are_reused_only_while_nothing_changes(small, tmp_path, monkeypatch):
    fits, fit_and_score = [], lab.fit_and_score
    monkeypatch.setattr(
        lab, "fit_and_score", lambda *arguments, **options: fits.append(1) or fit_and_score(*arguments, **options)
    )

    def new_fits(data=small, **plan):
        fits.clear()
        run_study("sotpsvd_attenuation", data, tmp_path, Plan(**{"quick": True, "values": [0.5], **plan}))
        return len(fits)

    assert (new_fits(), new_fits(), new_fits(values=[0.5, 0.6])) == (2, 0, 1)
    assert new_fits(dataclasses.replace(small, rating=small.rating[::-1])) == new_fits(seed=1) == 2
    assert new_fits(settings="paper_epinions") == 2
    assert (
        json.loads((tmp_path / "sotpsvd_attenuation/run.json").read_text())["hparams"]["attenuation 0.5"][0]["penalty"]
        == 0.003
    )
    monkeypatch.setitem(cells.versions(), "source", "edited")
    assert new_fits() == 2


def test_your_own_model_joins_a_comparison(small, output):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(trustjax.Bias):
        name = "mine"

    assert "mine" in run_study("all_models", small, output, Plan(quick=True, models=[Mine()]))["series"].to_pylist()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("dlmf.py --studies=statistics", "percent_rated"),
        ("sotpsvd.py --studies=sotpsvd_hops --quick", "hops 2"),
        ("compare.py --help", "--settings"),
        ("spam.py --help", "--quick"),
        ("benchmark.py --contenders=bias,bias:given --ranks=2", "one step at rank 2"),
        ("blend_ablation.py", "no trust crowds"),
        ("scaling.py --shapes=tiny --models=popular", "20 single lists"),
    ],
)
def test_binaries(arguments, words, tmp_path):
    script, *flags = arguments.split()
    done = subprocess.run(
        [sys.executable, ROOT / "experiments" / script, *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert words in done.stdout
