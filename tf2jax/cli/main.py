"""The `tf2jax` command. Nothing here imports JAX until a subcommand runs, so `--help` is quick."""

import argparse
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Sequence

from tf2jax.cli import batch, bench, check, export, inspect, run
from tf2jax.cli.terminal import tell
from tf2jax.errors import Error
from tf2jax.limits import exhaustion_errors, time_limit

_COMMANDS = (inspect, run, batch, check, bench, export)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tf2jax", description="Run TensorFlow models on JAX, with no TensorFlow."
    )
    version = importlib.metadata.version("tf2jax")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(commands)
    return parser


def _show_warning(message: Warning | str, *source: object, **details: object) -> None:
    tell("warning", str(message))


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), exhaustion_errors(), time_limit(args.timeout):
            warnings.showwarning = _show_warning
            status: int = args.command(args)
        sys.stdout.flush()
    except Error as error:
        tell("error", error.message)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has what it wanted; keep Python from complaining again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
