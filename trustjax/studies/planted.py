"""Data in which one known part of a model, and little else, can explain the held-out pairs.

Users fall into groups that rate alike. A few experts in each group rate most items and trust each other. The many
followers have too few items to give their group away, so a model must learn it from how they reach the experts.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from trustjax.data.loading import load_data, load_test
from trustjax.data.readers import ReadOptions
from trustjax.data.splits import Split
from trustjax.errors import require_choice, require_count

_GROUPS, _EXPERTS, _FOLLOWERS, _ITEMS = 4, 5, 80, 60  # experts and followers are counted in each group
_KEPT = 20  # SoTPSVD's indirect trustees by default
_DECOYS = 12  # more than a clique takes in its ten rounds by default

type Link = tuple[str, str, float]


def _ensemble(follower: str, experts: list[str]) -> list[Link]:
    return [(follower, expert, 1) for expert in experts[:3]]


def _second_hop(follower: str, experts: list[str]) -> list[Link]:
    """Through someone who rates nothing and whom nobody else trusts, so that one hop reveals nothing."""
    return [(follower, f"{follower} middle", 1), *_ensemble(f"{follower} middle", experts)]


def _third_hop(follower: str, experts: list[str]) -> list[Link]:
    """Each expert is at the end of four paths, and outranks the users two hops away only if 4 p² > p."""
    relays = [f"{follower} relay {number}" for number in range(_KEPT)]
    links = [(f"{follower} middle", relay, 1.0) for relay in relays]
    return [(follower, f"{follower} middle", 1), *links, *zip(relays, itertools.cycle(experts), [1.0] * _KEPT)]


def _cliques(follower: str, experts: list[str]) -> list[Link]:
    """Out of the ensemble's reach. Weak links to users who trust nobody lead plain n-cliques astray."""
    decoys = [(f"{follower} middle", f"decoy {number}", 0.01) for number in range(_DECOYS)]
    return [*_second_hop(follower, experts[:1]), *decoys]


PLANTS: dict[str, Callable[[str, list[str]], list[Link]]] = {
    "ensemble": _ensemble,
    "second hop": _second_hop,
    "third hop": _third_hop,
    "cliques": _cliques,
}


def planted_split(plant: str, task: str = "ratings", seed: int = 0) -> Split:
    """A split with one of `PLANTS`, of ratings or, for `lists`, of interactions. Only the links differ by plant."""
    require_choice("plant", plant, PLANTS)
    require_choice("task", task, ("ratings", "lists"))
    require_count("seed", seed, 0)
    rng, links = np.random.default_rng(seed), list[Link]()
    train, test, rows = list[Any](), list[Any](), list[Any]()
    opinions = rng.permuted(np.tile(np.resize([2.0, 4.0], _GROUPS), (_ITEMS, 1)), axis=1)
    for group in range(_GROUPS):
        experts = [f"expert {group}.{number}" for number in range(_EXPERTS)]
        followers = [f"follower {group}.{number}" for number in range(_FOLLOWERS)]
        links += [(*pair, 1) for pair in itertools.permutations(experts, 2)]
        links += [link for follower in followers for link in PLANTS[plant](follower, rng.permutation(experts).tolist())]
        for user in (*experts, *followers):
            if task == "lists":  # each item belongs to one group, and most followers have one or none
                known = 12 if user in experts else rng.choice([0, 0, 1, 1, 8])
                rows = [(user, f"item {item}") for item in rng.permutation(np.arange(group, _ITEMS, _GROUPS))]
            else:
                known, ratings = 50 if user in experts else 2, opinions[:, group] + rng.normal(0, 0.4, _ITEMS)
                rows = [(user, f"item {item}", ratings[item].clip(1, 5).round(1)) for item in rng.permutation(_ITEMS)]
            train, test = train + rows[:known], test + rows[known : known + 10]
    if task == "lists":
        return Split(load_data(interactions=train, trust=links), load_test(interactions=test))
    options = ReadOptions(scale=(1, 5))
    return Split(load_data(train, links, options), load_test(test, options))
