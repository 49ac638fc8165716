"""Runs a region on NumPy, with two shortcuts that hold for any shape.

Exported models work out every Reshape's sizes with a handful of ops, and each layer repeats them.
On a small transformer they are most of the nodes and a fifth of the time, so they are remembered.
SciPy's error functions, which GELU needs, take a third; XLA does them in tiles of one size, and
compiling that takes less time than importing SciPy.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.evaluator import Function, Routine, Step, host_routine, host_step
from tf2jax.compiler.program import Block, Node
from tf2jax.dtypes import DType
from tf2jax_kernels.options import compiler_options
from tf2jax_kernels.target import Target

_SHAPE_OPS = {"ConcatV2", "GatherV2", "Pack", "Prod", "Slice", "StridedSlice"}
_MAX_SIZE = 8
_MAX_REMEMBERED = 2048
_SLOW_ELEMENTWISE_OPS = {"Erf", "Erfc"}
_TILE = 1 << 14

type _Memo = dict[Hashable, Sequence[Any]]


def interpreted_routine(block: Block) -> Routine:
    """Like `host_routine`, for NumPy inputs. Nodes that are alike share one memo."""
    memos: dict[Hashable, _Memo] = {}
    on_host = {*block.params, *(y for node in block.nodes if node.kernel for y in node.outputs)}

    def step(node: Node) -> Step:
        plain = host_step(node, host_routine, on_host)
        dtypes = tuple(value.dtype for value in node.inputs)
        if node.op in _SLOW_ELEMENTWISE_OPS and node.kernel and dtypes == (DType.float32,):
            return plain._replace(function=_tiling(plain.function, node.kernel.rule.function))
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


def _tiling(function: Function, rule: Callable[..., Any]) -> Function:
    """Each element of the result depends on one of the input, so padding cannot change it."""

    def call(x: Any) -> Sequence[Any]:
        if type(x) is not np.ndarray or x.size < _TILE // 4:
            return function(x)
        padded = np.zeros((-(-x.size // _TILE), _TILE), np.float32)
        content = padded.reshape(-1)[: x.size].reshape(x.shape)
        content[...] = x
        for tile, result in zip(padded, list(map(_compile_tile(rule), padded)), strict=True):
            tile[:] = result
        return [content]

    return call


@functools.cache
def _compile_tile(rule: Callable[..., Any]) -> jax.stages.Compiled:
    sharding = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])
    tile = jax.ShapeDtypeStruct((_TILE,), np.float32, sharding=sharding)
    return jax.jit(rule).lower(tile).compile(compiler_options(Target("cpu")))
