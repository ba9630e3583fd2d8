"""The top of a text: its delimiter, its header, and where its data starts."""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence

from trustjax.data.readers.cells import Reading
from trustjax.data.readers.dialects import DELIMITERS, Dialect
from trustjax.data.readers.names import is_known, is_other_id, named_columns, plain
from trustjax.data.readers.values import is_number, is_value

# A blank line, a database's rule or footer, or a fence around pasted text.
DECORATION = (
    r'^(?:[\s,;|]*|(?:""[\s,;|]*)+|[-+=:|,;\s]*---[-+=:|,;\s]*|\s*```\w*\s*'
    r"|\s*\(\d+ rows?( affected)?\)[\s,;|]*|\d+ rows? (in set|selected)\b.*)$"
)
_SAMPLE_ROWS = 200  # besides comments
_MOST_LINES_ABOVE = 50
_BARE_MARK = re.compile(r"(#+|%+)(\s|$)")
_NUMBERED_ID = re.compile(r"(user|node|id|uid|person|member|account)(id)?(\d+|a|b)(id)?")
_NAMES_IDS = re.compile(
    r"user(id)?,\D*|\D*,user(id)?|((user|node|u?id|person|member|account)(id)?)[1a](id)?,\3[2b](id)?"
)

type Row = list[str]


class Body:
    """Some rows of data, of their usual width, by which to judge whether another line is one."""

    def __init__(self, rows: list[Row]) -> None:
        widths = collections.Counter(map(len, reversed(rows)))
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.rows = [row for row in rows if len(row) == self.width]
        self.ids = {cell for row in self.rows for cell in row[:2] if cell}

    @functools.cached_property
    def values(self) -> list[int]:
        """The columns of numbers or dates."""
        return [at for at, cells in enumerate(zip(*self.rows, strict=True)) if any(cells) and all(map(is_value, cells))]

    @functools.cached_property
    def digits(self) -> list[int]:
        """The columns with a digit in every cell."""
        return [at for at, cells in enumerate(zip(*self.rows, strict=True)) if all(map(_has_digit, cells))]

    def fits(self, row: Row, ignoring: int = -1) -> bool:
        """Whether a row is as wide as these, with a value or a digit wherever they all have one."""
        if len(row) != self.width:
            return False
        has_values = all(is_value(row[at].strip('"')) for at in self.values if at != ignoring)
        return has_values and all(_has_digit(row[at]) for at in self.digits if at != ignoring)

    def includes(self, row: Row) -> bool:
        """Whether a row is surely data too."""
        if len(row) == self.width == 1:
            return " " not in row[0]
        return self.fits(row) and all(row[:2]) and bool(self.digits or self.ids.intersection(row[:2]))


@dataclasses.dataclass(frozen=True)
class Opening:
    """The top of a text, as one delimiter splits it.

    Attributes:
        dialect: The delimiter.
        rows: The first records that are no decoration, by their position from 0.
        quoted: The positions of those that start with a quote.
        names: The header, or nothing.
        start: The position of the first record below the header.
    """

    dialect: Dialect
    rows: dict[int, Row]
    quoted: set[int]
    names: Sequence[str] = ()
    start: int = 0

    @property
    def header_fits(self) -> bool:
        """Whether there is a header, as wide as the rows."""
        return bool(self.names) and self.below(self.start).width in (0, len(self.names))

    def above(self, end: int) -> dict[int, Row]:
        """The rows above a position, less comments."""
        return {at: row for at, row in self.rows.items() if at < end and not _is_marked(row)}

    def below(self, start: int) -> Body:
        """The rows from a position on, less comments and repeats of the row above."""
        rows = [row for at, row in self.rows.items() if at >= start and row != self.rows.get(start - 1)]
        return Body([row for row in rows if not _is_marked(row)] or [row for row in rows if not _is_bare(row)])


def find_opening(text: str, reading: Reading, delimiter: str | None = None) -> Opening:
    """Chooses the delimiter under which a header of known names fits the rows, or else most rows have one width."""
    delimiters = [delimiter] if delimiter else [each for each in DELIMITERS if each in text or each == ","]
    openings = [_with_known_header(_sampled(text, each, reading), reading) for each in delimiters]
    if reading.schema.is_list and not delimiter:  # one id a line, whatever it holds, unless a header says otherwise
        openings = [each for each in openings if len(each.names) > 1 and each.header_fits]
        openings.append(_with_known_header(_sampled(text, "\n", reading), reading))
    least = max(2, reading.schema.required)
    best = max(openings, key=lambda each: (each.header_fits, _agreement(each, least), _agreement(each, 2)))
    return _with_catalogue_header(best, reading) if reading.schema.is_catalogue and not best.names else best


def with_any_header(opening: Opening, reading: Reading) -> Opening:
    """Without known names, a header is words above numbers or dates. Refuses to skip data, or to read prose."""
    if opening.names or reading.schema.is_catalogue:
        body = opening.below(opening.start)
        data = [at for at, row in opening.above(opening.start - 1).items() if body.includes(row)]
        if len(data) > 1 or (data and not all(map(str.isdecimal, opening.rows[data[0]]))):  # one may hold counts
            problem = f"this is a header, but line {data[0] + 1} is data; move that down, or skip it with --skip_rows"
            raise reading.error(opening.start, problem)
        return opening
    prose = 0
    for at, row in list(opening.above(max(opening.rows, default=0)).items())[:_MOST_LINES_ABOVE]:
        body = opening.below(at + 1)
        if row[0] in reading.known:
            break
        if _numbers_columns(row, body) or _heads_values(row := _fitted(row, body, at in opening.quoted), body):
            if opening.dialect.delimiter != " " or not _moves_columns(row, reading):  # or it may be a title
                return dataclasses.replace(opening, names=row, start=at + 1)
            prose = at + 1
        elif len(row) == body.width > 1 and not (any(row[1:]) or is_value(row[0]) or row[0] in body.ids):
            prose = at + 1  # a title, as a spreadsheet pads it
        elif len(row) == body.width and all(row[:2]):
            if reading.flagged or not _is_prose(row, body):
                break
            prose = at + 1
    if prose:
        advice = f"skip it with --skip_rows={prose}, or {reading.advice}"
        raise reading.error(prose, f"this is unlike the rows below; {advice}")
    return opening


def is_header(row: Row, below: list[Row], reading: Reading) -> bool:
    """Whether the first of some rows has names that we know, or words above numbers or dates."""
    if reading.schema.is_catalogue:
        return _heads_attributes(row, Body(below), reading)
    return (_names_columns(row, below, reading) or _heads_values(row, Body(below))) and row[0] not in reading.known


def is_comment(row: Row, body: Body, delimiter: str) -> bool:
    """Whether a row as wide as the data is a comment, and not about a user such as `#tag`."""
    if not _is_marked(row):
        return False
    is_konect = row[0][0] == "%" and delimiter == " " and 0 in body.values and row[0] not in body.ids  # `%1853 874`
    if is_konect or (_is_bare(row) and delimiter in " \n"):
        return True
    if len(row) > 2 and any(cell and is_value(cell) for cell in row[1:]):
        return False
    is_unlike = "" in row[1:2] or any(at and not is_value(row[at]) for at in body.values)
    return _is_bare(row) or (row[0][0] == "#" and is_unlike)


def _sampled(text: str, delimiter: str, reading: Reading) -> Opening:
    dialect, rows, room = Dialect(delimiter), {}, _SAMPLE_ROWS
    records, cut_off = dialect.records(text, more_follow=True)
    if 2 * len(cut_off) > len(text):  # more likely a quote that nothing closes
        records, _ = dialect.records(text)
    lines = records.to_pylist()
    for at, row in enumerate(dialect.rows(records)):
        if room and (not re.match(DECORATION, lines[at]) or row[0] in reading.known):
            rows[at], room = row, room - (not _is_marked(row))
    return Opening(dialect, rows, {at for at in rows if lines[at].startswith('"')})


def _agreement(opening: Opening, least: int) -> float:
    """How many rows a delimiter splits into one number of cells. Spaces also occur in ids, and so count for half."""
    # KONECT has a space between its ids and tabs further on, and a space may come before a quoted comma.
    rows = [row for row in opening.rows.values() if not (_is_bare(row) or re.match(r'\d+ \d+$|\S+ +"[^"]*$', row[0]))]
    most = max(collections.Counter(len(row) for row in rows if len(row) >= least).values(), default=0)
    return most / 2 if opening.dialect.delimiter == " " else most


def _with_known_header(opening: Opening, reading: Reading) -> Opening:
    """Known words also turn up in titles and comments, so the first line that names both ids and fits the rows wins."""
    found, is_spaced = [], opening.dialect.delimiter == " "
    for at, row in opening.rows.items():
        above, names = opening.above(at).values(), [row[0].lstrip("#% "), *row[1:]]
        if len(above) > _MOST_LINES_ABOVE or row[0] in reading.known:
            break
        if is_spaced:  # `# User ID Movie ID`
            names = re.sub(r" (?=ID\b)", "_", " ".join(name.replace(" ", "_") for name in names)).split()
        if not _names_columns(names, (each for each in opening.rows.values() if each != row), reading):
            continue
        body = opening.below(at + 1)
        headed = dataclasses.replace(opening, names=_fitted(names, body, at in opening.quoted), start=at + 1)
        has_ids = bool(reading.flagged) or named_columns(names, reading.schema).keys() >= set(reading.schema.id_roles)
        if is_spaced or _is_marked(row):
            is_likely = has_ids and headed.header_fits and not (is_spaced and re.search("[,;|]", "".join(row)))
        else:
            is_likely = (has_ids and len(names) > 1) or not any(map(body.includes, above))
        if is_likely:
            found.append((has_ids, headed.header_fits, -at, headed))
    return max(found)[-1] if found else opening


def _with_catalogue_header(opening: Opening, reading: Reading) -> Opening:
    """Attributes need names, so the first line as wide as the rows is their header, unless it is like them."""
    for at, row in opening.above(max(opening.rows, default=0) + 1).items():
        body = opening.below(at + 1)
        names = _fitted(row, body, at in opening.quoted)
        if body.width in (0, len(names)) and (any(names[1:]) or len(names) == 1 or row[0] in reading.known):
            is_header = _heads_attributes(names, body, reading)
            return dataclasses.replace(opening, names=names, start=at + 1) if is_header else opening
    return opening


def _heads_attributes(row: Row, body: Body, reading: Reading) -> bool:
    if _names_columns(row, (), reading) or _numbers_columns(row, body):
        return row[0] not in reading.known
    recurs = any(name and name == cell for cells in body.rows for name, cell in zip(row, cells, strict=False))
    is_alike = bool(body.digits) and body.fits(row)
    return not (recurs or is_alike or is_value(row[0] or "?") or any(cell in reading.known for cell in row[:5]))


def _names_columns(row: Row, others: Iterable[Row], reading: Reading) -> bool:
    if wanted := {name.casefold() for name in reading.flagged if name and not name.rstrip("-").isdigit()}:
        return set(map(plain, wanted)) <= set(map(plain, row))
    if reading.schema.is_catalogue:  # its values are words of any sort, and its names may be numbers
        ((role, (trained, *_)),) = reading.schema.roles.items()
        return any(plain(c) in (role, trained, "id") or (is_known(c, reading.schema) and is_other_id(c)) for c in row)
    if any(map(is_number, row)) or (len(row) == 2 and row[0] == row[1]):
        return False
    if (body := Body(list(others))).ids.issuperset(row[:2]):
        return False
    if sum(is_known(cell, reading.schema) for cell in row) >= min(2, reading.schema.required):
        return True
    # `user,other` and `user1,user2` are names too, unless the ids below are like them.
    if len(row) != body.width or not all(row[:2]) or not _NAMES_IDS.fullmatch(",".join(map(plain, row[:2]))):
        return False
    return body.ids.isdisjoint(row) and not any(_NUMBERED_ID.fullmatch(plain(name)) for name in body.ids)


def _heads_values(row: Row, body: Body) -> bool:
    """One column of numeric ids takes three rows below, for a word above it to stand out."""
    if len(row) != body.width or body.ids.intersection(row[:2]) or (len(body.rows) < 3 and body.values in ([0], [1])):
        return False
    named = [at for at in body.values if any(row[: at + 1])]  # row numbers may have no name
    return bool(named) and not any(is_value(row[at]) for at in named)


def _numbers_columns(row: Row, body: Body) -> bool:
    """Whether a row is the `0,1,2` that pandas writes above columns without names."""
    counted = list(map(str, range(body.width)))
    return body.width > 1 and (row == ["", *counted[:-1]] or (row == counted and 0 not in body.values))


def _fitted(names: Row, body: Body, is_quoted: bool) -> Row:
    """A header as wide as the rows, where a program leaves out a name or adds a blank one."""
    if len(names) == body.width - 1 and not any(row[-1] for row in body.rows):
        return [*names, ""]
    if len(names) == body.width - 1 and is_quoted and len({row[0] for row in body.rows}) == len(body.rows):
        return ["", *names]  # R's write.table has no name for its row names
    return names[:-1] if len(names) == body.width + 1 and not names[-1] else names


def _moves_columns(names: Row, reading: Reading) -> bool:
    order, named = list(reading.schema.roles), named_columns(names, reading.schema)
    return not reading.flagged and any(min(at, 2) != min(order.index(role), 2) for role, (at, *_) in named.items())


def _is_prose(row: Row, body: Body) -> bool:
    """Words above two columns of numeric ids, or a phrase above ids that are single words."""
    data = Body(body.rows[len(body.rows) // 2 :])  # more prose may follow
    if data.values[:2] == [0, 1]:
        return not any(map(is_value, row[:2]))
    is_phrase = any(re.fullmatch(r"\w+ ([a-z]+|\d{4})( \w+)*\W?", cell) for cell in row[:2]) and not any(
        map(is_value, row[2:])
    )
    return is_phrase and body.ids.isdisjoint(row) and not any(" " in name for name in data.ids)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _is_marked(row: Row) -> bool:
    return row[0].startswith(("#", "%"))


def _is_bare(row: Row) -> bool:
    return bool(_BARE_MARK.match(row[0]))
