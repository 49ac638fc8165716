"""Ops that find where values fall among sorted boundaries."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.arithmetic import divide
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import repeat_while, stop_gradient
from tf2jax_kernels.arrays import namespace

# Up to this many boundaries, comparing with each beats a binary search.
_MAX_LINEAR_SEARCH = 16


def _count_leading(rows: Tensor, values: Tensor, precedes: Callable[..., Tensor]) -> Tensor:
    """For each value, how many items of its sorted row satisfy `precedes(item, value)`."""
    check_rank(rows, 2, "sorted_inputs")
    check_rank(values, 2, "values")
    if rows.shape[0] != values.shape[0]:
        raise InvalidArgumentError(f"{len(rows)} sorted rows, but {len(values)} rows of values")
    xp, size = namespace(rows, values), rows.shape[1]
    rows, values = stop_gradient(rows), stop_gradient(values)
    counts = xp.zeros(values.shape, np.int32)
    if size <= _MAX_LINEAR_SEARCH:
        return sum((precedes(rows[:, at : at + 1], values) for at in range(size)), counts)

    def refine(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        counts, step = state
        trial = xp.minimum(counts + step, size)
        fits = precedes(xp.take_along_axis(rows, trial - 1, 1), values)
        return xp.where(fits, trial, counts), step // 2

    first_step = np.int32(1 << size.bit_length() - 1)
    return repeat_while(lambda state: state[1] > 0, refine, (counts, first_step))[0]


@rule("LowerBound")
def lower_bound(rows: Tensor, values: Tensor) -> Tensor:
    return _count_leading(rows, values, lambda item, value: item < value)


@rule("UpperBound")
def upper_bound(rows: Tensor, values: Tensor) -> Tensor:
    return _count_leading(rows, values, lambda item, value: ~(value < item))


@rule("Bucketize")
def bucketize(x: Tensor, *, boundaries: tuple[float, ...]) -> Tensor:
    edges = np.asarray(boundaries, np.float32)
    if np.any(edges[1:] < edges[:-1]):
        raise InvalidArgumentError(f"the boundaries must be sorted, but are {list(boundaries)}")
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    if namespace(x) is np:
        return np.searchsorted(edges.astype(dtype), x.astype(dtype), "right")
    found = upper_bound(jnp.asarray(edges[None], dtype), x.astype(dtype).reshape(1, x.size))
    return found.reshape(x.shape)


@rule("HistogramFixedWidth")
def histogram_fixed_width(values: Tensor, value_range: Tensor, bins: Static[int]) -> Tensor:
    if value_range.shape != (2,) or bins <= 0:
        raise InvalidArgumentError(
            "a histogram needs a range of two values and at least one bin, but got a range of "
            f"shape {list(value_range.shape)} and {bins} bins"
        )
    xp = namespace(values, value_range)
    values = values.reshape(-1).astype(np.float64)
    low, high = value_range.astype(np.float64)
    width = divide(high - low, np.asarray(float(bins)))
    require((low < high) & xp.isfinite(width), "value_range must be finite and increasing")
    require(~xp.isnan(values), "the values of a histogram must not be NaN")
    index = xp.clip(divide(values - low, width), 0, bins - 1).astype(np.int32)
    return xp.bincount(index, minlength=bins, **{"length": bins} if xp is jnp else {})
