"""Prints what verdicts.py left in a folder as Markdown tables."""

import sys

from absl import flags

from trustjax.cli.main import run
from trustjax.cli.process import show


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("results", "results", "The folder that holds a folder for each data set.", flag_values=values)


def act(values: flags.FlagValues) -> None:
    from trustjax.studies import verdict_tables

    show(verdict_tables(values.results))


if __name__ == "__main__":
    run(sys.argv[0], __doc__, define, act, sys.argv[1:])
