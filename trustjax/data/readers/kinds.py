"""Kinds of event: what each word in an event column means."""

import collections
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trustjax.data.ids import value_text
from trustjax.data.readers.names import event_meaning, event_word
from trustjax.data.readers.options import ReadOptions
from trustjax.data.readers.tables import Table
from trustjax.errors import InputError, require, require_choice

MEANINGS = ("goal", "interest", "dislike", "ignore")
OTHERS = "*"
PLAIN, RATING = -1, -2  # the kind of an interaction without an event column, and of a row of ratings
_MOST_OTHERS = 30  # of the values that `*` stands for, the commonest are kinds of their own
_LEAST_GOALS = 0.01
_LISTED = 12


class EventWords(NamedTuple):
    """Each word's meaning in sorted order, each row's position among those words, and notes on them."""

    meanings: dict[str, str]
    kind: np.ndarray | int = PLAIN
    notes: tuple[str, ...] = ()

    def rows(self, *meanings: str) -> np.ndarray:
        """Whether each row has one of these meanings. A `PLAIN` one is a goal."""
        return np.array([meaning in meanings for meaning in (*self.meanings.values(), "goal")])[self.kind]


def given_meanings(options: ReadOptions, known: Mapping[str, str] | None) -> dict[str, str]:
    """The meanings in `--event_kinds`, which may not contradict the `known` ones that training settled."""
    given = {event_word(value_text(word)): str(each).lower() for word, each in options.mapping("event_kinds").items()}
    for word, meaning in given.items():
        require_choice("meaning in --event_kinds", meaning, MEANINGS)
        settled = (known or {}).get(word, meaning)
        require(settled == meaning, f"--event_kinds has {word}={meaning}, but training settled on {word}={settled}")
    return dict(sorted(given.items()))


def read_kinds(table: Table, known: Mapping[str, str] | None, ratings: int) -> EventWords:
    """Settles the words of a table's event column, beside so many rows of `ratings`, and leaves out ignored rows."""
    label, given = table.reading.label, given_meanings(table.reading.options, known)
    if "event" not in table.columns:
        require(known is not None or not given, f"{label} has no column for --event_kinds; name it with --event_column")
        return EventWords(given)
    cells, codes = table.distinct("event")
    words, stated = list(map(event_word, cells.to_pylist())), given | dict(known or {})
    if not any(words):
        return EventWords(given)
    if "" in words and OTHERS not in stated:
        is_blank = np.array([not word for word in words])[codes]
        table.check(is_blank, "event", "the kind of event is blank", "rows with no kind of event")

    counts: collections.Counter[str] = collections.Counter()
    for word, count in zip(words, np.bincount(codes, table.kept, len(words)).astype(int).tolist(), strict=True):
        counts[word or OTHERS] += count
    counts = _pooled(+counts, stated)
    meanings = {word: stated.get(word) or stated.get(OTHERS) or event_meaning(word) or "" for word in counts}
    remark = ""
    if known is None and list(meanings.values()) == [""]:  # one value says nothing
        meanings = dict.fromkeys(meanings, "goal")
    if not all(meanings.values()):
        raise InputError(f"{label}: {_unknown(counts, meanings)}")
    if known is None and (raised := _interests_as_goals(counts, meanings, stated, ratings)):
        meanings, remark = meanings | raised, "; with hardly any other goal, words for interest are goals too"

    meanings = dict(sorted((given | meanings).items()))
    places = {word: at for at, word in enumerate(meanings)}
    positions = np.array([places.get(word, places.get(OTHERS, 0)) for word in words], np.int16)
    listed = ", ".join(f"{word} = {meanings[word]} ({count:,})" for word, count in counts.items())
    kind = int(positions[0]) if (positions == positions[0]).all() else positions[codes]
    kinds = EventWords(meanings, kind, (f"kinds of event: {listed}{remark}",))
    table.leave_out(kinds.rows("ignore"), "rows of an ignored kind")
    return kinds


def _pooled(counts: collections.Counter[str], stated: Mapping[str, str]) -> collections.Counter[str]:
    """The words, commonest first. Where `*` stands for very many, the rare ones are counted as `*`."""
    pooled: collections.Counter[str] = collections.Counter()
    others = itertools.count()
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        is_rare = OTHERS in stated and word not in stated and next(others) >= _MOST_OTHERS
        pooled[OTHERS if is_rare else word] += counts[word]
    return pooled


def _interests_as_goals(
    counts: Mapping[str, int], meanings: dict[str, str], stated: Mapping[str, str], ratings: int
) -> dict[str, str]:
    """In a log of little else than clicks, lists can only aim at clicks. What the user stated stays."""
    rows = ratings + sum(count for word, count in counts.items() if meanings[word] != "ignore")
    goals = ratings + sum(count for word, count in counts.items() if meanings[word] == "goal")
    if goals >= _LEAST_GOALS * rows or OTHERS in stated:
        return {}
    return {word: "goal" for word, meaning in meanings.items() if meaning == "interest" and word not in stated}


def _unknown(counts: Mapping[str, int], meanings: dict[str, str]) -> str:
    shown = sorted(counts, key=lambda word: bool(meanings[word]))[:_LISTED]  # unknown words first
    listed = ", ".join(f"{word[:40]!r} ({counts[word]:,})" for word in shown)
    flag = ",".join(f"{word[:40]}={meanings[word] or '?'}" for word in shown)
    if len(counts) > _LISTED:
        listed += f" and {len(counts) - _LISTED:,} more"
    return (
        f"some kinds of event are unknown, among {listed}; complete --event_kinds={flag} with {', '.join(MEANINGS)}, "
        "where * stands for all other values, or name another column with --event_column"
    )
