"""What every study does: fit cells on splits, and tabulate them against a reference cell."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, k_folds
from trustjax.errors import require, require_choice
from trustjax.evaluation.outcomes import Evaluation, Outcome
from trustjax.evaluation.protocol import describe_fold, fit_and_score
from trustjax.models.config import Config
from trustjax.models.registry import MODELS, config_class
from trustjax.studies.cells import cached_outcome

PRESETS = ("paper_filmtrust", "paper_epinions", "paper_flixster")
_QUICK = {"trials": 1, "steps": 10, "crbm_epochs": 2, "finetune_steps": 2, "sweeps": 4, "folds": 2, "epochs": 1}

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """How to run a study.

    Attributes:
        settings: `tuned`, or a preset for the printed settings. A model that lacks that preset takes its first, and
            one without presets is tuned.
        folds: The number of folds. By default 5, and 10 in `sotpsvd_comparison`.
        use_folds: How many of them to run. By default, all.
        values: The swept values, in place of the study's own.
        models: Further models for the comparisons, such as your own.
        quick: One fold, two values and a few steps. It checks that a study runs, and its figures mean nothing.
        seed: Seeds the folds and the fits.
        progress: Whether to name each finished cell on standard error.
    """

    settings: str = "tuned"
    folds: int | None = None
    use_folds: int | None = None
    values: Sequence[float] = ()
    models: Sequence[Config] = ()
    quick: bool = False
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        require_choice("settings", self.settings, ("tuned", *PRESETS))
        require(self.use_folds is None or self.use_folds >= 1, "use_folds must be at least 1")


class Cell(NamedTuple):
    """A model as tuned on each split, with `changes` made afterwards and nothing tuned again."""

    series: str
    x: Any
    config: Config
    changes: Mapping[str, Any] = {}

    @property
    def label(self) -> str:
        """The cell's name in tables."""
        return self.series if self.x is None else f"{self.series} {self.x}"


@dataclasses.dataclass(frozen=True)
class Lab:
    """Data, a plan, and a folder of finished cells."""

    data: Dataset
    plan: Plan
    folder: Path

    def config(self, name: str, **hparams: Any) -> Config:
        """A model with the plan's settings."""
        model = config_class(name)
        preset = None
        if self.plan.settings != "tuned":
            preset = self.plan.settings if self.plan.settings in model.presets else next(iter(model.presets), None)
        quick = _QUICK if self.plan.quick else {}
        return model.create(
            preset, **{key: value for key, value in (quick | hparams).items() if key in model.describe()}
        )

    def configs(self, names: Sequence[str] = tuple(MODELS), **hparams: Any) -> list[Config]:
        """Named models and the plan's own."""
        return [*(self.config(name, **hparams) for name in names), *self.plan.models]

    def values(self, default: Sequence[Any]) -> Sequence[Any]:
        """The values to sweep."""
        values = [int(value) if value == int(value) else value for value in self.plan.values] or default
        return values[:2] if self.plan.quick else values

    def splits(self, folds: int = 5) -> list[Split]:
        """The plan's folds."""
        return k_folds(self.data, self.plan.folds or folds, seed=self.plan.seed)[
            : 1 if self.plan.quick else self.plan.use_folds
        ]

    def outcome(self, config: Config, split: Split) -> Outcome:
        """One fit, from the folder if it is there."""

        def compute() -> Outcome:
            return fit_and_score(config, describe_fold(split, 0, 0), 0, self.plan.seed, top=0)

        return cached_outcome(self.folder, config, split, self.plan.seed, compute)

    def compare(self, cells: Sequence[Cell], splits: Sequence[Split], reference: Cell) -> list[Row]:
        """A row for each view and cell: its scores, and its RMSE less the reference's with a 95% interval."""
        by_label = {cell.label: cell for cell in (*cells, reference)}
        outcomes: dict[str, list[Outcome]] = {label: [] for label in by_label}
        for label, cell in by_label.items():
            for number, split in enumerate(splits):
                outcome = self.outcome(cell.config, split)
                if cell.changes:
                    outcome = self.outcome(cell.config.replace(**{**outcome.hparams, **cell.changes}), split)
                outcomes[label].append(dataclasses.replace(outcome, fold=number))
            if self.plan.progress:
                print(f"{label}: {np.sum([each.fit_seconds for each in outcomes[label]]):.1f} s", file=sys.stderr)
        evaluation = Evaluation([describe_fold(split, 0, 0) for split in splits], outcomes, 0)
        gaps = {(row["view"], row["model"]): row for row in evaluation.compare(reference.label).to_pylist()}
        return [
            {"series": by_label[row["model"]].series, "x": by_label[row["model"]].x, **row, "baseline": reference.label}
            | {
                name: gaps.get((row["view"], row["model"]), {}).get(name)
                for name in ("difference", "low", "high", "p_value")
            }
            | {"hparams": [each.hparams for each in outcomes[row["model"]]]}
            for row in evaluation.table().to_pylist()
        ]

    def sweep(self, model: str, name: str, default: Sequence[Any], **fixed: Any) -> list[Row]:
        """Varies one hyperparameter of a tuned model, against its first value."""
        cells = [Cell(name, value, self.config(model), {**fixed, name: value}) for value in self.values(default)]
        return self.compare(cells, self.splits(), cells[0])

    def against_bias(self, configs: Sequence[Config], splits: Sequence[Split], x: Any = None) -> list[Row]:
        """Tunes each model with the same budget, and compares it with `bias`."""
        return self.compare(
            [Cell(config.name, x, config) for config in configs], splits, Cell("bias", x, self.config("bias"))
        )
