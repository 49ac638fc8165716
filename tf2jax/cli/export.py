"""`tf2jax export`: writes a model as a folder that runs with JAX alone."""

import argparse
from typing import TYPE_CHECKING

from tf2jax.cli.options import add_model_options, comma_list, load_model
from tf2jax.cli.terminal import show

if TYPE_CHECKING:
    from tf2jax.cli.options import Commands


def add_parser(commands: "Commands") -> None:
    parser = commands.add_parser(
        "export",
        help="write a model as a jax.export artefact, with its weights and StableHLO",
        description="Write a folder that runs with JAX alone: a serialised jax.export function, "
        "its weights as safetensors, and its StableHLO as text.",
        epilog="example: tf2jax export model.pb --fetch y:0 --shape x:0=batch,224,224,3 -o out",
    )
    add_model_options(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="a new folder or an earlier export"
    )
    parser.add_argument("--signature", metavar="KEY", help="the SavedModel signature to export")
    for option, role, default in (
        ("--feed", "an input", "the signature's inputs, or the placeholders that are needed"),
        ("--fetch", "an output", "the signature's outputs, or the graph's likely outputs"),
    ):
        parser.add_argument(
            option,
            action="extend",
            type=comma_list,
            metavar="TENSOR",
            help=f"a tensor to make {role}; may be repeated (default: {default})",
        )
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="NAME=SIZE,...",
        help="an input's shape, where a word is a symbolic size; may be repeated",
    )
    parser.add_argument(
        "--batch-size", type=int, metavar="N", help="fix the batch size (default: symbolic)"
    )
    parser.add_argument(
        "--platforms",
        type=comma_list,
        default=["cpu", "cuda", "tpu"],
        metavar="NAME,...",
        help="where it can run (default: cpu,cuda,tpu)",
    )
    parser.set_defaults(command=export)


def export(args: argparse.Namespace) -> int:
    manifest = load_model(args).export(
        args.output,
        args.signature,
        inputs=args.feed,
        outputs=args.fetch,
        shapes=dict(args.shape),
        batch_size=args.batch_size,
        platforms=args.platforms,
    )
    show(f"wrote {args.output} for {', '.join(manifest['platforms'])}")
    for role in ("input", "output"):
        for name, tensor in manifest[f"{role}s"].items():
            show(f"{role:6}  {name}  {tensor['dtype']} [{', '.join(map(str, tensor['shape']))}]")
    return 0


def _named_shape(text: str) -> tuple[str, str]:
    name, equals, sizes = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE,... but got {text!r}")
    return name, sizes
