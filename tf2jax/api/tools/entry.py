"""One way into a model: a signature, or tensors of its graph."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax.api.model import Model
from tf2jax.api.signatures import Signature
from tf2jax.api.tensor_specs import TensorSpec
from tf2jax.compiler.schedule import ancestors
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.graph import Operation, Output
from tf2jax.graph.node_defs import in_dependency_order


class Entry:
    """With neither argument: the default signature, or else the graph's likely outputs.

    Inputs and outputs go by the signature's names if there is one, and otherwise by tensor names.
    """

    def __init__(
        self, model: Model, signature: str | None = None, fetches: Sequence[str] | None = None
    ) -> None:
        if isinstance(fetches, str) or (fetches and signature is not None):
            raise InvalidArgumentError("give either a signature or a list of tensors to fetch")
        self.model = model
        self._fetches = list(fetches or ())
        self.signature: Signature | None = None
        if signature is not None:
            self.signature = model.signatures[signature]
        elif model.signatures and not fetches:
            self.signature = model.signatures.default

    @property
    def inputs(self) -> list[TensorSpec]:
        if self.signature is not None:
            return list(self.signature.inputs.values())
        return self.model.missing_inputs(self._fetches, []) if self._fetches else self.model.inputs

    @property
    def targets(self) -> list[Operation]:
        return [] if self.signature is None else self.signature.targets

    def input_spec(self, name: str) -> TensorSpec:
        if self.signature is None:
            return self.model.input_spec(name)
        self.signature.check_input(name)
        return self.signature.inputs[name]

    def input_tensor(self, name: str) -> Output:
        spec = self.input_spec(name)
        if self.signature is None:
            return self.model.graph.as_output(spec.name)
        return self.signature.feeds[name]

    def outputs(self, given: Collection[str] = ()) -> dict[str, Output]:
        """What a run with the `given` inputs returns."""
        if self.signature is not None:
            return self.signature.fetches
        names = self._fetches or self._likely_outputs(given)
        self.model.missing_inputs(names, [])  # It lists the choices if a name is wrong.
        return {name: self.model.graph.as_output(name) for name in names}

    def missing(self, given: Collection[str]) -> list[TensorSpec]:
        if self.signature is None:
            return self.model.missing_inputs(list(self.outputs(given)), list(given))
        fed = set(map(self.input_tensor, given))
        names = {tensor: name for name, tensor in reversed(self.signature.feeds.items())}
        return [
            spec
            for name, spec in self.signature.inputs.items()
            if (tensor := self.signature.feeds[name]) not in fed
            and names[tensor] == name
            and tensor.operation.op_type != "PlaceholderWithDefault"
        ]

    def feeds(self, inputs: Mapping[str, Any]) -> dict[Output, np.ndarray]:
        feeds = {}
        for name, value in inputs.items():
            spec = self.input_spec(name)
            try:
                feeds[self.input_tensor(name)] = spec.convert(value)
            except InvalidArgumentError as error:
                raise error.within(f"input {spec}") from None
        return feeds

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if self.signature is not None:
            return self.signature.run_flat(inputs)
        names = list(self.outputs(inputs))
        return dict(zip(names, self.model.run(names, inputs), strict=True))

    def _likely_outputs(self, given: Collection[str]) -> list[str]:
        """A training graph also ends in a loss, for which the user has given no labels."""
        model = self.model
        names = [spec.name for spec in model.outputs]
        if not names:
            raise InvalidArgumentError("the graph has no obvious output; name one with --fetch")
        fed = {model.graph.as_output(model.input_spec(name).name) for name in given}
        known = [name for name in names if _is_known(model.graph.as_output(name), fed)] or names
        return [name for name in known if not model.missing_inputs([name], list(given))] or known


def _is_known(tensor: Output, fed: Collection[Output]) -> bool:
    return all(operation.op_def is not None for operation in ancestors([tensor], [], fed))


def in_order(tensors: Collection[Output], fed: Collection[Output]) -> list[Operation]:
    """The operations behind the tensors, each after those that it reads from."""

    def sources(operation: Operation) -> list[Operation]:
        return [tensor.operation for tensor in operation.inputs if tensor not in fed]

    done: dict[Operation, None] = {}
    for tensor in tensors:
        if tensor not in fed:
            for operation in in_dependency_order(tensor.operation, sources, done):
                done[operation] = None
    return list(done)
