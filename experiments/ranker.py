"""trustblend's lists on benchmark splits, beside tuned implicit ALS and `spectral`.

    python experiments/ranker.py FOLDER                            # both protocols, scored on `test`
    python experiments/ranker.py FOLDER --users=0.1 --pairs=0.5    # on splits that are cut down
    python experiments/ranker.py FOLDER --ablation                 # what each part earns, scored on `valid`

FOLDER holds a folder for each split, with train, valid, test and links as .csv.gz. All items are ranked, only training
items are masked, and every test user counts. It needs the extra `peers`.
"""

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp
from measuring import Stopwatch

import trustjax
from trustjax.data.arrays import rows_or_empty
from trustjax.errors import import_extra
from trustjax.graph.rows import one_blas_thread
from trustjax.recipes.tasks import list_scores, validation_users
from trustjax.serving.ranking import Lists
from trustjax.serving.scorer import Ranks
from trustjax.serving.vectors import Vectors
from trustjax.training.run import Run
from trustjax.trustblend.networks import Network
from trustjax.trustblend.ranker import Ranker, training
from trustjax.trustblend.training import Examples

TOP = 20
ALS_GRID = tuple(itertools.product((10, 30, 100, 400), (10, 80)))  # regularization and alpha
# Recall and NDCG of the best published model for each protocol, from third-party summaries: reported, not checked.
REPORTED = {
    "train": ("PULSE", {"douban-book": (0.1562, 0.1330), "yelp": (0.1214, 0.0706), "epinions": (0.0727, 0.0421)}),
    "both": ("SGIL", {"douban-book": (0.1809, 0.1627), "yelp": (0.1323, 0.0787), "epinions": (0.0844, 0.0489)}),
}
# The starts of the names of the features that each row of the ablation does without.
ABLATIONS = {
    "the whole ranker": (),
    "without the walks' features": ("walk_", "total_"),
    "without the filter's scores and cosines": ("filter_",),
    "without the features of history": ("history_",),
    "without either of those two": ("filter_", "history_"),
    "without the features of items and users": ("item_", "user_"),
}


class Parts(NamedTuple):
    """One split. `both` is `train` and `valid` together."""

    train: trustjax.Dataset
    both: trustjax.Dataset
    valid: trustjax.Dataset
    test: trustjax.Dataset


def read_parts(folder: Path, users: float, pairs: float) -> Parts:
    """The split, with a random share of its users and of their pairs."""
    names = "train", "valid", "test", "links"
    *logs, links = (pyarrow.csv.read_csv(folder / f"{name}.csv.gz") for name in names)
    rng, everyone = np.random.default_rng(0), np.unique(np.concatenate([logs[0]["user"], links["source"]]))
    kept = everyone[rng.random(len(everyone)) < users]
    if users < 1:
        logs = [log.filter(np.isin(log["user"], kept)) for log in logs]
        links = links.filter(np.isin(links["source"], kept) & np.isin(links["target"], kept))
    train, valid, test = (log.filter(rng.random(len(log)) < pairs) for log in logs)
    return Parts(
        *(trustjax.load_data(trust=links, interactions=log) for log in (train, pa.concat_tables([train, valid]))),
        *(trustjax.load_test(interactions=log) for log in (valid, test)),
    )


def scored(lists_of: Callable[[np.ndarray], Lists], split: trustjax.Split, most: int) -> dict[str, np.ndarray]:
    """Each user's scores."""
    users, relevant, totals = validation_users(split, most)
    return list_scores(lists_of(users).items, relevant, totals, TOP)


def ranker_lists(ranker: Ranks, data: trustjax.Dataset, users: np.ndarray) -> Lists:
    return ranker.top(data, users, TOP, data.all_items, rows_or_empty(data.seen, users))


def model_lists(model: trustjax.Model, users: np.ndarray) -> Lists:
    names = model.data.users.names.take(pa.array(users, mask=users < 0)).fill_null("someone new")
    return model.fitted.lists(names, TOP)


def als(data: trustjax.Dataset, regularization: float, alpha: float) -> Callable[[np.ndarray], Lists]:
    """implicit's ALS, with 128 factors and 15 iterations."""
    with one_blas_thread():
        library = import_extra("implicit.cpu.als", "peers")
        model = library.AlternatingLeastSquares(128, regularization, alpha, random_state=0)
        model.fit(sp.csr_matrix(data.matrix()), show_progress=False)
    return functools.partial(ranker_lists, Vectors(model.user_factors, model.item_factors), data)


def print_benchmark(name: str, parts: Parts, protocols: list[str], whole: bool, most: int) -> None:
    """A table for each protocol. ALS gets the best of eight settings on `valid`; the other two get their defaults."""
    tuning = trustjax.Split(parts.train, parts.valid)
    best = max(ALS_GRID, key=lambda point: scored(als(parts.train, *point), tuning, 4096)["ndcg"].mean())

    def fitted(model: str, data: trustjax.Dataset) -> Callable[[np.ndarray], Lists]:
        return functools.partial(model_lists, trustjax.fit(model, data))

    fits: dict[str, Callable[..., Any]] = {
        "trustblend": functools.partial(fitted, "trustblend"),
        "spectral": functools.partial(fitted, "spectral"),
        "implicit ALS, regularization {} and alpha {}".format(*best): lambda data: als(data, *best),
    }
    for protocol in protocols:
        data, ours = getattr(parts, protocol), None
        print(f"\n{name}, trained on {'train and valid' if protocol == 'both' else protocol}: {len(data):,} pairs\n")
        print("| model | recall@20 | NDCG@20 | trustblend's lead, 95% | fit, s |\n|---|---|---|---|---|")
        for label, fit in fits.items():
            with Stopwatch() as watch:
                lists_of = fit(data)
            found = scored(lists_of, trustjax.Split(data, parts.test), most)
            ours = found["ndcg"] if ours is None else ours
            lead = ours - found["ndcg"]
            interval = f"{lead.mean():+.4f} ± {1.96 * lead.std() / len(lead) ** 0.5:.4f}" if lead.any() else ""
            means = f"{found['recall'].mean():.4f} | {found['ndcg'].mean():.4f}"
            print(f"| {label} | {means} | {interval} | {watch.seconds:.1f} |", flush=True)
        paper, figures = REPORTED[protocol]
        if whole and name in figures:
            print("| {}, as reported | {:.4f} | {:.4f} | | |".format(paper, *figures[name]))


def print_ablation(name: str, parts: Parts, most: int) -> None:
    """The network is trained again on the same lists without some features. Candidates stay the same."""
    data, run, epochs = parts.train, Run(), trustjax.TrustBlend().epochs
    settings = training.settings_for(data)
    spectral = training.learn_filter(data, data, settings, run)
    lessons = training.gather_lessons(data, settings, spectral, run)
    print(f"\n{name}, scored on valid\n\n| ranker | recall@20 | NDCG@20 |\n|---|---|---|")

    def print_row(label: str, ranker: Ranker, data: trustjax.Dataset) -> None:
        found = scored(functools.partial(ranker_lists, ranker, data), trustjax.Split(data, parts.valid), most)
        print(f"| {label} | {found['recall'].mean():.4f} | {found['ndcg'].mean():.4f} |", flush=True)

    def without(lists: list[Examples], starts: tuple[str, ...]) -> list[Examples]:
        names = [name for name in lists[0].features if not name.startswith(starts)]
        return [part._replace(features={name: part.features[name] for name in names}) for part in lists]

    for label, starts in ABLATIONS.items():
        fewer = training.Lessons(without(lessons.training, starts), without(lessons.validation, starts), lessons.users)
        print_row(label, Ranker(settings, spectral, training.learn_order(fewer, epochs, run)[0]), data)
    print_row("without the network and the filter", Ranker(settings, None, Network.zero(1)), data)
    alone = dataclasses.replace(data, links=None)
    print_row("without links", training.learn_ranker(alone, run, epochs=epochs)[0], alone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("splits", nargs="*", help="the names of some of its folders; by default all")
    parser.add_argument("--users", type=float, default=1, help="the share of users to keep")
    parser.add_argument("--pairs", type=float, default=1, help="the share of their pairs to keep")
    parser.add_argument("--scored", type=int, default=10**9, help="score at most this many users")
    parser.add_argument("--protocols", nargs="+", choices=list(REPORTED), default=list(REPORTED))
    parser.add_argument("--ablation", action="store_true")
    options = parser.parse_args()
    for name in options.splits or sorted(path.parent.name for path in options.folder.glob("*/train.csv.gz")):
        parts = read_parts(options.folder / name, options.users, options.pairs)
        if options.ablation:
            print_ablation(name, parts, options.scored)
        else:
            print_benchmark(name, parts, options.protocols, options.users == options.pairs == 1, options.scored)


if __name__ == "__main__":
    main()
