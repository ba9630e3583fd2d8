"""Attributes as bags of tokens, so that one rule compares them all: the cosine of TF-IDF rows.

A category's token is its value, and a text's are its words. A number's are the quantiles that it lies near, and a
vector's the nearest of some centres. Tokens are known by a code, which for values and words is a hash.
"""

import dataclasses
import zlib
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from trustjax.data.arrays import compressed, only_entries, row_numbers, scale_rows, unit_rows, with_values

_ROWS_AT_ONCE = 20_000
_CODES = 2**31 - 1
_MOST_TOKENS = 1 << 18  # of one attribute; the rarest are dropped
# Chinese, Japanese and Thai put no spaces between words, so there each pair of characters stands for a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:(?![{_UNSPACED}])[\w\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_WORD = rf"(?=([{_UNSPACED}]{{2}}|(?<!{_LETTER}){_LETTER}+))"


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Turns one attribute's cells into rows of length 1. A token that training never saw is left out.

    Attributes:
        kind: category, set, text, number, date or vector.
        codes, weights: The sorted codes of the tokens, and their inverse document frequencies.
        points: For numbers, rows of a quantile and its place. For vectors, their mean and then the centres.
        longest, most: How many characters of a text are read, and how many tokens a cell keeps.
        places: A number's place runs from 0 to this, by its rank.
        reach: A number's tokens are this many places either side, and a vector's are this many centres.
    """

    kind: str
    codes: Annotated[np.ndarray, "tokens"]
    weights: Annotated[np.ndarray, "tokens"]
    points: Annotated[np.ndarray, "_ _"]
    longest: int = 5000
    most: int = 128
    places: int = 16
    reach: int = 2

    @classmethod
    def fit(cls, kind: str, cells: pa.Array) -> tuple["Encoder", sp.csr_array]:
        """The encoder of a column, and the column's rows."""
        nothing = np.zeros(0, np.int32)
        start = cls(kind, nothing, nothing, np.zeros((0, 0)))
        if kind in ("number", "date"):
            start = dataclasses.replace(start, points=_quantiles(cells.drop_null().to_numpy(), start.places))
        elif kind == "vector":
            start = dataclasses.replace(start, points=_centres(_vectors(cells.drop_null())), reach=16)
        parts = start._counts(cells)
        codes, rows = np.unique(np.concatenate([part.indices for part in parts]), return_counts=True)
        kept = np.sort(np.argsort(-rows, kind="stable")[:_MOST_TOKENS])
        weights = 1 + np.log((1 + len(cells)) / (1 + rows[kept]), dtype=np.float32)
        encoder = dataclasses.replace(start, codes=codes[kept].astype(np.int32), weights=weights)
        return encoder, sp.vstack([encoder._weighted(part) for part in parts], format="csr")

    def __call__(self, cells: pa.Array) -> sp.csr_array:
        """[cells, tokens]."""
        return sp.vstack([self._weighted(part) for part in self._counts(cells)], format="csr")

    def _counts(self, cells: pa.Array) -> list[sp.csr_array]:
        """[cells, codes], in parts."""
        count = {"text": self._words, "vector": self._near_centres, "category": _values, "set": _values}
        starts = range(0, len(cells) or 1, _ROWS_AT_ONCE)
        return [count.get(self.kind, self._near_quantiles)(cells[start : start + _ROWS_AT_ONCE]) for start in starts]

    def _weighted(self, counts: sp.csr_array) -> sp.csr_array:
        tokens = self.codes.searchsorted(counts.indices)
        values = (
            counts.data * np.append(self.weights, 0)[tokens] * (np.append(self.codes, -1)[tokens] == counts.indices)
        )
        rows = compressed(values.astype(np.float32), tokens.astype(np.int32), counts.indptr, len(self.codes))
        place = np.arange(rows.nnz) - rows.indptr[row_numbers(rows)]
        if place.max(initial=0) >= self.most:
            place[np.lexsort((-values, row_numbers(rows)))] = place.copy()
        rows = only_entries(rows, (values > 0) & (place < self.most))
        return scale_rows(rows, np.sqrt(np.bincount(row_numbers(rows), rows.data**2, rows.shape[0])))

    def _words(self, cells: pa.Array) -> sp.csr_array:
        from sklearn.feature_extraction.text import HashingVectorizer

        texts = pc.utf8_slice_codeunits(cells.fill_null(""), 0, self.longest).to_pylist()
        hasher = HashingVectorizer(token_pattern=_WORD, n_features=_CODES, alternate_sign=False, norm=None)
        counts = sp.csr_array(hasher.transform(texts or [""]))[: len(texts)]
        return with_values(counts, 1 + np.log(counts.data))

    def _near_quantiles(self, cells: pa.Array) -> sp.csr_array:
        numbers = cells.to_numpy(zero_copy_only=False)
        places = np.interp(numbers, *self.points.T) + 0 * numbers if len(self.points) else numbers * np.nan
        nearness = self.reach - abs(places[:, None] - np.arange(self.places + 1))
        return sp.csr_array(np.fmax(nearness, 0))

    def _near_centres(self, cells: pa.Array) -> sp.csr_array:
        nearness = np.zeros((len(cells), len(self.points) - 1), np.float32)
        nearness[cells.is_valid().to_numpy(False)] = self._cosines(_vectors(cells.drop_null()))
        rank = min(self.reach, nearness.shape[1] - 1)
        floor = -np.partition(-nearness, rank, axis=1)[:, rank, None] if rank else 0
        return sp.csr_array(np.maximum(nearness - floor, 0))

    def _cosines(self, vectors: np.ndarray) -> np.ndarray:
        return unit_rows(unit_rows(vectors) - self.points[0]) @ self.points[1:].T


def _quantiles(numbers: np.ndarray, places: int) -> np.ndarray:
    """Equal quantiles share their mean place, so that a flag's two values lie far apart."""
    quantiles = np.quantile(numbers, np.linspace(0, 1, 4 * places + 1), method="nearest") if len(numbers) else numbers
    values, first, counts = np.unique(quantiles, return_index=True, return_counts=True)
    return np.column_stack([values, (first + (counts - 1) / 2) / 4])


def _vectors(cells: pa.Array) -> np.ndarray:
    return cells.flatten().to_numpy(zero_copy_only=False).reshape(len(cells), cells.type.list_size)


def _centres(vectors: np.ndarray) -> np.ndarray:
    """Spherical k-means, on a sample."""
    from sklearn.cluster import KMeans

    sample = unit_rows(vectors[:: 1 + len(vectors) // 30_000])
    mean = sample.mean(axis=0)
    count = int(np.clip(len(np.unique(sample, axis=0)) // 8, 1, 2048))
    found = KMeans(count, init="random", n_init=1, max_iter=5, random_state=0).fit(unit_rows(sample - mean))
    return np.vstack([mean, unit_rows(found.cluster_centers_)])


def members(cells: pa.Array) -> tuple[np.ndarray, pa.DictionaryArray]:
    """The row and the value of each entry in a column of categories, or of sets of them."""
    if pa.types.is_nested(cells.type):
        return pc.list_parent_indices(cells).to_numpy(), cells.flatten().dictionary_encode()
    return np.flatnonzero(cells.is_valid().to_numpy(False)), cells.drop_null().dictionary_encode()


def _values(cells: pa.Array) -> sp.csr_array:
    rows, values = members(cells)
    codes = np.array([zlib.crc32(value.encode()) % _CODES for value in values.dictionary.to_pylist()], np.int32)
    entries = np.ones(len(rows), bool), (rows, codes[values.indices.to_numpy()])
    return sp.csr_array(entries, shape=(len(cells), _CODES))
