"""A fitted model, as users call it: raw ids in, ratings and lists out."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trustjax import registry
from trustjax.data.dataset import Dataset
from trustjax.data.ids import UNKNOWN, Ids, as_ids
from trustjax.data.loading import load_activity
from trustjax.data.merging import merged
from trustjax.data.profiles import Profiles
from trustjax.data.readers import DEFAULT_OPTIONS, ReadOptions, Source
from trustjax.errors import InputError, require, require_choice
from trustjax.files import PathLike
from trustjax.prepared import once
from trustjax.serving import answers, requests, storage
from trustjax.serving.fitted import Fitted, Users
from trustjax.serving.scorer import Distribution, Embeds, Prediction
from trustjax.serving.shelves import Conditions, parse
from trustjax.serving.top import Lists


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model.

    Attributes:
        name, hparams: The model's name and every hyperparameter, chosen ones included.
        fitted: What it learned, and from what.
        validation: Its scores on validation data.
        curve: Rows of (step, loss, validation `metric`) for the chosen settings, if it was trained by steps.
        trials: The settings that tuning tried, the chosen one first. Not saved.
        seconds: The time that each phase of the fit took. Not saved.
        notes: What a user should know about the fit, such as how it was validated. Not saved.
        recent: New activity that is not merged yet, and so counts for its own users alone.
    """

    name: str
    hparams: dict[str, Any]
    fitted: Fitted
    validation: dict[str, float]
    curve: np.ndarray | None = None
    trials: Sequence[Any] = ()
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()
    recent: Dataset | None = None

    def __repr__(self) -> str:
        beside = "" if self.recent is None else f", and new activity of {len(self.recent.users):,} users"
        return f"<{self.name} on {self.fitted.data}{beside}>"

    @once
    def data(self) -> Dataset:
        """The training data, with any new activity. No request reads this."""
        return self.fitted.data if self.recent is None else merged(self.fitted.data, self.recent)

    @once
    def users(self) -> Ids:
        """Every known user."""
        return self.fitted.data.users if self.recent is None else self.fitted.data.users.extended(self.recent.users)

    @property
    def items(self) -> Ids:
        """Every known item."""
        return self.fitted.data.items

    @property
    def metric(self) -> str:
        """The score that tuned and stopped the model."""
        return "ndcg" if self.hparams["task"] == "lists" else "rmse"

    @property
    def config(self) -> Any:
        """The config that fits this model again with no search."""
        return registry.built_in_class(self.name).create(**self.hparams)

    # Ratings

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The predicted rating of each pair. A single user or item pairs with each of the other."""
        return self.rate(*_paired(users, items))[0].rating

    def predict_table(self, users: Any, items: Any) -> pa.Table:
        """`predict` as a table of user, item, prediction and fallback.

        A fallback is a pair whose user or item is unknown, or that the model's own rule cannot predict. A model with
        a distribution adds the median, and the ends `low` and `high` of an interval that holds at least 80%.
        """
        users, items = _paired(users, items)
        found, known = self.rate(users, items)
        columns = {"user": users, "item": items, "prediction": found.rating, "fallback": ~(known & found.covered)}
        if found.distribution is not None:
            quantiles = {"median": 0.5, "low": 0.1, "high": 0.9}
            columns |= {name: found.distribution.quantile(share) for name, share in quantiles.items()}
        return pa.table(columns)

    def distribution(self, users: Any, items: Any) -> Distribution:
        """The probability of each rating level for each pair."""
        if (found := self.rate(*_paired(users, items))[0].distribution) is None:
            raise InputError(f"{self.name} gives no distribution; only trustblend can do this")
        return found

    def rate(self, users: pa.Array, items: pa.Array) -> tuple[Prediction, np.ndarray]:
        """What the three calls above draw on: the prediction for pairs of ids, and whether the model knows both."""
        cause = "with the task lists" if self.fitted.data.has_ratings else "from interactions alone"
        require(self.fitted.rater is not None, f"{self.name} learned {cause}, so it predicts no ratings; use recommend")
        who = users.dictionary_encode()
        asked = Users(self.fitted, self.recent, who.dictionary)
        return answers.ratings_for(asked, who.indices.to_numpy(), self.items.find(items))

    # Lists

    def recommend(
        self,
        users: Any = None,
        top: int = 10,
        *,
        items: Any = None,
        exclude: Source | None = None,
        explain: bool = False,
        only: Conditions | None = None,
        shelf: str | None = None,
        interests: Conditions | None = None,
        diversity: float = 0.0,
        at_most: Conditions | None = None,
    ) -> pa.Table:
        """Each user's best new items, as a table of user, rank, item and score.

        Args:
            users: One id or several. By default, all known users. An unknown user gets the general list.
            top: The most items in a list.
            items: The items to choose from. By default, all. Unknown ones are ignored.
            exclude: Further (user, item) pairs to leave out, in any form that `load_data` takes.
            explain: Whether to add the trusted people and own items that contributed most to each score.
            only: Conditions on the items' attributes, such as `["city=Phoenix", "price<20"]` or `{"city": "Mesa"}`.
            shelf: `trustees` for what trustees liked, `new` for new items, or `again` for the user's own.
            interests: Attribute values, such as `"genre=jazz"`, each of which is to be present in the list.
            diversity: From 0 to 1, how much an item loses by being like one above it.
            at_most: Caps on the entries that share a value, such as `"author=2"`.
        """
        asked = Users(self.fitted, self.recent, self._asked("users", users, top))
        wishes: dict[str, Any] = {
            "only": only,
            "shelf": shelf,
            "interests": interests,
            "diversity": diversity,
            "at_most": at_most,
        }
        request = requests.for_lists(self.name, asked, top, items=items, exclude=exclude, explain=explain, **wishes)
        answer = answers.lists_for(asked, request, rated=True)
        who, place, columns = _listed(answer.lists, asked.names, self.items, "user", "item")
        if answer.ratings is not None:
            columns["prediction"] = answer.ratings[who, place]
        columns["fallback"] = ~answer.known[who]
        if answer.reasons is not None:
            columns["because_trusts"] = _name_lists(answer.reasons[0, who, place], self.fitted.data.users)
            columns["because_rated"] = _name_lists(answer.reasons[1, who, place], self.items)
        return pa.table(columns)

    def lists(self, users: pa.Array, top: int, **options: Any) -> Lists:
        """`recommend` as arrays of item rows and scores, for distinct ids as text."""
        asked = Users(self.fitted, self.recent, users)
        return answers.lists_for(asked, requests.for_lists(self.name, asked, top, **options)).lists

    def similar(self, items: Any = None, top: int = 10, *, only: Conditions | None = None) -> pa.Table:
        """The items most like each of `items` (by default, all), as a table of item, rank, similar and score.

        An item with too few users to connect people has rows only by its attributes. `only` is as for `recommend`.
        """
        fitted, names = self.fitted, self._asked("items", items, top)
        can_compare = hasattr(fitted.ranker, "similar") or fitted.data.item_attributes is not None
        require(can_compare, f"{self.name} cannot say which items are alike")
        rows, shelf = self.items.find(names), fitted.shelves.shelf(parse("only", only))
        require((rows != UNKNOWN).any(), f"the model does not know the item {names[0].as_py()!r}")
        lists = answers.similar_to(fitted, rows[rows != UNKNOWN], shelf, min(top, len(self.items)))
        return pa.table(_listed(lists, names.filter(rows != UNKNOWN), self.items, "item", "similar")[2])

    def follow(self, users: Any = None, top: int = 10) -> pa.Table:
        """People whom each user is likely to trust and does not yet, as a table of user, rank, trustee and score."""
        from trustjax.serving.follow import suggest_trustees  # it brings Numba with it

        data, asked = self.fitted.ranker.data, Users(self.fitted, self.recent, self._asked("users", users, top))
        require(data.links is not None, f"this {self.name} holds no links; train a model that reads them, with --trust")
        lists = Lists.empty(len(asked.names), min(top, len(data.users)))
        asked.in_blocks(128, lambda at, profiles: lists.put(at, suggest_trustees(data, profiles, lists.items.shape[1])))
        return pa.table(_listed(lists, asked.names, data.users, "user", "trustee")[2])

    def embeddings(self, of: str = "users") -> pa.Table:
        """A table of an id and a `vector` for each of the `users` or `items`.

        Where the model's score has that form, it is the dot product of a user's and an item's vector.
        """
        require_choice("kind of embedding", of, ("users", "items"))
        if not isinstance(ranker := self.fitted.ranker, Embeds):
            raise InputError(f"{self.name} has no embeddings")

        def block(positions: np.ndarray, profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
            return positions, ranker.user_vectors(profiles)

        if of == "items":
            table = ranker.item_vectors()
        else:
            positions, parts = zip(
                *Users(self.fitted, self.recent, self.users.names).in_blocks(4096, block), strict=True
            )
            table = np.concatenate(parts, dtype=np.float32)[np.concatenate(positions).argsort()]
        vectors = pa.FixedSizeListArray.from_arrays(np.ravel(table).astype(np.float32, copy=False), table.shape[1])
        return pa.table({of.removesuffix("s"): getattr(self, of).names, "vector": vectors})

    # Changes

    def with_activity(
        self,
        ratings: Source | None = None,
        trust: Source | None = None,
        options: ReadOptions = DEFAULT_OPTIONS,
        *,
        interactions: Source | None = None,
        distrust: Source | None = None,
        item_attributes: Source | None = None,
        user_attributes: Source | None = None,
    ) -> "Model":
        """A model that also knows these events, links and attributes, of new or known ids, with no retraining."""
        data, more = self.fitted.data, {"interactions": interactions, "distrust": distrust}
        more |= {"item_attributes": item_attributes, "user_attributes": user_attributes}
        new = load_activity(data, self.recent, options, ratings, trust, **more)
        without = "this model learned without {}, and needs retraining to use new {}"
        require(data.has_ratings or not new.has_ratings, without.format("ratings", "ones"))
        require(data.links is not None or new.links is None, without.format("trust", "links"))
        if not (len(new.users) or len(new.items)):
            return self
        changed = self.beside(new)
        return (
            changed if changed.recent is not None and self.fitted.can_keep_beside(changed.recent) else changed.merged()
        )

    def beside(self, new: Dataset) -> "Model":
        """A model in which more rows count for their own users alone. They must be of known items."""
        recent = self.fitted.data.of_users(np.zeros(0, np.int32)) if self.recent is None else self.recent
        return dataclasses.replace(self, recent=merged(recent, new))

    def merged(self) -> "Model":
        """A model in which all new activity counts for everyone."""
        return (
            self
            if self.recent is None
            else dataclasses.replace(self, fitted=self.fitted.merged(self.recent), recent=None)
        )

    def forget(self, users: Any = (), *, items: Any = ()) -> "Model":
        """A model without these users' ids, events, links, attributes and own vectors, and without these items.

        An item that only those users had goes too, unless it is in the catalogue. Unknown ids are ignored.
        """
        fitted = self.merged().fitted
        data = fitted.data
        kept_users, kept_items = (
            ~np.isin(np.arange(len(ids)), ids.find(as_ids(names)))
            for ids, names in ((data.users, users), (data.items, items))
        )
        rest = data.with_events(kept_users[data.events.user] & kept_items[data.events.item])
        require(len(rest) and rest.has_ratings == data.has_ratings, "forgetting these would leave no data")
        return dataclasses.replace(
            self, fitted=fitted.with_only(kept_users, kept_items & rest.known_items), recent=None
        )

    def save(self, path: PathLike) -> None:
        """Merges any new activity, and writes the model atomically and for its owner's eyes only."""
        storage.write(path, storage.Saved(self.name, self.hparams, self.merged().fitted, self.validation, self.curve))

    def _asked(self, kind: str, ids: Any, top: int) -> pa.Array:
        require(isinstance(top, numbers.Integral) and top >= 1, "--top must be a whole number, and at least 1")
        names = getattr(self, kind).names if ids is None else as_ids(ids).unique()
        require(len(names), f"no {kind} were given")
        return names


def load(path: PathLike, *, signals: Sequence[type] = ()) -> Model:
    """Opens a saved model. If its ranker has `signals` of your own, give their classes."""
    return Model(**vars(storage.read(path, signals)))


def _paired(users: Any, items: Any) -> tuple[pa.Array, pa.Array]:
    users, items = as_ids(users), as_ids(items)
    if len(users) == 1:
        users = pa.repeat(users[0], len(items))
    elif len(items) == 1:
        items = pa.repeat(items[0], len(users))
    require(len(users) == len(items), f"got {len(users)} users and {len(items)} items; give one of each for every pair")
    return users, items


def _listed(
    lists: Lists, askers: pa.Array, ids: Ids, asker: str, entry: str
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The row and place of each entry of some lists, and their columns under the names `asker` and `entry`."""
    who, place = np.nonzero(lists.items != UNKNOWN)
    entries, scores = ids.names.take(lists.items[who, place]), lists.scores[who, place]
    return who, place, {asker: askers.take(who), "rank": place + 1, entry: entries, "score": scores}


def _name_lists(rows: np.ndarray, ids: Ids) -> pa.Array:
    known = rows != UNKNOWN
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(known.sum(axis=1))]), ids.names.take(rows[known]))
