"""Turns NodeDefs into operations: what GraphDefs and FunctionDefs have in common."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from typing import TYPE_CHECKING

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import Attrs
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.operation import Operation
from tf2jax.limits import MAX_OUTPUTS, MAX_SCOPE_DEPTH, check_deadline, check_limit
from tf2jax_protos import graph_pb2

if TYPE_CHECKING:
    from tf2jax.graph.graph import Graph


def load_nodes(
    graph: "Graph", nodes: Iterable[graph_pb2.NodeDef], bindings: Attrs | None = None
) -> dict[str, tuple[Operation, list[str]]]:
    """Each node by name, with its input strings. They are not yet linked or in `graph`."""
    loaded: dict[str, tuple[Operation, list[str]]] = {}
    output_count = 0
    for node in nodes:
        name, op_type = node.name, node.op
        check_deadline()
        check_limit(name.count("/"), MAX_SCOPE_DEPTH, "the depth of the scopes in a node's name")
        if name in loaded:
            loaded[name][0].mark_defective(InvalidArgumentError("two nodes have this name"))
            continue
        op_def = fault = None
        try:
            op_def = graph.library.find_op_def(op_type)
        except Error as error:
            fault = error
        attrs = NodeAttrs(op_def, {}, node.attr, bindings)
        operation = Operation(graph, name, op_type, op_def, attrs, node.device)
        operation.original = node
        output_count += len(operation.outputs)
        check_limit(output_count, MAX_OUTPUTS, "the number of tensors")
        if fault:
            operation.mark_defective(fault)
        loaded[name] = operation, node.input[:]
    return loaded


def is_back_edge(source: Operation, consumer: Operation) -> bool:
    """Whether this edge closes a TF1 loop, the one kind of cycle that a graph may have."""
    return source.op_type in ("NextIteration", "RefNextIteration") and consumer.op_type in (
        "Merge",
        "RefMerge",
    )


def predecessors(operation: Operation) -> Iterator[Operation]:
    """The nodes that must run before this one."""
    for tensor in operation.inputs:
        if not is_back_edge(tensor.operation, operation):
            yield tensor.operation
    yield from operation.control_inputs


def in_dependency_order(
    root: Operation,
    needs: Callable[[Operation], Iterable[Operation]],
    done: Container[Operation],
    on_cycle: Callable[[Operation, Operation], None] | None = None,
) -> Iterator[Operation]:
    """Yields what `root` needs, at any depth, and then `root`, without recursion.

    The caller adds each node that it is given to `done`; nodes in there are skipped.
    """
    if root in done:
        return
    path = [(root, iter(needs(root)))]
    on_path = {root}
    while path:
        operation, remaining = path[-1]
        for source in remaining:
            if source in on_path:
                if on_cycle:
                    on_cycle(operation, source)
            elif source not in done:
                on_path.add(source)
                path.append((source, iter(needs(source))))
                break
        else:
            path.pop()
            on_path.remove(operation)
            yield operation


def sort_operations(operations: Collection[Operation]) -> list[Operation]:
    """Puts producers before consumers, and marks a node on each cycle as defective."""
    members = set(operations)
    order: dict[Operation, None] = {}
    for root in operations:
        for operation in in_dependency_order(
            root, lambda op: filter(members.__contains__, predecessors(op)), order, _mark_cycle
        ):
            order[operation] = None
    return list(order)


def _mark_cycle(operation: Operation, source: Operation) -> None:
    operation.mark_defective(InvalidArgumentError(f"it is on a cycle through {source.name!r}"))
