"""Parsing the command line, and turning a user's mistake into one line."""

import contextlib
import os
import pkgutil
import sys
import textwrap
from collections.abc import Callable, Sequence

from absl import flags

from trustjax.cli import process
from trustjax.cli.flags import COMMANDS
from trustjax.errors import InputError, notice, require

_HELP = {"--help", "-h", "-help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs `trustjax COMMAND FLAGS`."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in _HELP or command == "help":
        print("usage: trustjax COMMAND [FLAGS]\n\nTrust-aware recommendation: ratings and lists.\n")
        print(*(f"  {name:<12}{each.summary}" for name, each in COMMANDS.items()), sep="\n")
        print("\nCOMMAND --help lists its flags, and train --model=NAME --help a model's hyperparameters.")
        return
    if command not in COMMANDS:
        sys.exit(f"trustjax: error: unknown command {command!r}; choose from {', '.join(COMMANDS)}")

    summary, define, module = COMMANDS[command]

    def act(values: flags.FlagValues) -> None:
        pkgutil.resolve_name(f"trustjax.cli.{module}:{command}")(values)

    run(f"trustjax {command}", summary, define, act, arguments)


@process.forgiving_streams()
def run(
    program: str,
    summary: str,
    define: Callable[[flags.FlagValues], None],
    act: Callable[[flags.FlagValues], None],
    arguments: Sequence[str],
) -> None:
    """Parses the flags that `define` makes and calls `act` with them. The binaries in experiments/ use it too."""
    process.collect_seldom()
    values = flags.FlagValues()
    try:
        define(values)
        _, *stray = values([program, *(argument for argument in arguments if argument not in _HELP)])
        if any(":" in str(values[name].value) for name in ("model", "models") if name in values):
            sys.path.append(os.getcwd())  # for module:Class; last, so that no file here stands in for a library
        if _HELP & set(arguments):
            process.show(_usage(program, summary, values))
            return
        require(not stray, f"unexpected argument {' '.join(stray)!r}; flags look like --name=value")
        for name in values:
            require(values[name].value != "", f"--{name} is empty")  # an unset shell variable must not pick a default
        with process.compilation_cache():
            act(values)
        with contextlib.suppress(BrokenPipeError):  # the reader, such as `head`, has seen enough
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if (cause := _cause(error)) is None:
            raise
        notice(f"{program}: error: {cause}")
        sys.exit(1)


def _cause(error: Exception) -> str | None:
    """One line on an error that the user can mend, or None for a bug, which keeps its traceback."""
    text = " ".join((error.with_flags if isinstance(error, InputError) else str(error)).splitlines())
    if isinstance(error, InputError | flags.Error | OSError):
        return text
    # JAX has no class for this: it raises its runtime error or a ValueError, with XLA's words.
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "Out of memory" in text:
        return f"out of memory: {text}".removesuffix(": ")
    return None


def _usage(program: str, summary: str, values: flags.FlagValues) -> str:
    entries = {}
    for name in values:
        default = values[name].default_as_str if values[name].default else None
        entries[f"--{name}"] = values[name].help.split(";\n")[0] + (f" Default: {default}." if default else "")
    if "model" in values and values.model:
        from trustjax.registry import config_class

        config = config_class(values.model)
        summary += (
            f"\n\n{values.model}: {(config.__doc__ or '').splitlines()[0]}\nSet these with --hparams=NAME=VALUE,..."
        )
        entries = config.describe()
    width = max(map(len, entries)) + 4
    lines = [
        textwrap.fill(text, 110, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width)
        for name, text in entries.items()
    ]
    return "\n".join([f"usage: {program} [FLAGS]", "", summary, "", *lines])
