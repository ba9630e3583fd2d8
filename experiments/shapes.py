"""Synthetic data in the sizes of public sets, as the files that a user would have."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import trustjax

_EPINIONS = {"users": 49_289, "raters": 40_163, "items": 139_738, "ratings": 664_824, "links": 487_183}
SHAPES: dict[str, dict[str, Any]] = {
    "six_rows": {"users": 4, "items": 4, "ratings": 7, "links": 4, "communities": 1},
    "tiny": {},
    "filmtrust": {"users": 1642, "raters": 1508, "items": 2071, "ratings": 35_497, "links": 1853},
    "epinions": _EPINIONS,
    "epinions_x10": {name: 10 * size for name, size in _EPINIONS.items()},
    "nightly": {"users": 200_000, "items": 300_000, "ratings": 3_000_000, "links": 2_000_000},
    "flixster": {"users": 787_213, "raters": 147_612, "items": 48_794, "ratings": 8_200_000, "links": 11_800_000},
}


def write_files(
    folder: Path, shape: str, *, kind: str, times: bool, hub: bool, list_users: int | None, **options: Any
) -> None:
    """Writes train.csv, test.csv (2% of the pairs, or one), trust.csv, and the items.csv and users.csv that get lists.

    With `hub`, one more user has 90% of the items and is linked both ways with 90% of the users, and 90% of the users
    have one more item. `options` go to `synthetic_data`.
    """
    data = trustjax.synthetic_data(**options | SHAPES[shape], interactions=kind == "interactions")
    rng, links, (users, items) = np.random.default_rng(0), data.graph.tocoo(), data.shape
    names = [pa.concat_arrays([ids.names, pa.array(["hub"], ids.names.type)]) for ids in (data.users, data.items)]
    user, item, pair, truster, trustee = data.user, data.item, np.arange(len(data)), links.row, links.col
    if hub:
        many_users, many_items = (np.flatnonzero(rng.random(size) < 0.9) for size in data.shape)
        hub_user = np.full(len(many_users), users)
        user = np.concatenate([user, np.full(len(many_items), users), many_users])
        item = np.concatenate([item, many_items, np.full(len(many_users), items)])
        pair = np.concatenate([pair, rng.choice(pair, len(user) - len(pair))])  # borrows their values and times
        truster, trustee = (
            np.concatenate([truster, hub_user, many_users]),
            np.concatenate([trustee, many_users, hub_user]),
        )

    columns = {"user": names[0].take(user), "item": names[1].take(item)}
    columns |= {"rating": data.rating[pair]} if kind == "ratings" else {"count": data.count[pair]}
    events = pa.table(columns | ({"time": data.time[pair]} if times else {}))
    tested = rng.random(len(events)) < 0.02
    tested[0] |= not tested.any()
    tables = {
        "train": events.filter(~tested),
        "test": events.filter(tested),
        "trust": pa.table({"truster": names[0].take(truster), "trustee": names[0].take(trustee)}),
        "items": pa.table({"item": names[1].take(rng.permutation(np.unique(item[~tested]))[:list_users])}),
        "users": pa.table({"user": names[0].take(rng.permutation(users + hub)[:list_users])}),
    }
    for name, table in tables.items():
        trustjax.write_table(table, folder / f"{name}.csv")
