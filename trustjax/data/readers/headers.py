"""Where the data in a text starts: below any comments, prose, line of counts and header."""

import dataclasses
import re
from collections.abc import Container, Sequence

from trustjax.data.readers import values
from trustjax.data.readers.names import RATINGS, TRUST, Kind, is_known, named_columns, names_columns, plain
from trustjax.errors import InputError, require

_MOST_PREAMBLE_LINES = 50  # besides comments
_BARE_MARK = re.compile(r"(#+|%+)(\s|$)")
_NUMBERED_END = re.compile(r"(user|node|id|uid|person|member|account)(id)?(\d+|a|b)(id)?")


@dataclasses.dataclass(frozen=True)
class Expected:
    """What is known of a source before it is read.

    Attributes:
        source: Its name in messages.
        kind: What it should hold.
        flagged: The columns that the user named.
        known: Ids. A line that starts with one is data, whatever it looks like.
    """

    source: str
    kind: Kind
    flagged: Sequence[str] = ()
    known: Container[str] = ()

    @property
    def advice(self) -> str:
        """How to settle the columns."""
        return f"name the {', '.join(self.kind.roles)} columns, in that order, with {self.kind.flag}"


@dataclasses.dataclass(frozen=True)
class Opening:
    """A text's first lines that are not blank, rules or footers.

    Attributes:
        lines, rows: Each one as text and as cells, by its position from 0.
        delimiter: What parts the cells.
        width: The usual number of cells.
        length: The number of lines in the whole text.
    """

    lines: dict[int, str]
    rows: dict[int, list[str]]
    delimiter: str
    width: int
    length: int

    def below(self, at: int) -> list[list[str]]:
        """The rows of the usual width below a line, less comments and repeats of that line."""
        rows = (row for later, row in self.rows.items() if later > at and row != self.rows[at])
        return [row for row in rows if len(row) == self.width and not row[0].startswith(("#", "%"))]


def find_header(opening: Opening, expected: Expected) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the number of lines above the data."""
    if found := _known_header(opening, expected):
        return found
    for at, row in opening.rows.items():
        below = opening.below(at)
        if row[0] in expected.known:
            return None, at
        if _is_preamble(at, below, opening, expected):
            continue
        if _numbers_columns(row, below) or _names_two_ends(row, below, expected):
            return row, at + 1
        if len(row) == opening.width and heads_values(row, below, expected):
            _check_not_a_title(at, opening, expected)
            return row, at + 1
        return None, at
    return None, 0


def is_comment(row: list[str], kind: Kind, delimiter: str) -> bool:
    """Whether a row of the data's width is a comment, and not about a user such as `#tag`."""
    if _BARE_MARK.match(row[0]) and delimiter == " ":
        return True
    if not row[0].startswith("#") or any(cell and values.is_value(cell) for cell in row[2:]):
        return False
    return bool(_BARE_MARK.match(row[0])) or not all(row[:2]) or (kind is RATINGS and "" not in row[2:])


def heads_values(row: list[str], below: list[list[str]], expected: Expected) -> bool:
    """Whether a row of words stands above numeric ids, ratings or times, and does not look like the rows below."""
    wanted = [int(name) - 1 for name in expected.flagged if name.isdecimal()]
    places = [at for at in wanted or range(len(row)) if 0 <= at < len(row)]
    ids, rest = places[:2], places[2:]
    if not below or _recurs(row, below, ids):
        return False
    above = [at for at in rest if values.is_value(below[0][at]) and row[at] + below[0][at]]
    if expected.kind.number and above:
        return not any(values.is_value(row[at]) for at in above)
    numeric = [at for at in ids if _holds_numbers(below, at)]
    has_words = not any(row[at] and values.is_value(row[at]) for at in places)
    if has_words and any(plain(row[at]) in ("user", "userid") for at in ids) and all(row[at] for at in ids):
        return True
    enough = 1 if len(numeric) == 2 else 2 if numeric == ids else 3  # rows, for the first to stand out
    return has_words and bool(numeric) and len(below) >= enough and all(row[at] for at in numeric[1:])


def _known_header(opening: Opening, expected: Expected) -> tuple[list[str], int] | None:
    """The first line with names that we know. It may be a comment, and anything but data may stand above it."""
    room, data_above = _MOST_PREAMBLE_LINES, 0
    for at, row in opening.rows.items():
        marked = row[0].startswith(("#", "%"))
        room -= not marked
        if room < 0 or row[0] in expected.known:
            break
        names = _as_names(row, opening)
        if names_columns(names, expected.kind, expected.flagged) and _can_head(names, at, opening, expected):
            if data_above and (expected.kind.required == 1 or not _names_the_ids(names, expected)):
                break
            require(not data_above, f"{expected.source}, line {at + 1} is a header, but line {data_above} is data")
            return names, at + 1
        if not marked and not data_above and _is_data(row, opening.below(at), opening.width):
            if any(map(values.is_number, row[2:])):
                break
            data_above = at + 1
    return None


def _can_head(names: list[str], at: int, opening: Opening, expected: Expected) -> bool:
    """Known words also turn up in comments, in titles such as `User trust network`, and as ids."""
    row, fits = opening.rows[at], len(names) == opening.width
    if row[0].startswith(("#", "%")):
        return fits and _names_the_ids(names, expected)
    if len(row) == 2:
        others = [other[:2] for other in opening.rows.values() if other != row]
        if row[0] == row[1] or all(any(name in other for other in others) for name in row):
            return False
    if opening.delimiter != " ":
        return True
    is_whole = fits or expected.flagged or all(is_known(name, expected.kind) for name in names)
    return bool(is_whole) and _names_the_ids(names, expected)


def _names_the_ids(names: list[str], expected: Expected) -> bool:
    return bool(expected.flagged) or named_columns(names, expected.kind).keys() >= set(expected.kind.id_roles)


def _as_names(row: list[str], opening: Opening) -> list[str]:
    names = [row[0].lstrip("#% "), *row[1:]]
    if opening.delimiter == " " and len(names) > opening.width:  # `# User ID Movie ID`
        return re.sub(r"(?i) (?=id\b)", "_", " ".join(names)).split()
    return row[1:] if _BARE_MARK.fullmatch(row[0]) and len(row) > opening.width else names


def _is_data(row: list[str], below: list[list[str]], width: int) -> bool:
    if len(row) != width or not all(row[:2]):
        return False
    if width == 1:
        return " " not in row[0]
    has_number = all(map(values.is_number, row[:2])) or any(map(values.is_number, row[2:]))
    return (has_number and not _is_words_above_ids(row, below[1:])) or _recurs(row, below, [0, 1])


def _is_preamble(at: int, below: list[list[str]], opening: Opening, expected: Expected) -> bool:
    row = opening.rows[at]
    fits = len(row) == opening.width
    if row[0].startswith(("#", "%")):
        is_konect = row[0][0] == "%" and bool(_BARE_MARK.match(row[0]))
        if opening.delimiter in " \t" and not any(row[0] in each for each in below):
            is_konect |= bool(re.fullmatch(r"%(\d+|[a-z]+)", row[0])) and _holds_numbers(below, 0)
        return not fits or is_konect or is_comment(row, expected.kind, opening.delimiter)
    if expected.kind.required == 1:
        return False
    if values.is_number(row[0]):
        return not fits and _counts_the_rows(at, opening)
    if not any(row[1:]):  # a title
        return not _recurs(row, below, [0])
    return _is_prose(at, below, opening)


def _counts_the_rows(at: int, opening: Opening) -> bool:
    """Whether up to three lines of whole numbers stand above the data, and one is its number of rows."""
    start = next((later for later, row in opening.rows.items() if later > at and len(row) == opening.width), at)
    cells = [cell for later, row in opening.rows.items() if at <= later < start for cell in row]
    return start - at <= 3 and all(map(str.isdecimal, cells)) and str(opening.length - start) in cells


def _is_prose(at: int, below: list[list[str]], opening: Opening) -> bool:
    row, line, mark = opening.rows[at], opening.lines[at], opening.delimiter
    data = below[len(below) // 2 :]  # more prose may follow
    if not data:
        return False
    if len(row) != opening.width:
        if _holds_numbers(data, 0):
            return True
        has_values = any(_holds_numbers(data, place) for place in range(opening.width))
        if has_values and len(row) > opening.width and not any(map(values.is_value, row[opening.width - 1 :])):
            return True
    if mark == " ":  # a sentence as wide as the data
        is_sentence = row[0].istitle() and all(cell.islower() or values.is_value(cell) for cell in row[1:])
        return is_sentence and _is_words_above_ids(row, data)
    # Prose has a space after each comma, where the data has none. A name such as `Ann Lee` is no phrase.
    is_phrase = " " in row[0] and (_holds_numbers(data, 0) or not row[0].istitle())
    has_spaces = any(mark + " " in each for each in list(opening.lines.values())[-len(data) :])
    return (
        is_phrase and not has_spaces and line.count(mark) == line.count(mark + " ") and not _recurs(row, below, [0, 1])
    )


def _check_not_a_title(at: int, opening: Opening, expected: Expected) -> None:
    """Between spaces, a title looks like a header. One stray word in it must not move the columns."""
    named = named_columns(opening.rows[at], expected.kind)
    moved = any(named.get(role, [place]) != [place] for place, role in enumerate(list(expected.kind.roles)[:2]))
    moved |= named.get(str(expected.kind.number), [2])[0] < 2
    if moved and opening.delimiter == " " and not expected.flagged:
        raise InputError(
            f"{expected.source}, line {at + 1} may be a title or a header; remove it, or {expected.advice}"
        )


def _numbers_columns(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is the `0,1,2` that pandas writes above columns without names."""
    if not below or len(row) != len(below[0]) or len(row) < 2:
        return False
    counted = list(map(str, range(len(row))))
    return row == ["", *counted[:-1]] or (row == counted and not any(values.is_number(cells[0]) for cells in below))


def _names_two_ends(row: list[str], below: list[list[str]], expected: Expected) -> bool:
    """`user1,user2` heads a list of links, unless the users below are called so too."""

    def are_ends(cells: list[str]) -> list[bool]:
        return [bool(_NUMBERED_END.fullmatch(plain(cell))) for cell in cells[:2]]

    ends = [plain(cell).removesuffix("id")[-1:] for cell in row[:2]]
    if expected.kind is not TRUST or ends not in (["1", "2"], ["a", "b"]) or any(map(values.is_number, row)):
        return False
    return all(are_ends(row)) and bool(below) and not any(any(are_ends(cells)) for cells in below)


def _holds_numbers(rows: list[list[str]], at: int) -> bool:
    return values.are_numbers([row[at] for row in rows if row[at]])


def _is_words_above_ids(row: list[str], below: list[list[str]]) -> bool:
    return all(_holds_numbers(below, at) and not values.is_number(row[at]) for at in (0, 1))


def _recurs(row: list[str], below: list[list[str]], places: list[int]) -> bool:
    ids = {row[at] for at in places if at < len(row)} - {""}
    return any(cells[at] in ids for cells in below for at in places if at < len(cells))
