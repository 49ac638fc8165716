"""Turns a FunctionDef and its caller's attrs into a graph."""

from collections.abc import Mapping

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import Attr, Attrs
from tf2jax.formats.tensors import decode_shape
from tf2jax.graph import op_registry
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.graph import Graph
from tf2jax.graph.names import first_free
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.node_defs import load_nodes, sort_operations
from tf2jax.graph.op_def import OpDef
from tf2jax.graph.operation import Operation, Output
from tf2jax_protos import graph_pb2


def build_body(
    proto: graph_pb2.FunctionDef,
    signature: OpDef,
    bindings: Attrs,
    library: FunctionLibrary,
    sources: Mapping[str, str],
) -> FunctionBody:
    graph = Graph(library)
    loaded = load_nodes(graph, proto.node_def, bindings)
    nodes = {name: operation for name, (operation, _) in loaded.items()}
    arguments = _add_arguments(graph, proto, signature, bindings, nodes)
    scope = _Scope(arguments, nodes)
    for operation, inputs in loaded.values():
        operation.source = sources.get(operation.name)
        scope.link(operation, inputs)
    graph.insert(sort_operations(nodes.values()))

    outputs: list[Output] = []
    for arg in signature.outputs:
        if arg.name not in proto.ret:
            raise InvalidArgumentError(f"it returns nothing for its output {arg.name!r}")
        tensors = scope.tensors(proto.ret[arg.name])
        found, wanted = [tensor.dtype for tensor in tensors], list(arg.dtypes(bindings))
        if found != wanted and None not in found:
            raise InvalidArgumentError(f"output {arg.name!r} must be {wanted}, but is {found}")
        outputs += tensors
    control_names = dict.fromkeys(name for _, name in sorted(proto.control_ret.items()))
    control_outputs = [operation for name in control_names for operation in scope.controls(name)]
    flat_inputs = [tensor for tensors in arguments.values() for tensor in tensors]
    return FunctionBody(graph, flat_inputs, outputs, control_outputs)


def _add_arguments(
    graph: Graph,
    proto: graph_pb2.FunctionDef,
    signature: OpDef,
    bindings: Attrs,
    nodes: Mapping[str, Operation],
) -> dict[str, list[Output]]:
    op_def = op_registry.op_def("Placeholder")
    arguments: dict[str, list[Output]] = {}
    for position, arg in enumerate(signature.inputs):
        if arg.name in arguments:
            raise InvalidArgumentError(f"two of its arguments are named {arg.name!r}")
        arguments[arg.name] = []
        for index, dtype in enumerate(arg.dtypes(bindings)):
            attrs: dict[str, Attr] = {"dtype": dtype}
            if not arg.is_list and position in proto.arg_attr:
                hints = proto.arg_attr[position].attr
                if "_output_shapes" in hints and hints["_output_shapes"].list.shape:
                    attrs["shape"] = decode_shape(hints["_output_shapes"].list.shape[0])
            name = first_free(
                f"{arg.name}_{index}" if arg.is_list else arg.name,
                lambda name: name in nodes or graph.uses_name(name),
            )
            operation = Operation(graph, name, "Placeholder", op_def, NodeAttrs(op_def, attrs))
            graph.insert([operation])
            arguments[arg.name] += operation.outputs
    return arguments


class _Scope:
    """Resolves a function's references: `arg`, `arg:i`, `node:output` and `node:output:i`."""

    def __init__(self, arguments: Mapping[str, list[Output]], nodes: Mapping[str, Operation]):
        self._arguments = arguments
        self._nodes = nodes
        self._guessed: dict[tuple[str, str, str], Output] = {}

    def link(self, operation: Operation, inputs: list[str]) -> None:
        controls: list[Operation] = []
        for reference in inputs:
            try:
                if reference.startswith("^"):
                    controls += self.controls(reference[1:])
                else:
                    operation.inputs += self.tensors(reference)
            except Error as error:
                operation.mark_defective(error)
        operation.control_inputs = list(dict.fromkeys(controls))

    def controls(self, name: str) -> list[Operation]:
        if name in self._nodes:
            return [self._nodes[name]]
        if name in self._arguments:
            return [tensor.operation for tensor in self._arguments[name]]
        raise InvalidArgumentError(f"the function has no node {name!r} to wait for")

    def tensors(self, reference: str) -> list[Output]:
        name, *rest = reference.split(":")
        if rest and not rest[0].isdecimal() and name in self._nodes:
            operation, arg_name = self._nodes[name], rest.pop(0)
            if not operation.outputs_are_known:
                return [self._guess(operation, arg_name, rest[0] if rest else "0")]
            tensors = operation.output_list(arg_name)
        elif name in self._arguments:
            tensors = self._arguments[name]
        else:
            raise InvalidArgumentError(f"the function has no tensor {reference!r}")
        if not rest:
            return tensors
        if len(rest) > 1 or not rest[0].isdecimal() or int(rest[0][:10]) >= len(tensors):
            raise InvalidArgumentError(f"the function has no tensor {reference!r}")
        return [tensors[int(rest[0])]]

    def _guess(self, operation: Operation, arg_name: str, index: str) -> Output:
        """Without an OpDef the true position is unknown, but such a node never runs."""
        key = operation.name, arg_name, index
        if key not in self._guessed:
            self._guessed[key] = operation.output(len(operation.outputs))
        return self._guessed[key]
