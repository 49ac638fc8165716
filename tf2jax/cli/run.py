"""`tf2jax run`: runs a model once, prints a summary of its outputs and saves them."""

import argparse
import reprlib
import textwrap
from typing import TYPE_CHECKING

from tf2jax.cli.options import add_model_options, add_request_options, check_writable
from tf2jax.cli.terminal import printable, progress, show

if TYPE_CHECKING:
    import numpy as np

    from tf2jax.cli.options import Commands

_MOST_VALUES_SHOWN = 24


def add_parser(commands: "Commands") -> None:
    parser = commands.add_parser(
        "run",
        help="run a model on inputs from files",
        description="Run a model once and print a summary of its outputs.",
        epilog="example: tf2jax run model.pb --input x=x.npy --fetch y:0 --output out.npz",
    )
    add_model_options(parser)
    add_request_options(parser)
    parser.add_argument("-o", "--output", metavar="FILE.npz", help="save the outputs here")
    parser.set_defaults(command=run)


def run(args: argparse.Namespace) -> int:
    check_writable(args.output, "--output", "an .npz file", args.model)
    with progress(args.verbose):
        outputs = _run(args)
    for name, value in outputs.items():
        show(*summarize(printable(name), value).split("\n"))
    return 0


def _run(args: argparse.Namespace) -> dict[str, "np.ndarray"]:
    from tf2jax.cli.request import given_inputs, load_entry
    from tf2jax.formats.array_files import write_npz

    entry = load_entry(args)
    outputs = entry.run(given_inputs(entry, args))
    if args.output is not None:
        write_npz(args.output, outputs)
    return outputs


def summarize(name: str, value: "np.ndarray") -> str:
    import numpy as np

    from tf2jax.dtypes import as_dtype

    if not isinstance(value, np.ndarray):
        return f"{name}  {value!r}"
    dtype = as_dtype(value.dtype)
    heading = f"{name}  {dtype} {list(value.shape)}"
    if value.size > _MOST_VALUES_SHOWN and dtype.is_numeric and not dtype.is_complex:
        with np.errstate(all="ignore"):
            wide = value.astype(np.float64)
            spread = f"min {wide.min():.6g}  mean {wide.mean():.6g}  max {wide.max():.6g}"
        is_one_row = value.size == value.shape[-1]  # such as a classifier's scores
        return f"{heading}  {spread}{f' at {wide.argmax()}' if is_one_row else ''}"
    text = np.array2string(
        value,
        precision=4,
        threshold=_MOST_VALUES_SHOWN,
        formatter={"object": reprlib.Repr(maxother=60).repr},
    )
    return f"{heading}\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{heading}  {text}"
