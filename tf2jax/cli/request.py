"""Turns --input and the options for made-up inputs into values by name."""

import argparse
import os
from collections.abc import Iterator, Mapping
from typing import Any

from tf2jax.api.tensor_specs import list_specs
from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.input_files import read_input, read_named_inputs
from tf2jax.api.tools.made_up import make_up_inputs
from tf2jax.cli.options import load_model
from tf2jax.errors import InvalidArgumentError, NotFoundError

_MOST_LISTED = 4


def load_entry(args: argparse.Namespace) -> Entry:
    model = load_model(args)
    try:
        return Entry(model, args.signature, args.fetch)
    except NotFoundError as error:
        raise error.within("--signature") from None


def given_inputs(entry: Entry, args: argparse.Namespace) -> dict[str, Any]:
    inputs = {}
    for option in args.input:
        for name, value in _read(entry, option, args):
            if name in inputs:
                raise InvalidArgumentError(f"the input {name!r} is given twice")
            inputs[name] = value
    return inputs


class CompletedInputs:
    """The given inputs and made-up ones. As a context, it names the latter in an error."""

    def __init__(self, entry: Entry, args: argparse.Namespace) -> None:
        given = given_inputs(entry, args)
        self.values = make_up_inputs(
            entry.model,
            given,
            signature=args.signature,
            fetches=args.fetch,
            shapes=dict(args.shape),
            batch=args.batch,
            seed=args.seed,
        )
        self.made_up = {x: list(value.shape) for x, value in self.values.items() if x not in given}
        self._seed = args.seed

    @property
    def notes(self) -> list[str]:
        shapes = [f"{name} {shape}" for name, shape in self.made_up.items()]
        more = len(shapes) - _MOST_LISTED
        listed = ", ".join(shapes[:_MOST_LISTED]) + f" and {more} more" * (more > 0)
        return [f"made up with seed {self._seed}: {listed}"] if shapes else []

    def __enter__(self) -> Mapping[str, Any]:
        return self.values

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InvalidArgumentError) and self.made_up:
            remedy = "give sizes with --shape NAME=1,2,3 or values with --input"
            raise type(error)(f"{error.message}\nInputs were {self.notes[0]}; {remedy}") from None


def _read(entry: Entry, option: str, args: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    name, equals, source = option.partition("=")
    is_value = option.startswith(("text:", "{", "[", '"')) or os.path.exists(option)
    if not equals or is_value:
        if named := read_named_inputs(entry, option):
            yield from named.items()
            return
        if len(entry.inputs) != 1:
            raise InvalidArgumentError(
                f"say which input {option} is for, with --input NAME={option}\n"
                f"The inputs are: {list_specs(entry.inputs)}"
            )
        name, source = entry.inputs[0].name, option
    spec, tensor = entry.input_spec(name), entry.input_tensor(name)
    yield name, read_input(source, spec, tensor, args.pixel_range)
