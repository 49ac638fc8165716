"""Writes part of a graph as a FunctionDef, naming things as TensorFlow does."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.attrs import encode_attr
from tf2jax.graph.function import Function
from tf2jax.graph.names import check_node_name
from tf2jax.graph.op_def import ArgDef
from tf2jax.graph.operation import Operation, Output
from tf2jax_protos import graph_pb2

if TYPE_CHECKING:
    from tf2jax.graph.graph import Graph


def graph_to_function(
    graph: "Graph",
    name: str,
    inputs: list[Output],
    outputs: list[Output],
    operations: list[Operation] | None,
    output_names: Sequence[str] | None,
    control_outputs: list[Operation],
    control_output_names: Sequence[str] | None,
    description: str,
    append_hash: bool,
) -> Function:
    check_node_name(name, allow_internal=True)
    body = _all_but(graph, inputs) if operations is None else list(dict.fromkeys(operations))
    writer = _Writer()
    proto = writer.proto
    # Outputs are named first, so that the names the caller chose for them are still free.
    writer.declare_outputs(outputs, output_names)
    writer.declare_inputs(inputs)
    writer.write_body(body)
    for arg, tensor in zip(proto.signature.output_arg, outputs, strict=True):
        proto.ret[arg.name] = writer.reference(tensor, "the function returns")
    writer.write_control_outputs(control_outputs, control_output_names)
    proto.signature.description = description
    if append_hash:
        name = f"{name}_{Function(proto).fingerprint()[:16]}"
    proto.signature.name = name
    sources = {writer.node_names[op]: op.source for op in body if op.source}
    return Function(proto, graph.library, sources)


def _all_but(graph: "Graph", inputs: list[Output]) -> list[Operation]:
    excluded = {tensor.operation for tensor in inputs}
    for operation in excluded:
        if len(operation.outputs) != 1:
            raise InvalidArgumentError(
                f"an input comes from {operation.label}, which has several outputs; "
                "list the body in `operations`"
            )
    return [operation for operation in graph.operations if operation not in excluded]


class _Writer:
    def __init__(self) -> None:
        self.proto = graph_pb2.FunctionDef()
        self.node_names: dict[Operation, str] = {}
        self._references: dict[Output, str] = {}
        self._argument_nodes: dict[Operation, str] = {}
        self._next_suffix: dict[str, int] = {}

    def declare_outputs(self, outputs: list[Output], names: Sequence[str] | None) -> None:
        if names is None:
            names = [self._claim(_argument_name(tensor)) for tensor in outputs]
        else:
            _check_names(names, len(outputs), "output")
            self._next_suffix = dict.fromkeys(names, 0)
        self.proto.signature.output_arg.extend(map(_arg_def, names, outputs))

    def declare_inputs(self, inputs: list[Output]) -> None:
        for position, tensor in enumerate(inputs):
            if tensor in self._references:
                raise InvalidArgumentError(f"{tensor.name} is an input twice")
            name = self._references[tensor] = self._claim(_argument_name(tensor))
            self._argument_nodes.setdefault(tensor.operation, name)
            self.proto.signature.input_arg.append(_arg_def(name, tensor))
            if shape := _declared_shape(tensor):
                self.proto.arg_attr[position].attr["_output_shapes"].CopyFrom(encode_attr((shape,)))

    def write_body(self, body: list[Operation]) -> None:
        for operation in body:
            if operation.op_def is None or operation.defect:
                raise operation.defect or InvalidArgumentError(f"{operation.label} is unknown")
            name = self.node_names[operation] = self._claim(operation.name)
            for arg in operation.op_def.outputs:
                for index, tensor in enumerate(operation.output_list(arg.name)):
                    self._references.setdefault(tensor, f"{name}:{arg.name}:{index}")
            if operation.op_def.is_stateful:
                self.proto.signature.is_stateful = True
        for operation in body:
            inputs = [self.reference(x, f"{operation.label} reads") for x in operation.inputs]
            inputs += [self._control(source, operation) for source in operation.control_inputs]
            node = self.proto.node_def.add()
            operation.write_node_def(node, inputs)
            node.name = self.node_names[operation]
            self._declare_placeholders(operation, node)

    def write_control_outputs(self, nodes: list[Operation], names: Sequence[str] | None) -> None:
        names = [operation.name for operation in nodes] if names is None else names
        _check_names(names, len(nodes), "control output")
        for name, operation in zip(names, nodes, strict=True):
            if operation not in self.node_names:
                raise InvalidArgumentError(f"control output {operation.label} is not in the body")
            self.proto.control_ret[name] = self.node_names[operation]
        self.proto.signature.control_output.extend(sorted(names))

    def reference(self, tensor: Output, use: str) -> str:
        if tensor not in self._references:
            raise InvalidArgumentError(
                f"{use} {tensor.name}, which is neither an input nor made in the body"
            )
        return self._references[tensor]

    def _control(self, source: Operation, operation: Operation) -> str:
        name = self.node_names.get(source) or self._argument_nodes.get(source)
        if name is None:
            raise InvalidArgumentError(
                f"{operation.label} waits for {source.name!r}, which is outside the function"
            )
        return f"^{name}"

    def _declare_placeholders(self, operation: Operation, node: graph_pb2.NodeDef) -> None:
        for name, value in sorted(node.attr.items(), key=lambda item: item[0]):
            if not value.placeholder:
                continue
            if operation.op_def is None or name not in operation.op_def.attrs:
                raise InvalidArgumentError(
                    f"attr {name!r} of {operation.label} is a placeholder, but its op does not "
                    "declare it, so its kind is unknown"
                )
            if all(attr.name != value.placeholder for attr in self.proto.signature.attr):
                kind = operation.op_def.attrs[name].kind
                self.proto.signature.attr.add(name=value.placeholder, type=kind)

    def _claim(self, name: str) -> str:
        """`name`, or else `name_0`, `name_1`, ..."""
        candidate = name
        while candidate in self._next_suffix:
            candidate = f"{name}_{self._next_suffix[name]}"
            self._next_suffix[name] += 1
        self._next_suffix[candidate] = 0
        return candidate


def _argument_name(tensor: Output) -> str:
    name = re.sub(r"[^a-z0-9]", "_", tensor.operation.name.lower())
    return name.lstrip("_0123456789") or "unknown"


def _arg_def(name: str, tensor: Output) -> graph_pb2.OpDef.ArgDef:
    if tensor.is_ref or tensor.dtype is None:
        problem = "a variable reference" if tensor.is_ref else "of unknown dtype"
        raise InvalidArgumentError(f"{tensor.name} is {problem}, so it cannot enter or leave")
    return ArgDef(name, tensor.dtype).to_proto()


def _check_names(names: Sequence[str], count: int, what: str) -> None:
    if isinstance(names, str) or len(names) != count:
        raise InvalidArgumentError(f"there are {count} {what}s, but the names are {names!r}")
    if len(set(names)) != count or not all(isinstance(name, str) and name for name in names):
        raise InvalidArgumentError(f"each {what} needs a name of its own, unlike {list(names)}")


def _declared_shape(tensor: Output) -> Shape | None:
    if tensor.operation.op_type != "Placeholder" or tensor.dtype is DType.resource:
        return None
    shape: Shape = tensor.operation.attrs["shape"]
    return shape
