"""Remembers the results of arithmetic on a few small integers, which is how graphs handle sizes.

Exported models work out every Reshape's sizes with a handful of ops, and they are often most of the
nodes. Connected ones form a group, which costs one look-up once it has seen its inputs.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax.compiler.evaluator import Function
from tf2jax.compiler.program import Block, Node, Value, free_values, operands
from tf2jax.dtypes import DType

# Each of the first kind costs more than a look-up, and two of the second do.
_DEAR_OPS = {"ConcatV2", "GatherV2", "Max", "Pack", "Prod", "Slice", "StridedSlice"}
_CHEAP_OPS = {
    *("Add", "AddV2", "Cast", "FloorDiv", "FloorMod", "Maximum", "Minimum", "Mul", "Sub"),
    *("Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "LogicalAnd", "NotEqual"),
}
_MAX_SIZE = 8
_MAX_NODES = 64
_MAX_REMEMBERED = 1024


def group_size_arithmetic(block: Block) -> Iterator[Node | Block]:
    """The nodes in an order that they can run in. A group's parameters are not constants."""
    users: dict[Value, list[Node | None]] = {value: [None] for value in block.outputs}
    for node in block.nodes:
        for value in operands(node):
            users.setdefault(value, []).append(node)
    pending: dict[Value, list[Node]] = {}  # Groups wait until some other node needs them.

    def take(values: Sequence[Value]) -> Iterator[list[Node]]:
        for value in values:
            if nodes := pending.get(value):
                for node in nodes:
                    del pending[node.outputs[0]]
                yield nodes

    def close(nodes: list[Node]) -> Node | Block:
        if len(nodes) == 1 and nodes[0].op in _CHEAP_OPS:
            return nodes[0]
        inside, made = set(nodes), [node.outputs[0] for node in nodes]
        group = Block([], nodes, [y for y in made if not inside.issuperset(users.get(y, ()))])
        group.params = [value for value in free_values(group) if not value.is_constant]
        return group

    for node in block.nodes:
        earlier = list(take(operands(node)))
        if _is_arithmetic(node) and sum(map(len, earlier)) < _MAX_NODES:
            nodes = [*(each for group in earlier for each in group), node]
            pending.update(dict.fromkeys([each.outputs[0] for each in nodes], nodes))
        else:
            yield from map(close, earlier)
            yield node
    yield from map(close, take(list(pending)))


def _is_arithmetic(node: Node) -> bool:
    values = [*node.inputs, *node.outputs]
    return (
        (node.op in _DEAR_OPS or node.op in _CHEAP_OPS)
        and node.kernel is not None
        and all(value.dtype.is_integer or value.dtype is DType.bool for value in values)
        and all(value.fixed is None or value.fixed.size <= _MAX_SIZE for value in node.inputs)
    )


def remembering(function: Function) -> Function:
    memo: dict[Hashable, Sequence[Any]] = {}

    def call(*inputs: Any) -> Sequence[Any]:
        parts: list[Hashable] = []
        for value in inputs:
            if type(value) is not np.ndarray or value.size > _MAX_SIZE:
                return function(*inputs)
            parts += value.shape, value.tobytes()
        key = tuple(parts)
        if (results := memo.get(key)) is None:
            results = function(*inputs)
            if all(result.size <= _MAX_SIZE**2 for result in results):
                if len(memo) >= _MAX_REMEMBERED:
                    memo.clear()
                # A slice may be a view of the caller's array, which the caller is free to change.
                results = memo[key] = tuple([result.copy() for result in results])
        return results

    return call
