"""The two gradients of `convolve`, with its layouts."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from tf2jax_kernels.arrays import Array, namespace
from tf2jax_kernels.convolution import (
    _MAX_DEPTHWISE_TAPS,
    _by_group,
    _by_xla,
    _group_patches,
    _joined,
    _on_accelerator,
    _planes,
    _suits_xla,
    convolve,
)
from tf2jax_kernels.depthwise import weight_gradient
from tf2jax_kernels.products import cast, matmul, sum_dtype
from tf2jax_kernels.windows import Window, overlap_add, spread_out


def convolve_transposed(y: Array, filters: Array, window: Window, shape: Sequence[int]) -> Array:
    """The gradient of `convolve` for an input of `shape`, given the gradient `y` of its output."""
    xp = namespace(y, filters)
    y, filters = xp.asarray(y), xp.asarray(filters)
    if y.size == 0 or 0 in shape:
        return xp.zeros(shape, y.dtype)
    groups = shape[-1] // filters.shape[-2]
    if _on_accelerator(y) and filters.shape[-2] == 1 and 1 < groups < y.shape[-1]:
        # XLA cannot compile the derivative of the grouped convolution that this would become.
        copies = convolve_transposed(y, filters, window, (*shape[:-1], y.shape[-1]))
        return copies.reshape(*shape, -1).sum(-1)
    is_dense_strided = groups == 1 and window.is_strided
    by_product = y.ndim == 5 or not _suits_xla(y) or not window.overlaps
    if is_dense_strided and by_product and not _on_accelerator(y):
        wide = cast(y, sum_dtype(y.dtype))
        matrix = cast(filters, wide.dtype).reshape(-1, y.shape[-1])
        pieces = matmul(wide, matrix, transpose_b=True).reshape(*y.shape[:-1], -1, shape[-1])
        return cast(overlap_add(pieces, window, shape), y.dtype)
    if filters.shape[-2] == 1 and groups == y.shape[-1] and not _on_accelerator(y):
        settled = window.settled(shape)
        if settled.is_strided and not settled.overlaps:
            weights = filters.reshape(*[1] * (y.ndim - 1), -1, groups)
            return overlap_add(y[..., None, :] * weights, settled, shape)
    flipped = _by_group(xp.flip(filters, tuple(range(y.ndim - 2))), groups).swapaxes(-1, -2)
    flipped = _joined(flipped, (*window.sizes, -1, shape[-1]))
    if _on_accelerator(y) or is_dense_strided:
        return _by_xla(y, flipped, window.transposed(shape), spread=window.strides)
    if not window.is_strided and min(map(min, (back := window.transposed(shape)).padding)) >= 0:
        return convolve(y, flipped, back)
    spread, back = spread_out(y, window, shape)
    return convolve(spread, flipped, back)


def filter_gradient(x: Array, y: Array, window: Window, shape: Sequence[int]) -> Array:
    """The gradient of `convolve` for filters of `shape`, given the gradient `y` of its output."""
    xp, dtype = namespace(x, y), x.dtype
    x, y = xp.asarray(x), xp.asarray(y)
    if x.size == 0 or y.size == 0:
        return xp.zeros(shape, dtype)
    groups = x.shape[-1] // shape[-2]
    is_dense = _suits_xla(x) and groups == 1 and window.tap_count > 1
    if _on_accelerator(x) or (is_dense and x.ndim < 5):
        filters = jax.ShapeDtypeStruct(tuple(shape), dtype)
        return jax.linear_transpose(lambda w: _by_xla(x, w, window), filters)(y)[0]
    if is_dense:
        planes, images = _planes(x, window), y.reshape(-1, *y.shape[2:])
        flat = (*shape[1:3], planes.shape[-1], shape[-1])
        stacked = filter_gradient(planes, images, window.without_first_axis(), flat)
        return jnp.moveaxis(stacked.reshape(*shape[1:3], shape[0], *shape[3:]), 2, 0)
    x, y = cast(x, sum_dtype(dtype)), cast(y, sum_dtype(dtype))
    if groups > 1 and shape[-2] == 1 and window.tap_count <= _MAX_DEPTHWISE_TAPS:
        x = xp.repeat(x, shape[-1] // groups, -1)
        return cast(weight_gradient(x, y, window).reshape(shape), dtype)
    columns = _by_group(y.reshape(-1, shape[-1]), groups)
    product = matmul(_group_patches(x, window, groups), columns, transpose_a=True)
    return cast(_joined(product, shape), dtype)
