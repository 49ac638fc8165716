"""Runs a region on NumPy, with shortcuts that hold for any shape.

Arithmetic on sizes is remembered. SciPy's error functions, which GELU needs, would take a third of
a small transformer's time; XLA does them in tiles of one size, and compiles that in less time than
SciPy takes to import.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.evaluator import Function, Routine, Step, as_function, host_routine, host_step
from tf2jax.compiler.program import Block, Node
from tf2jax.dtypes import DType
from tf2jax.runtime.size_arithmetic import group_size_arithmetic, remembering
from tf2jax_kernels.options import compiler_options
from tf2jax_kernels.target import Target

_SLOW_ELEMENTWISE_OPS = {"Erf", "Erfc"}
_TILE = 1 << 14


def interpreted_routine(block: Block) -> Function:
    """Like `host_routine`, for NumPy inputs."""

    def step(part: Node | Block) -> Step:
        if isinstance(part, Block):
            routine = Routine(part.params, map(step, part.nodes), part.outputs)
            return Step(remembering(routine), part.params, part.outputs)
        plain = host_step(part, host_routine)
        is_slow = part.op in _SLOW_ELEMENTWISE_OPS and part.inputs[0].dtype is DType.float32
        if is_slow and part.kernel:
            return plain._replace(function=_tiling(plain.function, part.kernel.rule.function))
        return plain

    return as_function(block, list(map(step, group_size_arithmetic(block))))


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
