"""Running totals along an axis."""

from collections.abc import Callable

import jax
import numpy as np

from tf2jax.ops.checks import check_axis, check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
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


rule("Cumsum", widen=True)(_scan(np.add, jax.lax.cumsum))
rule("Cumprod", widen=True)(_scan(np.multiply, jax.lax.cumprod))
rule("CumulativeLogsumexp", widen=True)(_scan(np.logaddexp, _cumlogsumexp))
