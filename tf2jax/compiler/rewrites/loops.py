"""Takes work out of loops."""

import numpy as np

from tf2jax.compiler.program import Node, Value
from tf2jax.compiler.simplify import Simplifier
from tf2jax.dtypes import DType


def hoist_input_product(graph: Simplifier, node: Node) -> list[Value] | None:
    """A recurrent cell's product with its input becomes one product for all the steps."""
    step, weights = node.inputs
    read = step.node
    if read is None or read.op != "TensorListGetItem":
        return None
    if node.attrs["transpose_a"] or node.attrs["transpose_b"]:
        return None
    steps, index, _ = read.inputs
    if steps.node is None or steps.node.op != "TensorListFromTensor" or weights.fixed is None:
        return None
    # An index that is a block's parameter changes with every iteration.
    if index.node or index.is_constant or not graph.precedes_block(steps):
        return None
    any_shape = Value(DType.int32, constant=np.asarray(-1, np.int32))
    with graph.before_block():
        products = graph.add(node, "BatchMatMulV2", steps.node.inputs[0], weights)
        items = graph.add(node, "TensorListFromTensor", products, any_shape)
    return [graph.add(read, read.op, items, index, any_shape, element_dtype=step.dtype)]
