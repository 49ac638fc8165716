"""`tf2jax check`: are the answers right?"""

import argparse
import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import tf2jax
from tf2jax.cli import options
from tf2jax.cli.terminal import progress, show, show_json, table

if TYPE_CHECKING:
    from tf2jax.api.tools.checking import CheckResult
    from tf2jax.api.tools.differences import Difference
    from tf2jax.cli.options import Commands

DIFFERS = 3
_INPUT = "input::"


def add_parser(commands: "Commands") -> None:
    parser = commands.add_parser(
        "check",
        help="compare a model's outputs with TensorFlow's or other references",
        description="Compare a model's outputs with an installed TensorFlow's, or with another "
        "reference, and find the first node that diverges. The exit status is 0 if they agree, "
        f"{DIFFERS} if they differ, and 1 if they could not be compared.",
        epilog="example: tf2jax check export --precision bfloat16 --against-precision highest",
    )
    options.add_model_options(parser)
    options.add_request_options(parser)
    options.add_made_up_options(parser)
    group = parser.add_argument_group("comparing")
    group.add_argument("--reference", metavar="FILE.npz", help="compare with the outputs in a file")
    group.add_argument("--against-device", metavar="DEVICE", help="compare with a run on this one")
    group.add_argument(
        "--against-precision", choices=options.PRECISIONS, help="compare with a run at this one"
    )
    group.add_argument(
        "--record", metavar="FILE.npz", help="save the inputs and the reference, for --reference"
    )
    tolerance = options.at_least(0.0)
    group.add_argument("--rtol", type=tolerance, help="default: by dtype, 1e-4 for float32")
    group.add_argument("--atol", type=tolerance, help="default: rtol times an output's usual size")
    options.add_json_option(parser)
    parser.set_defaults(command=check)


def check(args: argparse.Namespace) -> int:
    options.check_writable(args.record, "--record", "an .npz file", args.model)
    with progress(args.verbose):
        result, notes = _check(args)
    if args.json:
        divergence = result.first_divergence
        outputs = [{**dataclasses.asdict(y), "passed": y.passed} for y in result.outputs]
        show_json(
            {
                "passed": result.passed,
                "subject": result.subject,
                "against": result.against,
                "outputs": outputs,
                "first_divergence": divergence and dataclasses.asdict(divergence),
                "notes": notes,
            }
        )
    else:
        show(*_lines(result, notes))
    return 0 if result.passed else DIFFERS


def _check(args: argparse.Namespace) -> tuple["CheckResult", list[str]]:
    from tf2jax.cli.request import CompletedInputs, given_inputs, load_entry
    from tf2jax.formats.array_files import read_arrays, write_npz

    entry = load_entry(args)
    model = entry.model
    names = "signature", "against_device", "against_precision", "rtol", "atol"
    choices: dict[str, Any] = {"fetches": args.fetch, **{x: getattr(args, x) for x in names}}
    if args.reference is None:
        completed = CompletedInputs(entry, args)
        with completed as inputs:
            result = tf2jax.check(model, inputs, **choices)
        notes = [*result.notes, *(f"inputs were {note}" for note in completed.notes)]
    else:
        arrays = read_arrays(args.reference)
        arrays = arrays if isinstance(arrays, dict) else {"": arrays}
        recorded = {x.removeprefix(_INPUT): arrays.pop(x) for x in list(arrays) if _INPUT in x}
        inputs = given_inputs(entry, args) or recorded
        result = tf2jax.check(model, inputs, reference=arrays, **choices)
        notes = result.notes
    if args.record is not None:
        fed = {_INPUT + x: entry.input_spec(x).convert(value) for x, value in result.inputs.items()}
        write_npz(args.record, fed | result.reference)
    return result, notes


def _lines(result: "CheckResult", notes: list[str]) -> Iterator[str]:
    yield f"tf2jax on {result.subject}, against {result.against}"
    rows = [("output", "", "max error", "relative", "")]
    for each in result.outputs:
        errors = ["-" if e is None else f"{e:.2g}" for e in (each.max_error, each.relative_error)]
        verdict = "ok" if each.passed else f"DIFFERS: {_problem(each)}"
        rows.append((each.name, f"{each.dtype} {list(each.shape)}", errors[0], errors[1], verdict))
    yield from table(rows, "  ")
    if first := result.first_divergence:
        yield f"First node that diverges: {first.node} ({first.op})"
        yield f"  {_problem(first.difference)}"
        if first.is_random:
            yield "  It draws random numbers, which need not agree."
    yield from (f"Note: {note}" for note in notes)
    yield "PASSED" if result.passed else "FAILED"


def _problem(difference: "Difference") -> str:
    if difference.problem is not None:
        return difference.problem
    share = f"{difference.mismatches:,} of {math.prod(difference.shape):,} values"
    limits = f" beyond rtol {difference.rtol:.2g}, atol {difference.atol:.2g}"
    return f"{share}{limits * bool(difference.rtol or difference.atol)}; {difference.worst}"
