"""The model file."""

import concurrent.futures
import errno
import io
import json
import mmap
import os
import pickle
import time
import zipfile

import numpy as np
import pytest
from conftest import ROOT, fit_lists, listed, write_rows

import trustjax
from trustjax.serving import archive

SAVED = ROOT / "tests" / "saved"


@pytest.fixture
def path(tiny, tmp_path):
    trustjax.fit("bias", tiny).save(tmp_path / "model")
    return tmp_path / "model"


def tolerance(name):
    """An old trustblend reads stand-ins for features that are gone. quality/test_old_releases.py bounds its RMSE."""
    return 0.05 if name == "trustblend" else 1e-4


def rewrite(path, change):
    with zipfile.ZipFile(path) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)


@pytest.mark.parametrize("name", ["bias", "popular", "sotpsvd", "rste", "item_cf", "moletrust", "trustblend"])
def test_files_of_format_1_still_give_their_results(name):
    """One file for each kind of learned state, fitted on synthetic data. Never regenerate them."""
    model, expected = (
        trustjax.load(SAVED / f"1-{name}.trustjax"),
        json.loads((SAVED / "1-expected.json").read_text())[name],
    )
    predictions = model.predict(["u1", "u2", "new"], ["i3", "i4", "i5"])
    assert predictions == pytest.approx(expected["predictions"], abs=tolerance(name))
    assert model.recommend("u1", 3)["item"].to_pylist() == expected["list"]
    assert model.config.hparams.items() >= model.hparams.items()


@pytest.mark.parametrize("name", json.loads((SAVED / "2-expected.json").read_text()))
def test_files_of_format_2_still_give_their_results(name):
    """As for format 1. Each takes in a newcomer too, which reads parts of the file that a list does not."""
    model = trustjax.load(SAVED / f"2-{name}.trustjax")
    expected = json.loads((SAVED / "2-expected.json").read_text())[name]
    if "predictions" in expected:
        predictions = model.predict(["u1", "u2", "new"], ["i3", "i4", "i5"])
        assert predictions == pytest.approx(expected["predictions"], abs=tolerance(name))
    if name == "trustblend":  # whose lists have a test of their own
        return
    assert model.recommend("u1", 3)["item"].to_pylist() == expected["list"]
    # The lists of newcomers were made when items with one user still connected people.
    vars(model.fitted.data)["connects"] = np.ones(len(model.items), bool)
    newcomer = model.with_activity(interactions=[("new", "i3"), ("new", "i8")])
    assert newcomer.recommend("new", 3)["item"].to_pylist() == expected["newcomer"]


@pytest.mark.parametrize(("format", "least"), [(1, 0.97), (2, 0.9)])
def test_an_old_trustblend_file_gives_nearly_its_old_lists(format, least):
    """Its network reads stand-ins for the features that are gone, so single entries may move."""
    model = trustjax.load(SAVED / f"{format}-trustblend.trustjax")
    before = json.loads((SAVED / f"{format}-trustblend-lists.json").read_text())
    gains = {user: dict(zip(items.split(), range(10, 0, -1), strict=False)) for user, items in before.items()}

    def agreement(model):
        """NDCG, with the old list's items graded by their place."""
        rows = model.recommend(list(gains)).to_pylist()
        found = sum(gains[row["user"]].get(row["item"], 0) / np.log2(row["rank"] + 1) for row in rows)
        return found / sum(gain / np.log2(12 - gain) for each in gains.values() for gain in each.values())

    assert agreement(model) > least > agreement(fit_lists(model.data, epochs=0))


@pytest.mark.parametrize("name", json.loads((SAVED / "3-expected.json").read_text()))
def test_files_of_format_3_still_give_their_results(name):
    model = trustjax.load(SAVED / f"3-{name}.trustjax")
    expected = json.loads((SAVED / "3-expected.json").read_text())[name]
    newcomer = model.with_activity(interactions=[("new", "i3"), ("new", "i8")])
    assert [listed(model, "u1", 3), listed(newcomer, "new", 3)] == expected["lists"]
    if "predictions" in expected:
        predictions = model.predict(["u1", "u2", "new"], ["i3", "i4", "i5"])
        assert predictions == pytest.approx(expected["predictions"], abs=1e-4)


@pytest.mark.parametrize("file", sorted(SAVED.glob("[12]-*.trustjax")), ids=lambda file: file.stem)
def test_an_old_file_is_the_same_model_in_todays_format(file, tmp_path):
    (model := trustjax.load(file)).save(tmp_path / "model")
    assert trustjax.load(tmp_path / "model").recommend().equals(model.recommend())


def test_a_mapped_model_outlives_its_file(small, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_WORTH_MAPPING", 0)
    model = trustjax.fit(trustjax.Spectral(rank=8).at_start(), small, output=tmp_path / "model")
    served = trustjax.load(tmp_path / "model")
    for base in served.fitted.ranker.item, served.data.graph.indices:
        while isinstance(base, np.ndarray | memoryview):
            base = base.obj if isinstance(base, memoryview) else base.base
        assert isinstance(base, mmap.mmap)
    trustjax.fit("bias", tiny, output=tmp_path / "model")
    assert served.recommend().equals(model.recommend())


def test_a_saved_model_has_its_new_rows_merged(small, tmp_path):
    model = trustjax.fit("popular", small)
    rare = listed(model, "new", 500)[-1]
    model.with_activity([(f"friend{number}", rare, 5) for number in range(90)]).save(tmp_path / "model")
    assert rare in listed(trustjax.load(tmp_path / "model"), "new", 10)


def test_updates_of_one_file_wait_for_each_other(path):
    def add(user):
        with trustjax.updating(path):
            model = trustjax.load(path)
            time.sleep(0.02)  # so that all would have loaded before any saves
            model.with_activity([(user, "x", 3)]).save(path)

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(add, "uvwxyz"))
    assert all(user in trustjax.load(path).users for user in "uvwxyz")


def test_an_update_does_not_overwrite_a_training_that_ended_meanwhile(path, small, command, monkeypatch):
    def forget_slowly(model, *arguments, forget=trustjax.Model.forget, **options):
        with concurrent.futures.ThreadPoolExecutor(1) as other:
            other.submit(trustjax.fit, "popular", small, output=path).result()
        return forget(model, *arguments, **options)

    monkeypatch.setattr(trustjax.Model, "forget", forget_slowly)
    result = command("update", f"--model_file={path}", f"--forget={write_rows('gone', [['ann']])}", f"--output={path}")
    assert (result.code, "run the update again" in result.err) == (1, True)
    assert trustjax.load(path).name == "popular"


def test_damage_is_an_error_or_changes_nothing(path):
    whole, rng, expected = path.read_bytes(), np.random.default_rng(0), trustjax.load(path).recommend()
    for at in rng.integers(len(whole), size=300):
        path.write_bytes(whole[:at])
        with pytest.raises(trustjax.InputError, match="cut off or damaged"):
            trustjax.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            model = trustjax.load(path)
        except trustjax.InputError:
            continue
        assert model.recommend().equals(expected)


def test_a_newer_format_is_named(path):
    rewrite(path, lambda members: members.update({"trustjax.json": json.dumps({"format": 99})}))
    with pytest.raises(trustjax.InputError, match="newer trustjax"):
        trustjax.load(path)


def test_loading_runs_no_code(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    array = io.BytesIO()
    np.save(array, np.array([Trap()]), allow_pickle=True)
    rewrite(path, lambda members: members.update({"0.npy": array.getvalue()}))
    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap()))
    for each in (path, tmp_path / "pickled"):
        with pytest.raises(trustjax.InputError, match="not a trustjax model"):
            trustjax.load(each)
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_leaves_the_earlier_file_whole(path, small, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="No space"):
        trustjax.fit("bias", small).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_private_file_stays_private(path):
    path.chmod(0o600)
    trustjax.load(path).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_new_file_is_private(path):
    assert path.stat().st_mode & 0o777 == 0o600


def changes_to_arrays(array):
    yield array[:-1]
    yield array.astype(str)
    yield np.stack([array, array])
    if array.dtype.kind == "i":
        yield from (array + np.int32(10**6), array - np.int32(10**6))
    if array.dtype.kind == "f":
        yield array + np.inf


@pytest.mark.parametrize(
    "name", ["1-sotpsvd", "1-item_cf", "1-trustblend", "2-moletrust", "2-trustblend", "3-spectral", "3-trustblend"]
)
def test_arrays_that_disagree_in_size_or_range_are_refused(name, tmp_path):
    """Both later files of trustblend hold a spectral filter, and the last one has every signal."""
    whole, path = SAVED / f"{name}.trustjax", tmp_path / "changed"
    expected = trustjax.load(whole).recommend(["u1", "new"])["item"]
    with zipfile.ZipFile(whole) as zipped:
        arrays = {member: np.load(zipped.open(member)) for member in zipped.namelist() if member.endswith(".npy")}
    changes = [(member, each) for member, array in arrays.items() if array.size for each in changes_to_arrays(array)]
    refused = 0
    for member, array in changes[:: 1 + len(changes) // 150]:
        path.write_bytes(whole.read_bytes())
        np.save(content := io.BytesIO(), array)
        rewrite(path, lambda members: members.update({member: content.getvalue()}))  # noqa: B023
        try:
            model = trustjax.load(path)
        except trustjax.InputError:
            refused += 1
        else:  # such as a shorter learning curve, on which no result rests
            assert model.recommend(["u1", "new"])["item"].equals(expected), (member, array.shape, array.dtype)
    assert refused > 15


def test_a_failed_save_keeps_the_checkpoints(small, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(trustjax.Model, "save", full)
    with pytest.raises(OSError, match="No space"):
        trustjax.fit(trustjax.BiasedMF(steps=5).at_start(), small, checkpoint_dir=tmp_path, output=tmp_path / "model")
    assert list(tmp_path.glob("piece-1/*"))
