"""trustblend's lists on one benchmark folder: its score, what each signal earns, its shelves and its variety.

    python experiments/signals.py FOLDER --top=20                    # recall and NDCG on `test`
    python experiments/signals.py FOLDER --ablation                  # without each signal in turn, on validation data
    python experiments/signals.py FOLDER --shelves publisher year    # beside spectral and ials
    python experiments/signals.py FOLDER --variety=author            # accuracy against distinct values in a top ten

folders.py says what FOLDER holds. Its attributes are used unless --no_attributes is given.
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from folders import Benchmark, read

import trustjax

_SHELVES, _SHELF_SIZES, _SHELF_USERS = 10, (45, 2000), 800


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ablated(trustjax.TrustBlend):
    """trustblend without one signal."""

    name = "ablated"
    without: str = trustjax.setting("", "the name of a signal's class")

    def signals(self) -> list[Any]:
        return [signal for signal in super().signals() if signal.__name__ != self.without]


def print_ablation(benchmark: Benchmark, model: trustjax.Model, top: int) -> None:
    """Each signal takes its candidates and its part of the first score with it, and the network is trained anew."""
    ranker: Any = model.fitted.ranker
    configs = {type(signal).__name__: Ablated(without=type(signal).__name__) for signal in ranker.signals}
    whole = benchmark.scores(benchmark.lists(model, top))[1]
    for part, config in (configs | {"the network": Ablated(epochs=0)}).items():
        ndcg = benchmark.scores(benchmark.lists(trustjax.fit(config, benchmark.train), top))[1]
        print(f"without {part}: {ndcg / whole - 1:+.1%}", flush=True)


def print_shelves(benchmark: Benchmark, model: trustjax.Model, names: list[str]) -> None:
    """Mean NDCG@10 over shelves of one value each, from the largest to the smallest."""
    models, catalogue = [model, *(trustjax.fit(name, benchmark.train) for name in ("spectral", "ials"))], model.data
    assert catalogue.item_attributes is not None
    for name in names:
        holders = catalogue.item_attributes.groups(name).T.tocsr()
        sizes = np.diff(holders.indptr)
        values = [value for value in np.argsort(-sizes) if _SHELF_SIZES[0] <= sizes[value] <= _SHELF_SIZES[1]]
        chosen = [values[int(at)] for at in np.linspace(0, len(values) - 1, _SHELVES)]
        shelves = [benchmark.within(holders[[value]].toarray()[0] > 0, _SHELF_USERS) for value in chosen]
        for each in models:
            ndcg = np.mean([shelf.scores(shelf.lists(each, 10))[1] for shelf in shelves])
            print(f"shelves by {name}, {each.name}: {ndcg:.4f}", flush=True)


def print_variety(benchmark: Benchmark, model: trustjax.Model, name: str) -> None:
    """An item without a value counts as distinct."""
    assert model.data.item_attributes is not None
    cells = model.data.item_attributes.groups(name)
    value = np.where(np.diff(cells.indptr), cells.argmax(axis=1), cells.shape[1] + np.arange(cells.shape[0]))
    requests: list[dict[str, Any]] = [{"diversity": diversity} for diversity in (0, 0.3, 0.4, 0.5, 0.6, 0.7)]
    for request in [*requests, {"at_most": f"{name}=2"}, {"at_most": f"{name}=1"}]:
        lists = benchmark.lists(model, 10, **request)
        distinct = np.mean([len({*row}) for row in value[lists].tolist()])
        print(f"{request}: NDCG@10 {benchmark.scores(lists)[1]:.4f}, {distinct:.2f} distinct", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--top", type=int, default=20)
    parser.add_argument("--part", choices=("test", "valid"), default="test", help="use valid to choose settings")
    parser.add_argument("--no_attributes", action="store_true")
    parser.add_argument("--repeats", action="store_true")
    parser.add_argument("--ablation", action="store_true", help="it always scores validation data")
    parser.add_argument("--shelves", nargs="+", metavar="ATTRIBUTE")
    parser.add_argument("--variety", metavar="ATTRIBUTE")
    flags = parser.parse_args()
    part = "valid" if flags.ablation else flags.part
    benchmark = read(flags.folder, part, attributes=not flags.no_attributes, repeats=flags.repeats)
    model = trustjax.fit("trustblend", benchmark.train)
    recall, ndcg = benchmark.scores(benchmark.lists(model, flags.top))
    print(f"{flags.folder.name}, {part}, @{flags.top}: recall {recall:.4f}, NDCG {ndcg:.4f}", flush=True)
    if flags.ablation:
        print_ablation(benchmark, model, flags.top)
    if flags.shelves:
        print_shelves(benchmark, model, flags.shelves)
    if flags.variety:
        print_variety(benchmark, model, flags.variety)


if __name__ == "__main__":
    main()
