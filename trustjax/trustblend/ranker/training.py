"""Learning the ranker: examples from hold-outs, the spectral filter, and the listwise network."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.data.dataset import Dataset
from trustjax.data.splits import Split
from trustjax.graph.filtering import spectral_filter
from trustjax.graph.spectral import SpectralFilter
from trustjax.recipes.tasks import VALIDATION_TOP, list_scores, relevant_items, validation_users
from trustjax.training.run import Run
from trustjax.trustblend.networks import Network
from trustjax.trustblend.ranker.examples import Targets, hold_outs, marked_lists
from trustjax.trustblend.ranker.features import WALKS
from trustjax.trustblend.ranker.index import PREFERENCE, RECENCY, Index, interest
from trustjax.trustblend.ranker.scorer import Ranker
from trustjax.trustblend.ranker.settings import Settings
from trustjax.trustblend.training import Examples, concatenate, learn_network

_HALF_LIVES = (0.004, 0.016, 0.06, 0.25)
_SAMPLED = 40  # candidates in a list for training
# Hold-outs are added until one of these is reached. Twice the lists gain under 1% of NDCG on the benchmark splits.
_ENOUGH_LISTS, _ENOUGH_USERS, _ENOUGH_PAIRS = 10_000, 30_000, 2_000_000
_VALIDATION_USERS = 1500  # in each hold-out, or a sixth of the users if that is fewer
_FEWEST_LISTS = 100  # with fewer, validation could not tell a gain from luck
_FILTER_CELLS = 2**25  # users and items times the rank: 128 MiB


class Lessons(NamedTuple):
    """Lists to train on and to stop on, in parts, and the number of users behind the second, with or without a list."""

    training: list[Examples]
    validation: list[Examples]
    users: int


def learn_ranker(data: Dataset, run: Run, *, epochs: int) -> tuple[Ranker, dict[str, float]]:
    """The ranker and its validation scores. With no epochs, or too little data, it orders by the first score."""
    settings = settings_for(data)
    if not epochs:
        return Ranker(settings, None, Network.zero(1)), {}
    with run.phase("spectral filter"):
        spectral = learn_filter(data, data, settings, run)
    with run.phase("lists from hold-outs"):
        lessons = gather_lessons(data, settings, spectral, run)
    with run.phase("list network"):
        network, scores = learn_order(lessons, epochs, run)
    return Ranker(settings, spectral, network), scores


def settings_for(data: Dataset) -> Settings:
    """The walks that can say something on this data. With times, what is current gets more of the candidates."""
    graded = data.has_ratings or np.ptp(data.count) > 0
    has: dict[object, Any] = {
        "trustees": data.graph.nnz,
        "nearby": data.graph.nnz,
        "trusters": (data.graph != data.trusters).nnz,
        "distrusted": data.distrust.nnz,
        "disliked": data.has_ratings,
        "latest": data.timed,
        PREFERENCE: graded,
        RECENCY: data.timed,
    }
    settings = Settings(tuple(name for name, parts in WALKS.items() if all(has.get(part, True) for part in parts)))
    if not data.timed:
        return settings
    return dataclasses.replace(settings, half_lives=_HALF_LIVES, from_chart=32, from_filter=32)


def learn_filter(data: Dataset, whole: Dataset, settings: Settings, run: Run) -> SpectralFilter:
    """The filter of a part of `whole`. All parts get one rank and share compiled code."""
    rank = 2 ** int(np.log2(np.clip(_FILTER_CELLS / sum(whole.shape), 32, 256)))
    rank = min(rank, max(min(whole.shape) // 4, 1))
    links, room = data.graph.maximum(data.trusters), (len(whole), whole.graph.maximum(whole.trusters).nnz)
    own = data.matrix(interest(data, whole, settings)[0])
    return spectral_filter(own, links, rank=rank, seed=run.seed, room=room, mesh=run.mesh)


def gather_lessons(data: Dataset, settings: Settings, spectral: SpectralFilter, run: Run) -> Lessons:
    """Each hold-out is described by an index and a filter that never saw it. No user both trains and validates."""
    rng = np.random.default_rng(run.seed)
    share = min(1 / 6, _VALIDATION_USERS / np.count_nonzero(data.user_counts))
    validates = rng.random(len(data.users)) < share * (run.validation is None)
    training, validation, checked, described, pairs = [], [], 0, 0, 0
    for number, split in enumerate(hold_outs(data, run.seed)):
        if not len(split.train):
            continue
        train = dataclasses.replace(split.train, declared_scale=data.scale if data.has_ratings else None)
        index = Index(train, settings, learn_filter(train, data, settings, run))
        relevant, totals = relevant_items(split._replace(train=train))
        users = rng.permutation(np.flatnonzero(totals))[:_ENOUGH_USERS]
        taught, asked = users[~validates[users]], users[validates[users]]
        training += marked_lists(index, taught, relevant[taught], totals[taught], _SAMPLED, run.seed + number)
        if checked < _VALIDATION_USERS:
            validation += marked_lists(index, asked, relevant[asked], totals[asked], None, run.seed)
            checked += len(asked)
        described, pairs = described + len(users), pairs + len(train)
        if _lists(training) >= _ENOUGH_LISTS or described >= _ENOUGH_USERS or pairs >= _ENOUGH_PAIRS:
            break
    if run.validation is not None:
        users, relevant, totals = validation_users(Split(data, run.validation))
        validation = marked_lists(Index(data, settings, spectral), users, relevant, totals, None, run.seed)
        checked = len(users)
    return Lessons(training, validation, checked)


def learn_order(lessons: Lessons, epochs: int, run: Run) -> tuple[Network, dict[str, float]]:
    """The network, and its NDCG on the validation lists."""
    network, lists = Network.zero(1), _lists(lessons.training)
    if not lessons.validation:
        return network, {"ndcg": 0.0} if lessons.users else {}
    validation = concatenate(lessons.validation)
    if lists >= _FEWEST_LISTS:
        network = learn_network(
            listwise_loss,
            concatenate(lessons.training),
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
    return network, {"ndcg": float(ndcg.sum() / lessons.users)}


def listwise_loss(logits: jax.Array, targets: Targets, _: Any) -> jax.Array:
    """-Σ log softmax over each list's liked items, divided by the root of the user's likes so that no user rules."""
    chances = jax.nn.log_softmax(logits[..., 0])
    return -jnp.mean(jnp.sum(chances, axis=1, where=targets.liked) / jnp.sqrt(targets.total))


def _lists(parts: list[Examples]) -> int:
    return sum(len(part.logits) for part in parts)
