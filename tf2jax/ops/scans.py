"""Running totals along an axis, and evenly spaced sequences."""

import math
from collections.abc import Callable

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.limits import check_tensor_size
from tf2jax.ops.checks import check_axis, check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace


def _scan(ufunc: np.ufunc, on_jax: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def scan(x: Tensor, axis: Static[np.ndarray], *, exclusive: bool, reverse: bool) -> Tensor:
        check_rank(axis, 0, "the axis")
        along = check_axis(int(axis), x.ndim)
        if not x.size:
            return x
        xp = namespace(x)
        if xp is not np:
            totals = on_jax(x, along, reverse=reverse)
        elif reverse:
            totals = np.flip(ufunc.accumulate(np.flip(x, along), along, x.dtype), along)
        else:
            totals = ufunc.accumulate(x, along, x.dtype)
        if not exclusive:
            return totals
        first, rest = xp.split(totals, [1 if reverse else x.shape[along] - 1], along)
        if reverse:
            return xp.concatenate([rest, xp.full_like(first, ufunc.identity)], along)
        return xp.concatenate([xp.full_like(rest, ufunc.identity), first], along)

    return scan


def _cumlogsumexp(x: Tensor, axis: int, *, reverse: bool) -> Tensor:
    # JAX's own evaluates about ten times as many logarithms on the CPU.
    return jax.lax.associative_scan(jax.numpy.logaddexp, x, reverse, axis)


cumsum = rule("Cumsum", widen=True)(_scan(np.add, jax.lax.cumsum))
cumprod = rule("Cumprod", widen=True)(_scan(np.multiply, jax.lax.cumprod))
cumulative_logsumexp = rule("CumulativeLogsumexp", widen=True)(_scan(np.logaddexp, _cumlogsumexp))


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
