"""A fitted model, as users call it: raw ids in, ratings and lists out."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import pair_matrix, rows_or_empty, take_known
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN, Ids, as_ids
from trustjax.data.merging import merge_activity
from trustjax.data.readers import DEFAULT_OPTIONS, ReadOptions, read_pairs
from trustjax.data.tables import Source
from trustjax.errors import InputError, require
from trustjax.files import PathLike
from trustjax.models import storage
from trustjax.models.config import Config
from trustjax.models.registry import config_class
from trustjax.models.scorer import Distribution, FullScorer, Scorer
from trustjax.training.search import Trial

_SAVED = ("name", "hparams", "data", "scorer", "validation", "curve")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model.

    Attributes:
        name, hparams: The model's name and every hyperparameter, chosen ones included.
        data: What it learned from.
        scorer: What it learned.
        validation: Its scores on validation ratings.
        curve: Rows of (step, loss, validation RMSE) for the chosen settings, if it was trained by steps.
        trials: The settings that tuning tried, the chosen one first. Not saved.
        seconds: The time that each phase of the fit took. Not saved.
    """

    name: str
    hparams: dict[str, Any]
    data: Dataset
    scorer: Scorer
    validation: dict[str, float]
    curve: np.ndarray | None = None
    trials: Sequence[Trial] = ()
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.name} on {self.data}>"

    @property
    def config(self) -> Config:
        """The config that fits this model again with no search."""
        return config_class(self.name).create(**self.hparams)

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The predicted rating of each pair. A single user or item pairs with each of the other."""
        return self.scorer.predict(self.data, *self._rows(*_paired(users, items))).rating

    def predict_table(self, users: Any, items: Any) -> pa.Table:
        """`predict` as a table of user, item, prediction and fallback.

        A fallback is a pair whose user or item is unknown, or that the model's own rule cannot predict. A model with
        a distribution adds the median, and the ends `low` and `high` of an interval that holds at least 80%.
        """
        users, items = _paired(users, items)
        rows = self._rows(users, items)
        data, more = self.data, {}
        fallback = (take_known(data.item_counts, rows[1]) == 0) | ~take_known(data.active_users, rows[0], False)
        if isinstance(self.scorer, FullScorer):
            distribution = self.scorer.distribution(data, *rows)
            rating = distribution.mean
            more = {
                name: distribution.quantile(share) for name, share in (("median", 0.5), ("low", 0.1), ("high", 0.9))
            }
        else:
            rating, covered = self.scorer.predict(data, *rows)
            fallback |= ~covered
        return pa.table({"user": users, "item": items, "prediction": rating, "fallback": fallback, **more})

    def distribution(self, users: Any, items: Any) -> Distribution:
        """The probability of each rating level for each pair."""
        return self._full_scorer("gives no distribution").distribution(self.data, *self._rows(*_paired(users, items)))

    def recommend(
        self,
        users: Any = None,
        top: int = 10,
        *,
        items: Any = None,
        exclude: Source | None = None,
        explain: bool = False,
    ) -> pa.Table:
        """Each user's best unrated items, as a table of user, rank, item and score.

        Args:
            users: One id or several. By default, all known users. An unknown user gets the general list.
            top: The most items in a list.
            items: The candidates. By default, all known items. Unknown ones are ignored.
            exclude: Further (user, item) pairs to leave out, in any form that `load_data` takes.
            explain: Whether to add the trusted people and own items that contributed most to each score.
        """
        require(top >= 1, "top must be at least 1")
        data = self.data
        names = data.users.names if users is None else as_ids(users).unique()
        require(len(names), "no users were given")
        rows = data.users.find(names)
        candidates = np.arange(len(data.items), dtype=np.int32)
        if items is not None:
            candidates = np.setdiff1d(data.items.find(as_ids(items)), [UNKNOWN]).astype(np.int32)
            require(len(candidates), "the model knows none of the candidate items")
        excluded = rows_or_empty(data.seen, rows)
        if exclude is not None:
            barred_users, barred_items = read_pairs(exclude, known=data.users, allow_empty=True)
            excluded = excluded + pair_matrix(
                Ids(names).find(barred_users), data.items.find(barred_items), excluded.shape
            )
        explainer = self._full_scorer("gives no reasons") if explain else None

        lists = self.scorer.top(data, rows, min(top, len(candidates)), candidates, excluded)
        who, place = np.nonzero(lists.items != UNKNOWN)
        chosen = lists.items[who, place]
        columns = {"user": names.take(who), "rank": place + 1, "item": data.items.names.take(chosen)}
        columns["score"] = lists.scores[who, place]
        if isinstance(self.scorer, FullScorer):
            columns["prediction"] = self.scorer.predict(data, rows[who], chosen).rating
        columns["fallback"] = ~take_known(data.active_users, rows[who], False)
        if explainer:
            people, own_items = explainer.reasons(data, rows[who], chosen)
            columns |= {
                "because_trusts": _name_lists(people, data.users),
                "because_rated": _name_lists(own_items, data.items),
            }
        return pa.table(columns)

    def with_activity(
        self, ratings: Source | None = None, trust: Source | None = None, options: ReadOptions = DEFAULT_OPTIONS
    ) -> "Model":
        """A model that also knows these ratings and links, of new or known users, with no retraining."""
        scorer = self._full_scorer("needs retraining to use new ratings or links")
        require(
            trust is None or self.data.trust is not None,
            "this model learned without trust and needs retraining to use it",
        )
        data, changed = merge_activity(self.data, ratings, trust, options)
        return dataclasses.replace(self, data=data, scorer=scorer.fold_in(data, changed))

    def save(self, path: PathLike) -> None:
        """Writes the model, atomically. The file holds the users' ids, ratings and links."""
        content = {name: getattr(self, name) for name in _SAVED}
        storage.write(path, content | {"data": dataclasses.replace(self.data, name="training data", notes=())})

    def _rows(self, users: pa.Array, items: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        return self.data.users.find(users), self.data.items.find(items)

    def _full_scorer(self, complaint: str) -> FullScorer:
        if not isinstance(self.scorer, FullScorer):
            raise InputError(f"{self.name} {complaint}; only trustblend can do this")
        return self.scorer


def load(path: PathLike) -> Model:
    """Opens a saved model."""
    content = storage.read(path)
    require(isinstance(content, dict) and set(content) == set(_SAVED), f"{path} is not a trustjax model file")
    return Model(**content)


def _paired(users: Any, items: Any) -> tuple[pa.Array, pa.Array]:
    users, items = as_ids(users), as_ids(items)
    if len(users) == 1:
        users = pa.repeat(users[0], len(items))
    elif len(items) == 1:
        items = pa.repeat(items[0], len(users))
    require(len(users) == len(items), f"got {len(users)} users and {len(items)} items; give one of each for every pair")
    return users, items


def _name_lists(rows: np.ndarray, ids: Ids) -> pa.Array:
    known = rows != UNKNOWN
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(known.sum(axis=1))]), ids.names.take(rows[known]))
