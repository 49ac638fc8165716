"""Resolves a signature, or lists of tensors, to the named inputs and outputs of a function."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tf2jax.api.runner import Runner
from tf2jax.api.signatures import Signatures
from tf2jax.api.tensor_specs import TensorSpec, list_specs, spec_of
from tf2jax.compiler.schedule import ancestors
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.graph import Operation, Output

type Names = Sequence[str | Output] | None


class Endpoints(NamedTuple):
    feeds: dict[str, Output]
    specs: dict[str, TensorSpec]
    fetches: dict[str, Output]
    targets: list[Operation]


def choose_endpoints(
    runner: Runner, signatures: Signatures, key: str | None, inputs: Names, outputs: Names
) -> Endpoints:
    """A name is one of the signature's, or else a tensor's. Inputs default to those needed."""
    if isinstance(inputs, str | Output) or isinstance(outputs, str | Output):
        raise InvalidArgumentError("inputs and outputs are lists, even when there is just one")
    known = Endpoints({}, {}, {}, [])
    if key is not None or (signatures and outputs is None):
        signature = signatures.default if key is None else signatures[key]
        known = Endpoints(signature.feeds, signature.inputs, signature.fetches, signature.targets)
    elif outputs is None:
        outputs = [spec.name for spec in runner.outputs]
    fetches, targets = known.fetches, known.targets
    if outputs is not None:
        fetches = {n: known.fetches.get(n) or runner.find_fetch(n) for n in _names(outputs)}
        targets = []
    if not fetches and not targets:
        raise InvalidArgumentError("there is nothing to compute; name a tensor with outputs=[...]")
    if inputs is None:
        needed = ancestors(fetches.values(), targets, set(known.feeds.values()))
        used = {*fetches.values(), *(x for operation in needed for x in operation.inputs)}
        feeds = {name: x for name, x in known.feeds.items() if outputs is None or x in used}
        missing = runner.missing_inputs(fetches.values(), set(feeds.values()), targets)
        feeds |= {x.name: x for x in missing if not known.feeds}
    else:
        feeds = {name: known.feeds.get(name) or runner.find_feed(name) for name in _names(inputs)}
    # Of two names for one tensor, the first stands for both.
    first_names = {tensor: name for name, tensor in reversed(feeds.items())}
    feeds = {name: tensor for name, tensor in feeds.items() if first_names[tensor] == name}
    specs = {n: known.specs.get(n) or spec_of(x)._replace(name=n) for n, x in feeds.items()}
    runner.check_loaded(fetches.values(), set(feeds.values()), targets)
    return Endpoints(feeds, specs, fetches, targets)


def check_input_names(given: Iterable[str], specs: dict[str, TensorSpec]) -> None:
    given = list(given)
    problems = [f"there is no input {name!r}" for name in given if name not in specs]
    problems += [f"input {name!r} needs a value" for name in specs if name not in given]
    if problems:
        raise InvalidArgumentError(f"{problems[0]}\nThe inputs are: {list_specs(specs.values())}")


def _names(tensors: Sequence[str | Output]) -> list[str]:
    return [tensor.name if isinstance(tensor, Output) else tensor for tensor in tensors]
