"""What every study does: fit cells on splits, and tabulate them against a reference cell."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split, k_folds
from trustjax.errors import notice, require, require_choice, require_count
from trustjax.evaluation import summary
from trustjax.evaluation.arguments import several
from trustjax.evaluation.folds import Fold, describe_fold
from trustjax.evaluation.outcomes import Evaluation, Outcome
from trustjax.evaluation.protocol import fit_and_score
from trustjax.evaluation.significance import Difference
from trustjax.recipes.config import Config
from trustjax.recipes.tasks import TASKS, VALIDATION_TOP
from trustjax.registry import MODELS, as_config, config_class
from trustjax.studies.cells import cached_outcome

PRESETS = ("paper_filmtrust", "paper_epinions", "paper_flixster")
_QUICK = {
    "trials": 1,
    "steps": 10,
    "layers": 1,
    "crbm_epochs": 2,
    "finetune_steps": 2,
    "sweeps": 4,
    "folds": 2,
    "epochs": 1,
}

type Row = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """How to run a study.

    Attributes:
        settings: `tuned`, or a preset for the printed settings. A model that lacks that preset takes its first, and
            one without presets is tuned.
        folds: The number of folds. By default 5, and 10 in `sotpsvd_comparison`.
        use_folds: How many of them to run. By default, all.
        values: The swept values in place of the study's own, or the numbers of the claims to judge.
        models: Further models for the comparisons, such as your own: configs, or `module:Class`.
        quick: One fold, two values and a few steps. It checks that a study runs, and its figures mean nothing.
        seed: Seeds the folds and the fits.
        progress: Whether to name each finished cell on standard error.
    """

    settings: str = "tuned"
    folds: int | None = None
    use_folds: int | None = None
    values: Sequence[float] = ()
    models: Sequence[Any] = ()
    quick: bool = False
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        require_choice("settings", self.settings, ("tuned", *PRESETS))
        require_count("use_folds", 1 if self.use_folds is None else self.use_folds, 1)
        require_count("seed", self.seed, 0)
        object.__setattr__(self, "values", several(self.values))
        require(all(isinstance(each, numbers.Real) for each in self.values), "--values takes numbers")
        object.__setattr__(self, "models", [as_config(each) for each in several(self.models)])
        for config in self.models:
            takes_place = config.name in MODELS and type(config) is not config_class(config.name)
            require(not takes_place, f"{type(config).__name__} needs a name of its own, not {config.name!r}")


class Cell(NamedTuple):
    """A model as tuned on each split. After any `changes`, only its number of steps is chosen again."""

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
    """Data, a plan, a folder of finished cells, and whether `ratings` or `lists` are learned and scored.

    Each comparison adds its LaTeX tables to `latex`.
    """

    data: Dataset
    plan: Plan
    folder: Path
    task: str
    latex: list[str] = dataclasses.field(default_factory=list)

    @property
    def metric(self) -> str:
        """The score that cells are compared by: RMSE, or NDCG@20."""
        return TASKS[self.task].metric

    def config(self, name: str, **hparams: Any) -> Config:
        """A model with the plan's settings."""
        model = config_class(name)
        preset = None
        if self.plan.settings != "tuned":
            preset = self.plan.settings if self.plan.settings in model.presets else next(iter(model.presets), None)
        hparams = (_QUICK if self.plan.quick else {}) | hparams
        hparams |= {"task": "lists"} if self.task == "lists" and "lists" in model.tasks else {}
        return model.create(preset, **{key: value for key, value in hparams.items() if key in model.describe()})

    def configs(self, names: Sequence[str], **hparams: Any) -> list[Config]:
        """Named models, and the plan's own with the same task and `hparams`, unless they set those themselves."""

        def alike(config: Config) -> Config:
            shared = hparams | ({"task": "lists"} if self.task == "lists" and "lists" in config.tasks else {})
            unset = [name for name, value in config.hparams.items() if value == getattr(type(config), name, None)]
            return config.replace(**{name: value for name, value in shared.items() if name in unset})

        return [*(self.config(name, **hparams) for name in names), *map(alike, self.plan.models)]

    def baseline(self, x: Any = None) -> Cell:
        """`bias`, or for lists `popular`."""
        name = "popular" if self.task == "lists" else "bias"
        return Cell(name, x, self.config(name))

    def values(self, default: Sequence[Any]) -> Sequence[Any]:
        """The values to sweep."""
        values = [int(value) if value == int(value) else value for value in self.plan.values] or default
        return values[:2] if self.plan.quick else values

    def splits(self, folds: int = 5) -> list[Split]:
        """The plan's folds."""
        splits = k_folds(self.data, self.plan.folds or folds, seed=self.plan.seed)
        return splits[: 1 if self.plan.quick else self.plan.use_folds]

    def evaluation(self, cells: Sequence[Cell], splits: Sequence[Split]) -> Evaluation:
        """Every cell on every split. Finished fits come from the folder."""
        lists = self.task == "lists"
        folds = [describe_fold(split, None if lists else 0, 0, ratings=not lists) for split in splits]
        outcomes = {}
        for label, cell in {cell.label: cell for cell in cells}.items():
            outcomes[label] = [dataclasses.replace(self._of(cell, fold), fold=at) for at, fold in enumerate(folds)]
            if self.plan.progress:
                notice(f"{label}: {sum(each.fit_seconds for each in outcomes[label]):.1f} s")
        return Evaluation(folds, outcomes, VALIDATION_TOP * lists)

    def _of(self, cell: Cell, fold: Fold) -> Outcome:
        def fitted(config: Config) -> Outcome:
            def compute() -> Outcome:
                return fit_and_score(config, fold, 0, self.plan.seed, top=VALIDATION_TOP)

            return cached_outcome(self.folder, config, fold.split, self.task, self.plan.seed, compute)

        outcome = fitted(cell.config)
        if not cell.changes:
            return outcome
        return fitted(cell.config.replace(**outcome.hparams | {"steps": cell.config.hparams["steps"], **cell.changes}))

    def _rows(self, cells: Sequence[Cell], evaluation: Evaluation, reference: Cell, ours: Sequence[str]) -> list[Row]:
        """A row for each view and cell: its scores, and its `metric` less the reference's with a 95% interval."""
        by_label, handfuls = {cell.label: cell for cell in (*cells, reference)}, evaluation.handfuls()
        views = {view.name: view for view in evaluation.views()}
        gaps = {
            name: evaluation.differences(self.metric, view, reference.label, [*by_label])
            for name, view in views.items()
        }
        rows: list[Row] = [
            {"series": by_label[row["model"]].series, "x": by_label[row["model"]].x, **row, "baseline": reference.label}
            | _columns(gaps[row["view"]].get(row["model"]))
            | {"handful": (row["view"], self.task) in handfuls}
            | {"hparams": [each.hparams for each in evaluation.outcomes[row["model"]]]}
            for row in evaluation.table().to_pylist()
        ]
        self.latex.extend(evaluation.latex(ours, view) for view in dict.fromkeys(row["view"] for row in rows))
        return rows

    def against_first(self, cells: Sequence[Cell]) -> list[Row]:
        """Compares cells with the first of them, on the plan's folds."""
        return self._rows(cells, self.evaluation(cells, self.splits()), cells[0], ())

    def sweep(self, model: str, name: str, default: Sequence[Any], **fixed: Any) -> list[Row]:
        """Varies one hyperparameter of a tuned model, against its first value."""
        config = self.config(model)
        return self.against_first([Cell(name, value, config, {**fixed, name: value}) for value in self.values(default)])

    def against_rivals(self, ours: str, configs: Sequence[Config], splits: Sequence[Split], x: Any = None) -> list[Row]:
        """Tunes each model with the same budget, and compares it with the `baseline` and with its own rival.

        A model's rival is the best of the others in each view. That of one of the plan's is the model that it extends,
        if that is among them. The LaTeX tables give the gains of the plan's models, or else of `ours`.
        """
        cells, baseline = [Cell(config.name, x, config) for config in configs], self.baseline(x)
        evaluation, labels = self.evaluation([*cells, baseline], splits), {cell.series: cell.label for cell in cells}
        own = {labels[config.name]: _ancestors(config) for config in self.plan.models}
        rows, table = self._rows(cells, evaluation, baseline, [*own] or [labels[ours]]), evaluation.table()
        views = {view.name: view for view in evaluation.views()}
        for row in rows:
            scores = summary.scores_of(table, self.metric, row["view"])
            others = [each for each in summary.best_first(self.metric, scores) if each not in (row["model"], *own)]
            parents = [labels[name] for name in own.get(row["model"], ()) if name in labels]
            if rivals := [each for each in (*parents, *others) if each in others and each != baseline.label]:
                gaps = evaluation.differences(self.metric, views[row["view"]], rivals[0], [row["model"]])
                row |= {"rival": rivals[0], **_columns(gaps.get(row["model"]), "rival_")}
        return rows


def _ancestors(config: Config) -> list[str]:
    return [each.name for each in type(config).__mro__[1:] if hasattr(each, "name")]


def _columns(gap: Difference | None, prefix: str = "") -> Row:
    values = [np.nan] * len(Difference._fields) if gap is None else gap
    return {
        prefix + name: None if np.isnan(value) else value
        for name, value in zip(Difference._fields, values, strict=True)
    }
