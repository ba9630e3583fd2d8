"""Learning the ranker: its signals, lists from hold-outs, and the listwise network."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import only_entries
from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.recipes.tasks import VALIDATION_TOP, list_scores, validation_users
from trustjax.serving.top import Shelf
from trustjax.training.run import Run
from trustjax.trustblend.network import Network
from trustjax.trustblend.ranker.examples import HoldOut, Targets, hold_outs, marked_lists
from trustjax.trustblend.ranker.index import Index
from trustjax.trustblend.ranker.ranker import Ranker
from trustjax.trustblend.training import Examples, concatenate, learn_network

_SAMPLED = 40  # candidates in a list for training
# Hold-outs are added until one of these is reached. Twice the lists gain under 1% of NDCG on the benchmark splits.
_ENOUGH_LISTS, _ENOUGH_USERS, _ENOUGH_PAIRS = 10_000, 30_000, 2_000_000
_VALIDATION_USERS = 1500  # in each hold-out, or a sixth of the users if that is fewer
_FEWEST_LISTS = 100  # with fewer, validation could not tell a gain from luck
_SHELVES, _SHELF_SHARE = 4, 1 / 24  # random shelves in each hold-out, and the share of the items on each
_MOST_ON_A_SHELF = 200  # users, or a tenth of the hold-out's if that is fewer


class Material(NamedTuple):
    """Lists to train on and to stop on, in parts, and the number of users behind the second, with or without a list."""

    training: list[Examples]
    validation: list[Examples]
    users: int


def learn_ranker(data: Dataset, run: Run, signals: Sequence[Any], epochs: int) -> tuple[Ranker, dict[str, float]]:
    """The ranker and its validation scores. With no epochs, or too little data, it orders by the first score."""
    with run.phase("index"):
        index = Index.of(data)
    with run.phase("lists from hold-outs"):
        material = gather(index, signals, run) if epochs else Material([], [], 0)
    with run.phase("signals"):
        ranker = fitted(index, signals, run)
    with run.phase("list network"):
        if run.validation is not None:
            users, relevant, _ = validation_users(Split(data, run.validation))
            lists = marked_lists(ranker, users, relevant, Shelf(len(data.items)))
            material = Material(material.training, lists, len(users))
        network, scores = learn_order(material, epochs, run)
    return dataclasses.replace(ranker, network=network), scores


def fitted(index: Index, signals: Sequence[Any], run: Run) -> Ranker:
    """A ranker of those signals that the data can feed, with a network that corrects nothing."""
    return Ranker(index, tuple(filter(None, (signal.fit(index, run) for signal in signals))), Network.zero(1))


def gather(index: Index, signals: Sequence[Any], run: Run) -> Material:
    """Each hold-out is described by signals that never saw it. No user both trains and validates."""
    data, rng = index.data, np.random.default_rng(run.seed)
    active = np.count_nonzero(np.bincount(data.user[data.connects[data.item]]))
    validates = rng.random(len(data.users)) < min(1 / 6, _VALIDATION_USERS / (active or 1)) * (run.validation is None)
    training, validation, checked, plain, described, pairs = [], [], 0, 0, 0, 0
    for held in hold_outs(data, run.seed):
        if not (len(held.train) and held.relevant.nnz):
            continue
        pairs += len(held.train)
        ranker = fitted(index.on(held.train), signals, run)
        for number, (shelf, relevant) in enumerate(_shelves(held, rng)):
            users = rng.permutation(np.flatnonzero(np.diff(relevant.indptr)))[:_ENOUGH_USERS]
            taught, asked = users[~validates[users]], users[validates[users]]
            if number == 0:
                most, described = min(_MOST_ON_A_SHELF, len(users) // 10), described + len(users)
            elif held.hidden is None or number > 1:
                taught = taught[:most]
            lists = marked_lists(ranker, taught, relevant[taught], shelf, _SAMPLED, int(rng.integers(2**31)))
            training += lists
            if number == 0:
                plain += _lists(lists)
            if number == 0 and checked < _VALIDATION_USERS:
                validation += marked_lists(ranker, asked, relevant[asked], shelf, ranker.width)
                checked += len(asked)
        if plain >= _ENOUGH_LISTS or described >= _ENOUGH_USERS or pairs >= _ENOUGH_PAIRS:
            break
    return Material(training, validation, checked)


def _shelves(held: HoldOut, rng: np.random.Generator) -> Iterator[tuple[Shelf, sp.csr_array]]:
    """The shelves to learn on, each with its targets: all items, any new ones, and some at random.

    The last teach the order of items that are far down the plain list. Items that were hidden whole are ranked among
    themselves only, since their share of the targets says nothing of how often new items are liked.
    """
    size = len(held.train.items)
    known = np.ones(size, bool) if held.hidden is None else ~held.hidden
    narrow = [known & (rng.random(size) < _SHELF_SHARE) for _ in range(_SHELVES)]
    for mask in [known, *([] if held.hidden is None else [held.hidden]), *narrow]:
        yield Shelf(size, mask), only_entries(held.relevant, mask[held.relevant.indices])


def learn_order(material: Material, epochs: int, run: Run) -> tuple[Network, dict[str, float]]:
    """The network, and its NDCG on the validation lists."""
    network, lists = Network.zero(1), _lists(material.training)
    if not material.validation:
        return network, {"ndcg": 0.0} if material.users else {}
    validation = concatenate(material.validation)
    if lists >= _FEWEST_LISTS:
        network = learn_network(
            listwise_loss,
            concatenate(material.training),
            validation,
            run,
            epochs=epochs,
            batch_size=int(np.clip(2 ** round(np.log2(lists / 128)), 8, 64)),
            learning_rate=0.006,
            weight_decay=0.3 if lists >= _ENOUGH_LISTS / 2 else 1.0,
        )
    order = np.argsort(-(validation.logits + network(validation.features))[..., 0], axis=1)
    liked, totals = validation.targets
    ndcg = list_scores(order, sp.csr_array(liked), totals.astype(int), VALIDATION_TOP)["ndcg"]
    return network, {"ndcg": float(ndcg.sum() / material.users)}


def listwise_loss(logits: jax.Array, targets: Targets, _: Any) -> jax.Array:
    """-Σ log softmax over each list's liked items, divided by the root of the user's likes so that no user rules."""
    chances = jax.nn.log_softmax(logits[..., 0])
    return -jnp.mean(jnp.sum(chances, axis=1, where=targets.liked) / jnp.sqrt(targets.total))


def _lists(parts: list[Examples]) -> int:
    return sum(len(part.logits) for part in parts)
