"""Six ratings and two links, ways to write them, and ways to look at what was read."""

import io
import re

import numpy as np
import openpyxl

RATINGS = [("ann", "x", 5), ("ann", "y", 3), ("bob", "x", 4), ("bob", "z", 2), ("cat", "y", 1), ("cat", "z", 4)]
TRUST = [("ann", "bob"), ("bob", "cat")]
TAKEN = [(user, item, 1) for user, item, _ in RATINGS]
_NUMBERS = {"ann": 1, "bob": 2, "cat": 3, "x": 10, "y": 20, "z": 30}
NUMBERED = [(_NUMBERS[user], _NUMBERS[item], rating) for user, item, rating in RATINGS]
NUMBERED_TRUST = [(_NUMBERS[truster], _NUMBERS[trustee]) for truster, trustee in TRUST]
NUMBERED_TEXT = [(str(user), str(item), rating) for user, item, rating in NUMBERED]
LINKS = [(*link, 1.0) for link in TRUST]
NUMBERED_LINKS = [("1", "2", 1.0), ("2", "3", 1.0)]


def lines(template, rows=RATINGS):
    return "".join(template.format(*row, n=number) + "\n" for number, row in enumerate(rows))


CLEAN = lines("{},{},{}")


def rated(values):
    return [(f"u{at % 97}", f"i{at}", value) for at, value in enumerate(values)]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(*sheets, **named):
    book = openpyxl.Workbook()
    for title, rows in [*((None, rows) for rows in sheets), *named.items()]:
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def _pairs(data, values):
    names = data.users.names.take(data.user).to_pylist(), data.items.names.take(data.item).to_pylist()
    return list(zip(*names, values.tolist(), strict=True))


def triples(data):
    return _pairs(data, data.rating)


def counts(data):
    return _pairs(data, data.count)


def links(data):
    entries, names = data.graph.tocoo(), data.users.names.to_pylist()
    found = zip(*entries.coords, entries.data, strict=True)
    return sorted((names[u], names[v], round(float(weight), 6)) for u, v, weight in found)


def rows_of(entries):
    """A reader's rows, in the source's order."""
    value = entries.value if np.all(entries.count == 0) else np.broadcast_to(entries.count, len(entries.value))
    return list(zip(entries.first.to_pylist(), entries.second.to_pylist(), value.tolist(), strict=True))


def lines_in(notes):
    """The rows read, the lines skipped and the rows left out, added up."""
    found = re.findall(r"(?:: read|; skipped|,|^left out) (\d[\d,]*) ", "\n".join(notes), re.MULTILINE)
    return sum(int(count.replace(",", "")) for count in found)
