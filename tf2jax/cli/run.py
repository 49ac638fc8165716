"""`tf2jax run`: runs a model once, prints a summary of its outputs and saves them."""

import argparse
import os
import reprlib
import textwrap
from typing import TYPE_CHECKING

from tf2jax.cli.options import add_model_options, add_request_options, load_model
from tf2jax.errors import InvalidArgumentError, NotFoundError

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
    from tf2jax.cli.request import Request
    from tf2jax.formats.array_files import write_npz

    if args.output is not None:
        _check_output(args.output, args.model)
    outputs = Request(load_model(args), args).run()
    if args.output is not None:
        write_npz(args.output, outputs)
    for name, value in outputs.items():
        print(summarize(name, value))
    return 0


def _check_output(path: str, model: str) -> None:
    """Refuses before the run what would fail, or do harm, after it."""
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise NotFoundError(f"cannot write {path}: there is no folder {folder}")
    is_model = os.path.realpath(path) == os.path.realpath(model)
    if not path or is_model or os.path.isdir(path) or path.endswith(".npy"):
        raise InvalidArgumentError(f"--output names an .npz file to write, not {path!r}")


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
            return f"{heading}  min {wide.min():.6g}  mean {wide.mean():.6g}  max {wide.max():.6g}"
    text = np.array2string(
        value,
        precision=4,
        threshold=_MOST_VALUES_SHOWN,
        formatter={"object": reprlib.Repr(maxother=60).repr},
    )
    return f"{heading}\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{heading}  {text}"
