"""Finds the function behind a call node, for those who look into a graph without running it."""

from tf2jax.errors import Error
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.operation import Operation

CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def called_body(operation: Operation) -> FunctionBody | None:
    """None unless the node is a call, and both it and its function are sound."""
    if operation.defect:
        return None
    target = operation.attrs["f"] if operation.op_type in CALLS else None
    function = operation.graph.library.find(target.name if target else operation.op_type)
    if function is None:
        return None
    try:
        return function.instantiate(target.attrs if target else operation.attrs)
    except Error:
        return None
