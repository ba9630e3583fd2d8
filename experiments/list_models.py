"""The table of list models on a benchmark split, with the published figures beside ours.

    python experiments/list_models.py FOLDER                     # every model, tuned on `valid`
    python experiments/list_models.py FOLDER --given             # with the hyperparameters below, and no search
    python experiments/list_models.py FOLDER ials implicit lightgcn:steps=300,penalty=0.003
    python experiments/list_models.py FOLDER --step              # a step of lightgcn beside PyTorch's

FOLDER holds train, valid, test and links as .csv.gz. Models learn from `train`. All items are ranked, only training
items are masked, and every test user counts.
"""

import argparse
import dataclasses
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

import trustjax
from trustjax.errors import import_extra
from trustjax.linalg import normalised
from trustjax.recipes.config import Config
from trustjax.recipes.tuning import search_space
from trustjax.registry import config_class
from trustjax.serving.vectors import Vectors
from trustjax.threads import one_blas_thread
from trustjax.training.descent import advance
from trustjax.training.run import Run

# One set for every split, from trials on the `valid` parts. What is not named stays where its search would start.
GIVEN: dict[str, dict[str, Any]] = {
    "ials": {"penalty": 400, "alpha": 120},
    "implicit": {"penalty": 400, "alpha": 120},
    "bpr": {"steps": 600, "penalty": 0.03},
    "lightgcn": {"steps": 800, "learning_rate": 0.2},
    "diffnet": {"steps": 500},
    "mhcn": {"steps": 450},
}
MODELS = ("popular", "bpr", "ials", "ease", "lightgcn", "diffnet", "mhcn", "spectral", "trustblend")
# Recall@20 and NDCG@20 by the folder's name, from third-party summaries of the papers: reported, not checked.
REPORTED = {
    "douban-book": {"lightgcn": (0.1311, 0.1058), "mhcn": (0.1412, 0.1165), "PULSE": (0.1562, 0.1330)},
    "yelp": {"lightgcn": (0.1012, 0.0568), "mhcn": (0.1052, 0.0615), "PULSE": (0.1214, 0.0706)},
    "epinions": {"lightgcn": (0.0619, 0.0352), "mhcn": (0.0649, 0.0373), "PULSE": (0.0727, 0.0421)},
}
_STEPS_IN_A_TURN = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Implicit(trustjax.IALS):
    """The objective and search of `ials`, solved by the library implicit."""

    def learn(self, data: trustjax.Dataset, run: Run) -> Vectors:
        confidences, penalty = self.objective(data)
        with one_blas_thread():  # as its manual asks: it has threads of its own
            model = import_extra("implicit.cpu.als", "peers").AlternatingLeastSquares(
                self.rank, penalty, iterations=self.sweeps, random_state=run.seed
            )
            model.fit(sp.csr_matrix(confidences, dtype=np.float32), show_progress=False)
        return Vectors(data, model.user_factors, model.item_factors)


def parsed(label: str, given: bool) -> Config:
    """The config that `name:key=value,...` describes."""
    name, _, text = label.partition(":")
    hparams = (GIVEN.get(name, {}) if given else {}) | dict(pair.split("=") for pair in text.split(",") if pair)
    config = (Implicit if name == "implicit" else config_class(name)).create(task="lists", **hparams)
    return config.at_start() if given else config


def print_table(folder: Path, train: trustjax.Dataset, labels: list[str], flags: argparse.Namespace) -> None:
    """Prints a row of Markdown as soon as each model is done."""
    part = flags.part
    valid, tested = (trustjax.load_test(interactions=folder / f"{name}.csv.gz") for name in ("valid", part))
    reported = REPORTED.get(folder.resolve().name, {}) if part == "test" else {}
    print("| model | recall@20 | NDCG@20 | as reported | fit, s | chosen |\n|---|---|---|---|---|---|")

    def published(name: str) -> str:
        return " / ".join(f"{score:.4f}" for score in reported.get(name, ()))

    for label in labels:
        config, split = parsed(label, flags.given), trustjax.given_split(train, tested)
        validation = valid if part == "test" and not flags.hold_out else None
        found = trustjax.evaluate({label: config}, split, top=20, list_users=None, validation=validation)
        row = next(row for row in found.table().to_pylist() if row["model"] == label)
        hparams = found.outcomes[label][0].hparams
        searched = search_space(config.for_data(train))
        cells = (f"{row['recall']:.4f}", f"{row['ndcg']:.4f}", published(config.name), f"{row['fit_seconds']:.1f}")
        chosen = " ".join(f"{name}={hparams[name]}" for name in searched)
        print("|", " | ".join([label, *cells, chosen]), "|", flush=True)
    if reported:
        print(f"| PULSE (WWW 2026) | | | {published('PULSE')} | | |")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 ** (3 if sys.platform == "darwin" else 2)
    print(f"\n{folder.name}, scored on {part}, on {jax.devices()[0].device_kind}, with a peak of {peak:.1f} GiB")


def our_steps(config: trustjax.LightGCN, data: trustjax.Dataset) -> Callable[[], object]:
    """A function that takes some steps as `fit` does, drawing the triples included."""
    params, batch, weights = config.problem(data)
    descent = config.recipe().descent
    state, batch = jax.device_put((descent.first_state(params), batch))

    def steps() -> object:
        nonlocal state
        state, _, loss = advance(descent, None, False, state, batch, weights, 0.03, 0, _STEPS_IN_A_TURN, 1000)
        return float(loss)

    return steps


def torch_steps(config: trustjax.LightGCN, data: trustjax.Dataset) -> Callable[[], object]:
    """The same in PyTorch, with a CSR product in both directions, fused Adam, and negatives that go unchecked."""
    import torch

    torch.set_default_device("cuda" if jax.default_backend() == "gpu" else "cpu")
    half, (users, items), size = normalised(data.matrix()), data.shape, min(config.batch_size, len(data))
    whole = sp.block_array([[None, half], [half.T, None]], format="csr")
    adjacency = torch.sparse_csr_tensor(*map(torch.tensor, (whole.indptr, whole.indices, whole.data)), whole.shape)
    pairs = torch.tensor(np.array([data.user, users + data.item], np.int64))
    table = torch.nn.Parameter(0.02 * torch.randn(users + items, config.hparams["rank"]))
    optimiser = torch.optim.Adam([table], 0.03, fused=True)

    class Layer(torch.autograd.Function):  # the matrix is symmetric, so the gradient needs no transpose
        forward = backward = staticmethod(lambda _, rows: adjacency @ rows)

    def steps() -> object:
        for _ in range(_STEPS_IN_A_TURN):
            final = layer = table
            for _ in range(config.layers):
                layer = Layer.apply(layer)
                final = final + layer
            drawn = torch.cat([*pairs[:, torch.randint(len(data), (size,))], users + torch.randint(items, (size,))])
            user, positive, negative = (final / (config.layers + 1)).index_select(0, drawn).chunk(3)
            loss = torch.nn.functional.softplus((user * (negative - positive)).sum(1)).sum()
            loss = loss + config.hparams["penalty"] / 2 * table.index_select(0, drawn).square().sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return loss.item()

    return steps


def print_step_times(data: trustjax.Dataset) -> None:
    """The two take turns, so that noise hits both. The first turn compiles, and is left out."""
    config = trustjax.LightGCN().for_data(data).at_start()
    versions, times = (our_steps(config, data), torch_steps(config, data)), np.zeros((6, 2))
    for turn, at in np.ndindex(times.shape):
        start = time.perf_counter()
        versions[at]()
        times[turn, at] = 1000 * (time.perf_counter() - start) / _STEPS_IN_A_TURN
    ours, theirs = np.median(times[1:], axis=0)
    print(f"a step of {config.batch_size:,} at most: {ours:.1f} ms, and {theirs:.1f} in PyTorch ({theirs / ours:.2f}×)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS, help="names, each perhaps with :key=value,...")
    parser.add_argument("--given", action="store_true", help="search for nothing")
    parser.add_argument("--hold_out", action="store_true", help="tune on a part of train, as `fit` does by itself")
    parser.add_argument("--part", choices=("test", "valid"), default="test", help="use valid to choose settings")
    parser.add_argument("--step", action="store_true", help="time a step instead; it needs PyTorch")
    flags = parser.parse_intermixed_args()
    train = trustjax.load_data(interactions=flags.folder / "train.csv.gz", trust=flags.folder / "links.csv.gz")
    if flags.step:
        print_step_times(train)
    else:
        print_table(flags.folder, train, flags.models, flags)


if __name__ == "__main__":
    main()
