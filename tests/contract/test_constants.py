"""A saved model holds every number that shapes its results, so that tuning the code never changes one."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil

import pytest

import trustjax
import trustjax.trustblend

PACKAGES = [each.name for each in pkgutil.walk_packages(trustjax.trustblend.__path__, "trustjax.trustblend.")]
SHARED = (
    "data.clock",
    "data.tokens",
    "graph.defence",
    "graph.filtering",
    "graph.floods",
    "graph.walk",
    "serving.likeness",
)
MODULES = [importlib.import_module(name) for name in (*PACKAGES, *(f"trustjax.{name}" for name in SHARED))]
# They only round or separate, or they are of the file's format.
FIXED = {
    "FLOOR",
    "_DIGITS",
    "_TICKS",
    "UNKNOWN",
    "REASONS",
    "GOAL",
    "INTEREST",
    "DISLIKE",
    "UNRATED",
    "RATING",
    "_CODES",
}


def halved(value):
    if type(value) is tuple:
        return tuple(map(halved, value))
    if isinstance(value, trustjax.graph.walk.Budget):
        return type(value)(value.edges // 100, value.per_node // 100)
    return {int: lambda: (value + 1) // 2, float: lambda: value / 2}.get(type(value), lambda: value)()


def results(path):
    model = trustjax.load(path)
    rows = [(f"new{at}", f"i{item}", 1 + item % 5) for at in range(6) for item in range(at, 40, 3)]
    catalogue = {"item": ["fresh"], "genre": ["jazz"], "year": [1980], "title": ["late dark songs"]}
    for each in model, model.with_activity(rows, [("new1", "u1")], item_attributes=catalogue):
        users = ["u1", "u2", "u3", "new1", "new2"]
        yield from (each.recommend(users, 50), each.similar(each.items.names[-9:]), each.predict_table(users, "i7"))


def test_changing_each_constant_in_the_code_changes_no_saved_model(tmp_path, monkeypatch):
    sizes = {"users": 300, "items": 200, "ratings": 6000, "links": 2000, "catalogue": True}
    log = trustjax.synthetic_data(**sizes, interactions=True, kinds=True, repeats=0.5)
    data = trustjax.data.merging.merged(trustjax.synthetic_data(**sizes, seed=1), log)
    model = trustjax.fit(trustjax.TrustBlend(defend=True, epochs=2), data, repeats=True, output=tmp_path / "model")
    assert len(model.fitted.ranker.signals) == len(trustjax.TrustBlend().signals())
    expected, changed = list(results(tmp_path / "model")), 0
    for module in MODULES:
        for name, value in vars(module).items():
            if dataclasses.is_dataclass(value) and value.__module__ == module.__name__ and inspect.isclass(value):
                if defaults := value.__init__.__defaults__:
                    monkeypatch.setattr(value.__init__, "__defaults__", halved(defaults))
                    changed += len(defaults)
            elif name.isupper() and name not in FIXED and type(value) in (int, float, tuple):
                monkeypatch.setattr(module, name, halved(value))
    assert changed > 80
    for found, table in zip(results(tmp_path / "model"), expected, strict=True):
        assert found.equals(table)


@pytest.mark.parametrize(
    "module",
    [each for each in MODULES if ".signals." in each.__name__]
    + [
        importlib.import_module(f"trustjax.{name}")
        for name in (
            "serving.likeness",
            *(f"trustblend.ranker.{name}" for name in ("history", "index", "neighbours", "query", "vectors")),
        )
    ],
    ids=lambda module: module.__name__,
)
def test_no_bare_number_shapes_a_feature(module):
    """Outside `fit`, only counting numbers, a half, guards against zero and hash multipliers stand in the code."""
    functions = [node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.FunctionDef)]
    numbers = {
        (node.value, node.lineno)
        for function in functions
        for node in ast.walk(function)
        if function.name != "fit" and isinstance(node, ast.Constant) and type(node.value) in (int, float)
    }
    assert not {(value, line) for value, line in numbers if 1e-3 < value < 1000 and value not in (0.5, 1, 2)}
