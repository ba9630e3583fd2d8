"""Parsing the command line, and turning a user's mistake into one line."""

import contextlib
import os
import pkgutil
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import flags

from trustjax.cli.flags import COMMANDS
from trustjax.errors import InputError, require

_HELP = {"--help", "-h", "-help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs `trustjax COMMAND FLAGS`."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in _HELP or command == "help":
        print("usage: trustjax COMMAND [FLAGS]\n\nTrust-aware recommendation: ratings and lists.\n")
        print(*(f"  {name:<11}{summary}" for name, (summary, _) in COMMANDS.items()), sep="\n")
        print("\nCOMMAND --help lists its flags, and train --model=NAME --help a model's hyperparameters.")
        return
    if command not in COMMANDS:
        sys.exit(f"trustjax: error: unknown command {command!r}; choose from {', '.join(COMMANDS)}")

    def act(values: flags.FlagValues) -> None:
        pkgutil.resolve_name(f"trustjax.cli.commands:{command}")(values)

    run(f"trustjax {command}", *COMMANDS[command], act, arguments)


def run(
    program: str,
    summary: str,
    define: Callable[[flags.FlagValues], None],
    act: Callable[[flags.FlagValues], None],
    arguments: Sequence[str],
) -> None:
    """Parses the flags that `define` makes and calls `act` with them. The binaries in experiments/ use it too."""
    values = flags.FlagValues()
    try:
        define(values)
        _, *stray = values([program, *(argument for argument in arguments if argument not in _HELP)])
        if _HELP & set(arguments):
            print(_usage(program, summary, values))
            return
        require(not stray, f"unexpected argument {' '.join(stray)!r}; flags look like --name=value")
        for name in values:
            require(values[name].value != "", f"--{name} is empty")  # an unset shell variable must not pick a default
        _keep_compiled_code()
        act(values)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, flags.Error, OSError, MemoryError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else " ".join(str(error).splitlines())
        print(f"{program}: error: {cause}", file=sys.stderr)
        sys.exit(1)


def _keep_compiled_code() -> None:
    """Small jobs are mostly compilation, so binaries cache it for the user. JAX reads these when it is imported."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "trustjax", "jax")
    with contextlib.suppress(OSError):  # without a writable home, there is no cache
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)  # JAX runs what it finds there
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))


def _usage(program: str, summary: str, values: flags.FlagValues) -> str:
    entries = {}
    for name in values:
        default = values[name].default_as_str if values[name].default else None
        entries[f"--{name}"] = values[name].help.split(";\n")[0] + (f" Default: {default}." if default else "")
    if "model" in values and values.model:
        from trustjax.models.registry import config_class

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
