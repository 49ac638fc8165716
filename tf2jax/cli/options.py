"""The options that name a model and its inputs, shared by the subcommands."""

import argparse
import contextlib
import math
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import tf2jax
from tf2jax.errors import InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    type Commands = argparse._SubParsersAction[argparse.ArgumentParser]

# Spelled out, since importing them from the kernels would load JAX.
PRECISIONS = ("default", "highest", "bfloat16", "float16")

_MAX_CPU_DEVICES = 1024


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a GraphDef or MetaGraph file, a SavedModel or serving folder, or an archive of one",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="print each step on stderr")
    group = parser.add_argument_group("loading")
    group.add_argument(
        "--tags",
        type=comma_list,
        metavar="TAG,...",
        help="which graph of a SavedModel (default: the only one, or serve)",
    )
    group.add_argument(
        "--checkpoint", metavar="PREFIX", help="the variables' values (default: beside the model)"
    )
    group.add_argument(
        "--device",
        help="such as cpu or gpu:1; gpu:0,gpu:1 splits the batch (default: the best one)",
    )
    group.add_argument(
        "--precision",
        default="default",
        choices=PRECISIONS,
        help="for products and convolutions (default: at least as accurate as TensorFlow)",
    )
    group.add_argument(
        "--library",
        action="append",
        default=[],
        metavar="MODULE",
        help="a Python module or file that registers custom ops; may be repeated",
    )
    group = parser.add_argument_group("what the model may do")
    for verb, default in ("read", "its folder and checkpoint"), ("write", "nowhere"):
        group.add_argument(
            f"--allow-{verb}",
            action="append",
            default=[],
            metavar="PATH",
            help=f"a file or folder that its ops may {verb}; may be repeated (default: {default})",
        )
    group.add_argument(
        "--timeout", type=at_least(0.001), metavar="SECONDS", help="give up after this long"
    )


def add_request_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]VALUE",
        help="an .npy or .npz file, an image, a .json, .csv or raw .bin file, or a JSON value such "
        "as 0.5; for a string input, text or any file, whose bytes are fed; without NAME, a file "
        "of named inputs or the model's only input; may be repeated",
    )
    parser.add_argument(
        "--pixel-range",
        type=_pixel_range,
        metavar="LOW,HIGH",
        help="what black and white become, as in --pixel-range=-1,1 (default: 0,255)",
    )
    add_output_options(parser)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    outputs = parser.add_mutually_exclusive_group()
    outputs.add_argument(
        "--fetch",
        action="extend",
        type=comma_list,
        metavar="TENSOR",
        help="a tensor to compute, such as y:0; may be repeated "
        "(default: the default signature, or else the graph's likely outputs)",
    )
    outputs.add_argument("--signature", metavar="KEY", help="the SavedModel signature to call")


def add_made_up_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inputs that you leave out are made up")
    group.add_argument(
        "--batch", type=at_least(1), default=1, help="for an open first size (default: 1)"
    )
    group.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="NAME=SIZE,...",
        help="the shape of one input; may be repeated (default: a guess that fits the graph)",
    )
    group.add_argument("--seed", type=at_least(0), default=0, help="default: 0")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for other programs")


def at_least[N: (int, float)](least: N) -> Callable[[str], N]:
    def number(text: str) -> N:
        value = type(least)(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"expected a number of at least {least}, not {text!r}")
        return value

    return number


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, shape = text.rpartition("=")
    sizes = comma_list(shape.strip("[]()").replace("x", ","))
    if not name or not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"expected the likes of x=1,224,224,3, not {text!r}")
    return name, list(map(int, sizes))


def _pixel_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected the likes of 0,1, not {text!r}") from None
    return low, high


def check_writable(path: str | None, option: str, kind: str, model: str) -> None:
    """Refuses before the work what would fail, or do harm, after it."""
    if path is None:
        return
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise NotFoundError(f"cannot write {path}: there is no folder {folder}")
    is_model = os.path.realpath(path) == os.path.realpath(model)
    if not path or is_model or os.path.isdir(path) or path.endswith((".npy", ".pb")):
        raise InvalidArgumentError(f"{option} names {kind} to write, not {path!r}")


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _devices(text: str | None) -> str | list[str] | None:
    """XLA has one CPU device unless it is asked for more, which is the process's to decide."""
    if text is None or "," not in text:
        return text
    import jax

    names = comma_list(text)
    indices = [int(found[1]) for name in names if (found := re.search(r"(?i)cpu:(\d+)$", name))]
    if 0 < (last := max(indices, default=0)) < _MAX_CPU_DEVICES:
        with contextlib.suppress(RuntimeError):  # A library has started JAX already.
            jax.config.update("jax_num_cpu_devices", last + 1)
    return names


def load_model(args: argparse.Namespace) -> "tf2jax.Model":
    for library in args.library:
        tf2jax.load_library(library)
    return tf2jax.load(
        args.model,
        args.tags,
        args.checkpoint,
        _devices(args.device),
        args.precision,
        allow_read=args.allow_read,
        allow_write=args.allow_write,
    )
