"""Several devices, several processes, and going on after a kill. These start real processes, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import trustjax
from trustjax.training import checkpoints, loop

GIVEN = "user_bias_penalty=4,item_bias_penalty=4,penalty=1,base_penalty=2,rank=4,half_life=inf"
SOTPSVD = (
    "--model=sotpsvd",
    f"--hparams={GIVEN},implicit_penalty=1,trustee_penalty=0.2,trust_weight=0.3,indirect_weight=0.5",
)
# Rounding in the autoencoder could tip a clique's choice between two near-equal users, so degrees come from PCA.
DLMF = (
    "--model=dlmf",
    f"--hparams={GIVEN},alpha=0.5,mu=2,steps=10,crbm_epochs=2,finetune_steps=3,similarity=pca",
)
SPECTRAL = "rank=5,count_power=0,shrinkage=0,power=1,smoothing=0.7,damping=15,link_weight=0.4,half_life=inf"
TRAIN = "train", "--dataset=synthetic", "--device=cpu", "--quiet"

# Most of a small fit is starting and compiling, so one process runs several commands. It can join its peers only once.
SEVERAL = """
import functools, json, sys, jax
from trustjax.cli import main, training
training.choose_devices = functools.cache(training.choose_devices)
for arguments in json.loads(sys.argv[1]):
    main.main(arguments + sys.argv[2:])
print("visible:", jax.config.values["jax_cuda_visible_devices"])
"""
KILLED = """
import os, sys
from trustjax.cli import main
from trustjax.training.checkpoints import Slot
save, saves = Slot.save, []
def save_and_die(*arguments):
    saves.append(save(*arguments))
    if len(saves) == 3:
        os.kill(os.getpid(), 9)
Slot.save = save_and_die
main.main(sys.argv[1:])
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def python(*arguments, **variables):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": os.environ | variables}
        started.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, text=True, **options))
        return started[-1]

    yield python
    for process in started:
        process.kill()
        process.communicate()


def finish(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output


def pair(start, *arguments, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"
    return [start(*arguments, *flags, f"--process_id={number}", **variables) for number in (0, 1)]


def wait_for_checkpoint(folder, process):
    while process.poll() is None:
        with contextlib.suppress(FileNotFoundError):
            if any(path.name.isdigit() for path in folder.glob("piece-*/*")):
                return
        time.sleep(0.02)
    pytest.fail(process.communicate()[0])


def assert_close(first, second):
    first, second = trustjax.load(first), trustjax.load(second)
    pairs = first.data.users.names.take(first.data.user), first.data.items.names.take(first.data.item)
    scores = [model.predict(*pairs) if model.fitted.rater else model.recommend()["score"] for model in (first, second)]
    np.testing.assert_allclose(*scores, atol=0.004 * np.max(scores))
    if first.curve is not None:  # one swap in a list moves NDCG by more than rounding moves RMSE
        np.testing.assert_allclose(first.curve[:, :2], second.curve[:, :2], rtol=1e-4)
        np.testing.assert_allclose(first.curve[:, 2], second.curve[:, 2], rtol=1e-4 if first.fitted.rater else 1e-2)


def test_one_device_four_devices_and_two_processes_agree(command, start):
    fits = {  # a search makes the file keep a curve of losses
        "sotpsvd": (*SOTPSVD, "--hparams=steps=20", "--search=penalty=1"),
        "dlmf": (*DLMF, "--search=penalty=1"),
        "lightgcn": ("--model=lightgcn", "--hparams=rank=4,steps=10", "--search=rank=4"),
        # Nothing is left to tune in these, and a rank of 5 does not divide among the devices.
        "spectral": ("--model=spectral", f"--hparams={SPECTRAL}"),
        "ials": ("--model=ials", "--hparams=rank=5,alpha=7,relative_penalty=1,half_life=inf,sweeps=3"),
        "trustblend": ("--task=ratings", "--hparams=epochs=0,sweeps=4"),
    }

    def commands(suffix):
        return [[*TRAIN, *flags, f"--output={name}.{suffix}"] for name, flags in fits.items()]

    four = start("-c", SEVERAL, json.dumps(commands("four")), "--devices=4")
    assert all("Device: 1 x cpu" in command(*arguments).err for arguments in commands("one"))
    assert "Device: 4 x cpu" in finish(four)
    slurm = {f"SLURM_{name}": "0" for name in ("JOB_ID", "PROCID", "LOCALID")}
    slurm |= {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    outputs = list(map(finish, pair(start, "-c", SEVERAL, json.dumps(commands("two")), "--devices=2", **slurm)))
    assert [output.count("saved: ") for output in outputs] == [len(fits), 0]
    assert all("4 x cpu in 2 process" in output and "visible: all" in output for output in outputs)
    for name in fits:
        assert_close(f"{name}.four", f"{name}.two")
        if name != "lightgcn":  # whose devices each draw their own pairs
            assert_close(f"{name}.one", f"{name}.four")
    np.testing.assert_allclose(*(trustjax.load(f"lightgcn.{way}").curve for way in ("one", "four")), rtol=0.05)


def test_each_device_holds_its_share_of_the_ratings(start):
    script = """
import jax, trustjax
from trustjax import devices
jax.config.update("jax_num_cpu_devices", 4)
batch = trustjax.losses.make_batch(trustjax.synthetic_data(users=20000, ratings=400000, links=200000, tail=0.7))
placed = devices.place(batch, devices.make_mesh(jax.devices("cpu")))
for name in ("ratings", "trust"):
    shards = getattr(placed, name).values.addressable_shards
    print(max(shard.data.size for shard in shards) / getattr(batch, name).values.size)
"""
    shares = finish(start("-c", script)).split()[-2:]
    assert list(map(float, shares)) == pytest.approx([0.25, 0.25], abs=0.025)


def test_four_devices_share_the_arithmetic_of_the_solvers(start):
    script = """
import jax, trustjax
from trustjax import linalg
from trustjax.trustblend.rater import inference
from trustjax.training import alternating
alternating.devices.is_on_cpu = lambda _: False  # or one device would solve row by row
jax.config.update("jax_num_cpu_devices", 4)
data = trustjax.synthetic_data(users=4000, items=2000, ratings=100000, links=30000)

def flops(module, name, static, config, devices):
    function = getattr(module, name)
    def measure(*arguments):
        raise StopIteration(jax.jit(function.__wrapped__, static_argnums=static).lower(*arguments).compile())
    setattr(module, name, measure)
    try:
        trustjax.fit(config.at_start(), data, devices=jax.devices("cpu")[:devices])
    except StopIteration as stop:
        return stop.value.cost_analysis()["flops"]
    finally:
        setattr(module, name, function)

for solver in (
    (linalg, "_subspace_iteration", 0, trustjax.Spectral(rank=32)),
    (alternating, "_sweeps", 4, trustjax.IALS(rank=8)),
    (inference, "_sweep", 0, trustjax.TrustBlend()),
):
    print(flops(*solver, 4) / flops(*solver, 1))
"""
    shares = finish(start("-c", script)).split()[-3:]
    assert max(map(float, shares)) < 0.6, shares


@pytest.mark.parametrize(
    "flags",
    [("--model=trustsvd", "--hparams=trials=3"), (*DLMF, "--hparams=steps=100"), ("--hparams=epochs=2",)],
    ids=["trustsvd", "dlmf", "trustblend"],
)
def test_a_killed_fit_goes_on_and_ends_with_the_same_model(command, start, flags):
    resumable = *TRAIN, *flags, "--checkpoint_dir=kept", "--output=resumed"
    victim = start("-c", KILLED, *resumable)
    assert command(*TRAIN, *flags, "--output=whole").code == 0
    assert (victim.communicate(timeout=600), victim.returncode)[1] == -signal.SIGKILL
    assert not Path("resumed").exists()
    assert {path.stat().st_mode & 0o077 for path in (Path("kept"), *Path("kept").iterdir())} == {0}
    assert "other data or settings" in command(*resumable, "--seed=1").err
    Path("kept/mine.txt").touch()
    assert command(*resumable).code == 0
    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
    assert os.listdir("kept") == ["mine.txt"]


@pytest.fixture
def steps_taken(monkeypatch):
    advance, starts = loop.advance, []

    def counting(*arguments):
        starts.append(arguments[-3])
        return advance(*arguments)

    monkeypatch.setattr(loop, "advance", counting)
    return starts


def interrupt(*_):
    raise KeyboardInterrupt


def test_resuming_repeats_no_finished_step(small, tmp_path, monkeypatch, steps_taken):
    config, save, saved = trustjax.BiasedMF(steps=300).at_start(), checkpoints.Slot.save, []

    def all_but_the_last(slot, step, arrays):
        (interrupt if step == 300 else save)(slot, step, arrays)
        saved.append(step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints.Slot, "save", all_but_the_last)
        trustjax.fit(config, small, checkpoint_dir=tmp_path)
    unsaved = [step for step in steps_taken if step >= saved[-1]]
    steps_taken.clear()
    trustjax.fit(config, small, checkpoint_dir=tmp_path)
    assert steps_taken == unsaved
    assert saved[-1] >= 250


def test_a_failed_save_keeps_the_checkpoints(small, tmp_path, steps_taken):
    config = trustjax.BiasedMF(steps=60).at_start()
    with pytest.raises(OSError, match="No space"):
        trustjax.fit(config, small, checkpoint_dir=tmp_path, output="/dev/full")
    steps_taken.clear()
    trustjax.fit(config, small, checkpoint_dir=tmp_path, output=tmp_path / "model")
    assert (steps_taken, os.listdir(tmp_path)) == ([], ["model"])


def test_a_kill_while_clearing_leaves_no_half_checkpoint(tmp_path, monkeypatch):
    def remove_half(folder):
        for path in sorted(path for path in folder.rglob("*") if path.is_file())[::2]:
            path.unlink()
        interrupt()

    with (first := checkpoints.Checkpoints(tmp_path, "fit")).next_slot() as slot:
        slot.save(0, [np.ones(3)])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints.shutil, "rmtree", remove_half)
        first.clear()
    with (second := checkpoints.Checkpoints(tmp_path, "fit")).next_slot() as slot:
        assert slot.restore() is None
    second.clear()
    assert os.listdir(tmp_path) == []


def test_terminating_a_process_ends_the_fit_and_a_restart_resumes(command, start):
    flags = *TRAIN, *SOTPSVD, "--hparams=steps=400"
    arguments = "-m", "trustjax", *flags, "--checkpoint_dir=kept", "--output=two"
    leader, follower = pair(start, *arguments)
    wait_for_checkpoint(Path("kept"), leader)
    follower.terminate()
    output = leader.communicate(timeout=300)[0]
    assert follower.wait() == -signal.SIGTERM
    assert leader.returncode != 0, output
    assert not Path("two").exists()
    restarted = pair(start, *arguments)
    command(*flags, "--output=one")
    assert ["saved: two" in finish(process) for process in restarted] == [True, False]
    assert_close("one", "two")


def test_a_coordinator_must_be_reachable_and_several_processes_use_no_cache(command, monkeypatch):
    def stop(*arguments, **options):
        raise trustjax.InputError(f"joined, with the settings {settings}")

    settings = {}
    monkeypatch.setattr(socket, "gethostbyname", {"debian": "127.0.1.1", "localhost": "127.0.0.1"}.get)
    monkeypatch.setattr("jax.distributed.initialize", stop)
    monkeypatch.setattr("jax.config.update", settings.__setitem__)
    assert "no other host can reach" in command("train", "--coordinator=debian:9000", "--processes=2").err
    joined = command("train", "--coordinator=localhost:9000", "--processes=2").err
    assert "'jax_enable_compilation_cache': False" in joined
