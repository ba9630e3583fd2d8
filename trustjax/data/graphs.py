"""Links as matrices, built once for all the data sets that have those links."""

import dataclasses
import functools
import weakref

import numpy as np
import scipy.sparse as sp

from trustjax.data.arrays import sorted_matrix
from trustjax.data.events import Links, take


class Graphs:
    """[users, users] matrices of each pair's newest link. `Dataset` describes them."""

    def __init__(self, links: Links, users: int) -> None:
        self.users, self._links = users, links

    @functools.cached_property
    def _newest(self) -> Links:
        return self._links.merged()

    def _signed(self, sign: int) -> sp.csr_array:
        links = take(self._newest, sign * self._newest.weight > 0)
        counts = np.bincount(links.truster, minlength=self.users)
        return sorted_matrix(links.weight if sign > 0 else -links.weight, counts, links.trustee, self.users)

    @functools.cached_property
    def trust(self) -> sp.csr_array:
        return self._signed(1)

    @functools.cached_property
    def trusters(self) -> sp.csr_array:
        return self.trust.T.tocsr()

    @functools.cached_property
    def distrust(self) -> sp.csr_array:
        return self._signed(-1)

    @property
    def trust_time(self) -> np.ndarray | None:
        return None if self._newest.time is None else self._newest.time[self._newest.weight > 0]


_built: weakref.WeakKeyDictionary[Links, Graphs] = weakref.WeakKeyDictionary()


def graphs_of(links: Links | None, users: int) -> Graphs:
    """The same object for as long as `links` lives. Each fold would otherwise hold matrices of its own."""
    links = links or Links.of([], [])
    if (graphs := _built.get(links)) is None or graphs.users != users:
        graphs = _built[links] = Graphs(dataclasses.replace(links), users)  # a value must not hold its own key
    return graphs
