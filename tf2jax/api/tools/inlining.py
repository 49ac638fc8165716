"""Writes out part of a graph so that another engine can run it, or look inside its calls."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tf2jax.compiler.calls import called_body
from tf2jax.compiler.schedule import ancestors
from tf2jax.dtypes import DType
from tf2jax.formats.tensors import encode_dtype
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax_protos.graph_pb2 import GraphDef

_STALE_NOTES = ("_class", "_output_shapes")


def pruned_graph_def(
    graph: Graph,
    fetches: Iterable[Output],
    targets: Iterable[Operation],
    feeds: Mapping[Output, DType],
    inline: bool = False,
) -> GraphDef:
    """Only what the run needs. With `inline`, node N of a call C becomes the node C/N."""
    needed = ancestors(fetches, targets, feeds)
    cut = [x for x in feeds if x.operation not in needed and not x.operation.inputs]
    cut = [x for x in cut if x.operation.op_type.startswith("Placeholder")]
    whole = {x.operation for x in feeds if x.index} | {x.operation for x in cut}
    needed |= ancestors([], whole, ())
    writer = _Writer(GraphDef(versions=graph.versions), inline)
    for tensor, dtype in feeds.items():
        if tensor.operation not in needed:
            node = writer.graph_def.node.add(name=tensor.operation.name, op="Placeholder")
            node.attr["dtype"].type = encode_dtype(dtype)
    writer.write([operation for operation in graph.operations if operation in needed], "", [])
    graph.library.write_proto(writer.graph_def.library)
    return writer.graph_def


def fitting_body(operation: Operation) -> FunctionBody | None:
    """The function that the node calls, if it takes the node's inputs."""
    body = called_body(operation)
    return body if body and len(body.inputs) == len(operation.inputs) else None


class _Writer:
    def __init__(self, graph_def: GraphDef, inline: bool) -> None:
        self.graph_def, self._inline = graph_def, inline
        self._open: list[Graph] = []  # A function that calls itself stays a call.

    def write(self, operations: Iterable[Operation], prefix: str, after: Sequence[str]) -> None:
        for operation in operations:
            inputs = [prefix + tensor.name for tensor in operation.inputs]
            controls = [f"^{prefix}{control.name}" for control in operation.control_inputs]
            controls += after if not inputs else ()
            body = fitting_body(operation) if self._inline else None
            if body is not None and body.graph not in self._open:
                self._open.append(body.graph)
                self._write_call(prefix + operation.name, body, inputs, controls)
                self._open.pop()
                continue
            node = self.graph_def.node.add()
            operation.write_node_def(node, inputs + controls)
            node.name, node.device = prefix + operation.name, ""
            for note in _STALE_NOTES:
                if note in node.attr:
                    del node.attr[note]

    def _write_call(
        self, name: str, body: FunctionBody, inputs: list[str], controls: list[str]
    ) -> None:
        prefix = f"{name}/"
        for parameter, argument in zip(body.inputs, inputs, strict=True):
            self._pass_on(prefix + parameter.operation.name, [argument], [parameter], controls)
        effects = [*body.control_outputs, *filter(_is_stateful, body.graph.operations)]
        parameters = {parameter.operation for parameter in body.inputs}
        needed = ancestors(body.outputs, effects, body.inputs).keys() - parameters
        self.write([op for op in body.graph.operations if op in needed], prefix, controls)
        waits = [f"^{prefix}{operation.name}" for operation in dict.fromkeys(effects)]
        self._pass_on(name, [prefix + y.name for y in body.outputs], body.outputs, waits)

    def _pass_on(
        self, name: str, inputs: list[str], like: Collection[Output], controls: list[str]
    ) -> None:
        op = "IdentityN" if inputs else "NoOp"
        node = self.graph_def.node.add(name=name, op=op, input=inputs + controls)
        for tensor in like:
            node.attr["T"].list.type.append(encode_dtype(tensor.dtype or DType.variant))


def _is_stateful(operation: Operation) -> bool:
    return operation.op_def is not None and operation.op_def.is_stateful
