"""The options that name a model and its inputs, shared by the subcommands."""

import argparse
from typing import TYPE_CHECKING

import tf2jax

if TYPE_CHECKING:
    type Commands = argparse._SubParsersAction[argparse.ArgumentParser]

# Spelled out, since importing them from the kernels would load JAX.
PRECISIONS = ("default", "highest", "bfloat16", "float16")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a GraphDef or MetaGraph file, or a SavedModel folder"
    )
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
    group.add_argument("--device", help="such as cpu or gpu:1 (default: the best that JAX sees)")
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


def add_request_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]VALUE",
        help="an .npy or .npz file, a JSON value such as 0.5, or for a string input any file, "
        "whose bytes are fed; without NAME, an .npz of named inputs or the model's only input; "
        "may be repeated",
    )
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


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def load_model(args: argparse.Namespace) -> "tf2jax.Model":
    for library in args.library:
        tf2jax.load_library(library)
    return tf2jax.load(args.model, args.tags, args.checkpoint, args.device, args.precision)
