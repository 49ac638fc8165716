"""Separates the work that depends on weights alone, so that it runs once per weight version."""

import numpy as np

from tf2jax.compiler.program import RECURSION, Block, Node, Value, free_values, walk
from tf2jax.compiler.pruning import prune
from tf2jax.dtypes import DType
from tf2jax.ops.resources import Variable
from tf2jax.ops.rules import Effect


def mark_weights(block: Block) -> None:
    """Marks the reads of variables that the block leaves alone."""
    written: set[int] = set()
    for node in walk(block.nodes):
        if node.effect is Effect.WRITES:
            handles = [value for value in node.inputs if value.dtype is DType.resource]
            if node.op == RECURSION or not all(handle.is_constant for handle in handles):
                return  # It could write to any of them.
            written.update(id(handle.constant) for handle in handles)
    for node in walk(block.nodes):
        variable = variable_behind(node.outputs[0]) if node.outputs else None
        if variable is not None and id(variable) not in written:
            value, dtype = variable.value, node.outputs[0].dtype
            if value is not None and variable.dtype is dtype and dtype.is_floating:
                node.outputs[0].weight = np.asarray(value)


def hoist_weights(block: Block) -> None:
    """Puts the weights, and what follows from them, before all other nodes."""
    nodes = _take_weights(block)
    block.nodes[:0] = nodes


def split_weights(block: Block) -> Block:
    """Moves the weights and what follows from them to a new block, whose outputs become params."""
    nodes = _take_weights(block)
    prune(block)
    used = set(free_values(block))
    weights = Block([], nodes, [value for node in nodes for value in node.outputs if value in used])
    prune(weights)
    block.params = block.params + weights.outputs
    return weights


def variable_behind(value: Value) -> Variable | None:
    """The variable that the value is a plain read of."""
    node = value.node
    variable = node.inputs[0].constant if node and node.op == "ReadVariableOp" else None
    return variable if isinstance(variable, Variable) else None


def _is_weight(node: Node) -> bool:
    return bool(node.outputs) and node.outputs[0].weight is not None


def _take_weights(block: Block) -> list[Node]:
    nodes = [node for node in walk(block.nodes) if _is_weight(node)]
    _remove_weights(block)
    return nodes


def _remove_weights(block: Block) -> None:
    block.nodes = [node for node in block.nodes if not _is_weight(node)]
    for node in block.nodes:
        for inner in node.blocks:
            _remove_weights(inner)
