"""`tf2jax inspect`: what a model takes and gives, and how it would run."""

import argparse
import dataclasses
import os
import textwrap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import tf2jax
from tf2jax.cli import options
from tf2jax.cli.terminal import byte_size, counted, progress, show, show_json, table
from tf2jax.errors import DataLossError, InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    from tf2jax.api.tools.inspection import EntryReport, Report
    from tf2jax.cli.options import Commands

_MOST_OPS, _MOST_TENSORS, _LARGEST_PARAMETERS = 12, 24, 5


def add_parser(commands: "Commands") -> None:
    parser = commands.add_parser(
        "inspect",
        help="show a model's inputs, outputs and ops, or a checkpoint's variables",
        description="Show what a model takes and gives, and which of its ops compile, run on the "
        "host or are unsupported. Nothing is compiled. MODEL may also be a checkpoint.",
        epilog="example: tf2jax inspect export --html graph.html",
    )
    options.add_model_options(parser)
    options.add_output_options(parser)
    parser.add_argument(
        "--feed",
        action="extend",
        default=[],
        type=options.comma_list,
        metavar="TENSOR",
        help="a tensor that you will feed, so that what lies before it does not count",
    )
    parser.add_argument(
        "--find", metavar="TEXT", help="only list the tensors whose name or op contains this"
    )
    parser.add_argument("--all", action="store_true", help="list every op and parameter")
    parser.add_argument("--html", metavar="FILE", help="also write a page that draws the graph")
    options.add_json_option(parser)
    parser.set_defaults(command=inspect)


def inspect(args: argparse.Namespace) -> int:
    if args.find is not None:
        return _find(args)
    options.check_writable(args.html, "--html", "an .html file", args.model)
    with progress(args.verbose):
        report = _report(args)
    if args.json:
        count = sum(tensor.size for tensor in report.parameters)
        show_json({**dataclasses.asdict(report), "parameter_count": count})
    else:
        show(*_lines(report, args.all, bool(args.fetch)))
    return 0


def _find(args: argparse.Namespace) -> int:
    if args.html:
        raise InvalidArgumentError("--find writes no page; the page has a search of its own")
    with progress(args.verbose):
        from tf2jax.api.tools.inspection import find_tensors

        found = find_tensors(options.load_model(args), args.find)
    if not found:
        raise NotFoundError(f"no tensor has {args.find!r} in its name or op")
    if args.json:
        show_json([{"op": op, **dataclasses.asdict(tensor)} for op, tensor in found])
    else:
        show(*table((tensor.name, op, tensor.form) for op, tensor in found))
    return 0


def _report(args: argparse.Namespace) -> "Report":
    from tf2jax.formats.files import atomic_write

    if checkpoint := _bare_checkpoint(args.model):
        if args.html:
            raise InvalidArgumentError(f"{args.model} is a checkpoint, with no graph to draw")
        return checkpoint
    model = options.load_model(args)
    choice = {"signature": args.signature, "fetches": args.fetch, "feeds": args.feed}
    if args.feed and model.signatures and not args.fetch:
        raise InvalidArgumentError("a signature has its own inputs; give --fetch with --feed")
    report = tf2jax.inspect(model, **choice)
    if args.html:
        page = tf2jax.graph_page(model, **choice)
        with atomic_write(args.html) as file:
            file.write(page.encode())
    return report


def _bare_checkpoint(path: str) -> "Report | None":
    """The report on a path that means a checkpoint, and not the graph that may lie beside it."""
    from tf2jax.formats.checkpoints import checkpoint_prefix, find_checkpoint
    from tf2jax.formats.meta_graphs import find_model_file

    if path.endswith(".meta") or find_checkpoint(path) is None:
        return None
    if checkpoint_prefix(path) == path and not os.path.isfile(path):
        try:
            find_model_file(path)
        except NotFoundError:
            pass
        else:
            return None
    try:
        return tf2jax.inspect_checkpoint(path)
    except DataLossError:
        if checkpoint_prefix(path) != path or not os.path.isfile(path):
            raise
        return None  # Any file might be a V1 checkpoint.


def _lines(report: "Report", is_whole: bool, is_chosen: bool) -> Iterator[str]:
    version = report.tensorflow_version
    yield f"{report.kind} {report.path}" + f", from TensorFlow {version}" * bool(version)
    tensors = report.parameters
    total = f"{sum(x.size for x in tensors):,} in {counted(len(tensors), 'tensor')}"
    size = byte_size(sum(x.bytes for x in tensors))
    facts = [("parameters", f"{total}, {size}" if tensors else "none")]
    if report.kind != "checkpoint":
        ops = f"{sum(report.ops.values()):,} of {counted(len(report.ops), 'op type')}"
        functions = f", with {counted(report.functions, 'function')}" * bool(report.functions)
        others = [",".join(tags) or "''" for tags in report.tag_sets if tags != report.tags]
        tags = ",".join(report.tags) + f" (--tags can also be {' or '.join(others)})" * bool(others)
        facts += [("nodes", ops + functions), ("checkpoint", report.checkpoint or "")]
        facts.append(("tags", tags.strip()))
    yield from table([fact for fact in facts if fact[1]], "  ")
    for entry in report.entries:
        yield ""
        yield from _entry_lines(entry, is_whole, is_chosen)
    if report.ops:
        yield from ("", "Ops in the file", *_op_lines(report.ops, is_whole, "  "))
    is_whole = is_whole or report.kind == "checkpoint" or len(tensors) <= _LARGEST_PARAMETERS
    if not is_whole:
        tensors = sorted(tensors, key=lambda tensor: -tensor.size)[:_LARGEST_PARAMETERS]
    if tensors:
        yield from ("", "Parameters" if is_whole else "Largest parameters (--all lists every one)")
        yield from table([(tensor.name, tensor.form) for tensor in tensors], "  ")


def _entry_lines(entry: "EntryReport", is_whole: bool, is_chosen: bool) -> Iterator[str]:
    guess = "Likely inputs and outputs (--find looks for other tensors)"
    yield f"Signature {entry.signature}" if entry.signature else "Graph" if is_chosen else guess
    if entry.error is not None:
        yield from (f"  {line}" for line in f"cannot run: {entry.error}".split("\n"))
        return
    rows = []
    for role, tensors in ("input", entry.inputs), ("output", entry.outputs):
        shown = tensors if is_whole or role == "input" else tensors[:_MOST_TENSORS]
        rows += [(role, tensor.name, tensor.form) for tensor in shown]
        if len(shown) < len(tensors):
            rows.append((role, f"and {len(tensors) - len(shown)} more", "(--all lists them)"))
    yield from table(rows, "  ")
    if entry.parameter_count:
        yield f"  uses {counted(entry.parameter_count, 'parameter')}"
    compiled, host = sum(entry.compiled.values()), sum(entry.host.values())
    if compiled:
        yield f"  compiles {counted(compiled, 'node')} into {counted(entry.regions, 'XLA region')}"
        yield from _op_lines(entry.compiled, is_whole, "    ")
    if host:
        yield f"  runs {counted(host, 'node')} on the host"
        yield from _op_lines(entry.host, is_whole, "    ")
    for group in entry.unsupported:
        more = f" and {len(group.nodes) - 1} more" * (len(group.nodes) > 1)
        yield f"  UNSUPPORTED {group.op} at {group.nodes[0]}{more}: {group.reason}"
    if entry.unsupported:
        yield "  To run without these, feed their outputs or fetch other tensors (--feed, --fetch)."
    else:
        yield "  every op is supported"


def _op_lines(ops: Mapping[str, int], is_whole: bool, indent: str) -> list[str]:
    # The tilde keeps a count on the line of its op.
    items = [f"{op}~{count}" for op, count in ops.items()]
    if not is_whole and len(items) > _MOST_OPS + 1:
        items[_MOST_OPS:] = [f"and~{len(items) - _MOST_OPS}~more"]
    lines = textwrap.wrap(", ".join(items), 100, initial_indent=indent, subsequent_indent=indent)
    return [line.replace("~", " ") for line in lines]
