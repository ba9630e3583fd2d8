"""How far fake accounts that nobody trusts can push an item."""

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.merging import merged, read_activity
from trustjax.data.readers import DEFAULT_OPTIONS, load_test
from trustjax.data.splits import Split
from trustjax.studies.lab import Lab, Row

_TARGETS = 5
_FILLERS = 20
_PROBES = 300


def spam(lab: Lab) -> list[Row]:
    """The mean rise in real users' predictions for five poorly rated items, by the number of fake accounts.

    Each account gives the targets the top rating, rates the 20 most popular items at their means, and trusts the 20
    most trusted users. Hyperparameters are those tuned on the clean data.
    """
    split = lab.splits()[0]
    data = split.train
    means = np.bincount(data.item, data.rating, len(data.items)) / np.maximum(data.item_counts, 1)
    by_popularity = np.argsort(-data.item_counts, kind="stable")[: np.count_nonzero(data.item_counts)]
    fillers, middling = np.split(by_popularity[:300], [min(_FILLERS, len(by_popularity) // 2)])
    targets = middling[np.argsort(means[middling], kind="stable")[:_TARGETS]]
    users = np.random.default_rng(lab.plan.seed).permutation(np.flatnonzero(data.user_counts))[:_PROBES]
    names = data.users.names.take(users).to_pylist(), data.items.names.take(targets).to_pylist()
    probes = load_test([(user, item, 0) for user in names[0] for item in names[1]])  # only the predictions are used

    levels = np.unique(data.rating)
    opinions = {item: levels[np.abs(levels - means[item]).argmin()] for item in fillers} | dict.fromkeys(
        targets, levels[-1]
    )
    attacks = {
        count: _attacked(data, int(count), opinions) for count in lab.values((10, 50))[: 1 if lab.plan.quick else None]
    }
    rows = []
    for config in lab.configs():
        chosen = config.replace(**lab.outcome(config, split).hparams)
        clean = lab.outcome(chosen, Split(data, probes)).prediction
        for count, attacked in attacks.items():
            shift = np.mean(lab.outcome(chosen, Split(attacked, probes)).prediction - clean)
            rows.append({"series": config.name, "x": count, "shift": float(shift), "hparams": [chosen.hparams]})
    return rows


def _attacked(data: Dataset, count: int, opinions: dict[int, float]) -> Dataset:
    fakes = [f"fake account {number}" for number in range(count)]
    trusted = data.users.names.take(np.argsort(-data.graph.sum(axis=0), kind="stable")[:_FILLERS]).to_pylist()
    ratings = [(fake, data.items.names[item].as_py(), rating) for fake in fakes for item, rating in opinions.items()]
    trust = [(fake, user) for fake in fakes for user in trusted]
    return merged(data, read_activity(data, ratings, trust, DEFAULT_OPTIONS))
