"""The commands in hostile surroundings: closed streams, damaged caches, little memory and several threads."""

import os
import runpy
import subprocess
import sys

import pytest
from conftest import RATINGS, write_rows

import trustjax
from trustjax.cli import devices, main


@pytest.fixture
def shell(tmp_path):
    """Runs a line in which $0 is Python, beside a ratings file and a model."""
    write_rows(tmp_path / "ratings.csv", RATINGS)
    trustjax.fit("bias", trustjax.load_data(RATINGS)).save(tmp_path / "bias")

    def run(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMPILATION")}
        arguments, environment = ["sh", "-c", line, sys.executable], inherited | variables
        return subprocess.run(arguments, cwd=tmp_path, env=environment, stdout=stdout, stderr=stderr, check=False)

    return run


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_output_to_standard_output_appends(shell, tmp_path):
    shell("echo earlier > log; $0 -m trustjax recommend --model_file=bias --output=/dev/stdout >> log")
    assert (tmp_path / "log").read_text().startswith("earlier\nuser,rank,item")


@pytest.mark.parametrize("closing", ["", ">&- 2>&-"])
def test_a_lost_log_loses_no_model(shell, tmp_path, broken_pipe, closing):
    line = f"$0 -m trustjax train --ratings=ratings.csv --model=pmf --hparams=trials=1 --output=m {closing}"
    assert shell(line, broken_pipe, broken_pipe).returncode == 0
    assert trustjax.load(tmp_path / "m").name == "pmf"


def test_only_a_reader_that_has_seen_enough_may_lose_results(shell, broken_pipe):
    line = "$0 -m trustjax recommend --model_file=bias --user=stranger"
    assert shell(line, broken_pipe).returncode == 0
    assert b"fallbacks" not in shell(f"{line} 2>&-").stdout
    closed = shell(f"{line} >&-")
    assert (closed.returncode, closed.stderr.count(b"\n")) == (1, 1)


def test_help_survives_a_console_without_greek_letters(shell):
    shown = shell("$0 -m trustjax train --model=sotpsvd --help", PYTHONIOENCODING="cp1252")
    assert b"\\u03" in shown.stdout


COMPILING = """
from trustjax.cli.main import run
def act(_):
    import jax
    print(jax.jit(lambda x: x + 1)(1), jax.config.jax_compilation_cache_max_size > 0)
run("compiling", "", lambda _: None, act, [])
"""


def test_the_compilation_cache_is_bounded_and_mends_itself(shell, tmp_path):
    (tmp_path / "script.py").write_text(COMPILING)
    assert shell("$0 script.py", XDG_CACHE_HOME=str(tmp_path)).stdout == b"2 True\n"
    (entry,) = tmp_path.glob("trustjax/jax/*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    again = shell("$0 script.py", XDG_CACHE_HOME=str(tmp_path))
    assert (again.stdout, again.stderr) == (b"2 True\n", b"")
    assert entry.stat().st_size > 20


KERNEL = """
from trustjax.graph.rows import kernel
def double(x): return 2 * x
print((compiled := kernel(double))(21), len(compiled.stats.cache_hits))
"""


@pytest.mark.parametrize("damaged", ["nbi", "nbc"])
def test_a_damaged_kernel_cache_costs_one_compilation(tmp_path, capsys, damaged):
    (script := tmp_path / "script.py").write_text(KERNEL)
    runpy.run_path(script, run_name="__main__")
    (entry,) = tmp_path.glob(f"__pycache__/*.{damaged}")
    entry.write_bytes(entry.read_bytes()[:40])
    runpy.run_path(script, run_name="__main__")
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out == "42 0\n42 0\n42 1\n"


def test_kernels_run_with_nowhere_to_keep_them(shell, tmp_path):
    (tmp_path / "script.py").write_text(KERNEL)
    (blocked := tmp_path / "__pycache__").touch()  # a file where the folder would go stops even root
    assert shell("$0 script.py", HOME=str(blocked), XDG_CACHE_HOME=str(blocked)).stdout == b"42 0\n"


def test_running_out_of_memory_is_one_line_and_a_bug_is_not(capsys):
    import jax.numpy as jnp

    with pytest.raises(SystemExit):
        main.run("large", "", lambda _: None, lambda _: jnp.zeros((1 << 30, 1 << 20)).block_until_ready(), [])
    assert [line[:27] for line in capsys.readouterr().err.splitlines()] == ["large: error: out of memory"]
    with pytest.raises(ZeroDivisionError):
        main.run("faulty", "", lambda _: None, lambda _: 1 / 0, [])


def test_choosing_the_cpu_starts_no_other_device(monkeypatch):
    import jax

    monkeypatch.setattr(jax.config, "update", (settings := {}).__setitem__)
    devices.choose_devices("cpu")
    assert settings == {"jax_platforms": "cpu"}


OVERLAPPING = """
import threading, threadpoolctl
from trustjax.threads import one_blas_thread
def show(): print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"))
entered, may_leave = threading.Event(), threading.Event()
def second():
    with one_blas_thread(): entered.set(); may_leave.wait()
show()
with one_blas_thread():
    (thread := threading.Thread(target=second)).start(); entered.wait(); show()
may_leave.set(); thread.join(); show()
"""


def test_threads_that_overlap_give_blas_its_threads_back(shell, tmp_path):
    (tmp_path / "script.py").write_text(OVERLAPPING)
    before, meanwhile, after = shell("$0 script.py", OPENBLAS_NUM_THREADS="2").stdout.split()
    assert (meanwhile, after) == (b"1", before)
