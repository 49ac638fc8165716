"""Describes a node step by step, as `TF_NewOperation` does."""

from collections.abc import Iterable
from typing import Any, Self

from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError
from tf2jax.formats.attr_values import AttrPlaceholder
from tf2jax.formats.attrs import decode_attr
from tf2jax.graph.attr_kinds import coerce
from tf2jax.graph.graph import Graph, OutputLike
from tf2jax.graph.importer import COLOCATION_PREFIX
from tf2jax.graph.messages import parse
from tf2jax.graph.op_def import OpDef
from tf2jax.graph.operation import Operation
from tf2jax_protos import graph_pb2


class OperationBuilder:
    """Each method returns the builder. The graph is untouched until `finish`."""

    def __init__(self, graph: Graph, op_type: str, name: str | None) -> None:
        self._graph = graph
        self._op_type = op_type
        self._name = name
        self._inputs: list[OutputLike] = []
        self._list_sizes: list[int | None] = []  # None for a single tensor
        self._control_inputs: list[Operation | str] = []
        self._attrs: dict[str, Any] = {}
        self._device = ""
        self._finished = False

    def add_input(self, tensor: OutputLike) -> Self:
        self._inputs.append(tensor)
        self._list_sizes.append(None)
        return self

    def add_input_list(self, tensors: Iterable[OutputLike]) -> Self:
        tensors = list(tensors)
        self._inputs += tensors
        self._list_sizes.append(len(tensors))
        return self

    def add_control_input(self, operation: Operation | str) -> Self:
        self._control_inputs.append(operation)
        return self

    def set_device(self, device: str) -> Self:
        self._device = device
        return self

    def colocate_with(self, operation: Operation | str) -> Self:
        group = COLOCATION_PREFIX + self._graph.as_operation(operation).name
        groups = coerce(self._attrs.get("_class", ()), "list(string)")
        return self.set_attr("_class", sorted({*groups, group}))

    def set_attr(self, name: str, value: Any) -> Self:
        """The OpDef gives the attr's kind; that of an undeclared one follows from `value`."""
        self._attrs[name] = value
        return self

    def set_attr_placeholder(self, name: str, placeholder: str) -> Self:
        """Leaves the attr to the caller of the function that this node will be part of."""
        return self.set_attr(name, AttrPlaceholder(placeholder))

    def set_attr_value_proto(self, name: str, attr_value: Any) -> Self:
        return self.set_attr(name, decode_attr(parse(graph_pb2.AttrValue, attr_value, copy=True)))

    def finish(self) -> Operation:
        """Checks the node, infers its attrs and shapes, and adds it to the graph."""
        if self._finished:
            raise FailedPreconditionError("this builder has already added its node")
        if op_def := self._graph.library.find_op_def(self._op_type):
            try:
                self._check_grouping(op_def)
            except Error as error:
                raise error.within(f"cannot add node {self._name!r} ({self._op_type})") from None
        operation = self._graph.add_operation(
            self._op_type,
            self._name,
            self._inputs,
            self._attrs,
            control_inputs=self._control_inputs,
            device=self._device,
            input_sizes=[1 if size is None else size for size in self._list_sizes],
        )
        self._finished = True
        return operation

    def _check_grouping(self, op_def: OpDef) -> None:
        for arg, size in zip(op_def.inputs, self._list_sizes, strict=False):
            if arg.is_list != (size is not None):
                what, method = ("a list", "add_input_list") if arg.is_list else ("one", "add_input")
                raise InvalidArgumentError(f"input {arg.name!r} takes {what}; use {method}")
        if len(op_def.inputs) != len(self._list_sizes):
            names = ", ".join(arg.name for arg in op_def.inputs)
            raise InvalidArgumentError(
                f"it takes {len(op_def.inputs)} inputs ({names}), but got {len(self._list_sizes)}"
            )
