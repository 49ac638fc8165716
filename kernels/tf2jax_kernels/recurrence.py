"""Loops over time."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax_kernels.arrays import Array, namespace


def scan[State](
    step: Callable[[State, Any], tuple[State, Any]],
    state: State,
    sequences: Sequence[Array],
    *,
    reverse: bool = False,
) -> tuple[State, Any]:
    """`lax.scan`, which also runs on NumPy."""
    if namespace(*sequences, *jax.tree.leaves(state)) is not np:
        return lax.scan(step, state, tuple(sequences), reverse=reverse)
    length = len(sequences[0])
    if length == 0:
        _, example = step(state, tuple(np.zeros(x.shape[1:], x.dtype) for x in sequences))
        return state, jax.tree.map(lambda y: y[None][:0], example)
    outputs: list[Any] = [None] * length
    for time in reversed(range(length)) if reverse else range(length):
        state, outputs[time] = step(state, tuple(x[time] for x in sequences))
    return state, jax.tree.map(lambda *steps: np.stack(steps), *outputs)
