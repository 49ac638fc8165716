"""Copies some of a graph's operations into a graph of their own."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from tf2jax.dtypes import DType
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.graph.names import first_free
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.op_registry import op_def
from tf2jax.runtime.multi_device.operations import Sources


class Extraction:
    """Names are kept. A tensor from outside becomes a Placeholder, and is listed in `imports`."""

    def __init__(
        self,
        library: FunctionLibrary,
        operations: Sequence[Operation],
        sources: Sources,
        dtypes: Mapping[Output, DType],
    ) -> None:
        self._graph, self._sources, self._dtypes = Graph(library), sources, dtypes
        self._own = set(operations)
        self._twins: dict[Operation, Operation] = {}
        self._added: list[Operation] = []
        self._pending: list[Operation] = []
        self.imports: dict[Output, Output] = {}

    def finish(
        self,
        outputs: Sequence[Output],
        targets: Sequence[Operation],
        order: Sequence[tuple[Operation, Operation]],
    ) -> FunctionBody:
        """What the outputs and targets need, with a control edge for each pair of `order`."""
        results = [self._tensor(tensor) for tensor in outputs]
        controls = list(map(self._twin, targets))
        while self._pending:
            twin = self._twins[self._pending.pop()]
            twin.inputs = list(map(self._tensor, twin.inputs))
            twin.control_inputs = [self._twin(op) for op in twin.control_inputs if op in self._own]
        for first, second in order:
            if self._twins[first] not in self._twins[second].control_inputs:
                self._twins[second].control_inputs.append(self._twins[first])
        # As TensorFlow's _Send does, a consumer lets a pass replace what the part hands on.
        results = [self._add("Identity", y.operation.name, [y], T=_dtype(y)) for y in results]
        self._graph.insert(self._twins.values())
        for operation in self._added:
            operation.name = first_free(operation.name, self._graph.uses_name)
            self._graph.insert([operation])
        return FunctionBody(self._graph, list(self.imports.values()), results, controls)

    def _tensor(self, tensor: Output) -> Output:
        given = self._sources.given
        if tensor.operation not in self._own or tensor in given:
            tensor = self._sources.origin(tensor)
        is_own = tensor not in given and tensor.operation in self._own
        if is_own or self._sources.is_repeated(tensor):
            return self._twin(tensor.operation).outputs[tensor.index]
        if tensor not in self.imports:
            dtype = self._dtypes.get(tensor) or _dtype(tensor)
            self.imports[tensor] = self._add("Placeholder", tensor.operation.name, [], dtype=dtype)
        return self.imports[tensor]

    def _twin(self, operation: Operation) -> Operation:
        if operation not in self._twins:
            twin = self._twins[operation] = copy.copy(operation)  # Attrs are immutable.
            twin.graph, twin.control_outputs = self._graph, []
            twin.outputs = [Output(twin, y.index, y.dtype, y.is_ref) for y in operation.outputs]
            self._pending.append(operation)
        return self._twins[operation]

    def _add(self, op: str, name: str, inputs: list[Output], **attrs: Any) -> Output:
        definition = op_def(op)
        operation = Operation(self._graph, name, op, definition, NodeAttrs(definition, attrs))
        operation.inputs = inputs
        self._added.append(operation)
        return operation.outputs[0]


def _dtype(tensor: Output) -> DType:
    return tensor.dtype or DType.variant  # An unknown op is refused before that matters.
