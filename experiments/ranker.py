"""trustblend's lists on benchmark splits, beside tuned implicit ALS and `spectral`.

    python experiments/ranker.py FOLDER                            # both protocols, scored on `test`
    python experiments/ranker.py FOLDER --users=0.1 --pairs=0.5    # on splits that are cut down

FOLDER holds a folder for each split, with train, valid, test and links as .csv.gz. All items are ranked, only training
items are masked, and every test user counts. It needs the extra `peers`.
"""

import argparse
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
from trustjax.errors import import_extra
from trustjax.recipes.tasks import list_scores, validation_users
from trustjax.serving.fitted import Fitted
from trustjax.serving.top import Lists
from trustjax.serving.vectors import Vectors
from trustjax.threads import one_blas_thread

TOP = 20
ALS_GRID = tuple(itertools.product((10, 30, 100, 400), (10, 80)))  # regularization and alpha
# Recall and NDCG of the best published model for each protocol, from third-party summaries: reported, not checked.
REPORTED = {
    "train": ("PULSE", {"douban-book": (0.1562, 0.1330), "yelp": (0.1214, 0.0706), "epinions": (0.0727, 0.0421)}),
    "both": ("SGIL", {"douban-book": (0.1809, 0.1627), "yelp": (0.1323, 0.0787), "epinions": (0.0844, 0.0489)}),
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


def model_lists(model: trustjax.Model, users: np.ndarray) -> Lists:
    names = model.users.names.take(pa.array(users, mask=users < 0)).fill_null("someone new").dictionary_encode()
    return Lists(*(each[names.indices.to_numpy()] for each in model.lists(names.dictionary, TOP)))


def als(data: trustjax.Dataset, regularization: float, alpha: float) -> Callable[[np.ndarray], Lists]:
    """implicit's ALS, with 128 factors and 15 iterations."""
    with one_blas_thread():
        library = import_extra("implicit.cpu.als", "peers")
        model = library.AlternatingLeastSquares(128, regularization, alpha, random_state=0)
        model.fit(sp.csr_matrix(data.matrix()), show_progress=False)
    fitted = Fitted(data, Vectors(data, model.user_factors, model.item_factors))
    return functools.partial(model_lists, trustjax.Model("ials", {}, fitted, {}))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("splits", nargs="*", help="the names of some of its folders; by default all")
    parser.add_argument("--users", type=float, default=1, help="the share of users to keep")
    parser.add_argument("--pairs", type=float, default=1, help="the share of their pairs to keep")
    parser.add_argument("--scored", type=int, default=10**9, help="score at most this many users")
    parser.add_argument("--protocols", nargs="+", choices=list(REPORTED), default=list(REPORTED))
    options = parser.parse_args()
    for name in options.splits or sorted(path.parent.name for path in options.folder.glob("*/train.csv.gz")):
        parts = read_parts(options.folder / name, options.users, options.pairs)
        print_benchmark(name, parts, options.protocols, options.users == options.pairs == 1, options.scored)


if __name__ == "__main__":
    main()
