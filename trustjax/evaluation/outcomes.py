"""What an evaluation found, and its tables."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.dataset import COLD_BELOW
from trustjax.data.splits import Split
from trustjax.errors import require_choice
from trustjax.evaluation import metrics
from trustjax.evaluation.significance import paired_differences
from trustjax.evaluation.text_tables import as_text_table
from trustjax.models.scorer import Distribution

VIEWS = ("all", "cold users", "unpopular items")


@dataclasses.dataclass(frozen=True)
class Fold:
    """A split's test ratings, with what training knew about each."""

    split: Split
    user_counts: np.ndarray
    item_counts: np.ndarray
    trustee_counts: np.ndarray
    list_users: np.ndarray  # test rows of the users whose lists are scored
    cold_lists: np.ndarray

    def view(self, name: str) -> np.ndarray:
        """A mask of the test ratings in a view."""
        masks = np.ones(len(self.user_counts), bool), self.user_counts < COLD_BELOW, self.item_counts < COLD_BELOW
        return masks[VIEWS.index(name)]


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One fit of one model on one fold."""

    prediction: np.ndarray
    covered: np.ndarray
    distribution: Distribution | None = None
    lists: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    fold: int = 0
    seed: int = 0
    fit_seconds: float = np.nan
    hparams: dict[str, Any] = dataclasses.field(default_factory=dict)
    curve: np.ndarray | None = None
    phases: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    """Each model's outcomes on the same folds and seeds. `print` shows the main tables."""

    folds: Sequence[Fold]
    outcomes: dict[str, list[Outcome]]
    top: int

    def table(self) -> pa.Table:
        """A row for each view and model: means over folds and seeds, and the standard deviation of RMSE."""
        rows = []
        for view in VIEWS:
            for model, outcomes in self.outcomes.items():
                scores = [self._scores(each, view) for each in outcomes if self.folds[each.fold].view(view).any()]
                if scores:
                    means = {
                        name: metrics.mean(np.array([each[name] for each in scores if name in each]))
                        for name in _SCORES
                    }
                    spread = np.std([each["rmse"] for each in scores], ddof=1) if len(scores) > 1 else np.nan
                    count = sum(int(fold.view(view).sum()) for fold in self.folds)
                    rows.append(
                        {
                            "view": view,
                            "model": model,
                            "ratings": count,
                            "rmse": means.pop("rmse"),
                            "rmse_sd": spread,
                            **means,
                        }
                    )
        return _without_empty_columns(rows)

    def _scores(self, outcome: Outcome, view: str) -> dict[str, float]:
        fold = self.folds[outcome.fold]
        mask, ratings = fold.view(view), fold.split.test.rating
        width = float(np.ptp(fold.split.train.scale)) or 1.0
        scores = metrics.rating_scores((outcome.prediction - ratings)[mask], outcome.covered[mask], width)
        listed = {"all": np.ones(len(fold.list_users), bool), "cold users": fold.cold_lists}.get(view)
        if listed is not None and listed.any():
            scores |= {name: metrics.mean(values[listed]) for name, values in outcome.lists.items()}
        if outcome.distribution is not None:
            levels, probabilities = outcome.distribution
            scores["median_mae"] = metrics.mean(np.abs(outcome.distribution.quantile(0.5) - ratings)[mask])
            scores |= metrics.distribution_scores(levels, probabilities[mask], ratings[mask])
        return scores | {"fit_seconds": outcome.fit_seconds}

    def errors(self, model: str) -> np.ndarray:
        """Prediction less rating, for every test rating of every outcome."""
        return np.concatenate(
            [each.prediction - self.folds[each.fold].split.test.rating for each in self.outcomes[model]]
        )

    def runs(self) -> list[Fold]:
        """The fold of each outcome, in the order of `errors`."""
        return [self.folds[outcome.fold] for outcome in next(iter(self.outcomes.values()))]

    def compare(self, baseline: str = "bias", models: Sequence[str] | None = None) -> pa.Table:
        """Each model's RMSE and NDCG less the baseline's, with 95% intervals: paired over users, Holm-corrected."""
        require_choice("baseline", baseline, self.outcomes)
        models = [model for model in models or self.outcomes if model != baseline]
        runs, rows = self.runs(), list[dict[str, Any]]()

        def add(score: str, view: str, names: Sequence[str], users: np.ndarray, values: Sequence[np.ndarray]) -> None:
            if names and len(users):
                found = paired_differences(users, np.array(values[:-1]), values[-1], root=score == "rmse")
                rows.extend(
                    {"score": score, "view": view, "model": name, "baseline": baseline, **each._asdict()}
                    for name, each in zip(names, found, strict=True)
                )

        users = np.concatenate([fold.split.test.user for fold in runs])
        for view in VIEWS:
            mask = np.concatenate([fold.view(view) for fold in runs])
            add("rmse", view, models, users[mask], [self.errors(model)[mask] ** 2 for model in (*models, baseline)])
        if self.outcomes[baseline][0].lists:
            listed = [model for model in models if self.outcomes[model][0].lists]
            users, cold = (
                np.concatenate([fold.list_users for fold in runs]),
                np.concatenate([fold.cold_lists for fold in runs]),
            )
            ndcg = [
                np.concatenate([each.lists["ndcg"] for each in self.outcomes[model]]) for model in (*listed, baseline)
            ]
            add("ndcg", "all", listed, users, ndcg)
            add("ndcg", "cold users", listed, users[cold], [values[cold] for values in ndcg])
        return _without_empty_columns(rows)

    def notes(self) -> list[str]:
        """What was tested."""
        tested = sum(len(fold.split.test) for fold in self.folds)
        users, items = (
            sum(int((getattr(fold, name) == 0).sum()) for fold in self.folds) / tested
            for name in ("user_counts", "item_counts")
        )
        notes = [
            f"{self.folds[0].split.train.name}: {tested:,} test ratings in {len(self.folds)} fold(s), all scored.",
            f"Without any training rating: the user in {users:.1%} of them, the item in {items:.1%}.",
            f"Cold users and unpopular items have fewer than {COLD_BELOW} training ratings.",
        ]
        if listed := sum(len(fold.list_users) for fold in self.folds):
            liked = self.folds[0].split.train.liked_from
            notes.append(
                f"{listed:,} lists of {self.top} from all items; a test rating of {liked:.3g} or more is relevant."
            )
        return notes

    def __repr__(self) -> str:
        table = self.table()
        shown = table.drop_columns(
            [name for name in ("median_mae", "log_loss", "calibration_gap") if name in table.column_names]
        )
        names = [
            f"{name}@{self.top}" if name in ("ndcg", "precision", "recall") else name for name in shown.column_names
        ]
        return "\n".join([*self.notes(), "", as_text_table(shown.rename_columns(names))])


_SCORES = (
    "rmse",
    "mae",
    "coverage",
    "f_measure",
    "ndcg",
    "precision",
    "recall",
    "median_mae",
    "log_loss",
    "calibration_gap",
    "fit_seconds",
)


def _without_empty_columns(rows: list[dict[str, Any]]) -> pa.Table:
    columns = {name: pa.array([row[name] for row in rows], from_pandas=True) for name in (rows[0] if rows else ())}
    return pa.table({name: column for name, column in columns.items() if column.null_count < len(column)})
