"""Loops over time."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax_kernels.arrays import Array, namespace
from tf2jax_kernels.unmeasured import is_on

_UNROLLED_OPS = 500
_CELL_OPS = 25


def unroll_factor(body_ops: int = _CELL_OPS) -> int:
    """How many iterations of a counted loop to compile as one, which a GPU launches at once."""
    return max(_UNROLLED_OPS // max(body_ops, _CELL_OPS), 1) if is_on("loops") else 1


def scan[State](
    step: Callable[[State, Any], tuple[State, Any]],
    state: State,
    sequences: Sequence[Array],
    *,
    reverse: bool = False,
) -> tuple[State, Any]:
    """`lax.scan`, which also runs on NumPy."""
    if namespace(*sequences, *jax.tree.leaves(state)) is not np:
        return lax.scan(step, state, tuple(sequences), reverse=reverse, unroll=unroll_factor())
    length = len(sequences[0])
    if length == 0:
        _, example = step(state, tuple(np.zeros(x.shape[1:], x.dtype) for x in sequences))
        return state, jax.tree.map(lambda y: y[None][:0], example)
    outputs: list[Any] = [None] * length
    for time in reversed(range(length)) if reverse else range(length):
        state, outputs[time] = step(state, tuple(x[time] for x in sequences))
    return state, jax.tree.map(lambda *steps: np.stack(steps), *outputs)
