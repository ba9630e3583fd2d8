"""What a file cannot say for itself."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read files. The command line has a flag of the same name for each.

    Columns are names, or numbers from 1. "" skips an optional one, and "2-" stands for every cell from the second on.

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

    def columns(self, flag: str) -> list[str]:
        """The columns that a flag such as `--trust_columns` names, as text."""
        named = getattr(self, flag.removeprefix("--"), ())
        return [str(name).strip() for name in (named.split(",") if isinstance(named, str) and named else named)]


DEFAULT_OPTIONS = ReadOptions()
