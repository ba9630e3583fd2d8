"""The model file."""

import errno
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from conftest import ROOT

import trustjax

SAVED = ROOT / "tests" / "saved"


@pytest.fixture
def path(tiny, tmp_path):
    trustjax.fit("bias", tiny).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", ["bias", "popular", "sotpsvd", "rste", "item_cf", "moletrust", "trustblend"])
def test_files_of_format_1_still_give_their_results(name):
    """One file for each kind of learned state, fitted on synthetic data. Never regenerate them."""
    model, expected = (
        trustjax.load(SAVED / f"1-{name}.trustjax"),
        json.loads((SAVED / "1-expected.json").read_text())[name],
    )
    assert model.predict(["u1", "u2", "new"], ["i3", "i4", "i5"]) == pytest.approx(expected["predictions"], abs=1e-4)
    assert model.recommend("u1", 3)["item"].to_pylist() == expected["list"]
    assert model.config.hparams.items() >= model.hparams.items()


@pytest.mark.parametrize("name", json.loads((SAVED / "2-expected.json").read_text()))
def test_files_of_format_2_still_give_their_results(name):
    """As for format 1. Each takes in a newcomer too, which reads parts of the file that a list does not."""
    model = trustjax.load(SAVED / f"2-{name}.trustjax")
    expected = json.loads((SAVED / "2-expected.json").read_text())[name]
    if "predictions" in expected:
        predictions = model.predict(["u1", "u2", "new"], ["i3", "i4", "i5"])
        assert predictions == pytest.approx(expected["predictions"], abs=1e-4)
    if name == "trustblend":  # whose lists have a test of their own
        return
    assert model.recommend("u1", 3)["item"].to_pylist() == expected["list"]
    # The lists of newcomers were made when items with one user still connected people.
    vars(model.fitted.data)["connects"] = np.ones(len(model.items), bool)
    newcomer = model.with_activity(interactions=[("new", "i3"), ("new", "i8")])
    assert newcomer.recommend("new", 3)["item"].to_pylist() == expected["newcomer"]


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


@pytest.mark.parametrize("name", ["bias", "popular", "sotpsvd", "item_cf", "moletrust", "trustblend"])
@pytest.mark.parametrize("format", [1, 3])
def test_arrays_that_disagree_in_size_or_range_are_refused(name, format, tmp_path):
    whole, path = tmp_path / "whole", tmp_path / "changed"
    whole.write_bytes((SAVED / f"1-{name}.trustjax").read_bytes())
    if format == 3:
        trustjax.load(whole).save(whole)
    expected = trustjax.load(whole).recommend(["u1", "new"])
    with zipfile.ZipFile(whole) as archive:
        arrays = {member: np.load(archive.open(member)) for member in archive.namelist() if member.endswith(".npy")}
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
            assert model.recommend(["u1", "new"]).equals(expected), (member, array.shape, array.dtype)
    assert refused > 15


def test_a_failed_save_keeps_the_checkpoints(small, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(trustjax.Model, "save", full)
    with pytest.raises(OSError, match="No space"):
        trustjax.fit(trustjax.BiasedMF(steps=5).at_start(), small, checkpoint_dir=tmp_path, output=tmp_path / "model")
    assert list(tmp_path.glob("piece-1/*"))
