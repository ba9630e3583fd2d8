"""Runs trustjax beside its peers and beside plain JAX, and prints accuracy, time, peak memory and ratios.

Each contender runs in a fresh process with no compilation cache. `NAME:given` refits NAME with the hyperparameters
that it chose earlier in the run.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from absl import flags
from measuring import measure
from peers import PEERS

import trustjax
from trustjax.cli import flags as shared_flags
from trustjax.cli.inputs import choose_devices, notice, read_data, read_options
from trustjax.cli.main import run
from trustjax.data.dataset import COLD_BELOW
from trustjax.errors import require
from trustjax.evaluation import metrics, protocol
from trustjax.evaluation.text_tables import as_text_table
from trustjax.models.registry import config_class

_CONTENDERS = "bias,popular,trustsvd,trustsvd:given,sotpsvd,dlmf,trustblend,surprise_svdpp,cmfrec,myfm,implicit_als"
_RIVALS = (
    ("trustsvd:given", "surprise_svdpp"),
    ("trustsvd:given", "cmfrec"),
    ("trustblend", "myfm"),
    ("trustblend", "implicit_als"),
)


def define(values: flags.FlagValues) -> None:
    """The flags."""
    shared_flags.data(values)
    flags.DEFINE_string(
        "test", None, "A file of test ratings. By default, the first of five folds.", flag_values=values
    )
    flags.DEFINE_list("contenders", _CONTENDERS, "Models and peers.", flag_values=values)
    flags.DEFINE_list("ranks", "10,80", "The ranks at which to time a step beside plain JAX.", flag_values=values)
    flags.DEFINE_bool("search", False, "Also time a 16-point search beside separate fits.", flag_values=values)
    flags.DEFINE_string("child", None, "Internal: the contender that this process runs, as JSON.", flag_values=values)


def _split(values: flags.FlagValues) -> trustjax.Split:
    data = read_data(values)
    if values.test:
        return trustjax.given_split(data, trustjax.load_test(values.test, read_options(values)))
    return trustjax.k_folds(data, seed=values.seed)[0]


def _contend(name: str, hparams: dict[str, Any], values: flags.FlagValues) -> dict[str, Any]:
    fold, row = protocol.describe_fold(_split(values), 10_000, values.seed), dict[str, Any]()

    def timed(fit: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = fit()
        row["fit_seconds"] = time.perf_counter() - start
        return result

    prediction, lists = None, {}
    if name not in PEERS:
        config = config_class(name).create(**hparams)
        choose_devices(values.device)
        outcome = protocol.fit_and_score(config, fold, 0, values.seed, top=10)
        prediction, lists = outcome.prediction, outcome.lists
        row |= {"fit_seconds": outcome.fit_seconds, "hparams": outcome.hparams, "phases": outcome.phases}
    elif (result := PEERS[name](fold, timed)).ndim == 2:
        lists = protocol.score_lists(result, fold, 10)
    else:
        prediction = np.clip(result, *fold.split.train.scale)
    if prediction is not None:
        squares = (prediction - fold.split.test.rating) ** 2
        row |= {
            "rmse": metrics.mean(squares) ** 0.5,
            "cold_rmse": metrics.mean(squares[fold.user_counts < COLD_BELOW]) ** 0.5,
        }
    if lists:
        row |= {"ndcg@10": metrics.mean(lists["ndcg"]), "cold_ndcg@10": metrics.mean(lists["ndcg"][fold.cold_lists])}
    return row


def act(values: flags.FlagValues) -> None:
    """Runs every contender, or in a child process, one."""
    if values.child:
        print(json.dumps(_contend(*json.loads(values.child), values)))  # type: ignore[call-arg]
        return
    cold, rows = {"JAX_ENABLE_COMPILATION_CACHE": "false"}, dict[str, dict[str, Any]]()
    for contender in values.contenders:
        name, _, given = contender.partition(":")
        require(not given or name in rows, f"{contender} must come after {name}")
        try:
            process = measure(
                [*sys.argv, f"--child={json.dumps([name, rows[name]['hparams'] if given else {}])}"], cold
            )
        except ChildProcessError as error:
            if name not in PEERS:
                raise
            notice(f"skipped {name}: {str(error).splitlines()[-1]}")
            continue
        rows[contender] = row = json.loads(process.output.splitlines()[-1]) | {"peak_gib": process.peak_gib}
        notice(
            f"{contender}: "
            + ", ".join(
                f"{phase} {seconds:.1f} s"
                for phase, seconds in (row.get("phases", {}) | {"fit": row["fit_seconds"]}).items()
            )
        )
    columns = ("rmse", "cold_rmse", "ndcg@10", "cold_ndcg@10", "fit_seconds", "peak_gib")
    print(
        as_text_table(
            pa.Table.from_pylist(
                [{"contender": name, **{key: row.get(key) for key in columns}} for name, row in rows.items()]
            )
        )
    )
    for ours, peer in _RIVALS:
        if ours in rows and peer in rows:
            print(f"{ours} fits {rows[peer]['fit_seconds'] / rows[ours]['fit_seconds']:.2f} times as fast as {peer}")

    import jax
    import steps

    jax.config.update("jax_enable_compilation_cache", False)
    choose_devices(values.device)
    train = _split(values).train
    timings = [steps.step_times(train, int(rank)) for rank in values.ranks] + (
        [steps.search_times(train)] if values.search else []
    )
    print(as_text_table(pa.Table.from_pylist(timings)))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
