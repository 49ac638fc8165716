"""Guesses the inputs and outputs of a graph that has no signature to declare them."""

from tf2jax.dtypes import DType
from tf2jax.graph.graph import Graph, Operation, Output

# What is left dangling by variables, control flow, quantisation and shape arithmetic.
_LEFTOVERS = frozenset(
    {"Const", "Enter", "Exit", "Merge", "QuantizeV2", "Rank", "Shape", "ShapeN", "Size", "Switch"}
)
_FIRST_OUTPUT_ONLY = ("FusedBatchNorm", "Merge")


def placeholders(graph: Graph) -> list[Output]:
    """The tensors that have no value unless they are fed."""
    return [
        output
        for operation in graph.operations
        if operation.op_type in ("Placeholder", "PlaceholderV2")
        for output in operation.outputs
    ]


def likely_outputs(graph: Graph, inputs: list[Output]) -> list[Output]:
    """The results that nothing uses, leaving out those that only serve training or bookkeeping."""
    ends = [operation for operation in graph.operations if _is_end(operation)]
    fed = _descendants(inputs)
    results = [operation for operation in ends if not _is_leftover(operation)]
    best = [operation for operation in results if operation in fed]
    best = best or [operation for operation in ends if operation in fed] or results or ends
    return [
        output
        for operation in best
        for output in operation.outputs
        if output.dtype not in (DType.resource, DType.variant)
        and not (output.index and operation.op_type.startswith(_FIRST_OUTPUT_ONLY))
    ]


def _is_end(operation: Operation) -> bool:
    if operation.control_outputs or any(output.consumers for output in operation.outputs):
        return False
    op_type = operation.op_type
    return not (
        op_type.startswith("Placeholder")
        or op_type.endswith("Summary")
        or any(tensor.is_ref for tensor in operation.outputs)
        or operation.name.startswith(("save/", "save_1/", "gradients/", "report_uninitialized"))
    )


def _is_leftover(operation: Operation) -> bool:
    if operation.op_type == "Identity" and operation.inputs:
        # A cond names its predicate and both sides of it, used or not.
        is_side = operation.inputs[0].operation.op_type == "Switch"
        return is_side or operation.name.endswith("/pred_id")
    return operation.op_type in _LEFTOVERS


def _descendants(tensors: list[Output]) -> set[Operation]:
    found: set[Operation] = set()
    stack = list(tensors)
    while stack:
        for use in stack.pop().consumers:
            if use.operation not in found:
                found.add(use.operation)
                stack += use.operation.outputs
    return found
