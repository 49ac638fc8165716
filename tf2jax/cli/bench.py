"""`tf2jax bench`: how fast, and in how much memory?"""

import argparse
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import tf2jax
from tf2jax.cli import options
from tf2jax.cli.terminal import byte_size, progress, show, show_json, table

if TYPE_CHECKING:
    from tf2jax.api.tools.benchmarking import Benchmark
    from tf2jax.api.tools.timing import Timing
    from tf2jax.cli.options import Commands

_SLOWEST_SHOWN = 8


def add_parser(commands: "Commands") -> None:
    parser = commands.add_parser(
        "bench",
        help="measure a model's speed and memory, beside TensorFlow if it is installed",
        description="Measure loading, compiling, latency, throughput and memory.",
        epilog="example: tf2jax bench export --batch 32 --profile trace.json",
    )
    options.add_model_options(parser)
    options.add_request_options(parser)
    options.add_made_up_options(parser)
    group = parser.add_argument_group("measuring")
    length = group.add_mutually_exclusive_group()
    length.add_argument(
        "--seconds", type=options.at_least(0.0), default=2.0, help="for each engine (default: 2)"
    )
    length.add_argument("--calls", type=options.at_least(1), help="time exactly this many calls")
    group.add_argument("--no-tensorflow", action="store_true", help="time tf2jax alone")
    group.add_argument(
        "--profile", metavar="FILE.json", help="write a trace by node, for ui.perfetto.dev"
    )
    options.add_json_option(parser)
    parser.set_defaults(command=bench)


def bench(args: argparse.Namespace) -> int:
    options.check_writable(args.profile, "--profile", "a .json or .json.gz file", args.model)
    with progress(args.verbose):
        result, nodes = _measure(args)
    if args.json:
        show_json({**dataclasses.asdict(result), "node_seconds": nodes})
        return 0
    show(*_lines(result))
    if args.profile:
        slowest = [(_duration(time), name) for name, time in list(nodes.items())[:_SLOWEST_SHOWN]]
        show(f"Slowest nodes, from the trace in {args.profile}", *table(slowest, "  "))
    return 0


def _measure(args: argparse.Namespace) -> tuple["Benchmark", dict[str, float]]:
    from tf2jax.cli.request import CompletedInputs, load_entry

    entry = load_entry(args)
    model = entry.model
    choice = {"signature": args.signature, "fetches": args.fetch}
    completed = CompletedInputs(entry, args)
    length = {"seconds": args.seconds, "calls": args.calls}
    with completed as inputs:
        result = tf2jax.benchmark(
            model, inputs, tensorflow=not args.no_tensorflow, **choice, **length
        )
        nodes = tf2jax.profile(model, args.profile, inputs, **choice) if args.profile else {}
    result.notes.extend(f"inputs were {note}" for note in completed.notes)
    return result, nodes


def _lines(result: "Benchmark") -> Iterator[str]:
    measures: dict[str, Callable[[Timing], str]] = {
        "load": lambda timing: _duration(timing.load),
        "first call": lambda timing: _duration(timing.first_call),
        "compile and warm up": lambda timing: _duration(timing.compile),
        "latency p50": lambda timing: _duration(timing.p50),
        "latency p90": lambda timing: _duration(timing.p90),
        "latency p99": lambda timing: _duration(timing.p99),
        "calls timed": lambda timing: f"{timing.calls:,}",
        "calls a second": lambda timing: _rate(timing.calls_per_second),
    }
    if (batch := result.batch or 1) > 1:
        measures["items a second"] = lambda timing: _rate(timing.calls_per_second * batch)
    measures["process memory"] = lambda timing: byte_size(timing.resident_bytes)
    (_, ours), *others = result.engines.items()
    if peak := ours.device_peak_bytes:
        measures["peak device memory"] = lambda timing: byte_size(peak) if timing is ours else "-"
    yield f"On {result.device} at {result.precision} precision"
    rows = [(name, *map(text, result.engines.values())) for name, text in measures.items()]
    yield from table([("", *result.engines), *rows], "  ")
    for name, theirs in others:
        ratio = theirs.p50 / ours.p50
        verdict = f"{ratio:.2f} times as fast" if ratio >= 1 else f"{1 / ratio:.2f} times as slow"
        yield f"At the median, tf2jax is {verdict} as {name}."
    yield from (f"Note: {note}" for note in result.notes)


def _duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"


def _rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
