"""Separates the work that depends on weights alone, so that it runs once per weight version."""

import numpy as np

from tf2jax.compiler.program import Block, Node, Value, walk
from tf2jax.compiler.pruning import prune
from tf2jax.dtypes import DType
from tf2jax.ops.resources import Variable
from tf2jax.ops.rules import Effect


def mark_weights(block: Block) -> None:
    """Marks the reads of variables that the block leaves alone."""
    written = set()
    for node in walk(block.nodes):
        if node.effect is Effect.WRITES:
            handles = [value for value in node.inputs if value.dtype is DType.resource]
            if not all(handle.is_constant for handle in handles):
                return  # It could write to any of them.
            written.update(id(handle.constant) for handle in handles)
    for node in walk(block.nodes):
        variable = node.inputs[0].constant if node.op == "ReadVariableOp" else None
        if isinstance(variable, Variable) and id(variable) not in written:
            value, dtype = variable.value, node.outputs[0].dtype
            if value is not None and variable.dtype is dtype and dtype.is_floating:
                node.outputs[0].weight = np.asarray(value)


def split_weights(block: Block) -> Block:
    """Moves what is computed from weights into a new block, whose outputs become parameters."""
    nodes = [node for node in walk(block.nodes) if _is_weight(node)]
    _remove_derived(block)
    prune(block)
    used = {*block.outputs}
    for node in walk(block.nodes):
        used.update(node.inputs, *(inner.outputs for inner in node.blocks))
    derived = [value for node in nodes if _is_derived(node) for value in node.outputs]
    weights = Block([], nodes, [value for value in derived if value in used])
    prune(weights)
    block.params = block.params + weights.outputs
    return weights


def _is_weight(node: Node) -> bool:
    return bool(node.outputs) and node.outputs[0].weight is not None


def _is_derived(node: Node) -> bool:
    return _is_weight(node) and node.op != "ReadVariableOp"


def _remove_derived(block: Block) -> None:
    block.nodes = [node for node in block.nodes if not _is_derived(node)]
    for node in block.nodes:
        for inner in node.blocks:
            _remove_derived(inner)


def weight_variables(weights: Block) -> list[Variable]:
    handles: list[Value] = [node.inputs[0] for node in weights.nodes if not _is_derived(node)]
    return list(dict.fromkeys(handle.constant for handle in handles))
