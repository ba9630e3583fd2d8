"""The six ratings and two links, as the readers' tests write them."""

from conftest import RATINGS, TRUST

_NUMBERS = {"ann": 1, "bob": 2, "cat": 3, "x": 10, "y": 20, "z": 30}
NUMBERED = [(_NUMBERS[user], _NUMBERS[item], rating) for user, item, rating in RATINGS]
NUMBERED_TRUST = [(_NUMBERS[truster], _NUMBERS[trustee]) for truster, trustee in TRUST]
NUMBERED_TEXT = [(str(user), str(item), rating) for user, item, rating in NUMBERED]
LINKS = [(*link, 1.0) for link in TRUST]
NUMBERED_LINKS = [("1", "2", 1.0), ("2", "3", 1.0)]


def lines(template, rows=RATINGS):
    return "".join(template.format(*row, n=number) + "\n" for number, row in enumerate(rows))


CLEAN = lines("{},{},{}")


def counts(data):
    names = data.users.names.take(data.user).to_pylist(), data.items.names.take(data.item).to_pylist()
    return list(zip(*names, data.count.tolist(), strict=True))
