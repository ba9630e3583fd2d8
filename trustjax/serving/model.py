"""A fitted model, as users call it: raw ids in, ratings and lists out."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import pair_matrix, rows_or_empty
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN, Ids, as_ids
from trustjax.data.merging import read_activity
from trustjax.data.readers import DEFAULT_OPTIONS, ReadOptions, Source, read_pairs
from trustjax.errors import InputError, require, require_choice
from trustjax.files import PathLike
from trustjax.recipes.config import Config
from trustjax.registry import config_class
from trustjax.serving import axes, storage
from trustjax.serving.fitted import Fitted, Rated
from trustjax.serving.ranking import Lists
from trustjax.serving.scorer import (
    Compares,
    Distributes,
    Distribution,
    Embeds,
    Explains,
    Extends,
    Ranks,
    Rates,
    Scorer,
    derived,
    ranker_of,
    rater_of,
)
from trustjax.training.search import Trial

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model.

    Attributes:
        name, hparams: The model's name and every hyperparameter, chosen ones included.
        fitted: What it learned, and from what. `data` and `scorer` give the two.
        validation: Its scores on validation data.
        curve: Rows of (step, loss, validation `metric`) for the chosen settings, if it was trained by steps.
        trials: The settings that tuning tried, the chosen one first. Not saved.
        seconds: The time that each phase of the fit took. Not saved.
        notes: What a user should know about the fit, such as how it was validated. Not saved.
    """

    name: str
    hparams: dict[str, Any]
    fitted: Fitted
    validation: dict[str, float]
    curve: np.ndarray | None = None
    trials: Sequence[Trial] = ()
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"<{self.name} on {self.data}>"

    @property
    def data(self) -> Dataset:
        """The training data, with any new activity."""
        return self.fitted.whole.data

    @property
    def scorer(self) -> Scorer:
        """The learned state, which works on the rows of `data`."""
        return self.fitted.whole.scorer

    @property
    def rater(self) -> Rates | None:
        """The part of `scorer` that predicts ratings, if any."""
        return rater_of(self.scorer)

    @property
    def ranker(self) -> Ranks:
        """The part of `scorer` that makes lists."""
        return ranker_of(self.scorer)

    @property
    def metric(self) -> str:
        """The score that tuned and stopped the model."""
        return "ndcg" if self.hparams["task"] == "lists" else "rmse"

    @property
    def config(self) -> Config:
        """The config that fits this model again with no search."""
        return config_class(self.name).create(**self.hparams)

    # Ratings

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The predicted rating of each pair. A single user or item pairs with each of the other."""
        return self._rated(*_paired(users, items)).rating

    def predict_table(self, users: Any, items: Any) -> pa.Table:
        """`predict` as a table of user, item, prediction and fallback.

        A fallback is a pair whose user or item is unknown, or that the model's own rule cannot predict. A model with
        a distribution adds the median, and the ends `low` and `high` of an interval that holds at least 80%.
        """
        users, items = _paired(users, items)
        found, more = self._rated(users, items), {}
        if found.distribution is not None:
            quantiles = {"median": 0.5, "low": 0.1, "high": 0.9}
            more = {name: found.distribution.quantile(share) for name, share in quantiles.items()}
        fallback = ~(found.known & found.covered)
        return pa.table({"user": users, "item": items, "prediction": found.rating, "fallback": fallback, **more})

    def distribution(self, users: Any, items: Any) -> Distribution:
        """The probability of each rating level for each pair."""
        found = self._rated(*_paired(users, items)).distribution
        return self._able(found, Distribution, "gives no distribution; only trustblend can do this")

    # Lists

    def recommend(
        self,
        users: Any = None,
        top: int = 10,
        *,
        items: Any = None,
        exclude: Source | None = None,
        explain: bool = False,
    ) -> pa.Table:
        """Each user's best new items, as a table of user, rank, item and score.

        Args:
            users: One id or several. By default, all known users. An unknown user gets the general list.
            top: The most items in a list.
            items: The candidates. By default, all known items. Unknown ones are ignored.
            exclude: Further (user, item) pairs to leave out, in any form that `load_data` takes.
            explain: Whether to add the trusted people and own items that contributed most to each score.
        """
        data, names, parts = self.fitted.counted, self._asked("users", users, top), []
        candidates = data.all_items
        if items is not None:
            candidates = np.setdiff1d(data.items.find(as_ids(items)), [UNKNOWN]).astype(np.int32)
            require(len(candidates), "the model knows none of the candidate items")
        if exclude is not None:
            barred_users, barred_items = read_pairs(exclude, DEFAULT_OPTIONS, data.users, data.items, allow_empty=True)
            shape = len(names), len(data.items)
            barred = pair_matrix(Ids(names).find(barred_users), data.items.find(barred_items), shape)
        for group in self.fitted.groups(names):
            ranker, rater = ranker_of(group.scorer), rater_of(group.scorer)
            explainer = explain and self._able(ranker, Explains, "gives no reasons; only trustblend can do this")
            excluded = rows_or_empty(group.own.seen, group.rows)
            if exclude is not None:
                excluded = excluded + barred[group.positions]
            lists = ranker.top(data, group.rows, min(top, len(candidates)), candidates, excluded)
            who, columns = _listed(lists, names.take(group.positions), data.items, "user", "item")
            pairs = data, group.rows[who], lists.items[lists.items != UNKNOWN]
            if isinstance(rater, Distributes):
                columns["prediction"] = rater.distribution(*pairs).mean
            columns["fallback"] = ~group.active[who]
            if explainer:
                people, own_items = explainer.reasons(*pairs)
                columns["because_trusts"] = _name_lists(people, data.users)
                columns["because_rated"] = _name_lists(own_items, data.items)
            parts.append((group.positions[who], columns))
        return _in_order(parts)

    def similar(self, items: Any = None, top: int = 10) -> pa.Table:
        """The items most like each of `items` (by default, all), as a table of item, rank, similar and score."""
        data, names = self.fitted.counted, self._asked("items", items, top)
        comparer = self._able(ranker_of(self.fitted.scorer), Compares, "cannot say which items are alike")
        rows = data.items.find(names)
        require((rows != UNKNOWN).any(), f"the model does not know the item {names[0].as_py()!r}")
        lists = comparer.similar(data, rows[rows != UNKNOWN], min(top, len(data.items)))
        return pa.table(_listed(lists, names.filter(rows != UNKNOWN), data.items, "item", "similar")[1])

    def follow(self, users: Any = None, top: int = 10) -> pa.Table:
        """People whom each user is likely to trust and does not yet, as a table of user, rank, trustee and score."""
        from trustjax.graph.suggestions import link_index, suggest_trustees  # they bring Numba with them

        data, names = self.fitted.counted, self._asked("users", users, top)
        require(data.links is not None, f"this {self.name} holds no links; train a model that reads them, with --trust")
        index = derived(data, data, "link index", lambda: link_index(data))
        lists = Lists(*suggest_trustees(index, self.fitted.profiles(names), min(top, len(data.users))))
        return pa.table(_listed(lists, names, data.users, "user", "trustee")[1])

    def embeddings(self, of: str = "users") -> pa.Table:
        """A table of an id and a `vector` for each of the `users` or `items`.

        Where the model's score has that form, it is the dot product of a user's and an item's vector.
        """
        require_choice("kind of embedding", of, ("users", "items"))
        table = self._able(self.ranker, Embeds, "has no embeddings").embeddings(self.fitted.whole.counted)[
            of == "items"
        ]
        vectors = pa.FixedSizeListArray.from_arrays(np.ravel(table).astype(np.float32), table.shape[1])
        return pa.table({of.removesuffix("s"): getattr(self.data, of).names, "vector": vectors})

    # Changes

    def with_activity(
        self,
        ratings: Source | None = None,
        trust: Source | None = None,
        options: ReadOptions = DEFAULT_OPTIONS,
        *,
        interactions: Source | None = None,
        distrust: Source | None = None,
    ) -> "Model":
        """A model that also knows these events and links, of new or known users, with no retraining."""
        data = self.fitted.data
        require(self.fitted.can(Extends), f"{self.name} needs retraining to use new activity")
        new = read_activity(data, ratings, trust, options, interactions=interactions, distrust=distrust)
        without = "this model learned without {}, and needs retraining to use new {}"
        require(data.has_ratings or not new.has_ratings, without.format("ratings", "ones"))
        require(data.links is not None or new.links is None, without.format("trust", "links"))
        return dataclasses.replace(self, fitted=self.fitted.with_rows(new)) if len(new.users) else self

    def forget(self, users: Any) -> "Model":
        """A model without these users' ids, events, links and own vectors. Unknown ids are ignored."""
        data = self.data
        kept = ~np.isin(np.arange(len(data.users)), data.users.find(as_ids(users)))
        rest = data.with_only(kept, np.ones(len(data.items), bool))
        require(len(rest) and rest.has_ratings == data.has_ratings, "forgetting these users would leave no data")
        rest = dataclasses.replace(rest, declared_scale=data.scale if data.has_ratings else None)
        # An item that only they had would still give them away.
        rest_items = np.bincount(rest.events.item, minlength=len(data.items)) > 0
        rest = rest.with_only(np.ones(len(rest.users), bool), rest_items)
        whole, masks = self.fitted.whole, {"users": kept, "items": rest_items}
        defence = whole.defence and axes.with_only(whole.defence, masks)
        return dataclasses.replace(self, fitted=Fitted(rest, axes.with_only(whole.scorer, masks), defence))

    def save(self, path: PathLike) -> None:
        """Writes the model, atomically and for its owner's eyes only: it holds the users' ids, events and links."""
        storage.write(path, storage.Saved(self.name, self.hparams, self.fitted, self.validation, self.curve))

    def _asked(self, kind: str, ids: Any, top: int) -> pa.Array:
        require(top >= 1, "top must be at least 1")
        names = getattr(self.data, kind).names if ids is None else as_ids(ids).unique()
        require(len(names), f"no {kind} were given")
        return names

    def _rated(self, users: pa.Array, items: pa.Array) -> Rated:
        data = self.fitted.data
        cause = "with the task lists" if data.has_ratings else "from interactions alone"
        self._able(rater_of(self.fitted.scorer), Rates, f"learned {cause}, so it predicts no ratings; use recommend")
        return self.fitted.rate(users, data.items.find(items))

    def _able(self, part: object, ability: Any, complaint: str) -> Any:
        if not isinstance(part, ability):
            raise InputError(f"{self.name} {complaint}")
        return part


def load(path: PathLike) -> Model:
    """Opens a saved model."""
    return Model(**vars(storage.read(path)))


def _paired(users: Any, items: Any) -> tuple[pa.Array, pa.Array]:
    users, items = as_ids(users), as_ids(items)
    if len(users) == 1:
        users = pa.repeat(users[0], len(items))
    elif len(items) == 1:
        items = pa.repeat(items[0], len(users))
    require(len(users) == len(items), f"got {len(users)} users and {len(items)} items; give one of each for every pair")
    return users, items


def _listed(lists: Lists, askers: pa.Array, ids: Ids, asker: str, entry: str) -> tuple[np.ndarray, dict[str, Any]]:
    """The row of each entry of some lists, and their columns under the names `asker` and `entry`."""
    who, place = np.nonzero(lists.items != UNKNOWN)
    entries = ids.names.take(lists.items[who, place])
    return who, {asker: askers.take(who), "rank": place + 1, entry: entries, "score": lists.scores[who, place]}


def _in_order(parts: list[tuple[np.ndarray, dict[str, Any]]]) -> pa.Table:
    """One table from groups of rows, sorted by their positions in the request."""
    tables = [pa.table(columns) for _, columns in parts]
    if len(tables) == 1:
        return tables[0]
    order = np.argsort(np.concatenate([positions for positions, _ in parts]), kind="stable")
    return pa.concat_tables(tables, promote_options="permissive").take(order)


def _name_lists(rows: np.ndarray, ids: Ids) -> pa.Array:
    known = rows != UNKNOWN
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(known.sum(axis=1))]), ids.names.take(rows[known]))
