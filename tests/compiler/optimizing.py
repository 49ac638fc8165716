"""Shows what the rewrites make of a graph, and what it gives without them."""

from unittest import mock

from tf2jax import Session
from tf2jax.compiler import pipeline
from tf2jax.compiler.program import walk
from tf2jax.ops.resources import ResourceStore


def ops_left(graph, fetches, resources=None):
    inputs = [op.outputs[0] for op in graph.operations if op.op_type == "Placeholder"]
    resources = ResourceStore() if resources is None else resources
    block = pipeline.lower_graph(
        graph.library, {x: x.dtype for x in inputs}, fetches, [], resources
    )
    return [node.op for node in walk(pipeline.optimize(block, resources).main.nodes)]


def without_rewrites(graph, fetches, feeds):
    with mock.patch.object(pipeline, "REWRITES", {}):
        return Session(graph, precision="highest").run(fetches, feeds)
