"""The time of trustblend's jobs, each beside its peer in one process. It needs the extra `peers`.

    python experiments/speed.py lists FOLDER        # the fit and lists, beside implicit's ALS
    python experiments/speed.py evidence FOLDER     # the fit with and without attributes, times and kinds of event
    python experiments/speed.py new_items FOLDER    # the fit and all lists, beside LightFM

folders.py says what FOLDER holds. Each job runs twice and the faster run counts, so compiling is left out.
"""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from folders import Benchmark, read
from measuring import Stopwatch

import trustjax
from trustjax.data.events import GOAL, Events
from trustjax.errors import import_extra
from trustjax.serving.top import best_of
from trustjax.threads import one_blas_thread

_REQUESTS, _EXPLAINED = 300, 1000
_LIGHTFM_GRID, _LIGHTFM_EPOCHS = ((64, 0.02), (64, 0.05), (128, 0.05)), (5, 10, 20, 30)  # rank and rate


def seconds(job: Callable[[], Any]) -> tuple[float, Any]:
    """The faster of two runs, and the result."""
    watches = Stopwatch(), Stopwatch()
    for watch in watches:
        with watch:
            result = job()
    return min(watch.seconds for watch in watches), result


def show(job: str, ours: float, other: str, theirs: float) -> None:
    print(f"{job}: {ours:.3g} s; {other}: {theirs:.3g} s; ratio {theirs / ours:.2f}", flush=True)


def lists(folder: Path) -> None:
    data = read(folder).train
    matrix, (users, items) = sp.csr_matrix(data.matrix()), map(np.arange, data.shape)
    names = data.users.names.to_pylist()[:_REQUESTS]

    def fit_als() -> Any:
        with one_blas_thread():  # as its manual asks: it has threads of its own
            als = import_extra("implicit.cpu.als", "peers").AlternatingLeastSquares(128, 400, 80, random_state=0)
            als.fit(matrix, show_progress=False)
        return als

    (ours, model), (theirs, als) = seconds(lambda: trustjax.fit("trustblend", data)), seconds(fit_als)
    show("fit", ours, "implicit", theirs)
    theirs, found = seconds(lambda: als.recommend(users, matrix, 10)[0])
    show("top 10 for all", seconds(model.recommend)[0], "implicit", theirs)
    vectors = trustjax.from_vectors(data, als.user_factors, als.item_factors)
    ours, same = seconds(lambda: vectors.lists(data.users.names, 10).items)
    show(f"the same from its vectors ({np.mean((same == found)[data.user_counts > 0]):.2%} equal)", ours, "it", theirs)
    show("similar for all", seconds(vectors.similar)[0], "implicit", seconds(lambda: als.similar_items(items, 11))[0])

    theirs = seconds(lambda: [als.recommend(user, matrix[user], 10) for user in range(_REQUESTS)])[0] / _REQUESTS
    requests: dict[str, dict[str, Any]] = {"one list": {}, "of given items": {"items": data.items.names[::20]}}
    if data.item_attributes is not None:
        name, values = next(iter(data.item_attributes.values.items()))
        requests["filtered"] = {"only": f"{name}!={values.names.names[0]}"}
    for job, options in requests.items():
        ours = seconds(lambda own=options: [model.recommend(name, **own) for name in names])[0]  # type: ignore[misc]
        show(job, ours / _REQUESTS, "implicit", theirs)
    some = data.users.names.take(np.random.default_rng(0).permutation(users)[:_EXPLAINED])
    explained = seconds(lambda: model.recommend(some, explain=True))[0]
    show("lists", seconds(lambda: model.recommend(some))[0], "with reasons", explained)


def evidence(folder: Path) -> None:
    data = read(folder).train
    plainer = {"attributes": read(folder, attributes=False).train} if data.item_attributes else {}
    if data.timed:
        data = plainer.get("attributes", data)
        plainer = {"times": data.without_times()}
    if data.kinds:
        plainer["kinds"] = dataclasses.replace(data, events=Events.of(data.user, data.item, GOAL), kinds={})
    whole = seconds(lambda: trustjax.fit("trustblend", data))[0]
    for name, plain in plainer.items():
        ours = seconds(lambda own=plain: trustjax.fit("trustblend", own))[0]  # type: ignore[misc]
        show(f"fit without {name}", ours, "with", whole)


def lightfm(benchmark: Benchmark, rank: int, rate: float, epochs: tuple[int, ...]) -> list[tuple[float, float]]:
    """NDCG@20 and the seconds so far, after each number of epochs of WARP on our attributes' tokens."""
    data, fit, found = benchmark.train, Stopwatch(), []
    assert data.item_attributes is not None and benchmark.shelf is not None
    features, shelf = sp.csr_matrix(data.item_attributes.tokens), np.sort(data.items.find(benchmark.shelf))
    known, users = np.flatnonzero(data.item_counts), data.users.find(benchmark.users)
    model = import_extra("lightfm", "peers").LightFM(rank, learning_rate=rate, loss="warp", random_state=0)
    for more in np.diff(epochs, prepend=0):
        with fit:
            pairs = sp.coo_matrix(data.matrix()[:, known])
            model.fit_partial(pairs, item_features=features[known], epochs=more, num_threads=2)
        with Stopwatch() as listing:
            biases, vectors = model.get_item_representations(features[shelf])
            scores = model.get_user_representations()[1][users] @ vectors.T + biases
            best = best_of(scores, shelf, 20, sp.csr_array((len(users), len(data.items)))).items
        found.append((benchmark.scores(best)[1], fit.seconds + listing.seconds))
    return found


def new_items(folder: Path) -> None:
    valid, test = read(folder, "valid"), read(folder)
    tried = {
        (rank, rate, epochs): ndcg
        for rank, rate in _LIGHTFM_GRID
        for epochs, (ndcg, _) in zip(_LIGHTFM_EPOCHS, lightfm(valid, rank, rate, _LIGHTFM_EPOCHS), strict=True)
    }
    rank, rate, epochs = max(tried, key=tried.__getitem__)
    ((ndcg, theirs),) = lightfm(test, rank, rate, (epochs,))
    ours, found = seconds(lambda: test.lists(trustjax.fit("trustblend", test.train), 20))
    show(f"NDCG@20 {test.scores(found)[1]:.4f}", ours, f"LightFM at {rank=}, {rate=}, {epochs=}: {ndcg:.4f}", theirs)


def main() -> None:
    jobs = {job.__name__: job for job in (lists, evidence, new_items)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    flags = parser.parse_args()
    jobs[flags.job](flags.folder)


if __name__ == "__main__":
    main()
