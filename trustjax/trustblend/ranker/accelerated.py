"""The dense work of many lists, on accelerators: the filter's candidates and features, and the network.

The host's threads walk the graphs, and hand blocks of users to the devices in turn. Blocks are padded to one shape, so
each device compiles once.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import grown
from trustjax.serving import device_lists
from trustjax.sparse import Array
from trustjax.trustblend.networks import Features, Network, forward
from trustjax.trustblend.ranker.features import of_graphs, of_vectors
from trustjax.trustblend.ranker.index import Index, Spectrum
from trustjax.trustblend.ranker.queries import History, Queries


class OnDevices:
    """As `lists.OnHost`, for an index with a spectral filter and a network that reads it."""

    users_at_once = 512  # whose gathered vectors take 100 MiB at most

    def __init__(self, index: Index, spectrum: Spectrum, network: Network, devices: Sequence[Any]) -> None:
        self._index, self._devices = index, itertools.cycle(devices)
        self._tables = itertools.cycle([jax.device_put((spectrum.vectors, spectrum.norms), each) for each in devices])

        def corrections(tables: Any, features: Features, users: Array, history: History, items: Array) -> jax.Array:
            with jax.default_matmul_precision("highest"):
                placed = spectrum._replace(vectors=tables[0], norms=tables[1])
                features = {**features, **of_vectors(placed, users, history, items)}
                raw = jnp.stack([jnp.broadcast_to(each, items.shape) for each in network.read(features)], axis=-1)
                return forward(network.layers, network.standardised(raw))[..., 0]

        self._corrections = jax.jit(corrections)

    def search(self, spectrum: Spectrum, users: np.ndarray, barred: sp.csr_array, count: int) -> tuple[np.ndarray, ...]:
        excluded = barred[:, spectrum.searched]
        excluded.resize(self.users_at_once, excluded.shape[1])
        job = grown(users, self.users_at_once), spectrum.columns, count, excluded, [next(self._devices)]
        return tuple(table[: len(users)] for table in device_lists.best_columns(*job))

    def logits(self, queries: Queries, items: np.ndarray) -> np.ndarray:
        features, logits = of_graphs(self._index, queries, items)
        unused = self._index.settings.history - queries.history.items.shape[1]
        history = History(*(np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, unused)]) for each in queries.history))
        block = jax.tree.map(
            lambda table: grown(table, self.users_at_once), (features, queries.vectors, history, items)
        )
        return logits + np.asarray(self._corrections(next(self._tables), *block))[: len(items)]
