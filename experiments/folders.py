"""A benchmark as a folder of .csv.gz files: `train`, `test`, and any of `valid`, `links`, `items`, `users`, `new`."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp

import trustjax
from trustjax.data.ids import as_ids
from trustjax.recipes.tasks import list_scores, relevant_items


class Benchmark(NamedTuple):
    """Data to learn from, and what its users went on to like. With `shelf`, only those items are ranked."""

    train: trustjax.Dataset
    users: pa.Array
    relevant: sp.csr_array
    totals: np.ndarray
    shelf: pa.Array | None

    @classmethod
    def of(cls, split: trustjax.Split, shelf: pa.Array | None = None) -> "Benchmark":
        relevant, totals = relevant_items(split)
        tested = np.flatnonzero(totals)
        return cls(split.train, split.test.users.names.take(tested), relevant[tested], totals[tested], shelf)

    def lists(self, model: trustjax.Model, top: int, **options: Any) -> np.ndarray:
        """[users, top] rows of the training data's items."""
        return model.lists(self.users, top, items=self.shelf, **options).items

    def scores(self, lists: np.ndarray) -> tuple[float, float]:
        """Recall and NDCG."""
        found = list_scores(lists, self.relevant, self.totals, lists.shape[1])
        return found["recall"].mean(), found["ndcg"].mean()

    def within(self, items: np.ndarray, most_users: int) -> "Benchmark":
        """Only the items where a mask is true, and the first users who liked one of them."""
        relevant = sp.csr_array(self.relevant * items)
        relevant.eliminate_zeros()
        users = np.flatnonzero(np.diff(relevant.indptr))[:most_users]
        shelf, totals = self.train.items.names.filter(items), np.diff(relevant.indptr)[users]
        return Benchmark(self.train, self.users.take(users), relevant[users], totals, shelf)


def read(folder: Path, part: str = "test", *, attributes: bool = True, repeats: bool = False) -> Benchmark:
    """`part` is `test` or `valid`. Without a file `valid`, a part of `train` is held out in the way that `test` was."""
    files = {path.name.removesuffix(".csv.gz"): path for path in folder.glob("*.csv.gz")}
    known: dict[str, Any] = {f"{side}_attributes": files.get(f"{side}s") for side in ("item", "user") if attributes}
    train = trustjax.load_data(interactions=files["train"], trust=files.get("links"), **known)
    train = dataclasses.replace(train, repeats=repeats)
    if part in files:
        shelf = as_ids(pyarrow.csv.read_csv(files["new"])["item"]) if "new" in files else None
        return Benchmark.of(trustjax.Split(train, trustjax.load_test(interactions=files[part])), shelf)
    if "new" in files:
        split = trustjax.item_split(train)
        return Benchmark.of(split, split.test.items.names.take(np.unique(split.test.item)))
    return Benchmark.of(trustjax.time_split(train) if train.timed else trustjax.random_split(train))
