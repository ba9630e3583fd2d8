"""Scores suggestions of whom to trust, and three baselines, on a hidden fifth of the links and on newcomers' links.

--fit prints new weights for `serving/follow.py`. It hides another fifth of the remaining links, and learns from
those, so it never sees the links that are scored.
"""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import scipy.optimize
import scipy.sparse as sp
import scipy.special
from absl import flags

import trustjax
from trustjax.cli.main import run
from trustjax.data.arrays import with_values
from trustjax.data.dataset import Dataset
from trustjax.evaluation.text_tables import as_text_table
from trustjax.recipes.tasks import list_scores
from trustjax.serving import follow
from trustjax.serving.top import best_of_blocks

TOP = 10
_ROUNDS, _FITTED_USERS, _SHORTLIST = 3, 4000, 50  # a softmax over all candidates did 4% worse on validation links
_FLOOR = 0.1  # so that links that no weights could foresee do not rule the loss
_PENALTY = 1e-4  # keeps the weights of features that nearly repeat each other small


def define(values: flags.FlagValues) -> None:
    """The flags."""
    flags.DEFINE_list("datasets", "ciao,epinions,filmtrust", "Built-in data sets.", flag_values=values)
    flags.DEFINE_integer("users", 10_000, "The most users to score.", lower_bound=1, flag_values=values)
    flags.DEFINE_integer("seed", 0, "Chooses the hidden links.", flag_values=values)
    flags.DEFINE_bool("fit", False, "Print weights fitted on validation links.", flag_values=values)


def hide_links(data: Dataset, most_users: int, rng: np.random.Generator) -> tuple[Dataset, np.ndarray, sp.csr_array]:
    """The data without a fifth of its links, some users who lost one, and their hidden links."""
    is_hidden = rng.random(data.graph.nnz) < 0.2
    hidden = with_values(data.graph, data.graph.data * is_hidden)
    users = np.sort(rng.permutation(np.flatnonzero(hidden.sum(axis=1)))[:most_users])
    return data.with_trust(data.graph - hidden), users, hidden[users] > 0


def hide_newcomers(
    data: Dataset, most_users: int, rng: np.random.Generator
) -> tuple[Dataset, np.ndarray, sp.csr_array]:
    """The same where a tenth of the users lose all their links, in both directions, and keep their items."""
    stays = rng.random(len(data.users)) >= 0.1
    to_those = data.graph @ (keep := sp.diags_array(stays, dtype=np.float32))
    users = np.sort(rng.permutation(np.flatnonzero(~stays & (to_those.sum(axis=1) > 0)))[:most_users])
    return data.with_trust(keep @ to_those), users, to_those[users] > 0


def baselines(data: Dataset, users: np.ndarray) -> dict[str, np.ndarray]:
    """Lists by the number of trusters, by Adamic-Adar, and of the user's trusters first. Trusters break ties."""
    everyone = np.arange(len(data.users))
    linked = (data.graph + data.trusters > 0).astype(np.float64)
    adamic_adar = linked[users] @ sp.diags_array(1 / np.log(np.maximum(linked.sum(axis=1), 2)))
    back, followers = data.trusters[users] > 0, np.diff(data.trusters.indptr) / len(everyone) * 1e-3
    barred = data.graph[users] + sp.eye_array(len(everyone), format="csr")[users]

    def lists(common: float, trusts_back: float) -> np.ndarray:
        def scores(block: slice) -> np.ndarray:
            return (common * adamic_adar[block] @ linked + trusts_back * back[block]).toarray() + followers

        return best_of_blocks(scores, everyone, TOP, barred).items

    return {"most followed": lists(0, 0), "Adamic-Adar": lists(1, 0), "trusters first": lists(1, len(everyone))}


def examples(
    data: Dataset, users: np.ndarray, hidden: sp.csr_array, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The inputs and the shares of the hidden links of each user's best candidates under `weights`."""
    found = follow.find_candidates(data, data.profiles(users), _SHORTLIST)
    shortlists = np.argsort(-found.scores(weights))[:, :_SHORTLIST]
    for row, (best, targets) in enumerate(zip(shortlists, np.split(hidden.indices, hidden.indptr[1:-1]), strict=True)):
        people = found.users[row, best]
        if np.count_nonzero(people >= 0) == _SHORTLIST and (hits := np.isin(people, targets)).any():
            cases = np.stack(np.broadcast_arrays(1, found.trusts_back[row, best], found.newness[row]), axis=1)
            inputs = found.features[:, row, best].T[:, :, None] * cases[:, None]
            yield inputs.reshape(_SHORTLIST, -1), hits / np.sum(1 / np.log2(np.arange(min(len(targets), TOP)) + 2))


def fit_weights(datasets: Sequence[Dataset], rng: np.random.Generator) -> dict[str, tuple[float, ...]]:
    """Maximises the log of the NDCG that a draw from a softmax over each user's best candidates would gain.

    Each round hides other links, and adds the candidates that the last round's weights put first.
    """
    weights = np.zeros((len(follow.WEIGHTS), 3))
    weights[: follow.PATHS, 0], weights[-1, 1] = 0.5, 3
    weights[list(follow.WEIGHTS).index("trusters"), 2] = 0.5
    found: list[tuple[np.ndarray, np.ndarray]] = []

    def loss(flat: np.ndarray, inputs: np.ndarray, gains: np.ndarray) -> tuple[float, np.ndarray]:
        chances = scipy.special.softmax((inputs @ flat).reshape(gains.shape), axis=1)
        expected = (chances * gains).sum(axis=1, keepdims=True)
        slopes = chances * (gains - expected) / (expected + _FLOOR) / len(gains)
        return _PENALTY / 2 * flat @ flat - np.log(expected + _FLOOR).mean(), _PENALTY * flat - slopes.ravel() @ inputs

    for _ in range(_ROUNDS):
        for data in datasets:
            found += examples(*hide_links(data, _FITTED_USERS, rng), weights)
            found += examples(*hide_newcomers(data, _FITTED_USERS, rng), weights)
        inputs, gains = zip(*found, strict=True)
        arrays = np.concatenate(inputs, dtype=float), np.array(gains)
        weights = scipy.optimize.minimize(loss, weights.ravel(), arrays, "BFGS", True, tol=1e-4).x.reshape(-1, 3)
    return dict(zip(follow.WEIGHTS, map(tuple, (weights.round(2) + 0).tolist()), strict=True))


def act(values: flags.FlagValues) -> None:
    """Prints NDCG@10 for each data set and method, or new weights."""
    splits = {
        name: hide_links(trustjax.load_dataset(name), values.users, np.random.default_rng(values.seed))
        for name in values.datasets
    }
    if values.fit:
        weights = fit_weights([data for data, _, _ in splits.values()], np.random.default_rng(values.seed + 1))
        print(*(f'    "{name}": {pair},' for name, pair in weights.items()), sep="\n")
        return
    for name in values.datasets:
        whole = trustjax.load_dataset(name)
        splits[f"{name}, newcomers"] = hide_newcomers(whole, values.users, np.random.default_rng(values.seed))
    rows = []
    for name, (data, users, hidden) in splits.items():
        lists = baselines(data, users)
        lists["follow"] = follow.suggest_trustees(data, data.profiles(users), TOP).items
        ndcg = {way: list_scores(each, hidden, hidden.sum(axis=1), TOP)["ndcg"].mean() for way, each in lists.items()}
        ratio = ndcg["follow"] / max(score for way, score in ndcg.items() if way != "follow")
        rows.append({"data": name, "users": len(users), **ndcg, "ratio to the best": ratio})
    print(as_text_table(pa.Table.from_pylist(rows)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
