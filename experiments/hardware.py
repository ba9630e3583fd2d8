"""Seconds for fits and for all users' lists on JAX's default device, to compare a CPU with an accelerator.

    python experiments/hardware.py                              # every job
    JAX_PLATFORMS=cpu python experiments/hardware.py lightgcn   # one, with the accelerator left out

The data is synthetic, and no hyperparameter is searched for. Each job runs twice, in a process of its own with no
compilation cache: the first run compiles, and the second does not.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import jax
from measuring import Stopwatch, measure

import trustjax

SIZES: dict[str, Any] = {"users": 80_000, "items": 40_000, "ratings": 1_000_000, "links": 500_000}
JOBS = {
    "trustblend": trustjax.TrustBlend(task="lists"),
    "trustblend_ratings": trustjax.TrustBlend(task="ratings"),
    "trustsvd": trustjax.TrustSVD(steps=40),
    "dlmf": trustjax.DLMF(steps=40),
    "spectral": trustjax.Spectral(task="lists"),
    "ials": trustjax.IALS(task="lists"),
    "lightgcn": trustjax.LightGCN(task="lists", steps=200),
    "sasrec": trustjax.SASRec(task="lists", steps=200),
}


def twice(label: str, work: Callable[[], Any]) -> Any:
    """Prints a row of Markdown."""
    compiling, watches = [0.0], (Stopwatch(), Stopwatch())

    def note(event: str, duration_secs: float, **_: Any) -> None:
        if event.endswith("backend_compile_duration"):
            compiling.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(note)
    for watch in watches:
        with watch:
            result = work()
    print(f"| {label} | {watches[0].seconds:.1f} | {sum(compiling):.1f} | {watches[1].seconds:.2f} |", flush=True)
    return result


def time_job(name: str) -> None:
    data = trustjax.synthetic_data(**SIZES, interactions=JOBS[name].task == "lists")
    config = JOBS[name].for_data(data).at_start()
    model = twice(f"{name}, fit", lambda: trustjax.fit(config, data))
    if name in ("trustblend", "ials"):
        twice(f"{name}, all lists", model.recommend)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--child", action="store_true", help="internal: run one job in this process")
    flags = parser.parse_args()
    if flags.child:
        time_job(*flags.jobs)
        return
    print("| job | first run | of which compiling | second run |\n|---|---:|---:|---:|")
    for name in flags.jobs:
        print(measure([sys.argv[0], name, "--child"], {"JAX_ENABLE_COMPILATION_CACHE": "false"}).output, end="")


if __name__ == "__main__":
    main()
