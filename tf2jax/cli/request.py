"""Turns --input, --fetch and --signature into a call of a model."""

import argparse
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax.api.model import Model
from tf2jax.api.tensor_specs import TensorSpec, list_specs
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.array_files import read_arrays
from tf2jax.formats.choices import list_choices
from tf2jax.formats.files import read_file

_ARRAY_FILES = (".npy", ".npz")


class Request:
    """Either `signature` is set, or `fetches` are tensor names. `inputs` are in the same terms."""

    def __init__(self, model: Model, args: argparse.Namespace) -> None:
        self._model = model
        self.signature = None
        if args.signature is not None:
            self.signature = model.signatures[args.signature]
        elif model.signatures and not args.fetch:
            self.signature = model.signatures.default
        if self.signature is None:
            self.inputs = _read_inputs(args.input, model.inputs, model.input_spec)
            self.fetches = args.fetch or _computable_outputs(model, list(self.inputs))
        else:
            specs = self.signature.inputs
            self.inputs = _read_inputs(args.input, list(specs.values()), specs.get)
            self.fetches = list(self.signature.outputs)

    def run(self) -> dict[str, np.ndarray]:
        if self.signature is not None:
            return self.signature.run_flat(self.inputs)
        return dict(zip(self.fetches, self._model.run(self.fetches, self.inputs), strict=True))


def _computable_outputs(model: Model, feeds: list[str]) -> list[str]:
    """A training graph also ends in a loss, for which the user has given no labels."""
    names = [spec.name for spec in model.outputs]
    if not names:
        raise InvalidArgumentError("the graph has no obvious output; name one with --fetch")
    fed = [name for name in names if not model.missing_inputs([name], feeds)]
    return fed or names


def _read_inputs(
    options: Sequence[str], declared: Sequence[TensorSpec], find: Callable[[str], TensorSpec | None]
) -> dict[str, Any]:
    inputs = {}
    for option in options:
        name, equals, source = option.partition("=")
        if equals and not os.path.exists(option):
            values = iter([(name, _read_value(source, name, find(name)))])
        else:
            values = _read_unnamed(option, declared)
        for name, value in values:
            if name in inputs:
                raise InvalidArgumentError(f"the input {name!r} is given twice")
            inputs[name] = value
    return inputs


def _read_unnamed(source: str, declared: Sequence[TensorSpec]) -> Iterator[tuple[str, Any]]:
    arrays = read_arrays(source) if source.lower().endswith(".npz") else None
    # numpy.savez calls an array that it is given no name for `arr_0`.
    if isinstance(arrays, dict) and list(arrays) != ["arr_0"]:
        yield from arrays.items()
    elif len(declared) == 1:
        yield declared[0].name, _read_value(source, declared[0].name, declared[0])
    else:
        raise InvalidArgumentError(
            f"say which input {source} is for, with --input NAME={source}\n"
            f"The inputs are: {list_specs(declared)}"
        )


def _read_value(source: str, name: str, spec: TensorSpec | None) -> Any:
    if spec is None:
        return None  # The signature will list the names that it does have.
    source = os.path.expanduser(source)  # Shells leave a ~ after NAME= alone.
    if not os.path.exists(source):
        try:
            return json.loads(source.lower() if source in ("True", "False") else source)
        except ValueError:
            pass  # Then it is a wrong path, as reading it will say.
    if spec.dtype is DType.string and not source.lower().endswith(_ARRAY_FILES):
        return np.array(read_file(source), object).reshape([1] * len(spec.shape.dims or ()))
    arrays = read_arrays(source)
    if not isinstance(arrays, dict):
        return arrays
    for key in (name, spec.name, name.removesuffix(":0"), *(arrays if len(arrays) == 1 else ())):
        if key in arrays:
            return arrays[key]
    raise InvalidArgumentError(f"{source} has no array {name!r}; it has {list_choices(arrays)}")
