"""Computes once what a graph spells out twice. XLA does so too, but host ops never reach it."""

from collections import ChainMap
from collections.abc import Hashable
from typing import Any

import numpy as np

from tf2jax.compiler.program import Block, Node, Value
from tf2jax.dtypes import DType
from tf2jax.ops.rules import Effect

_MAX_COMPARED_SIZE = 16


def share_repeats(block: Block) -> None:
    _visit(block, ChainMap(), {})


def _visit(block: Block, seen: ChainMap[Hashable, Node], replaced: dict[Value, Value]) -> None:
    kept = []
    for node in block.nodes:
        node.inputs = [replaced.get(value, value) for value in node.inputs]
        for inner in node.blocks:
            _visit(inner, seen.new_child(), replaced)
        first = seen.setdefault(_identity(node), node) if _is_shareable(node) else node
        if first is node:
            kept.append(node)
        else:
            replaced.update(zip(node.outputs, first.outputs, strict=True))
    block.nodes = kept
    block.outputs = [replaced.get(value, value) for value in block.outputs]


def _is_shareable(node: Node) -> bool:
    if node.kernel is None or node.effect is not Effect.NONE:
        return False
    makes_object = any(value.dtype in (DType.resource, DType.variant) for value in node.outputs)
    return not makes_object and not node.kernel.rule.parameters.takes_context


def _identity(node: Node) -> Hashable:
    attrs = [(name, _exact(value)) for name, value in node.attrs.items() if name[0] != "_"]
    return node.op, frozenset(attrs), *map(_content, node.inputs)


def _exact(attr: Any) -> Hashable:
    """0.0 equals -0.0, but their hexadecimal forms differ."""
    if isinstance(attr, tuple):
        return tuple(map(_exact, attr))
    return attr.hex() if isinstance(attr, float) else attr


def _content(value: Value) -> Hashable:
    array = value.constant
    if not isinstance(array, np.ndarray) or array.size > _MAX_COMPARED_SIZE:
        return value
    return value.dtype, array.shape, tuple(array.flat) if array.dtype == object else array.tobytes()
