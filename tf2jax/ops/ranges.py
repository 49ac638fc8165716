"""Evenly spaced numbers."""

import math

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.limits import check_tensor_size
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace


@rule("Range")
def arange(
    start: Static[np.ndarray], limit: Static[np.ndarray], delta: Static[np.ndarray]
) -> Tensor:
    if any(value.size != 1 or value.ndim > 1 for value in (start, limit, delta)):
        raise InvalidArgumentError("start, limit and delta must be scalars")
    first, last, step = start.item(), limit.item(), delta.item()
    if not ((step > 0 and first <= last) or (step < 0 and first >= last)):
        raise InvalidArgumentError(f"steps of {step} do not lead from {first} to {last}")
    if start.dtype.kind in "iu":
        # np.arange would find the length by way of floats.
        count = len(range(first, last, step))
    else:
        steps = ((limit - start) / delta).item()
        if not steps < 2**63:
            raise InvalidArgumentError(f"too many steps of {step} lead from {first} to {last}")
        count = math.ceil(steps)
    check_tensor_size([count], start.dtype.itemsize)
    return start + np.arange(count).astype(start.dtype) * delta


@rule("LinSpace", widen=True)
def linspace(start: Tensor, stop: Tensor, count: Static[int]) -> Tensor:
    check_rank(start, 0, "start")
    check_rank(stop, 0, "stop")
    if count <= 0:
        raise InvalidArgumentError(f"the number of values must be positive, not {count}")
    xp = namespace(start, stop)
    inner = start + (stop - start) / max(count - 1, 1) * xp.arange(1, count - 1, dtype=start.dtype)
    return stop_gradient(xp.concatenate([start[None], inner, stop[None]])[:count])
