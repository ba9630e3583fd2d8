"""Several devices, several processes, and going on after a kill. These start real processes, on loopback."""

import contextlib
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import trustjax

GIVEN = "user_bias_penalty=4,item_bias_penalty=4,penalty=1,base_penalty=2,rank=4"
SOTPSVD = "--model=sotpsvd", f"--hparams={GIVEN},implicit_penalty=1,trustee_penalty=0.2,trust_weight=0.3"
# Rounding in the autoencoder could tip a clique's choice between two near-equal users, so degrees come from PCA.
DLMF = "--model=dlmf", f"--hparams={GIVEN},alpha=0.5,mu=2,steps=10,crbm_epochs=2,finetune_steps=3,similarity=pca"


@pytest.fixture
def start(tmp_path):
    started = []

    def train(*flags):
        arguments = [sys.executable, "-m", "trustjax", "train", "--dataset=synthetic", "--device=cpu", *flags]
        started.append(
            subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield train
    for process in started:
        process.kill()
        process.communicate()


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out + err


def pair(start, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    return [start(*flags, address, "--processes=2", f"--process_id={number}") for number in (0, 1)]


def wait_for_checkpoint(folder, pattern, process):
    while process.poll() is None:
        with contextlib.suppress(FileNotFoundError):
            if any(path.name.isdigit() for path in folder.glob(pattern)):
                return
        time.sleep(0.02)
    pytest.fail(process.communicate()[1])


def assert_close(first, second):
    first, second = trustjax.load(first), trustjax.load(second)
    pairs = first.data, first.data.user, first.data.item
    np.testing.assert_allclose(first.scorer.predict(*pairs).rating, second.scorer.predict(*pairs).rating, atol=0.02)
    if first.curve is not None:
        np.testing.assert_allclose(first.curve, second.curve, rtol=1e-4)


@pytest.mark.parametrize("flags", [(*SOTPSVD, "--hparams=steps=20"), DLMF], ids=["sotpsvd", "dlmf"])
def test_one_device_four_devices_and_two_processes_agree(start, tmp_path, flags):
    flags = *flags, "--search=penalty=1"  # so that the file keeps a curve of losses
    one, four = start(*flags, "--output=one"), start(*flags, "--devices=4", "--output=four")
    assert "Device: 1 x cpu" in finish(one)
    assert "Device: 4 x cpu" in finish(four)
    assert ["saved: two" in finish(process) for process in pair(start, *flags, "--output=two")] == [True, False]
    assert_close(tmp_path / "one", tmp_path / "four")
    assert_close(tmp_path / "one", tmp_path / "two")


def test_each_device_holds_its_share_of_the_ratings():
    script = """
import jax, trustjax
from trustjax.training import devices
jax.config.update("jax_num_cpu_devices", 4)
batch = trustjax.losses.make_batch(trustjax.synthetic_data(users=20000, ratings=400000, links=200000, tail=0.7))
placed = devices.place(batch, devices.make_mesh(jax.devices("cpu")))
for name in ("ratings", "trust"):
    shards = getattr(placed, name).values.addressable_shards
    print(max(shard.data.size for shard in shards) / getattr(batch, name).values.size)
"""
    shares = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert list(map(float, shares)) == pytest.approx([0.25, 0.25], abs=0.025)


@pytest.mark.parametrize(
    ("flags", "piece"),
    [
        (("--model=trustsvd", "--hparams=trials=4"), "piece-2/*"),
        ((*DLMF, "--hparams=steps=400"), "piece-3/*"),
        (("--model=trustblend",), "piece-3/*"),
    ],
    ids=["trustsvd", "dlmf", "trustblend"],
)
def test_a_killed_fit_goes_on_and_ends_with_the_same_model(start, tmp_path, flags, piece):
    whole, resumable = start(*flags, "--output=whole"), (*flags, "--checkpoint_dir=kept", "--output=resumed")
    victim = start(*resumable)
    wait_for_checkpoint(tmp_path / "kept", piece, victim)
    victim.kill()
    victim.wait()
    assert not (tmp_path / "resumed").exists()
    assert "other data or settings" in start(*resumable, "--seed=1").communicate()[1]
    (tmp_path / "kept/mine.txt").touch()
    finish(start(*resumable))
    finish(whole)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert [path.name for path in (tmp_path / "kept").iterdir()] == ["mine.txt"]


def test_resuming_repeats_no_finished_step(small, tmp_path, monkeypatch):
    from trustjax.training import loop

    advance, starts, config = loop.advance, [], trustjax.BiasedMF(steps=60).at_start()

    def failing_once(*arguments):
        starts.append(arguments[-3])
        if starts == list(range(0, 55, 5)):
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(loop, "advance", failing_once)
    with pytest.raises(KeyboardInterrupt):
        trustjax.fit(config, small, checkpoint_dir=tmp_path)
    trustjax.fit(config, small, checkpoint_dir=tmp_path)
    assert starts[11:] == [45, 50, 55]


def test_losing_a_process_is_an_error_and_a_restart_resumes(start, tmp_path):
    flags = *SOTPSVD, "--hparams=steps=500", "--checkpoint_dir=kept", "--output=two"
    leader, follower = pair(start, *flags)
    wait_for_checkpoint(tmp_path / "kept", "piece-1/*", leader)
    follower.kill()
    leader.communicate(timeout=300)
    assert leader.returncode != 0
    assert not (tmp_path / "two").exists()
    for process in [*pair(start, *flags), start(*flags[:3], "--output=one")]:
        finish(process)
    assert_close(tmp_path / "one", tmp_path / "two")
