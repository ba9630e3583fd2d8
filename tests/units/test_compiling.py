"""Compiling quickly for small data, and dropping compiled code before it ends the process."""

from pathlib import Path

import jax
import numpy as np
import pytest

import trustjax
from trustjax import compiling


def test_only_small_outermost_calls_are_compiled_with_less_care(monkeypatch):
    asked = []
    monkeypatch.setattr(compiling, "_SMALL_BYTES", 100)
    monkeypatch.setattr(
        compiling, "_quick_options", lambda: asked.append(None) or {"xla_backend_optimization_level": 1}
    )
    total = compiling.jit(lambda table: table.sum())
    assert (total(np.ones(100, np.float32)), jax.jit(total)(np.ones(3, np.float32)), asked) == (100, 3, [])
    assert (total(np.ones(3, np.float32)), len(asked)) == (3, 1)


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setattr(compiling, "_QUICK", {"xla_backend_optimization_level": 1, "xla_long_gone": False})
    assert compiling._quick_options.__wrapped__() == {"xla_backend_optimization_level": 1}


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux limits memory maps")
def test_a_fit_drops_compiled_code_only_when_memory_maps_run_short(tiny, monkeypatch):
    def maps():
        return len(Path("/proc/self/maps").read_text().splitlines())

    with jax.default_device(jax.devices("cpu")[0]):
        trustjax.fit(trustjax.BiasedMF(steps=1, rank=7).at_start(), tiny)
    before = maps()
    for limit, dropped in (3 * before, False), (before, True):
        monkeypatch.setattr(compiling, "_most_maps", lambda limit=limit: limit)
        trustjax.fit("bias", tiny)
        assert (maps() < before - 50) == dropped
