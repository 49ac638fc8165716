"""The `tf2jax` command. Nothing here imports JAX until a subcommand runs, so `--help` is quick."""

import argparse
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Sequence

from tf2jax.cli import run
from tf2jax.errors import Error

_COMMANDS = (run,)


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
    print(f"tf2jax: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int = args.command(args)
        sys.stdout.flush()
    except Error as error:
        print(f"tf2jax: error: {error.message}", file=sys.stderr)
        return 1
    except MemoryError:
        print("tf2jax: error: out of memory; try a smaller batch", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has what it wanted; keep Python from complaining again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
