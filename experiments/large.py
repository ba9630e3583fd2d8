"""trustblend on tens of millions of events: training, a server's start and memory, and lists in bulk. It needs Linux.

    python experiments/large.py FOLDER                   # 4 and 40 million events
    python experiments/large.py FOLDER 100 --links=20    # 100 million events and 20 million links

For each million dated events there are 50,000 users, 10,000 items and half a million links, all with heavy tails.
FOLDER keeps the Parquet files and the models. Each step has a process of its own.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from measuring import Stopwatch, measure

import trustjax

_COMMUNITIES, _ROWS_AT_ONCE, _BULK_USERS = 50, 5_000_000, 50_000
_WORDS, _WORDS_IN_A_TEXT = 50_000, 30


def generate(folder: Path, events: int, links: int, items: int | None) -> None:
    """Writes in parts, so that this takes less memory than training. Most rows stay within a community."""
    rng, users, with_text = np.random.default_rng(0), events // 20, items is not None
    items = items or events // 100
    activity = np.cumsum(rng.lognormal(0, 1.3, users))

    def draw(cumulative: np.ndarray, count: int) -> np.ndarray:
        return rng.permutation(cumulative.searchsorted(np.sort(rng.random(count)) * cumulative[-1]))

    def write(name: str, columns: tuple[str, str], rows: int, ends: int) -> None:
        popularity = np.cumsum(rng.lognormal(0, 1.7, ends // _COMMUNITIES))
        schema = pa.schema(dict.fromkeys(columns, pa.int64()) | {"time": pa.timestamp("s")})
        with pyarrow.parquet.ParquetWriter(folder / f"{name}.parquet", schema) as writer:
            for start in range(0, rows, _ROWS_AT_ONCE):
                user = draw(activity, count := min(_ROWS_AT_ONCE, rows - start))
                community = np.where(rng.random(count) < 0.7, user, rng.integers(users, size=count)) % _COMMUNITIES
                other = draw(popularity, count) * _COMMUNITIES + community
                writer.write_table(pa.table([user, other, rng.integers(16 * 10**8, 17 * 10**8, count)], schema))

    write("events", ("user", "item"), events, items)
    write("links", ("truster", "trustee"), links, users)
    if with_text:
        item = np.arange(items)
        words = (rng.zipf(1.2, (items, _WORDS_IN_A_TEXT)) + item[:, None] % _COMMUNITIES * 97) % _WORDS
        columns = {"item": item, "description": [" ".join(f"word{word}" for word in row) for row in words.tolist()]}
        columns |= {"city": np.char.add("city", rng.integers(200, size=items).astype(str))}
        pyarrow.parquet.write_table(pa.table(columns), folder / "items.parquet")


def serve(path: Path, started: float) -> dict[str, float]:
    """What a new process takes. Its anonymous memory is what it cannot share with others that map the same file."""
    model = trustjax.load(path)
    model.recommend("7")
    found = {"first list, s": time.time() - started}
    users = model.users.names.take(np.random.default_rng(0).integers(len(model.users), size=_BULK_USERS))
    filters = {"one list, ms": None} | ({"filtered, ms": "city=city7"} if model.data.item_attributes else {})
    for name, only in filters.items():
        watches = [Stopwatch() for _ in range(200)]
        for watch, user in zip(watches, users[:200].to_pylist(), strict=True):
            with watch:
                model.recommend(user, only=only)
        found[name] = 1000 * float(np.median([watch.seconds for watch in watches]))
    with Stopwatch() as bulk:
        model.recommend(users)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    unshared = int(status["RssAnon"].split()[0]) / 2**20
    return found | {"lists a second": len(users.unique()) / bulk.seconds, "unshared GiB": unshared}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", nargs="*", type=int, default=[4, 40], help="of events")
    parser.add_argument("--links", type=int, help="in millions; by default half the events")
    parser.add_argument("--catalogue", type=int, help="this many items, each with a text and a city")
    parser.add_argument("--serve", type=float, help=argparse.SUPPRESS)
    flags = parser.parse_intermixed_args()
    if flags.serve:
        print(json.dumps(serve(flags.folder / "model", flags.serve)))
        return
    for millions in flags.millions:
        folder = flags.folder / f"{millions}-{flags.links}-{flags.catalogue}"
        files = {"interactions": "events", "trust": "links"} | ({"item_attributes": "items"} if flags.catalogue else {})
        paths = {flag: folder / f"{name}.parquet" for flag, name in files.items()}
        if not all(path.exists() for path in paths.values()):
            folder.mkdir(parents=True, exist_ok=True)
            generate(folder, millions * 10**6, int((flags.links or millions / 2) * 10**6), flags.catalogue)
        data = [f"--{flag}={path}" for flag, path in paths.items()]
        trained = measure(["-m", "trustjax", "train", *data, f"--output={folder}/model"])
        row = {"train, s": trained.seconds, "peak GiB": trained.peak_gib}
        row |= {"file GiB": (folder / "model").stat().st_size / 2**30}
        row |= json.loads(measure([__file__, str(folder), f"--serve={time.time()}"]).output)
        print(trained.output, *(f"{name}: {value:,.2f}" for name, value in row.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
