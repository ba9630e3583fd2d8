"""TrustCliques: Algorithm 1 of DLMF, and the coefficients of its community term."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import normalise_rows, rows_of, scale_rows, with_values
from trustjax.errors import require, require_count, require_matrices, require_numbers
from trustjax.graph.degrees import path_degrees
from trustjax.graph.paths import Search, begin, best_path, new_search
from trustjax.graph.rows import kernel, strongest
from trustjax.threads import in_chunks

_MOST_ROUNDS = 60  # a clique's members are the bits of one integer


class Cliques(NamedTuple):
    """A boolean [cliques, users] membership matrix, each clique's collectivity, and the global one by round."""

    members: sp.csr_array
    collectivity: np.ndarray
    history: np.ndarray


def trust_cliques(
    degrees: sp.csr_array, n: int = 2, *, rounds: int = 10, prob: float = 0.3, weighted: bool = True, seed: int = 0
) -> Cliques:
    """Grows overlapping n-trust-cliques, one from each user.

    In each round a clique takes the linked outsider who gives it the highest collectivity,
    Σ_{u,v∈C} T_uv / (1 + Σ_{u∈C, v∉C} T_uv), and who is within `n` links of every member, ignoring direction. If
    that is no gain, it does so with probability `prob`. Equal cliques merge. The round with the highest global
    collectivity, the log of the mean, is returned.

    Args:
        degrees: [users, users] trust degrees, such as those of `trust_degrees`.
        n: From 1 to 5.
        rounds: The most rounds, up to 60.
        prob: The chance of a step that gains nothing.
        weighted: If false, every link counts 1, which gives plain n-cliques.
        seed: Seeds those chances.
    """
    require_matrices(degrees=degrees)
    require_numbers(prob=prob)
    require_count("seed", seed, 0)
    require(
        n in range(1, 6) and rounds in range(_MOST_ROUNDS + 1),
        f"n must be from 1 to 5, and rounds from 0 to {_MOST_ROUNDS}",
    )
    require(0 <= prob <= 1, "prob must be from 0 to 1")
    degrees = sp.csr_array(degrees)
    degrees = degrees if weighted else with_values(degrees, 1)
    floored = with_values(degrees, np.maximum(degrees.data, 1e-20))  # a link of degree 0 is still a link
    ties, given = rows_of(floored + floored.T), degrees.sum(axis=1).astype(np.float64)
    users, rng = degrees.shape[0], np.random.default_rng(seed)

    members = np.full((users, rounds + 1), users, np.int32)  # sorted rows, padded with `users`
    members[:, 0] = np.arange(users)
    inside, choice = np.zeros(users), np.full(users, -1, np.int32)
    gain, stale = np.zeros(users), np.ones(users, bool)
    history, best = [-np.inf], (members.copy(), np.zeros(users))

    def choose(start: int, stop: int) -> None:
        _choose(new_search(ties), new_search(ties), given, n, members, inside, choice, gain, todo[start:stop])

    for _ in range(rounds):
        todo = np.flatnonzero(stale)  # a clique that did not grow would make the same choice again
        in_chunks(choose, len(todo), 2048)
        if (choice < 0).all():
            break
        total = np.append(given, 0)[members].sum(axis=1)
        gains = _collectivity(inside + gain, total + given[choice]) > _collectivity(inside, total)
        stale = (choice >= 0) & (gains | (rng.random(len(choice)) < prob))
        members[stale, -1], inside[stale] = choice[stale], (inside + gain)[stale]
        members.sort(axis=1)
        distinct = np.unique(members.view(f"V{4 * members.shape[1]}"), return_index=True)[1]
        members, inside, choice, gain, stale = (array[distinct] for array in (members, inside, choice, gain, stale))
        collectivity = _collectivity(inside, np.append(given, 0)[members].sum(axis=1))
        history.append(float(np.log(max(collectivity.mean(), 1e-300))))
        if history[-1] > max(history[:-1]):
            best = members.copy(), collectivity

    clique, place = np.nonzero(best[0] < users)
    matrix = sp.csr_array((np.ones(len(clique), bool), (clique, best[0][clique, place])), shape=(len(best[0]), users))
    return Cliques(matrix, best[1], np.array(history))


def _collectivity(inside: np.ndarray, total: np.ndarray) -> np.ndarray:
    return inside / (1 + total - inside)


def community_weights(
    cliques: Cliques, degrees: sp.csr_array, *, hops: int | None = None, keep: int | None = None, printed: bool = False
) -> sp.csr_array:
    """The coefficients c_uv of Eq. 14 over N(u), those who share a clique with u (Eq. 13).

    They are T_uv / Σ_v T_uv, a trust-weighted mean, or as `printed`, T_uv / |N(u)|. T comes from `path_degrees` within
    `hops` links, and each user keeps the `keep` strongest.
    """
    mates = sp.csr_array(cliques.members.T.tocsr() @ cliques.members)
    mates.setdiag(False)
    mates.eliminate_zeros()
    trusted = strongest(path_degrees(degrees, mates, hops), keep or mates.shape[1])
    if not printed:
        return normalise_rows(trusted)
    # A user who trusts no mate is still pulled toward zero, so a stored zero marks everyone who has mates.
    sizes = np.diff(mates.indptr)
    entries, marked = scale_rows(trusted, sizes).tocoo(), np.flatnonzero(sizes)
    rows, columns = np.concatenate([entries.row, marked]), np.concatenate([entries.col, marked])
    return sp.csr_array((np.pad(entries.data, (0, len(marked))), (rows, columns)), shape=mates.shape)


@kernel
def _choose(
    ahead: Search,
    behind: Search,
    given: np.ndarray,
    n: int,
    members: np.ndarray,
    inside: np.ndarray,
    choice: np.ndarray,
    gain: np.ndarray,
    todo: np.ndarray,
) -> None:
    """For each clique of `todo`, the best admissible outsider (or -1) and the trust they bring inside."""
    ties, users = ahead.links, len(given)
    beside, bond = np.zeros(users, np.int64), np.zeros(users)  # the members next to each user, and the trust between
    linked = np.empty(users, np.int32)
    for clique in todo:
        count, everyone, total = 0, 0, 0.0
        for place, member in enumerate(members[clique]):
            if member == users:
                break
            everyone |= 1 << place
            total += given[member]
            for link in range(ties.starts[member], ties.starts[member + 1]):
                other = ties.columns[link]
                if not beside[other]:
                    linked[count] = other
                    count += 1
                beside[other] |= 1 << place
                bond[other] += ties.values[link]
        for member in members[clique]:
            if member < users:
                bond[member] = -1
        choice[clique], gain[clique], best = -1, 0, -1.0
        # Those next to every member are admissible for free, and set a bar that spares most distance checks.
        for free in (True, False):
            for other in linked[:count]:
                if bond[other] >= 0 and (beside[other] == everyone) == free:
                    within = inside[clique] + bond[other]
                    score = within / (1 + total + given[other] - within)
                    if score > best and (
                        free or (n > 1 and _admissible(ahead, behind, other, members[clique], n, beside, everyone))
                    ):
                        choice[clique], gain[clique], best = other, bond[other], score
        for other in linked[:count]:
            beside[other], bond[other] = 0, 0
        for member in members[clique]:
            if member < users:
                bond[member] = 0


@kernel
def _admissible(
    ahead: Search, behind: Search, outsider: int, members: np.ndarray, n: int, beside: np.ndarray, everyone: int
) -> bool:
    """Whether `outsider` is within `n` links of every member."""
    ties, near = ahead.links, beside[outsider]
    for link in range(ties.starts[outsider], ties.starts[outsider + 1]):
        near |= beside[ties.columns[link]]
        if near == everyone:
            return True
    if n == 2:
        return False
    begin(ahead, outsider)
    for place, member in enumerate(members):
        if (everyone & ~near) >> place & 1 and best_path(ahead, behind, member, n) < 0:
            return False
    return True
