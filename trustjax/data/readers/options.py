"""What a file cannot say for itself."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trustjax.errors import require

_NAMES_A_FILE = re.compile(r"(ratings|interactions|trust|distrust|pairs|users|items|(user|item)_attributes)=")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read files. The command line has a flag of the same name for each.

    Columns are names, or numbers from 1. "" skips an optional one, and "2-" stands for every cell from the second on.
    A mapping may be written as a flag has it: "trust=2,ratings=1".

    Attributes:
        ratings_columns: The user, item, rating and optional time columns.
        interactions_columns: The user, item, optional count and optional time columns.
        trust_columns: The truster, trustee, optional weight and optional time columns, of trust and of distrust.
        pairs_columns: The user and item columns of a file of pairs.
        scale: The lowest and highest possible rating.
        unrated: Values that mean "met but not rated", such as 0.
        undirected: Whether each link also holds in reverse.
        encoding: The encoding of text files.
        time_format: A `strptime` format, for times that could be read in two ways.
        skip_rows: How many lines to skip at the top of a text file or sheet, or a number by file: {"trust": 2}.
        sheet: Which sheet of a workbook to read, or a name by file: {"trust": "Friends"}.
        skip_bad_rows: Whether a faulty row is left out and counted, where it would be an error.
        event_column: The column of an event log that says what kind of event each row is.
        event_kinds: What its values mean: "goal", "interest", "dislike" or "ignore". "*" stands for all other values.
        attribute_kinds: How to read columns of attributes, by name: as a "category", "set", "number", "date", "text"
            or "vector", or to "ignore".
    """

    ratings_columns: Sequence[str | int] = ()
    interactions_columns: Sequence[str | int] = ()
    trust_columns: Sequence[str | int] = ()
    pairs_columns: Sequence[str | int] = ()
    scale: tuple[float, float] | None = None
    unrated: Sequence[str | float] = ()
    undirected: bool = False
    encoding: str = "utf-8"
    time_format: str | None = None
    skip_rows: int | str | Mapping[str, int] = 0
    sheet: str | Mapping[str, str] | None = None
    skip_bad_rows: bool = False
    event_column: str | int | None = None
    event_kinds: str | Mapping[Any, str] | None = None
    attribute_kinds: str | Mapping[str, str] | None = None

    def columns(self, flag: str) -> list[str]:
        """The columns that a flag such as `--trust_columns` names, as text."""
        named = getattr(self, flag.removeprefix("--"), ())
        return [str(name).strip() for name in (named.split(",") if isinstance(named, str) and named else named)]

    def mapping(self, option: str) -> dict[str, Any]:
        """An option that maps names to values."""
        given = getattr(self, option) or {}
        if isinstance(given, Mapping):
            return dict(given)
        entries = [entry.rpartition("=") for entry in str(given).split(",") if entry.strip()]
        require(all(equals for _, equals, _ in entries), f"--{option} takes NAME=VALUE entries, not {given!r}")
        return {name.strip(): value.strip() for name, _, value in entries}

    def for_file(self, option: str, file: str) -> tuple[str, bool]:
        """The `skip_rows` or `sheet` of a file such as "trust", and whether it is surely meant for that file."""
        if not self._names_files(option):
            return str(getattr(self, option) or ""), True
        by_file = self.mapping(option)
        for name in by_file.keys() - {"*"}:
            require(_NAMES_A_FILE.match(f"{name}="), f"--{option} takes a file such as ratings or trust, not {name!r}")
        return str(by_file.get(file, by_file.get("*")) or ""), file in by_file

    def for_several_files(self) -> "ReadOptions":
        """These options, with a `skip_rows` or `sheet` that names no file left to the files that need it."""
        unnamed = [
            option for option in ("skip_rows", "sheet") if getattr(self, option) and not self._names_files(option)
        ]
        shared: dict[str, Any] = {option: {"*": getattr(self, option)} for option in unnamed}
        return dataclasses.replace(self, **shared)

    def _names_files(self, option: str) -> bool:
        given = getattr(self, option)
        return isinstance(given, Mapping) or bool(_NAMES_A_FILE.match(str(given)))


DEFAULT_OPTIONS = ReadOptions()
