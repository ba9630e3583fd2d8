"""The notebooks and the examples in the docs run as they are written."""

import re
import shlex
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pytest
from conftest import ROOT, links, triples, write_rows

import trustjax
from trustjax.cli.flags import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def write_a_shops_exports(data):
    """The files of docs/nightly.md."""
    kinds, header = {1: "skip", 2: "view", 3: "cart", 4: "buy", 5: "buy"}, ("user_id", "item_id", "event", "created_at")
    events = [(*row[:2], kinds[row[2]], int(time)) for row, time in zip(triples(data), data.time, strict=True)]
    events.sort(key=lambda row: row[3])
    write_rows("older.csv", [header, *events[:-300]])
    write_rows("newest.csv", [header, *events[-300:]])
    write_rows("since.csv", [header, ("newcomer", "i1", "buy", events[-1][3])])
    items = [(f"i{item}", f"the book of tale {item}", f"shelf {item % 4}", 5 + item % 7) for item in range(90)]
    write_rows("catalogue.csv", [("item_id", "title", "category", "price"), *items])


@pytest.mark.parametrize("path", sorted(ROOT.glob("colab/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_plots(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python|sh")], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, command, small, capsys):
    write_rows("ratings.csv", [("user_id", "item_id", "rating"), *triples(small)])
    write_rows("trust.csv", [("follower_id", "followee_id"), *(link[:2] for link in links(small))])
    write_rows("pairs.csv", [("u1", "i1")])
    write_rows("new.csv", [("newcomer", "i1", 5)])
    write_rows("plays.csv", [("user_id", "item_id"), *(row[:2] for row in triples(small))])
    write_rows("new_links.csv", [("newcomer", "u1")])
    write_rows("anchors.csv", [("u1",)])
    write_rows("deleted.csv", [("u2",)])
    write_a_shops_exports(small)
    scope = {"__name__": __name__}
    for language, block in blocks(page, "python|sh"):
        if language == "python":
            exec(block, scope)
            assert bool(capsys.readouterr().out) == ("print(" in block)
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("trustjax "):
                result = command(*shlex.split(line, comments=True)[1:])
                assert result.code == 0, result.err
            elif line.startswith(("cp ", "test ")):
                subprocess.run(line, shell=True, check=True)
    for table, columns in re.findall(r"create table (\w+) \((.*)\)", page.read_text("utf-8")):
        header, first, *_ = Path(f"{table}.csv").read_text().splitlines()
        assert header.count(",") == first.count(",") == columns.count(",")


def test_links_between_pages_resolve():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    found = [
        (page.parent / (target or page.name), anchor)
        for page in (*PAGES, ROOT / "CHANGELOG.md")
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8"))
    ]
    assert found
    assert [
        (path, anchor) for path, anchor in found if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_every_flag_and_public_name_is_documented(command):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    flags = {flag for name in COMMANDS for flag in re.findall(r"^  (--\w+)", command(name, "--help").out, re.MULTILINE)}
    assert [word for word in (*flags, *trustjax.__all__) if not re.search(rf"{word}\b", text)] == []


def test_all_that_the_examples_import_is_in_the_api():
    cells = [cell.source for path in ROOT.glob("colab/*.ipynb") for cell in nbformat.read(path, as_version=4).cells]
    code = "\n".join([*cells, *(block for page in PAGES for _, block in blocks(page, "python"))])
    names = set(re.findall(r"(?<![\w.])(?:trustjax\.)?(?:losses|sparse)\.(\w+)", code))
    names |= set(re.findall(r"\w+", " ".join(re.findall(r"^from trustjax\S* import (.*)", code, re.MULTILINE))))
    assert {"matmul", "normalise_rows"} < names
    assert (
        names - set(re.findall(r"`([\w.]+)", (ROOT / "docs/api.md").read_text("utf-8").replace("`losses.", "`")))
        == set()
    )
