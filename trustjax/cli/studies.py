"""The flags and the body of the study binaries in experiments/."""

import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from trustjax.cli.flags import data
from trustjax.cli.main import run
from trustjax.cli.process import show
from trustjax.errors import require, require_choice


def main(summary: str | None, names: Sequence[str]) -> None:
    """A binary that runs the named studies, or those of them that --studies picks."""

    def define(values: flags.FlagValues) -> None:
        data(values)
        flags.DEFINE_list("studies", list(names), "Which studies to run.", flag_values=values)
        flags.DEFINE_string("output", "results", "The folder for results and finished cells.", flag_values=values)
        flags.DEFINE_string(
            "settings",
            "tuned",
            "tuned, or printed: paper_filmtrust, paper_epinions or paper_flixster.",
            flag_values=values,
        )
        flags.DEFINE_integer("folds", None, "The number of folds, in place of the study's.", flag_values=values)
        flags.DEFINE_integer("use_folds", None, "How many of the folds to run.", flag_values=values)
        flags.DEFINE_list("values", None, "The swept values, in place of the study's.", flag_values=values)
        flags.DEFINE_list("models", None, "Your own models to compare, as module:Class.", flag_values=values)
        flags.DEFINE_bool("quick", False, "Only check that the studies run.", flag_values=values)

    def act(values: flags.FlagValues) -> None:
        from trustjax.cli.devices import choose_devices
        from trustjax.cli.inputs import read_data
        from trustjax.data.readers import is_number
        from trustjax.evaluation.text_tables import as_text_table
        from trustjax.studies import Plan, run_study

        for name in values.studies:
            require_choice("study", name, names)
        require(all(map(is_number, values["values"].value or ())), "--values takes numbers")
        given: dict[str, Any] = {
            name: values[name].value for name in ("settings", "folds", "use_folds", "quick", "seed")
        }
        swept = [float(value) for value in values["values"].value or ()]
        plan = Plan(**given, values=swept, models=values.models or (), progress=True)
        dataset = read_data(values)
        choose_devices(values.device)
        for name in values.studies:
            show(f"\n{name}\n{as_text_table(run_study(name, dataset, values.output, plan))}")

    run(sys.argv[0], summary or "", define, act, sys.argv[1:])
