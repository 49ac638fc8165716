"""`tf2jax batch`: runs a model on each file of a folder, on one machine or a Ray cluster."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import tf2jax
from tf2jax.cli.options import add_model_options, add_request_options, at_least
from tf2jax.cli.terminal import counted, show, tell

if TYPE_CHECKING:
    from tf2jax.api.tools.batch_inference import BatchReport
    from tf2jax.cli.options import Commands

_MOST_FAILURES_SHOWN = 10


def add_parser(commands: "Commands") -> None:
    parser = commands.add_parser(
        "batch",
        help="run a model on each file of a folder",
        description="Write the outputs for each file NAME to NAME.npz, on a pool of workers. "
        "A second run does only what the first has left. --input is fed along with every file.",
        epilog="example: tf2jax batch model.pb photos/ scores/ --workers 2",
    )
    add_model_options(parser)
    parser.add_argument("inputs", metavar="IN", help="a folder of files such as --input takes")
    parser.add_argument("outputs", metavar="OUT", help="the folder to write")
    add_request_options(parser)
    parser.add_argument(
        "--workers", type=at_least(1), help="how many processes (default: one for each machine)"
    )
    parser.add_argument(
        "--ray",
        metavar="HOST:PORT",
        help="the Ray cluster to use (default: RAY_ADDRESS, or else this machine alone)",
    )
    parser.add_argument("--overwrite", action="store_true", help="redo the files that are done")
    parser.set_defaults(command=batch)


def batch(args: argparse.Namespace) -> int:
    from tf2jax.cli.request import given_inputs, load_entry

    inputs = given_inputs(load_entry(args), args) if args.input else {}
    if args.ray:
        tf2jax.cluster.connect(args.ray)
    with _progress_bar(args.verbose) as on_progress:
        report = tf2jax.run_batch(
            args.model,
            args.inputs,
            args.outputs,
            workers=args.workers,
            signature=args.signature,
            fetches=args.fetch,
            inputs=inputs,
            pixel_range=args.pixel_range,
            overwrite=args.overwrite,
            on_progress=on_progress,
            tags=args.tags,
            checkpoint=args.checkpoint,
            device=args.device,
            precision=args.precision,
            libraries=args.library,
            allow_read=args.allow_read,
            allow_write=args.allow_write,
        )
    show(_summary(report))
    if report.failed:
        lines = [f"{name}: {error.message}" for name, error in sorted(report.failed.items())]
        if (more := len(lines) - _MOST_FAILURES_SHOWN) > 0 and not args.verbose:
            lines[_MOST_FAILURES_SHOWN:] = [f"and {more} more, which --verbose lists"]
        tell("error", "\n".join([f"{counted(len(report.failed), 'file')} failed", *lines]))
    return int(bool(report.failed))


def _summary(report: "BatchReport") -> str:
    parts = [f"{len(report.done):,} of {counted(report.total, 'file')} done"]
    if report.skipped:
        parts.append(f"{len(report.skipped):,} done before")
    if report.failed:
        parts.append(f"{len(report.failed):,} failed")
    if report.replaced_workers:
        parts.append(f"{counted(report.replaced_workers, 'worker')} replaced")
    return ", ".join(parts)


@contextlib.contextmanager
def _progress_bar(is_verbose: bool) -> Iterator[Callable[["BatchReport"], object] | None]:
    if is_verbose or not sys.stderr.isatty():
        yield (lambda report: tell("info", _summary(report))) if is_verbose else None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("files", total=None)

        def update(report: "BatchReport") -> None:
            ended = len(report.skipped) + len(report.done) + len(report.failed)
            if report.done or report.failed:
                display.update(task, completed=ended)
            else:  # What an earlier run did says nothing about the speed.
                display.reset(task, total=report.total, completed=ended)

        yield update
