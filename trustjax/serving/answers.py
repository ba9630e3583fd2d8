"""Answering for profiles: lists from a shelf, with their last stage and their reasons; ratings; and similar items."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import holds, rows_or_empty, take_known
from trustjax.data.ids import UNKNOWN
from trustjax.data.profiles import Profiles
from trustjax.serving import axes, shelves, variety
from trustjax.serving.fitted import Fitted, Users
from trustjax.serving.placement import accelerators
from trustjax.serving.scorer import Compares, Distribution, Explains, Prediction
from trustjax.serving.top import Lists, Shelf, side_by_side
from trustjax.threads import in_chunks

REASONS = 3  # of each kind
_USERS_AT_ONCE, _MORE_ON_A_DEVICE = 512, 16
_DEEPEST = 10_000  # how far down a list is searched for items within the caps


class Request(NamedTuple):
    """What is asked of each user's list.

    Attributes:
        personal: `trustees` or `again`, which narrows the shelf for each user.
        excluded: [users, items] further pairs to leave out.
        interests: Parts of the shelf, whose lists take turns.
    """

    top: int
    shelf: Shelf
    personal: str | None = None
    excluded: sp.csr_array | None = None
    interests: tuple[Shelf, ...] = ()
    diversity: float = 0.0
    caps: tuple[variety.Cap, ...] = ()
    explain: bool = False


class Answer(NamedTuple):
    """Some users' lists, and whether anything is known of each. The rest has an entry for each place, or is None."""

    lists: Lists
    known: np.ndarray
    ratings: np.ndarray | None
    reasons: np.ndarray | None  # [2, users, places, REASONS]: trustees, then own items


def lists_for(users: Users, request: Request, *, rated: bool = False) -> Answer:
    """Each user's list. If `rated`, a model with a distribution adds its predicted ratings."""
    fitted, shape = users.fitted, (len(users.names), request.top)
    rater = fitted.rater if rated and hasattr(fitted.rater, "levels") else None
    reasons = np.full((2, *shape, REASONS), UNKNOWN, np.int32) if request.explain else None
    answer = Answer(Lists.empty(*shape), np.zeros(shape[0], bool), None if rater is None else np.zeros(shape), reasons)
    rankers, size = _placed(fitted.ranker, shape[0])

    def block(positions: np.ndarray, profiles: Profiles) -> None:
        if request.personal or fitted.defence is None:
            return serve(positions, profiles, request.shelf)
        for some, shelf in _by_shelf(fitted, request.shelf, fitted.defence.sees_group_items(profiles)):
            serve(positions[some], profiles.take(some), shelf)

    def serve(positions: np.ndarray, profiles: Profiles, shelf: Shelf) -> None:
        own = request._replace(
            shelf=shelf, excluded=None if request.excluded is None else rows_or_empty(request.excluded, positions)
        )
        if request.personal:
            own = own._replace(shelf=own.shelf.only(shelves.personal(request.personal, fitted.ranker.data, profiles)))
        lists = _finished(fitted, next(rankers), profiles, own)
        answer.lists.put(positions, lists)
        answer.known[positions] = _is_known(profiles) | bool(request.interests)
        who, place = np.nonzero(lists.items != UNKNOWN)
        if rater is not None and answer.ratings is not None:
            answer.ratings[positions[who], place] = rater.predict(profiles, who, lists.items[who, place]).rating
        if reasons is not None and len(who):
            reasons[:, positions, : lists.items.shape[1]] = _reasons(fitted, profiles, own, lists.items)

    if request.shelf.count:
        users.in_blocks(1 if request.personal else size, block)
    return answer


def _by_shelf(fitted: Fitted, shelf: Shelf, of_group: np.ndarray) -> list[tuple[np.ndarray, Shelf]]:
    """The askers who are of a group, with the whole shelf, and the others, with the core's part of it."""
    parts = (np.flatnonzero(of_group), shelf), (np.flatnonzero(~of_group), fitted.for_core(shelf))
    return [(askers, own) for askers, own in parts if len(askers) and own.count]


def _placed(scorer: Any, askers: int) -> tuple[Any, int]:
    """Copies of a scorer that take turns, one on each accelerator if the job is large; and the size of a block."""
    size = getattr(scorer, "users_at_once", _USERS_AT_ONCE)
    if devices := accelerators(askers * getattr(scorer, "scores_each", 0)):
        return itertools.cycle([axes.placed(scorer, device) for device in devices]), size * _MORE_ON_A_DEVICE
    return itertools.repeat(scorer), size


def _is_known(profiles: Profiles) -> np.ndarray:
    own, links = profiles.own, profiles.links
    signs = own.user_counts + np.diff(links.trustees.indptr + links.trusters.indptr)
    if own.user_attributes is not None:
        signs += np.diff(own.user_attributes.tokens.indptr + own.user_attributes.wishes.indptr)
    return signs > 0


def _finished(fitted: Fitted, ranker: Any, profiles: Profiles, request: Request) -> Lists:
    """Further pairs are left out after the last stage, so that leaving out one page gives the next."""
    seen, excluded, count = profiles.own.seen, request.excluded, request.top
    if not request.shelf.count:
        return Lists.empty(len(profiles.rows), 0)
    if not (request.interests or request.diversity or request.caps):
        return ranker.top(profiles, request.shelf, count, seen if excluded is None else seen + excluded)
    depth = wanted = count + (0 if excluded is None else np.diff(excluded.indptr).max())
    while True:
        lists = _in_turns(ranker, profiles, request, -(-depth // variety.WINDOW) * variety.WINDOW)
        if request.diversity:
            lists = variety.diversified(lists, comparer_of(fitted).likeness, request.diversity, depth)
        kept = variety.within_caps(lists, request.caps, wanted) if request.caps else lists.items != UNKNOWN
        if kept.sum(axis=1).min() >= wanted or depth >= min(request.shelf.count, max(_DEEPEST, wanted)):
            return _only(lists, kept if excluded is None else kept & ~holds(excluded, lists.items), count)
        depth *= 5


def _in_turns(ranker: Any, profiles: Profiles, request: Request, count: int) -> Lists:
    """The interests' lists take turns. The plain list joins them for a user with a history, and else follows them."""
    users, seen = len(profiles.rows), profiles.own.seen
    parts = [Lists.empty(users, count) for _ in range(len(request.interests) + 1)]
    for part, wish in zip(parts, [*request.interests, None], strict=True):
        shelf = request.shelf if wish is None or wish.is_whole else request.shelf.within(wish.mask)
        if shelf.count:
            part.put(slice(None), ranker.top(profiles, shelf, count, seen))
    if not request.interests:
        return parts[0]
    turns = np.tile(np.arange(count), (users, len(parts)))
    turns[~_is_known(profiles), -count:] += count
    lists = Lists(*(np.take_along_axis(each, turns.argsort(kind="stable"), 1) for each in side_by_side(*parts)))
    order = lists.items.argsort(kind="stable")
    is_first = np.diff(np.take_along_axis(lists.items, order, 1), prepend=UNKNOWN) != 0
    return _only(lists, np.take_along_axis(is_first, order.argsort(), 1), count)


def _only(lists: Lists, kept: np.ndarray, count: int) -> Lists:
    order = (~kept).argsort(kind="stable")[:, :count]
    items, scores = np.where(kept, lists.items, UNKNOWN), np.where(kept, lists.scores, -np.inf)
    return Lists(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))


def _reasons(fitted: Fitted, profiles: Profiles, request: Request, items: np.ndarray) -> np.ndarray:
    """On the shelf `trustees`, any model can name those who liked the item."""
    found, ranker = np.full((2, *items.shape, REASONS), UNKNOWN, np.int32), fitted.ranker
    if isinstance(ranker, Explains):
        found[:] = ranker.reasons(profiles, request.shelf, items)
    if request.personal == "trustees":
        trustees = profiles.links.trustees
        people = trustees.indices[np.argsort(-trustees.data, kind="stable")]
        liked = shelves.liked_by(ranker.data, people)[:, items[0]].toarray().T
        first = Lists(np.broadcast_to(people, liked.shape), np.zeros(liked.shape))
        found[0, 0, :, : len(people)] = _only(first, liked, REASONS).items
    return found


def ratings_for(users: Users, who: np.ndarray, items: np.ndarray) -> tuple[Prediction, np.ndarray]:
    """For pairs of a position among `users` and an item: the prediction, and whether the model knows both."""
    rater: Any = users.fitted.rater
    by_user = sp.csr_array((np.arange(len(who)), (who, np.arange(len(who)))), shape=(len(users.names), len(who)))
    levels, data = getattr(rater, "levels", None), users.fitted.ranker.data
    distribution = levels and Distribution(levels.values, np.zeros((len(who), len(levels.values))))
    found = Prediction(np.zeros(len(who)), np.zeros(len(who), bool), distribution)
    known = take_known(data.rated_items, items, False)

    def block(positions: np.ndarray, profiles: Profiles) -> None:
        own = rows_or_empty(by_user, positions)
        pairs, places = own.data, np.arange(len(positions)).repeat(np.diff(own.indptr))
        found.rating[pairs], found.covered[pairs], shares = rater.predict(profiles, places, items[pairs])
        known[pairs] &= _is_known(profiles)[places]
        if distribution is not None:
            distribution.probabilities[pairs] = shares.probabilities

    users.in_blocks(4 * _USERS_AT_ONCE, block)
    return found, known


def comparer_of(fitted: Fitted) -> Compares:
    """The scorer's own idea of which items are alike, or else the data's."""
    ranker: Any = fitted.ranker
    return ranker if hasattr(ranker, "similar") else fitted.likeness


def similar_to(fitted: Fitted, items: np.ndarray, shelf: Shelf, count: int) -> Lists:
    """Where a model's vectors say nothing of an item, its attributes do."""
    lists, (comparers, size) = Lists.empty(len(items), count), _placed(comparer_of(fitted), len(items))
    of_group = np.zeros(len(items), bool) if fitted.defence is None else fitted.defence.group_items[items]

    def block(start: int, stop: int) -> None:
        for some, own in _by_shelf(fitted, shelf, of_group[start:stop]):
            positions = start + some
            lists.put(positions, next(comparers).similar(items[positions], own, count))
            unplaced = positions[lists.items[positions, 0] == UNKNOWN]
            if len(unplaced) and fitted.data.item_attributes is not None:
                lists.put(unplaced, fitted.likeness.similar(items[unplaced], own, count))

    in_chunks(block, len(items), size)
    return lists
