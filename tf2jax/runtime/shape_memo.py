"""Runs a block on NumPy, remembering the results of its arithmetic on shapes.

Exported models work out every Reshape's sizes with a handful of ops, and each layer repeats them.
On a small transformer they are most of the nodes and a fifth of the time.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tf2jax.compiler.evaluator import Function, Routine, Step, host_routine, host_step
from tf2jax.compiler.program import Block, Node

_SHAPE_OPS = {"ConcatV2", "GatherV2", "Pack", "Prod", "Slice", "StridedSlice"}
_MAX_SIZE = 8
_MAX_REMEMBERED = 2048

type _Memo = dict[Hashable, Sequence[Any]]


def remembering_routine(block: Block) -> Routine:
    """Like `host_routine`. Nodes with the same op, attrs and dtypes share one memo."""
    memos: dict[Hashable, _Memo] = {}

    def step(node: Node) -> Step:
        plain = host_step(node, host_routine)
        dtypes = tuple(value.dtype for value in node.inputs)
        if not (node.op in _SHAPE_OPS and node.kernel and all(d.is_integer for d in dtypes)):
            return plain
        attrs = tuple(node.attrs.get(name) for name in node.kernel.rule.op_def.attrs)
        memo = memos.setdefault((node.op, attrs, dtypes), {})
        return plain._replace(function=_remembering(plain.function, memo))

    return Routine(block.params, map(step, block.nodes), block.outputs)


def _remembering(function: Function, memo: _Memo) -> Function:
    def call(*inputs: Any) -> Sequence[Any]:
        parts: list[Hashable] = []
        for value in inputs:
            if type(value) is not np.ndarray or value.size > _MAX_SIZE:
                return function(*inputs)
            parts += value.shape, value.tobytes()
        key = tuple(parts)
        if (results := memo.get(key)) is None:
            if len(memo) >= _MAX_REMEMBERED:
                memo.clear()
            # A slice may be a view of the caller's array, which the caller is free to change.
            results = memo[key] = [result.copy() for result in function(*inputs)]
        return results

    return call
