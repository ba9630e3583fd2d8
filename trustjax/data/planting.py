"""What synthetic data can have beside pairs and links: order, repeats, kinds of event, and attributes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustjax.data.arrays import pair_keys

KINDS = {"buy": "goal", "cart": "interest", "skip": "dislike", "view": "interest"}
_GENRES = "jazz folk metal soul opera punk blues techno".split()
_CITIES = "Accra Bergen Cusco Darwin Essen Fez Graz Hanoi".split()
_MOODS = "calm bright dark warm raw slow grand strange".split()
_FILLER = "live early late rare complete collected new lost".split()
_HINTS = 0.85  # the share of cells that follow the community


class Log(NamedTuple):
    """Events: how much the user likes the item, in stars; when, from 0 to 1; and a count and a place in `KINDS`."""

    user: np.ndarray
    item: np.ndarray
    score: np.ndarray
    when: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    kind: np.ndarray | int = -1

    def take(self, rows: np.ndarray) -> "Log":
        """Some of the events, which must not have kinds yet."""
        return Log(self.user[rows], self.item[rows], self.score[rows], self.when[rows], self.count[rows])


def in_order(log: Log, share: float, items: int, communities: int, rng: np.random.Generator) -> Log:
    """A share of the events are of the sequel to the user's last item: the next item of its community."""
    log = log.take(np.lexsort((log.when, log.user)))
    follows = (rng.random(len(log.user)) < share) & (np.diff(log.user, prepend=-1) == 0)
    places = np.arange(len(follows))
    first = np.maximum.accumulate(np.where(follows, 0, places))
    log = log._replace(item=(log.item[first] + communities * (places - first)) % items)
    return log.take(np.unique(pair_keys(log.user, log.item), return_index=True)[1])


def with_repeats(log: Log, mean: float, rng: np.random.Generator) -> Log:
    """Each pair comes again at later times, the more often the more it is liked."""
    liking = np.exp(1.5 * log.score)
    rows = np.arange(len(liking)).repeat(1 + rng.poisson(mean * liking / liking.mean()))
    log, later = log.take(rows), rng.random(len(rows)) * (np.diff(rows, prepend=-1) == 0)
    return log._replace(when=log.when + later * (1 - log.when), count=np.ones(len(rows)))


def with_kinds(log: Log, rng: np.random.Generator) -> Log:
    """Every event is a view. A well-liked item is then put in the cart and bought, and a disliked one is skipped."""
    draw = log.score + rng.normal(0, 0.3, len(log.score))
    happens = {"view": draw > -np.inf, "cart": draw > 3.5, "buy": draw > 3.9, "skip": draw < 2.3}
    rows, stages = np.nonzero(np.column_stack(list(happens.values())))
    kind = np.array([list(KINDS).index(word) for word in happens])[stages]
    log = log.take(rows)
    when = log.when + (1 - log.when) * (1 - np.exp(-0.1 * stages * rng.random(len(draw))[rows]))
    return log._replace(when=when, count=np.ones(len(rows)), kind=kind)


def item_columns(traits: np.ndarray, communities: int, rng: np.random.Generator) -> dict[str, tuple[str, pa.Array]]:
    """An attribute of each kind. The vector holds the traits that ratings rest on, and the price says nothing."""
    size = len(traits)
    genre, city, mood = (_hints(words, size, communities, rng) for words in (_GENRES, _CITIES, _MOODS))
    titles = [f"{rng.choice(_FILLER)} {each} songs, part {number}" for number, each in enumerate(mood)]
    tags = [sorted({each, str(rng.choice(_FILLER))}) for each in _hints(_MOODS, size, communities, rng)]
    vectors = (traits + rng.normal(0, 0.2, traits.shape)).astype(np.float32)
    return {
        "genre": ("category", pa.array(genre)),
        "city": ("category", pa.array(city)),
        "artist": (
            "category",
            pa.array([f"artist {each // 4}" for each in np.argsort(np.argsort(genre, kind="stable"))]),
        ),
        "tags": ("set", pa.array(tags)),
        "year": ("number", pa.array(np.rint(1960 + 7 * (np.arange(size) % communities) + rng.normal(0, 4, size)))),
        "price": ("number", pa.array(rng.lognormal(2.7, 0.6, size).round(2))),
        "title": ("text", pa.array(titles)),
        "vector": ("vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), traits.shape[1])),
    }


def user_columns(size: int, communities: int, rng: np.random.Generator) -> dict[str, tuple[str, pa.Array]]:
    """A city, which items have too, and an age."""
    age = np.rint(70 - 6 * (np.arange(size) % communities % 8) + rng.normal(0, 4, size))
    return {"city": ("category", pa.array(_hints(_CITIES, size, communities, rng))), "age": ("number", pa.array(age))}


def _hints(words: list[str], size: int, communities: int, rng: np.random.Generator) -> list[str]:
    chosen = np.where(rng.random(size) < _HINTS, np.arange(size) % communities, rng.integers(communities, size=size))
    return [words[each % len(words)] for each in chosen]
