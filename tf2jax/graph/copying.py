"""Copies a graph without encoding it, so that its constants are shared and nothing is lost."""

import copy

from tf2jax.graph.function import FunctionLibrary
from tf2jax.graph.graph import Graph, Operation, Output


def copy_graph(graph: Graph) -> Graph:
    """A graph of the same names that can be edited freely, as can its library."""
    library = FunctionLibrary()
    for function in graph.library:
        library.add(function)
    library.gradients.update(graph.library.gradients)
    library.registered_gradients.update(graph.library.registered_gradients)
    result = Graph(library)
    result.versions.CopyFrom(graph.versions)
    twins: dict[Operation, Operation] = {}
    for operation in graph.operations:
        twin = twins[operation] = copy.copy(operation)  # Attrs are immutable.
        twin.graph, twin.control_outputs = result, []
        twin.outputs = [Output(twin, y.index, y.dtype, y.is_ref) for y in operation.outputs]
    for twin in twins.values():
        twin.inputs = [twins[x.operation].outputs[x.index] for x in twin.inputs]
        twin.control_inputs = [twins[source] for source in twin.control_inputs]
    result.insert(twins.values())
    return result
