"""Takes work out of loops."""

import numpy as np

from tf2jax.compiler.program import Node, Value
from tf2jax.compiler.simplify import Simplifier
from tf2jax.dtypes import DType
from tf2jax_kernels.unmeasured import is_on

# With more rows a step's own product is efficient, and reading a hoisted one costs twice as much.
_MOST_ROWS = 2


def hoist_input_product(graph: Simplifier, node: Node) -> list[Value] | None:
    """A recurrent cell's product with its input becomes one product for all the steps."""
    step, weights = node.inputs
    read = step.node
    if read is None or read.op != "TensorListGetItem":
        return None
    if node.attrs["transpose_a"] or node.attrs["transpose_b"]:
        return None
    steps, index, _ = read.inputs
    if steps.node is None or steps.node.op != "TensorListFromTensor":
        return None
    if weights.fixed is None and not (weights.node and graph.precedes_block(weights)):
        return None
    # An index that is a block's parameter changes with every iteration.
    if index.node or index.is_constant or not graph.precedes_block(steps):
        return None
    sequence, any_shape = steps.node.inputs[0], _integer(-1)
    with graph.before_block():
        products = graph.add(node, "BatchMatMulV2", sequence, weights)
        items = graph.add(node, "TensorListFromTensor", products, any_shape)
        shape = graph.add(node, "Shape", sequence)
        rows = graph.add(node, "GatherV2", shape, _integer(1), _integer(0))
        most = 2**31 - 1 if is_on("loops") else _MOST_ROWS  # On a GPU each launch counts.
        is_small = graph.add(node, "LessEqual", rows, _integer(most))
    # Tracing settles the choice, and XLA drops the form that was not chosen.
    chosen = graph.add_choice(
        node,
        is_small,
        lambda: graph.add(read, read.op, items, index, any_shape, element_dtype=step.dtype),
        lambda: graph.add(node, "BatchMatMulV2", step, weights),
    )
    return [chosen]


def _integer(value: int) -> Value:
    return Value(DType.int32, constant=np.asarray(value, np.int32))
